"""The states that steady-state rows assign: all rows in one solve, or in two if some are constant infusions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from kerngen.dosing.ragged import Ragged
from kerngen.dosing.records import Doses, Records
from kerngen.dosing.routes import Design, prefix_for, with_inflows
from kerngen.dosing.subjects import BySubject
from kerngen.inputs.arrays import Array
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.retiming import reads_time, retimed
from kerngen.results.solution import Solution

_COLUMNS = ("compartment", "amount", "rate", "interval", "time")
_SHARED_OPTIONS = (
    *("method", "dt", "rtol", "atol", "max_dt", "first_dt", "max_steps", "sensitivities"),
    *("dtype", "target", "device", "threads", "progress", "chunk", "executor"),
)


def _row(model: Model) -> list[sp.Symbol]:
    return [sp.Symbol(prefix_for(model) + name) for name in _COLUMNS]


@ModelCache
def _infused(model: Model, design: Design) -> Model:
    compartment, _, rate, *_ = row = _row(model)
    inflows = {}
    for number, state, formula in design.constant:
        flow = (
            rate
            if formula is None
            else sp.Piecewise((rate, rate >= 0), (formula, formula > 0), (sp.nan, True))
        )
        inflows[state] = sp.Piecewise((flow, sp.Eq(compartment, number)), (0, True))
    return model.extend(params=dict.fromkeys(row), rhs=with_inflows(model, inflows))


@ModelCache
def _repeated(model: Model, design: Design) -> Model:
    """With the doses of one interval. They are wrapped round as in `events.py`, which goes on from here."""
    compartment, amount, rate, interval, time = row = _row(model)
    prefix, params, inflows, events = prefix_for(model), dict.fromkeys(row), {}, []
    for route in (route for route in design.routes if route.steady):
        applies = sp.Eq(compartment, route.compartment) & (sp.Ne if route.kinds else sp.Eq)(rate, 0)
        dose = route.delivery(amount, rate, {})
        lag, size, duration = (sp.Piecewise((x, applies), (0, True), evaluate=x == 0) for x in dose)
        (starts, start), (ends, end) = (design.wrapped(delay, interval) for delay in (lag, lag + duration))
        start, end = (design.not_before(sp.S.Zero, sp.S.Zero, phase) for phase in (start, end))
        if not route.kinds:
            events.append(Event(at=start, set={route.state: route.state + size}, name=prefix + route.name))
            continue
        params[started := sp.Symbol(f"{prefix}{route.name}_started")] = 0
        inflows[route.state] = size * (started + ends - starts)
        events.append(Event(at=start, set={started: started + 1}, name=prefix + route.name))
        events.append(Event(at=end, set={started: started - 1}, name=f"{prefix}end_{route.name}"))
    if reads_time(model):
        model = retimed(model.extend(params={time: None}), -time)
    return model.extend(params=params, rhs=with_inflows(model, inflows), events=events)


class SteadyStates:
    """`states` is the array of the event that assigns them. `status` has the batch's axes, then the rows'."""

    def __init__(
        self,
        model: Model,
        design: Design,
        records: Records,
        inputs: BySubject,
        accumulators: Sequence[str],
        options: Mapping[str, Any],
    ) -> None:
        self._model, self._design, self._records, self._inputs = model, design, records, inputs
        self._options = {name: options[name] for name in _SHARED_OPTIONS if name in options}
        self._options |= {"accumulators": list(accumulators) or None, "on_failure": "ignore"}
        doses = records.doses[records.doses.steady > 0]
        parts = [doses[part] for part in (doses.amount > 0, doses.amount == 0) if part.any()]
        solutions, order = (
            list(map(self._solve, parts)),
            np.argsort(np.concatenate([each.rows for each in parts])),
        )
        self.rows, self._ragged = doses.rows, Ragged.of(records.subject_of(doses.rows), len(records.first))
        self.status = np.concatenate([np.asarray(sol.status) for sol in solutions], axis=-1)[..., order]
        self.doubtful = np.concatenate([np.asarray(sol.stats["doubtful"]) for sol in solutions], axis=-1)[
            ..., order
        ]
        layers = np.concatenate([self._layers(sol) for sol in solutions], axis=-1)[..., order]
        states = np.moveaxis(self._ragged.padded(layers), 0, -1)
        self.states = states.reshape(*states.shape[:-2], -1)

    def _solve(self, doses: Doses) -> Solution:
        from kerngen.run.steady import steady_state

        model, records = self._model, self._records
        groups, row = self._inputs.taken(records.subject_of(doses.rows)), _row(model)
        columns = doses.compartment, doses.amount, doses.rate, doses.interval, records.time[doses.rows]
        groups["params"] |= {name: values[doses.rows] for name, values in records.covariates.items()}
        groups["params"] |= dict(zip(map(name_of, row), columns, strict=True))
        options = self._options | groups | {"save": list(self._design.settled)}
        if doses.amount[0] == 0:
            return steady_state(_infused(model, self._design), **options)
        return steady_state(_repeated(model, self._design), period=doses.interval, **options)

    def _layers(self, sol: Solution) -> Array:
        """On a first axis: state by state, the value and then its derivatives."""
        layers = []
        for name in map(name_of, self._design.settled):
            layers.append(np.asarray(sol[name])[None])
            if self._design.directions:
                layers.append(np.moveaxis(np.asarray(sol.grad(name)), -1, 0))
        return np.where(np.asarray(sol.status) == 0, np.concatenate(layers), np.nan)

    def first_failures(self) -> Array:
        """For each subject: the status of its first row that failed, or 0."""
        status = np.nan_to_num(self._ragged.padded(self.status))
        return np.take_along_axis(status, (status > 0).argmax(axis=-1)[..., None], -1)[..., 0].astype(
            np.int32
        )

    def doubts(self) -> Array:
        """For each subject: whether any of its rows is doubtful."""
        return np.asarray((self._ragged.padded(self.doubtful) > 0).any(axis=-1))
