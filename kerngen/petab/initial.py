"""The values at the start of a simulation that has no pre-equilibration."""

import math
from collections.abc import Mapping

from kerngen.errors import ModelError
from kerngen.petab.names import Names
from kerngen.petab.syntax import applied, named, number, rewritten
from kerngen.readers.load import faults_of
from kerngen.readers.sbml.network import Compartment, Formula, Network, Species


def as_given(network: Network, key: str) -> Formula:
    """The model's own initial value of what `key` means in formulas."""
    if key in network.initial_assignments:
        return network.initial_assignments[key]
    quantity = network.quantities[key]
    if quantity.value is None:
        return number(1 if isinstance(quantity, Compartment) else math.nan)
    if isinstance(quantity, Species) and quantity.value_is_concentration != quantity.means_concentration:
        operator = "times" if quantity.value_is_concentration else "divide"
        return applied(operator, number(quantity.value), named(quantity.compartment))
    return number(quantity.value)


def lacks_value(network: Network, key: str) -> bool:
    """For an id that no rule defines."""
    quantity = network.quantities[key]
    return quantity.value is None and not (
        isinstance(quantity, Compartment) or key in network.initial_assignments
    )


class InitialValues:
    """Those at the time 0, with the `changes` of a first condition, as formulas that read no id of the model."""

    def __init__(self, names: Names, changes: Mapping[str, Formula]) -> None:
        self._names, self._changes, self._states = names, changes, set(names.states)

    def of(self, key: str) -> Formula:
        with faults_of(self._names.file):
            return self._written_out(key)

    def constants(self) -> dict[str, Formula]:
        """Those that are assigned from states or the time, and would else follow a steady state or a later start."""
        keys = {*self._changes, *self._names.network.initial_assignments} - self._states
        with faults_of(self._names.file):
            return {key: self._written_out(key) for key in keys if self._moves(key)}

    def _definition(self, key: str) -> Formula:
        network = self._names.network
        for group in (self._changes, self._names.table, network.assignment_rules, network.kinetic_laws):
            if key in group:
                return group[key]
        if key not in network.quantities:
            raise ModelError(f"A formula uses {key!r}, which has no value here.")
        return as_given(network, key)

    def _moves(self, key: str) -> bool:
        if key in self._states or key in self._names.algebraic:
            return True
        formula = self._definition(key)
        return formula.has("time") or any(map(self._moves, set(formula.names())))

    def _written_out(self, key: str) -> Formula:
        def value(part: Formula) -> Formula | None:
            if part.operator == "time":
                return number(0)
            return self._written_out(part.name) if part.operator == "name" else None

        formula = self._definition(key)
        if key in self._names.algebraic or formula.has("rateOf") or formula.has("delay"):
            raise ModelError(
                f"With pre-equilibration, no constant can be assigned from {key!r}, which needs rateOf, a delay or "
                "an algebraic rule."
            )
        return rewritten(formula, value)
