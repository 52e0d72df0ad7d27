"""Between what a Solution is made of, and the flat contents that are stored and drawn."""

import functools
from typing import Any

import numpy as np

from kerngen.results.deferred import Deferred
from kerngen.results.formats.schema import Contents, Key
from kerngen.results.record import LogRecord, MomentsRecord, Record


def contents_of(record: Record) -> Contents:
    """No array is copied, and no input is broadcast."""
    members = len(record.shape) - (record.samples is not None)

    def aligned(values: Any, own_axes: int = 0) -> Any:
        """An input with every axis of the batch."""
        values = np.asarray(values)
        missing = members + own_axes - values.ndim
        return np.expand_dims(values, (*range(missing), *range(members, len(record.shape))))

    arrays: dict[Key, Any] = {}
    for name, values in record.varied.items():
        role = "array_param" if name in record.indexed else "initial" if name in record.final else "param"
        arrays[role, name] = aligned(values, name in record.indexed)
    arrays |= {("label", name): aligned(labels) for name, labels in record.labels.items()}
    facts = {
        **record.about,
        "dtype": record.dtype,
        "samples": record.moments.samples if record.moments else record.samples,
        "directions": record.directions,
    }
    if record.seed is not None and np.ndim(record.seed):
        arrays["seed",] = aligned(record.seed)
    else:
        facts["seed"] = record.seed
    times = np.asarray(record.times() if callable(record.times) else record.times)
    facts["own_times"] = times.ndim > (record.saves is not None)
    if facts["own_times"]:
        distinct = tuple(slice(None if stride else 1) for stride in times.strides[: len(record.shape)])
        arrays[("span", "end") if record.saves is None else ("t",)] = times[distinct]
    elif record.saves is None:
        facts["end"] = float(times)
    else:
        arrays["t",] = aligned(times, 1)
    return Contents(record.shape, arrays | outputs_of(record), record.samples is not None, facts)


def outputs_of(record: Record) -> dict[Key, Any]:
    if moments := record.moments:
        return {
            (f"{'summary' if name in moments.summaries else 'value'}_{moment}", name): array
            for moment, group in (("mean", moments.mean), ("var", moments.var))
            for name, array in group.items()
        } | {("n",): moments.n}
    groups = {
        "value": record.saved,
        "summary": record.summaries,
        "final": record.final,
        "stats": record.stats,
    }
    arrays: dict[Key, Any] = {("status",): record.status, ("t_end",): record.t_end}
    arrays |= {(role, name): array for role, group in groups.items() for name, array in group.items()}
    for name, log in record.events.items():
        arrays["event_count", name] = log.count
        arrays["event_t", name] = log.t
        arrays |= {("event_value", name, state): array for state, array in log.states.items()}
    for name, stacked in record.gradients.items():
        role = (
            "value_grad"
            if name in record.saved
            else "summary_grad"
            if name in record.summaries
            else "end_grad"
        )
        arrays |= {(role, name, by): stacked[..., k] for k, by in enumerate(record.directions)}
    return arrays


def record_of(contents: Contents) -> Record:
    """Arrays that are still on disk stay there."""
    arrays, facts = contents.arrays, contents.facts

    def named(*roles: str, within: Key = ()) -> dict[str, Any]:
        return {key[-1]: array for key, array in contents.having(*roles).items() if key[1:-1] == within}

    def unaligned(values: Any) -> Any:
        return values.squeeze(len(contents.shape) - 1) if contents.sampled else values

    layers: dict[str, list[Any]] = {}
    for key, array in contents.having("end_grad", "summary_grad", "value_grad").items():
        layers.setdefault(key[1], []).append(array)
    varied = named("param", "array_param", "initial")
    moments = None
    if ("n",) in arrays:
        mean, var = named("value_mean", "summary_mean"), named("value_var", "summary_var")
        moments = MomentsRecord(facts["samples"], arrays["n",], mean, var, tuple(named("summary_mean")))
    return Record(
        contents.shape,
        facts["dtype"],
        arrays["t",].shape[-1] if contents.timed else None,
        saved=named("value"),
        status=np.empty(0) if moments else arrays["status",],
        t_end=np.empty(0) if moments else arrays["t_end",],
        final=named("final"),
        stats=named("stats"),
        summaries=named("summary"),
        events={
            name: LogRecord(count, arrays["event_t", name], named("event_value", within=(name,)))
            for name, count in named("event_count").items()
        },
        directions=tuple(facts["directions"]),
        gradients={name: _stacked(parts) for name, parts in layers.items()},
        times=_times(contents),
        seed=unaligned(arrays["seed",]) if ("seed",) in arrays else facts["seed"],
        samples=None if moments else facts["samples"],
        varied={name: unaligned(values) for name, values in varied.items()},
        indexed=tuple(named("array_param")),
        about=facts,
        moments=moments,
    )


def _stacked(parts: list[Any]) -> Any:
    return Deferred(
        (*parts[0].shape, len(parts)), parts[0].dtype, functools.partial(np.stack, parts, axis=-1)
    )


def _times(contents: Contents) -> Any:
    if not contents.facts["own_times"]:
        return contents.arrays["t",].ravel() if contents.timed else np.array(contents.facts["end"])
    times = contents.arrays[("t",) if contents.timed else ("span", "end")]
    return np.broadcast_to(times, (*contents.shape, *times.shape[len(contents.shape) :]))
