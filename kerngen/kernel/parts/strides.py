"""Limits how many cells of a smooth table one step covers."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Node
from kerngen.kernel.part import Features, Part


class Strides(Part):
    def __init__(self, places: Sequence[Node]) -> None:
        self._places = list(places)

    def templates(self, has: Features) -> list[str]:
        return ["parts/strides"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"axes": len(self._places)}

    def routines(self) -> list[Routine]:
        meaning = "The place on each table's axis, in the longest strides."
        return [Routine("table_places", meaning, self._places.copy, hot=True)]
