"""Solver and solve."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Input, by_name
from kerngen.inputs.batch import Batch
from kerngen.inputs.options import check_names, count, read_controls
from kerngen.inputs.resident import adopt
from kerngen.kernel.spec import dtype_named, make_spec
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results import reopen
from kerngen.results.failures import Failures
from kerngen.results.formats.convert import contents_of, outputs_of
from kerngen.results.moments import Moments, moment_rows
from kerngen.results.outputs import Outputs
from kerngen.results.record import Record, unpack
from kerngen.results.solution import Solution
from kerngen.run.executors import ExecutorWorkers
from kerngen.run.kernels import code_for, kernel_for
from kerngen.run.progress import progress_bar
from kerngen.run.schedule import solve_to_moments, solve_to_store, stored_size
from kerngen.run.store import Store
from kerngen.run.task import Task
from kerngen.run.workers import DeviceWorkers, Workers
from kerngen.runtime.cpu import host_memory
from kerngen.runtime.launcher import Launcher
from kerngen.runtime.targets import choose, launcher_for

_STORED_MOMENTS = 2**20  # Numbers in one piece of a stored mean or variance.


class Solver:
    """A model compiled once for these options, to be solved many times. See `solve` for the options."""

    def __init__(self, model: Model, **options: Any) -> None:
        check_names(options)
        self._model, self._options = model, options
        # A derivative by a whole indexed parameter waits for its length, which comes with the values.
        spec = make_spec(model, options | {"sensitivities": None})
        if options.get("sensitivities") is not None:
            given = by_name(options.get("params"), "params")
            unknown = {n: 1 for n, symbol in inventory(model).arrays.items() if model.params[symbol] is None}
            spec = make_spec(
                model, options, unknown | {n: np.shape(v)[-1] for n, v in given.items() if np.ndim(v)}
            )
        # An executor's workers compile for their own devices.
        if options.get("executor") is None:
            for device in choose(options.get("target"), options.get("device"), spec.dtype):
                kernel_for(model, spec, device)

    def solve(self, t_span: Any, **options: Any) -> Solution:
        """Solve over `t_span`. Options override the Solver's; `params` and `initial` do so name by name."""
        merged = self._options | options
        for what in ("params", "initial"):
            if what in options and what in self._options:
                merged[what] = by_name(self._options[what], what) | by_name(options[what], what)
        return solve(self._model, t_span, **merged)


def solve(model: Model, t_span: Any, **options: Any) -> Solution:
    """Solve `model` from ``t_span[0]`` to ``t_span[1]``, for a whole batch of inputs at once.

    The arrays in `params` and `initial`, both ends of the span and the leading axes of `saveat` broadcast
    to the batch shape B.

    Keyword Args:
        params, initial: ``{name: number or array}``, or a data frame.
        method: "tsit5", "vern7", "vern9", "rk4", "rosenbrock23", "rodas4", "rodas5p", "kvaerno3",
            "kvaerno5", "em", "siea", "sriw1" or "sra1". By default it is chosen from the model, and
            trajectories that prove stiff are solved again with "rodas5p".
        dt: Takes fixed steps of this length. Without it, steps adapt.
        rtol, atol: Default 1e-6 and 1e-9, or 1e-4 and 1e-6 in float32. `atol` may be ``{state: value}``.
        max_dt, first_dt, max_steps: Limits on adaptive steps.
        saveat: A count of even points, or an array of times. Default: the end only.
        save: The states and observables to keep. Default: all.
        summaries: ``{name: kg.summary.max(expr)}`` and the like.
        sensitivities: The parameters, and states' initial values, to differentiate by.
        samples: Noise paths for each member; B gains a last axis of this length.
        seed: A whole number, or an array of them that broadcasts to B. Default: a fresh one.
        dtype: "float64" or "float32".
        target, device: Where to run; see `devices`. Default: the best GPU that has `dtype`, else "cpu".
            `device` is an index, a list of them, or "all".
        threads: For "cpu". Default: every core that the process may use; on an executor's workers, one.
        on_failure: "warn", "raise" or "ignore".
        progress: Whether to show a bar. Default: on a terminal or in a notebook, after two seconds.
        chunk: Trajectories in one piece of work.
        executor: A Dask client or a ``concurrent.futures.Executor`` that runs the pieces.
        out: A ``.zarr`` path to stream to. An unfinished run resumes, with its seed.
            Other inputs are refused.
        reduce: "moments" keeps only the mean and variance over `samples`.
    """
    check_names(options)
    if not isinstance(model, Model):
        make_spec(model, options)
    t_span, options, resident = adopt(model, t_span, options)
    store = None if options.get("out") is None else Store(options["out"])
    if store and options.get("seed") is None:
        options = options | {"seed": store.seed}
    batch = Batch(model, t_span, options, dtype_named(options.get("dtype")))
    task = _task(model, batch, options)
    chunk, target, device = count(options, "chunk"), options.get("target"), options.get("device")

    with progress_bar(batch.size, options.get("progress")) as bar:
        workers: Workers
        if options.get("executor") is None:
            devices = choose(target, device, task.spec.dtype)
            workers = DeviceWorkers(task, batch, bar, devices)
        else:
            workers = ExecutorWorkers(task, batch, bar, options["executor"], target, device)
        if task.moments:
            solution, failures = _reduced(workers, chunk, store)
        elif store:
            solution, failures = _streamed(workers, chunk, store)
        else:
            solution, failures = _in_memory(workers, chunk, launcher_for(devices[0]) if resident else None)
    named_method = options.get("method") and task.spec.method
    failures.report(batch.size, options.get("on_failure"), named_method, task.moments)
    return solution


def _task(model: Model, batch: Batch, options: Mapping[str, Any]) -> Task:
    spec, moments = make_spec(model, options, batch.lengths), options.get("reduce") is not None
    if moments and batch.samples is None:
        raise InputError("reduce='moments' averages over noise paths: pass samples=, for a model with noise.")
    if moments and spec.sensitivities:
        raise InputError(
            "reduce='moments' does not keep sensitivities. Leave it out, and average sol.grad yourself."
        )
    controls, threads = read_controls(model, spec, options), count(options, "threads")
    code = code_for(model, spec)
    batch.check(code.plan, controls.dt if spec.fixed else None)
    tables = code.plan.model.tables.pack(batch.tables) if code.layout.tables else None
    return Task(model, spec, controls, tables, threads, moments)


def _in_memory(workers: Workers, chunk: int | None, gpu: Launcher | None) -> tuple[Solution, Failures]:
    """The results stay on `gpu`, if there is one."""
    task, batch, saves = workers.task, workers.batch, workers.batch.times.saves
    if gpu is None:
        _require_memory(batch, batch.size * task.output_bytes(saves))
    outputs = Outputs.empty(task.layout, batch.size, saves, gpu)
    failures = workers.fill(outputs, chunk)
    record = unpack(task.layout, batch.shape, saves, outputs, failures)
    describe(record, task, batch)
    return Solution(record), failures


def _streamed(workers: Workers, chunk: int | None, store: Store) -> tuple[Solution, Failures]:
    task, batch = workers.task, workers.batch
    # One trajectory shows what the arrays look like, so nothing of the batch's size is made.
    one = Outputs.empty(task.layout, 1, batch.times.saves)
    one.values[:], one.counts[:] = 0, 0
    record = unpack(task.layout, (1,) * len(batch.shape), batch.times.saves, one, Failures())
    record.shape = batch.shape
    describe(record, task, batch)
    contents = contents_of(record)
    for key, array in outputs_of(record).items():
        contents.arrays[key] = np.broadcast_to(array, batch.shape + array.shape[len(batch.shape) :])
    store.open(task, batch, contents, stored_size(workers, chunk))
    if not store.complete:
        store.finish(solve_to_store(workers, store))
    return reopen.open(store.path), store.failures


def _reduced(workers: Workers, chunk: int | None, store: Store | None) -> tuple[Solution, Failures]:
    task, batch, layout = workers.task, workers.batch, workers.task.layout
    samples, saves = batch.samples or 1, batch.times.saves
    _require_memory(batch, batch.size // samples * 8 * (1 + 2 * moment_rows(layout, saves)))
    moments = Moments(layout, saves, batch.members, samples)
    record = Record.reduced(moments.record(), layout.dtype, saves if layout.saveat else None)
    describe(record, task, batch)
    if store is None:
        solve_to_moments(workers, chunk, moments, None)
        return Solution(record), moments.position.failures
    store.open(task, batch, contents_of(record), max(1, _STORED_MOMENTS // saves))
    if not store.complete:
        solve_to_moments(workers, chunk, moments, store)
        store.write((slice(None),) * len(batch.members), outputs_of(record))
        store.finish(moments.position.failures)
    return reopen.open(store.path), store.failures


def _require_memory(batch: Batch, size: int) -> None:
    if size > 0.9 * host_memory():
        raise InputError(
            f"The result would take {size / 1e9:,.1f} GB for the batch shape {batch.shape}, and this "
            f"machine has {host_memory() / 1e9:,.1f} GB of memory. Keep less with save, saveat, summaries or "
            "reduce, or stream the trajectories with out."
        )


def describe(record: Record, task: Task, batch: Batch) -> None:
    """Add what a result holds besides the kernel's output."""
    times, controls = batch.times, task.controls
    record.samples = None if task.moments else batch.samples
    if (
        times.t0.batch_shape
        or times.t1.batch_shape
        or (isinstance(times.saveat, Input) and times.saveat.batch_shape)
    ):
        record.times = functools.partial(times.saved, batch.members, record.samples)
    else:
        record.times = times.saved((), None)
    record.seed = batch.seed.values if isinstance(batch.seed, Input) else batch.seed
    named: Mapping[str, Input] = batch.params | batch.initial
    record.varied = {name: source.values for name, source in named.items() if source.batch_shape}
    record.indexed = tuple(name for name in record.varied if named[name].indexed)
    record.labels = batch.labels
    record.about = {
        "model": task.model.name,
        "time": task.model.time.name,
        "method": task.spec.method,
        "rtol": controls.rtol,
        "atol": list(controls.atol),
        "dt": controls.dt if task.spec.fixed else None,
    }
