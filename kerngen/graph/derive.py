"""Sparse forward differentiation of the graph. Derivatives hold almost everywhere."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import TypeVar

from kerngen.graph.convert import sign
from kerngen.graph.nodes import CONDITIONS, DATA, Node, ordered

Direction = TypeVar("Direction", bound=Hashable)
_HALF = Fraction(1, 2)
_FLAT = CONDITIONS | DATA | {"floor"}
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    result = x.graph.zero
    for coefficient in reversed(coefficients):
        result = result * x + coefficient
    return result


def _bernoulli_slope(x: Node, value: Node) -> Node:
    series = [b / math.factorial(2 * k + 1) for k, b in enumerate(_BERNOULLI_NUMBERS)]
    return (abs(x) < 0.5).select(x * _polynomial(x * x, series) - 0.5, value * ((1 - value - x) / x))


def _digamma(x: Node) -> Node:
    """By reflection, ten steps of the recurrence, and the asymptotic series."""
    reflected = x < 0
    z = reflected.select(1 - x, x)
    far = z + 10
    series = _polynomial(1 / (far * far), [0, *(b / (2 * k + 2) for k, b in enumerate(_BERNOULLI_NUMBERS))])
    value = far.call("log") - 0.5 / far - series - x.graph.total(1 / (z + k) for k in range(10))
    return reflected.select(value - math.pi / (math.pi * (x - x.call("floor"))).call("tan"), value)


# The derivative of f(x), from x and the value f.
_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "plus_zero": lambda x, f: x.graph.one,
    "exp": lambda x, f: f,
    "expm1": lambda x, f: x.call("exp"),
    "exp2": lambda x, f: f * math.log(2),
    "sin": lambda x, f: x.call("cos"),
    "cos": lambda x, f: -x.call("sin"),
    "tan": lambda x, f: 1 + f * f,
    "sinh": lambda x, f: x.call("cosh"),
    "cosh": lambda x, f: x.call("sinh"),
    "tanh": lambda x, f: (1 - f) * (1 + f),
    "atan": lambda x, f: 1 / (1 + x * x),
    "asinh": lambda x, f: 1 / x.call("hypot", 1),
    "erf": lambda x, f: (-x * x).call("exp") * (2 / math.sqrt(math.pi)),
    "erfc": lambda x, f: (-x * x).call("exp") * (-2 / math.sqrt(math.pi)),
    "tgamma": lambda x, f: f * _digamma(x),
    "lgamma": lambda x, f: _digamma(x),
    "abs": lambda x, f: sign(x),
    "logistic": lambda x, f: f * (-x).call("logistic"),
    "bernoulli": _bernoulli_slope,
}
# These are infinite somewhere, where a zero tangent must still give zero.
_STEEP_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "log": lambda x, f: 1 / x,
    "log2": lambda x, f: (1 / math.log(2)) / x,
    "log10": lambda x, f: (1 / math.log(10)) / x,
    "log1p": lambda x, f: 1 / (1 + x),
    "cbrt": lambda x, f: (1 / 3) / (f * f),
    "asin": lambda x, f: 1 / ((1 - x) * (1 + x)) ** _HALF,
    "acos": lambda x, f: -1 / ((1 - x) * (1 + x)) ** _HALF,
    "acosh": lambda x, f: 1 / ((x - 1) * (x + 1)) ** _HALF,
    "atanh": lambda x, f: 1 / ((1 - x) * (1 + x)),
}


def _guards_singularity(node: Node) -> bool:
    """Whether this is Piecewise((limit, Eq(x, 0)), (f, True)) around an f that needs no guard."""
    condition, limit, rest = node.args
    return condition.op == "eq" and not limit.varies and any(n.op == "bernoulli" for n in ordered([rest]))


def _tangent(node: Node, d: Sequence[Node]) -> Node:
    """The tangent of `node`, from those of its operands."""
    op, (a, *rest) = node.op, node.args
    if op in _SLOPES:
        return _SLOPES[op](a, node) * d[0]
    if op in _STEEP_SLOPES:
        return _STEEP_SLOPES[op](a, node).weak(d[0])
    if op in ("add", "sub", "neg"):
        return d[0] + d[1] if op == "add" else d[0] - d[1] if op == "sub" else -d[0]
    if op == "power":
        slope: Node = float(node.detail) * a ** (node.detail - 1)
        return slope * d[0] if node.detail >= 1 else slope.weak(d[0])
    b = rest[0]
    match op:
        case "mul":
            return d[0] * b + a * d[1]
        case "div":
            return (d[0] - node * d[1]) / b
        case "weak":
            return d[0].weak(b) + a.weak(d[1])
        case "pow":
            return a.call("pow", b - 1).weak(b * d[0]) + a.call("log").weak(node).weak(d[1])
        case "atan2":
            return (1 / (a * a + b * b)).weak(b * d[0] - a * d[1])
        case "hypot":
            return (1 / node).weak(a * d[0] + b * d[1])
        case "min" | "max":
            return (a < b if op == "min" else a > b).select(d[0], d[1])
        case "remainder":
            return d[0] - rest[1] * d[1]
    assert op == "select", op
    condition = a
    if _guards_singularity(node):
        condition = a & ~(abs(b - rest[1]) <= abs(b) * 1e-5)
    return condition.select(d[1], d[2])


def tangents(
    roots: Sequence[Node], seed: Callable[[Node], Mapping[Direction, Node] | None]
) -> list[Mapping[Direction, Node]]:
    """For each root, its nonzero derivative in each direction. `seed` gives those of inputs and data."""
    found: dict[Node, Mapping[Direction, Node]] = {}
    for node in ordered(roots):
        if node.op in _FLAT or not node.args:
            found[node] = (seed(node) if node.depends else None) or {}
            continue
        zero = node.graph.zero
        directions = dict.fromkeys(key for arg in node.args for key in found[arg])
        pairs = (
            (key, _tangent(node, [found[arg].get(key, zero) for arg in node.args])) for key in directions
        )
        found[node] = {key: tangent for key, tangent in pairs if tangent is not zero}
    return [found[root] for root in roots]


def finite_or_zero(slope: Node) -> Node:
    """0 where a root or logarithm makes `slope` infinite. An infinite pivot would freeze its state unnoticed."""
    singular = any(
        node.varies
        and (node.op in (*_STEEP_SLOPES, "pow", "weak") or (node.op == "power" and node.detail < 1))
        for node in ordered([slope])
    )
    return (
        slope.graph.make("lt", abs(slope), math.inf, detail="smooth").select(slope, 0) if singular else slope
    )


def along(roots: Sequence[Node], motion: Mapping[Node, Node]) -> list[Node]:
    """The derivative of each root while each input moves as `motion` says."""
    found = tangents(roots, lambda node: {0: motion[node]} if node in motion else None)
    return [tangent.get(0, root.graph.zero) for root, tangent in zip(roots, found, strict=True)]


def rounding_scale(roots: Sequence[Node]) -> list[Node]:
    """For each root, a first-order bound on its rounding error in units of epsilon."""
    scales: dict[Node, Node] = {}
    for node in ordered(roots):
        graph = node.graph
        if node.op in _FLAT or not node.varies:
            scales[node] = graph.zero
        elif node.op == "select":
            scales[node] = node.args[0].select(scales[node.args[1]], scales[node.args[2]])
        elif node.op == "neg":
            scales[node] = scales[node.args[0]]
        else:
            alone = (
                [scales[a] if k == j else graph.zero for j, a in enumerate(node.args)]
                for k in range(len(node.args))
            )
            scales[node] = abs(node) + graph.total(abs(_tangent(node, d)) for d in alone)
    return [scales[root] for root in roots]


def reach(roots: Sequence[Node], radii: Mapping[Node, Node]) -> list[Node]:
    """For each root, a bound on how far it moves while each input moves within its radius. May be infinite."""
    found: dict[Node, Node] = {}
    for node in ordered(roots, stop=lambda node: not node.varies):
        if not node.varies or not node.args:
            found[node] = radii.get(node, node.graph.zero)
        else:
            found[node] = _radius(node, [found[arg] for arg in node.args])
    return [found[root] for root in roots]


def _radius(node: Node, r: Sequence[Node]) -> Node:
    a, b = node.args[0], node.args[-1]
    match node.op:
        case (
            "add"
            | "sub"
            | "neg"
            | "abs"
            | "sin"
            | "cos"
            | "tanh"
            | "atan"
            | "min"
            | "max"
            | "hypot"
            | "logistic"
        ):
            return node.graph.total(r)
        case "mul":
            return (abs(a) + r[0]) * r[1] + abs(b) * r[0]
        case "div":
            return (abs(b) > r[1]).select((r[0] + abs(node) * r[1]) / (abs(b) - r[1]), math.inf)
        case "power" if node.detail >= 1:
            return float(node.detail) * (abs(a) + r[0]) ** Fraction(node.detail - 1) * r[0]
        case "power" if node.detail == _HALF:
            return (a > r[0]).select(r[0] / node, math.inf)
        case "exp":
            return node * r[0].call("expm1")
        case "select" if not a.varies:
            return a.select(r[1], r[2])
    return node.graph.node(math.inf)
