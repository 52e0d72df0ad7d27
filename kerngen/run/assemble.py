"""Puts a solve's inputs and settings beside its outputs."""

import functools
import math
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array, Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.times import Times
from kerngen.model.inventory import inventory
from kerngen.results.contents import Contents, Key
from kerngen.results.deferred import Deferred
from kerngen.results.grids import grids_in
from kerngen.run.copies import Keep
from kerngen.run.task import Task
from kerngen.runtime.anywhere import stack_last
from kerngen.runtime.device_array import DeviceArray


def assemble(task: Task, batch: Batch, outputs: Contents, kept: Keep) -> Contents:
    """The whole solution, with what is `kept` of each input. None is broadcast, or fetched from a GPU."""
    contents, times = inputs_of(task, batch, outputs.shape, kept), batch.times
    if varying := times.saved_batch_shape:
        saveat = kept(times.saveat) if isinstance(times.saveat, Input) else times.saveat
        times = Times(kept(times.t0), kept(times.t1), saveat)
    add_times(contents, times, batch.aligned_shape(varying, contents.sampled))
    if task.spec.resting:
        contents.facts["end"] = math.inf
    contents.arrays |= outputs.arrays
    contents.views |= outputs.views
    return contents


def inputs_of(task: Task, batch: Batch, shape: tuple[int, ...], kept: Keep) -> Contents:
    """All but the outputs and their times."""
    sampled, controls = batch.samples is not None and not task.moments, task.controls
    views: dict[Key, Any] = {}

    def aligned(source: Input) -> Any:
        return batch.aligned(source, sampled)

    arrays: dict[Key, Any] = {}
    initial, starts = dict(batch.initial), dict[Key, Any]()
    for name, grid in grids_in(task.array_facts, "state").items() if initial else ():
        if (stacked := _stacked([initial.get(element) for element in grid.elements()])) is not None:
            starts["array_initial", name] = grid.spread(aligned(Input(name, stacked, indexed=True)))
            for element in grid.elements():
                del initial[element]
    hidden = (cycle.counter, cycle.complete) if (cycle := task.spec.cycle) else ()
    shown = {name: source for name, source in batch.params.items() if name not in hidden}
    for name, source in (shown | initial).items():
        # Where each path starts is no part of the sweep.
        if source.batch_shape and not source.sampled:
            is_state = name in inventory(task.model).states
            role = "array_param" if source.indexed else "initial" if is_state else "param"
            arrays[role, name] = aligned(kept(source))
    arrays |= starts
    params = {name: None if p.batch_shape else kept(p).values for name, p in shown.items()}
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
        **task.array_facts,
    }
    if isinstance(batch.seed, Input):
        seed = kept(batch.seed)
        arrays["seed",], views["seed",] = aligned(seed), seed.values
    else:
        facts["seed"] = batch.seed
    return Contents(shape, arrays, sampled, facts, views, params)


def _stacked(elements: list[Input | None]) -> Any:
    """A copy of an array's initial values on a last axis, if all are given and most vary over the members."""
    given = [source for source in elements if source is not None and not source.sampled]
    if len(given) < len(elements) or 2 * sum(bool(source.batch_shape) for source in given) <= len(given):
        return None
    values, shapes = [source.values for source in given], {source.batch_shape for source in given}
    if len(shapes) == 1 and all(isinstance(array, DeviceArray) for array in values):
        return stack_last(values)
    if len(shapes) > 1:
        values = [np.broadcast_to(array, np.broadcast_shapes(*shapes)) for array in values]
    return np.moveaxis(np.stack(values), 0, -1)


def add_times(contents: Contents, times: Times, batch_shape: tuple[int, ...]) -> None:
    """`batch_shape` is that of the saved times, with every axis of the batch."""
    varying = contents.facts["own_times"] = bool(times.saved_batch_shape)
    if times.saveat is None and not varying:
        contents.facts["end"] = float(times.t1.values)
        return
    shape = batch_shape + (() if times.saveat is None else (times.saves,))
    read = functools.partial(_saved_times, times, shape)
    # Each trajectory's own times are as large as a result, so they wait until they are asked for.
    saved = Deferred(shape, np.dtype(np.float64), read) if varying else read()
    contents.arrays[("span", "end") if times.saveat is None else ("t",)] = saved


def _saved_times(times: Times, shape: tuple[int, ...]) -> Array:
    return times.saved().reshape(shape)
