"""Negative log-likelihoods, constants included, as formulas for ``solve(loss=...)``.

Each argument is a number, an expression, or a name or formula as text.
"""

from typing import Any

import sympy as sp

from kerngen.model.previous import operand

__all__ = ["lognormal", "normal", "poisson"]


def _operands(function: str, **given: Any) -> list[sp.Basic]:
    return [operand(value, f"loss.{function}: {name}") for name, value in given.items()]


def _gaussian(residual: sp.Expr, sd: sp.Expr) -> sp.Expr:
    return (residual / sd) ** 2 / 2 + sp.log(sd) + sp.log(2 * sp.pi) / 2


def normal(datum: Any, mean: Any, sd: Any) -> sp.Expr:
    """The loss of a datum that is normal about `mean`, with the standard deviation `sd`."""
    datum, mean, sd = _operands("normal", datum=datum, mean=mean, sd=sd)
    return _gaussian(datum - mean, sd)


def lognormal(datum: Any, median: Any, sd: Any) -> sp.Expr:
    """The loss of a positive datum whose logarithm is normal about log(`median`), with standard deviation `sd`."""
    datum, median, sd = _operands("lognormal", datum=datum, median=median, sd=sd)
    return _gaussian(sp.log(datum) - sp.log(median), sd) + sp.log(datum)


def poisson(datum: Any, mean: Any) -> sp.Expr:
    """The loss of a Poisson count with this `mean`. A count of 0 is certain at the mean 0."""
    datum, mean = _operands("poisson", datum=datum, mean=mean)
    return mean - sp.Piecewise((0, sp.Eq(datum, 0)), (datum * sp.log(mean), True)) + sp.loggamma(datum + 1)
