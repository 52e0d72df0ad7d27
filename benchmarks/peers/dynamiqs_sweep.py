"""dynamiqs's `mesolve` under `jit`, over a batch of dense Hamiltonians."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["EQX_ON_ERROR"] = "nan"

import dynamiqs
import jax
import numpy as np

from benchmarks.timing import Entrant

dynamiqs.set_precision("double")
dynamiqs.set_progress_meter(False)


def entrant(qubit, method: str) -> Entrant:
    start = qubit.start.astype(complex)

    def ends(detunings, tolerance):
        hamiltonians = qubit.drive + detunings[:, None, None] * qubit.split
        stepper = getattr(dynamiqs.method, method)(rtol=tolerance, atol=tolerance)
        found = dynamiqs.mesolve(
            hamiltonians, [qubit.jump], start, [0, qubit.end], method=stepper, save_states=False
        )
        return found.final_state.to_jax().reshape(-1, 4)

    run = jax.jit(ends, static_argnums=1)
    return Entrant(f"dynamiqs {method}", lambda *arguments: np.asarray(run(*arguments)), (256, 1024, 4096))
