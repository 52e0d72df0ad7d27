"""Logarithmic sweeps whose round values are exact."""

from decimal import Context, Decimal, localcontext

import numpy as np
from numpy.typing import NDArray

_MOST_DOUBLINGS = 2100  # From the least float64 to the greatest.


def log_spaced(start: float, stop: float, count: int) -> NDArray[np.float64]:
    """As np.geomspace, but 0.001 to 1000 passes through 0.01 itself, and 1 to 1024 through 8."""
    if count == 1:
        return np.array([start])
    low, high = sorted((abs(start), abs(stop)))
    with np.errstate(over="ignore"):  # At the greatest number, which is then set exactly.
        sizes = np.geomspace(low, high, count)
    if exact := _round_values(Decimal(repr(low)), Decimal(repr(high)), count - 1):
        sizes[:: (count - 1) // (len(exact) - 1)] = exact
    return np.copysign(sizes if abs(start) == low else sizes[::-1], start)


def _round_values(low: Decimal, high: Decimal, steps: int) -> list[float]:
    """The most values of the sweep that are a short decimal factor apart, if any are."""
    with localcontext(Context(prec=40)):
        for parts in range(min(steps, _MOST_DOUBLINGS), 1, -1):
            if steps % parts == 0:
                factor = Context(prec=30).plus((high / low) ** (1 / Decimal(parts)))
                if factor == Context(prec=15).plus(factor):
                    return [float(low * factor**k) for k in range(parts + 1)]
    return []
