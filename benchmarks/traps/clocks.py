"""What a pulse, a window or a guard is a function of: time, or a state that moves along a known path."""

from typing import NamedTuple

import numpy as np

from benchmarks.traps.parts import Curve, Dice


class Clock(NamedTuple):
    """The symbol `name` follows `path`, and passes `level` at `speed`. `times` is the inverse of `path`."""

    name: str
    path: Curve
    times: Curve
    level: float
    speed: float
    params: dict[str, float]
    states: dict[str, tuple[str, str]]


def time(dice: Dice) -> Clock:
    return Clock("t", lambda t: t, lambda levels: levels, dice.position(), 1.0, {}, {})


def ramp(dice: Dice) -> Clock:
    start = dice.spread(1, 1e3)
    speed = start * dice.uniform(0.5, 1.5) / dice.end
    return Clock(
        "s",
        lambda t: start - speed * t,
        lambda levels: (start - levels) / speed,
        start - speed * dice.position(),
        speed,
        {"start": start, "speed": speed},
        {"s": ("-speed", "start")},
    )


def decay(dice: Dice) -> Clock:
    start, k = dice.spread(1, 1e3), dice.uniform(0.5, 3) / dice.end
    level = start * np.exp(-k * dice.position())
    return Clock(
        "s",
        lambda t: start * np.exp(-k * t),
        lambda levels: np.log(start / levels[levels > 0]) / k,
        level,
        k * level,
        {"start": start, "k": k},
        {"s": ("-k*s", "start")},
    )


def orbit(dice: Dice) -> Clock:
    """It passes the level briskly, and ends near a turning point, so an error of phase matters little."""
    start, omega = dice.spread(1, 1e3), np.pi * (dice.whole(1, 5) + dice.uniform(-0.1, 0.1)) / dice.end
    level = start * dice.uniform(-0.5, 0.5)

    def times(levels: np.ndarray) -> np.ndarray:
        angles = np.arccos(np.clip(levels / start, -1, 1))
        return np.add.outer(2 * np.pi * np.arange(4), np.r_[angles, -angles]) / omega

    return Clock(
        "s",
        lambda t: start * np.cos(omega * t),
        times,
        level,
        omega * np.sqrt(start**2 - level**2),
        {"start": start, "omega": omega},
        {"s": ("omega*r", "start"), "r": ("-omega*s", "0")},
    )
