"""What no step may change the sign of: denominators, and the determinants of the constraints."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.derive import rounding_scale
from kerngen.graph.domains import state_tolerances, uncertainty
from kerngen.graph.nodes import Node, substitute
from kerngen.graph.shapes import is_polynomial
from kerngen.kernel.part import Features, Part

_NOISE_TOLERANCES = 10


class Poles(Part):
    def __init__(
        self, denominators: Sequence[Node], folds: Sequence[Node], differential: Sequence[Node]
    ) -> None:
        self._states = differential
        self._denominators, self._folds = list(denominators), list(folds)

    def _noise(self, denominator: Node) -> Node:
        """A sum of states that have all decayed has no sign to keep. K + x has, however small K is."""
        graph = denominator.graph
        [at_zero] = substitute([denominator], dict.fromkeys(self._states, graph.zero))
        # (k/x + 1) x only seems to vanish there.
        if not (at_zero.equals(0) and is_polynomial([denominator])):
            return graph.zero
        return _NOISE_TOLERANCES * uncertainty(denominator, state_tolerances(graph, self._states))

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
            Routine(
                "barrier_noise",
                "The size below which each is only error.",
                lambda: list(map(self._noise, self._denominators)),
            ),
            Routine("barrier_scales", scales, lambda: rounding_scale(self._denominators)),
        ]
