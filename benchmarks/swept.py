"""A published problem with one parameter swept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import kerngen as kg
from tests import problems


@dataclass(frozen=True)
class SweptProblem:
    """`swept` runs evenly from just above `low` to its published value.

    `floor` is atol / rtol for every solver, and the size below which a state's error counts as absolute.
    `published` names the problem whose span and reference apply, if that is another one.
    """

    name: str
    title: str
    swept: str
    low: float
    floor: float = 1.0
    published: str | None = None

    @cached_property
    def problem(self) -> dict:
        other = problems.problem(self.published or self.name)
        return problems.problem(self.name) | {key: other[key] for key in ("t_span", "reference")}

    @property
    def model(self) -> kg.Model:
        return problems.model(self.name)

    @property
    def end(self) -> float:
        return float(self.problem["t_span"][1])

    @property
    def start(self) -> np.ndarray:
        return np.array(list(self.problem["initial"].values()), float)

    def values(self, size: int) -> np.ndarray:
        return sweep(self.low, self.problem["params"][self.swept], size)


def sweep(low: float, high: float, size: int) -> np.ndarray:
    return np.linspace(low, high, size + 1)[1:]
