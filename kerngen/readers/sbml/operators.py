"""MathML's operators on SymPy expressions, with the arithmetic of doubles.

SymPy would make 1/0 and sqrt(-1) complex, refuse to compare NaN, and work out 9**9**9 digit by digit, so
operators whose operands are all numbers are computed by NumPy.
"""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.model import verbatim
from kerngen.model.expressions import is_condition

Operator = Callable[..., sp.Basic]


def number(value: float) -> sp.Expr:
    return sp.Integer(int(value)) if abs(value) < 2**53 and value == int(value) else sp.Float(value)


def as_number(value: sp.Basic) -> sp.Expr:
    return _choose([(sp.S.One, value)], sp.S.Zero) if is_condition(value) else value


def as_condition(value: sp.Basic) -> sp.Basic:
    if is_condition(value):
        return value
    if isinstance(value, sp.Piecewise):
        # As Boolean operators, the comparisons inside stay visible to the search for events.
        condition = sp.false
        for branch, case in (pair.args for pair in reversed(value.args)):
            condition = (case & as_condition(branch)) | (~case & condition)
        return condition
    return _COMPARISONS["neq"](value, sp.S.Zero)


def _choose(cases: Sequence[tuple[sp.Basic, sp.Basic]], default: sp.Basic) -> sp.Expr:
    possible: list[tuple[sp.Basic, sp.Basic]] = []
    for value, condition in [*cases, (default, sp.true)]:
        if condition is sp.true and not possible:
            return value
        if condition is not sp.false:
            # A bare NaN makes SymPy raise if it ever moves a comparison into the branches.
            possible.append((sp.UnevaluatedExpr(value) if value is sp.nan else value, condition))
        if condition is sp.true:
            break
    # SymPy's constructors would multiply out every Piecewise inside a condition, doubling it for each.
    return verbatim.piecewise(*possible)


def _piecewise(*operands: sp.Basic) -> sp.Expr:
    values = [as_number(value) for value in operands[::2]]
    conditions = [as_condition(condition) for condition in operands[1::2]]
    return _choose(list(zip(values, conditions, strict=False)), values[-1] if len(operands) % 2 else sp.nan)


def _numeric(symbolic: Operator, fold: Callable[..., Any]) -> Operator:
    def operator(*operands: sp.Basic) -> sp.Basic:
        values = [as_number(operand) for operand in operands]
        if not all(value.is_Number for value in values):
            return symbolic(*values)
        with np.errstate(all="ignore"):
            result = fold(*(np.float64(float(value)) for value in values))
        return sp.sympify(bool(result)) if isinstance(result, np.bool_) else number(float(result))

    return operator


def _function(symbolic: Operator, fold: Callable[..., Any]) -> Operator:
    def unevaluated(*values: sp.Basic) -> sp.Basic:
        # One NaN decides a comparison, a minimum or a maximum, whatever the other operands are.
        return operator(*[sp.nan] * len(values)) if sp.nan in values else symbolic(*values, evaluate=False)

    operator = _numeric(unevaluated, fold)
    return operator


def _unary(symbolic: Operator, fold: Callable[..., Any]) -> Operator:
    function = _function(symbolic, fold)
    return lambda x: function(x)


def _raise_to(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    factor, rest = base.as_coeff_Mul()
    exact = factor.is_Rational and abs(factor) != 1 and exponent.is_Number
    return _real((sp.Float(factor) * rest if exact else base) ** exponent, base)


def _real(result: sp.Expr, operand: sp.Expr) -> sp.Expr:
    """SymPy moves a power into 0**p, and into the branches of a Piecewise. There 1/0 becomes complex."""
    bases = [factor.as_base_exp()[0] for factor in sp.Mul.make_args(operand)]
    if any(base is sp.S.Zero or isinstance(base, sp.Piecewise) for base in bases) and result.has(sp.zoo):
        return result.xreplace({sp.zoo: sp.oo})
    return result


def _factorial(x: float) -> float:
    try:
        return math.gamma(x + 1)
    except (ValueError, OverflowError):
        return math.inf if x > 0 else math.nan


plus = _numeric(sp.Add, lambda *terms: sum(terms))
times = _numeric(sp.Mul, lambda *factors: math.prod(factors))
divide = _numeric(lambda a, b: a * sp.oo if b.is_Number and b.is_zero else _real(a / b, b), np.divide)
_power = _numeric(_raise_to, np.power)
_ln, _floor = _unary(sp.log, np.log), _unary(sp.floor, np.floor)
_abs, _sign = _unary(sp.Abs, np.abs), _unary(sp.sign, np.sign)
_log10 = _numeric(lambda x: _ln(x) / math.log(10), np.log10)
_largest = _function(sp.Max, lambda *values: np.max(values))
_smallest = _function(sp.Min, lambda *values: np.min(values))
_COMPARISONS = {
    "eq": _function(sp.Eq, np.equal),
    "neq": _function(sp.Ne, np.not_equal),
    "lt": _function(sp.Lt, np.less),
    "leq": _function(sp.Le, np.less_equal),
    "gt": _function(sp.Gt, np.greater),
    "geq": _function(sp.Ge, np.greater_equal),
}


def minus(a: sp.Basic, b: sp.Basic | None = None) -> sp.Basic:
    return times(sp.S.NegativeOne, a) if b is None else plus(a, minus(b))


def _root(degree: sp.Basic, x: sp.Basic) -> sp.Basic:
    exponent = sp.S.Half if degree == 2 else divide(sp.S.One, degree)
    if degree.is_Integer and degree.is_odd:
        return times(_sign(x), _power(_abs(x), exponent))
    return _power(x, exponent)


def _quotient(a: sp.Basic, b: sp.Basic) -> sp.Basic:
    """Rounds towards zero, so that the remainder has the sign of `a`."""
    ratio = divide(a, b)
    return times(_sign(ratio), _floor(_abs(ratio)))


def _chain(compare: Operator) -> Operator:
    return lambda *operands: sp.And(*(compare(a, b) for a, b in itertools.pairwise(operands)))


def _logical(connective: Operator) -> Operator:
    return lambda *operands: connective(*map(as_condition, operands))


def _trigonometry() -> dict[str, Operator]:
    operators: dict[str, Operator] = {}
    for h in ("", "h"):
        for name, reciprocal in (("sin", "csc"), ("cos", "sec"), ("tan", "cot")):
            forward = _unary(getattr(sp, name + h), getattr(np, name + h))
            inverse = _unary(getattr(sp, f"a{name}{h}"), getattr(np, f"arc{name}{h}"))
            operators |= {
                name + h: forward,
                f"arc{name}{h}": inverse,
                reciprocal + h: _compose(_reciprocal, forward),
                f"arc{reciprocal}{h}": _compose(inverse, _reciprocal),
            }
    return operators


def _reciprocal(x: sp.Basic) -> sp.Basic:
    return divide(sp.S.One, x)


def _compose(outer: Operator, inner: Operator) -> Operator:
    return lambda x: outer(inner(x))


_OPERATORS: dict[str, Operator] = {
    "plus": plus,
    "minus": minus,
    "times": times,
    "divide": lambda a, b: divide(a, b),
    "power": lambda a, b: _power(a, b),
    "root": _root,
    "exp": _unary(sp.exp, np.exp),
    "ln": _ln,
    "log": lambda base, x: _log10(x) if base == 10 else divide(_ln(x), _ln(base)),
    "abs": _abs,
    "floor": _floor,
    "ceiling": _unary(sp.ceiling, np.ceil),
    "factorial": _unary(sp.factorial, _factorial),
    "quotient": _quotient,
    "rem": lambda a, b: minus(a, times(b, _quotient(a, b))),
    "max": lambda first, *rest: _largest(first, *rest) if rest else first,
    "min": lambda first, *rest: _smallest(first, *rest) if rest else first,
    "piecewise": _piecewise,
    "true": lambda: sp.true,
    "false": lambda: sp.false,
    "and": _logical(sp.And),
    "or": _logical(sp.Or),
    "xor": _logical(sp.Xor),
    "not": lambda a: ~as_condition(a),
    "implies": lambda a, b: ~as_condition(a) | as_condition(b),
    **{name: _chain(compare) for name, compare in _COMPARISONS.items()},
    "neq": lambda a, b: _COMPARISONS["neq"](a, b),
    **_trigonometry(),
}


@functools.cache
def operator_for(name: str, operand_count: int) -> Operator:
    if name not in _OPERATORS:
        raise ModelError(f"The MathML operator <{name}> is not supported.")
    try:
        inspect.signature(_OPERATORS[name]).bind(*range(operand_count))
    except TypeError:
        raise ModelError(f"The MathML operator <{name}> cannot take {operand_count} operand(s).") from None
    return _OPERATORS[name]


def operate(name: str, *operands: sp.Basic) -> sp.Basic:
    return operator_for(name, len(operands))(*operands)
