"""heyoka's Taylor integrator in batch mode: one SIMD batch for each turn of a Python loop."""

from functools import cache

import heyoka
import numpy as np
import sympy as sp

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.timing import Entrant


def entrant(ensemble: Ensemble, vectors: int = 1) -> Entrant:
    """A batch is `vectors` times the recommended SIMD size. Each tolerance compiles anew."""
    width = vectors * heyoka.recommended_simd_size()
    states, swept, slopes = formulas.symbolic(ensemble)
    variables = [heyoka.expression(f"y{index}") for index in range(len(states))]
    function = sp.lambdify([*states, swept], list(slopes), [{"exp": heyoka.exp}], cse=True, dummify=True)
    system = list(zip(variables, function(*variables, heyoka.par[0]), strict=True))
    start = np.repeat(ensemble.start[:, None], width, axis=1)

    @cache
    def integrator(tolerance):
        return heyoka.taylor_adaptive_batch(system, start, tol=tolerance, fast_math=True)

    def loop(values, tolerance, end):
        taylor, ends = integrator(tolerance), np.empty((len(values) // width, width, len(states)))
        state, pars = taylor.state, taylor.pars
        for batch, result in zip(values.reshape(-1, width), ends, strict=True):
            state[:], pars[0] = start, batch
            taylor.set_time(0.0)
            taylor.propagate_until(end)
            result[:] = state.T
        return ends.reshape(len(values), -1)

    return Entrant(
        f"heyoka, batch of {width}",
        lambda values, tolerance: loop(values, tolerance, ensemble.end),
        overhead=lambda values, tolerance: loop(values, tolerance, 0.0),
    )
