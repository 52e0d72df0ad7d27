"""Fast reactions that events switch off and on.

While one is off it has no equilibrium to keep. Its row of the mass matrix then says that it stands still: that its
extent, a further state which counts how far it has run since the last event, is 0.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import sympy as sp

from kerngen.model.event import Event
from kerngen.readers.sbml.equilibria import Law
from kerngen.readers.sbml.meanings import Running
from kerngen.readers.sbml.operators import operate

_MOST_DRIFT = 1e-5  # Of the extent of one that is off, relative to the amounts.
_TINY_SQUARE = 1e-36


def is_off(rate: sp.Expr, running: Running) -> sp.Basic | None:
    """When the parameters make `rate` 0 whatever the amounts. None unless events have a say in that."""
    condition = _vanishes(rate, running)
    return (
        condition if any(symbol.name in running.event_targets for symbol in condition.free_symbols) else None
    )


def _vanishes(rate: sp.Expr, running: Running) -> sp.Basic:
    if all(symbol.name in running.defaults for symbol in rate.free_symbols):
        return sp.Eq(rate, 0)
    if isinstance(rate, sp.Mul | sp.Add):
        return (sp.Or if rate.is_Mul else sp.And)(*(_vanishes(part, running) for part in rate.args))
    return sp.false


def extent_of(law: Law) -> sp.Symbol:
    return sp.Symbol(f"{law.reaction}.extent.fast")


def standing_still(law: Law, off: sp.Basic, residual: sp.Expr) -> sp.Basic:
    """It is NaN if anything but an event switches the reaction off, where a plain extent would run it back."""
    room = _MOST_DRIFT * sp.sqrt(sp.Add(_TINY_SQUARE, *(amount**2 for amount in law.changes)))
    return operate("piecewise", room * sp.asin(extent_of(law) / room), off, residual)


def resetting(events: Iterable[Event], extents: Sequence[sp.Symbol]) -> list[Event]:
    zeros = dict.fromkeys(extents, 0)
    return [
        dataclasses.replace(event, set={**event.set, **zeros}) if event.set and zeros else event
        for event in events
    ]
