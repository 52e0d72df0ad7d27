"""Steps on the grid origin + n dt."""

from typing import Any

from kerngen.graph.nodes import TIME
from kerngen.kernel.control.controller import Controller
from kerngen.kernel.part import Features, Field
from kerngen.kernel.parts.trajectory import ORIGIN


class Fixed(Controller):
    template = "control/fixed"

    @property
    def _overshoots(self) -> bool:
        """Whether it matters that a step's last stage can lie a rounding past its stop."""
        equations = self.family.equations
        noise = (node for row in equations.dynamics.noise for node in row.values())
        return not equations.autonomous or any(node.depends & TIME for node in noise)

    def variables(self, has: Features) -> dict[str, Any]:
        return super().variables(has) | {"overshoots": self._overshoots}

    def fields(self, has: Features) -> list[Field]:
        careful = Field("run", "integer", "careful", "1 once a run of unchecked steps has failed", kept=False)
        overshot = Field(
            "run", "integer", "overshot", "1 while a step is retried to end at its very stop", kept=False
        )
        return [
            ORIGIN,
            *[Field("run", "real", "h", "the longest part of a step that may be tried next")] * has.implicit,
            Field("run", "real", "dt", "the grid's step, with its sign"),
            Field("run", "real", "into", "how far into step n of the grid it is"),
            Field("run", "integer", "n", "whole steps of the grid behind it"),
            *[careful] * has.cruising,
            *[overshot] * self._overshoots,
            Field("step", "integer", "n", "the step of the grid that it lies in"),
            Field("step", "mask", "on_grid", "whether it ends where that step does"),
            Field("step", "real", "into", "if not, how far into that step it ends"),
        ]
