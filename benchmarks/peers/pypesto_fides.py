"""pyPESTO with the trust region of fides, over AMICI's compiled model and forward sensitivities."""

import contextlib
import logging
import os
import sys
from pathlib import Path

import amici  # noqa: F401  (pyPESTO would miss it only later.)
import numpy as np
import pypesto.optimize
import pypesto.petab

from benchmarks.settings import BUILD
from benchmarks.timing import Entrant

# Those of kerngen's fit. AMICI's own are tighter, and slower.
RTOL, ATOL = 1e-6, 1e-9


def entrant(path: Path, names: list[str]) -> Entrant:
    """From linear starts, with a column for each of the `names`, to their final losses."""
    # AMICI builds with the SWIG, CMake and Ninja that pip put beside the interpreter.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    logging.disable(logging.CRITICAL)
    with contextlib.redirect_stdout(sys.stderr):
        importer = pypesto.petab.PetabImporter.from_yaml(
            str(path), output_folder=str(BUILD / "amici" / path.stem)
        )
        problem = importer.create_problem()
    assert list(importer.petab_problem.x_free_ids) == names
    assert {problem.x_scales[k] for k in problem.x_free_indices} == {"log10"}
    problem.objective.amici_solver.set_relative_tolerance(RTOL)
    problem.objective.amici_solver.set_absolute_tolerance(ATOL)

    def solve(starts, _):
        problem.set_x_guesses([problem.get_full_vector(start) for start in np.log10(starts)])
        optimizer = pypesto.optimize.FidesOptimizer(verbose=logging.CRITICAL)
        found = pypesto.optimize.minimize(problem, optimizer, len(starts), progress_bar=False)
        return np.array(found.optimize_result.fval, float)

    return Entrant("pyPESTO with fides over AMICI", solve)
