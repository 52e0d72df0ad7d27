"""A Solver's small solves that differ from an earlier one only in their numbers, as those of a sampler or a fit do.

Such a call writes its numbers into the earlier one's launch. Its cost does not depend on the names that it leaves out.
"""

import contextlib
import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.inputs.arrays import unmasked
from kerngen.inputs.batch import Batch, backward_refusal
from kerngen.inputs.options import Options, read_options
from kerngen.inputs.seeds import one_seed
from kerngen.inputs.times import check_times, even_points, read_times
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results.complexes import COMPLEX
from kerngen.results.contents import Contents
from kerngen.results.failures import Failures
from kerngen.results.fresh import Fresh
from kerngen.results.grids import grids_in, places
from kerngen.results.outputs import Outputs
from kerngen.results.solution import Solution
from kerngen.results.unpack import unpack
from kerngen.run.assemble import assemble
from kerngen.run.copies import borrowed
from kerngen.run.ensemble import make_task, solve_batch, solve_ensemble, solve_unreported
from kerngen.run.kernels import code_for
from kerngen.run.packing import LARGE_COLUMN, Packed
from kerngen.run.prepared import Prepared
from kerngen.run.task import Task
from kerngen.runtime.targets import choose

_MOST_REPEATS = 8
_SMALL_BYTES = 2**24  # Of a solve's outputs. Beyond this, or LARGE_COLUMN inputs, its set-up hardly counts.
_ELSEWHERE = ("executor", "out", "reduce", "chunk")
_PLAIN = (np.ndarray, np.float64, np.float32, np.int64, int, list, tuple)
_IMMUTABLE = (str, float, int, type, np.dtype, np.generic, sp.Basic)
# Where a number or an array was given, by the option and its key there; and a copy of it.
Given = dict[tuple[str, Any], Any]
_START, _END, _SAVEAT = ("t_span", 0), ("t_span", 1), ("saveat", None)


class Unusual(Exception):
    """A call that only the general path can take, or explain."""


class Repeats:
    """The latest kinds of call to one Solver. Any thread may call it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._idle: dict[Hashable, Repeat] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeats, (self._model,)

    def solve(self, t_span: Any, keywords: Mapping[str, Any]) -> Solution:
        try:
            kind, given = _split(t_span, keywords)
            # Taken out while in use, so that another thread prepares its own.
            repeat = self._idle.pop(kind, None)
        except (Unusual, TypeError, ValueError):
            return solve_ensemble(self._model, t_span, read_options(keywords))
        if repeat is None:
            options = read_options(keywords)
            batch = Batch(self._model, t_span, options)
            task = make_task(self._model, batch, options)
            try:
                repeat = Repeat(task, batch, options, given)
            except Unusual:
                return solve_batch(task, batch, options)
        elif not repeat.takes(given):
            return solve_ensemble(self._model, t_span, read_options(keywords))
        solution, failures = repeat.solve(given, keywords.get("seed"))
        self._keep(kind, repeat)
        failures.report(repeat.size, repeat.options)
        return solution

    def solve_unreported(self, t_span: Any, options: Options, stiff: bool) -> tuple[Solution, Failures]:
        """As the function of that name."""
        with contextlib.suppress(Unusual):
            kind, given = _split(t_span, options._asdict() | {"stiff": stiff})
            repeat = self._idle.pop(kind, None)
            if repeat is None:
                batch = Batch(self._model, t_span, options)
                repeat = Repeat(make_task(self._model, batch, options, stiff=stiff), batch, options, given)
            elif not repeat.takes(given):
                raise Unusual
            found = repeat.solve(given, options.seed)
            self._keep(kind, repeat)
            return found
        return solve_unreported(self._model, t_span, options, stiff)

    def _keep(self, kind: Hashable, repeat: "Repeat") -> None:
        self._idle[kind] = repeat
        if len(self._idle) > _MOST_REPEATS:
            self._idle.pop(next(iter(self._idle.copy())), None)


def _split(t_span: Any, keywords: Mapping[str, Any]) -> tuple[Hashable, Given]:
    """What kind of call it is, and its numbers."""
    if type(t_span) not in (tuple, list, np.ndarray):
        raise Unusual
    start, end = t_span
    given: Given = {_START: start, _END: end}
    kind = []
    for name, option in keywords.items():
        if option is None:
            continue
        if name in ("params", "initial", "data"):
            if not isinstance(option, Mapping):
                raise Unusual
            for key, values in option.items():
                given[name, key] = values
        elif name == "saveat" and type(option) is not int:
            given[_SAVEAT] = option
        elif name in _ELSEWHERE or (name == "seed" and not isinstance(option, int | np.integer)):
            raise Unusual
        elif name != "seed":
            kind.append((name, type(option), _frozen(option)))
    shapes = []
    for place, values in given.items():
        if type(values) is float:
            shapes.append(())
            continue
        if type(values) not in _PLAIN or getattr(values, "size", 0) > LARGE_COLUMN:
            raise Unusual
        given[place] = values = np.array(unmasked(values))
        if values.dtype.kind not in "fiub":
            raise Unusual
        shapes.append(values.shape)
    backward = shapes[0] == shapes[1] == () and bool(end < start)
    return (*kind, *given, *shapes, backward), given


def _frozen(option: Any) -> Any:
    """One that can change without a trace, such as an iterator, is refused."""
    if isinstance(option, dict | list | tuple):
        return tuple(option.items() if isinstance(option, dict) else option)
    if not isinstance(option, _IMMUTABLE):
        raise Unusual
    return option


class Repeat:
    """One kind of call, ready for other numbers."""

    def __init__(self, task: Task, batch: Batch, options: Options, given: Given) -> None:
        devices, times = choose(options.target, options.device, options.dtype), batch.times
        spans_vary = times.t0.batch_shape or times.t1.batch_shape
        if (
            len(devices) > 1
            or batch.tables
            or not 0 < batch.size * task.output_bytes(times.saves) <= _SMALL_BYTES
            or max(batch.size * batch.varying_numbers, times.saves, *batch.lengths.values()) >= LARGE_COLUMN
            or (spans_vary and isinstance(times.saveat, int))
            or _gives_stoichiometry(task, options)
        ):
            raise Unusual
        self._task, self.options, self._shape, self.size = task, options, batch.shape, batch.size
        self._saves, self._count = times.saves, times.saveat if isinstance(times.saveat, int) else None
        self._prepared = Prepared(task, batch.chunk(0, batch.size), devices[0])
        self._launch, *others = self._prepared.launches
        if others:
            raise Unusual
        self._places, self._times = _places(batch, task, self._launch.packed, given), _times_of(given)
        self._directions = _dense_directions(task) if task.spec.loss else None
        self._forward_only = bool(backward_refusal(code_for(task.model, task.spec).plan))
        periods = {name_of(event.every) for event in task.model.events if hasattr(event.every, "name")}
        self._periods = [
            (option, key) for option, key in given if option == "params" and name_of(key) in periods
        ]

    def takes(self, given: Given) -> bool:
        """Write these numbers into the launch, unless a period, a span or a number's range calls for a message."""
        if self._periods and any(np.any(given[place] <= 0) for place in self._periods):
            return False
        dtype = self.options.dtype
        if dtype == "float32" and not _within_float32(given):
            return False
        if (now := _times_of(given)) != self._times:
            span = given[_START], given[_END]
            times = read_times(span, given.get(_SAVEAT, self._count), "float64")
            check_times(times, self.options.dt, dtype)
            if self._forward_only and times.any_backward:
                return False
            if self._count:
                column = self._launch.packed.columns[self._task.layout.slots["save"]]
                column[:, 0] = even_points(times.t0.values, times.t1.values, self._count)
            self._times = now
        inputs = self._launch.packed.inputs
        for at, values in zip(self._places, given.values(), strict=True):
            inputs[at] = values
        return True

    def solve(self, given: Given, seed: Any) -> tuple[Solution, Failures]:
        task, options = self._task, self.options
        if task.layout.noise:
            seed = self._launch.seed = one_seed(seed)
        outputs, failures = self._prepared.solve(options.progress)
        contents = functools.partial(_contents, task, options, given, seed, outputs, failures)
        plain = None if failures.by_status or COMPLEX in task.array_facts else outputs
        fresh = Fresh(contents, task.layout, self._shape, self._saves, plain, self._directions)
        return Solution(fresh), failures


def _gives_stoichiometry(task: Task, options: Options) -> bool:
    """A jump process takes only its defaults, which each call must check."""
    fixed = inventory(task.model).stoichiometric if fires_reactions(task.spec.method) else ()
    return any(name_of(symbol) in options.params for symbol in fixed)


def _dense_directions(task: Task) -> dict[str, Any]:
    grids = grids_in(task.array_facts, "by")
    found = places(task.layout.directions, grids)
    return {by: at for by, at in found if by not in grids or not grids[by].sparse_shape}


def _places(batch: Batch, task: Task, packed: Packed, given: Given) -> list[Any]:
    """For each of `given`, the indices in the packed inputs to which its numbers broadcast."""
    slots = {id(source): slot for slot, source in enumerate(batch.slots)}
    members = np.arange(batch.size).reshape(batch.shape)
    # With the samples' axis first, a member's values broadcast over it.
    members = members if batch.samples is None else np.moveaxis(members, -1, 0)

    def of(source: Any) -> Any:
        if id(source) not in slots:
            raise Unusual
        offset, step, row, length = packed.slots[slots[id(source)]].tolist()
        items = offset + row * np.arange(length)
        found = members[..., None] + items if step else items.reshape(*source.batch_shape, length)
        return found if source.indexed else found[..., 0]

    times, arrays = batch.times, inventory(task.model).state_arrays
    sources = {_START: times.t0, _END: times.t1, _SAVEAT: times.saveat}
    named = {"params": batch.params, "initial": batch.initial, "data": batch.data}
    initial, all_places = {name_of(key) for option, key in given if option == "initial"}, []
    for option, key in given:
        if option not in named:
            found = of(sources[option, key])
        elif name_of(key) in named[option]:
            found = of(named[option][name_of(key)])
            if option == "params" and (matrix := inventory(task.model).matrices.get(name_of(key))):
                if matrix.pattern is not None:
                    raise Unusual
                found = found.reshape(found.shape[:-1] + matrix.shape)
        elif initial.isdisjoint((elements := arrays[name_of(key)]).flat):
            found = np.stack([of(batch.initial[name]) for name in elements.flat], axis=-1)
            found = found.reshape(found.shape[:-1] + elements.shape)
        else:
            raise Unusual
        all_places.append(found if found.ndim else int(found))
    return all_places


def _times_of(given: Given) -> list[Any]:
    times = given[_START], given[_END], given.get(_SAVEAT, 0.0)
    return [t if type(t) is float else (t.dtype, t.tobytes()) for t in times]


def _within_float32(given: Given) -> bool:
    try:
        with np.errstate(over="raise", under="raise"):
            for values in given.values():
                np.asarray(values).astype(np.float32)
    except FloatingPointError:
        return False
    return True


def _contents(
    task: Task, options: Options, given: Given, seed: int | None, outputs: Outputs, failures: Failures
) -> Contents:
    params, initial, data = (
        {name_of(key): values for (option, key), values in given.items() if option == what}
        for what in ("params", "initial", "data")
    )
    saveat = given.get(_SAVEAT, options.saveat)
    # Their range has been checked, and must not be warned of twice.
    options = options._replace(
        params=params, initial=initial, data=data, saveat=saveat, seed=seed, dtype="float64"
    )
    batch = Batch(task.model, (given[_START], given[_END]), options)
    return assemble(
        task,
        batch,
        unpack(task.layout, batch.shape, batch.times.saves, outputs, failures, task.array_facts),
        borrowed,
    )
