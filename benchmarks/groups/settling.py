"""A dose-response curve of steady states."""

import functools

from benchmarks import ours
from benchmarks.dose_response import DoseResponse
from benchmarks.results import Row
from benchmarks.timing import Entrant, fastest, if_present, in_turns, matched, measure, peer

LEVEL, GOAL = 1e-6, 20
METHODS = ("rodas5p", "rodas4", "rosenbrock23")


def steady():
    curve = DoseResponse()
    own = [Entrant(m, functools.partial(curve.solve, method=m, **ours.ONE_CORE)) for m in METHODS]
    afresh, continued = (
        [peer("roadrunner_steady", curve, solver, each) for solver in ("nleq1", "nleq2")]
        for each in (True, False)
    )

    def best(entrants):
        return fastest(if_present(matched, entrant, curve, LEVEL) for entrant in entrants)

    mine, theirs, shortcut = in_turns(*(functools.partial(best, each) for each in (own, afresh, continued)))
    yield Row("A steady state from the initial values", mine, theirs, at_least=GOAL)
    yield Row("The same at the default tolerance", measure(own[0], curve, 1e-6, limit=LEVEL), theirs)
    yield Row("The peer starting each dose from the last one's result", mine, shortcut)
