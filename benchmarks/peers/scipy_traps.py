"""SciPy's solve_ivp on the random models with known answers."""

import itertools
import warnings
from collections.abc import Callable

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

from benchmarks.traps.models import TIME, Batch
from benchmarks.traps.verdicts import TOLERANCES, Outcome

# Python's conditionals are quick on scalars, and NumPy's functions give NaN or infinity where math's would raise.
_MODULES = [{name: getattr(np, name) for name in ("sqrt", "exp", "log", "cosh", "sin", "cos")}, "math"]


class _Stuck(Exception):
    pass


def entrant(method: str, evaluations: int) -> Callable[[Batch], list[Outcome]]:
    """A solve that needs more than `evaluations` of the slopes counts as flagged, as does a NaN."""

    def outcome(slopes, start, end, values) -> Outcome:
        calls, failed = itertools.count(), np.full(len(start), np.nan)

        def counted(t, y):
            if next(calls) > evaluations:
                raise _Stuck
            return slopes(np.float64(t), y, values)

        try:
            # LSODA's warnings come with a failure. NumPy's are of harmless overflows in the formulas.
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = solve_ivp(counted, (0, end), start, method, **TOLERANCES["float64"])
        except _Stuck:
            return Outcome(failed, "stuck")
        if not result.success:
            return Outcome(failed, result.message)
        return Outcome(result.y[:, -1], "" if np.isfinite(result.y[:, -1]).all() else "not finite")

    def solve(batch: Batch) -> list[Outcome]:
        params = list(batch.params)
        slopes = sp.lambdify([TIME, list(batch.rhs), params], list(batch.rhs.values()), _MODULES)
        start = sp.lambdify([params], list(batch.initial.values()), _MODULES)
        draws = map(tuple, np.transpose(list(batch.params.values())))
        return [
            outcome(slopes, start(values), end, values) for end, values in zip(batch.ends, draws, strict=True)
        ]

    return solve
