"""Backward differentiation formulas of variable order, whose factors serve many steps."""

import math
from typing import Any

from kerngen.errors import InputError
from kerngen.kernel.families.implicit import Implicit
from kerngen.kernel.families.method import Method
from kerngen.kernel.part import Features, Field
from kerngen.kernel.parts.equations import Equations

_STEPS_OF_FACTORS = 8  # About how many one factorisation serves.


class Formulas(Method):
    @property
    def error_order(self) -> int:
        """That of a first step, which has no history."""
        return 2


class Bdf(Implicit):
    methods, coefficients, own_templates = ("bdf",), Formulas, ("bdf", "bdf_control")
    multistep, stages = True, 2

    def __init__(self, method: Formulas, equations: Equations, fixed: bool) -> None:
        if fixed:
            raise InputError(
                "bdf chooses its own steps and orders, so it takes no dt. Pass max_dt to limit the steps, or "
                "method='rodas5p' to fix them."
            )
        super().__init__(method, equations, fixed)
        self.degree = method.order

    def variables(self, has: Features) -> dict[str, Any]:
        # Waiting for n steps idles about n / 2 of a lane's steps, and saves all but one of n factorisations.
        patience = math.sqrt(2 * _STEPS_OF_FACTORS * self.linear.steps_per_factorisation())
        return super().variables(has) | {"patience": round(patience), "ties": len(self.linear.ties)}

    def fields(self, has: Features) -> list[Field]:
        order, width = self.method.order, self.equations.width
        return [
            *super().fields(has),
            Field(
                "run", "real", "history", "y's modified divided differences, from the first", (order * width,)
            ),
            Field(
                "run", "real", "spans", "the times since the last steps began; 0 before the first", (order,)
            ),
            Field("run", "real", "degree", "the order of the next step"),
            Field("run", "real", "at_order", "the steps since that changed,"),
            Field("run", "real", "at_length", "and since their length grew"),
            Field("run", "real", "failures", "the attempts at this step that were too inaccurate"),
            Field("run", "real", "anchor_t", "the time,"),
            Field("run", "real", "anchor_y", "the state", (width,)),
            Field("run", "real", "anchor_shift", "and the shift that the factors are for"),
            Field("run", "real", "wear", "the steps that those have served"),
            Field("run", "real", "contraction", "the square of Newton's rate of convergence with them"),
            Field("step", "real", "spans", "as those of the run will be", (order + 1,)),
            Field("step", "real", "stretch", "the factors that fit the history to this step", (order,)),
            Field("step", "real", "correction", "how far it ends from the prediction", (width,)),
            Field("step", "real", "weight", "one over each tolerance", (width,)),
            Field("step", "real", "contraction", "as that of the run will be"),
            Field("step", "mask", "stale", "whether the factors have proved unfit"),
        ]
