"""Which terminal event ended each trajectory, worked out from its status and the events' counts."""

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array
from kerngen.results.contents import Contents
from kerngen.status import Status


def ended_by(contents: Contents) -> Array:
    """The event's name, or ""."""
    names, codes = endings(contents)
    return np.array(names)[codes.ravel()].reshape(codes.shape)


def endings(contents: Contents) -> tuple[list[str], Array]:
    """The terminal events' names after an empty one, and each trajectory's place among those."""
    status = np.asarray(contents.arrays["status",])
    is_recorded = "terminal" in contents.facts
    terminal = contents.facts["terminal"] if is_recorded else _evidently_terminal(contents.whole or contents)
    counts = {key[1]: array for key, array in contents.by_element("event_count", "event_total").items()}
    codes = np.zeros(contents.shape, np.min_scalar_type(len(terminal)))
    unnamed = status == Status.TERMINATED
    # Of those that end it at one instant, the first in the model's list.
    for code, (name, last_firing) in enumerate(terminal.items(), start=1):
        if unnamed.any():
            ended = unnamed & (np.asarray(counts[name]) >= last_firing)
            codes[ended], unnamed = code, unnamed & ~ended
    if not is_recorded and unnamed.any():
        raise InputError(
            "This solution is from a file that does not record which events are terminal, and in "
            f"{np.count_nonzero(unnamed):,} of its trajectories more than one may have been. Solve it again, or "
            "read the counts in sol.events."
        )
    return ["", *terminal], codes


def _evidently_terminal(contents: Contents) -> dict[str, int]:
    """For files of the first release: the events that alone can have ended some trajectory, and at what count."""
    status = np.asarray(contents.arrays["status",])
    terminated = status == Status.TERMINATED
    if not terminated.any():
        return {}
    t_end = np.asarray(contents.arrays["t_end",])[terminated]
    suspects = {}
    for name, array in contents.named("event_count").items():
        counts, times = np.asarray(array), np.asarray(contents.arrays["event_t", name])[terminated]
        survived = counts[status == Status.SUCCESS].max(initial=0)
        at_the_end = np.isclose(times, t_end[:, None]).any(axis=-1)
        may_have = (counts[terminated] > survived) & (at_the_end | (counts[terminated] > times.shape[-1]))
        suspects[name] = np.where(may_have, counts[terminated], 0)
    alone = np.count_nonzero(list(suspects.values()), axis=0) == 1
    proofs = {name: counts[alone & (counts > 0)] for name, counts in suspects.items()}
    return {name: int(counts.min()) for name, counts in proofs.items() if counts.size}
