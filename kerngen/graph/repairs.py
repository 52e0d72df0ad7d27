"""Rebuilds products whose usual spelling loses every digit somewhere.

SymPy turns exp(-(V + 40.0)/10) into 0.0183*exp(-V/10) as it is built, so the matching is on graphs and
accepts either shape.
"""

import math

from kerngen.graph.growth import cap_quotient, join_product, ratio_of
from kerngen.graph.nodes import Graph, Node, unsigned

# A factor further from 1 than exp(this) goes back into the exponent it came from.
FOLD_BEYOND = 16.0


def _scaled(node: Node) -> tuple[Node, Node] | None:
    """(a, c) if node is c a or a/c for a constant c, which the graph keeps positive."""
    if node.op not in ("mul", "div"):
        return None
    rest, constant = reversed(node.args) if node.op == "mul" else node.args
    return (rest, constant) if constant.op == "const" and 0 < constant.detail < math.inf else None


def _scaled_exponential(node: Node) -> tuple[float, Node] | None:
    """(c, u) if node is c exp(u)."""
    factor = 1.0
    while (found := _scaled(node)) is not None:
        factor *= found[1].detail if node.op == "mul" else 1 / found[1].detail
        node = found[0]
    return (factor, node.args[0]) if node.op == "exp" else None


def _shifted_exponential(node: Node) -> tuple[float, bool, Node] | None:
    """(c, plus, w) if node is c (exp(w) + 1) or, without plus, c (exp(w) - 1)."""
    sign, node = (-1, node.args[0]) if node.op == "neg" else (1, node)
    if node.op == "expm1":
        return sign, False, node.args[0]
    if node.op not in ("add", "sub") or node.args[1].op != "const":
        return None
    found, constant = _scaled_exponential(node.args[0]), node.args[1].detail
    if found is None or not 0 < constant < math.inf or not 0 < found[0] < math.inf:
        return None
    return sign * constant, node.op == "add", found[1] + (math.log(found[0]) - math.log(constant))


def _cancel(factors: list[Node], exponent: Node) -> Node | None:
    """Take from `factors` one that is a multiple of `exponent`, and give that multiple."""
    for position, factor in enumerate(factors):
        ratio = ratio_of(factor, exponent)
        if ratio is not None:
            del factors[position]
            return ratio
    return None


def repair_quotient(above: list[Node], below: list[Node]) -> None:
    """Rewrite prod(above)/prod(below), in place, with the logistic and Bernoulli functions where they fit."""
    join_product(above)
    cap_quotient(above, below)
    for side, opposite in ((below, above), (above, below)):
        for factor in list(side):
            found = _shifted_exponential(factor)
            if found is None or factor not in side:
                continue
            scale, plus, exponent = found
            if plus and side is below:
                side.remove(factor)
                opposite.append((-exponent).call("logistic") / scale)
            elif not plus and (ratio := _cancel(opposite, exponent)) is not None:
                side.remove(factor)
                opposite += [ratio / scale, exponent.call("bernoulli")]


def repair_sum(total: Node) -> Node:
    """exp(x) - 1 as expm1(x)."""
    found = _shifted_exponential(total)
    return found[0] * found[2].call("expm1") if found and not found[1] else total


def factored_total(terms: list[Node]) -> Node:
    """The sum, with a constant that scales every term taken out again.

    SymPy turns (x - y)/10 into x/10 - y/10, which rounds before it cancels.
    """
    graph, inner, scales = terms[0].graph, [], set()
    for term in terms:
        bare = unsigned(term)
        found = _scaled(bare)
        if found is None:
            return graph.total(terms)
        inner.append(found[0] if bare is term else -found[0])
        scales.add((bare.op, found[1]))
    if len(scales) > 1:
        return graph.total(terms)
    [(op, constant)] = scales
    return graph.scale(op, factored_total(inner), constant)


def sum_of(terms: list[Node], graph: Graph) -> Node:
    """What is fixed goes first, to be computed once; products go last, to be fused."""
    terms = sorted(terms, key=lambda n: (n.varies, unsigned(n).op == "mul"))
    return repair_sum(factored_total(terms) if terms else graph.zero)
