"""Whole fits of PEtab problems. The error is the distance of the best start from the published optimum."""

import functools

import numpy as np

import kerngen.petab
from benchmarks import ours
from benchmarks.networks import FOLDER_VARIABLE, folder_of
from benchmarks.results import Reading, Row
from benchmarks.timing import Entrant, if_present, in_turns, peer, timed

OPTIMA = {"Boehm": 138.222, "Bruno": -46.688}
STARTS, LEVEL, GOAL = 100, 1e-3, 10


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
        timings = (functools.partial(if_present, _reading, entrant, starts, optimum) for entrant in entrants)
        yield Row(work, *in_turns(*timings), at_least=GOAL)


def _fit(problem, starts, _=None):
    return problem.fit(starts=starts, progress=False, **ours.ONE_CORE).starts["loss"].to_numpy()


def _reading(entrant: Entrant, starts: np.ndarray, optimum: float) -> Reading:
    seconds, losses = timed(lambda: entrant.solve(starts, None))
    reached = np.count_nonzero(losses < optimum + 10 * LEVEL)
    return Reading(
        f"{entrant.name}, {reached} reach it", seconds, "s", abs(np.nanmin(losses) - optimum), LEVEL
    )
