"""Linear conservation laws, found exactly: weighted sums of the equations in which every term cancels."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TypeVar

from kerngen.graph.nodes import Node, ordered

Product = frozenset[tuple[Node, int]]  # Factors and their powers.
Terms = dict[Product, Fraction]
Laws = dict[int, dict[int, Fraction]]
Key = TypeVar("Key")

_MOST_TERMS = 64  # Of a product that is multiplied out.
_MOST_WORK = 2_000_000  # Dense equations of arbitrary decimals have fractions of ever more digits.
_ARITHMETIC = ("add", "sub", "neg", "mul", "div", "plus_zero")


def conservation_laws(equations: Mapping[int, Node]) -> Laws:
    """{pivot: {state: weight}}, where the pivot's state plus the weighted others is constant.

    No pivot is among any law's others. Pivots are the equations with the most terms, and so the most rounding.
    """
    expanded = _expand(equations)
    independent: dict[Product, tuple[int, Terms, dict[int, Fraction]]] = {}
    laws, work = Laws(), 0
    for row in sorted(expanded, key=lambda row: len(expanded[row])):
        terms, weights = dict(expanded[row]), {row: Fraction(1)}
        while known := [product for product in terms if product in independent]:
            product = min(known, key=lambda product: independent[product][0])
            _, other, made_of = independent[product]
            ratio = -terms[product] / other[product]
            work += (len(other) + len(made_of)) * (1 + ratio.denominator.bit_length() // 32)
            if work > _MOST_WORK:
                return laws
            terms, weights = _plus(terms, other, ratio), _plus(weights, made_of, ratio)
        if terms:
            independent[next(iter(terms))] = len(independent), terms, weights
        else:
            laws[row] = {state: weights[state] for state in sorted(weights) if state != row}
    return laws


def _expand(equations: Mapping[int, Node]) -> dict[int, Terms]:
    found: dict[Node, Terms] = {}
    for node in ordered(equations.values(), stop=lambda node: node.op not in _ARITHMETIC):
        found[node] = _terms(node, [found[arg] for arg in node.args if node.op in _ARITHMETIC])
    return {row: found[equation] for row, equation in equations.items()}


def _terms(node: Node, operands: list[Terms]) -> Terms:
    match node.op:
        case "const" if math.isfinite(node.detail):
            return {frozenset(): Fraction(node.detail)} if node.detail else {}
        case "plus_zero":
            return operands[0]
        case "neg":
            return _plus({}, operands[0], Fraction(-1))
        case "add" | "sub":
            return _plus(operands[0], operands[1], Fraction(1 if node.op == "add" else -1))
        case "mul" if len(operands[0]) * len(operands[1]) <= _MOST_TERMS:
            return _times(*operands)
        case "div":
            [(product, weight)] = (operands[1] if len(operands[1]) == 1 else _whole(node.args[1])).items()
            return _times(operands[0], {frozenset((n, -power) for n, power in product): 1 / weight})
    return _whole(node)


def _whole(node: Node) -> Terms:
    return {frozenset([(node, 1)]): Fraction(1)}


def _plus(a: dict[Key, Fraction], b: dict[Key, Fraction], ratio: Fraction) -> dict[Key, Fraction]:
    total = dict(a)
    for key, weight in b.items():
        total[key] = total.get(key, 0) + ratio * weight
        if not total[key]:
            del total[key]
    return total


def _times(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for first, weight in a.items():
        for second, other in b.items():
            powers = dict(first)
            powers |= {factor: powers.get(factor, 0) + power for factor, power in second}
            product = frozenset(item for item in powers.items() if item[1])
            total[product] = total.get(product, 0) + weight * other
    return {product: weight for product, weight in total.items() if weight}
