"""The table of operations: one record holds all that is known about each.

A name goes into the checksum that orders operands, so renaming an operation changes the last bits of results.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from kerngen.graph import intervals, rules
from kerngen.graph.intervals import falling, rising, rising_in_all, rising_outwards, wave
from kerngen.graph.rules import HALF, Node


@dataclass(frozen=True)
class Operation:
    """One operation of the graph. In its rules, `f` is the operation's own node.

    Attributes:
        value: The result for Python floats. None for a look-up in the kernel's data, or a user's C.
        slope: ``(x, f)`` to the derivative, for a function of one operand.
        tangent: ``(f, *operands, *their tangents)`` to the tangent, for any other.
        flat: It is constant between jumps, and so has neither of those.
        steep: Its derivative is infinite somewhere, where a zero tangent must still give zero.
        bound: ``(f, *its operands' ranges)`` to its own range: see intervals.py.
        cost: About how many instructions it takes.
        c_name: The function of C's math library that computes it, from `arity` arguments.
        inlined: The cpu target has its own vector form of that function, in its templates.
        infix: The operator of C that computes it.
        lower: ``(f, *operands)`` to the same value in operations that need no lowering themselves.
    """

    name: str
    value: Callable[..., Any] | None
    _: KW_ONLY
    slope: Callable[[Node, Node], Node] | None = None
    tangent: Callable[..., Node] | None = None
    flat: bool = False
    steep: bool = False
    bound: intervals.Rule | None = None
    cost: int = 20
    c_name: str | None = None
    arity: int = 1
    inlined: bool = False
    infix: str | None = None
    lower: Callable[..., Node] | None = None

    def __post_init__(self) -> None:
        if (self.slope is not None) + (self.tangent is not None) + self.flat != 1:
            raise TypeError(f"The operation {self.name!r} needs exactly one of slope, tangent and flat.")


_ARITHMETIC = [
    Operation("add", np.add, tangent=lambda f, a, b, da, db: da + db, bound=rising_in_all, cost=1, infix="+"),
    Operation(
        "sub",
        np.subtract,
        tangent=lambda f, a, b, da, db: da - db,
        bound=intervals.difference,
        cost=1,
        infix="-",
    ),
    Operation(
        "mul",
        np.multiply,
        tangent=lambda f, a, b, da, db: da * b + a * db,
        bound=intervals.product,
        cost=1,
        infix="*",
    ),
    Operation(
        "div",
        np.divide,
        tangent=lambda f, a, b, da, db: (da - f * db) / b,
        bound=intervals.quotient,
        cost=1,
        infix="/",
    ),
    Operation("neg", np.negative, tangent=lambda f, x, dx: -dx, bound=falling(), cost=1),
    # x, but 0 for -0.
    Operation("plus_zero", lambda x: x + 0.0, slope=lambda x, f: x.graph.one, bound=rising(), cost=1),
]

# Only `select` turns a condition into a number.
_CONDITIONS = [
    Operation("lt", operator.lt, flat=True, bound=intervals.comparison, cost=1, infix="<"),
    Operation("le", operator.le, flat=True, bound=intervals.comparison, cost=1, infix="<="),
    Operation("eq", operator.eq, flat=True, bound=intervals.comparison, cost=1, infix="=="),
    Operation("and", lambda a, b: a and b, flat=True, bound=rising_in_all, cost=1, infix="&&"),
    Operation("or", lambda a, b: a or b, flat=True, bound=rising_in_all, cost=1, infix="||"),
    Operation("not", operator.not_, flat=True, bound=falling(), cost=1),
    Operation(
        "select",
        lambda condition, a, b: a if condition else b,
        tangent=lambda f, condition, a, b, _, da, db: condition.select(da, db),
        bound=intervals.choice,
        cost=1,
    ),
]

_LOOKUPS = [
    # An item of an indexed parameter.
    Operation("element", None, flat=True, cost=4),
    # A state at an earlier time: see past.py.
    Operation("past", None, tangent=rules.past_tangent, cost=30),
    # An item of a table's data.
    Operation("entry", None, flat=True, bound=intervals.entry, cost=4),
    # The interval of a table's axis, in `detail`, that holds a point.
    Operation("cell", None, flat=True, bound=rising(), lower=lambda f, x: f.detail.locate(x)),
    # That interval's number, plus how far along it the point is.
    Operation(
        "position",
        None,
        slope=lambda x, f: x.graph.make("density", x, detail=f.detail),
        bound=rising(),
        lower=rules.lower_position,
    ),
    # One over that interval's width, of which only the sign is bounded.
    Operation(
        "density",
        None,
        flat=True,
        bound=lambda f, x: (f.graph.zero, f.graph.node(1e30)),
        lower=rules.lower_density,
    ),
]

# See loops.py.
_LOOPS = [
    # The value of a long range's index, which does not fold.
    Operation("count", None, flat=True, cost=1),
    Operation("strip", None, flat=True, cost=0),
    Operation("row", None, tangent=rules.row_tangent, bound=rising_in_all, cost=0),
    Operation(
        "loop",
        None,
        tangent=lambda f, *both: f.detail.tangent(f.args, both[len(f.args) :]),
        bound=lambda f, *ranges: f.detail.bound(ranges),
        cost=0,
    ),
    Operation("larger", np.maximum, flat=True, cost=1),
]

_USERS = [
    # Of the C function in `detail`: see calls.py.
    Operation("call", None, tangent=rules.call_tangent, steep=True, cost=40),
    # A derivative that such a function lacks. `detail` names the function and the argument.
    Operation("no_slope", None, tangent=lambda f, *both: f * f.graph.total(both[len(f.args) :])),
]

_C_FUNCTIONS = [
    Operation(
        "fma",
        lambda a, b, c: a * b + c,
        tangent=lambda f, a, b, c, da, db, dc: da * b + a * db + dc,
        cost=1,
        c_name="fma",
        arity=3,
        inlined=True,
    ),
    Operation(
        "abs",
        np.abs,
        slope=lambda x, f: rules.sign(x),
        bound=lambda f, x: intervals.magnitude(x),
        cost=1,
        c_name="fabs",
        inlined=True,
    ),
    Operation(
        "sqrt",
        np.sqrt,
        slope=lambda x, f: 0.5 / f,
        bound=rising(0),
        steep=True,
        cost=1,
        c_name="sqrt",
        inlined=True,
    ),
    Operation("floor", np.floor, flat=True, bound=rising(), cost=4, c_name="floor", inlined=True),
    Operation(
        "exp",
        np.exp,
        slope=lambda x, f: f,
        bound=rising(),
        c_name="exp",
        inlined=True,
    ),
    Operation(
        "expm1", np.expm1, slope=lambda x, f: x.call("exp"), bound=rising(), c_name="expm1", inlined=True
    ),
    Operation("exp2", np.exp2, slope=lambda x, f: f * math.log(2), bound=rising(), c_name="exp2"),
    Operation(
        "log", np.log, slope=lambda x, f: 1 / x, bound=rising(0), steep=True, c_name="log", inlined=True
    ),
    Operation(
        "log2", np.log2, slope=lambda x, f: (1 / math.log(2)) / x, bound=rising(0), steep=True, c_name="log2"
    ),
    Operation(
        "log10",
        np.log10,
        slope=lambda x, f: (1 / math.log(10)) / x,
        bound=rising(0),
        steep=True,
        c_name="log10",
    ),
    Operation(
        "log1p", np.log1p, slope=lambda x, f: 1 / (1 + x), bound=rising(-1), steep=True, c_name="log1p"
    ),
    Operation(
        "sin",
        np.sin,
        slope=lambda x, f: x.call("cos"),
        bound=wave(math.pi / 2, math.tau),
        c_name="sin",
        inlined=True,
    ),
    Operation(
        "cos", np.cos, slope=lambda x, f: -x.call("sin"), bound=wave(0, math.tau), c_name="cos", inlined=True
    ),
    Operation("tan", np.tan, slope=lambda x, f: 1 + f * f, bound=intervals.tangent, c_name="tan"),
    Operation(
        "asin",
        np.arcsin,
        slope=lambda x, f: 1 / ((1 - x) * (1 + x)) ** HALF,
        bound=rising(-1, 1),
        steep=True,
        c_name="asin",
    ),
    Operation(
        "acos",
        np.arccos,
        slope=lambda x, f: -1 / ((1 - x) * (1 + x)) ** HALF,
        bound=falling(-1, 1),
        steep=True,
        c_name="acos",
    ),
    Operation("atan", np.arctan, slope=lambda x, f: 1 / (1 + x * x), bound=rising(), c_name="atan"),
    Operation("sinh", np.sinh, slope=lambda x, f: x.call("cosh"), bound=rising(), c_name="sinh"),
    Operation("cosh", np.cosh, slope=lambda x, f: x.call("sinh"), bound=rising_outwards, c_name="cosh"),
    Operation(
        "tanh",
        np.tanh,
        slope=lambda x, f: (1 - f) * (1 + f),
        bound=rising(),
        c_name="tanh",
        inlined=True,
    ),
    Operation("asinh", np.arcsinh, slope=lambda x, f: 1 / x.call("hypot", 1), bound=rising(), c_name="asinh"),
    Operation(
        "acosh",
        np.arccosh,
        slope=lambda x, f: 1 / ((x - 1) * (x + 1)) ** HALF,
        bound=rising(1),
        steep=True,
        c_name="acosh",
    ),
    Operation(
        "atanh",
        np.arctanh,
        slope=lambda x, f: 1 / ((1 - x) * (1 + x)),
        bound=rising(-1, 1),
        steep=True,
        c_name="atanh",
    ),
    Operation(
        "cbrt", np.cbrt, slope=lambda x, f: (1 / 3) / (f * f), bound=rising(), steep=True, c_name="cbrt"
    ),
    Operation(
        "erf",
        math.erf,
        slope=lambda x, f: (-x * x).call("exp") * (2 / math.sqrt(math.pi)),
        bound=rising(),
        c_name="erf",
    ),
    Operation(
        "erfc",
        math.erfc,
        slope=lambda x, f: (-x * x).call("exp") * (-2 / math.sqrt(math.pi)),
        bound=falling(),
        c_name="erfc",
    ),
    Operation(
        "tgamma", math.gamma, slope=lambda x, f: f * rules.digamma(x), bound=intervals.gamma, c_name="tgamma"
    ),
    Operation(
        "lgamma", math.lgamma, slope=lambda x, f: rules.digamma(x), bound=intervals.gamma, c_name="lgamma"
    ),
    Operation(
        "pow",
        np.power,
        tangent=rules.pow_tangent,
        bound=intervals.general_power,
        steep=True,
        c_name="pow",
        arity=2,
    ),
    Operation(
        "atan2",
        np.arctan2,
        tangent=lambda f, a, b, da, db: (1 / (a * a + b * b)).weak(b * da - a * db),
        bound=intervals.angle,
        c_name="atan2",
        arity=2,
    ),
    Operation(
        "hypot",
        np.hypot,
        tangent=lambda f, a, b, da, db: (1 / f).weak(a * da + b * db),
        bound=rising_outwards,
        c_name="hypot",
        arity=2,
    ),
    Operation("fmod", np.fmod, tangent=lambda f, a, b, da, db: da - (a - f) / b * db, c_name="fmod", arity=2),
]

_LOWERED = [
    # To the whole or half-whole exponent in `detail`. It is steep only where that is below 1.
    Operation(
        "power",
        np.power,
        tangent=rules.power_tangent,
        bound=intervals.power,
        steep=True,
        lower=lambda f, x: rules.expand_power(x, f.detail),
    ),
    # Unlike C's fmin and fmax, these are NaN if either operand is.
    Operation(
        "min",
        np.minimum,
        tangent=rules.extreme_tangent,
        bound=rising_in_all,
        lower=rules.lower_extreme,
    ),
    Operation(
        "max",
        np.maximum,
        tangent=rules.extreme_tangent,
        bound=rising_in_all,
        lower=rules.lower_extreme,
    ),
    # The floored modulo a - n b, given n = floor(a/b).
    Operation(
        "remainder",
        lambda a, b, n: np.mod(a, b),
        tangent=lambda f, a, b, n, da, db, dn: da - n * db,
        lower=rules.lower_remainder,
    ),
    # The distance to the nearest whole number, negative where the floor is odd.
    Operation(
        "zigzag",
        lambda x: np.arcsin(np.sin(np.pi * x)) / np.pi,
        slope=lambda x, f: rules.alternating((x + 0.5).call("floor")),
        bound=wave(0.5, 2, height=0.5),
        lower=rules.lower_zigzag,
    ),
    Operation(
        "logistic",
        lambda x: 1 / (1 + np.exp(-x)),
        slope=lambda x, f: f * (-x).call("logistic"),
        bound=rising(),
        lower=rules.lower_logistic,
    ),
    Operation(
        "bernoulli",
        lambda x: x / np.expm1(x) if x else 1.0,
        slope=rules.bernoulli_slope,
        bound=falling(),
        lower=rules.lower_bernoulli,
    ),
    # a b, but 0 wherever b is 0.
    Operation(
        "weak",
        lambda a, b: a * b if b else 0.0,
        tangent=lambda f, a, b, da, db: da.weak(b) + a.weak(db),
        bound=intervals.product,
        steep=True,
        lower=rules.lower_weak,
    ),
    # x, but 0 where it is not finite and the condition holds.
    Operation(
        "or_zero",
        lambda x, where: 0.0 if where and not math.isfinite(x) else x,
        tangent=lambda f, x, where, dx, _: dx.or_zero(where),
        steep=True,
        cost=4,
        bound=lambda f, x, where: x,
        lower=rules.lower_or_zero,
    ),
    # x**2/unit, in range wherever x is, if the unit is about its size.
    Operation(
        "square_over",
        lambda x, unit: x * np.divide(x, unit),
        tangent=lambda f, x, unit, dx, dunit: 2 * (x / unit) * dx - (f / unit) * dunit,
        cost=2,
        arity=2,
        lower=lambda f, x, unit: x * (x / unit),
    ),
]

OPERATIONS = {
    each.name: each
    for each in (*_ARITHMETIC, *_CONDITIONS, *_LOOKUPS, *_LOOPS, *_USERS, *_C_FUNCTIONS, *_LOWERED)
}


def compute(op: str, detail: Any, operands: Sequence[float]) -> float:
    """The value of one operation, with C's answers (NaN, infinity) where Python would raise."""
    value = OPERATIONS[op].value
    assert value is not None, op
    with np.errstate(all="ignore"):
        try:
            return float(value(*operands, float(detail)) if op == "power" else value(*operands))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan
