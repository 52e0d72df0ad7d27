"""Elementwise kernels, and the device's math library."""

from collections.abc import Iterator

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from kerngen.check.answer import Answer, compare
from kerngen.check.trial import Trial

x, u, p = sp.symbols("x u p")
# No result is subnormal. loggamma stays away from its zeros, where no vendor bounds its relative error.
_RANGES = {x: (-30, 30), u: (-0.99, 0.99), p: (3, 8)}
_FUNCTIONS = [
    *(f(x) for f in (sp.exp, sp.sin, sp.cos, sp.tan, sp.atan, sp.sinh, sp.cosh, sp.asinh, sp.floor)),
    *(f(u) for f in (expm1, log1p, sp.asin, sp.acos, sp.tanh, sp.atanh, sp.erf)),
    *(f(p) for f in (sp.log, sp.sqrt, sp.acosh, sp.erfc, sp.gamma, sp.loggamma)),
    *(sp.atan2(u, x), p**x, x / p),
]
# What OpenCL allows its least exact functions, which covers the other vendors' bounds.
_ULPS = 16


def elementwise(on: Trial) -> Iterator[Answer]:
    """Broadcast and strided inputs, for which the arithmetic is exact. A product is fused into its sum."""
    column = np.append(np.arange(-150, 150), np.nan).astype(on.dtype)[:, None]
    row = np.arange(-333, 333, dtype=on.dtype)[::-2]
    expressions = [x * u + p, sp.Max(x, u), sp.Piecewise((u, x > u), (p, True))]
    total, larger, chosen = on.evaluate({x: column, u: row, p: 0.5}, expressions)
    yield compare("x*u + p", total, column * row + 0.5)
    yield compare("Max", larger, np.maximum(column, row))
    yield compare("Piecewise", chosen, np.where(column > row, row, 0.5))
    fused, _, _ = on.evaluate({x: 1 + on.eps, u: 1 - on.eps, p: -1}, expressions)
    yield compare("fma", fused, -(on.eps**2), floor=0)


def math_functions(on: Trial) -> Iterator[Answer]:
    """Against mpmath, which comes with SymPy."""
    chance = np.random.default_rng(1)
    points = {name: chance.uniform(*ends, 101).astype(on.dtype) for name, ends in _RANGES.items()}
    reference = sp.lambdify(list(points), _FUNCTIONS, "mpmath")
    exact = np.array([reference(*map(float, point)) for point in zip(*points.values(), strict=True)], float)
    for function, found, expected in zip(_FUNCTIONS, on.evaluate(points, _FUNCTIONS), exact.T, strict=True):
        yield compare(str(function), found, expected, _ULPS * on.eps, floor=0)
