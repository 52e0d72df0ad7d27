"""Connected variables are one quantity in several units. It takes the name and the units of its owner."""

import math

from kerngen.errors import ModelError, warn
from kerngen.readers.cellml.assembly import Assembly, End, Instance
from kerngen.readers.sbml.network import Formula


def name_of(end: End) -> str:
    return f"{end[0].name}.{end[1]}"


def scaled(formula: Formula, factor: float) -> Formula:
    return formula if factor == 1 else Formula("times", (Formula("number", number=factor), formula))


class Variables:
    def __init__(self, assembly: Assembly) -> None:
        self._units = assembly.units
        ends = [(instance, name) for instance in assembly.instances for name in instance.component.variables]
        neighbours: dict[End, list[End]] = {end: [] for end in ends}
        for end, other in assembly.links:
            neighbours[end].append(other)
        self.owners: dict[End, End] = {}
        # A variable's value is its owner's times this.
        self.factors: dict[End, float] = {}
        ranks = {end: rank for instance in assembly.instances for end, rank in _ranks(instance).items()}
        for owner in sorted(ends, key=ranks.__getitem__):
            pending = [owner]
            for end in pending:
                if end not in self.owners:
                    self.owners[end], self.factors[end] = owner, self._factor(owner, end)
                    pending += neighbours[end]
        self.owners = {end: self.owners[end] for end in ends}

    def value(self, end: End) -> Formula:
        return scaled(Formula("name", name=name_of(self.owners[end])), self.factors[end])

    def _factor(self, owner: End, end: End) -> float:
        units = [(instance.file, instance.component.variables[name].units) for instance, name in (owner, end)]
        if units[0] == units[1]:
            return 1
        pair = f"{name_of(owner)!r} in {units[0][1]} is connected to {name_of(end)!r} in {units[1][1]}"
        given, taken = (self._units.reduced(*each) for each in units)
        if given.powers != taken.powers:
            warn(f"{pair}, which measures something else. Its number is passed on unchanged.")
            return 1
        factor = given.ratio(taken)
        if not (factor and math.isfinite(factor)):
            raise ModelError(f"{pair}, and the factor between these is {factor}.")
        if given.offsets != taken.offsets or (given.offsets and factor != 1):
            raise ModelError(f"{pair}. Units with an offset are not converted: give both the same units.")
        return factor


def _ranks(instance: Instance) -> dict[End, tuple[bool, ...]]:
    """The lowest owns. CellML 1 says which it is; in CellML 2 it is the one that is given a value."""
    equations = instance.component.equations
    lefts = [left.operands[0] if left.operator == "diff" else left for left, _ in equations]
    defined = {left.name for left in lefts if left.operator == "name"}
    read = {name for equation in equations for side in equation for name in side.names()}
    return {
        (instance, name): (variable.is_input, name not in defined, variable.initial is None, name in read)
        for name, variable in instance.component.variables.items()
    }
