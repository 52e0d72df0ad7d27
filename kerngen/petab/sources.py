"""The numbers that the host's formulas read: estimates, constants, and what the simulations save."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.petab.experiments import Experiment
from kerngen.petab.names import Names, source
from kerngen.readers.sbml.network import Formula

# The operands that stay numbers, by operator: an exponent, a degree and a base.
_LITERAL = {"power": 1, "root": 0, "log": 0}


class Kind(NamedTuple):
    """Simulations of one kind share a kernel."""

    names: Names
    is_steady: bool
    is_carried: bool


class Reading(NamedTuple):
    experiment: Experiment
    time: float
    id: str


@dataclass
class Sources:
    """Gives each its number. The estimates come first."""

    count: int
    constants: dict[float, int] = field(default_factory=dict)
    readings: dict[Kind, dict[Reading, int]] = field(default_factory=dict)

    def reading(self, names: Names, experiment: Experiment, time: float, key: str) -> Formula:
        kind = Kind(names, time == np.inf, experiment.before is not None)
        found = self.readings.setdefault(kind, {})
        index = found.setdefault(Reading(experiment, time, key), self.count)
        self.count += index == self.count
        return source(index)

    def with_constants(self, formula: Formula) -> Formula:
        """With sources for its numbers, so that formulas which differ only in those are computed together."""
        if formula.operator == "number":
            index = self.constants.setdefault(formula.number, self.count)
            self.count += index == self.count
            return source(index)
        literal = _LITERAL.get(formula.operator)
        operands = (
            part if k == literal and part.operator == "number" else self.with_constants(part)
            for k, part in enumerate(formula.operands)
        )
        return replace(formula, operands=tuple(operands))

    def table(self, x: Array) -> Array:
        """For `x` of shape (S, P), a row of S numbers for each source. Readings are NaN."""
        table = np.full((self.count, len(x)), np.nan)
        table[: x.shape[1]] = x.T
        table[list(self.constants.values())] = np.fromiter(self.constants, float)[:, None]
        return table
