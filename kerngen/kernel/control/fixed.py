"""Steps on the grid t0 + n dt."""

from kerngen.kernel.control.controller import Controller
from kerngen.kernel.part import Features, Field
from kerngen.kernel.parts.trajectory import SPAN_START


class Fixed(Controller):
    template = "control/fixed"

    def fields(self, has: Features) -> list[Field]:
        return [
            SPAN_START,
            *[Field("run", "real", "h", "the longest part of a step that may be tried next")] * has.implicit,
            Field("run", "real", "dt", "the grid's step, with its sign"),
            Field("run", "real", "into", "how far into step n of the grid it is"),
            Field("run", "integer", "n", "whole steps of the grid behind it"),
            *[Field("run", "integer", "careful", "1 once a run of unchecked steps has failed")]
            * has.cruising,
            Field("step", "integer", "n", "the step of the grid that it lies in"),
            Field("step", "mask", "on_grid", "whether it ends where that step does"),
            Field("step", "real", "into", "if not, how far into that step it ends"),
        ]
