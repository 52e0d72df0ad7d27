"""Sparse forward differentiation of the graph. At a jump, derivatives are those of the branch taken."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeVar

from kerngen.graph.calls import estimated
from kerngen.graph.limits import Limits, TangentOf
from kerngen.graph.nodes import STATE, Node, ordered, smooth
from kerngen.graph.operations import OPERATIONS
from kerngen.graph.shapes import factors
from kerngen.graph.ties import NestedKinks, Ties

Direction = TypeVar("Direction", bound=Hashable)


def is_flat(node: Node) -> bool:
    return bool(node.args) and OPERATIONS[node.op].flat


def is_steep(node: Node) -> bool:
    return bool(node.args) and OPERATIONS[node.op].steep and (node.op != "power" or node.detail < 1)


def local_tangent(node: Node, d: Sequence[Node]) -> Node:
    """The tangent of `node`, from those of its operands."""
    operation = OPERATIONS[node.op]
    if operation.slope:
        slope: Node = operation.slope(node.args[0], node)
        return slope.weak(d[0]) if operation.steep else slope * d[0]
    assert operation.tangent, node.op
    tangent: Node = operation.tangent(node, *node.args, *d)
    return tangent


def tangents(
    roots: Sequence[Node], seed: Callable[[Node], Mapping[Direction, Node] | None], kinks: bool = True
) -> list[Mapping[Direction, Node]]:
    """For each root, its nonzero derivative in each direction. `seed` gives those of inputs and data.

    Second derivatives mean nothing on a kink or cusp, and save the cost of care there with `kinks=False`.
    """
    found: dict[Node, Mapping[Direction, Node]] = {}
    limits = Limits(cusps=kinks)

    def rule(node: Node, tangent_of: TangentOf) -> Node:
        return limits.amend(node, local_tangent(node, list(map(tangent_of, node.args))), tangent_of)

    def in_direction(node: Node, key: Direction) -> Node:
        return rule(node, lambda part: found[part].get(key, node.graph.zero))

    ties, nested = Ties(found), NestedKinks(found, rule)
    for node in ordered(roots):
        limits.visit(node)
        if is_flat(node) or not node.args:
            usual = (seed(node) if node.depends else None) or {}
        else:
            directions = dict.fromkeys(key for arg in node.args for key in found[arg])
            pairs = ((key, in_direction(node, key)) for key in directions)
            usual = {key: tangent for key, tangent in pairs if not tangent.equals(0)}
        found[node] = ties.amend(node, nested.amend(node, usual)) if kinks else usual
    return [found[root] for root in roots]


def is_singular(nodes: Sequence[Node], second: bool = False) -> bool:
    """Whether these derivatives may have no value where the equations have one.

    Those of 1/(1 + (k/y)**2) have their limit at y = 0, unless they are `second` ones.
    """
    moving = [node for node in ordered(nodes) if node.varies]
    divisors = [node.args[1] for node in moving if node.op == "div"] if second else []
    bases = (
        node.args[0] if node.op == "power" else node for divisor in divisors for node, _ in factors(divisor)
    )
    return any(map(is_steep, moving)) or any(base.op == "input" for base in bases)


def finite_or_zero(slope: Node, second: bool = False) -> Node:
    """0 where a root or logarithm makes `slope` infinite. An infinite pivot would freeze its state unnoticed."""
    return smooth("lt", abs(slope), math.inf).select(slope, 0) if is_singular([slope], second) else slope


def along(roots: Sequence[Node], motion: Mapping[Node, Node], kinks: bool = True) -> list[Node]:
    """The derivative of each root while each input moves as `motion` says."""
    found = tangents(roots, lambda node: {0: motion[node]} if node in motion else None, kinks)
    return [tangent.get(0, root.graph.zero) for root, tangent in zip(roots, found, strict=True)]


def has_rate(root: Node) -> bool:
    """Whether every C function in it has the derivatives that its rate along a step needs."""
    if not root.graph.has_calls:
        return True
    moving = [node for node in ordered([root]) if node.op == "input" and node.varies]
    return not along([root], dict.fromkeys(moving, root.graph.input("rate", 0)))[0].uses("no_slope")


def rounding_scale(roots: Sequence[Node], sizes: Mapping[Node, Node] | None = None) -> list[Node]:
    """For each root, a first-order bound on its rounding error in units of epsilon.

    With `sizes`, the states are rounded as if they were that large, and the time stands still.
    """
    scales: dict[Node, Node] = {}
    for node in ordered(roots):
        graph = node.graph
        if is_flat(node) or not node.varies:
            scales[node] = graph.zero
        elif sizes is not None and (node in sizes or not node.depends & STATE):
            scales[node] = sizes.get(node, graph.zero)
        elif node.op == "select":
            scales[node] = node.args[0].select(scales[node.args[1]], scales[node.args[2]])
        elif node.op == "neg":
            scales[node] = scales[node.args[0]]
        elif node.op == "row":
            scales[node] = local_tangent(node, [scales[arg] for arg in node.args])
        elif node.op == "loop":
            scales[node] = abs(node) + node.detail.rounding(node.args, [scales[arg] for arg in node.args])
        else:
            alone = (
                [scales[a] if k == j else graph.zero for j, a in enumerate(node.args)]
                for k in range(len(node.args))
            )
            scales[node] = abs(node) + graph.total(abs(local_tangent(node, d)) for d in alone)
    return estimated([scales[root] for root in roots])
