"""A model with the events that its records need. `schedule.py` fills their arrays."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from kerngen.dosing.routes import Delivery, Design, Route, prefix_for, variation, with_inflows
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache, altered
from kerngen.model.model import Model
from kerngen.model.retiming import retimed


@ModelCache
def dosed(model: Model, design: Design) -> Model:
    return _Builder(model, design).model()


class _Builder:
    """At one instant, covariates change first. Then come doses, resets and steady states."""

    def __init__(self, model: Model, design: Design) -> None:
        self._model, self._design, self._prefix = model, design, prefix_for(model)
        self._item = sp.Symbol(f"{self._prefix}item", integer=True)
        self._params: dict[sp.Basic, Any] = {}
        self._events: list[Event] = []
        self._inflows: dict[sp.Basic, sp.Expr] = {}
        self._stopped: dict[sp.Basic, sp.Expr] = {}  # What ends all infusions.

    def model(self) -> Model:
        model, design = self._model, self._design
        starts = self._remember_start() if design.resets else {}
        if design.changing:
            new = {symbol: self._cell("change", n) for n, symbol in enumerate(design.changing)}
            self._add("change", self._cell("change", "time"), new)
        for route in design.routes:
            (self._add_infusions if route.kinds else self._add_boluses)(route)
        shift = self._number("shift") if design.restarts else None
        if design.resets:
            clock = {} if shift is None else {shift: self._cell("reset", "shift")}
            self._add("reset", self._cell("reset", "time"), starts | self._stopped | clock)
        if design.settled:
            self._add_steady_states()
        if shift is not None:
            model = retimed(model.extend(params={shift: 0}), shift)
        own = len(model.events)
        model = model.extend(params=self._params, rhs=with_inflows(model, self._inflows), events=self._events)
        if design.resets:
            # The start is remembered before the model's own events can change it.
            model = altered(model, events=(model.events[own], *model.events[:own], *model.events[own + 1 :]))
        return model

    def _number(self, name: str, default: float | None = 0) -> sp.Symbol:
        self._params[symbol := sp.Symbol(self._prefix + name)] = default
        return symbol

    def _cell(self, group: str, column: str | int, index: Any = None) -> sp.Expr:
        self._params[base := sp.IndexedBase(f"{self._prefix}{group}_{column}")] = None
        return base[self._item if index is None else index]

    def _add(self, name: str, at: sp.Expr, new: Mapping[Any, Any], **repeats: Any) -> None:
        self._events.append(Event(at=at, set=new, name=f"{self._prefix}at_{name}", **repeats))

    def _remember_start(self) -> dict[sp.Basic, sp.Expr]:
        """Returns what a reset assigns. Copies keep the derivatives by initial values."""
        model, design, declared = self._model, self._design, inventory(self._model)
        edited = [symbol for name, symbol in declared.params.items() if name in declared.edited]
        kept = [*model.states, *(symbol for symbol in edited if symbol not in design.changing)]
        copies = {symbol: self._number(f"start{n}") for n, symbol in enumerate(kept)}
        self._add("start", self._number("start", None), {copy: symbol for symbol, copy in copies.items()})
        given = {declared.aliases.get(name, name) for name in design.given}
        aliases = {sp.Symbol(name): model.observables[name].xreplace(copies) for name in declared.aliases}
        # A baseline follows the covariates of the new occasion.
        return copies | {
            state: formula.xreplace(copies | aliases)
            for state, formula in declared.initial_given(design.given).items()
            if name_of(state) not in given and design.changing and formula.has(*design.changing)
        }

    def _delivery(self, route: Route, group: str) -> Delivery:
        """Only the arrays that a formula reads become parameters."""
        declared = dict(self._params)
        own = {symbol: self._cell(group, n) for n, symbol in enumerate(self._design.changing)}
        delivery = route.delivery(self._cell(group, "amount"), self._cell(group, "rate"), own)
        read = set().union(*(formula.atoms(sp.IndexedBase) for formula in delivery))
        self._params = {key: value for key, value in self._params.items() if key in declared or key in read}
        return delivery

    def _arrival(self, group: str, delay: sp.Expr) -> sp.Expr:
        turn = self._cell(group, "turn")
        return turn if delay == 0 else self._design.not_before(turn, self._cell(group, "time"), delay)

    def _unless_dropped(self, group: str, time: sp.Expr) -> sp.Expr:
        if not self._design.stops or isinstance(time, sp.Indexed):
            return time
        return sp.Piecewise((time, time < self._cell(group, "until")), (sp.oo, True), evaluate=False)

    def _add_earlier(self, name: str, group: str, delay: sp.Expr, new: Mapping[Any, Any]) -> None:
        """What the doses before a steady-state row have yet to do, `delay` after each of them.

        The row has one item for the first of these, which may have to wait its turn, and one for the rest.
        """
        interval, is_rest = self._cell(group, "interval"), self._cell(group, "rest")
        count, phase = self._design.wrapped(delay, interval)
        first = self._arrival(group, phase)
        room = sp.ceiling((self._cell(group, "until") - first) / interval)
        count = sp.Piecewise((count - 1, is_rest > 0), (sp.Min(count, 1, evaluate=False), True))
        times = sp.Max(0, sp.Min(count, room, evaluate=False), evaluate=False)
        self._add(name, first, new, every=interval, times=times)

    def _add_boluses(self, route: Route) -> None:
        if route.steady and route.lag != 0:
            dose = self._delivery(route, group := f"earlier_{route.name}")
            self._add_earlier(group, group, dose.lag, {route.state: route.state + dose.size})
        dose = self._delivery(route, group := route.name)
        at = self._unless_dropped(group, self._arrival(group, dose.lag))
        self._add(group, at, {route.state: route.state + dose.size})

    def _add_infusions(self, route: Route) -> None:
        inflow, running = self._number(f"{route.name}_inflow"), self._number(f"{route.name}_running")
        self._inflows[route.state] = inflow
        self._stopped |= {inflow: sp.S.Zero, running: sp.S.Zero}

        def opened(dose: Delivery, count: Any = 1) -> dict[Any, Any]:
            return {inflow: inflow + count * dose.size, running: running + count}

        def closed(dose: Delivery) -> dict[Any, Any]:
            # The last to end leaves exactly 0.
            rest = sp.Piecewise((inflow - dose.size, running > 1), (0, True), evaluate=False)
            return {inflow: rest, running: running - 1}

        dose = self._delivery(route, group := route.name)
        start = self._arrival(group, dose.lag)
        self._add(group, self._unless_dropped(group, start), opened(dose))
        if route.steady:
            old = self._delivery(route, earlier := f"earlier_{route.name}")
            interval, is_rest = self._cell(earlier, "interval"), self._cell(earlier, "rest")
            starts, ends = (self._design.wrapped(x, interval)[0] for x in (old.lag, old.lag + old.duration))
            at = sp.Piecewise((sp.oo, is_rest > 0), (self._cell(earlier, "turn"), True))
            self._add(f"running_{group}", at, opened(old, ends - starts))
            if route.lag != 0:
                self._add_earlier(earlier, earlier, old.lag, opened(old))
            self._add_earlier(f"end_{earlier}", earlier, old.lag + old.duration, closed(old))
        self._add(f"end_{group}", self._unless_dropped(group, start + dose.duration), closed(dose))

    def _add_steady_states(self) -> None:
        """Each row has, state by state, its value and then its derivatives."""
        design = self._design
        weights = [1, *(variation(inventory(self._model).parsed(name)) for name in design.directions)]
        adds, width = self._cell("steady", "adds") > 0, len(design.settled) * len(weights)
        new = {
            symbol: sp.S.Zero
            if name_of(symbol) in design.unmoved
            else sp.Piecewise((symbol, adds), (0, True))
            for symbol in (*design.settled, *self._stopped)
        }
        for n, state in enumerate(design.settled):
            first = self._item * width + n * len(weights)
            new[state] += sp.Add(
                *(self._cell("steady", "states", first + k) * w for k, w in enumerate(weights))
            )
        self._add("steady", self._cell("steady", "time"), new)
