"""Gives the multiples of one surface the same root function, so that x/k - 1 slides with x - k."""

import math
import random
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from kerngen.graph.growth import add_trials
from kerngen.graph.nodes import Node, magnitude, ordered, smooth
from kerngen.graph.shapes import Shapes
from kerngen.graph.signs import proportion
from kerngen.kernel.switch_times import branch_of

_MOST_SPELLINGS = 16  # Of the latest surfaces, that a new one is compared with.


class Spellings:
    """`slot` gives a root function's branch, and `known` all the root functions so far."""

    def __init__(
        self, shapes: Shapes, slot: Callable[[Node], Node], known: Callable[[], Collection[Node]]
    ) -> None:
        self._shapes, self._slot, self._known = shapes, slot, known
        self.functions: dict[Node, list[Node]] = {}  # The root functions that each surface's sign reads.
        self._signs: dict[Node, Node] = {}
        self._reserves: dict[Node, Node] = {}  # The surface of each root function that is only a reserve.
        self._chance, self._values = random.Random(0), dict[Node, Any]()

    def surface_of(self, function: Node) -> Node:
        return self._reserves.get(function, function)

    def are_shared(self, a: Node, b: Node) -> bool:
        """Whether two surfaces read a root function in common."""
        return not set(self.functions.get(a, ())).isdisjoint(self.functions.get(b, ()))

    def sign(self, surface: Node) -> Node:
        if surface not in self._signs:
            self._signs[surface], self.functions[surface] = self._read(surface)
        return self._signs[surface]

    def _draw(self, node: Node) -> list[float]:
        """Its values at two points of one trajectory. A choice may be a multiple of its branches, so it has none."""
        if node.op == "select" and node.varies:
            return [math.nan]
        return [self._chance.uniform(1, 2) for _ in range(1 + node.varies)]

    def _may_be_multiples(self, a: Node, b: Node) -> bool:
        """A quick test, which spares most pairs the proof."""
        add_trials([a, b], self._values, self._draw)
        with np.errstate(all="ignore"):
            ratios = self._values[a] / self._values[b]
            return not abs(ratios[0] - ratios[-1]) > 1e-6 * abs(ratios[0])

    def _multiples(self, surface: Node) -> list[tuple[Node, Node]]:
        """The earlier surfaces that it is a multiple of, each with that multiple. One is enough if it is sure."""
        known, drivers = self._known(), self._shapes[surface].drivers
        alike = [self.surface_of(other) for other in known if self._shapes[other].drivers == drivers]
        found = []
        for other in () if surface in known else alike[-_MOST_SPELLINGS:]:
            if self._may_be_multiples(surface, other) and (ratio := proportion(surface, other)) is not None:
                if _is_sure(other, ratio):
                    return [(other, ratio)]
                found.append((other, ratio))
        return found

    def _read(self, surface: Node) -> tuple[Node, list[Node]]:
        multiples = self._multiples(surface)
        if not multiples:
            return self._slot(surface), [surface]
        signs = [self.sign(other) * branch_of(ratio) for other, ratio in multiples]
        functions = [function for other, _ in multiples for function in self.functions[other]]
        if _is_sure(*multiples[0]):
            return signs[0], functions
        # At a = 0, a x - c says nothing of x - c/a. Then a reserve takes over, which is otherwise idle.
        usable = [smooth("lt", 0, magnitude(r)) & smooth("lt", magnitude(r), math.inf) for _, r in multiples]
        reserve = surface
        for condition in usable:
            reserve = condition.select(1, reserve)
        self._reserves[reserve] = surface
        sign = self._slot(reserve)
        for condition, shared in reversed(list(zip(usable, signs, strict=True))):
            sign = condition.select(shared, sign)
        return sign, list(dict.fromkeys([*functions, reserve]))


def _is_sure(surface: Node, ratio: Node) -> bool:
    """Whether no parameter can make `surface` flat or infinite and leave this multiple of it otherwise."""
    return ratio.op == "const" or not any(
        (node.op == "mul" and node.varies and node.args[0].op != "const")
        or (node.op == "div" and node.args[1].op != "const")
        or (node.op == "select" and node.varies)
        for node in ordered([surface])
    )
