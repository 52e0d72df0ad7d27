"""Derivatives exactly on a kink: the mean of the slopes on its two sides.

Any one side would do for a single kink, but only the mean makes kinks cancel where they do in the value, as in
max(x, 0) - max(-x, 0). The table of operations does this for abs, min and max on their own.
"""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerngen.graph.limits import TangentOf, may_be_steep
from kerngen.graph.nodes import COMPARISONS, CONDITIONS, Node, ordered, smooth
from kerngen.graph.operations import OPERATIONS
from kerngen.graph.shapes import KINKS

Tangents = Mapping[Any, Node]
# Values that differ by more than this fraction are the two sides of a jump.
_CONTINUOUS = 1e-5
_FACTORS = frozenset({"mul", "div", "neg"})


@dataclass(frozen=True)
class _Side:
    value: Node
    tangents: Tangents


@dataclass(frozen=True)
class _Split:
    """A node with its ties decided each way, and for each direction whether that moves off a tie."""

    sides: tuple[_Side, _Side]
    leaves: Mapping[Hashable, Node]


class Ties:
    """Amends the tangents of nodes, operands first. `found` holds those of the nodes before."""

    def __init__(self, found: Mapping[Node, Tangents]) -> None:
        self._found = found
        self._splits: dict[Node, _Split] = {}
        self._clamped: dict[Node, Node] = {}  # Whether a min or max in it is at its tie.

    def amend(self, node: Node, usual: Tangents) -> Tangents:
        if node.op in COMPARISONS:
            self._compare(node)
        elif self._carries_split(node):
            self._splits[node] = split = self._combine(node)
            if node.op not in CONDITIONS:
                return _mean(node, usual, split)
        elif node.op in ("min", "max") and usual:
            self._clamped[node] = smooth("eq", *node.args)
        elif ties := [self._clamped[arg] for arg in node.args if arg in self._clamped]:
            tied = functools.reduce(operator.or_, ties)
            if may_be_steep(node):
                # The clamp is there to guard the root, so its flat side stands in for an infinite mean.
                return {key: tangent.or_zero(tied) for key, tangent in usual.items()}
            if node.op in _FACTORS | {"add", "sub"}:
                self._clamped[node] = tied
        return usual

    def _compare(self, node: Node) -> None:
        a, b = node.args
        da, db, zero = self._found[a], self._found[b], node.graph.zero
        if node.detail == "smooth" or a is b or not (da or db):
            return
        sides = [node.graph.false if node.op == "eq" else smooth(op, a, b) for op in ("lt", "le")]
        # Every comparison of the same two things must take the same side.
        first, second = reversed(sides) if (a - b).op == "neg" else sides
        leaves = {
            key: smooth("eq", a, b) & ~smooth("eq", da.get(key, zero) - db.get(key, zero), 0)
            for key in {**da, **db}
        }
        self._splits[node] = _Split((_Side(first, {}), _Side(second, {})), leaves)

    def _carries_split(self, node: Node) -> bool:
        if node.op in _FACTORS:
            # A step times what vanishes there is a kink too.
            return any(arg in self._splits and not self._found[arg] for arg in node.args)
        if node.op == "select" and node.args[2] is node.graph.nan and node.args[1] not in self._splits:
            return False
        return node.op in CONDITIONS | {"select"} and any(arg in self._splits for arg in node.args)

    def _combine(self, node: Node) -> _Split:
        graph, leaves = node.graph, dict[Hashable, Node]()
        splits = [self._splits.get(arg) or self._whole(arg) for arg in node.args]
        for split in splits:
            for key, condition in split.leaves.items():
                leaves[key] = leaves.get(key, graph.false) | condition

        def side(operands: list[_Side]) -> _Side:
            values, rule = [operand.value for operand in operands], OPERATIONS[node.op].tangent
            value, keys = graph.remake(node, values), dict.fromkeys(k for o in operands for k in o.tangents)
            if rule is None:
                return _Side(value, {})
            tangents = {
                k: rule(value, *values, *(o.tangents.get(k, graph.zero) for o in operands)) for k in keys
            }
            return _Side(value, tangents)

        return _Split((side([s.sides[0] for s in splits]), side([s.sides[1] for s in splits])), leaves)

    def _whole(self, node: Node) -> _Split:
        side = _Side(node, self._found[node])
        return _Split((side, side), {})


class NestedKinks:
    """Where abs, min or max ties together with another inside it, a mean of means is not the mean.

    Amends such nodes, operands first, by following a move forward and a move back through both.
    """

    def __init__(self, found: Mapping[Node, Tangents], rule: Callable[[Node, TangentOf], Node]) -> None:
        self._found, self._rule = found, rule
        self._kinked: set[Node] = set()
        self._one_sided: dict[tuple[Hashable, str], dict[Node, Node]] = {}

    def amend(self, node: Node, usual: Tangents) -> Tangents:
        inner = [arg for arg in node.args if arg in self._kinked]
        if usual and node.op != "select" and (inner or node.op in KINKS):
            self._kinked.add(node)
        if not inner or node.op not in KINKS or _is_clamp(node):
            return usual
        tied, amended = smooth("eq", *_rivals(node, node.args)), {}
        for key, tangent in usual.items():
            mean = (self._follow(node, key, "max") + self._follow(node, key, "min")) * 0.5
            amended[key] = (tied & smooth("lt", abs(mean), math.inf)).select(mean, tangent)
        return amended

    def _follow(self, root: Node, key: Hashable, winner: str) -> Node:
        """The slope on one side. At a tie of max, the `winner` of the two slopes holds there."""
        known, loser = self._one_sided.setdefault((key, winner), {}), "min" if winner == "max" else "max"

        def tangent_of(node: Node) -> Node:
            return known[node] if node in known else self._found[node].get(key, node.graph.zero)

        def settled(node: Node) -> bool:
            return node is not root and (
                node in known or node not in self._kinked or key not in self._found[node]
            )

        for node in ordered([root], stop=settled):
            if not settled(node):
                known[node] = self._rule(node, tangent_of)
                if node.op in KINKS:
                    da, db = _rivals(node, list(map(tangent_of, node.args)))
                    at_tie = da.call(loser if node.op == "min" else winner, db)
                    known[node] = smooth("eq", *_rivals(node, node.args)).select(at_tie, known[node])
        return known[root]


def _rivals(node: Node, operands: Sequence[Node]) -> tuple[Node, Node]:
    """abs(x) is max(x, -x)."""
    return operands[0], -operands[0] if node.op == "abs" else operands[1]


def _is_clamp(node: Node) -> bool:
    """Between two different constants, which cannot both tie."""
    inner, limit = node.args[0], node.args[-1]
    if limit.op != "const" or inner.op not in ("min", "max"):
        return False
    return inner.args[1].op == "const" and inner.args[1] is not limit


def _mean(node: Node, usual: Tangents, split: _Split) -> Tangents:
    """At a jump, or beside an infinite slope, the branch that was taken keeps its own."""
    (one, other), zero, amended = split.sides, node.graph.zero, dict(usual)
    near = [smooth("le", abs(side.value - node), abs(node) * _CONTINUOUS) for side in split.sides]
    for key, leaves in split.leaves.items():
        mean = (one.tangents.get(key, zero) + other.tangents.get(key, zero)) * 0.5
        if key in usual or mean is not zero:
            on_kink = near[0] & near[1] & leaves & smooth("lt", abs(mean), math.inf)
            amended[key] = on_kink.select(mean, usual.get(key, zero))
    return amended
