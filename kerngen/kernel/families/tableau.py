"""Methods whose stages are weighted sums of earlier ones: their checks, and what templates derive from them."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from kerngen.kernel.families.method import Method

Weights = Sequence[Fraction]


class Tableau(Method):
    """With dense output, whose weights `b_theta` are polynomials in the fraction of the step."""

    stages: int
    A: list[Weights]
    b: Weights
    c: Weights
    b_theta: list[Weights]
    e: Weights = ()
    extra_A: Sequence[Weights] = ()
    extra_c: Weights = ()
    embedded_order = 0
    fsal = False
    gamma = Fraction(0)

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        if any(abs(found - wanted) > 1e-12 for found, wanted in self._conditions()):
            raise ValueError(f"The coefficients of {self.name} fail their consistency conditions.")

    def _conditions(self) -> list[tuple[Any, Any]]:
        """Pairs that must be equal."""
        lengths = [(len(row), i) for i, row in enumerate([*self.A, *self.extra_A])] + [
            (len(self.b), self.stages)
        ]
        ends = [*self.b, *[Fraction(0)] * len(self.extra_c)]
        return [*lengths, *((sum(row), end) for row, end in zip(self.b_theta, ends, strict=True))]

    @property
    def degree(self) -> int:
        return len(self.b_theta[0])

    @property
    def error_order(self) -> int:
        return min(self.order, self.embedded_order) + 1 if self.e else 0

    @functools.cached_property
    def interpolant(self) -> list[Weights]:
        """For each power of u = 2x - 1, the stages' weights in (y(t + x h) - y(t))/x.

        In powers of x itself, the weights reach 1e4 and cancel badly in float32.
        """
        degree = len(self.b_theta[0])
        return [
            [
                sum((row[k] * math.comb(k, power) / 2**k for k in range(degree)), Fraction(0))
                for row in self.b_theta
            ]
            for power in range(degree)
        ]

    def weights_at(self, tenths: int, derivative: bool = False) -> Weights:
        """The stages' weights in the interpolant, or in its derivative, so many tenths into the step."""
        x, powers = Fraction(tenths, 10), range(1, len(self.b_theta[0]) + 1)
        terms = [k * x ** (k - 1) if derivative else x**k for k in powers]
        return [
            sum((w * term for w, term in zip(row, terms, strict=True)), Fraction(0)) for row in self.b_theta
        ]


class RungeKuttaTableau(Tableau):
    """A Butcher tableau, whose stages are slopes. `gamma` is the diagonal of every row but the first."""

    def _conditions(self) -> list[tuple[Any, Any]]:
        rows = zip([*self.A, *self.extra_A], [*self.c, *self.extra_c], strict=True)
        nodes = [(sum(row) + (self.gamma if row else 0), c) for row, c in rows]
        quadrature = [
            (sum(b * c**k for b, c in zip(self.b, self.c, strict=True)), Fraction(1, k + 1))
            for k in range(self.order)
        ]
        return [*super()._conditions(), *nodes, (sum(self.e), 0), *quadrature]
