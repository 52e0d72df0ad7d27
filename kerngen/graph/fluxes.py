"""Sums each reversible reaction's two directions first.

Near equilibrium they almost cancel. Their difference is then exact and the same in every equation, whereas
adding a third, small term in between rounds it away, and rounding then breaks the network's conservation laws.
"""

from collections.abc import Sequence

from kerngen.graph.nodes import Node

_MOST_TERMS = 10_000  # Shared sums can unfold to exponentially many.


def signed_terms(root: Node) -> list[tuple[int, Node]]:
    """The signs and terms of a sum. An offset such as x - 1e6 stays whole."""
    terms: list[tuple[int, Node]] = []
    stack = [(1, root)]
    while stack:
        sign, node = stack.pop()
        if node.op == "neg":
            stack.append((-sign, node.args[0]))
        elif node.op in ("add", "sub") and all(arg.varies for arg in node.args) and len(terms) < _MOST_TERMS:
            stack += [(sign if node.op == "add" else -sign, node.args[1]), (sign, node.args[0])]
        else:
            terms.append((sign, node))
    return terms


def pair_fluxes(equations: Sequence[Node]) -> list[Node]:
    """Two products are a pair if they occur in the same equations, at least two, with opposite signs."""
    sums = [signed_terms(equation) for equation in equations]
    places: dict[Node, list[tuple[int, int]]] = {}
    for row, terms in enumerate(sums):
        for sign, node in terms:
            if node.op == "mul":
                places.setdefault(node, []).append((row, sign))
    single: dict[tuple[tuple[int, int], ...], Node] = {}
    net: dict[Node, Node] = {}
    for node, where in places.items():
        partner = single.pop(tuple((row, -sign) for row, sign in where), None)
        if partner is not None:
            net[partner], net[node] = partner - node, node.graph.zero
        elif where[0][0] != where[-1][0]:
            single[tuple(where)] = node
    return [
        equation.graph.total(net.get(node, node) * sign for sign, node in terms)
        if any(node in net for _, node in terms)
        else equation
        for equation, terms in zip(equations, sums, strict=True)
    ]
