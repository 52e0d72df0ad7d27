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

    def find(self, operator: str) -> Iterator["Formula"]:
        """Its parts with this operator, from left to right."""
        if self.operator == operator:
            yield self
        for operand in self.operands:
            yield from operand.find(operator)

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

    def formulas(self) -> list[Formula]:
        return [*filter(None, (self.trigger, self.delay, self.priority)), *self.assignments.values()]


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

    def formulas_by_id(self) -> tuple[dict[str, Formula], ...]:
        """The groups of formulas that each give an id its value, its rate or its start."""
        return self.kinetic_laws, self.assignment_rules, self.rate_rules, self.initial_assignments

    def other_formulas(self) -> list[Formula]:
        """All the rest, but for the bodies of functions."""
        formulas = [*self.algebraic_rules, *self.constraints.values()]
        formulas += [flow.stoichiometry for flows in self.flows.values() for flow in flows]
        return formulas + [formula for event in self.events for formula in event.formulas()]

    def uses(self, operator: str) -> bool:
        """Reads every formula anew, since PEtab edits networks."""
        formulas = [function.body for function in self.functions.values()] + self.other_formulas()
        formulas += [formula for group in self.formulas_by_id() for formula in group.values()]
        return any(formula.has(operator) for formula in formulas)
