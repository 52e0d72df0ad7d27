"""x/|x| as the sign of x. The quotient has no value at 0, which is where a relay or a dry friction comes to rest."""

from collections.abc import Sequence

from kerngen.graph.nodes import Node, rewrite
from kerngen.graph.rules import sign
from kerngen.graph.shapes import factors


def with_signs(roots: Sequence[Node]) -> list[Node]:
    return rewrite(roots, _as_sign)


def _as_sign(node: Node, args: list[Node]) -> Node | None:
    if node.op != "div" or not args[1].varies:
        return None
    above, below = args
    for size, side in factors(below):
        if side > 0 and size.op == "abs" and size.detail != "smooth" and (size.args[0], 1) in factors(above):
            x: Node = size.args[0]
            return _replace_factor(above, x, sign(x)) / _replace_factor(below, size, node.graph.one)
    return None


def _replace_factor(product: Node, factor: Node, by: Node) -> Node:
    """Only one of them, if it stands there twice."""
    if product is factor:
        return by
    args = list(product.args)
    k = next(k for k, arg in enumerate(args) if (factor, 1) in factors(arg))
    args[k] = _replace_factor(args[k], factor, by)
    return product.graph.remake(product, args)
