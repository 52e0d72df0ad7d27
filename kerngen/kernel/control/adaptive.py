"""Steps that adapt to the error estimate, which the method leaves in step->error."""

from kerngen.kernel.control.controller import Controller
from kerngen.kernel.part import Features, Field


class Adaptive(Controller):
    template = "control/adaptive"

    def fields(self, has: Features) -> list[Field]:
        return [
            *[Field("run", "real", "t_low", "what t is too coarse to hold")] * (self.dtype == "float32"),
            Field("run", "real", "h", "the length of the next step"),
            Field("run", "real", "last_log_error", "log2 of the last accepted step's squared error"),
            Field("step", "real", "error", "the square of the error, in tolerances"),
        ]
