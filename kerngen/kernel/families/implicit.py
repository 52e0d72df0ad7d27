"""What implicit methods share; Rosenbrock methods; and diagonally implicit ones with an explicit first stage."""

from typing import Any, ClassVar

from kerngen.emit.nests import nests_of
from kerngen.kernel.families.family import Family
from kerngen.kernel.families.tableau import RungeKuttaTableau, Tableau
from kerngen.kernel.part import Features, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.parts.linear import Linear


class Implicit(Family):
    implicit, growth = True, 6
    own_templates: ClassVar[tuple[str, ...]]
    stages_are_slopes: ClassVar[bool] = False  # Or else increments of the state.

    def __init__(self, method: Any, equations: Equations, fixed: bool) -> None:
        super().__init__(method, equations, fixed)
        self.linear = Linear(equations)

    def needs(self) -> list[Part]:
        return [self.linear]

    def templates(self, has: Features) -> list[str]:
        return [*super().templates(has), *(f"families/{name}" for name in ("implicit", *self.own_templates))]

    def variables(self, has: Features) -> dict[str, Any]:
        return super().variables(has) | {
            "stages_are_slopes": self.stages_are_slopes,
            "autonomous": self.equations.autonomous,
            "has_mass": not self.equations.system.explicit,
            "diagonal": len(self.linear.diagonal),
            "on_diagonal": nests_of(list(enumerate(self.linear.diagonal))),
        }


class _OneStep(Implicit):
    def __init__(self, method: Tableau, equations: Equations, fixed: bool) -> None:
        super().__init__(method, equations, fixed)
        self.stages, self.degree, self.fsal = method.stages, method.degree, method.fsal

    def kept_stages(self, has: Features) -> int:
        return self.stages


class Rosenbrock(_OneStep):
    methods = ("rosenbrock23", "rodas4", "rodas5p")
    coefficients, own_templates, stages_are_slopes = Tableau, ("rosenbrock",), False


class Esdirk(_OneStep):
    methods = ("kvaerno3", "kvaerno5")
    coefficients, own_templates, stages_are_slopes = RungeKuttaTableau, ("esdirk",), True
