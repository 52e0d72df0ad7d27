"""Whole fits of PEtab problems. The error is the distance of the best start from the published optimum."""

import functools
import time

import numpy as np

import kerngen.petab
from benchmarks import ours
from benchmarks.networks import FOLDER_VARIABLE, folder_of
from benchmarks.results import Reading, Row
from benchmarks.timing import Entrant, if_present, peer

OPTIMA = {"Boehm": 138.222, "Bruno": -46.688}
STARTS, LEVEL, GOAL = 100, 0.01, 10


def petab():
    for name, optimum in OPTIMA.items():
        work = f"{name}, {STARTS} starts"
        if (folder := folder_of(name)) is None:
            yield Row(work, Reading(f"the PEtab collection absent: set {FOLDER_VARIABLE}", None))
            continue
        path = folder / f"{folder.name}.yaml"
        problem = kerngen.petab.load(path)
        starts = np.exp(
            np.random.default_rng(0).uniform(*np.log(problem.bounds.T), (STARTS, len(problem.names)))
        )
        entrants = (
            Entrant("kerngen", functools.partial(_fit, problem)),
            peer("pypesto_fides", path, problem.names),
        )
        _fit(problem, starts)  # Compiles.
        # Once each, since the peer takes minutes.
        yield Row(work, *(if_present(_reading, each, starts, optimum) for each in entrants), at_least=GOAL)


def _fit(problem, starts, _=None):
    return problem.fit(starts=starts, **ours.ONE_CORE).starts["loss"].to_numpy()


def _reading(entrant: Entrant, starts: np.ndarray, optimum: float) -> Reading:
    began = time.process_time()
    losses = entrant.solve(starts, None)
    seconds = time.process_time() - began
    reached = np.count_nonzero(losses < optimum + LEVEL)
    return Reading(
        f"{entrant.name}, {reached} reach it", seconds, "s", abs(np.nanmin(losses) - optimum), LEVEL
    )
