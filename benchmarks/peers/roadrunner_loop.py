"""libroadrunner: CVODE over code that LLVM compiles, in a Python loop."""

import numpy as np
import roadrunner

from benchmarks.networks import FLOOR, SAVES
from benchmarks.timing import Entrant

roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)


def entrant(network) -> Entrant:
    runner = roadrunner.RoadRunner(str(network.path))
    runner.timeCourseSelections = network.species
    runner.integrator.maximum_num_steps = 1_000_000
    names = runner.model.getGlobalParameterIds()
    places = np.array([names.index(name) for name in network.defaults], np.int32)

    def solve(values, tolerance):
        runner.integrator.relative_tolerance = tolerance
        runner.integrator.absolute_tolerance = tolerance * FLOOR
        found = np.full((len(values), SAVES, len(network.species)), np.nan)
        for member, row in zip(found, values, strict=True):
            runner.resetAll()
            runner.model.setGlobalParameterValues(places, row)
            try:
                member[:] = runner.simulate(0, network.end, SAVES)
            except RuntimeError:
                break
        return found

    return Entrant("libroadrunner", solve)
