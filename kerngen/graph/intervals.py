"""Interval arithmetic: the rules by which each operation's range follows from its operands'.

A range is (least, greatest), and one node twice if it is a point. NaN in it means that nothing is known. A
condition's range is (surely true, possibly true). Rounding is ignored: users of these bounds allow for it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

# The graph folds constants by the table of operations, so these rules cannot import the graph's Node.
Node = Any
Range = tuple[Node, Node]
Rule = Callable[..., Range]

# Where the gamma function is least, among positive numbers.
_GAMMA_TROUGH = 1.4616321449683623


def _at(f: Node, *operands: Node) -> Node:
    return f.graph.remake(f, [f.graph.node(operand) for operand in operands])


def _least(*values: Node) -> Node:
    return functools.reduce(lambda a, b: a.call("min", b), dict.fromkeys(values))


def _greatest(*values: Node) -> Node:
    return functools.reduce(lambda a, b: a.call("max", b), dict.fromkeys(values))


def _hull(*values: Node) -> Range:
    return _least(*values), _greatest(*values)


def _unless(unbounded: Node, bounds: Range) -> Range:
    return unbounded.select(-math.inf, bounds[0]), unbounded.select(math.inf, bounds[1])


def _within(x: Range, low: float, high: float) -> Range:
    """The part of x in a function's domain."""
    if low > -math.inf:
        x = x[0].call("max", low), x[1].call("max", low)
    return (x[0].call("min", high), x[1].call("min", high)) if high < math.inf else x


def _holds_zero(x: Range) -> Node:
    return (x[0] <= 0) & (x[1] >= 0)


def magnitude(x: Range) -> Range:
    return x[0].call("max", -x[1]).call("max", 0), (-x[0]).call("max", x[1])


def rising(low: float = -math.inf, high: float = math.inf) -> Rule:
    """For a function that never falls, on the domain from `low` to `high`."""

    def rule(f: Node, x: Range) -> Range:
        x = _within(x, low, high)
        return _at(f, x[0]), _at(f, x[1])

    return rule


def falling(low: float = -math.inf, high: float = math.inf) -> Rule:
    return lambda f, x: rising(low, high)(f, x)[::-1]


def rising_in_all(f: Node, *operands: Range) -> Range:
    return _at(f, *(x[0] for x in operands)), _at(f, *(x[1] for x in operands))


def rising_outwards(f: Node, *operands: Range) -> Range:
    """For a function that rises with each operand's distance from 0."""
    return rising_in_all(f, *map(magnitude, operands))


def difference(f: Node, a: Range, b: Range) -> Range:
    return a[0] - b[1], a[1] - b[0]


def _corners(f: Node, a: Range, b: Range) -> Range:
    return _hull(*(_at(f, x, y) for x in a for y in b))


def product(f: Node, a: Range, b: Range) -> Range:
    if f.args[0] is f.args[1]:
        return rising_outwards(f, a, b)
    # The graph keeps constant factors positive.
    scales = any(low.op == "const" and low is high and low.detail > 0 for low, high in (a, b))
    return rising_in_all(f, a, b) if scales else _corners(f, a, b)


def quotient(f: Node, a: Range, b: Range) -> Range:
    if b[0] is b[1]:
        return rising_in_all(f, a, b) if b[0].op == "const" and b[0].detail > 0 else _corners(f, a, b)
    return _unless(_holds_zero(b), _corners(f, a, b))


def power(f: Node, x: Range) -> Range:
    if f.detail.denominator == 2:
        return (rising(0) if f.detail > 0 else falling(0))(f, x)
    bounds = rising_in_all(f, x) if f.detail % 2 else rising_outwards(f, x)
    return bounds if f.detail > 0 else _unless(_holds_zero(x), bounds[::-1])


def general_power(f: Node, a: Range, b: Range) -> Range:
    """A negative base has a power only if the exponent is whole, and NaN stays out of the range otherwise."""
    if b[0] is not b[1]:
        return _corners(f, _within(a, 0, math.inf), b)
    whole = b[0].eq(b[0].call("floor"))
    a = whole.select(a[0], a[0].call("max", 0)), whole.select(a[1], a[1].call("max", 0))
    through_zero = (a[0] < 0) & (a[1] > 0)
    least, greatest = _corners(f, a, b)
    return _unless(through_zero & (b[0] < 0), (through_zero.select(least.call("min", 0), least), greatest))


def _passes(x: Range, point: float, period: float) -> Node:
    return ((x[1] - point) / period).call("floor") > ((x[0] - point) / period).call("floor")


def wave(crest: float, period: float, height: float = 1) -> Rule:
    """For a function that swings between -height and height, with a trough half a period from each crest."""

    def rule(f: Node, x: Range) -> Range:
        least, greatest = _hull(_at(f, x[0]), _at(f, x[1]))
        return (
            _passes(x, crest + period / 2, period).select(-height, least),
            _passes(x, crest, period).select(height, greatest),
        )

    return rule


def tangent(f: Node, x: Range) -> Range:
    return _unless(_passes(x, math.pi / 2, math.pi), rising_in_all(f, x))


def gamma(f: Node, x: Range) -> Range:
    trough = x[0].call("max", _GAMMA_TROUGH).call("min", x[1])
    return _unless(x[0] <= 0, (_at(f, trough), _greatest(_at(f, x[0]), _at(f, x[1]))))


def angle(f: Node, y: Range, x: Range) -> Range:
    return _unless(_holds_zero(y) & (x[0] <= 0), _corners(f, y, x))


def comparison(f: Node, a: Range, b: Range) -> Range:
    if f.args[0] is f.args[1]:  # A test for NaN.
        return _at(f, a[0], a[0]), _at(f, a[0], a[0])
    if f.op == "eq":
        return a[0].eq(b[1]) & a[1].eq(b[0]), (a[0] <= b[1]) & (b[0] <= a[1])
    return _at(f, a[1], b[0]), _at(f, a[0], b[1])


def choice(f: Node, condition: Range, a: Range, b: Range) -> Range:
    surely, possibly = condition
    if surely is possibly:
        return surely.select(a[0], b[0]), surely.select(a[1], b[1])
    either = _least(a[0], b[0]), _greatest(a[1], b[1])
    least, greatest = (surely.select(a[k], possibly.select(either[k], b[k])) for k in (0, 1))
    return least, greatest


def entry(f: Node, *indices: Range) -> Range:
    """Of a table's data, which is known only where the indices do not change."""
    changes = functools.reduce(lambda a, b: a | b, (index[0] < index[1] for index in indices))
    return _unless(changes, (_at(f, *(index[0] for index in indices)),) * 2)
