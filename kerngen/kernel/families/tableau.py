"""Loads a method's coefficients exactly, checks them, and derives what the templates need."""

import functools
import json
import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from kerngen.errors import InputError, suggest

NAMES = (
    *("tsit5", "vern7", "vern9", "rk4"),
    *("rosenbrock23", "rodas4", "rodas5p", "kvaerno3", "kvaerno5"),
    *("em", "siea", "sriw1", "sra1"),
)
# For other libraries' methods, whose spelling alone would suggest the wrong one.
_NEAREST_KIN = {
    **dict.fromkeys(("rk45", "rk23", "dopri5", "ode45"), "tsit5"),
    **dict.fromkeys(("dop853", "dopri8"), "vern9"),
    **dict.fromkeys(("radau", "bdf", "lsoda", "ode15s"), "rodas5p"),
}
_TEXT_FIELDS = ("name", "family", "citation", "precision", "calculus", "noise")
Weights = Sequence[Fraction]


def _exact(value: Any) -> Any:
    return (
        [_exact(item) for item in value]
        if isinstance(value, list)
        else Fraction(value)
        if isinstance(value, str)
        else value
    )


class Method:
    """One method. Its coefficients are attributes, named as in its JSON file."""

    name: str
    family: str
    order: int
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
        vars(self).update({key: v if key in _TEXT_FIELDS else _exact(v) for key, v in fields.items()})
        self.implicit = self.family in ("rosenbrock", "esdirk")
        self.stochastic = self.family in ("em", "sie", "sri", "sra")
        if not self.stochastic:
            self._check()

    def _check(self) -> None:
        rows, nodes = [*self.A, *self.extra_A], [*self.c, *self.extra_c]
        facts = [(len(row), i) for i, row in enumerate(rows)] + [(len(self.b), self.stages)]
        ends = [*self.b, *[Fraction(0)] * len(self.extra_c)]
        sums: list[tuple[Any, Any]] = [(sum(row), end) for row, end in zip(self.b_theta, ends, strict=True)]
        if self.family != "rosenbrock":
            sums += [(sum(row) + (self.gamma if row else 0), c) for row, c in zip(rows, nodes, strict=True)]
            sums += [(sum(self.e), 0)]
            for k in range(self.order):
                sums += [(sum(b * c**k for b, c in zip(self.b, self.c, strict=True)), Fraction(1, k + 1))]
        if any(abs(found - wanted) > 1e-12 for found, wanted in [*facts, *sums]):
            raise ValueError(f"The coefficients of {self.name} fail their consistency conditions.")

    @property
    def error_order(self) -> int:
        """The power of h in the error estimate."""
        return min(self.order, self.embedded_order) + 1

    @property
    def solution_stages(self) -> int:
        """How many stages a step needs without an error estimate."""
        return 1 + max(i for i, weight in enumerate(self.b) if weight)

    @functools.cached_property
    def interpolation_stages(self) -> set[int]:
        """The stages that the interpolant reads, directly or through later ones."""
        needed = {i for i, row in enumerate(self.b_theta) if any(row)}
        for i, row in reversed(list(enumerate([*self.A, *self.extra_A]))):
            needed |= {j for j, weight in enumerate(row) if weight and i in needed}
        return needed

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

    @property
    def stage_weights(self) -> tuple[float, ...]:
        """The distinct coefficients in the stages of an explicit step that has no error estimate."""
        rows = self.A[: self.solution_stages] if self.family == "explicit_rk" else []
        return tuple(dict.fromkeys(float(a) for row in rows for a in row if a))

    @functools.cached_property
    def stability_limit(self) -> float:
        """How far along the negative real axis an explicit step stays stable."""
        rows = [[float(a) for a in row] for row in [*self.A, self.b]]
        for hundredths in range(1, 10_000):
            values: list[float] = []
            for row in rows:
                values.append(1 - hundredths / 100 * sum(a * v for a, v in zip(row, values, strict=True)))
            if abs(values[-1]) > 1:
                break
        return hundredths / 100


@functools.cache
def _load(name: str) -> Method:
    return Method(json.loads((Path(__file__).with_name("coefficients") / f"{name}.json").read_text()))


def method_named(name: Any) -> Method:
    if not isinstance(name, str) or name.lower() not in NAMES:
        meant = _NEAREST_KIN.get(str(name).lower(), str(name))
        raise InputError(f"Unknown method {name!r}. {suggest(meant, NAMES)}")
    return _load(name.lower())
