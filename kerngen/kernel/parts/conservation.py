"""Conserved totals, which rounding would otherwise move in the search for a steady state."""

from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.conservation import conservation_laws
from kerngen.graph.nodes import Node, magnitude
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.spec import Spec


class Conservation(Part):
    """A law holds in each layer of tangents too. Over a period, it holds only for states that nothing else moves."""

    def __init__(self, equations: Equations, spec: Spec) -> None:
        model = self._model = equations.model
        self._layers = 1 + equations.directions.count
        moved = {*model.declared.edited, *spec.cycle.accumulators} if spec.cycle else set()
        slopes = zip(model.states, equations.dynamics.as_written[: len(model.model.rhs)], strict=False)
        plain = {i: slope for i, (name, slope) in enumerate(slopes) if name not in moved}
        self.laws = conservation_laws(plain) if model.model.mass is None else {}

    def _others(self) -> dict[int, Node]:
        x = self._model.graph.inputs("x", self._model.size)
        return {
            pivot: x[pivot].graph.total(x[i] * float(weight) for i, weight in others.items())
            for pivot, others in self.laws.items()
        }

    def _totals(self) -> list[Node]:
        return [self._model.graph.input("x", pivot) + rest for pivot, rest in self._others().items()]

    def _sizes(self) -> list[Node]:
        x = self._model.graph.inputs("x", self._model.size)
        return [
            sum((x[i] * abs(float(weight)) for i, weight in others.items()), magnitude(x[pivot]))
            for pivot, others in self.laws.items()
        ]

    def templates(self, has: Features) -> list[str]:
        return ["parts/conservation"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"pivots": list(self.laws), "layers": self._layers}

    def fields(self, has: Features) -> list[Field]:
        return [Field("run", "real", "total", "of each conservation law", (len(self.laws) * self._layers,))]

    def routines(self) -> list[Routine]:
        x: dict[str, int | None] = {"x": self._model.size}
        return [
            Routine("law_totals", "Each conservation law's sum over x.", self._totals, x),
            Routine("law_sizes", "The same without signs, for sizes x.", self._sizes, x),
        ]
