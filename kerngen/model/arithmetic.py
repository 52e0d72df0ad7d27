"""The operations of a text formula, at a cost in proportion to its length.

SymPy evaluates as it builds. It would work out 9**9**9 digit by digit, and may expand (x + y)**1000 to learn
whether that is real. So it gets only small operands, and whatever holds a larger one stays as written.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sympy as sp
from sympy.codegen import cfunctions
from sympy.core.evalf import pure_complex
from sympy.functions.elementary.piecewise import ExprCondPair

from kerngen.model.expressions import is_variable, walk
from kerngen.model.functions import exprel
from kerngen.model.verbatim import as_written

MAX_DIGITS = 1000
OUT_OF_RANGE = f"beyond the limits on a formula's numbers, 1e-{MAX_DIGITS} to 1e{MAX_DIGITS}"
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_SMALL_SIZE, _SMALL_TERMS, _SMALL_EXPONENT = 300, 300, 1000
# Their exact values have about as many digits as the last operand is large.
_GROWING = {sp.Pow, sp.exp, sp.gamma, sp.factorial, sp.loggamma, cfunctions.exp2, cfunctions.expm1, exprel}
# These multiply their operands out.
_EXPANDING = {sp.re, sp.im, sp.arg, sp.Mod}
_EXPANDED_TERMS = 20


class _Bulk(NamedTuple):
    """Bounds on the work that an expression can give SymPy."""

    size: float  # Its nodes. Infinite for what must stay as written.
    terms: float  # If it were multiplied out.
    height: int  # Its largest numerator or denominator.
    constant: bool


class Arithmetic:
    """Builds the parts of one formula. A constant beyond the limits is an OverflowError."""

    def __init__(self, imaginary: bool = False) -> None:
        self._imaginary = imaginary
        self._seen: dict[int, Any] = {}
        self._bulks: dict[int, _Bulk] = {}

    def total(self, terms: Sequence[sp.Basic]) -> sp.Basic:
        return self.apply(sp.Add, *terms)

    def negative(self, value: sp.Basic) -> sp.Basic:
        return self._build(sp.Mul, (sp.S.NegativeOne, value), lambda _, value: -value)

    def product(self, factors: Sequence[tuple[sp.Basic, bool]]) -> sp.Basic:
        """Of pairs (factor, whether it divides). The first does not."""
        if len(factors) > 2 and not self._are_small(sp.Mul, [factor for factor, _ in factors]):
            # Flat, since one level for each factor would nest too deeply.
            constants = [pair for pair in factors if self._bulk(pair[0]).constant]
            others = [self._reciprocal(f) if over else f for f, over in factors if not self._bulk(f).constant]
            scale = functools.reduce(self._multiply, constants, sp.S.One)
            scaled = others if others and scale is sp.S.One else [scale, *others]
            return self._keep(sp.Mul, *scaled) if len(scaled) > 1 else scaled[0]
        return functools.reduce(self._multiply, factors[1:], factors[0][0])

    def _multiply(self, left: sp.Basic, right: tuple[sp.Basic, bool]) -> sp.Basic:
        factor, divides = right
        if divides and not (left.is_Number and factor.is_Number):
            factor, divides = self._reciprocal(factor), False
        return self._checked(left / factor) if divides else self._build(sp.Mul, (left, factor), operator.mul)

    def _reciprocal(self, value: sp.Basic) -> sp.Basic:
        return self._build(sp.Pow, (value, sp.S.NegativeOne), sp.Pow)

    def apply(self, function: Any, *operands: sp.Basic) -> sp.Basic:
        if function is sp.Mul and operands:
            return self.product([(factor, False) for factor in operands])
        if function is sp.UnevaluatedExpr and len(operands) == 1 and self._bulk(operands[0]).constant:
            return operands[0]
        if function is not sp.Add:
            self._check_arguments(operands[function is sp.Pow :])
        if function is sp.Pow and len(operands) == 2 and operands[0].is_Mul:
            self._check_scale(*operands)
        return self._build(function, operands, function)

    def piecewise(self, pairs: Sequence[tuple[sp.Basic, ...]]) -> sp.Basic:
        parts = [part for pair in pairs for part in pair]
        if self._are_small(sp.Piecewise, parts) and not any(part.has(sp.Piecewise) for part in parts[1::2]):
            return self._checked(sp.Piecewise(*pairs))
        return self._keep(sp.Piecewise, *(as_written(ExprCondPair, *pair) for pair in pairs))

    def loop(self, kind: Any, body: sp.Basic, limits: Sequence[sp.Tuple]) -> sp.Basic:
        return self._keep(kind, body, *limits)

    def _check_arguments(self, operands: Sequence[sp.Basic]) -> None:
        """SymPy would carry all the digits of such an argument or exponent, which no kernel could hold."""
        for operand in operands:
            if self._bulk(operand).constant and isinstance(operand, sp.Expr):
                for number in operand.evalf().atoms(sp.Float):
                    if math.isinf(number):
                        raise ValueError(
                            f"the argument or exponent {number.evalf(3)} is too large for float64"
                        )

    def _check_scale(self, base: sp.Basic, exponent: sp.Basic) -> None:
        """(2*x)**n holds the constant 2**n."""
        if self._bulk(exponent).constant:
            for factor in base.args:
                if self._bulk(factor).constant:
                    self._build(sp.Pow, (factor, exponent), sp.Pow)

    def _build(self, function: Any, operands: Sequence[sp.Basic], evaluate: Callable[..., Any]) -> sp.Basic:
        bulks = list(map(self._bulk, operands))
        constant = all(bulk.constant for bulk in bulks)
        is_costly = function in _GROWING and not _has_few_digits(bulks)
        if constant and (is_costly or _nests_functions(function, operands)):
            # An exponent multiplies the rounding of its base.
            digits = 40 + (min(bulks[-1].height.bit_length(), 1024) // 3 if function is sp.Pow else 0)
            return self._checked(evaluate(*(operand.evalf(digits) for operand in operands)))
        if self._are_small(function, operands) and not is_costly:
            result = evaluate(*operands)
            # exp(x - 1e6) has come back with the factor exp(-1e6).
            if self._bulk(result).size < math.inf or self._bulk(result).constant:
                return self._checked(result)
        return self._keep(function, *operands)

    def _are_small(self, function: Any, operands: Sequence[sp.Basic]) -> bool:
        bulks = list(map(self._bulk, operands))
        most_terms = _EXPANDED_TERMS if function in _EXPANDING else _SMALL_TERMS
        return sum(b.size for b in bulks) <= _SMALL_SIZE and all(b.terms <= most_terms for b in bulks)

    def _keep(self, function: Any, *operands: sp.Basic) -> sp.Basic:
        node = as_written(function, *operands)
        self._bulks[id(node)] = self._bulk(node)._replace(size=math.inf)
        return self._checked(node)

    def _checked(self, node: sp.Basic) -> sp.Basic:
        """A constant is within the limits, and is rounded if its exact form has grown too long."""
        bulk = self._bulk(node)
        if not bulk.constant or not isinstance(node, sp.Expr) or (node.is_Number and bulk.size < math.inf):
            return node
        value = node.evalf(30)
        if any(map(_is_out_of_range, value.atoms(sp.Float))):
            raise OverflowError
        if value.has(sp.I) and not self._imaginary:
            raise ValueError(f"{node!s:.60} is not a real number")
        if not (value.is_Number or all(part.is_Number for part in pure_complex(value) or [value])):
            # SymPy has no value for Cbrt(2), say. The kernel's graph has.
            self._bulks[id(node)] = bulk._replace(size=math.inf, constant=False)
            return node
        return node if self._are_small(sp.Add, [node]) else value

    def _bulk(self, root: sp.Basic) -> _Bulk:
        if id(root) not in self._bulks:
            for node, operands in walk([root], self._seen, _below):
                self._bulks[id(node)] = _measure(node, [self._bulks[id(operand)] for operand in operands])
        return self._bulks[id(root)]


def _below(node: sp.Basic) -> tuple[sp.Basic, ...]:
    return () if is_variable(node) else tuple(node.args)


def _is_out_of_range(number: sp.Float) -> bool:
    _, _, exponent, bits = number._mpf_
    return bool(abs(exponent + bits) > _MAX_BITS)


def _nests_functions(function: Any, operands: Sequence[sp.Basic]) -> bool:
    """SymPy may search long for an identity that simplifies such a constant."""
    return function not in (sp.Add, sp.Mul, sp.Pow) and any(operand.has(sp.Function) for operand in operands)


def _has_few_digits(bulks: Sequence[_Bulk]) -> bool:
    """Whether a growing function of these is cheap. exp(n*log(a)) is a power too."""
    return not bulks or (
        bulks[-1].height <= _SMALL_EXPONENT
        and bulks[0].height.bit_length() * bulks[-1].height <= 4 * _MAX_BITS
    )


def _measure(node: sp.Basic, parts: Sequence[_Bulk]) -> _Bulk:
    if isinstance(node, sp.Rational):
        height = max(abs(node.p), node.q)
        return _Bulk(1 if height.bit_length() <= _MAX_BITS else math.inf, 1, height, True)
    if isinstance(node, sp.Float):
        return _Bulk(math.inf if _is_out_of_range(node) else 1, 1, 1, True)
    if not parts:
        return _Bulk(1, 1, 1, bool(getattr(node, "is_number", False)))
    sizes, terms, heights, constants = zip(*parts, strict=True)
    expanded: float = sum(terms)
    if node.is_Mul:
        expanded = math.prod(map(float, terms))
    elif node.is_Pow and node.exp.is_Rational:
        # One more term in the base, for an imaginary part.
        degree, base = min(-(-abs(node.exp.p) // node.exp.q), _SMALL_TERMS), min(terms[0], _SMALL_TERMS)
        expanded = math.comb(int(base) + degree, degree)
    elif not node.is_Add:
        expanded *= 2
    return _Bulk(1 + sum(sizes), min(expanded, _SMALL_TERMS + 1), max(heights), all(constants))
