"""SciPy's solve_ivp on each member in turn, which gives the reference values and is also timed as a peer."""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks import formulas
from benchmarks.swept import SweptProblem


def solver(ensemble: SweptProblem, method: str) -> Callable[[np.ndarray, float], np.ndarray]:
    """From the swept values and a tolerance to the end states."""
    slopes, size, options = formulas.python_function(ensemble, math), len(ensemble.start), {}
    if method == "LSODA":
        columns = formulas.python_function(ensemble, math, jacobian=True)
        options["jac"] = lambda t, y, p: np.array(columns(y.tolist(), p), float).reshape(size, size).T

    def end_state(value, tolerance):
        result = solve_ivp(
            lambda t, y, p: slopes(y.tolist(), p),
            (0, ensemble.end),
            ensemble.start,
            method,
            args=(value,),
            rtol=tolerance,
            atol=tolerance * ensemble.floor,
            **options,
        )
        return result.y[:, -1] if result.success else np.full(size, np.nan)

    def solve(values, tolerance):
        try:
            return np.array([end_state(value, tolerance) for value in values.tolist()])
        except OverflowError:  # From math.exp, in a trial step at a loose tolerance.
            return np.full((len(values), size), np.nan)

    return solve
