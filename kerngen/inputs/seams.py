"""The times at which a Simulation's windows end."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import broadcasts_to, shared
from kerngen.inputs.options import LIMITS, MOST_STEPS

# One time for all trajectories, or an array that broadcasts to the batch. Python's arithmetic serves both, and is
# many times faster than NumPy's on one number.
Time = Any
_EPSILON = LIMITS["float64"][0]
_MOST_DRIFT = 1e-3  # Of a step.


@dataclass(frozen=True)
class Grid:
    """Where a Simulation with fixed steps has them end."""

    origin: Time
    dt: float
    dtype: str
    noise: bool

    def aligned(self, t: Time) -> Time:
        """`t`, or the point of the grid from which it has drifted by no more than adding up steps would explain."""
        origin, dt = self.origin, self.dt
        steps = ((t - origin) / dt + 0.5) // 1
        point, scale = origin + steps * dt, abs(t) + abs(origin)
        gap, rounding = abs(t - point), LIMITS[self.dtype][0] * scale
        off = (gap > 2 * rounding) | (gap > dt / 16)
        too_many, too_coarse = steps > MOST_STEPS, (rounding > dt / 8) & self.noise
        if not _any(off | too_many | too_coarse):
            return t
        if _any(too_many):
            raise InputError(f"dt={dt:g} would take more than {MOST_STEPS:,} steps since the start.")
        if _any(too_coarse):
            raise InputError(
                f"{self.dtype} cannot tell steps of dt={dt:g} apart near t={np.max(np.abs(t)):g}, as a seam in "
                "noise must. Use float64 or longer steps, or start nearer to 0."
            )
        drifted = off & (gap <= 4 * rounding + steps * _EPSILON * scale) & (gap <= _MOST_DRIFT * dt)
        if self.noise and _any(off ^ drifted):
            bad, first = _first(off ^ drifted, t), _first(off ^ drifted, origin)
            before = first + (bad - first) // dt * dt
            raise InputError(
                f"With noise, a window must end on the grid of steps, and {bad:.15g} lies between {before:.12g} "
                f"and {before + dt:.12g}. End it on one of those, or start with a dt that divides the windows."
            )
        return np.where(drifted, point, t) if np.ndim(drifted) else point if drifted else t


def not_before(t1: Time, t: Time) -> Time:
    """`t1`, which must be finite and no earlier than `t`, except by rounding."""
    if _any((t1 != t1) | (abs(t1) == math.inf)):
        raise InputError("A window must end at a finite time. To run until an event, give a generous end.")
    if not _any(t1 < t):
        return t1
    backward = t1 < t - 4 * _EPSILON * abs(t)
    if _any(backward):
        raise InputError(
            f"A Simulation only moves forward, and is at t={_first(backward, t):.15g}, so it cannot advance to "
            f"{_first(backward, t1):.15g}. advance takes the time to stop at, and not the length of the window."
        )
    return shared(np.maximum(t1, t))


def require_batch_shape(own: tuple[int, ...], batch: tuple[int, ...], name: str) -> None:
    if not broadcasts_to(own, batch):
        raise InputError(f"{name} has shape {own}, which does not broadcast to the Simulation's {batch}.")


def _any(truth: Any) -> Any:
    return truth if truth.__class__ is bool else truth.any()


def _first(where: Any, t: Time) -> float:
    return float(np.broadcast_to(t, np.shape(where))[where].flat[0])
