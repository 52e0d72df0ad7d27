"""libroadrunner's steadyState: damped Newton on the reduced system, in a Python loop."""

import numpy as np
import roadrunner

from benchmarks.dose_response import SPECIES
from benchmarks.timing import Entrant

roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)


def entrant(curve, solver: str, afresh: bool) -> Entrant:
    """Without `afresh`, each dose starts from the steady state of the one before."""
    runner = roadrunner.RoadRunner(str(curve.path))
    runner.conservedMoietyAnalysis = True
    runner.setSteadyStateSolver(solver)
    # Newton's method alone fails on a tenth of the doses.
    runner.steadyStateSolver.allow_presimulation = True
    runner.steadyStateSolver.presimulation_time = 3000.0
    order = [runner.model.getFloatingSpeciesIds().index(name) for name in SPECIES]
    place = np.array([runner.model.getGlobalParameterIds().index("dose")], np.int32)

    def solve(doses, tolerance):
        runner.steadyStateSolver.relative_tolerance = tolerance
        found = np.full((len(doses), len(SPECIES)), np.nan)
        runner.reset()
        for k in range(len(doses)):
            if afresh:
                runner.reset()
            runner.model.setGlobalParameterValues(place, doses[k : k + 1])
            try:
                runner.steadyState()
            except RuntimeError:
                break
            found[k] = runner.model.getFloatingSpeciesAmounts()
        return found[:, order]

    return Entrant(f"libroadrunner, {solver}", solve, (1024,))
