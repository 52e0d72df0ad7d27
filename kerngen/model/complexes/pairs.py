"""Complex arithmetic on pairs of real formulas, which are built as written.

The functions have NumPy's principal branches. They hold no comparison where one can be avoided, since the solver
would take it for a switch.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy as sp
from sympy.codegen import cfunctions

from kerngen.model.functions import logistic
from kerngen.model.verbatim import as_written, piecewise

ZERO, ONE, HALF, TWO = sp.S.Zero, sp.S.One, sp.S.Half, sp.Integer(2)
_LARGEST_MULTIPLIED = 100  # Of a whole exponent.
_ODD_AT_ZERO = frozenset({sp.sin, sp.sinh, sp.tanh, sp.asinh, sp.Abs, cfunctions.expm1})
_ONE_AT_ZERO = frozenset({sp.cos, sp.cosh, sp.sech, sp.exp})


class Pair(NamedTuple):
    """A real value has `ZERO` itself as `im`."""

    re: sp.Basic
    im: sp.Basic = ZERO


def add(*terms: sp.Basic) -> sp.Basic:
    kept = [term for term in terms if term is not ZERO]
    return as_written(sp.Add, *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def mul(*factors: sp.Basic) -> sp.Basic:
    if any(factor is ZERO for factor in factors):
        return ZERO
    scale = sp.Mul(*(factor for factor in factors if factor.is_Rational))
    kept = [scale] * (scale is not ONE) + [factor for factor in factors if not factor.is_Rational]
    return as_written(sp.Mul, *kept) if len(kept) > 1 else kept[0] if kept else ONE


def _neg(x: sp.Basic) -> sp.Basic:
    return mul(sp.S.NegativeOne, x)


def _sub(x: sp.Basic, y: sp.Basic) -> sp.Basic:
    return add(x, _neg(y))


def _over(x: sp.Basic, y: sp.Basic) -> sp.Basic:
    return mul(x, as_written(sp.Pow, y, sp.S.NegativeOne))


def _of(function: Any, x: sp.Basic) -> sp.Basic:
    if x is ZERO and function in _ODD_AT_ZERO | _ONE_AT_ZERO:
        return ONE if function in _ONE_AT_ZERO else ZERO
    return as_written(function, x)


def _unless_zero(size: sp.Basic, value: sp.Basic, at_zero: sp.Basic) -> sp.Basic:
    return piecewise((at_zero, as_written(sp.Eq, size, ZERO)), (value, sp.true))


def modulus(z: Pair) -> sp.Basic:
    if z.re is ZERO or z.im is ZERO:
        return _of(sp.Abs, add(*z))
    return as_written(cfunctions.hypot, *z)


def squared_modulus(z: Pair) -> sp.Basic:
    return add(mul(z.re, z.re), mul(z.im, z.im))


def _angle(z: Pair) -> sp.Basic:
    return as_written(sp.atan2, z.im, z.re)


def _conjugate(z: Pair) -> Pair:
    return Pair(z.re, _neg(z.im))


def _swapped(z: Pair) -> Pair:
    """i conj(z), which turns a circular function into its hyperbolic one, and keeps the side of a cut."""
    return Pair(z.im, z.re)


def _scaled(z: Pair, factor: sp.Basic) -> Pair:
    return Pair(mul(factor, z.re), mul(factor, z.im))


def _divided(z: Pair, divisor: sp.Basic) -> Pair:
    return Pair(_over(z.re, divisor), _over(z.im, divisor))


def _polar(size: sp.Basic, angle: sp.Basic) -> Pair:
    return _scaled(Pair(_of(sp.cos, angle), _of(sp.sin, angle)), size)


def total(*terms: Pair) -> Pair:
    return Pair(add(*(z.re for z in terms)), add(*(z.im for z in terms)))


def _times(z: Pair, w: Pair) -> Pair:
    return Pair(_sub(mul(z.re, w.re), mul(z.im, w.im)), add(mul(z.re, w.im), mul(z.im, w.re)))


def product(*factors: Pair) -> Pair:
    """The real factors stay in one product, where the converter can mend a quotient such as x/(exp(x) - 1)."""
    others = [z for z in factors if z.im is not ZERO] or [Pair(ONE)]
    return _scaled(functools.reduce(_times, others), mul(*(z.re for z in factors if z.im is ZERO)))


def _reciprocal(z: Pair) -> Pair:
    """The squared modulus would overflow long before the result does."""
    if z.re is ZERO:
        return Pair(ZERO, _over(sp.S.NegativeOne, z.im))
    return _divided(_divided(_conjugate(z), size := modulus(z)), size)


def _whole_power(z: Pair, n: int) -> Pair:
    if n < 0:
        return _whole_power(_reciprocal(z), -n)
    if n < 2:
        return z if n else Pair(ONE)
    a, b = _whole_power(z, n // 2)
    square = Pair(mul(_sub(a, b), add(a, b)), mul(TWO, a, b))
    return _times(square, z) if n % 2 else square


def _sqrt(z: Pair) -> Pair:
    """The cosine of half the angle is a sine from the other side, which keeps its digits beside the cut."""
    angles = _angle(Pair(_neg(z.re), _of(sp.Abs, z.im))), _angle(z)
    halves = Pair(*(_of(sp.sin, mul(HALF, angle)) for angle in angles))
    return _scaled(halves, as_written(sp.Pow, modulus(z), HALF))


def power(z: Pair, w: Pair) -> Pair:
    if z.re is sp.E and z.im is ZERO:
        return _exp(w)
    if w.im is ZERO and w.re.is_Number and w.re.is_finite and abs(n := float(w.re)) <= _LARGEST_MULTIPLIED:
        if n.is_integer():
            return _whole_power(z, int(n))
        if (2 * n).is_integer():
            return _whole_power(_sqrt(z), int(2 * n))
    if z.im is ZERO and z.re.is_Atom and z.re.is_number and z.re.is_positive:
        return _polar(as_written(sp.Pow, z.re, w.re), mul(w.im, _of(sp.log, z.re)))
    size, angle = modulus(z), _angle(z)
    turn = mul(w.im, _of(sp.log, _unless_zero(size, size, ONE)))
    decay = _of(sp.exp, _neg(mul(w.im, angle)))
    return _polar(mul(as_written(sp.Pow, size, w.re), decay), add(mul(w.re, angle), turn))


def _exp(z: Pair) -> Pair:
    return _polar(_of(sp.exp, z.re), z.im)


def _expm1(z: Pair) -> Pair:
    half = _of(sp.sin, mul(HALF, z.im))
    return Pair(_sub(mul(_of(cfunctions.expm1, z.re), _of(sp.cos, z.im)), mul(TWO, half, half)), _exp(z).im)


def _log(z: Pair, base: Pair | None = None) -> Pair:
    natural = Pair(_of(sp.log, modulus(z)), _angle(z))
    return natural if base is None else _times(natural, _reciprocal(_log(base)))


def _log1p(z: Pair) -> Pair:
    """log(r) is asinh((r**2 - 1)/(2 r)), in which the 1 cancels exactly."""
    size = modulus(shifted := total(Pair(ONE), z))
    excess = add(mul(z.re, _over(add(TWO, z.re), size)), mul(z.im, _over(z.im, size)))
    return Pair(_of(sp.asinh, mul(HALF, excess)), _angle(shifted))


def _sinh(z: Pair) -> Pair:
    return Pair(mul(_of(sp.sinh, z.re), _of(sp.cos, z.im)), mul(_of(sp.cosh, z.re), _of(sp.sin, z.im)))


def _cosh(z: Pair) -> Pair:
    return Pair(mul(_of(sp.cosh, z.re), _of(sp.cos, z.im)), mul(_of(sp.sinh, z.re), _of(sp.sin, z.im)))


def _reduced_cosh(z: Pair) -> Pair:
    """Over the cosh of the real part, so that it cannot overflow."""
    return Pair(_of(sp.cos, z.im), mul(_of(sp.tanh, z.re), _of(sp.sin, z.im)))


def _tanh(z: Pair) -> Pair:
    decay = _of(sp.sech, z.re)
    above = Pair(_of(sp.tanh, z.re), mul(_of(sp.sin, z.im), _of(sp.cos, z.im), decay, decay))
    return _divided(above, squared_modulus(_reduced_cosh(z)))


def _sech(z: Pair) -> Pair:
    return _scaled(_reciprocal(_reduced_cosh(z)), _of(sp.sech, z.re))


def _csch(z: Pair) -> Pair:
    reduced = Pair(mul(_of(sp.tanh, z.re), _of(sp.cos, z.im)), _of(sp.sin, z.im))
    return _scaled(_reciprocal(reduced), _of(sp.sech, z.re))


def _logistic(z: Pair) -> Pair:
    rising = _of(logistic, z.re)
    return _scaled(_reciprocal(total(Pair(rising), _polar(_of(logistic, _neg(z.re)), _neg(z.im)))), rising)


def _roots(z: Pair) -> tuple[Pair, Pair]:
    """Of 1 - conj(z) and 1 + z. The inverse functions follow from them without cancelling, as Kahan showed."""
    return _sqrt(Pair(_sub(ONE, z.re), z.im)), _sqrt(total(Pair(ONE), z))


def _asin(z: Pair) -> Pair:
    below, above = _roots(z)
    cosine = _times(_conjugate(below), above).re
    return Pair(_angle(Pair(cosine, z.re)), _of(sp.asinh, _times(below, above).im))


def _acos(z: Pair) -> Pair:
    below, above = _roots(z)
    return Pair(mul(TWO, _angle(Pair(above.re, below.re))), _neg(_asin(z).im))


def _acosh(z: Pair) -> Pair:
    below, above = (_sqrt(total(z, Pair(shift))) for shift in (sp.S.NegativeOne, ONE))
    growth = _of(sp.asinh, _times(_conjugate(below), above).re)
    return Pair(growth, mul(TWO, _angle(Pair(above.re, below.im))))


def _atanh(z: Pair) -> Pair:
    below, above = Pair(_sub(ONE, z.re), z.im), total(Pair(ONE), z)
    growth = _of(sp.asinh, mul(TWO, _over(_over(z.re, modulus(below)), modulus(above))))
    return _scaled(Pair(growth, _angle(Pair(_times(below, above).re, mul(TWO, z.im)))), HALF)


Function = Callable[..., Pair]


def _odd_twin(function: Function) -> Function:
    """sin for sinh, or asinh for asin."""
    return lambda z: _swapped(function(_swapped(z)))


def _even_twin(function: Function) -> Function:
    return lambda z: function(Pair(_neg(z.im), z.re))


def _of_reciprocal(function: Function) -> Function:
    return lambda z: function(_reciprocal(z))


def _over_argument(function: Function) -> Function:
    """f(z)/z, which is 1 at 0."""

    def quotient(z: Pair) -> Pair:
        re, im = _times(function(z), _reciprocal(z))
        return Pair(_unless_zero(modulus(z), re, ONE), _unless_zero(modulus(z), im, ZERO))

    return quotient


# By the names in FUNCTION_NAMES.
FUNCTIONS: dict[str, Function] = {
    "Add": total,
    "Mul": product,
    "Pow": power,
    "fma": lambda a, b, c: total(product(a, b), c),
    "UnevaluatedExpr": lambda z: z,
    "re": lambda z: Pair(z.re),
    "im": lambda z: Pair(z.im),
    "conjugate": _conjugate,
    "Abs": lambda z: Pair(modulus(z)),
    "arg": lambda z: Pair(_angle(z)),
    "sign": lambda z: _divided(z, _unless_zero(modulus(z), modulus(z), ONE)),
    "Sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: power(Pair(TWO), z),
    "expm1": _expm1,
    "exprel": _over_argument(_expm1),
    "logistic": _logistic,
    "log": _log,
    "log1p": _log1p,
    "log2": lambda z: _divided(_log(z), sp.log(2)),
    "log10": lambda z: _divided(_log(z), sp.log(10)),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "coth": lambda z: _reciprocal(_tanh(z)),
    "sech": _sech,
    "csch": _csch,
    "sin": _odd_twin(_sinh),
    "cos": _even_twin(_cosh),
    "tan": _odd_twin(_tanh),
    "cot": lambda z: _reciprocal(_odd_twin(_tanh)(z)),
    "sec": _even_twin(_sech),
    "csc": lambda z: _scaled(_odd_twin(_csch)(z), sp.S.NegativeOne),
    "sinc": _over_argument(_odd_twin(_sinh)),
    "asin": _asin,
    "acos": _acos,
    "atan": _odd_twin(_atanh),
    "asinh": _odd_twin(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
FUNCTIONS |= {
    inverse: _of_reciprocal(FUNCTIONS[name])
    for inverse, name in zip(
        "acsc asec acot acsch asech acoth".split(), "asin acos atan asinh acosh atanh".split(), strict=True
    )
}
