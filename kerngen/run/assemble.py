"""Puts a solve's inputs and settings beside its outputs."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array, Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.times import Times
from kerngen.results.contents import Contents, Key
from kerngen.results.deferred import Deferred
from kerngen.run.copies import Keep
from kerngen.run.task import Task


def assemble(task: Task, batch: Batch, outputs: Contents, kept: Keep) -> Contents:
    """The whole solution, with what is `kept` of each input. None is broadcast, or fetched from a GPU."""
    sampled = batch.samples is not None and not task.moments
    times, controls, views = batch.times, task.controls, outputs.views

    def aligned(source: Input) -> Any:
        """With every axis of the batch."""
        shape = _aligned_shape(source.batch_shape, batch, sampled) + (source.length,) * source.indexed
        return source.values if shape == source.values.shape else source.values.reshape(shape)

    arrays: dict[Key, Any] = {}
    for name, source in (batch.params | batch.initial).items():
        if source.batch_shape:
            is_state = ("final", name) in outputs.arrays
            role = "array_param" if source.indexed else "initial" if is_state else "param"
            arrays[role, name] = aligned(kept(source))
    params = {name: None if p.batch_shape else kept(p).values for name, p in batch.params.items()}
    for source in batch.labels:
        arrays["label", source.name] = aligned(kept(source))
    facts: dict[str, Any] = {
        "model": task.model.name,
        "time": task.model.time.name,
        "method": task.spec.method,
        "rtol": controls.rtol,
        "atol": list(controls.atol),
        "dt": controls.dt if task.spec.fixed else None,
        "dtype": task.spec.dtype,
        "samples": batch.samples,
        "directions": task.spec.sensitivities,
        "terminal": {log.name: log.last_firing for log in task.layout.logs if log.last_firing},
    }
    if isinstance(batch.seed, Input):
        seed = kept(batch.seed)
        arrays["seed",], views = aligned(seed), views | {("seed",): seed.values}
    else:
        facts["seed"] = batch.seed

    varying = times.saved_batch_shape
    facts["own_times"] = bool(varying)
    if times.saveat is None and not varying:
        facts["end"] = float(times.t1.values)
    else:
        shape = _aligned_shape(varying, batch, sampled) + (() if times.saveat is None else (times.saves,))
        if varying:
            saveat = kept(times.saveat) if isinstance(times.saveat, Input) else times.saveat
            times = replace(times, t0=kept(times.t0), t1=kept(times.t1), saveat=saveat)
        read = functools.partial(_saved_times, times, shape)
        # Each trajectory's own times are as large as a result, so they wait until they are asked for.
        saved = Deferred(shape, np.dtype(np.float64), read) if varying else read()
        arrays[("span", "end") if times.saveat is None else ("t",)] = saved
    return Contents(outputs.shape, arrays | outputs.arrays, sampled, facts, views, params)


def _aligned_shape(own: tuple[int, ...], batch: Batch, sampled: bool) -> tuple[int, ...]:
    return (1,) * (len(batch.members) - len(own)) + own + (1,) * sampled


def _saved_times(times: Times, shape: tuple[int, ...]) -> Array:
    return times.saved().reshape(shape)
