"""Events that are easily lost, or that fire when they should not."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.traps.parts import Answer, Dice, Part
from benchmarks.traps.sources import SINES, gamma_density, sines

_COUNTER = {"count": ("0", "0")}
_COUNT = {"count": "count + 1"}


def _doses(trigger: dict, dice: Dice) -> Part:
    period = dice.end / (dice.whole(1, 5) + dice.uniform(0.3, 0.8))
    part = gamma_density(dice, np.arange(0, dice.end, period))
    return replace(part, params=part.params | {"period": period}, events=(trigger | {"set": {"d": "t"}},))


scheduled_doses = partial(_doses, {"at": "period", "every": "period"})
triggered_doses = partial(_doses, {"when": "t > d + period"})


def _counted(condition: str, both_ways: bool, dice: Dice) -> Part:
    params, _, crossings = sines(dice)
    count = len(crossings if both_ways else crossings[::2])
    return Part(params, _COUNTER, {"count": Answer(count, 1)}, events=({"when": condition, "set": _COUNT},))


rises_of_sines = partial(_counted, f"{SINES} > level", False)
crossings_of_sines = partial(_counted, f"Eq({SINES}, level)", True)


def turns(dice: Dice) -> Part:
    count, start = dice.whole(3, 40), dice.uniform(0.5, 5)
    return Part(
        {"start": start, "speed": (2 * np.pi * (count + dice.uniform(0.2, 0.8)) - start) / dice.end},
        {"angle": ("speed", "start")} | _COUNTER,
        {"count": Answer(count, 1)},
        events=({"when": "Eq(Mod(angle, 2*pi), 0)", "set": _COUNT},),
    )


def _spiking(dice: Dice, slope: str, rise: float, **params: float) -> Part:
    """`rise` is the time that this slope takes from `reset` to `peak`."""
    count = dice.whole(2, 20)
    period = dice.end / (count + dice.uniform(0.2, 0.8))
    return Part(
        params | {"rate": rise / period},
        {"v": (f"rate*({slope})", "reset"), "last": ("0", "0")} | _COUNTER,
        {"count": Answer(count, 1), "last": Answer(count * period, dice.end)},
        events=({"when": "v > peak", "set": {"v": "reset", "last": "t"} | _COUNT},),
    )


def exponential_spikes(dice: Dice) -> Part:
    drive, reset, peak = dice.spread(0.5, 5), -dice.uniform(2, 10), dice.uniform(20, 45)
    rise = (math.log1p(drive * math.exp(-reset)) - math.log1p(drive * math.exp(-peak))) / drive
    return _spiking(dice, "exp(v) + drive", rise, drive=drive, reset=reset, peak=peak)


def quadratic_spikes(dice: Dice) -> Part:
    reset, peak = -dice.uniform(0.5, 5), dice.spread(1e3, 1e16)
    return _spiking(dice, "v**2 + 1", math.atan(peak) - math.atan(reset), reset=reset, peak=peak)


def ceiling(dice: Dice) -> Part:
    level = dice.size()
    return Part(
        {"level": level, "k": dice.spread(40, 1000) / dice.end},
        {"v": ("k*(level - v)", "0")} | _COUNTER,
        {"count": Answer(0, 1), "v": Answer(level, level)},
        events=({"when": "v > level", "set": {"v": "0"} | _COUNT},),
    )


def washout(dice: Dice) -> Part:
    k = dice.spread(100, 1000) / dice.end
    return Part(
        {"start": dice.size(), "k": k, "slow": k * dice.uniform(0.2, 0.6)},
        {"x": ("-k*x", "start"), "y": ("k*x - slow*y", "0")} | _COUNTER,
        {"count": Answer(0, 1)},
        events=({"when": "y < 0", "set": _COUNT},),
    )
