"""A plain steady state: the root of the equations that a trajectory is about to reach."""

from collections.abc import Mapping
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.derive import rounding_scale
from kerngen.graph.nodes import TIME, Node
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations

# The end of its span, which stands for never. Powers of the time must stay in range there.
HORIZON = {"float64": 1e30, "float32": 1e18}


class Rest(Part):
    """`roots` are the root functions, each with the slot of its branch."""

    def __init__(self, equations: Equations, roots: Mapping[Node, int]) -> None:
        self._equations, self._roots = equations, roots

    def _rounding(self) -> list[Node]:
        graph, width = self._equations.model.graph, self._equations.width
        sizes = dict(zip(graph.inputs("y", width), graph.inputs("x", width), strict=True))
        return rounding_scale(self._equations.rhs, sizes)

    def templates(self, has: Features) -> list[str]:
        return ["parts/rest", "parts/polishing", "parts/attraction"]

    def variables(self, has: Features) -> dict[str, Any]:
        equations = self._equations
        return {
            "layers": equations.sensitivities.layers,
            "has_mass": not equations.system.explicit,
            "timed": not equations.autonomous or any(root.depends & TIME for root in self._roots),
            "slots": list(self._roots.values()),
        }

    def fields(self, has: Features) -> list[Field]:
        return [
            Field(
                "run", "real", "motion", "the speeds of the states that last moved", (self._equations.width,)
            ),
            Field("run", "real", "longest", "the step that follows growth too small for the error estimate"),
            Field("run", "integer", "next_look", "the count of steps from which to look for rest again"),
            Field("run", "integer", "idle", "steps that it has waited for its neighbours"),
        ]

    def routines(self) -> list[Routine]:
        meaning = "The rounding error of each slope, in epsilons, if the states are rounded at these sizes."
        return [Routine("slope_rounding", meaning, self._rounding, {"size": self._equations.width})]
