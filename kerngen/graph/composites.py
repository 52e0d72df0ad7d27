"""Functions that C lacks, in forms that keep their digits where the defining formula would lose them."""

import math
from collections.abc import Callable

from kerngen.graph.nodes import Node, magnitude, smooth
from kerngen.graph.rules import HALF, polynomial

# Below this, 1/x may overflow in float32, and 1 + x**2 is 1 in float64.
_TINY = 1e-30
# Beyond this, cosh and sinh are half of exp in float64.
_FAR = 40


def _clamp(x: Node, limit: float) -> Node:
    return smooth("max", smooth("min", x, limit), -limit)


def _over_hyperbolic(function: str) -> Callable[[Node], Node]:
    """1/cosh or 1/sinh, which go on decaying after those have overflowed."""
    return lambda x: (-magnitude(x - _clamp(x, _FAR))).call("exp") / _clamp(x, _FAR).call(function)


def _arc(x: Node, function: str) -> Node:
    """acos or asin of 1/x. Near 1 they would magnify that quotient's rounding, so the triangle's legs serve."""
    adjacent, opposite = _clamp(x, 1), ((x - 1) * (x + 1)).call("plus_zero") ** HALF
    near = opposite.call("atan2", adjacent) if function == "acos" else adjacent.call("atan2", opposite)
    return smooth("lt", magnitude(x), 2).select(near, (1 / x).call(function))


def _asech(x: Node) -> Node:
    usual = ((1 - x + ((1 - x) * (1 + x)) ** HALF) / x).call("log1p")
    return smooth("lt", x, _TINY).select(math.log(2) - x.call("log"), usual)


def _acsch(x: Node) -> Node:
    near_zero = (math.log(2) - magnitude(x).call("log")) * (x / magnitude(x))
    return smooth("lt", magnitude(x), _TINY).select(near_zero, (1 / x).call("asinh"))


def _sinc(x: Node) -> Node:
    """By its series near 0, where the quotient's derivative would cancel."""
    series = polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)])
    return smooth("lt", magnitude(x), 0.25).select(series, x.call("sin") / x)


def _factorial(x: Node) -> Node:
    """Gamma would magnify the rounding of x + 1 where that is large."""
    return smooth("lt", 1, x).select(x, 1) * smooth("lt", 1, x).select(x, x + 1).call("tgamma")


COMPOSITES: dict[str, Callable[[Node], Node]] = {
    "sech": _over_hyperbolic("cosh"),
    "csch": _over_hyperbolic("sinh"),
    "asec": lambda x: _arc(x, "acos"),
    "acsc": lambda x: _arc(x, "asin"),
    "acoth": lambda x: (2 / (magnitude(x) - 1)).call("log1p") * _clamp(x, 1) * 0.5,
    "asech": _asech,
    "acsch": _acsch,
    "sinc": _sinc,
    "exprel": lambda x: 1 / smooth("min", x, 1000).call("bernoulli"),
    "factorial": _factorial,
}
