"""How a dose enters its compartment, as formulas. Kernels depend on these, and on no value in the records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy as sp

from kerngen.dosing.records import GIVEN_RATE, MODELLED_DURATION, MODELLED_RATE
from kerngen.model.c_function import c_function
from kerngen.model.model import Model

# A phase this close below a whole interval is 0: in roundings.
_SNAP = 64
# It is 0, and has the derivatives of its argument.
variation = c_function("variation", ["x"], "return 0;", [1])


class Delivery(NamedTuple):
    """One dose. `size` is a bolus's amount or an infusion's rate, and NaN if a formula is out of range."""

    lag: sp.Expr
    size: sp.Expr
    duration: sp.Expr


@dataclass(frozen=True)
class Route:
    """The boluses or the infusions of one compartment. `kinds` are those of its infusions, by RATE."""

    compartment: int
    state: sp.Basic
    kinds: tuple[int, ...]
    lag: sp.Expr
    fraction: sp.Expr
    rate: sp.Expr | None
    duration: sp.Expr | None
    steady: bool  # Whether some are steady-state doses.

    @property
    def name(self) -> str:
        return f"{'infusion' if self.kinds else 'bolus'}{self.compartment + 1}"

    def delivery(self, amount: sp.Expr, rate: sp.Expr, own: Mapping[Any, Any]) -> Delivery:
        """Of a row with this AMT and RATE. `own` has its values of the covariates that change."""
        lag, fraction = self.lag.xreplace(own), self.fraction.xreplace(own)
        sound, amount = sp.And(lag >= 0, fraction >= 0), fraction * amount
        if not self.kinds:
            return Delivery(lag, _if(sound, amount), sp.S.Zero)
        # The fraction changes whichever of the rate and the duration is not given.
        flows, durations = [], []
        for kind in self.kinds:
            formula: Any = {MODELLED_RATE: self.rate, MODELLED_DURATION: self.duration}.get(kind)
            given = rate if kind == GIVEN_RATE else formula.xreplace(own)
            flow, duration = (amount / given, given) if kind == MODELLED_DURATION else (given, amount / given)
            applies = True if kind == self.kinds[-1] else sp.Eq(rate, kind)
            flows.append((flow if kind == GIVEN_RATE else _if(given > 0, flow), applies))
            durations.append((duration, applies))
        return Delivery(lag, _if(sound, sp.Piecewise(*flows)), sp.Piecewise(*durations))


def _if(sound: Any, value: sp.Expr) -> sp.Expr:
    return sp.Piecewise((value, sound), (sp.nan, True), evaluate=sound in (sp.true, sp.false))


@dataclass(frozen=True)
class Design:
    """All that the records need of a kernel."""

    routes: tuple[Route, ...]
    # The compartments that constant infusions enter, and the formula of each one's RATE -1, if it has any.
    constant: tuple[tuple[int, sp.Basic, sp.Expr | None], ...]
    changing: tuple[sp.Basic, ...]  # The covariates that change within a subject.
    resets: bool
    restarts: bool
    stops: bool  # Whether anything pending is ever dropped.
    settled: tuple[sp.Basic, ...]  # The states that steady-state doses set, if there are any.
    unmoved: frozenset[str]  # Those of them that are parameters in all but name, to which SS 2 adds nothing.
    epsilon: float = 0.0
    given: frozenset[str] = frozenset()  # The names in `initial`, where resets need to know them.
    directions: tuple[str, ...] = ()  # The sensitivities, where steady states or lags need to know them.

    def wrapped(self, delay: sp.Expr, interval: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """How many whole intervals it holds, and what is left."""
        count = sp.floor(delay / interval + _SNAP * self.epsilon) if delay != 0 else sp.S.Zero
        return count, delay - count * interval

    def within(self, phase: sp.Expr, interval: sp.Expr) -> sp.Expr:
        """One that rounding has left below 0 is put just after it."""
        late = phase + 2 * _SNAP * self.epsilon * interval
        return phase if phase == 0 else sp.Piecewise((phase, phase >= 0), (late, True), evaluate=False)

    def not_before(self, earliest: sp.Expr, time: sp.Expr, delay: sp.Expr) -> sp.Expr:
        """`time` plus `delay`. Where that is put off, by rounding alone, it keeps its derivatives."""
        if delay == 0:
            return earliest
        held = earliest + variation(delay) if self.directions else earliest
        return sp.Piecewise((time + delay, time + delay > earliest), (held, True), evaluate=False)


def prefix_for(model: Model) -> str:
    """One that none of the model's names has, for those of the parameters and events that records add."""
    names, prefix = [*model.symbols, *(str(event.name) for event in model.events)], "records_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    return prefix


def with_inflows(model: Model, inflows: Mapping[sp.Basic, sp.Expr]) -> dict[sp.Basic, sp.Expr]:
    """The `rhs` for `extend` that adds these to the states' slopes."""
    if model.mass is None:
        return {state: sp.Derivative(state, model.time) + inflow for state, inflow in inflows.items()}
    added = model.mass * sp.Matrix([inflows.get(state, 0) for state in model.rhs])
    return {state: model.rhs[state] + term for state, term in zip(model.rhs, added, strict=True) if term != 0}
