"""Turns a model's timed events into those of one period, and checks that they do repeat with it.

A firing beyond the period wraps round to its start, but only from the period on in which it would truly come. So an
infusion that runs past the end has begun before it ends, and whatever its events count comes out right.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import InputError
from kerngen.graph.nodes import DATA, Node, ordered
from kerngen.graph.operations import OPERATIONS, compute
from kerngen.inputs.arrays import Array, Input, numbers, shared
from kerngen.inputs.batch import Batch
from kerngen.inputs.forcing import check_forcing
from kerngen.inputs.options import LIMITS, Options
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.spec import Cycle
from kerngen.model.event import Event
from kerngen.model.expressions import is_variable
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache, altered, detached
from kerngen.model.model import Model

_MOST_RUN_IN, _MOST_LISTED = 10_000, 1000  # Periods before an event joins, and firings that are written out.
_ON_ARRAYS = ("add", "sub", "mul", "div", "neg")
_ULPS = 8


@dataclass(frozen=True)
class _Names:
    """The period, and the parameters of `Cycle`."""

    period: sp.Basic
    counter: sp.Symbol
    complete: sp.Symbol


def one_period(
    model: Model, period: Any, options: Options, accumulators: tuple[str, ...], forced: bool
) -> tuple[Model, Array, Options]:
    """The model and options of a solve from 0 to the period, and that period.

    If the model is `forced`, what reads the time is meant to repeat too.
    """
    is_formula = isinstance(period, str) or bool(getattr(period, "free_symbols", None))
    formula = inventory(model).formula(period, "period", True)[0] if is_formula else None
    model, names = _named(model, formula)
    if formula is None:
        numbers(period, "period", options.dtype)
    params = {**options.params, names.counter.name: 0, names.complete.name: 0}
    params |= {} if is_formula else {names.period.name: period}
    bare = options._replace(params=params, saveat=None, data={}, loss=None)
    timing = _Timing(model, names, Batch(model, (0, 0), bare).params, options)
    trains = tuple(timing.read(position) for position in range(len(model.events)))
    if forced:
        timing.check_forcing(accumulators)
    params |= {names.counter.name: timing.first, names.complete.name: timing.complete}
    cycle = Cycle(names.period, accumulators, names.counter.name, names.complete.name)
    wrapped = _wrapped(model, names, trains, options.dtype)
    return wrapped, timing.period[..., 0], options._replace(params=params, cycle=cycle)


@ModelCache
def _named(model: Model, formula: sp.Basic | None) -> tuple[Model, _Names]:
    def unused(name: str) -> sp.Symbol:
        while inventory(model).declares(name) or name in model.observables:
            name += "_"
        return sp.Symbol(name)

    added = [*map(unused, ["period"] * (formula is None) + ["cycle", "complete_cycle"])]
    return altered(model, added), _Names(*[formula] * (formula is not None), *added)


@ModelCache
def _graphs(model: Model) -> ModelGraph:
    return ModelGraph(detached(model), "float64")


class _Timing:
    """The schedules' numbers, with a last axis for an event's times."""

    def __init__(self, model: Model, names: _Names, params: Mapping[str, Input], options: Options) -> None:
        self._model, self._graphs, self._params, self._names = model, _graphs(model), params, names
        self._slack = _ULPS * LIMITS[options.dtype][0]
        self._directions = set(options.spec(model, self._lengths()).sensitivities)
        self._period = self._graphs.option(names.period, "period", True)
        self.period = self._value(self._period, "The period")
        if (self.period <= 0).any() or np.isinf(self.period).any():
            raise InputError("period must be positive and finite.")
        # The numbers of the first period that has a firing, and of the first that has them all.
        self.first = self.complete = np.zeros(())

    def _lengths(self) -> dict[str, int]:
        return {name: source.length for name, source in self._params.items() if source.indexed}

    def _value(self, root: Node, where: str) -> Array:
        graphs, values = self._graphs, dict[Node, Any]()
        for node in ordered([root]):
            operands = [values[arg] for arg in node.args]
            if not node.depends:
                values[node] = np.full(1, node.detail, float)
            elif node.op == "input" and node.detail[0] == "x":
                values[node] = None
            elif node.op == "input":
                name = graphs.params[node.detail[1]] if node.detail[0] == "p" else None
                if name is None or name in graphs.declared.edited:
                    raise InputError(
                        f"{where} changes along the trajectory, so no period is known to repeat it."
                    )
                values[node] = np.asarray(self._params[name].values, float)[..., None]
            elif node.op == "element" and (operands[0] is None or not node.args[0].depends):
                items = np.asarray(self._params[graphs.arrays[node.detail]].values, float)
                values[node] = items if operands[0] is None else items[..., int(operands[0][0]), None]
            elif node.op in DATA or any(operand is None for operand in operands):
                raise InputError(f"{where} must be a plain formula of parameters, with period=.")
            else:
                values[node] = _computed(node, operands)
        found: Array = values[root]
        return found

    def _differentiated(self, root: Node) -> set[str]:
        read = set(ordered([root]))
        return {name for name in self._directions if self._graphs.variables.get(name) in read}

    def _out_of_step(self, root: Node) -> set[str]:
        return self._differentiated(self._period) ^ self._differentiated(root)

    def check_forcing(self, accumulators: tuple[str, ...]) -> None:
        check_forcing(self._graphs, self._params, self.period[..., 0], accumulators, self._out_of_step)

    def read(self, position: int) -> int:
        """Checks one event. Returns the length of its train of firings, if that is written out, and otherwise 0."""
        event = self._model.events[position]
        where, convert = f"Event {event.name!r}", self._graphs.of_event(event)
        if event.terminal:
            raise InputError(
                f"{where} is terminal, so no period can repeat. Leave out period=, or that event."
            )
        if event.delay is not None and (event.when is not None or event.values == "trigger"):
            raise InputError(
                f"{where} has a delay after a condition or with values='trigger', and a firing that waits cannot be "
                "carried from one period to the next. Use solve over many periods."
            )
        if not event.at:
            return 0

        def value(formula: sp.Basic) -> Array:
            return self._value(convert(formula, where), f"The schedule of event {event.name!r}")

        each = [value(time + (event.delay or 0)) for time in event.at]
        members = np.broadcast_shapes(*(times.shape[:-1] for times in each))
        times = np.concatenate([np.broadcast_to(t, (*members, t.shape[-1])) for t in each], axis=-1)
        if event.every is None:
            if all(time.is_number or is_variable(time) or time.is_Indexed for time in event.at):
                self._require_one_period(times, where)
            self._join(times, self.period, where)
            return 0
        every, count = value(event.every), np.inf if event.times is None else value(event.times)
        is_train = count * every < self.period * (1 - self._slack)
        repeats = (
            np.abs(self.period / every - np.rint(self.period / every)) <= self._slack * self.period / every
        )
        if (is_train | (~repeats & ((count - 1) * every < self.period))).any():
            if not (
                event.times.is_number
                and event.times <= _MOST_LISTED
                and ((count - 1) * every < self.period).all()
            ):
                raise InputError(
                    f"{where} stops within a period. List its firings in at=, in place of times=."
                )
            self._join(times, self.period, where)
            self._join(times + (count - 1) * every, self.period, where)
            return int(event.times) or -1
        if (~repeats & np.isfinite(self.period / every)).any():
            raise InputError(
                f"{where} does not repeat with the period, which must be a whole multiple of every=."
            )
        for name in sorted(self._out_of_step(convert(event.every, where))):
            raise InputError(
                f"sensitivities names {name!r}, which would move {where.lower()} out of step with the period. Give "
                "period= as a formula of what every= reads."
            )
        self._join(times, every, where)
        return 0

    def _join(self, times: Array, every: Array, where: str) -> None:
        with np.errstate(all="ignore"):
            turns = np.floor(times / every * (1 + self._slack)) / np.rint(self.period / every)
        turns = np.where(np.isfinite(turns), turns, 0)
        if np.abs(turns).max(initial=0) > _MOST_RUN_IN:
            raise InputError(f"{where} has a time more than {_MOST_RUN_IN:,} periods from 0.")
        self.first = np.asarray(shared(np.minimum(self.first, np.floor(turns.min(axis=-1, initial=0)))))
        self.complete = np.asarray(shared(np.maximum(self.complete, np.ceil(turns.max(axis=-1, initial=0)))))

    def _require_one_period(self, times: Array, where: str) -> None:
        """Else a regimen that lists all its doses would give each several times over."""
        with np.errstate(all="ignore"):
            turns = times / self.period
            whole = np.floor(turns + 1e-6)
            order = np.argsort(turns - whole, axis=-1)
            phases, wholes = (np.diff(np.take_along_axis(x, order, -1)) for x in (turns - whole, whole))
        if ((phases < 1e-6) & (wholes != 0)).any():
            raise InputError(
                f"{where} lists times that are whole periods apart, and each listed time fires in every period. "
                "Give those of one period, or use every=."
            )


def _computed(node: Node, operands: Iterable[Array]) -> Array:
    function = OPERATIONS[node.op].value if node.op in _ON_ARRAYS else None
    function = function or np.vectorize(lambda *each: compute(node.op, node.detail, each), [float])
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(*operands))
    except ValueError:
        raise InputError("An event's schedule runs over arrays of mismatched lengths.") from None


@ModelCache
def _wrapped(model: Model, names: _Names, trains: tuple[int, ...], dtype: str) -> Model:
    slack = 1 + _ULPS * LIMITS[dtype][0]
    events = (
        _in_period(event, train, names, slack) for event, train in zip(model.events, trains, strict=True)
    )
    return altered(model, events=tuple(events))


def _in_period(event: Event, train: int, names: _Names, slack: float) -> Event:
    if not event.at:
        return event
    times = [time + (event.delay or 0) for time in event.at]
    times = [time + k * event.every for time in times for k in range(train)] if train else times
    every = None if train else event.every
    step, turns = (names.period, 1) if every is None else (every, sp.floor(names.period / every + sp.S.Half))
    wrapped = []
    for time in times:
        first = time - step * sp.Min(names.counter * turns, sp.floor(time / step * slack), evaluate=False)
        # Rounding must not put it before the start. A floor has no derivative, so this keeps that of the time.
        wrapped.append(first - sp.Piecewise((sp.floor(first * 2**90) / 2**90, first < 0), (0, True)))
    return replace(event, at=wrapped, every=every, times=None, delay=None)
