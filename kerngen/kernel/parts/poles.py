"""What no step may change the sign of: denominators, and the determinants of the constraints."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.derive import rounding_scale
from kerngen.graph.nodes import Node
from kerngen.kernel.part import Features, Part


class Poles(Part):
    def __init__(self, denominators: Sequence[Node], folds: Sequence[Node]) -> None:
        self._denominators, self._folds = list(denominators), list(folds)

    def templates(self, has: Features) -> list[str]:
        return ["parts/poles"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"denominators": len(self._denominators), "folds": len(self._folds)}

    def routines(self) -> list[Routine]:
        scales = "The size of what cancels in each denominator."
        return [
            Routine(
                "barriers", "What must keep its sign.", lambda: self._denominators + self._folds, hot=True
            ),
            Routine("barrier_scales", scales, lambda: rounding_scale(self._denominators)),
        ]
