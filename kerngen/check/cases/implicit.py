"""Stiff methods, constraints and mass matrices."""

from collections.abc import Iterator

import numpy as np
import sympy as sp

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.check.cases.explicit import ROTOR
from kerngen.check.trial import Trial

_RATES = np.geomspace(1, 1e6, 41)
_TIMES = np.linspace(0, 3, 7)


def rosenbrock(on: Trial) -> Iterator[Answer]:
    sol = on.solve(ROTOR, (0, 3), params={"rate": _RATES}, saveat=_TIMES, method="rodas5p")
    yield compare("y", sol["y"], np.cos(_TIMES) + np.exp(-_RATES[:, None] * _TIMES), on.adaptive_limit)


def automatic_stiff_solve(on: Trial) -> Iterator[Answer]:
    rates = np.resize([1, 1e5, 2, 3, 1e6], 101)
    sol = on.solve(ROTOR, (0, 3), params={"rate": rates}, saveat=_TIMES)
    yield compare("stiff", sol.stats["stiff"], rates > 3)
    yield compare("y", sol["y"], np.cos(_TIMES) + np.exp(-rates[:, None] * _TIMES), on.adaptive_limit)


def constraints(on: Trial) -> Iterator[Answer]:
    """From a wrong guess, z = sqrt(x) and so z = sqrt(x0) - t/2. A negative x has no such z."""
    model = kg.Model({"x": "-z"}, algebraic={"z": "z**2 - x"}, initial={"x": 4, "z": 5})
    roots = np.append(np.linspace(2, 4, 40), np.nan)
    starts = np.nan_to_num(roots**2, nan=-1)
    sol = on.solve(model, (0, 3), initial={"x": starts}, saveat=_TIMES, method="rodas4", on_failure="ignore")
    yield compare("z", sol["z"], roots[:, None] - _TIMES / 2, on.adaptive_limit)
    yield compare("status", sol.status, np.where(starts < 0, kg.Status.INCONSISTENT, kg.Status.SUCCESS))


def esdirk_with_mass_matrix(on: Trial) -> Iterator[Answer]:
    """u + v decays at the rate 1/3, and u - v at `rate`."""
    rhs = {"u": "-(u + v)/2 - rate*(u - v)/2", "v": "-(u + v)/2 + rate*(u - v)/2"}
    model = kg.Model(rhs, mass=[[2, 1], [1, 2]], initial={"u": 2, "v": 0}, params={"rate": 1})
    rates = np.geomspace(1, 1e3, 41)
    sol = on.solve(model, (0, 3), params={"rate": rates}, saveat=_TIMES, method="kvaerno5")
    slow, fast = np.exp(-_TIMES / 3), np.exp(-rates[:, None] * _TIMES)
    yield compare("u", sol["u"], slow + fast, on.adaptive_limit)
    yield compare("v", sol["v"], slow - fast, on.adaptive_limit)


def bdf_in_a_workspace(on: Trial) -> Iterator[Answer]:
    """A ring too large for a GPU thread's stack. Its longest wave decays at 4 sin(pi/n)^2 times the rate."""
    n, u = 200, sp.IndexedBase("u")
    i, wave = sp.Idx("i", n), np.cos(2 * np.pi * np.arange(n) / n)
    rhs = {u[i]: sp.Symbol("rate") * (u[(i - 1) % n] - 2 * u[i] + u[(i + 1) % n])}
    rates = np.geomspace(10, 1e3, 41)
    sol = on.solve(
        kg.Model(rhs, initial={u: wave}, params={"rate": 1}), (0, 1), params={"rate": rates}, method="bdf"
    )
    yield compare(
        "u", sol["u"], np.outer(np.exp(-4 * np.sin(np.pi / n) ** 2 * rates), wave), on.adaptive_limit
    )


def same_bits_stiff(on: Trial) -> Iterator[Answer]:
    yield from on.same_bits(ROTOR, (0, 3), params={"rate": _RATES}, saveat=_TIMES)
