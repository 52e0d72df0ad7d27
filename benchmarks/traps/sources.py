"""Terms that feed a state: pulses, windows, sums of sines, guarded roots and integrable singularities."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.traps.numerics import AROUND, integral, roots
from benchmarks.traps.parts import Curve, Dice, Part, Source, Spelling

# A formula of {u} with the centre c and the width w, and its value as a function of z = (u - c)/w.
Shape = tuple[str, Curve]


def _edges(z: np.ndarray) -> np.ndarray:
    return np.tanh(3 * (z + 1)) - np.tanh(3 * (z - 1))


def _box(z: np.ndarray) -> np.ndarray:
    return 1.0 * (abs(z) < 1)


def _root(z: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(z, 0))


PULSES: dict[str, Shape] = {
    "gaussian": ("exp(-({u} - c)**2/(2*w**2))", lambda z: np.exp(-(z**2) / 2)),
    "lorentzian": ("w**2/(({u} - c)**2 + w**2)", lambda z: 1 / (1 + z**2)),
    "sech": ("1/cosh(({u} - c)/w)**2", lambda z: np.cosh(z) ** -2),
    "tanh edges": ("tanh(3*({u} - c + w)/w) - tanh(3*({u} - c - w)/w)", _edges),
    "logistic edges": ("2/(1 + exp(-6*({u} - c + w)/w)) - 2/(1 + exp(-6*({u} - c - w)/w))", _edges),
}
WINDOWS: dict[str, Shape] = {
    "piecewise": ("Piecewise((1, ({u} > c - w) & ({u} < c + w)), (0, True))", _box),
    "distance": ("Piecewise((1, Abs({u} - c) < w), (0, True))", _box),
    "square": ("Piecewise((0, ({u} - c)**2 >= w**2), (1, True))", _box),
    "heavisides": ("Heaviside({u} - c + w)*Heaviside(c + w - {u})", _box),
    "tent": ("Max(0, 1 - Abs({u} - c)/w)", lambda z: np.maximum(0, 1 - abs(z))),
}
GUARDS: dict[str, Shape] = {
    "root of max": ("sqrt(Max(({u} - c)/w, 0))", _root),
    "power of max": ("Max(0, ({u} - c)/w)**1.5", lambda z: _root(z) ** 3),
    "piecewise root": ("Piecewise((sqrt((c - {u})/w), {u} < c), (0, True))", lambda z: _root(-z)),
}


def feeding(dice: Dice, formula: str, rate: Curve, knots, **params: float) -> Part:
    """The formula, at the height that makes it deliver an amount of the model's scale."""
    height = dice.size() / integral(rate, dice.end, knots)
    source = Source(f"height*({formula})", lambda t: height * rate(t), np.ravel(knots))
    return Part(params | {"height": height}, source=source)


def _passing(shape: Shape, draw_clock, dice: Dice) -> Part:
    (formula, profile), clock = shape, draw_clock(dice)
    c, w = clock.level, clock.speed * dice.width()
    knots = clock.times(c + w * AROUND)
    part = feeding(dice, formula.format(u=clock.name), lambda t: profile((clock.path(t) - c) / w), knots)
    return replace(part, params=part.params | clock.params | {"c": c, "w": w}, states=clock.states)


def spelled(shapes: dict[str, Shape], *arguments) -> dict[str, Spelling]:
    """Each shape as a function of each clock."""
    return {
        f"{name} of {clock.__name__}": partial(_passing, shape, clock)
        for name, shape in shapes.items()
        for clock in arguments
    }


GAMMA_DENSITY = "exp(n*log(r*(t - d)) - r*(t - d) - loggamma(n + 1))"


def gamma_density(dice: Dice, starts: np.ndarray, formula: str = GAMMA_DENSITY, n: float = 0) -> Part:
    """A pulse after each of `starts`, of which the formula's d is the latest."""
    n = n or dice.uniform(3, 25)
    r = math.sqrt(n + 1) / min(dice.width(), dice.end / 300)

    def rate(t: np.ndarray) -> np.ndarray:
        age = r * np.maximum(t - starts[np.maximum(np.searchsorted(starts, t) - 1, 0)], 0)
        return age**n * np.exp(-age) / math.gamma(n + 1)

    knots = np.add.outer(starts, np.r_[0, n + math.sqrt(n) * AROUND] / r)
    return feeding(dice, formula, rate, knots, n=n, r=r, d=starts[0])


def gamma_from_the_start(dice: Dice) -> Part:
    return gamma_density(dice, np.zeros(1))


def delayed_gamma(dice: Dice) -> Part:
    return gamma_density(dice, np.array([dice.position()]), f"Piecewise(({GAMMA_DENSITY}, t > d), (0, True))")


def erlang(dice: Dice) -> Part:
    formula = "(r*Max(t - d, 0))**n*exp(-r*Max(t - d, 0))/6"
    return gamma_density(dice, np.array([dice.position()]), formula, n=3)


def _periodic(formula: str, profile, dice: Dice) -> Part:
    """`profile` takes the angle from the nearest centre, and the width as an angle."""
    period = dice.end / dice.uniform(2, 8)
    c, w = period * dice.uniform(0.2, 0.8), dice.width()
    knots = np.add.outer(c + period * np.arange(-1, 9), np.clip(w * AROUND, -period / 2, period / 2))

    def rate(t: np.ndarray) -> np.ndarray:
        return profile(np.pi * ((t - c + period / 2) % period / period - 0.5), np.pi * w / period)

    return feeding(dice, formula, rate, knots, c=c, w=w, period=period)


pulse_of_sine = partial(
    _periodic,
    "exp(-(period*sin(pi*(t - c)/period)/(pi*w))**2)",
    lambda angle, width: np.exp(-((np.sin(angle) / width) ** 2)),
)
von_mises = partial(
    _periodic,
    "exp((cos(2*pi*(t - c)/period) - 1)*(period/(2*pi*w))**2)",
    lambda angle, width: np.exp(-((np.sin(angle) / width) ** 2) / 2),
)
pulse_of_remainder = partial(
    _periodic,
    "exp(-((Mod(t - c + period/2, period) - period/2)/w)**2)",
    lambda angle, width: np.exp(-((angle / width) ** 2)),
)
window_of_remainder = partial(
    _periodic,
    "Piecewise((1, Mod(t - c + w, period) < 2*w), (0, True))",
    lambda angle, width: _box(angle / width),
)

SINES = "sin(a*t) + b*sin(f*t + phase)"


def sines(dice: Dice) -> tuple[dict[str, float], Curve, np.ndarray]:
    """The parameters of SINES and a `level`, the sum's excess over that, and the times at which they cross.

    The sum starts below the level. Draws that graze it are dropped, as rounding would decide their count.
    """
    a = 2 * np.pi * dice.uniform(4, 20) / dice.end
    b, f, phase = dice.uniform(0.3, 1), a * dice.uniform(0.4, 2.5), dice.uniform(0, 2 * np.pi)
    level = (1 + b) * dice.uniform(0.6, 0.97)

    def excess(t: np.ndarray) -> np.ndarray:
        return np.sin(a * t) + b * np.sin(f * t + phase) - level

    turns = roots(lambda t: a * np.cos(a * t) + b * f * np.cos(f * t + phase), np.linspace(0, dice.end, 8000))
    edges = np.r_[0, turns, dice.end]
    crossings = roots(excess, edges)
    if len(crossings) < 2 or abs(excess(edges)).min() < 1e-3:
        return sines(dice)
    return {"a": a, "b": b, "f": f, "phase": phase, "level": level}, excess, crossings


def _above_level(formula: str, profile: Curve, dice: Dice) -> Part:
    params, excess, crossings = sines(dice)
    return feeding(dice, formula, lambda t: profile(excess(t)), crossings, **params)


sines_compared = partial(_above_level, f"Piecewise((1, {SINES} > level), (0, True))", lambda z: 1.0 * (z > 0))
sines_heaviside = partial(_above_level, f"Heaviside({SINES} - level)", lambda z: 1.0 * (z > 0))
sines_clipped = partial(_above_level, f"Max({SINES} - level, 0)", lambda z: np.maximum(z, 0))


def daylight(dice: Dice) -> Part:
    period = dice.end / dice.uniform(1, 8)
    return feeding(
        dice,
        "Max(0, sin(2*pi*t/period))**1.5",
        lambda t: _root(np.sin(2 * np.pi * t / period)) ** 3,
        period / 2 * np.arange(17),
        period=period,
    )


def _singular(formula: str, profile, dice: Dice) -> Part:
    """`profile` takes t - c and the power."""
    c, n = dice.position(), dice.uniform(0.6, 0.9)
    return feeding(dice, formula, lambda t: profile(t - c, n - 1), c, c=c, n=n)


singular_onset = partial(
    _singular,
    "Piecewise(((t - c)**(n - 1), t > c), (0, True))",
    lambda age, power: np.where(age > 0, age**power, 0),
)
singular_cusp = partial(_singular, "Abs(t - c)**(n - 1)", lambda age, power: abs(age) ** power)


def singular_logarithm(dice: Dice) -> Part:
    c, w = dice.position(), dice.end
    return feeding(dice, "-log(Abs(t - c)/w)", lambda t: -np.log(abs(t - c) / w), c, c=c, w=w)
