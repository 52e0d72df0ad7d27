"""Rosenbrock methods, and diagonally implicit Runge-Kutta methods with an explicit first stage."""

from typing import Any, ClassVar

from kerngen.kernel.families.family import Family
from kerngen.kernel.families.tableau import RungeKuttaTableau, Tableau
from kerngen.kernel.part import Features, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.parts.linear import Linear


class _Implicit(Family):
    implicit, growth = True, 6
    template: ClassVar[str]
    stages_are_slopes: ClassVar[bool]  # Or else increments of the state.

    def __init__(self, method: Tableau, equations: Equations, fixed: bool) -> None:
        super().__init__(method, equations, fixed)
        self.stages, self.degree, self.fsal = method.stages, method.degree, method.fsal
        self._linear = Linear(equations)

    def needs(self) -> list[Part]:
        return [self._linear]

    def kept_stages(self, has: Features) -> int:
        return self.stages

    def templates(self, has: Features) -> list[str]:
        return [*super().templates(has), "families/implicit", self.template]

    def variables(self, has: Features) -> dict[str, Any]:
        return super().variables(has) | {
            "stages_are_slopes": self.stages_are_slopes,
            "has_mass": not self.equations.system.explicit,
            "autonomous": self.equations.autonomous,
            "diagonal": list(self._linear.diagonal),
        }


class Rosenbrock(_Implicit):
    methods = ("rosenbrock23", "rodas4", "rodas5p")
    coefficients, template, stages_are_slopes = Tableau, "families/rosenbrock", False


class Esdirk(_Implicit):
    methods = ("kvaerno3", "kvaerno5")
    coefficients, template, stages_are_slopes = RungeKuttaTableau, "families/esdirk", True
