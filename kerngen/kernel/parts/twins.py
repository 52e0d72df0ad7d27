"""Switches that turn out to lie on a sliding one, although their form does not prove it: x**3 < c**3 on x < c.

Such a twin should be mixed with the slide, but keeps to one side. The kernel notices, and doubts the result.
"""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kerngen.emit.routines import Routine
from kerngen.graph.derive import along, has_rate, rounding_scale
from kerngen.graph.domains import state_tolerances, uncertainty
from kerngen.graph.growth import split_shift
from kerngen.graph.nodes import (
    COMPARISONS,
    OTHER,
    Node,
    magnitude,
    ordered,
    smooth,
    states_in,
    substitute,
    unsigned,
)
from kerngen.graph.shapes import linear_form
from kerngen.graph.signs import proportion
from kerngen.kernel.branches import BRANCH, Branches
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.notes import Cause, Note
from kerngen.kernel.part import Features, Part
from kerngen.kernel.sliding import Slide, size_limit

_ROUNDINGS = 64  # In a value or a rate that should be 0.
_LEAST_JUMP = 10  # In tolerances: the change over a step that a twin's side must make to matter.
_CLOSE_LEVELS = 1e-6  # Thresholds that float32 may not tell apart.
_SLIGHT = 0.01  # Of the difference between a slide's two sides.


class Twins(Part):
    """`rhs` has the slides' mixtures. Observables and summaries must have been read."""

    def __init__(
        self, model: ModelGraph, rhs: Sequence[Node], slides: Sequence[Slide], branches: Branches
    ) -> None:
        self._model, self._rhs, self._slides = model, rhs, slides
        self._error = _ROUNDINGS * float(np.finfo(model.dtype).eps)
        self._tolerances = state_tolerances(model.graph, model.y) if slides else {}
        self._length = magnitude(model.graph.input("x", 0)) if slides else model.graph.zero
        self._spare = size_limit(rhs) if slides else 0
        # Each is a surface, its name, its slot if the equations read it, and the slides that it may lie on.
        self.suspects: list[tuple[Node, Node, int | None, list[Slide]]] = []
        switches = [
            (s, branches.jumps[k], k) for s, k in branches.root_functions.items() if k in branches.jumps
        ]
        read = {node.detail[1] for node in ordered(rhs if slides else []) if _is_slot(node)}
        for surface, written, slot in [
            *(switch for switch in switches if switch[2] in read),
            *((surface, surface, None) for surface in _surfaces(model.reported if slides else [])),
        ]:
            spelt = branches.spellings.surface_of(surface)
            under = [
                slide
                for slide in slides
                if slide.slot != slot and _may_lie_on(spelt, slide)
                # A slide mixes its multiples, but one in the equations only if that reads the slide's branch.
                if not (
                    proportion(spelt, slide.surface) is not None
                    if slot is None
                    else branches.spellings.are_shared(spelt, slide.surface)
                )
            ]
            if under:
                self.suspects.append((surface, written, slot, under))

    def _sliding(self, slide: Slide) -> Node:
        return self._model.graph.input(BRANCH, slide.flag).eq(1)

    def _any(self, conditions: Iterable[Node]) -> Node:
        return functools.reduce(operator.or_, conditions, self._model.graph.false)

    def _matters(self, slot: int) -> Node:
        """Whether its side changes the slopes or the mixtures. In too large a model, it is taken to."""
        graph = self._model.graph
        if self._spare < 0:
            return graph.true
        rows, before = [*self._rhs, *(slide.share for slide in self._slides)], graph.size
        sides = (substitute(rows, {graph.input(BRANCH, slot): graph.node(side)}) for side in (1, -1))
        least = [_LEAST_JUMP * self._tolerances[y] / self._length for y in self._model.y]
        least += [self._sliding(slide).select(_SLIGHT**2, math.inf) for slide in self._slides]
        jumps = zip(least, *sides, strict=True)
        found = self._any(smooth("lt", bound, magnitude(a - b)) for bound, a, b in jumps if a is not b)
        self._spare -= graph.size - before
        return found

    def _is_twin(self, surface: Node, slot: int | None, under: Sequence[Slide]) -> Node:
        """On its root, and held there by a slide whose two sides would move it."""
        graph, states, h = self._model.graph, self._model.y, self._length
        size = magnitude(surface)
        tolerance = uncertainty(surface, self._tolerances) + self._error * rounding_scale([surface])[0]
        rate = magnitude(
            along([surface], dict(zip(states, self._rhs, strict=True)) | {graph.time: graph.one})[0]
        )
        if slot is None:
            # A slide of its own mixes it.
            mixed = (s for s in self._slides if proportion(surface, s.surface) is not None)
            matters = ~self._any(map(self._sliding, mixed))
        else:
            matters = self._matters(slot)
            # A slide of its own is sound, unless the other has left its sides nothing to push with.
            for own in (slide for slide in self._slides if slide.slot == slot):
                rate = self._sliding(own).select(graph.total(map(magnitude, own.rates)), rate)
                matters |= self._sliding(own)
        held = []
        for slide in under:
            sides = {states[i]: slide.sides[i] for i in states_in([surface])}
            gap = magnitude(along([surface], {y: a - b for y, (a, b) in sides.items()})[0])
            scale = uncertainty(surface, {y: magnitude(a) + magnitude(b) for y, (a, b) in sides.items()})
            # A twin follows the slide's drift. One that is getting away covers at least its distance in a step.
            still = smooth("le", (rate - self._error * scale) * h, 0.5 * size) & smooth(
                "le", rate, _SLIGHT * gap
            )
            held.append(self._sliding(slide) & still & smooth("lt", tolerance, gap * h))
        return smooth("le", size, tolerance) & self._any(held) & matters

    def _first_twin(self) -> Node:
        found = self._model.graph.zero
        for k, (surface, _, slot, under) in reversed(list(enumerate(self.suspects, start=1))):
            found = self._is_twin(surface, slot, under).select(k, found)
        return found

    def templates(self, has: Features) -> list[str]:
        return ["parts/twins"]

    def variables(self, has: Features) -> dict[str, Any]:
        flags = dict.fromkeys(slide.flag for *_, under in self.suspects for slide in under)
        return {"flags": list(flags), "count": len(self.suspects)}

    def routines(self) -> list[Routine]:
        meaning = "The number, from 1, of a switch that lies on a sliding one after a step of length h; or 0."
        return [Routine("first_twin", meaning, self._first_twin, {"h": None}, "real")]

    def notes(self, has: Features) -> list[Note]:
        names = (self._model.describe(written) for _, written, *_ in self.suspects)
        return [Note(Cause.TWIN_SWITCH, f"the switch on {name}") for name in names]


def _is_slot(node: Node) -> bool:
    return node.op == "input" and node.detail[0] == BRANCH


def _surfaces(roots: Sequence[Node]) -> list[Node]:
    """Across which they may jump."""
    nodes = [
        n for n in ordered(roots, stop=lambda n: n.op == "loop") if n.detail is None and not n.depends & OTHER
    ]
    found = [
        unsigned(n.args[0] - n.args[1]) for n in nodes if n.op in COMPARISONS and n.args[0] is not n.args[1]
    ]
    return list(dict.fromkeys(found + [n.args[0].call("zigzag") for n in nodes if n.op == "floor"]))


def _may_lie_on(surface: Node, slide: Slide) -> bool:
    """Not if the slide cannot move it, nor if a fixed distance parts them."""
    if all(slide.sides[i][0] is slide.sides[i][1] for i in states_in([surface])) or not has_rate(surface):
        return False
    (mine, level), (other, other_level) = _level(surface), _level(slide.surface)
    return mine is not other or math.isclose(level, other_level, rel_tol=_CLOSE_LEVELS)


def _level(surface: Node) -> tuple[Node, float]:
    """(u, c) such that it is where u + c = 0, for a constant c."""
    rest, shift = split_shift(surface)
    for core in (*rest.args[:1], unsigned(rest)):
        form = linear_form(rest, core) if core.varies else None
        if form and form[0].op == "const" and form[0].detail and form[1].equals(0):
            return core, shift / form[0].detail
    return rest, shift
