"""Vendored code, against Python's `solve` and against a loop over CVODE."""

import functools
from dataclasses import replace

from benchmarks import ours
from benchmarks import vendored as hosts
from benchmarks.ensembles import LORENZ, POLLU, ROBER
from benchmarks.results import Absent, Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import fastest, if_present, in_turns, loosest, matched, measure, peer

NEAR_PYTHON, BEYOND_CVODE = 1.25, 30
CELLS, CALLS, LEVEL = int(scaled(2**20, 2**10)), 10, 1e-4


def _host(*arguments, **options):
    try:
        return hosts.entrant(*arguments, **options)
    except Absent as error:
        return Reading(f"{error} absent", None)


def vendored():
    jobs = {
        ours.ADAPTIVE_WORK: (LORENZ, ours.TOLERANCE, ours.ADAPTIVE_ERROR_LIMIT, {"method": "tsit5"}),
        ours.FIXED_WORK: (LORENZ, None, ours.FIXED_ERROR_LIMIT, {"method": "tsit5", **ours.FIXED}),
        "POLLU, rtol 1e-6": (POLLU, 1e-6, 1e-4, {"method": "rodas5p"}),
    }
    for work, (ensemble, tolerance, limit, options) in jobs.items():
        entrants = [ours.entrant(ensemble, **options)]
        entrants += [_host(ensemble, compiler, **options) for compiler in hosts.COMPILERS]
        entrants.append(_host(ensemble, "GCC", simd=False, **options))
        python, gcc, clang, plain = in_turns(
            *(
                functools.partial(if_present, measure, each, ensemble, tolerance, limit=limit)
                for each in entrants
            )
        )
        yield Row(work, gcc, python, at_most=NEAR_PYTHON)
        yield Row("The same with clang", clang, python, at_most=NEAR_PYTHON)
        yield Row("The same in plain C, with no flag for FMA", plain, python)


def _on_all_cells(entrant, ensemble):
    tolerance = loosest(entrant, ensemble, LEVEL)
    return measure(replace(entrant, sizes=(CELLS,)), ensemble, tolerance, limit=LEVEL, brief=True)


def splitting():
    for ensemble in (ROBER, POLLU):
        own = [_host(ensemble, "GCC", calls=CALLS, method=method) for method in ("rodas5p", "rodas4")]
        loops = [peer("cvode", ensemble, CALLS, share) for share in (0, 0.01, 0.1, 1)]
        mine = fastest(if_present(_on_all_cells, entrant, ensemble) for entrant in own)
        theirs = fastest(if_present(matched, entrant, ensemble, LEVEL) for entrant in loops)
        yield Row(
            f"{ensemble.title}: one cell, in {CALLS} calls of `_advance`", mine, theirs, at_least=BEYOND_CVODE
        )
