"""Derivatives where the chain rule gives 0 times infinity, and the true one is finite.

An operation gets a guard only if its operands' form allows that, so other models pay nothing.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kerngen.graph.nodes import Node, ordered, smooth
from kerngen.graph.operations import OPERATIONS
from kerngen.graph.shapes import linear_form

# The operations through which an infinite value or slope reaches the result.
_ARITHMETIC = frozenset({"add", "sub", "neg", "mul", "div", "power", "pow", "abs", "plus_zero", "weak"})
_EXPONENTIAL = frozenset({"exp", "expm1", "exp2", "sinh", "cosh", "tgamma"})
_LOGARITHMS = frozenset({"log", "log2", "log10", "log1p", "atanh"})
_ROOTS = frozenset({"cbrt", "asin", "acos", "acosh"})
# These level off, at least on one side, faster than any power.
_SATURATING = frozenset({"exp", "expm1", "exp2", "logistic", "tanh", "erf", "erfc"})
# In either precision, far short of overflow, and 1 is lost beside it.
HUGE = 1e18
_MOST_POLES = 8

# What a node can do: exceed the range of numbers, be infinite at a point, or have an infinite slope at one.
_OVERFLOWS, _DIVERGES, _STEEP = 1, 2, 4

TangentOf = Callable[[Node], Node]


@dataclass(frozen=True)
class _Pole:
    """An expression is about `factor / zero**order` where `zero` vanishes, if that order is positive."""

    zero: Node
    order: Node
    factor: Node


def grows_fast(node: Node) -> bool:
    """Whether arguments that models do meet can make the operation overflow."""
    if node.op == "pow":
        return node.args[1].op != "const" or node.args[1].detail > 2
    return node.op in _EXPONENTIAL or (node.op == "power" and node.detail > 2)


def may_be_steep(node: Node) -> bool:
    """Whether the operation can have an infinite slope at a finite value."""
    if node.op == "pow":
        return node.args[1].op != "const" or node.args[1].detail < 1
    return node.op in _ROOTS or (node.op == "power" and 0 < node.detail < 1)


def _may_vanish(divisor: Node, within: Node) -> bool:
    """A guard on parameters alone is free, but not one for every parameter that divides a state."""
    return divisor.varies or (bool(divisor.depends) and not within.varies)


def _slope_at_zero(order: Node) -> Node:
    """That of x**order."""
    slope: Node = smooth("lt", 1, order).select(0, smooth("eq", order, 1).select(1, math.inf))
    return slope


def _fade(tangent: Node, operand: Node, result: Node) -> Node:
    """0 where `operand` has driven `result` to nothing, and overflows in `tangent`."""
    return tangent.or_zero(smooth("lt", HUGE, abs(operand)) & smooth("lt", abs(result), 1 / HUGE))


class Limits:
    """Amends the tangents of nodes, which it must `visit` operands first."""

    def __init__(self, cusps: bool) -> None:
        self._cusps = cusps
        self._traits: dict[Node, int] = {}
        self._poles: dict[Node, list[_Pole]] = {}
        self._power_laws: dict[Node, list[tuple[Node, Node, Node]]] = {}

    def visit(self, node: Node) -> None:
        traits = 0
        if node.op in _ARITHMETIC:
            for arg in node.args:
                traits |= self._traits[arg]
        if node.op == "div":
            traits = self._traits[node.args[0]] | _DIVERGES * _may_vanish(node.args[1], node)
        elif node.op in ("select", "max"):
            traits = (self._traits[node.args[-2]] | self._traits[node.args[-1]]) & _OVERFLOWS
        elif node.op == "power" and node.detail > 1:
            traits &= ~_STEEP
        traits |= _OVERFLOWS * grows_fast(node) | _STEEP * (self._cusps and may_be_steep(node))
        self._traits[node] = traits | _DIVERGES * (node.op in _LOGARITHMS or node.op == "pow")

    def amend(self, node: Node, usual: Node, tangent_of: TangentOf) -> Node:
        """The tangent of `node`, which is `usual` wherever that is finite."""
        first, last = node.args[0], node.args[-1]
        traits = self._traits[first]
        if node.op == "div":
            return self._quotient(node, usual, tangent_of)
        if node.op == "mul" and (traits ^ self._traits[last]) & _STEEP:
            steep, other = (first, last) if traits & _STEEP else (last, first)
            return tangent_of(steep).weak(other) + steep * tangent_of(other)
        if node.op == "pow" and traits & _OVERFLOWS:
            return _fade(usual, first, node)
        if traits & (_OVERFLOWS | _DIVERGES if node.op in _SATURATING else _OVERFLOWS * (node.op == "atan")):
            return self._saturated(node, tangent_of)
        return usual

    def _saturated(self, node: Node, tangent_of: TangentOf) -> Node:
        slope, [operand] = OPERATIONS[node.op].slope, node.args
        assert slope is not None
        tangent = tangent_of(operand).weak(slope(operand, node))
        if node.op in ("exp", "expm1", "logistic"):
            if operand not in self._power_laws:
                self._power_laws[operand] = list(_power_laws(operand))
            for base, order, factor in self._power_laws[operand]:
                limit = factor.weak(_slope_at_zero(order).weak(tangent_of(base)))
                tangent = tangent if limit.equals(0) else smooth("eq", base, 0).select(limit, tangent)
        return tangent

    def _quotient(self, node: Node, usual: Node, tangent_of: TangentOf) -> Node:
        above, below = node.args
        tangent = _fade(usual, below, node) if self._traits[below] & _OVERFLOWS else usual
        poles = self._poles_of(below)
        if not poles:
            return tangent
        # A small move d off its poles leaves `below` at `residue`/d.
        reached: list[Node] = [smooth("eq", pole.zero, 0) & smooth("lt", 0, pole.order) for pole in poles]
        residue = node.graph.total(
            there.select(pole.factor / _slope_at_zero(pole.order).weak(tangent_of(pole.zero)), 0)
            for pole, there in zip(poles, reached, strict=True)
        )
        return functools.reduce(operator.or_, reached).select(above / residue, tangent)

    def _poles_of(self, root: Node) -> list[_Pole]:
        def settled(node: Node) -> bool:
            return node in self._poles or not self._traits[node] & _DIVERGES or node.op not in _ARITHMETIC

        for node in ordered([root], stop=settled):
            if not settled(node):
                found = list(self._own_poles(node))
                self._poles[node] = found if len(found) <= _MOST_POLES else []
        return [p for p in self._poles.get(root, []) if _may_vanish(p.zero, root)]

    def _own_poles(self, node: Node) -> Iterator[_Pole]:
        graph = node.graph
        for k, arg in enumerate(node.args[:1] if node.op in ("div", "pow") else node.args):
            for pole in self._poles.get(arg, []):
                rest = [graph.zero] * 2 if node.op in ("add", "sub") else list(node.args)
                rest[k], order = pole.factor, pole.order
                if node.op in ("power", "pow"):
                    order = order * (node.args[1] if node.op == "pow" else float(node.detail))
                yield _Pole(pole.zero, order, graph.remake(node, rest))
        if node.op == "div" and node.args[1].depends:
            yield _Pole(node.args[1], graph.one, node.args[0])
        elif node.op == "pow" and node.args[1].op != "const":
            yield _Pole(node.args[0], -node.args[1], graph.one)


def _power_laws(exponent: Node) -> Iterator[tuple[Node, Node, Node]]:
    """Each (s, n, c) such that a sigmoid of `exponent` leaves its level as c s**n, from s = 0."""
    for node in ordered([exponent], stop=lambda node: node.op not in _ARITHMETIC):
        if node.op == "log" and (form := linear_form(exponent, node)):
            way = smooth("lt", form[0], 0).select(-1, 1)
            yield node.args[0], abs(form[0]), way * (way * form[1]).call("exp")
