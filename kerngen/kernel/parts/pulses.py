"""Pulses, which are bounded over each step so that none passes between its stages."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.emit.routines import Routine
from kerngen.graph.bounds import bounds
from kerngen.graph.derive import rounding_scale
from kerngen.graph.hazards import Pulse
from kerngen.graph.nodes import Node
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Part


class Pulses(Part):
    def __init__(self, model: ModelGraph, pulses: Sequence[Pulse], degree: int) -> None:
        self._model, self._pulses, self._degree = model, pulses, degree

    def _highest(self) -> list[Node]:
        return [most for _, most in bounds([pulse.height for pulse in self._pulses], self._model.box())]

    def _side(self, pulse: Pulse) -> Node:
        if pulse.divisor is None:
            return self._model.graph.one
        noise = math.sqrt(np.finfo(self._model.dtype).eps) * rounding_scale([pulse.divisor])[0]
        cancelled = (abs(pulse.divisor) <= noise) & (noise < math.inf)
        return cancelled.select(0, (pulse.divisor < 0).select(-1, 1))

    def templates(self, has: Features) -> list[str]:
        return ["parts/boxes", "parts/pulses"]

    def variables(self, has: Features) -> dict[str, Any]:
        dips = any(pulse.divisor is not None for pulse in self._pulses)
        return {"pulses": self._pulses, "dips": dips, "degree": self._degree}

    def routines(self) -> list[Routine]:
        box = dict.fromkeys(("low", "high"), self._model.size + 1)
        sides = "The sign of each pulse's denominator; 0 if it has all but cancelled, and 1 if there is none."
        return [
            Routine(
                "pulse_heights", "Each pulse's height.", lambda: [p.height for p in self._pulses], hot=True
            ),
            Routine("pulse_bounds", "The most that each can be within a box.", self._highest, box, hot=True),
            Routine("pulse_sides", sides, lambda: [self._side(pulse) for pulse in self._pulses]),
        ]
