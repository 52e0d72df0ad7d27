"""SciPy's least_squares in a loop, at its fastest: MINPACK without bounds, on exact Jacobians that share a solve."""

import functools
import math

import numba
import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

import kerngen as kg
from benchmarks.outbreaks import FLOOR, GUESS, TIMES
from benchmarks.timing import Entrant


def _loop(solver):
    """`solver(tolerance)` gives a function from the estimates' logarithms to the curve and its Jacobian."""
    start = np.log(list(GUESS.values()))

    def fits(all_counts, tolerance):
        # The solve of the shared start is kept too.
        solve, stop = functools.lru_cache(32)(solver(tolerance)), {"ftol": tolerance, "xtol": tolerance}

        def fit(counts):
            misfit, jacobian = (lambda u: solve(*u)[0] - counts), (lambda u: solve(*u)[1])
            return least_squares(misfit, start, jacobian, method="lm", **stop).x

        return np.exp([fit(counts) for counts in all_counts])

    return fits


@numba.njit(fastmath=True)
def _with_tangents(y, t, beta, gamma):
    s, i, slope = y[0], y[1], np.empty(8)
    for k in range(4):
        infections = beta * s * i if k == 0 else beta * (y[2 * k] * i + s * y[2 * k + 1] + (k == 1) * s * i)
        slope[2 * k], slope[2 * k + 1] = -infections, infections - gamma * (y[2 * k + 1] + (k == 2) * i)
    return slope


def entrant(sizes) -> Entrant:
    times = np.array([0, *TIMES])

    def solver(tolerance):
        def solve(*logs):
            beta, gamma, i = map(math.exp, logs)
            start, limits = (1, i, 0, 0, 0, 0, 0, i), {"rtol": tolerance, "atol": tolerance * FLOOR}
            y = odeint(_with_tangents, start, times, (beta, gamma), **limits)
            return y[1:, 1], y[1:, 3::2]

        return solve

    return Entrant("SciPy least_squares over odeint and Numba", _loop(solver), sizes)


def over_kerngen(sizes, model) -> Entrant:
    @functools.cache
    def solver(tolerance):
        options = {"rtol": tolerance, "atol": tolerance * FLOOR, "target": "cpu", "threads": 1}
        compiled = kg.Solver(model, saveat=TIMES, save=["i"], sensitivities=list(GUESS), **options)

        def solve(*logs):
            beta, gamma, i = values = list(map(math.exp, logs))
            sol = compiled.solve((0, TIMES[-1]), params={"beta": beta, "gamma": gamma}, initial={"i": i})
            return sol["i"], sol.grad("i") * values

        return solve

    return Entrant("SciPy least_squares over kg.Solver", _loop(solver), sizes)
