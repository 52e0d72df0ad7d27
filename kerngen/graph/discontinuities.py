"""Finds jumps that move with a parameter, which differentiating each branch would miss."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np

from kerngen.graph.evaluation import evaluate
from kerngen.graph.nodes import COMPARISONS, Node, ordered
from kerngen.graph.tables import Array

_TRIALS = 24
_BUDGET = 400_000  # Operations to evaluate before giving up, a second or two.
_MOST_GUARDS = 4  # Other switches that one trial goes near.
_WIDE, _NARROW = 1e-5, 1e-11  # Intervals around a switch.
_SLIGHT = 1e-3  # Of a value: how far a guard's limit may be from the formula that it stands in for.


class _Point:
    """Random values for the inputs of a graph."""

    def __init__(self, chance: random.Random, tables: Array, positive: bool) -> None:
        self._chance, self._tables, self._positive = chance, tables, positive
        self.inputs: dict[Node, float] = {}

    def __call__(self, node: Node, operands: list[float]) -> float:
        if node.op == "entry":
            offset, strides = node.detail
            return float(self._tables[offset + int(np.dot(operands, strides))])
        if node.op == "cell":
            return float(np.searchsorted(self.knots(node), operands[0], side="right") - 1)
        if node not in self.inputs:
            chance = self._chance
            size = (
                10 ** chance.uniform(-1, 1)
                if self._positive
                else chance.choice((-1, 1)) * 10 ** chance.uniform(-2, 3)
            )
            self.inputs[node] = (
                chance.choice((-1, 1)) if node.op == "input" and node.detail[0] == "side" else size
            )
        if node.op == "call":
            # Some smooth function of all its arguments, so that a jump in one of them shows.
            return self.inputs[node] * (2 + sum(math.atan(x) / k for k, x in enumerate(operands, start=2)))
        return self.inputs[node]

    def knots(self, cell: Node) -> Array:
        return self._tables[cell.detail.offset : cell.detail.offset + cell.detail.size]

    def move_onto(self, switch: Node, argument: Sequence[Node], variable: Node) -> bool:
        """Change `variable` until the switch's argument, the last of its ordered nodes, is at a jump."""

        def value(x: float) -> float:
            self.inputs[variable] = x
            return evaluate(argument, self)[argument[-1]]

        a = self(variable, [])
        b, at_a = a * 1.01, value(a)
        if not math.isfinite(at_a):
            return False
        goal = (
            round(at_a)
            if switch.op == "floor"
            else self._chance.choice(self.knots(switch))
            if switch.op == "cell"
            else 0
        )
        for _ in range(30):
            at_b = value(b)
            if at_b == goal or abs(b - a) <= 1e-14 * abs(b):
                return abs(at_b - goal) <= 1e-9 * (1 + abs(goal))
            if not math.isfinite(at_b) or at_b == at_a:
                return False
            a, at_a, b = b, at_b, float(b - (at_b - goal) * (b - a) / (at_b - at_a))
        return False

    def move_beside(self, switch: Node, argument: Sequence[Node]) -> None:
        """To either side of it, by any input that changes along a trajectory."""
        chance, before = self._chance, dict(self.inputs)
        if inputs := [node for node in argument if node.op == "input" and node.varies]:
            variable = chance.choice(inputs)
            if self.move_onto(switch, argument, variable):
                shift = chance.choice((-1, 1)) * 10 ** chance.uniform(-4, -1)
                self.inputs[variable] += shift * (abs(self.inputs[variable]) or 1)
            else:
                self.inputs = before

    def _sides(
        self, order: Sequence[Node], variable: Node, width: float, unit: float
    ) -> list[dict[Node, float]]:
        """The values at the two ends of an interval around the present point."""
        centre, sides = self.inputs[variable], []
        for way in (-1, 1):
            self.inputs[variable] = centre + way * width * ((unit + abs(centre)) or 1)
            sides.append(evaluate(order, self))
        self.inputs[variable] = centre
        return sides

    def jumping(
        self, order: Sequence[Node], roots: Sequence[Node], variable: Node, unit: float
    ) -> int | None:
        """A root that changes about as much over a narrow interval around the present point as over a wide one."""
        gaps = []
        for width in (_WIDE, _NARROW):
            sides = self._sides(order, variable, width, unit)
            gaps.append([max(abs(sides[1][r] - sides[0][r]) - 1e-13 * abs(sides[0][r]), 0) for r in roots])
        pairs = enumerate(zip(*gaps, strict=True))
        return next((k for k, (wide, narrow) in pairs if narrow > wide / 2 and math.isfinite(narrow)), None)

    def branches_agree(self, order: Sequence[Node], variable: Node) -> bool:
        low, high = self._sides(order, variable, _NARROW, 0)
        choices = (node for node in order if node.op in ("select", "floor", "cell"))
        return all(math.isclose(low[node], high[node], rel_tol=_SLIGHT) for node in choices)


def _arguments(order: Sequence[Node]) -> dict[Node, list[Node]]:
    """For each switch, the ordered nodes of what decides it."""
    found = {}
    for switch in order:
        stepped = switch.op == "cell" and switch.detail.method in ("previous", "nearest")
        tests_for_nan = switch.op == "eq" and switch.args[0] is switch.args[1]
        if switch.varies and not tests_for_nan and (stepped or switch.op in COMPARISONS | {"floor"}):
            found[switch] = ordered(
                [switch.args[0] - switch.args[1] if switch.op in COMPARISONS else switch.args[0]]
            )
    return found


def find_jump(roots: Sequence[Node], moves: Callable[[Node], bool], tables: Array) -> tuple[int | None, bool]:
    """The index of a root that jumps where an input that `moves` crosses a switch, and whether that is sure.

    Continuity cannot be proved in general, so each switch is tried at random points on its surface. A second, closer
    round keeps to the scale of a tiny threshold, and goes near the other switches, which may hide the jump elsewhere.
    A tiny threshold is usually a mere guard or cut-off, so a jump there only leaves the answer unsure.
    """
    order, chance, sure = ordered(roots), random.Random(0), True
    arguments = _arguments(order)
    for closer in (False, True):
        spent = 0
        for switch, argument in arguments.items():
            # A comparison of a cell or a floor changes only when that does, and that is tried on its own.
            smooth = ordered([argument[-1]], stop=lambda node: node.op in ("cell", "floor", "entry"))
            variables = [node for node in smooth if node.op in ("input", "element") and moves(node)]
            tried = not variables
            for trial in range(_TRIALS if variables and spent < _BUDGET else 0):
                point = _Point(chance, tables, positive=trial % 2 == 0)
                variable = variables[trial // 2 % len(variables)]
                others = [each for each in arguments if each is not switch] if closer else []
                for other in chance.sample(others, min(len(others), _MOST_GUARDS)):
                    point.move_beside(other, arguments[other])
                    spent += 4 * len(arguments[other])
                if point.move_onto(switch, argument, variable):
                    spent, tried = spent + (8 if closer else 4) * len(order), True
                    if (index := point.jumping(order, roots, variable, 1)) is not None:
                        return index, True
                    if closer and (index := point.jumping(order, roots, variable, 0)) is not None:
                        sure &= point.branches_agree(ordered([roots[index]]), variable)
            sure &= tried or closer
    return None, sure
