"""An SBML model as plain records, the same for every Level and Version."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Formula:
    """A MathML operator with its operands, or a "number", a "name" (an id), a "call", or the "time"."""

    operator: str
    operands: tuple["Formula", ...] = ()
    name: str = ""
    number: float = 0.0

    def names(self) -> Iterator[str]:
        if self.operator == "name":
            yield self.name
        for operand in self.operands:
            yield from operand.names()

    def has(self, operator: str) -> bool:
        return self.operator == operator or any(operand.has(operator) for operand in self.operands)


@dataclass(frozen=True)
class Function:
    arguments: tuple[str, ...]
    body: Formula


@dataclass(frozen=True)
class Quantity:
    """A parameter or a stoichiometry with an id, and the base of the other things that have a value."""

    value: float | None
    constant: bool


@dataclass(frozen=True)
class Compartment(Quantity):
    is_point: bool


@dataclass(frozen=True)
class Species(Quantity):
    compartment: str
    value_is_concentration: bool
    # Whether its id, in formulas and as the target of rules and events, stands for amount / size.
    means_concentration: bool
    boundary: bool
    conversion_factor: str


@dataclass(frozen=True)
class Flow:
    """One species' part in one reaction."""

    reaction: str
    sign: int
    stoichiometry: Formula


@dataclass(frozen=True)
class Jump:
    """An SBML event."""

    name: str
    trigger: Formula
    assignments: dict[str, Formula]
    true_before_start: bool
    persistent: bool
    values_from_trigger: bool
    delay: Formula | None = None
    priority: Formula | None = None


@dataclass(eq=False)
class Network:
    """Dicts are keyed by id, in the file's order. A local parameter's id is "reaction.parameter"."""

    id: str
    functions: dict[str, Function] = field(default_factory=dict)
    quantities: dict[str, Quantity] = field(default_factory=dict)
    kinetic_laws: dict[str, Formula] = field(default_factory=dict)
    flows: dict[str, list[Flow]] = field(default_factory=dict)
    initial_assignments: dict[str, Formula] = field(default_factory=dict)
    assignment_rules: dict[str, Formula] = field(default_factory=dict)
    rate_rules: dict[str, Formula] = field(default_factory=dict)
    algebraic_rules: list[Formula] = field(default_factory=list)
    events: list[Jump] = field(default_factory=list)
    constraints: dict[str, Formula] = field(default_factory=dict)
    # The reactions that are always at equilibrium.
    fast: set[str] = field(default_factory=set)
    # Those whose law is the net rate of two directions.
    reversible: set[str] = field(default_factory=set)
    # The quantities that a solution leaves out.
    unsaved: set[str] = field(default_factory=set)
    # Those that events from outside the file will assign.
    assigned_later: set[str] = field(default_factory=set)

    def event_targets(self) -> set[str]:
        return self.assigned_later.union(*(event.assignments for event in self.events))

    def rewrite(self, rule: Callable[[Formula], Formula]) -> None:
        """Replaces each formula, leaving the lists and dicts that held them as they were."""

        def changed(part: Any) -> Any:
            if isinstance(part, Formula):
                return rule(part)
            if isinstance(part, dict):
                return {key: changed(value) for key, value in part.items()}
            if isinstance(part, list):
                return list(map(changed, part))
            return replace(part, **changed(vars(part))) if isinstance(part, Function | Flow | Jump) else part

        vars(self).update(changed(vars(self)))

    def uses(self, operator: str) -> bool:
        formulas = [function.body for function in self.functions.values()] + self.algebraic_rules
        formulas += [flow.stoichiometry for flows in self.flows.values() for flow in flows]
        for group in (self.kinetic_laws, self.assignment_rules, self.rate_rules, self.initial_assignments):
            formulas += group.values()
        formulas += self.constraints.values()
        for event in self.events:
            formulas += [part for part in vars(event).values() if isinstance(part, Formula)]
            formulas += event.assignments.values()
        return any(formula.has(operator) for formula in formulas)
