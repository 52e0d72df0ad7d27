"""The derivatives and lowerings that are too long to stand in the table of operations."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

# The graph folds constants by the table, so the table and its rules cannot import the graph's Node.
Node = Any

HALF = Fraction(1, 2)
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...


def _smooth(op: str, a: Node, b: Node) -> Node:
    """As `smooth` in nodes.py."""
    return (b if isinstance(a, int | float) else a).graph.make(op, a, b, detail="smooth")


# Derivatives


def sign(x: Node) -> Node:
    return (x > 0).select(1, (x < 0).select(-1, x.eq(0).select(0, math.nan)))


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    result = x.graph.zero
    for coefficient in reversed(coefficients):
        result = result * x + coefficient
    return result


def bernoulli_slope(x: Node, value: Node) -> Node:
    series = [b / math.factorial(2 * k + 1) for k, b in enumerate(_BERNOULLI_NUMBERS)]
    return (abs(x) < 0.5).select(x * polynomial(x * x, series) - 0.5, value * ((1 - value - x) / x))


def digamma(x: Node) -> Node:
    """By reflection, ten steps of the recurrence, and the asymptotic series."""
    reflected = x < 0
    z = reflected.select(1 - x, x)
    far = z + 10
    series = polynomial(1 / (far * far), [0, *(b / (2 * k + 2) for k, b in enumerate(_BERNOULLI_NUMBERS))])
    value = far.call("log") - 0.5 / far - series - x.graph.total(1 / (z + k) for k in range(10))
    return reflected.select(value - math.pi / (math.pi * (x - x.call("floor"))).call("tan"), value)


def power_tangent(f: Node, x: Node, dx: Node) -> Node:
    slope = float(f.detail) * x ** (f.detail - 1)
    return slope * dx if f.detail >= 1 else slope.weak(dx)


def pow_tangent(f: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    return a.call("pow", b - 1).weak(b * da) + a.call("log").weak(f).weak(db)


def extreme_tangent(f: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    """At a tie, the mean of both: ties.py says why."""
    first = _smooth("lt", a, b) if f.op == "min" else _smooth("lt", b, a)
    return da if da is db else first.select(da, _smooth("eq", a, b).select((da + db) * 0.5, db))


# Lowerings


def expand_power(base: Node, exponent: Fraction) -> Node:
    if exponent < 0:
        return 1 / expand_power(base, -exponent)
    if exponent.denominator == 2:
        return expand_power(base, exponent - HALF) * base.call("sqrt")
    if exponent < 2:
        return base if exponent else base.graph.one
    root = expand_power(base, Fraction(exponent // 2))
    return root * root * (base if exponent % 2 else 1)


def lower_logistic(f: Node, x: Node) -> Node:
    # This exponential cannot overflow, and is shared with the logistic function of -x.
    small = (-abs(x)).call("exp")
    return _smooth("lt", x, 0).select(small, 1) / (1 + small)


def lower_bernoulli(f: Node, x: Node) -> Node:
    return _smooth("eq", x, 0).select(1, x / x.call("expm1"))


def lower_weak(f: Node, factor: Node, tangent: Node) -> Node:
    return _smooth("eq", tangent, 0).select(0, factor * tangent)


def lower_or_zero(f: Node, x: Node, where: Node) -> Node:
    return (where & ~_smooth("lt", abs(x), math.inf)).select(0, x)


def lower_extreme(f: Node, a: Node, b: Node) -> Node:
    low, high = (a, b) if f.op == "min" else (b, a)
    if b.op == "const":
        return _smooth("lt", high, low).select(b, a)
    return (_smooth("lt", low, high) | ~_smooth("eq", a, a)).select(a, b)


def alternating(n: Node) -> Node:
    """(-1)**n."""
    return 1 - 2 * (n - 2 * (n * 0.5).call("floor"))


def lower_zigzag(f: Node, x: Node) -> Node:
    nearest = (x + 0.5).call("floor")
    return (x - nearest) * alternating(nearest)


def _interval(f: Node, x: Node) -> tuple[Node, Node, Node]:
    """The number, start and width of the interval on f's axis that is nearest to x."""
    axis = f.detail
    left = _between(axis.locate(x), 0, axis.size - 2)
    return left, axis.knot(left), axis.knot(left + 1) - axis.knot(left)


def _between(x: Node, low: float, high: float) -> Node:
    return (x < low).select(low, (x > high).select(high, x))


def lower_position(f: Node, x: Node) -> Node:
    left, start, width = _interval(f, x)
    return _between(left + (x - start) / width, -0.5, f.detail.size - 0.5)


def lower_density(f: Node, x: Node) -> Node:
    return 1 / _interval(f, x)[2]


def lower_remainder(f: Node, a: Node, b: Node, _: Node) -> Node:
    rest = a.call("fmod", b)
    return (((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))).select(rest + b, rest)


def call_tangent(f: Node, *both: Node) -> Node:
    arguments, tangents = both[: len(f.args)], both[len(f.args) :]
    return f.graph.total(
        f.detail.slope(k, arguments).weak(d) for k, d in enumerate(tangents) if not d.equals(0)
    )


def past_tangent(f: Node, time: Node, track: Node, dtime: Node, dtrack: Node) -> Node:
    """The tangent of a track is another track. Derivatives beyond the second count as 0."""
    graph, (delay, order) = f.graph, f.detail
    slope = graph.make("past", time, track, detail=(delay, order + 1)) if order < 2 else graph.zero
    return slope * dtime + (0 if dtrack.equals(0) else graph.make("past", time, dtrack, detail=f.detail))


def row_tangent(f: Node, *both: Node) -> Node:
    moves = both[len(f.args) :]
    return f.graph.zero if all(move is f.graph.zero for move in moves) else f.graph.make("row", *moves)
