"""Small systems with closed forms: poles, sliding, edges of domains, hidden stiffness and growth from a seed."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.traps.numerics import integral
from benchmarks.traps.parts import Answer, Dice, Part, Source


def _saturable(dice: Dice) -> tuple[float, float, float]:
    """A start, a rate that uses it up within the span, and a K that is tiny beside it but well above atol."""
    start = dice.spread(10, 1e4)
    return start, start / (0.9 * dice.position()), start * dice.spread(1e-6, 1e-3)


def michaelis_menten(dice: Dice) -> Part:
    start, top, half = _saturable(dice)
    # After the bend, x falls with a time constant below a thousandth of the span.
    return Part(
        {"start": start, "top": top, "K": half},
        {"x": ("-top*x/(K + x)", "start"), "product": ("top*x/(K + x)", "0")},
        {"x": Answer(0, start), "product": Answer(start, start)},
    )


def _supplied(uptake: str, power: int, dice: Dice) -> Part:
    """It settles where the uptake matches the supply."""
    start, net, half = _saturable(dice)
    supply = net * dice.uniform(0.1, 1)
    return Part(
        {"start": start, "top": net + supply, "K": half, "supply": supply},
        {"x": (f"supply - {uptake}", "start")},
        {"x": Answer(half * (supply / net) ** (1 / power), start)},
    )


supplied_uptake = partial(_supplied, "top*x/(K + x)", 1)
reciprocal_uptake = partial(_supplied, "top/(1 + K/x)", 1)
hill_uptake = partial(_supplied, "top*x**2/(K**2 + x**2)", 2)


def spherical_wave(dice: Dice) -> Part:
    """The guard gives the limit of a 0/0 at the start."""
    start, angle = dice.size(), dice.uniform(1, 2.5)
    return Part(
        {"start": start, "k": (angle / dice.end) ** 2},
        {"x": ("v", "start"), "v": ("Piecewise((-k*x/3, Eq(t, 0)), (-k*x - 2*v/t, True))", "0")},
        {"x": Answer(start * math.sin(angle) / angle, start)},
    )


def _relay(slope: str, dice: Dice) -> Part:
    level = dice.size()
    up = level / dice.position()
    params = {"level": level, "up": up, "down": up * dice.spread(0.1, 10)}
    return Part(params, {"x": (slope, "0")}, {"x": Answer(level, level)})


piecewise_relay = partial(_relay, "Piecewise((-down, x > level), (up, True))")
sign_relay = partial(_relay, "(up - down)/2 - (up + down)/2*sign(x - level)")


def thermostat(dice: Dice) -> Part:
    """At its level, the heater is on for just the share of the time that makes up the loss."""
    level, reached, k = dice.size(), dice.position(), dice.uniform(0.5, 2) / dice.end
    power = k * level / -math.expm1(-k * reached)
    used = power * reached + k * level * (dice.end - reached)
    return Part(
        {"level": level, "power": power, "k": k},
        {"x": ("power*Heaviside(level - x) - k*x", "0"), "used": ("power*Heaviside(level - x)", "0")},
        {"x": Answer(level, level), "used": Answer(used, used)},
    )


def outrun_tracker(dice: Dice) -> Part:
    """It meets an accelerating target, slides along it, and is left behind."""
    lost, speed = dice.end * dice.uniform(0.4, 0.9), dice.size() / dice.end
    met, q = lost * dice.uniform(0.1, 0.8), speed / (2 * lost)
    last = q * lost**2 + speed * (dice.end - lost)
    return Part(
        {"start": q * met**2 + speed * met, "speed": speed, "q": q},
        {"x": ("-speed*sign(x - q*t**2)", "start")},
        {"x": Answer(last, last)},
    )


def _rubbing_spring(friction: str, dice: Dice) -> Part:
    """Each swing is shorter by twice the reach of friction. It sticks at the first turn within that reach."""
    swings, anchor = dice.whole(1, 4), dice.size()
    omega, reach = swings * np.pi / dice.position(), anchor * dice.uniform(0.03, 0.1)
    left = reach * dice.uniform(-0.8, 0.8)
    pull = 2 * swings * reach + left
    return Part(
        {"start": anchor + pull, "anchor": anchor, "k": omega**2, "f": reach * omega**2},
        {"x": ("v", "start"), "v": (f"k*(anchor - x) - {friction}", "0")},
        {"x": Answer(anchor + (-1) ** swings * left, anchor), "v": Answer(0, anchor * omega)},
    )


sign_friction = partial(_rubbing_spring, "f*sign(v)")
piecewise_friction = partial(_rubbing_spring, "Piecewise((f, v > 0), (-f, v < 0), (0, True))")


def breakaway(dice: Dice) -> Part:
    """A block stops, and stays until a growing push overcomes friction."""
    freed, f = dice.end * dice.uniform(0.3, 0.7), 10 * dice.size() / dice.end
    stopped, push = freed * dice.uniform(0.1, 0.8), f / freed
    start, last = f * stopped - push * stopped**2 / 2, push * (dice.end - freed) ** 2 / 2
    return Part(
        {"start": start, "push": push, "f": f},
        {"v": ("push*t - f*sign(v)", "start")},
        {"v": Answer(last, max(start, last))},
    )


def _draining(outflow: str, power: float, dice: Dice) -> Part:
    """A tank that runs dry within the span. What leaves it is a source."""
    start, dry = dice.size(), dice.position()
    k = start ** (1 - power) / ((1 - power) * dry)

    def rate(t: np.ndarray) -> np.ndarray:
        return k * start**power * np.maximum(1 - t / dry, 0) ** (power / (1 - power))

    source = Source(outflow, rate, np.array([dry]))
    return Part({"start": start, "k": k}, {"h": (f"-{outflow}", "start")}, {"h": Answer(0, start)}, source)


torricelli = partial(_draining, "k*sqrt(h)", 0.5)
guarded_torricelli = partial(_draining, "k*sqrt(Max(h, 0))", 0.5)


def fractional_order(dice: Dice) -> Part:
    power = dice.uniform(0.3, 0.8)
    part = _draining("k*h**n", power, dice)
    return replace(part, params=part.params | {"n": power})


def epidemic(dice: Dice) -> Part:
    """With these powers, the last of the susceptible are infected in a finite time."""
    total, seed = 100 * dice.size(), dice.uniform(0.01, 0.1)
    susceptible, infected = total * (1 - seed), total * seed
    # The integral of dS/(S^0.8 I^0.75), in z = S^0.2.
    duration = integral(lambda z: 5 * (total - z**5) ** -0.75, susceptible**0.2)
    return Part(
        {"S0": susceptible, "I0": infected, "beta": duration / dice.position()},
        {"S": ("-beta*S**0.8*I**0.75", "S0"), "I": ("beta*S**0.8*I**0.75", "I0")},
        {"S": Answer(0, total), "I": Answer(total, total)},
    )


def filling(dice: Dice) -> Part:
    """The edge is not at 0."""
    brim = dice.size()
    return Part(
        {"brim": brim, "k": 2 * math.sqrt(brim) / dice.position()},
        {"x": ("k*sqrt(brim - x)", "0")},
        {"x": Answer(brim, brim)},
    )


def weibull(dice: Dice) -> Part:
    start, c, n = dice.size(), dice.position(), dice.uniform(0.6, 0.9)
    life = (dice.end - c) * dice.uniform(0.4, 2)
    return Part(
        {"start": start, "c": c, "n": n, "life": life},
        {"x": ("Piecewise((-x*n/life*((t - c)/life)**(n - 1), t > c), (0, True))", "start")},
        {"x": Answer(start * math.exp(-(((dice.end - c) / life) ** n)), start)},
    )


def steep_start(dice: Dice) -> Part:
    last = 1e4 * dice.size()
    start = last * dice.spread(1e-6, 1e-2)
    params = {"start": start, "a": (last**2 - start**2) / (2 * dice.end)}
    return Part(params, {"x": ("a/x", "start")}, {"x": Answer(last, last)})


def _fast(dice: Dice) -> float:
    return dice.spread(1e4, 1e8) / dice.end


def fast_byproduct(dice: Dice) -> Part:
    """The fast state is tiny, and nothing reads it."""
    start, a = 1e3 * dice.size(), dice.uniform(2, 10) / dice.end
    b = a * dice.uniform(0.1, 0.3)
    made = start * a / (a - b) * (math.exp(-b * dice.end) - math.exp(-a * dice.end))
    return Part(
        {"start": start, "a": a, "b": b, "leak": b / 300, "fast": _fast(dice)},
        {"R": ("-a*R", "start"), "P": ("a*R - b*P", "0"), "C": ("leak*P - fast*C", "0")},
        {"P": Answer(made, start)},
    )


def fast_exchange(dice: Dice) -> Part:
    """It starts in balance, and both pools lose the same share, so the fast mode is never stirred."""
    start, k, ratio = dice.size(), dice.uniform(0.3, 2) / dice.end, dice.spread(0.3, 3)
    left = start * math.exp(-k * dice.end)
    return Part(
        {"start": start, "k": k, "ratio": ratio, "fast": _fast(dice)},
        {"A": ("fast*(B - ratio*A) - k*A", "start"), "B": ("fast*(ratio*A - B) - k*B", "ratio*start")},
        {"A": Answer(left, start), "B": Answer(ratio * left, ratio * start)},
    )


def late_stiffness(dice: Dice) -> Part:
    """Prothero and Robinson's equation, with a rate that sets in along the way."""
    mean, omega = dice.size(), dice.uniform(2, 20) / dice.end
    pull = "fast*(1 + tanh((t - c)/w))*(mean*(2 + sin(omega*t)) - x)"
    return Part(
        {"mean": mean, "omega": omega, "fast": _fast(dice), "c": dice.position(), "w": dice.width()},
        {"x": (f"mean*omega*cos(omega*t) + {pull}", "2*mean")},
        {"x": Answer(mean * (2 + math.sin(omega * dice.end)), 3 * mean)},
    )


def logistic_growth(dice: Dice) -> Part:
    capacity, seed, share = dice.spread(0.1, 10), dice.spread(1e-15, 1e-10), dice.uniform(0.2, 0.9)
    r = math.log(share / (1 - share) * (capacity - seed) / seed) / dice.end
    return Part(
        {"seed": seed, "r": r, "capacity": capacity},
        {"x": ("r*x*(1 - x/capacity)", "seed")},
        {"x": Answer(share * capacity, capacity)},
    )


def exponential_growth(dice: Dice) -> Part:
    last, seed = dice.spread(1e-2, 1), dice.spread(1e-15, 1e-10)
    params = {"seed": seed, "r": math.log(last / seed) / dice.end}
    return Part(params, {"x": ("r*x", "seed")}, {"x": Answer(last, last)})


def dip_and_return(dice: Dice) -> Part:
    """The logarithm of x is a parabola, whose lowest point is below atol."""
    start, lowest = dice.spread(1e-2, 1), dice.spread(1e-13, 1e-10)
    turn = dice.end * dice.uniform(0.49, 0.51)
    q = 2 * math.log(start / lowest) / turn**2
    last = lowest * math.exp(q * (dice.end - turn) ** 2 / 2)
    return Part(
        {"start": start, "q": q, "r0": -q * turn},
        {"x": ("r*x", "start"), "r": ("q", "r0")},
        {"x": Answer(last, max(start, last))},
    )
