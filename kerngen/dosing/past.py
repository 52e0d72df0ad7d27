"""The model in the endless past that a steady-state dose stands for."""

import math

import sympy as sp
from sympy.core.relational import Relational

from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache, altered
from kerngen.model.model import Model
from kerngen.model.scope import symbols_by_name


def is_passing(model: Model, event: Event) -> bool:
    """Whether it fires only at so many times, whatever the states do. Such an event has no part in that past."""
    if event.when is None:
        return event.every is None or event.times is not None
    return _thresholds(model, event) is not None


@ModelCache
def without_passing_events(model: Model) -> Model:
    return altered(model, events=tuple(event for event in model.events if not is_passing(model, event)))


def constant_states(model: Model) -> set[str]:
    """Those that only passing events change. SBML has them for parameters with an initial assignment."""
    if model.mass is not None:
        return set()
    still = {name_of(state) for state, slope in model.rhs.items() if slope == 0}
    lasting = (event for event in model.events if not is_passing(model, event))
    return still - {name_of(key) for event in lasting for key in event.set or {}}


def earliest_firing(model: Model, event: Event) -> float:
    """A time before which it does not fire, whatever the parameters are."""
    times = event.at if event.when is None else _thresholds(model, event)
    if not times or not all(time.is_number for time in times):
        return -math.inf
    first = float(min(times))
    may_start = event.initially and event.when.subs(model.time, first - 1) != sp.false
    return -math.inf if may_start else first


def _thresholds(model: Model, event: Event) -> list[sp.Expr] | None:
    """The times at which its condition may turn, if it only compares the time with formulas of parameters."""
    declared, read = inventory(model), symbols_by_name([event.when])
    if not read.keys().isdisjoint({*declared.states, *declared.state_arrays, *declared.edited}):
        return None
    times = []
    for comparison in event.when.atoms(Relational):
        if (gap := comparison.lhs - comparison.rhs).has(model.time):
            line = gap.as_poly(model.time)
            if line is None or line.degree() != 1:
                return None
            times.append(-line.nth(0) / line.nth(1))
    return times
