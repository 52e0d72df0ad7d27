"""What implicit methods share; Rosenbrock methods; and diagonally implicit ones with an explicit first stage."""

from typing import Any, ClassVar

from kerngen.emit.nests import nests_of
from kerngen.emit.routines import Routine
from kerngen.graph.derive import along, is_singular
from kerngen.kernel.families.family import Family
from kerngen.kernel.families.tableau import RungeKuttaTableau, Tableau
from kerngen.kernel.part import Features, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.parts.linear import Linear
from kerngen.kernel.registers import Registers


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
            # On the way to rest, nothing is read between the steps.
            "tests_defect": not has.fixed and (has.interpolant or not has.resting),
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
    reverse_templates = ("stages", "rosenbrock")

    def taped(self, has: Features) -> int:
        return self.stages * self.equations.model.size

    def pullbacks(self, registers: Registers) -> list[Routine]:
        model, rhs = self.equations.model, self.equations.system.rhs
        cotangents, (*motion, lead) = (
            model.graph.inputs("x", model.size),
            model.graph.inputs("x", model.size + 1, model.size),
        )
        moved = along(rhs, {model.graph.time: lead, **dict(zip(model.y, motion, strict=True))}, kinks=False)
        # As in the matrix itself, a slope that is not finite counts as 0.
        singular = is_singular(moved, second=True)
        outputs = registers.pulled(moved, cotangents, registers.given, kinks=False, finite=singular)
        meaning = "The same for its derivative along a `motion` of the states and a `lead` of the time."
        arguments = {"cotangent": model.size, "motion": model.size, "lead": None}
        return [
            *super().pullbacks(registers),
            Routine("pull_matrix", meaning, outputs.copy, arguments, hot=True),
        ]

    def variables(self, has: Features) -> dict[str, Any]:
        return super().variables(has) | {
            "solution_stages": self.stages,
            "taped_stages": list(range(self.stages)),
        }


class Esdirk(_OneStep):
    methods = ("kvaerno3", "kvaerno5")
    coefficients, own_templates, stages_are_slopes = RungeKuttaTableau, ("esdirk",), True
