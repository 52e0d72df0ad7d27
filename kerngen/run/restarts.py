"""A solve that starts from ``sol.final``. It has only the states, so where more would matter, the user is told."""

from typing import Any

import numpy as np

from kerngen.errors import warn
from kerngen.inputs.arrays import broadcasts_to
from kerngen.inputs.options import Options
from kerngen.inputs.resident import usable
from kerngen.model.complexes.names import part_names
from kerngen.model.expressions import name_of
from kerngen.model.model import Model
from kerngen.results.contents import Contents
from kerngen.results.named import FinalStates
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_ensemble
from kerngen.status import Status


def own_samples(final: Any, options: Options) -> frozenset[str]:
    """The initial values whose last axis is that of `samples`, so that each path goes on from its own end."""
    is_sampled = isinstance(final, FinalStates) and final.contents.sampled
    if not is_sampled or final.contents.shape[-1] != options.samples:
        return frozenset()
    return frozenset(part for name in final for part in (name, *part_names(name)) if part in options.initial)


def solve_from(final: FinalStates, model: Model, t_span: Any, options: Options) -> Solution:
    before, sampled = final.contents, own_samples(final, options)
    solution = solve_ensemble(model, t_span, options, sampled=sampled)
    faults, (start, _) = _repeated_noise(before, solution), t_span
    t0 = np.asarray(usable(start))[(..., *[None] * bool(sampled))]
    t_end = np.asarray(before.arrays["t_end",])
    if broadcasts_to(t0.shape, t_end.shape) and (at_seam := np.asarray(t0, t_end.dtype) == t_end).any():
        faults += _revived(before, at_seam) + _lost_parameters(before, model, options)
        if any(event.at is not None for event in model.events):
            faults += _fired_twice(model, start, options, sampled)
    if faults:
        warn(
            f"This solve starts from sol.final, but {'; and '.join(faults)}. To carry a solve on, use Solver.start."
        )
    return solution


def _repeated_noise(before: Contents, after: Solution) -> list[str]:
    seed = before.views.get(("seed",), before.facts.get("seed"))
    repeats = seed is not None and np.array_equal(seed, np.asarray(after.seed))
    return ["the same seed gives it the same noise again"] * repeats


def _revived(before: Contents, at_seam: Any) -> list[str]:
    count = np.count_nonzero(~at_seam & (np.asarray(before.arrays["status",]) != Status.SUCCESS))
    return [f"{count:,} of those trajectories had ended earlier, and now run again"] * bool(count)


def _lost_parameters(before: Contents, model: Model, options: Options) -> list[str]:
    counts = {key[1]: count for key, count in before.by_element("event_count").items()}
    params = set(map(name_of, model.params))
    fired = (event for event in model.events if np.any(np.asarray(counts.get(str(event.name), 0))))
    lost = {name_of(key) for event in fired for key in event.set or ()} & params - options.params.keys()
    return [f"what events had set {', '.join(map(repr, sorted(lost)))} to is lost"] * bool(lost)


def _fired_twice(model: Model, t0: Any, options: Options, sampled: frozenset[str]) -> list[str]:
    """An empty span shows which events are due at its start."""
    quiet = options._replace(saveat=None, out=None, reduce=None, on_failure="ignore", progress=False)
    start = solve_ensemble(model, (t0, t0), quiet, sampled=sampled)
    logs = start.events
    names = [repr(e.name) for e in model.events if e.at is not None and logs[str(e.name)].count.any()]
    return [f"{', '.join(names)} fires both at that solve's end and at this one's start"] * bool(names)
