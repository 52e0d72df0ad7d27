"""Explicit Runge-Kutta methods, saved times, failures and ensembles."""

from collections.abc import Iterator

import numpy as np

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.check.trial import Trial

# x + iv = exp(iwt). Without growth, y = x + exp(-rate t). With growth alone, y = y0/(1 - y0 t).
ROTOR = kg.Model(
    {"x": "-w*v", "v": "w*x", "y": "-rate*(y - x) - w*v + growth*y**2"},
    initial={"x": 1, "v": 0, "y": 2},
    params={"w": 1, "rate": 1, "growth": 0},
)
_W = np.linspace(0.5, 2, 101)


def explicit_adaptive(on: Trial) -> Iterator[Answer]:
    sol = on.solve(ROTOR, (0, 3), params={"w": _W}, saveat=[3], method="tsit5")
    yield compare("x", sol["x"][:, 0], np.cos(3 * _W), on.adaptive_limit)
    yield compare("y", sol["y"][:, 0], np.cos(3 * _W) + np.exp(-3), on.adaptive_limit)


def explicit_fixed(on: Trial) -> Iterator[Answer]:
    """A step of rk4 multiplies by the Taylor polynomial of exp, of degree 4."""
    sol = on.solve(ROTOR, (0, 4), params={"w": _W}, dt=0.25, method="rk4")
    z = 0.25j * _W
    expected = (1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24) ** 16
    yield compare("x", sol["x"], expected.real, on.rounding_limit(16))
    yield compare("v", sol["v"], expected.imag, on.rounding_limit(16))


def saved_times(on: Trial) -> Iterator[Answer]:
    """Each trajectory has its own, forward or backward, and some rows are padded."""
    ends = np.linspace(-3, 3, 101)
    times = ends[:, None] * np.linspace(0, 1, 23) ** 2
    times[::3, -5:] = np.nan
    sol = on.solve(ROTOR, (0, ends), params={"rate": 0}, saveat=times, method="tsit5")
    yield compare("v", sol["v"], np.sin(times), on.adaptive_limit)


def failures(on: Trial) -> Iterator[Answer]:
    """A blow-up at t = 1/4, a NaN and an endless run each get their status, and spare their neighbours."""
    starts, w = np.array([0.5, 4, -1, np.nan, 0.25, 0]), [0, 0, 0, 0, 0, 1e5]
    inputs = {"initial": {"y": starts}, "params": {"w": w, "rate": 0, "growth": [1, 1, 1, 1, 1, 0]}}
    sol = on.solve(ROTOR, (0, 1), saveat=[1], method="tsit5", max_steps=5000, on_failure="ignore", **inputs)
    good, status = kg.Status.SUCCESS, kg.Status
    expected = [good, status.STEP_TOO_SMALL, good, status.NOT_FINITE, good, status.MAX_STEPS]
    yield compare("status", sol.status, expected)
    yield compare("y", sol["y"][:, 0], [1, np.nan, -0.5, np.nan, 1 / 3, np.nan], on.adaptive_limit)
    yield compare("t_end", sol.t_end[:5], [1, 0.25, 1, 0, 1], on.adaptive_limit)


def uneven_ensemble(on: Trial) -> Iterator[Answer]:
    """More trajectories than a large GPU holds at once. Most are brief, and a few long ones lie among them."""
    ends = (6 * np.random.default_rng(1).random(300_007) ** 20 + 0.001).astype(on.dtype)
    sol = on.solve(ROTOR, (0, ends), saveat=ends[:, None], method="tsit5")
    yield compare("v", sol["v"][:, 0], np.sin(ends, dtype=float), on.adaptive_limit)
    yield compare("t_end", sol.t_end, ends)


def same_bits_explicit(on: Trial) -> Iterator[Answer]:
    yield from on.same_bits(ROTOR, (0, 3), params={"w": _W}, saveat=7, method="tsit5")
    yield from on.same_bits(ROTOR, (0, 4), params={"w": _W}, dt=0.25, method="rk4")
