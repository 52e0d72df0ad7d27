"""Root functions: the comparisons whose changes of sign are searched for on each step's dense output."""

from typing import Any

from kerngen.emit.routines import Members, Routine
from kerngen.graph.derive import reach
from kerngen.kernel.branches import Branches
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part


class Roots(Part):
    def __init__(self, model: ModelGraph, branches: Branches) -> None:
        self._model, self._functions = model, branches.root_functions

    def _bounds(self) -> Members:
        graph, functions = self._model.graph, list(self._functions)
        radii = dict(zip([*self._model.y, graph.time], graph.inputs("x", self._model.size + 1), strict=True))
        return {"value": functions, "reach": reach(functions, radii)}

    def templates(self, has: Features) -> list[str]:
        return ["parts/roots"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"slots": list(self._functions.values())}

    def fields(self, has: Features) -> list[Field]:
        each = (len(self._functions),)
        return [
            Field(
                "run", "real", "bias", "each root function's value where it last stood on its boundary", each
            ),
            Field("run", "real", "since", "the time since a root fired an event"),
            Field(
                "run", "integer", "last_fired", "the root function that fired last, until a whole step passes"
            ),
            Field("step", "integer", "crossed", "the root function that changes sign at `reach`, or NO_ROOT"),
            Field("step", "real", "toward", "its new sign"),
            Field(
                "instant", "integer", "crossed", "the root function that ended the step, NO_ROOT, or AT_START"
            ),
            Field("instant", "real", "toward", "its new sign"),
            Field("instant", "real", "h", "the length of that step"),
            Field("instant", "real", "rate", "of each root function; NaN unless it is on its boundary", each),
            Field("instant", "mask", "chatter", "the last firing's root comes again, too soon to resolve"),
        ]

    def routines(self) -> list[Routine]:
        meaning = (
            "Each root function's value, and how far it can move within `radius` of y and `duration` of t."
        )
        arguments = {"radius": self._model.size, "duration": None}
        return [Routine("root_bounds", meaning, self._bounds, arguments, "bounds_t")]
