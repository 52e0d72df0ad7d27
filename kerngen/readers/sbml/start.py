"""The start of an SBML model, which follows the initial values that `solve` is given."""

import contextlib
import functools
import math
from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, Self

import sympy as sp

from kerngen.errors import InputError, ModelError
from kerngen.model.arguments import pairs
from kerngen.model.expressions import name_of
from kerngen.model.functions import delay
from kerngen.model.model import Model
from kerngen.readers.sbml.meanings import STARTED, Meanings, Running
from kerngen.readers.sbml.network import Network, Species
from kerngen.readers.sbml.operators import as_number, divide, minus, times
from kerngen.readers.sbml.reactions import kept_reactions

# Times the default atol, still a normal float32.
_SMALLEST_SCALE = 1e-30


class Starting(Meanings):
    """Ids at the start, in terms of the parameters, the start time, and the names in `given`."""

    def __init__(self, running: Running, given: Collection[str] = ()) -> None:
        super().__init__(running.network, running.time, running.algebraic, running.has_delays)
        self._running, self._given = running, given
        self._ids = {running.symbol(name): name for name in self.network.quantities if name in running.states}

    def initial(self) -> dict[sp.Basic, sp.Basic]:
        starts = {state: self._start(name) for state, name in self._ids.items()}
        # Zero would be the worst guess for a root: many Jacobians vanish there.
        guesses = dict.fromkeys(self._running.residuals, sp.S.One)
        return guesses | {
            state: start.xreplace({STARTED: sp.S.One}) for state, start in starts.items() if start is not None
        }

    def history(self) -> dict[sp.Basic, sp.Basic]:
        """Where it is not the initial value."""
        for name in self._running.past_rates:
            if self.value(name).has(self.time):
                raise ModelError(
                    f"With delays, rateOf cannot take {name!r}, whose initial value has the time."
                )
        history = {state: start for state, start in self.initial().items() if start.has(self.time)}
        residuals = self._running.residuals
        if any(residual.has(self.time, *history) for residual in residuals.values()):
            for state in sorted(self._running.recalled & residuals.keys(), key=str):
                raise ModelError(
                    f"A delay reads {state.name!r}, which a nonlinear algebraic rule determines, and such a rule "
                    "changes with the time before the start. Write it as an assignment rule."
                )
        return history

    def stored(self, name: str) -> sp.Basic:
        running = self._running
        if name in running.solved:
            return self._once(name, lambda: self._substitute(running.solved[name]))
        if name not in running.states:
            return running.stored(name)
        if name in self.algebraic:
            raise ModelError(f"An initial value needs {name!r}, which a nonlinear algebraic rule determines.")
        return self._once(name, lambda: self._required(name))

    def earlier(self, value: sp.Expr, length: sp.Expr) -> sp.Basic:
        """Rules and initial assignments hold before the start too."""
        started = times(STARTED, as_number(sp.Eq(length, 0)))
        return value.xreplace({self.time: minus(self.time, length), STARTED: started})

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
        expression = expression.replace(delay, lambda *past: self.earlier(*map(self._substitute, past)))
        states = sorted(expression.free_symbols & self._ids.keys(), key=str)
        return expression.xreplace({state: self.stored(self._ids[state]) for state in states})


class SbmlModel(Model):
    """A Model that keeps its network, to work out the start again around the values given to `solve`."""

    _network: Network
    # The initial values that `extend` has put in the place of the file's, by the name of a state or its alias.
    _starts: Mapping[str, sp.Basic] = MappingProxyType({})

    def __init__(self, running: Running, rhs: Any, **arguments: Any) -> None:
        super().__init__(rhs, **arguments)
        aliases = {
            name if running.stores_concentration(name) else f"[{name}]": running.symbol(name).name
            for name in _species(running)
        }
        scales = self._amount_scales(running)
        self.__setstate__({"_network": running.network, "_aliases": aliases, "_scales": scales})
        self.__setstate__(kept_reactions(running))

    def _initial_given(self, names: frozenset[str]) -> Mapping[sp.Basic, sp.Basic]:
        return self._start_around(names) if names else self.initial

    def extend(self, **arguments: Any) -> Self:
        """As Model's. An initial value may be an amount or a concentration, and the others follow it."""
        given = pairs(arguments.get("initial"), "initial")
        names = {self._state_of(name_of(key)): name_of(key) for key, _ in given}
        for key, _ in given:
            if (other := names[self._state_of(name_of(key))]) != name_of(key):
                raise ModelError(f"initial has both {name_of(key)!r} and {other!r}. Give one of them.")
        initial = {self._aliases.get(name_of(key), key): value for key, value in given}
        model = super().extend(**arguments | {"initial": initial})
        if given or arguments.get("params"):
            running = Running(self._network, model.time)
            of_file = {running.symbol(name).name: running.symbol(name) for name in running.states}
            starts = {n: value for n, value in self._starts.items() if self._state_of(n) not in names}
            starts |= {n: model.initial[of_file[state]] for state, n in names.items() if state in of_file}
            model.__setstate__({"_starts": starts})
            start = model._start_around(frozenset())
            model.__setstate__({"initial": start, "_scales": model._amount_scales(running)})
        return model

    def _state_of(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _start_around(self, names: frozenset[str]) -> dict[sp.Basic, sp.Basic]:
        given = set(map(self._state_of, names))
        starts = {n: value for n, value in self._starts.items() if self._state_of(n) not in given}
        self._require_same_history(names.union(starts))
        linked = _initial_given(self._network, self.time, names.union(starts))
        return {**self.initial, **{state: _with(value, starts) for state, value in linked.items()}}

    def _require_same_history(self, names: frozenset[str]) -> None:
        """A history is made of parameters, so it cannot follow the initial values of other states."""
        usual = _initial_given(self._network, self.time, frozenset()) if self.history else {}
        for state in (state for state, start in usual.items() if start.has(self.time)):
            others = frozenset(name for name in names if self._state_of(name) != state.name)
            start = _initial_given(self._network, self.time, others)[state]
            for name in sorted(others & {symbol.name for symbol in start.free_symbols}):
                raise InputError(
                    f"The initial value of {name!r} cannot be set, because the history of {state.name!r} follows "
                    "it. Change it in the file."
                )

    def _amount_scales(self, running: Running) -> dict[str, float]:
        """A typical amount for each species: in a femtolitre, every amount is below the usual atol."""
        species, starting = _species(running), Starting(running, self._starts)
        defaults = {key: sp.Float(v) for key, v in self.params.items() if isinstance(v, float)} | {
            self.time: sp.S.Zero
        }

        def magnitude(name: str) -> float:
            """At the default start; 0 if that is unknown."""
            with contextlib.suppress(ModelError, TypeError, ArithmeticError):
                value = abs(float(_with(starting.value(name), self._starts).xreplace(defaults)))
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


def _species(running: Running) -> dict[str, Species]:
    """Those that are states."""
    return {
        name: quantity
        for name, quantity in running.network.quantities.items()
        if isinstance(quantity, Species) and name in running.states
    }


def _with(value: sp.Basic, starts: Mapping[str, sp.Basic]) -> sp.Basic:
    return value.xreplace({sp.Symbol(name): start for name, start in starts.items()}) if starts else value


@functools.lru_cache(maxsize=16)
def _initial_given(network: Network, time: sp.Symbol, names: frozenset[str]) -> dict[sp.Basic, sp.Basic]:
    return Starting(Running(network, time), names).initial()
