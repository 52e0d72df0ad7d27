"""Diffrax's Tsit5 on the random models with known answers, under `jit(vmap(...))` over the draws."""

from collections.abc import Callable

import numpy as np
import sympy as sp

# That module sets JAX up, which must come before JAX's own import.
from benchmarks.peers.diffrax_vmap import _end_state, diffrax, jax, jnp
from benchmarks.traps.models import TIME, Batch
from benchmarks.traps.verdicts import TOLERANCES, Outcome

_MODULES = [{"loggamma": jax.lax.lgamma, "lgamma": jax.lax.lgamma}, "jax"]
_STAGES = 6


def entrant(evaluations: int) -> Callable[[Batch], list[Outcome]]:
    """A solve that needs more than `evaluations` of the slopes counts as flagged, as does a NaN."""
    options = {"tolerances": tuple(TOLERANCES["float64"].values()), "max_steps": evaluations // _STAGES}

    def solve(batch: Batch) -> list[Outcome]:
        params = list(batch.params)
        slopes = sp.lambdify([TIME, list(batch.rhs), params], list(batch.rhs.values()), _MODULES)
        start = sp.lambdify([params], list(batch.initial.values()), _MODULES)
        term = diffrax.ODETerm(lambda t, y, values: jnp.array(slopes(t, y, values), float))

        def member(end, values):
            return _end_state(term, "Tsit5", end, jnp.array(start(values), float), values, **options)

        ends = np.asarray(jax.jit(jax.vmap(member))(batch.ends, np.transpose(list(batch.params.values()))))
        return [Outcome(states, "" if np.isfinite(states).all() else "failed") for states in ends]

    return solve
