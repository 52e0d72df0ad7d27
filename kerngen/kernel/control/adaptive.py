"""Steps that adapt to the error estimate, which the method leaves in step->error."""

from kerngen.kernel.control.controller import Controller
from kerngen.kernel.part import Features, Field


class Adaptive(Controller):
    template = "control/adaptive"

    def templates(self, has: Features) -> list[str]:
        return [*super().templates(has), "control/creeping"]

    def fields(self, has: Features) -> list[Field]:
        creeping = [
            Field("run", "real", "strain", "the share of the allowance for creeping that is used: see creep"),
            Field("run", "real", "strained_at", "the time at which it last crept"),
        ]
        allowed = Field(
            "step", "real", "allowed", "how many times as long a step may be; below 1, this one is refused"
        )
        return [
            *[Field("run", "real", "t_low", "what t is too coarse to hold")] * (self.dtype == "float32"),
            Field("run", "real", "h", "the length of the next step"),
            Field("run", "real", "last_log_error", "log2 of the last accepted step's squared error"),
            Field("step", "real", "error", "the square of the error, in tolerances"),
            *creeping * has.creeping,
            *[Field("run", "real", "caution", "the factor on the next step's squared error")] * has.onsets,
            *[allowed] * has.hazards,
        ]
