"""A model's equations as the rules of a `Network`."""

import dataclasses
import math

from kerngen.errors import ModelError
from kerngen.readers.cellml.assembly import Assembly, End, Instance
from kerngen.readers.cellml.causality import Equation, add_rules
from kerngen.readers.cellml.variables import Variables, name_of, scaled
from kerngen.readers.sbml.network import Formula, Jump, Network, Quantity


def network_of(assembly: Assembly, name: str) -> Network:
    return _Translator(assembly, name).translate()


class _Translator:
    def __init__(self, assembly: Assembly, name: str) -> None:
        self._instances, self._variables = assembly.instances, Variables(assembly)
        self._network = Network(name)
        self._time = self._find_time()

    def translate(self) -> Network:
        network, owners = self._network, self._variables.owners
        if not any(instance.component.equations for instance in self._instances):
            raise ModelError(
                "The model has no equations. If it is a part of another, load the file that imports it."
            )
        for end, owner in owners.items():
            network.quantities[name_of(end)] = Quantity(None, constant=True)
            if end != owner:
                network.assignment_rules[name_of(end)] = self._variables.value(end)
        if self._time:
            network.assignment_rules[name_of(self._time)] = Formula("time")
        starts = self._starts()
        equations = [
            Equation(instance.name, self._formula(left, instance), self._formula(right, instance))
            for instance in self._instances
            for left, right in instance.component.equations
        ]
        self._add_resets()
        add_rules(network, equations, starts)
        return network

    def _find_time(self) -> End | None:
        times = {
            self._variables.owners[instance, derivative.operands[1].name]: None
            for instance in self._instances
            for equation in instance.component.equations
            for derivative in Formula("eq", equation).find("diff")
        }
        if len(times) > 1:
            first, second, *_ = map(name_of, times)
            raise ModelError(
                f"Derivatives are taken by both {first!r} and {second!r}, which are not connected."
            )
        return next(iter(times), None)

    def _formula(self, formula: Formula, instance: Instance) -> Formula:
        """In terms of owners. The slope of a state is a quantity of its own."""
        variables = self._variables
        if formula.operator == "name":
            owner = variables.owners[instance, formula.name]
            value = variables.value((instance, formula.name))
            return (
                scaled(Formula("time"), variables.factors[instance, formula.name])
                if owner == self._time
                else value
            )
        if formula.operator != "diff":
            operands = tuple(self._formula(operand, instance) for operand in formula.operands)
            return dataclasses.replace(formula, operands=operands)
        end, time = ((instance, operand.name) for operand in formula.operands)
        factor, state = variables.factors[end] / variables.factors[time], name_of(variables.owners[end])
        if variables.owners[end] == self._time or variables.owners[time] != self._time:
            raise ModelError(
                f"The derivative of {name_of(end)!r} by {name_of(time)!r} is not that of a state."
            )
        slope = Formula("name", name=f"{state}.slope")
        self._network.rate_rules[state] = slope
        self._network.quantities[slope.name] = Quantity(None, constant=True)
        self._network.unsaved.add(slope.name)
        return scaled(slope, factor)

    def _starts(self) -> dict[str, Formula]:
        """The initial values, in their owners' units. The span gives that of the time."""
        starts: dict[str, Formula] = {}
        for end, owner in self._variables.owners.items():
            initial, factor = end[0].component.variables[end[1]].initial, self._variables.factors[end]
            if initial is None or owner == self._time:
                continue
            if initial.operator == "name":
                start = scaled(self._formula(initial, end[0]), 1 / factor)
            elif math.isfinite(initial.number):
                start = Formula("number", number=initial.number / factor)
            else:
                raise ModelError(f"The initial value of {name_of(end)!r} is too large for float64.")
            if starts.setdefault(name_of(owner), start) != start:
                raise ModelError(f"{name_of(end)!r} is connected to a variable with another initial value.")
        return starts

    def _add_resets(self) -> None:
        """Of those that fire together the lowest order holds, so it runs last."""
        resets = [(reset, instance) for instance in self._instances for reset in instance.component.resets]
        jumps: dict[str, Jump] = {}
        for reset, instance in sorted(resets, key=lambda pair: -pair[0].order):
            end = instance, reset.variable
            target = name_of(self._variables.owners[end])
            name = f"{target}.reset{reset.order}".replace("-", "_")
            if name in jumps:
                raise ModelError(f"Two resets of {target!r} have the order {reset.order}.")
            value = scaled(self._formula(reset.value, instance), 1 / self._variables.factors[end])
            jumps[name] = Jump(
                name,
                self._formula(reset.condition, instance),
                {target: value},
                true_before_start=False,
                persistent=True,
                values_from_trigger=True,
            )
        self._network.events += jumps.values()
