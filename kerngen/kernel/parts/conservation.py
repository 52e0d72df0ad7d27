"""Conserved totals, which rounding would otherwise move in the search for a steady state."""

from functools import partial
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Node
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations


class Conservation(Part):
    """A law holds in each layer of tangents too."""

    def __init__(self, equations: Equations) -> None:
        self._model, self._laws = equations.model, equations.dynamics.laws
        self._layers = 1 + equations.directions.count

    def _sums(self, signed: bool) -> list[Node]:
        x = self._model.graph.inputs("x", self._model.size)
        return [
            sum((x[i] * float(weight if signed else abs(weight)) for i, weight in others.items()), x[pivot])
            for pivot, others in self._laws.items()
        ]

    def templates(self, has: Features) -> list[str]:
        return ["parts/conservation"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"pivots": list(self._laws), "layers": self._layers}

    def fields(self, has: Features) -> list[Field]:
        return [Field("run", "real", "total", "of each conservation law", (len(self._laws) * self._layers,))]

    def routines(self) -> list[Routine]:
        x: dict[str, int | None] = {"x": self._model.size}
        return [
            Routine("law_totals", "Each conservation law's sum over x.", partial(self._sums, True), x),
            Routine("law_sizes", "The same without signs, for sizes x.", partial(self._sums, False), x),
        ]
