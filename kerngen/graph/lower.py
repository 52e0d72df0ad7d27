"""From the graph's own operations to those of C, with reciprocals shared and multiply-adds fused."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kerngen.graph.nodes import COMPARISONS, Node, ordered, rewrite, unsigned
from kerngen.graph.operations import OPERATIONS


def _expand(node: Node, args: list[Node]) -> Node | None:
    lower = OPERATIONS[node.op].lower if args else None
    return lower(node, *args) if lower else None


def exact_nodes(roots: Sequence[Node]) -> set[Node]:
    """The nodes to compute just as written, because a jump or the edge of a domain depends on their last bit."""
    order = ordered(roots)
    jumps = [
        node
        for node in order
        if node.op in COMPARISONS | {"floor", "fmod", "call"} and node.detail != "smooth"
    ]
    exact = set(ordered(arg for node in jumps for arg in node.args))
    for node in order:
        if node.op in ("sqrt", "pow", "log", "acos", "asin"):
            argument = unsigned(node.args[0])
            if argument.op in ("sub", "div"):
                exact.add(argument)
    return exact


def expand(roots: Sequence[Node]) -> list[Node]:
    """`roots` in operations that C has."""
    return rewrite(roots, _expand)


def share_reciprocals(roots: Sequence[Node]) -> list[Node]:
    """Multiply by 1/b where b is fixed, or divides several things. Costs at most one more rounding."""
    exact = exact_nodes(roots)
    uses = Counter(node.args[1] for node in ordered(roots) if node.op == "div")

    def rule(node: Node, args: list[Node]) -> Node | None:
        if node.op != "div" or node in exact or not node.varies:
            return None
        divisor = node.args[1]
        if divisor.op == "const":
            return args[0] * (1 / divisor) if 1e-30 < abs(divisor.detail) < 1e30 else None
        return args[0] * (1 / args[1]) if uses[divisor] > 1 or not divisor.varies else None

    return rewrite(roots, rule)


def fuse(roots: Sequence[Node], kept: Iterable[Node] = ()) -> list[Node]:
    """Turn a b + c into one fma wherever nothing else needs the product. Compilers are told not to.

    The sums that are `kept` feed a jump elsewhere.
    """
    exact = exact_nodes(roots).union(kept)
    uses = Counter([*roots, *(arg for node in ordered(roots) for arg in node.args)])

    def rule(node: Node, args: list[Node]) -> Node | None:
        if not node.args:
            return None
        if node.op in ("add", "sub") and node not in exact:
            for side in (1, 0):
                if node.args[side].op == "mul" and args[side].op == "mul" and uses[node.args[side]] == 1:
                    (a, b), c = args[side].args, args[1 - side]
                    if node.op == "sub":
                        b, c = (-b, c) if side else (b, -c)
                    return node.graph.make("fma", a, b, c)
        if node.op == "neg" and uses[node.args[0]] == 1:
            return _negated(args[0])
        return node.graph.make(node.op, *args, detail=node.detail)

    return rewrite(roots, rule)


def _negated(node: Node) -> Node:
    """With the sign moved inside, where it costs no instruction."""
    match node.op, node.args:
        case "fma", (a, b, c):
            return node.graph.make("fma", a, -b, -c)
        case "sub", (a, b):
            return node.graph.make("sub", b, a)
    return -node
