"""What each id of a network stands for.

A species is stored as an amount, which reactions conserve and a change of size leaves alone. The
exceptions are concentrations whose amount has no known derivative; see `stores_concentration`.
"""

import contextlib
import graphlib
import math
from abc import abstractmethod
from collections.abc import Callable

import sympy as sp

from kerngen.errors import ModelError, suggest
from kerngen.model.functions import delay
from kerngen.readers.sbml.algebraic import match_rules, solve_linear
from kerngen.readers.sbml.evaluator import Evaluator
from kerngen.readers.sbml.network import Compartment, Network, Quantity, Species
from kerngen.readers.sbml.operators import divide, minus, number, plus, times

# A state that is 1, with the history 0: nothing changes before the start, whatever its rate law says.
STARTED = sp.Symbol("rateOf.started")


class Meanings(Evaluator):
    """The rules that hold at every time, given what is `stored`."""

    def __init__(self, network: Network, time: sp.Symbol, algebraic: set[str], has_delays: bool) -> None:
        super().__init__(network.functions, time)
        self.network = network
        self.algebraic = algebraic
        self.has_delays = has_delays
        # The ids whose rateOf a delay may read.
        self.past_rates: list[str] = []
        self._definitions = network.assignment_rules | network.kinetic_laws
        self._known: dict[str, sp.Basic] = {}
        self._pending: list[str] = []

    @abstractmethod
    def stored(self, name: str) -> sp.Basic:
        """The number kept for an id that no assignment rule defines."""

    def value(self, name: str) -> sp.Basic:
        """What the id means in a formula."""
        if name in self._definitions:
            return self._once(name, lambda: self.number(self._definitions[name]))
        return divide(self.stored(name), self.scale(name))

    def rate_of(self, name: str) -> sp.Basic:
        if not self.has_delays:
            return self.rate(name)
        self.past_rates.append(name)
        return times(STARTED, self.rate(name))

    def rate(self, name: str) -> sp.Basic:
        """The derivative of `value`."""
        if name in self._definitions or name in self.algebraic:
            raise ModelError(f"rateOf needs the rate of {name!r}, which a rule or a kinetic law defines.")
        if name in self.network.rate_rules:
            return self._once(f"rateOf({name})", lambda: self.number(self.network.rate_rules[name]))
        if any(flow.reaction in self.network.fast for flow in self.network.flows.get(name, [])):
            raise ModelError(f"rateOf needs the rate of {name!r}, which a fast reaction changes.")
        return divide(minus(self._flux(name), self._growth(name)), self.scale(name))

    def slope(self, name: str) -> sp.Basic:
        """The derivative of `stored`, without the fast reactions."""
        if name in self.network.rate_rules:
            return plus(times(self.rate(name), self.scale(name)), self._growth(name))
        return self._flux(name)

    def scale(self, name: str) -> sp.Basic:
        """`stored` divided by `value`."""
        compartment = self._divisor(name)
        return self.value(compartment) if compartment else sp.S.One

    def stores_concentration(self, name: str) -> bool:
        species = self.quantity(name)
        if not (isinstance(species, Species) and species.means_concentration):
            return False
        size_follows_a_rule = (
            species.compartment in self._definitions or species.compartment in self.algebraic
        )
        return name in self.algebraic or (name in self.network.rate_rules and size_follows_a_rule)

    def quantity(self, name: str) -> Quantity:
        if name not in self.network.quantities:
            known = [*self.network.quantities, *self.network.kinetic_laws]
            raise ModelError(f"A formula uses {name!r}, which has no value here. {suggest(name, known)}")
        return self.network.quantities[name]

    def declared(self, name: str) -> sp.Basic | None:
        """The start of `stored` as the file gives it, if it does."""
        quantity = self.quantity(name)
        if name in self.network.initial_assignments:
            return times(self.number(self.network.initial_assignments[name]), self.scale(name))
        if quantity.value is None:
            return sp.S.One if isinstance(quantity, Compartment) else None
        value = number(quantity.value)
        if isinstance(quantity, Species) and quantity.value_is_concentration != self.stores_concentration(
            name
        ):
            size = self.value(quantity.compartment)
            return times(value, size) if quantity.value_is_concentration else divide(value, size)
        return value

    def _divisor(self, name: str) -> str | None:
        species = self.quantity(name)
        if isinstance(species, Species) and species.means_concentration:
            return None if self.stores_concentration(name) else species.compartment
        return None

    def _growth(self, name: str) -> sp.Basic:
        """The amount that a concentration needs to keep up with its compartment."""
        compartment = self._divisor(name)
        return times(self.value(name), self.rate(compartment)) if compartment else sp.S.Zero

    def change(self, name: str, reaction: str) -> sp.Basic:
        """What a unit of the reaction adds to the species' amount."""
        flows = [flow for flow in self.network.flows[name] if flow.reaction == reaction]
        return self._converted(name, [times(number(f.sign), self.number(f.stoichiometry)) for f in flows])

    def _flux(self, name: str) -> sp.Basic:
        terms = [
            times(number(flow.sign), self.number(flow.stoichiometry), self.value(flow.reaction))
            for flow in self.network.flows.get(name, [])
            if flow.reaction not in self.network.fast
        ]
        return self._converted(name, terms)

    def _converted(self, name: str, terms: list[sp.Basic]) -> sp.Basic:
        species = self.quantity(name)
        if isinstance(species, Species) and species.conversion_factor:
            return times(self.value(species.conversion_factor), plus(*terms))
        return plus(*terms)

    def _once(self, key: str, compute: Callable[[], sp.Basic]) -> sp.Basic:
        if key not in self._known:
            if key in self._pending:
                circle = " -> ".join([*self._pending[self._pending.index(key) :], key])
                raise ModelError(f"Definitions go in a circle: {circle:.300}.")
            self._pending.append(key)
            self._known[key] = compute()
            self._pending.pop()
        return self._known[key]

    def _evaluate_in_order(self) -> None:
        """Keeps a long chain of rules from recursing. A circle is left for `_once` to report."""
        formulas = self._definitions | self.network.initial_assignments
        needs = {name: list(formula.names()) for name, formula in formulas.items()}
        with contextlib.suppress(graphlib.CycleError):
            for name in graphlib.TopologicalSorter(needs).static_order():
                if name in formulas:
                    self.value(name)


class Running(Meanings):
    """Ids in terms of the states, the parameters and the time of a Model."""

    def __init__(self, network: Network, time: sp.Symbol) -> None:
        rules = match_rules(network)
        super().__init__(network, time, set(rules), network.uses("delay"))
        self.event_targets = network.event_targets()
        # Only states have a past.
        self._remembered = self.event_targets if self.has_delays else set()
        self.recalled: set[sp.Symbol] = set()  # What the delays read.
        self.states: set[str] = set()
        self.defaults: dict[str, float | None] = {}
        self._stored: dict[str, sp.Basic] = {}
        self._evaluate_in_order()
        residuals = {self.stored(name): self.number(rule) for name, rule in rules.items()}
        solutions, self.residuals = solve_linear(residuals)
        self.solved = {name: solutions[self.symbol(name)] for name in rules if self.symbol(name) in solutions}
        if self.solved:
            self.states -= self.solved.keys()
            self._stored |= self.solved
            self._known.clear()
            self._evaluate_in_order()
        for name in network.quantities:
            self.value(name)

    def symbol(self, name: str) -> sp.Symbol:
        return sp.Symbol(f"[{name}]" if self.stores_concentration(name) else name)

    def stored(self, name: str) -> sp.Basic:
        if name not in self._stored:
            self._stored[name] = self._once(name, lambda: self._classify(name))
        return self._stored[name]

    def earlier(self, value: sp.Expr, length: sp.Expr) -> sp.Basic:
        self.recalled |= value.free_symbols
        return value if self.is_fixed(value) else delay(value, length)

    def _classify(self, name: str) -> sp.Basic:
        """Make `name` a state, a parameter, or a mere expression of parameters."""
        is_species = isinstance(self.quantity(name), Species)
        if not (is_species or name in self.network.rate_rules or name in self.algebraic):
            start = self.declared(name)
            is_plain = start is None or (start.is_Number and math.isfinite(start))
            if is_plain and name not in self._remembered:
                self.defaults[name] = None if start is None else float(start)
                return self.symbol(name)
            if start is not None and name not in self.event_targets and self.is_fixed(start):
                return start
        self.states.add(name)
        return self.symbol(name)

    def is_fixed(self, value: sp.Basic) -> bool:
        """Whether it reads only parameters that no event sets."""
        names = (symbol.name for symbol in value.free_symbols)
        return all(name in self.defaults and name not in self.event_targets for name in names)
