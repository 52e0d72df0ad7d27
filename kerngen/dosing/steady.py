"""The states that steady-state rows assign: all rows in one solve, or in two if some are constant infusions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from kerngen.dosing.past import without_passing_events
from kerngen.dosing.ragged import Ragged, places
from kerngen.dosing.records import Doses, Records
from kerngen.dosing.routes import Design, prefix_for, with_inflows
from kerngen.dosing.subjects import BySubject
from kerngen.errors import SolveError, warn
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options
from kerngen.kernel.parts.tolerances import DEFAULT_RTOL
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.retiming import reads_time, retimed
from kerngen.results.contents import DOUBTFUL, Contents
from kerngen.results.failures import Failures
from kerngen.results.solution import Solution
from kerngen.run.steady import solve_steady
from kerngen.status import Status

_COLUMNS = ("compartment", "amount", "rate", "interval", "time")
_DRIFT = 30  # In tolerances: more than two solves of one problem differ by.
_LEAST_SHARE = 1e-3
_SHARED_OPTIONS = (
    *("method", "dt", "rtol", "atol", "max_dt", "first_dt", "max_steps"),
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
        start, end = (design.within(phase, interval) for phase in (start, end))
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


@dataclass(frozen=True)
class SteadyStates:
    """`states` is the array of the event that assigns them. The others have the batch's axes, then the rows'."""

    states: Array
    rows: Array
    status: Array
    doubtful: Array
    ragged: Ragged
    drifting: Array  # Where the steady state depends on which interval it is found over.

    def report(self, records: Records, options: Options) -> None:
        failed = self.status.reshape(-1, len(self.rows)).any(axis=0)
        if options.on_failure == "ignore" or not failed.any():
            return
        more = f", nor for {failed.sum() - 1:,} more" * int(failed.sum() > 1)
        message = (
            f"No steady state was found for the dose in {records.place(self.rows[failed.argmax()])}{more}."
        )
        if self.drifting.any():
            message += (
                " The equations read the time, and do not repeat every II. Give the earlier doses with ADDL."
            )
        elif (self.status == Status.NO_STEADY_STATE).any():
            message += " A state that only adds up belongs among the accumulators."
        elif (self.status == Status.NOT_FINITE).any():
            message += " Its lag, fraction, rate or duration may be out of range."
        if options.on_failure == "raise":
            raise SolveError(message)
        warn(message)

    def blame(self, contents: Contents, options: Options) -> None:
        """A subject fails at a row whose steady state is NaN. It gets that row's status, and any row's doubt.

        If any row has failed, this reports all the failures of the solve.
        """
        doubtful = (self.ragged.padded(self.doubtful) > 0).any(axis=-1)
        if doubtful.any():
            contents.arrays[DOUBTFUL] = np.asarray(contents.arrays[DOUBTFUL]) | doubtful
            if options.on_failure != "ignore":
                warn("Some subjects' steady states may be wrong; stats['doubtful'] says which.")
        if self.status.any():
            status = np.asarray(contents.arrays["status",])
            own = np.nan_to_num(self.ragged.padded(self.status))
            first = np.take_along_axis(own, (own > 0).argmax(axis=-1)[..., None], -1)[..., 0].astype(
                status.dtype
            )
            contents.arrays["status",] = status = np.where(
                (status == Status.NOT_FINITE) & (first > 0), first, status
            )
            counts = np.bincount(status[status > Status.TERMINATED])
            Failures.tallied(counts, counts[:0], ()).report(status.size, options)


class Settling:
    """Finds the steady states of a study's rows."""

    def __init__(self, model: Model, design: Design, records: Records, accumulators: Sequence[str]) -> None:
        self.model, self.records, self._design, self._accumulators = model, records, design, accumulators
        self._past = without_passing_events(model)
        self._reads_time = reads_time(self._past)
        self._doses = records.doses[records.doses.steady > 0]
        self._counts = np.bincount(records.subject_of(self._doses.rows), minlength=len(records.first))
        self._width = len(design.settled) * (1 + len(design.directions))  # The numbers that one row assigns.

    def placeholder(self) -> Array:
        """An array of states that has the right length."""
        return np.zeros(self._counts.max() * self._width)

    def solve(self, inputs: BySubject, subjects: Array, options: Options) -> SteadyStates:
        """`subjects` are those along the last batch axis of the `inputs`."""
        ragged = Ragged(self._counts[subjects])
        owners, numbers = places(ragged.counts)
        doses = self._doses.taken((np.cumsum(self._counts) - self._counts)[subjects][owners] + numbers)
        shared = Options(**{name: getattr(options, name) for name in _SHARED_OPTIONS}, on_failure="ignore")
        # The last axis is that of the rows. Before it lie the layers: state by state, the value and its derivatives.
        layers = np.empty((self._width, *inputs.leading, len(owners)))
        status, doubtful = np.zeros(layers.shape[1:], np.int32), np.zeros(layers.shape[1:], bool)
        drifting = np.zeros_like(doubtful)
        for part in (doses.amount > 0, doses.amount == 0):
            if part.any():
                sol = self._solve(doses[part], groups := inputs.taken(owners[part]), shared)
                if self._reads_time:
                    drifting[..., part] = self._differ(
                        sol, self._solve(doses[part], groups, shared, 2), shared
                    )
                status[..., part] = np.asarray(sol.status)
                doubtful[..., part] = np.asarray(sol.stats["doubtful"])
                for layer, values in zip(layers, self._layers(sol), strict=True):
                    layer[..., part] = values
        status[drifting] = Status.NO_STEADY_STATE
        padded = np.moveaxis(ragged.padded(np.where(status > 0, np.nan, layers)), 0, -1)
        states = np.full((*padded.shape[:-2], self._counts.max() * self._width), np.nan)
        states[..., : padded.shape[-2] * padded.shape[-1]] = padded.reshape(*padded.shape[:-2], -1)
        return SteadyStates(states, doses.rows, status, doubtful, ragged, drifting)

    def _solve(
        self, doses: Doses, groups: Mapping[str, dict[str, Any]], options: Options, back: int = 1
    ) -> Solution:
        """Over the interval that begins so many `back` from each row."""
        model, design, records = self._past, self._design, self.records
        start = records.time[doses.rows] - back * doses.interval
        columns = doses.compartment, doses.amount, doses.rate, doses.interval, start
        params = groups["params"] | {name: values[doses.rows] for name, values in records.covariates.items()}
        options = options._replace(
            params=params | dict(zip(map(name_of, _row(model)), columns, strict=True)),
            initial=groups["initial"],
            save=list(design.settled),
            sensitivities=list(design.directions) or None,
        )
        if doses.amount[0] > 0:
            return solve_steady(_repeated(model, design), doses.interval, self._accumulators, options)
        # The way to a constant steady state is best found by the steps and the method that are its default.
        options = options._replace(method=None, dt=None, max_dt=None)
        return solve_steady(_infused(model, design), None, self._accumulators, options)

    def _differ(self, found: Solution, other: Solution, options: Options) -> Array:
        """Where a steady state was `found`, and the `other` is not the same."""
        rtol = DEFAULT_RTOL[options.dtype] if options.rtol is None else options.rtol
        one, two = (
            np.stack([sol[name_of(state)] for state in self._design.settled]) for sol in (found, other)
        )
        # A state that has all but decayed is known only to the scale of the others.
        allowed = _DRIFT * rtol * (np.abs(one) + _LEAST_SHARE * np.abs(one).max(axis=0))
        return np.asarray(found.ok & ~(np.abs(one - two) <= allowed).all(axis=0))

    def _layers(self, sol: Solution) -> Iterator[Array]:
        for name in map(name_of, self._design.settled):
            yield np.asarray(sol[name])
            if self._design.directions:
                yield from np.moveaxis(np.asarray(sol.grad(name)), -1, 0)
