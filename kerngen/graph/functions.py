"""SymPy's functions that are no single operation of the graph, by their names in model/functions.py."""

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction

from kerngen.graph.composites import COMPOSITES
from kerngen.graph.growth import logarithm
from kerngen.graph.nodes import CONDITIONS, Node, ordered
from kerngen.graph.rules import sign

# These never take real numbers to complex ones.
_REAL_OPERATIONS = frozenset(
    "input element entry cell add sub mul div neg plus_zero abs min max floor select lt le eq and or not truth "
    "exp expm1 sin cos tan atan atan2 sinh cosh tanh logistic bernoulli".split()
)


def _heaviside(x: Node, at_zero: Node) -> Node:
    return (x > 0).select(1, (x < 0).select(0, x.eq(0).select(at_zero, math.nan)))


def _modulo(a: Node, b: Node) -> Node:
    return a.call("remainder", b, (a / b).call("floor"))


def as_condition(node: Node) -> Node:
    return node if node.op in CONDITIONS else ~node.eq(0)


def _extreme(op: str, *values: Node) -> Node:
    # What varies goes first: at a tie, the derivative is that of the second operand.
    return functools.reduce(lambda a, b: a.call(op, b), sorted(values, key=lambda node: -node.depends))


def _is_real(node: Node) -> bool:
    """Whether it is real if its operands are."""
    if node.op == "const":
        return not math.isnan(node.detail)
    return node.op in _REAL_OPERATIONS or (node.op == "power" and node.detail.denominator == 1)


def _imaginary_part(x: Node) -> Node:
    """0, or NaN where x is: that stands for a complex number too, such as (-4)**0.5."""
    return x.graph.zero if all(map(_is_real, ordered([x]))) else x - x


def _reciprocal_of(function: str) -> Callable[[Node], Node]:
    return lambda x: 1 / x.call(function)


def without_negative_zero(x: Node) -> Node:
    """Pulling signs outwards can turn 0 into -0, which would pick the other side of a pole or a branch cut."""
    return x.call("plus_zero")


RULES: dict[str, Callable[..., Node]] = {
    "cot": _reciprocal_of("tan"),
    "sec": _reciprocal_of("cos"),
    "csc": _reciprocal_of("sin"),
    "coth": _reciprocal_of("tanh"),
    "acot": lambda x: x.graph.make("div", 1, without_negative_zero(x)).call("atan"),
    **COMPOSITES,
    "atan2": lambda y, x: without_negative_zero(y).call("atan2", without_negative_zero(x)),
    "log": lambda x, base=None: logarithm(x) if base is None else logarithm(x) / base.call("log"),
    "gamma": lambda x: x.call("tgamma"),
    "loggamma": lambda x: (x < 0).select(math.nan, x.call("lgamma")),
    "Sqrt": lambda x: x ** Fraction(1, 2),
    "Cbrt": lambda x: x.call("cbrt"),
    "fma": lambda a, b, c: a * b + c,
    "Abs": abs,
    "sign": sign,
    "ceiling": lambda x: -(-x).call("floor"),
    "frac": lambda x: _modulo(x, x.graph.one),
    "Mod": _modulo,
    "Heaviside": _heaviside,
    "Min": functools.partial(_extreme, "min"),
    "Max": functools.partial(_extreme, "max"),
    "re": lambda x: x,
    "im": _imaginary_part,
    "arg": lambda x: (x > 0).select(0, (x < 0).select(math.pi, math.nan)),
    "conjugate": lambda x: x,
    "UnevaluatedExpr": lambda x: x,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": Node.eq,
    "Unequality": lambda a, b: ~a.eq(b),
}
# These have a pole at 0, where the sign of the zero decides the sign of the infinity.
ODD_POLES = frozenset({"cot", "csc", "coth", "csch", "acsch", "gamma"})
LOGIC: dict[str, Callable[..., Node]] = {
    "And": lambda *terms: functools.reduce(operator.and_, terms),
    "Or": lambda *terms: functools.reduce(operator.or_, terms),
    "Not": operator.invert,
    "Xor": lambda *terms: functools.reduce(lambda a, b: (a & ~b) | (~a & b), terms),
    "Implies": lambda a, b: ~a | b,
    "Equivalent": lambda *terms: LOGIC["And"](*terms) | ~LOGIC["Or"](*terms),
    "ITE": lambda condition, a, b: (condition & a) | (~condition & b),
}
