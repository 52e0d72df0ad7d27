"""Times whole calls of the Lorenz ensemble, and checks what they give."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.check.trial import Trial
from kerngen.runtime.launcher import Device

STEPS, DTYPE = 1000, "float32"
_LORENZ = kg.Model(
    {"x": "sigma*(y - x)", "y": "x*(rho - z) - y", "z": "x*y - beta*z"},
    initial={"x": 1, "y": 0, "z": 0},
    params={"sigma": 10, "rho": None, "beta": 8 / 3},
)
# A larger ensemble repeats each value, so that the host can check every trajectory.
_RHO = np.linspace(0, 21, 512, dtype=DTYPE)
_MOST_TRAJECTORIES = 2**23
_LONG_ENOUGH_SECONDS = 0.2


@dataclass(frozen=True)
class Timing:
    trajectories: int
    seconds: float
    answers: list[Answer]


def lorenz_on_host(rho: Any) -> Any:
    """The states at t = 1, on a last axis, by the classical Runge-Kutta method in float64. Good to 1e-8."""

    def slope(state: Any) -> Any:
        x, y, z = state
        return np.array([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    state, h = np.outer([1.0, 0, 0], np.ones_like(rho)), 1 / STEPS
    for _ in range(STEPS):
        k1 = slope(state)
        k2 = slope(state + h / 2 * k1)
        k3 = slope(state + h / 2 * k2)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + h * k3))
    return state.T


def time_lorenz(device: Device) -> Timing:
    """The best of three calls, at the first size that takes long enough to time."""
    on, expected, answers = Trial(device, DTYPE), lorenz_on_host(_RHO)[:, None], []

    def call(size: int) -> float:
        rho = np.repeat(_RHO, size // len(_RHO))
        started = time.perf_counter()
        sol = on.solve(_LORENZ, (0, 1), params={"rho": rho}, dt=1 / STEPS, method="tsit5")
        seconds = time.perf_counter() - started
        ends = np.stack([np.reshape(sol[name], (len(_RHO), -1)) for name in "xyz"], axis=1)
        extremes = np.stack([ends.min(axis=-1), ends.max(axis=-1)], axis=1)
        # Steps this short leave only the rounding of the state, once in each.
        answers.append(compare("state", extremes, expected, STEPS * on.eps))
        return seconds

    size = len(_RHO)
    call(size)  # This one compiles.
    while call(size) < _LONG_ENOUGH_SECONDS and size < _MOST_TRAJECTORIES:
        size *= 4
    return Timing(size, min(call(size) for _ in range(3)), answers)
