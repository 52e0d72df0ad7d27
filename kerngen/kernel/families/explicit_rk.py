"""Explicit Runge-Kutta methods."""

import functools
import itertools
from typing import Any

from kerngen.kernel.families.family import Family
from kerngen.kernel.families.tableau import RungeKuttaTableau
from kerngen.kernel.part import Features, Field
from kerngen.kernel.parts.equations import Equations


class ExplicitTableau(RungeKuttaTableau):
    @property
    def solution_stages(self) -> int:
        """How many stages a step needs without an error estimate."""
        return 1 + max(i for i, weight in enumerate(self.b) if weight)

    @functools.cached_property
    def interpolation_stages(self) -> set[int]:
        """The stages that the interpolant reads, directly or through later ones."""
        needed = {i for i, row in enumerate(self.b_theta) if any(row)}
        for i, row in reversed(list(enumerate([*self.A, *self.extra_A]))):
            needed |= {j for j, weight in enumerate(row) if weight and i in needed}
        return needed

    @property
    def last_gap(self) -> list[Any]:
        """The weights of the difference between the states at which the last two stages are taken."""
        return [a - b for a, b in itertools.zip_longest(self.A[-1], self.A[-2], fillvalue=0)]

    @functools.cached_property
    def stability_limit(self) -> float:
        """How far along the negative real axis an explicit step stays stable."""
        rows = [[float(a) for a in row] for row in [*self.A, self.b]]
        for hundredths in range(1, 10_000):
            values: list[float] = []
            for row in rows:
                values.append(1 - hundredths / 100 * sum(a * v for a, v in zip(row, values, strict=True)))
            if abs(values[-1]) > 1:
                break
        return hundredths / 100


class ExplicitRK(Family):
    methods = ("tsit5", "vern7", "vern9", "rk4")
    coefficients = ExplicitTableau
    reverse_templates = ("stages", "explicit_rk")

    def __init__(self, method: ExplicitTableau, equations: Equations, fixed: bool) -> None:
        super().__init__(method, equations, fixed)
        self.stages, self.degree = method.stages, method.degree
        # With fixed steps, evaluating the first stage costs no more than carrying the last.
        self.fsal, self.detects_stiffness = method.fsal and not fixed, not fixed
        rows = method.A[: method.solution_stages]
        self.cruise_weights = tuple(dict.fromkeys(float(a) for row in rows for a in row if a))

    def kept_stages(self, has: Features) -> int:
        return self.stages + len(self.method.extra_c) * has.interpolant

    def _reversed_stages(self, has: Features) -> tuple[list[int], list[int]]:
        """Those that reverse mode transposes, and those that it reads from the tape to do so."""
        method, rows = self.method, [*self.method.A, *self.method.extra_A]
        pulled = sorted(
            {*range(method.solution_stages), *(method.interpolation_stages if has.dense_output else ())}
        )
        return pulled, sorted({j for s in pulled for j, weight in enumerate(rows[s]) if weight})

    def taped(self, has: Features) -> int:
        return len(self._reversed_stages(has)[1]) * self.equations.model.size

    def templates(self, has: Features) -> list[str]:
        return [*super().templates(has), "families/explicit_rk"]

    def variables(self, has: Features) -> dict[str, Any]:
        pulled, taped = self._reversed_stages(has)
        return super().variables(has) | {
            "cruise_weights": self.cruise_weights * has.cruising,
            "solution_stages": self.method.solution_stages,
            "pulled_stages": pulled,
            "taped_stages": taped,
        }

    def fields(self, has: Features) -> list[Field]:
        gap = "between the states that the last two stages were taken at"
        stiffness = [
            Field("run", "integer", "stiffness", "rises while stability limits the step"),
            Field("step", "real", "gap", gap, (self.equations.model.size,)),
        ]
        cruising = Field("step", "int", "cruising", "whether h is the settings' dt")
        return [*super().fields(has), *stiffness * self.detects_stiffness, *[cruising] * has.cruising]
