"""Switches of time that are read at a single instant, where the rounding of the time must not choose the side."""

import math
from collections.abc import Sequence

import numpy as np

from kerngen.graph.calls import estimated
from kerngen.graph.derive import along, rounding_scale
from kerngen.graph.nodes import COMPARISONS, TIME, Node, ordered, rewrite

_INSTANT_ULPS = 4  # As in the kernel's instant_width.


def _finite_or_zero(size: Node) -> Node:
    return (size < math.inf).select(size, 0)


def _argument(node: Node) -> Node | None:
    """What decides `node`, if it is a switch that the time can move."""
    if node.op in COMPARISONS and node.args[0] is not node.args[1] and node.detail != "smooth":
        return node.args[0] - node.args[1] if node.depends & TIME else None
    stepped = node.op == "cell" and node.detail.method != "cubic"
    is_switch = stepped or node.op in ("floor", "remainder")
    return node.args[0] if is_switch and node.args[0].depends & TIME else None


def on_the_instant(roots: Sequence[Node], dtype: str) -> list[Node]:
    """`roots`, with each switch that lies within rounding of the time read as at its own very time."""
    arguments = {node: x for node in ordered(roots) if (x := _argument(node)) is not None}
    if not arguments:
        return list(roots)
    graph = roots[0].graph
    width = abs(graph.time) * (_INSTANT_ULPS * float(np.finfo(dtype).eps))
    rates = estimated(along(list(arguments.values()), {graph.time: graph.one}))
    slacks = {
        node: _finite_or_zero(abs(rate) * width)
        for node, rate in zip(arguments, rates, strict=True)
        if not rate.equals(0)
    }

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node not in slacks:
            return None
        slack = slacks[node]
        if node.op in ("floor", "cell"):
            # A "nearest" table's knots lie just past its midpoints.
            below = node.op == "cell" and node.detail.method == "nearest"
            return graph.remake(node, [args[0] - slack if below else args[0] + slack])
        plain = graph.remake(node, args)
        if node.op == "remainder":
            return (abs(plain - args[1]) <= slack).select(0, plain)
        on = abs(args[0] - args[1]) <= slack
        return plain & ~on if node.op == "lt" else plain | on

    # A branch that is taken a hair early may lie outside the domain that its condition guards.
    pairs = zip(rewrite(roots, rule), roots, strict=True)
    return [new.eq(new).select(new, old) for new, old in pairs]


def met_within_rounding(condition: Node, dtype: str) -> Node:
    """`condition`, with each equality true where only rounding parts its sides."""

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op != "eq" or not node.varies or args[0] is args[1]:
            return None
        gap = args[0] - args[1]
        rounding = _finite_or_zero(rounding_scale([gap])[0]) * float(np.finfo(dtype).eps)
        return args[0].eq(args[1]) | (abs(gap) <= rounding)

    return rewrite([condition], rule)[0]
