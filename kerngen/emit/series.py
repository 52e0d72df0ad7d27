"""Polynomials for the templates' elementary functions, worked out exactly. Coefficients start with the constant."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction


def taylor(first: int, count: int, stride: int, ratio: int = 1) -> list[float]:
    """1/n! for `count` values of n, with signs that alternate if `ratio` is -1."""
    return [ratio**k / math.factorial(first + k * stride) for k in range(count)]


def economised(series: Sequence[float], bound: float, count: int) -> list[float]:
    """`count` coefficients that follow a longer series on 0..bound almost as well as any can (Lanczos)."""
    return list(_economised(tuple(series), bound, count))


@functools.cache
def _economised(series: tuple[float, ...], bound: float, count: int) -> tuple[float, ...]:
    terms = list(map(Fraction, series))
    while len(terms) > count:
        n = len(terms) - 1
        # The Chebyshev polynomial of degree n on 0..bound.
        chebyshev = [
            Fraction(n * math.comb(n + k, 2 * k), n + k) * (-4 / Fraction(bound)) ** k for k in range(n + 1)
        ]
        terms = [term - terms[n] * c / chebyshev[n] for term, c in zip(terms[:n], chebyshev, strict=False)]
    return tuple(map(float, terms))
