"""Priors, as terms of the objective and as sources of starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.petab.listing import library
from kerngen.petab.tables import Row

# What the natural logarithm is divided by, for each of PEtab's scales. 0 stands for no logarithm.
BASES = {"lin": 0.0, "log": 1.0, "log10": math.log(10)}
Terms = tuple[Any, Any, Any]


class _Family(NamedTuple):
    arguments: int
    # From `scipy.stats` and the table's numbers to a distribution.
    frozen: Callable[..., Any]
    # At z: the negative log-density less a constant, its slope, and a curvature that is never negative.
    terms: Callable[..., Terms]


def _laplace(z: Array, centre: float, scale: float) -> Terms:
    gap = np.abs(z - centre)
    return gap / scale, np.sign(z - centre) / scale, 1 / (scale * np.maximum(gap, 1e-6 * scale))


def _cauchy(z: Array, centre: float, scale: float) -> Terms:
    spread = scale**2 + (z - centre) ** 2
    return np.log(spread), 2 * (z - centre) / spread, 2 / spread


def _gamma(z: Array, shape: float, scale: float) -> Terms:
    if shape == 1:
        return z / scale, 1 / scale, 0
    return z / scale - (shape - 1) * np.log(z), 1 / scale - (shape - 1) / z, max(shape - 1, 0) / z**2


_FAMILIES = {
    "uniform": _Family(2, lambda stats, a, b: stats.uniform(a, b - a), lambda z, a, b: (0 * z, 0, 0)),
    "normal": _Family(
        2,
        lambda stats, a, b: stats.norm(a, b),
        lambda z, a, b: (((z - a) / b) ** 2 / 2, (z - a) / b**2, b**-2),
    ),
    "laplace": _Family(2, lambda stats, a, b: stats.laplace(a, b), _laplace),
    "cauchy": _Family(2, lambda stats, a, b: stats.cauchy(a, b), _cauchy),
    "gamma": _Family(2, lambda stats, a, b: stats.gamma(a, scale=b), _gamma),
    "chisquare": _Family(1, lambda stats, a: stats.chi2(a), lambda z, a: _gamma(z, a / 2, 2)),
    "exponential": _Family(1, lambda stats, a: stats.expon(scale=a), lambda z, a: _gamma(z, 1, a)),
    "rayleigh": _Family(
        1,
        lambda stats, a: stats.rayleigh(scale=a),
        lambda z, a: ((z / a) ** 2 / 2 - np.log(z), z / a**2 - 1 / z, a**-2 + z**-2),
    ),
}
_FIRST = ("uniform", "normal", "laplace")
# PEtab's names, each with its family and the scale of the variable that has it. None is the parameter's own scale.
_NAMES: dict[int, dict[str, tuple[str, str | None]]] = {
    1: {name: (name, "lin") for name in _FIRST}
    | {f"log{name.title()}": (name, "log") for name in _FIRST[1:]}
    | {f"parameterScale{name.title()}": (name, None) for name in _FIRST},
    2: {name: (name, "lin") for name in _FAMILIES} | {f"log-{name}": (name, "log") for name in _FIRST},
}


def scaled(x: Any, base: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(x, 0)) / base if base else x


@dataclass(frozen=True)
class Prior:
    """A distribution of z: the parameter, or its logarithm over `base`. It is cut off at `low` and `high`."""

    family: str
    arguments: tuple[float, ...]
    base: float
    # Whether the density is that of the parameter itself, and not of z.
    of_linear: bool
    low: float
    high: float
    constant: float

    def terms(self, x: Array, expected: bool = False) -> Terms:
        """The negative log-density, and its slope and curvature by `x`: the `expected` one, for standard errors."""
        z = scaled(x, self.base)
        value, slope, curvature = _FAMILIES[self.family].terms(z, *self.arguments)
        if expected and self.family == "laplace":
            curvature = self.arguments[1] ** -2
        if not self.base:
            return value + self.constant, slope, curvature
        if self.of_linear:
            value, slope = value + np.log(x * self.base), slope + self.base
        return value + self.constant, slope / (x * self.base), curvature / (x * self.base) ** 2

    def quantiles(self, shares: Array) -> Array:
        frozen = _frozen(self.family, self.arguments)
        ends = scaled(np.array([self.low, self.high]), self.base)
        # Each tail has its digits in one of the two functions.
        share, inverse = (frozen.sf, frozen.isf) if ends[0] > frozen.median() else (frozen.cdf, frozen.ppf)
        first, last = share(ends)
        z = inverse(first + shares * (last - first))
        found: Array = np.clip(np.exp(z * self.base) if self.base else z, self.low, self.high)
        return found


def _frozen(family: str, arguments: Sequence[float]) -> Any:
    return _FAMILIES[family].frozen(library("scipy.stats"), *arguments)


def read_prior(
    row: Row,
    columns: tuple[str, str],
    version: int,
    scale: str,
    low: float,
    high: float,
    clipped: bool = False,
) -> Prior | None:
    """From the `columns` of its name and its numbers. None for the default, which is flat within the bounds.

    A `clipped` one is only for starts, and may miss the bounds.
    """
    name = row.choice(columns[0], _NAMES[version], "parameterScaleUniform" if version == 1 else "")
    arguments = row.numbers(columns[1])
    if low == high or (name in ("", "parameterScaleUniform") and not arguments):
        return None
    if not name:
        raise row.fault(f"{columns[1]} is given, and {columns[0]} is empty.")
    family, own_scale = _NAMES[version][name]
    base = BASES[own_scale or scale]
    if family == "uniform" and (not arguments or name == "log-uniform"):
        arguments = [float(scaled(end, base)) for end in arguments or (low, high)]
    if len(arguments) != _FAMILIES[family].arguments or not all(map(math.isfinite, arguments)):
        raise row.fault(f"{name} needs {_FAMILIES[family].arguments} finite number(s) in {columns[1]}.")
    with np.errstate(all="ignore"):
        frozen = _frozen(family, arguments)
        middle, support = frozen.median(), np.array(frozen.support())
        if math.isnan(middle):
            raise row.fault(
                f"{columns[1]} {row.text(columns[1])!r:.60} do not describe a {name} distribution."
            )
        if clipped:
            return Prior(family, tuple(arguments), base, own_scale is not None, low, high, 0.0)
        least, most = np.exp(support * base) if base else support
        # The way through logarithms may have moved an end that was meant to be the bound.
        low = low if math.isclose(low, least, rel_tol=1e-13) else max(low, float(least))
        high = high if math.isclose(high, most, rel_tol=1e-13) else min(high, float(most))
        ends = scaled(np.array([low, high]), base)
        mass = abs(np.diff((frozen.sf if ends[0] > middle else frozen.cdf)(ends))[0])
    if not low < high or (version == 2 and not mass > 0):
        raise row.fault(f"the {name} distribution of {columns[0]} lies outside the parameter's bounds.")
    constant = -frozen.logpdf(middle) - _FAMILIES[family].terms(middle, *arguments)[0]
    # PEtab 2 scales up what the bounds leave of a prior. PEtab 1 does not, and calls its default "no prior".
    constant = 0 if name == "parameterScaleUniform" else constant + (math.log(mass) if version == 2 else 0)
    return Prior(family, tuple(arguments), base, own_scale is not None, low, high, float(constant))
