"""Quadrature and root finding for the answers. Neither searches for features: each is told where they are."""

import numpy as np

from benchmarks.traps.parts import Curve

# The tanh-sinh rule on (0, 1), which a root or an integrable singularity at either end does not slow.
_SPACING = 1 / 16
_GRID = _SPACING * np.arange(-52, 53)
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_GRID)))
_WEIGHTS = _SPACING * np.pi / 4 * np.cosh(_GRID) / np.cosh(np.pi / 2 * np.sinh(_GRID)) ** 2

_DOUBLINGS = np.r_[0.5, 1.5, 3, 2.0 ** np.arange(15)]
# Knots for a feature at 0 of width 1, out to its far tails.
AROUND = np.r_[-_DOUBLINGS, 0, _DOUBLINGS]


def integral(function: Curve, end: float, knots=()) -> float:
    """Over (0, `end`), of a function that is smooth between `knots`."""
    edges = np.unique(np.r_[np.linspace(0, end, 17), np.clip(np.ravel(knots), 0, end)])[:, None]
    lengths = np.diff(edges, axis=0)
    with np.errstate(all="ignore"):
        values = function(edges[:-1] + lengths * _NODES)
    # The outermost nodes round onto a singularity, and have no weight to speak of.
    return float(np.sum(np.where(np.isinf(values), 0, values) * lengths * _WEIGHTS))


def roots(function: Curve, edges: np.ndarray) -> np.ndarray:
    """By bisection, of a function that has at most one root between neighbouring `edges`."""
    positive = function(edges) > 0
    (changes,) = np.nonzero(positive[:-1] != positive[1:])
    low, high = edges[changes], edges[changes + 1]
    for _ in range(60):
        middle = (low + high) / 2
        before = (function(middle) > 0) == positive[changes]
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return high
