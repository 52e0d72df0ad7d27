"""The switches that a trajectory can slide along."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Graph
from kerngen.kernel.branches import Branches
from kerngen.kernel.part import Features, Part
from kerngen.kernel.sliding import Slide


class Slides(Part):
    def __init__(self, graph: Graph, slides: Sequence[Slide], branches: Branches) -> None:
        self._slides, self._slots = slides, list(branches.root_functions.values())
        self._pulls = [pull * graph.input("direction") for slide in slides for pull in slide.pulls]

    def templates(self, has: Features) -> list[str]:
        return ["parts/slides"]

    def variables(self, has: Features) -> dict[str, Any]:
        exits: dict[int, list[int]] = {}
        for slide in self._slides:
            for slot in slide.exits:
                exits.setdefault(slot, []).append(slide.slot)
        return {"slides": self._slides, "slots": self._slots, "exits": exits}

    def routines(self) -> list[Routine]:
        meaning = "For each switch that can be slid along, the way that it moves from above and from below."
        return [Routine("slide_pulls", meaning, lambda: self._pulls)]
