"""Bounds on expressions, and on their rates, while their inputs stay in a box."""

import math
from collections.abc import Mapping, Sequence

from kerngen.graph.derive import along
from kerngen.graph.nodes import Node, ordered
from kerngen.graph.operations import OPERATIONS

Range = tuple[Node, Node]


def can_bound(root: Node) -> bool:
    """A table's values between two points are not known to any rule."""
    inner = [node for node in _moving([root]) if node.args and node.varies]
    loops = (node.detail.can_bound for node in inner if node.op == "loop")
    return all(OPERATIONS[node.op].bound and node.op != "cell" for node in inner) and all(loops)


def _moving(roots: Sequence[Node]) -> list[Node]:
    return ordered(roots, stop=lambda node: not node.varies)


def _ranges(roots: Sequence[Node], box: Mapping[Node, Range]) -> dict[Node, Range]:
    found: dict[Node, Range] = {}
    for node in _moving(roots):
        if not node.varies or not node.args:
            found[node] = box.get(node, (node, node))
            continue
        operands, rule = [found[arg] for arg in node.args], OPERATIONS[node.op].bound
        if all(least is greatest for least, greatest in operands):
            point = node.graph.remake(node, [least for least, _ in operands])
            found[node] = point, point
        elif rule is None:
            found[node] = node.graph.node(-math.inf), node.graph.node(math.inf)
        else:
            found[node] = rule(node, *operands)
    return found


def bounds(roots: Sequence[Node], box: Mapping[Node, Range]) -> list[Range]:
    """Each root's least and greatest value, or wider. NaN means that nothing is known."""
    found = _ranges(roots, box)
    return [found[root] for root in roots]


def rate_bounds(root: Node, box: Mapping[Node, Range], rates: Mapping[Node, Range]) -> Range:
    """Likewise for its rate, while each input moves at one within `rates`. Infinite if it may jump."""
    graph = root.graph
    stand_ins = dict(zip(rates, graph.inputs("rate", len(rates)), strict=True))
    [rate] = along([root], stand_ins)
    found = _ranges([root, rate], {**box, **{stand_ins[node]: each for node, each in rates.items()}})
    jumps = graph.false
    for node in _moving([root]):
        if node.varies and node.op == "floor":
            jumps |= found[node][0] < found[node][1]
        elif node.op == "select" and node.args[0].varies and node.args[0].detail != "smooth":
            surely, possibly = found[node.args[0]]
            jumps |= possibly & ~surely
    return jumps.select(-math.inf, found[rate][0]), jumps.select(math.inf, found[rate][1])
