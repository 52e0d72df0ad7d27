"""The start of an SBML model, which follows the initial values that `solve` is given."""

import contextlib
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

from kerngen.errors import InputError, ModelError
from kerngen.model.model import Model
from kerngen.readers.sbml.meanings import Meanings, Running
from kerngen.readers.sbml.network import Network, Species
from kerngen.readers.sbml.operators import divide, times

# Times the default atol, still a normal float32.
_SMALLEST_SCALE = 1e-30


class Starting(Meanings):
    """Ids at the start, in terms of the parameters, the start time, and the names in `given`."""

    def __init__(self, running: Running, given: Collection[str] = ()) -> None:
        super().__init__(running.network, running.time, running.algebraic)
        self._running, self._given = running, given
        self._ids = {running.symbol(name): name for name in self.network.quantities if name in running.states}

    def initial(self) -> dict[sp.Basic, sp.Basic]:
        starts = {state: self._start(name) for state, name in self._ids.items()}
        # Zero would be the worst guess for a root: many Jacobians vanish there.
        guesses = dict.fromkeys(self._running.residuals, sp.S.One)
        return guesses | {state: start for state, start in starts.items() if start is not None}

    def stored(self, name: str) -> sp.Basic:
        running = self._running
        if name in running.solved:
            return self._once(name, lambda: self._substitute(running.solved[name]))
        if name not in running.states:
            return running.stored(name)
        if name in self.algebraic:
            raise ModelError(f"An initial value needs {name!r}, which a nonlinear algebraic rule determines.")
        return self._once(name, lambda: self._required(name))

    def _start(self, name: str) -> sp.Basic | None:
        given = [key for key in (name, f"[{name}]") if key in self._given]
        if len(given) > 1:
            raise InputError(f"initial has both {name!r} and '[{name}]'. Give one of them.")
        if not given:
            return self.declared(name)
        value, quantity = sp.Symbol(given[0]), self.quantity(name)
        if value == self._running.symbol(name) or not isinstance(quantity, Species):
            return value
        return (divide if self.stores_concentration(name) else times)(value, self.value(quantity.compartment))

    def _required(self, name: str) -> sp.Basic:
        start = self._start(name)
        if start is None:
            raise ModelError(f"{name!r} has no initial value, and other initial values depend on it.")
        return start

    def _substitute(self, expression: sp.Basic) -> sp.Basic:
        states = sorted(expression.free_symbols & self._ids.keys(), key=str)
        return expression.xreplace({state: self.stored(self._ids[state]) for state in states})


class SbmlModel(Model):
    """A Model that keeps its network, to work out the start again around the values given to `solve`."""

    _network: Network

    def __init__(self, running: Running, rhs: Any, **arguments: Any) -> None:
        super().__init__(rhs, **arguments)
        species = {
            name: quantity
            for name, quantity in running.network.quantities.items()
            if isinstance(quantity, Species) and name in running.states
        }
        aliases = {
            name if running.stores_concentration(name) else f"[{name}]": running.symbol(name).name
            for name in species
        }
        scales = self._amount_scales(species, running)
        self.__setstate__({"_network": running.network, "_aliases": aliases, "_scales": scales})

    def _initial_given(self, names: frozenset[str]) -> Mapping[sp.Basic, sp.Basic]:
        return _initial_given(self._network, self.time, names) if names else self.initial

    def _amount_scales(self, species: Mapping[str, Species], running: Running) -> dict[str, float]:
        """A typical amount for each species: in a femtolitre, every amount is below the usual atol."""
        starting = Starting(running)
        defaults = {key: sp.Float(v) for key, v in self.params.items() if v is not None} | {
            self.time: sp.S.Zero
        }

        def magnitude(name: str) -> float:
            """At the default start; 0 if that is unknown."""
            with contextlib.suppress(ModelError, TypeError, ArithmeticError):
                value = abs(float(starting.value(name).xreplace(defaults)))
                return value if math.isfinite(value) else 0.0
            return 0.0

        sizes = {home: magnitude(home) or 1.0 for home in {member.compartment for member in species.values()}}
        concentrations = [
            magnitude(name) / (1 if member.means_concentration else sizes[member.compartment])
            for name, member in species.items()
        ]
        typical, scales = max(concentrations, default=0) or 1.0, {}
        for name, member in species.items():
            size = 1.0 if running.stores_concentration(name) else sizes[member.compartment]
            scales[running.symbol(name).name] = max(min(typical, 1) * min(size, 1), _SMALLEST_SCALE)
        return scales


@functools.lru_cache(maxsize=16)
def _initial_given(network: Network, time: sp.Symbol, names: frozenset[str]) -> dict[sp.Basic, sp.Basic]:
    return Starting(Running(network, time), names).initial()
