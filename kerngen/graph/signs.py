"""Signs that are spelt in other ways."""

from collections.abc import Sequence

from kerngen.graph.growth import ratio_of
from kerngen.graph.nodes import Node, rewrite
from kerngen.graph.rules import sign
from kerngen.graph.shapes import factors


def proportion(a: Node, b: Node) -> Node | None:
    """a/b, if that stays the same along a step."""
    if a is b or a is -b:
        return a.graph.node(1 if a is b else -1)
    ratio = ratio_of(a, b)
    return None if ratio is None or ratio.varies else ratio


def with_signs(roots: Sequence[Node]) -> list[Node]:
    """x/|x| as the sign of x. The quotient has no value at 0, which is where a relay or a friction comes to rest."""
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
