"""What each operation of the graph means, in double precision."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "plus_zero": lambda x: x + 0.0,
    "pow": np.power,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "not": operator.not_,
    "select": lambda condition, a, b: a if condition else b,
    "weak": lambda factor, tangent: factor * tangent if tangent else 0.0,
    "remainder": lambda a, b, _: np.mod(a, b),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "bernoulli": lambda x: x / np.expm1(x) if x else 1.0,
    "tgamma": math.gamma,
    "lgamma": math.lgamma,
    "erf": math.erf,
    "erfc": math.erfc,
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
}


def compute(op: str, detail: Any, operands: list[float]) -> float:
    """The value of one operation, with C's answers (NaN, infinity) where Python would raise."""
    if op == "power":
        op, operands = "pow", [operands[0], float(detail)]
    with np.errstate(all="ignore"):
        try:
            return float((_OPERATIONS.get(op) or getattr(np, op))(*operands))
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan
