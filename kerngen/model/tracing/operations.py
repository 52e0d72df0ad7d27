"""The operations that a trace records, and NumPy's, SciPy's and math's scalar functions in terms of them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from sympy.codegen import cfunctions

from kerngen.model.functions import exprel, logistic
from kerngen.model.tracing.nodes import BINARY, CONDITIONS, Node, lift, make, negation, select


@dataclass(frozen=True)
class Operation:
    """Also the detail of a "call" node, which reads a table or calls a C function."""

    formula: Any  # SymPy's function, or None where formulas.py has a rule.
    value: Callable[..., Any]  # On arrays.


def _elementwise(function: Callable[[float], float]) -> Callable[..., Any]:
    def value(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return np.vectorize(value, otypes=[float])


_ARCS = {f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()}
_FUNCTIONS = {
    **{
        n: Operation(getattr(sp, n), getattr(np, n))
        for n in "exp log sin cos tan sinh cosh tanh sign".split()
    },
    **{name: Operation(getattr(sp, short), getattr(np, name)) for name, short in _ARCS.items()},
    **{
        n: Operation(getattr(cfunctions, n), getattr(np, n))
        for n in "expm1 log1p exp2 log2 log10 hypot".split()
    },
    **{n: Operation(getattr(sp, n), _elementwise(getattr(math, n))) for n in ("erf", "erfc", "gamma")},
    "gammaln": Operation(sp.loggamma, _elementwise(math.lgamma)),
    "cbrt": Operation(cfunctions.Cbrt, np.cbrt),
    "floor": Operation(sp.floor, np.floor),
    "ceil": Operation(sp.ceiling, np.ceil),
    "abs": Operation(sp.Abs, np.abs),
    "maximum": Operation(sp.Max, np.maximum),
    "minimum": Operation(sp.Min, np.minimum),
    "heaviside": Operation(sp.Heaviside, np.heaviside),
    "expit": Operation(logistic, lambda x: 1 / (1 + np.exp(-x))),
    "exprel": Operation(exprel, lambda x: np.where(x == 0, 1, np.expm1(x) / x)),
    "sin_over": Operation(sp.sinc, lambda x: np.where(x == 0, 1, np.sin(x) / x)),
}
OPERATIONS = {
    **_FUNCTIONS,
    "add": Operation(None, np.add),
    "sub": Operation(None, np.subtract),
    "mul": Operation(None, np.multiply),
    "div": Operation(None, np.divide),
    "neg": Operation(None, np.negative),
    "real": Operation(sp.re, np.real),
    "imag": Operation(sp.im, np.imag),
    "angle": Operation(sp.arg, np.angle),
    "conjugate": Operation(sp.conjugate, np.conjugate),
    "select": Operation(None, np.where),
    # Python's own, which pass over a NaN that comes second.
    "max": Operation(sp.Max, lambda a, b: np.where(b > a, b, a)),
    "min": Operation(sp.Min, lambda a, b: np.where(b < a, b, a)),
    "pow": Operation(sp.Pow, np.power),
    "mod": Operation(sp.Mod, np.remainder),
    "lt": Operation(sp.StrictLessThan, np.less),
    "le": Operation(sp.LessThan, np.less_equal),
    "eq": Operation(sp.Equality, np.equal),
    "and": Operation(sp.And, np.logical_and),
    "or": Operation(sp.Or, np.logical_or),
    "not": Operation(sp.Not, np.logical_not),
}


def _truncated(x: Node) -> Node:
    return x if x.op in CONDITIONS else select(x < 0, make("ceil", x), make("floor", x))


def _rounded(x: Node) -> Node:
    """Halves go to the even number."""
    up = make("floor", x + 0.5)
    return select(up - x == 0.5, 2 * make("floor", up / 2), up)


def _log_of_sum(a: Node, b: Node) -> Any:
    return make("maximum", a, b) + make("log1p", make("exp", -abs(a - b)))


def _is_nan(x: Node) -> Any:
    return abs(x) != abs(x) if x.is_complex else x != x


def angle(value: Any) -> Node:
    node = lift(value)
    return make("angle", node) if node.is_complex else make("arctan2", 0, node)


# By the name of the ufunc. Each takes nodes.
RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(make, name) for name in _FUNCTIONS},
    "add": BINARY["add"],
    "subtract": BINARY["sub"],
    "multiply": BINARY["mul"],
    "divide": BINARY["div"],
    "floor_divide": BINARY["floordiv"],
    "remainder": BINARY["mod"],
    "power": BINARY["pow"],
    "float_power": BINARY["pow"],
    "less": BINARY["lt"],
    "less_equal": BINARY["le"],
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "equal": BINARY["eq"],
    "not_equal": BINARY["ne"],
    **{f"logical_{op}": BINARY[op] for op in ("and", "or", "xor")},
    **{f"bitwise_{op}": BINARY[f"bitwise_{op}"] for op in ("and", "or", "xor")},
    **dict.fromkeys(("left_shift", "right_shift"), BINARY["shift"]),
    "logical_not": negation,
    "invert": Node.__invert__,
    **dict.fromkeys(("absolute", "fabs"), abs),
    "positive": lift,
    "conjugate": Node.conjugate,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "fmax": lambda a, b: select(_is_nan(a) | (a < b), b, a),
    "fmin": lambda a, b: select(_is_nan(a) | (b < a), b, a),
    "negative": lambda x: -x,
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "trunc": _truncated,
    "rint": _rounded,
    "fmod": lambda a, b: make("sign", a) * (abs(a) % abs(b)),
    "copysign": lambda a, b: select(b < 0, -abs(a), abs(a)),
    "clip": lambda x, low, high: make("minimum", make("maximum", x, low), high),
    "logaddexp": _log_of_sum,
    "isnan": _is_nan,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "logit": lambda x: make("log", x / (1 - x)),
    "log_expit": lambda x: -_log_of_sum(lift(0), -x),
    "ndtr": lambda x: make("erfc", -x * math.sqrt(0.5)) / 2,
    "xlogy": lambda x, y: select(x == 0, 0, x * make("log", y)),
    "loggamma": functools.partial(make, "gammaln"),
}
# What math calls them, where that differs.
MATH_NAMES = {short: name for name, short in _ARCS.items()} | {"pow": "power", "lgamma": "gammaln"}
