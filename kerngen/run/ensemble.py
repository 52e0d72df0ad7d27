"""One solve from its options to its Solution: in memory, streamed to a store, or reduced to moments."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch
from kerngen.inputs.controls import make_controls
from kerngen.inputs.options import Options
from kerngen.inputs.resident import adopt
from kerngen.inputs.specify import require_model
from kerngen.model.model import Model
from kerngen.results.contents import Contents
from kerngen.results.failures import Failures
from kerngen.results.grids import grids_in
from kerngen.results.moments import Moments, moment_rows
from kerngen.results.outputs import Outputs
from kerngen.results.solution import Solution
from kerngen.results.unpack import unpack
from kerngen.run.assemble import assemble
from kerngen.run.copies import borrowed, copied, copying_ahead
from kerngen.run.executors import ExecutorWorkers
from kerngen.run.kernels import code_for
from kerngen.run.progress import ProgressBar
from kerngen.run.schedule import solve_to_moments, solve_to_store, stored_size
from kerngen.run.stiff import ROSENBROCK, stiff_spec
from kerngen.run.store import Store, claiming
from kerngen.run.task import Task
from kerngen.run.workers import DeviceWorkers, Workers
from kerngen.runtime.host import host_memory
from kerngen.runtime.launcher import Launcher
from kerngen.runtime.targets import choose, launcher_for

_STORED_MOMENTS = 2**20  # Numbers in one piece of a stored mean or variance.


def solve_ensemble(
    model: Model,
    t_span: Any,
    options: Options,
    labels: Mapping[str, Array] | None = None,
    sampled: frozenset[str] = frozenset(),
) -> Solution:
    """`labels` and `sampled` are those of `Batch`."""
    require_model(model)
    t_span, options, resident = adopt(model, t_span, options)
    with nullcontext() if options.out is None else claiming(options.out) as store:
        if store and options.seed is None:
            options = options._replace(seed=store.seed)
        batch = Batch(model, t_span, options, labels, sampled)
        return solve_batch(make_task(model, batch, options), batch, options, resident, store)


def solve_batch(
    task: Task, batch: Batch, options: Options, resident: bool = False, store: Store | None = None
) -> Solution:
    """If `resident`, the results stay on the GPU."""
    with ProgressBar(batch.size, options.progress) as bar:
        workers = workers_for(task, batch, options, bar)
        if task.moments:
            contents, failures = _reduced(workers, options.chunk, store)
        elif store:
            contents, failures = _streamed(workers, options.chunk, store)
        else:
            gpu = launcher_for(choose(options.target, options.device, options.dtype)[0]) if resident else None
            contents, failures = _in_memory(workers, options.chunk, gpu)
    failures.report(batch.size, options)
    return Solution(contents)


def solve_unreported(model: Model, t_span: Any, options: Options, stiff: bool) -> tuple[Solution, Failures]:
    """In the host's memory, for a caller that reports the failures of several solves together."""
    batch = Batch(model, t_span, options)
    with ProgressBar(batch.size, options.progress) as bar:
        workers = workers_for(make_task(model, batch, options, stiff=stiff), batch, options, bar)
        contents, failures = _in_memory(workers, options.chunk, None)
    return Solution(contents), failures


def workers_for(task: Task, batch: Batch, options: Options, bar: ProgressBar) -> Workers:
    if options.executor is None:
        return DeviceWorkers(task, batch, bar, choose(options.target, options.device, options.dtype))
    return ExecutorWorkers(task, batch, bar, options.executor, options.target, options.device)


def make_task(
    model: Model, batch: Batch, options: Options, carried: bool = False, stiff: bool = False
) -> Task:
    """With the checks that need both the options and the inputs. If `stiff`, the default method is a stiff one."""
    spec, moments = replace(options.spec(model, batch.lengths), carried=carried), options.reduce is not None
    if moments and batch.samples is None:
        raise InputError("reduce='moments' averages over noise paths: pass samples=, for a model with noise.")
    if moments and spec.sensitivities:
        raise InputError(
            "reduce='moments' does not keep sensitivities. Leave it out, and average sol.grad yourself."
        )
    if options.method is None and (stiff or spec.resting or spec.method == ROSENBROCK):
        spec = stiff_spec(model, spec)
    controls, code = make_controls(model, spec, options), code_for(model, spec)
    batch.check(code.plan, options.dt)
    tables = code.plan.model.tables.pack(batch.tables) if code.layout.tables else None
    return Task(model, spec, controls, tables, options.threads, moments)


def _in_memory(workers: Workers, chunk: int | None, gpu: Launcher | None) -> tuple[Contents, Failures]:
    """The results stay on `gpu`, if there is one."""
    task, batch, saves = workers.task, workers.batch, workers.batch.times.saves
    if gpu is None:
        require_memory(batch.shape, batch.size * task.output_bytes(saves))
    outputs = Outputs.for_kernel(task.layout, batch.size, saves, workers.on_host, gpu)
    kept = copying_ahead(batch)
    failures = workers.fill(outputs, chunk)
    outputs.close_gaps()
    found = unpack(task.layout, batch.shape, saves, outputs, failures, task.array_facts)
    return assemble(task, batch, found, kept), failures


def _streamed(workers: Workers, chunk: int | None, store: Store) -> tuple[Contents, Failures]:
    task, batch, saves = workers.task, workers.batch, workers.batch.times.saves
    # One trajectory shows what the arrays look like, so nothing of the batch's size is made.
    one = Outputs.empty(task.layout, 1, saves)
    one.values[:], one.counts[:] = 0, 0
    outline = {
        key: np.broadcast_to(array, batch.shape + array.shape)
        for key, array in unpack(task.layout, (), saves, one, Failures(), task.array_facts).arrays.items()
    }
    contents = assemble(task, batch, Contents(batch.shape, outline), borrowed)
    store.open(task, batch, contents, stored_size(workers, chunk))
    if not store.complete:
        store.finish(solve_to_store(workers, store))
    return store.read(), store.failures


def _reduced(workers: Workers, chunk: int | None, store: Store | None) -> tuple[Contents, Failures]:
    task, batch, layout = workers.task, workers.batch, workers.task.layout
    samples, saves = batch.samples or 1, batch.times.saves
    require_memory(batch.shape, batch.size // samples * 8 * (1 + 2 * moment_rows(layout, saves)))
    moments = Moments(layout, saves, batch.members, samples)
    if store is None:
        solve_to_moments(workers, chunk, moments, None)
        return assemble(task, batch, moments.unpack(task.array_facts), copied), moments.position.failures
    outline = assemble(task, batch, moments.unpack(task.array_facts), borrowed)
    store.open(task, batch, outline, max(1, _STORED_MOMENTS // saves // _widest(outline)))
    if not store.complete:
        solve_to_moments(workers, chunk, moments, store)
        store.write((slice(None),) * len(batch.members), moments.unpack(task.array_facts).arrays)
        store.finish(moments.position.failures)
    return store.read(), store.failures


def _widest(contents: Contents) -> int:
    return max((grid.size for grid in grids_in(contents.facts, "saved").values()), default=1)


def require_memory(shape: tuple[int, ...], size: int) -> None:
    if size > 0.9 * host_memory():
        raise InputError(
            f"The result would take {size / 1e9:,.1f} GB for the batch shape {shape}, and this "
            f"machine has {host_memory() / 1e9:,.1f} GB of memory. Keep less with save, saveat, summaries or "
            "reduce, or stream the trajectories with out."
        )
