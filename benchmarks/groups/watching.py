"""What it costs to watch for pulses and poles, beside the same solver unwatched and given the best `max_dt`."""

import math
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np

import kerngen as kg
from benchmarks import ours
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import best_time

MEMBERS = int(scaled(8192, 256))
ALLOWED = 1e-4
_PLACES = np.random.default_rng(0).uniform(30, 70, MEMBERS)
_GAMMA = "exp(log(r) + 20.5*log(r*(t - d)) - r*(t - d) - loggamma(21.5))"
_DOSES = {"params": {"d": 0, "r": None}, "events": [kg.Event(at=[25, 50, 75], set={"d": "t"})]}
# The equations, further arguments of the model, the swept values, and x at t = 100.
WORKS = {
    "a Gaussian of time": ({"x": "exp(-(t - c)**2)"}, {}, {"c": _PLACES}, math.sqrt(math.pi)),
    "a Gaussian of a state": ({"x": "exp(-(s - c)**2)", "s": "1"}, {}, {"c": _PLACES}, math.sqrt(math.pi)),
    "a window between two tanh edges": (
        {"x": "tanh(4*(t - c)) - tanh(4*(t - c - 1))"},
        {},
        {"c": _PLACES},
        2,
    ),
    "doses that start gamma pulses": ({"x": _GAMMA}, _DOSES, {"r": _PLACES}, 4),
    "uptake beside a pole": ({"x": "(c - x)/(0.01 + c - x) - 0.5*x/c"}, {}, {"c": _PLACES / 7}, None),
}


def _solver(rhs, arguments, params, watched: bool) -> kg.Solver:
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), **{"params": dict.fromkeys(params)} | arguments)
    with ExitStack() as stack:
        for finder in () if watched else ("find_pulses", "find_poles"):
            stack.enter_context(mock.patch(f"kerngen.kernel.hazards.{finder}", return_value=[]))
        return kg.Solver(model, params=params, method="tsit5", on_failure="ignore", **ours.ONE_CORE)


def _steady(c: np.ndarray) -> np.ndarray:
    """The lesser root of 2 c (c - x) = x (0.01 + c - x)."""
    half = (3 * c + 0.01) / 2
    return half - np.sqrt(half**2 - 2 * c**2)


def _error(solver: kg.Solver, expected, **options) -> float:
    return float(
        np.nan_to_num(np.abs(solver.solve((0, 100), **options)["x"] / expected - 1), nan=math.inf).max()
    )


def watching():
    for work, (rhs, arguments, params, expected) in WORKS.items():
        expected = _steady(params["c"]) if expected is None else expected
        watched, blind = (_solver(rhs, arguments, params, watch) for watch in (True, False))
        longest = next(h for h in 100 * 0.8 ** np.arange(60) if _error(blind, expected, max_dt=h) <= ALLOWED)
        if _error(watched, expected) > ALLOWED:
            raise AssertionError(f"{work} is solved wrongly.")
        mine, theirs = (
            best_time(partial(solver.solve, (0, 100), max_dt=limit)) / MEMBERS
            for solver, limit in ((watched, None), (blind, longest))
        )
        yield Row(
            work,
            Reading("default options", mine),
            Reading(f"unwatched, max_dt={longest:.2g}", theirs),
            at_most=2,
        )
