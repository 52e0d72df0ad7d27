"""Comparisons at matched error, each with its work-precision diagram."""

from collections.abc import Iterator, Sequence

from benchmarks import ours
from benchmarks.ensembles import HIRES, HODGKIN_HUXLEY, LORENZ, PLEIADES, POLLU, ROBER, Ensemble
from benchmarks.results import Diagram, Reading, Row
from benchmarks.settings import NO_PEERS, QUICK
from benchmarks.timing import Entrant, curve, fastest, if_present, matched, measure, peer

EXPLICIT = ("tsit5", "vern7", "vern9")
STIFF = ("rodas5p", "rodas4")
EXPLICIT_TOLERANCES = (1e-4, 1e-6, 1e-8, 1e-10, 1e-12)
STIFF_TOLERANCES = (1e-3, 1e-5, 1e-7, 1e-9)
STIFF_LEVEL = 1e-6

Rivals = Sequence[tuple[Entrant | Reading, float | None]]
"""Each peer, with any goal against it."""


def _contest(ensemble: Ensemble, level: float, rivals: Rivals, first=None) -> Iterator[Row | Diagram]:
    """`first` is a rival with its goal and a reading that is already taken."""
    stiff = ensemble.problem["stiff"]
    methods = [ours.entrant(ensemble, method) for method in (STIFF if stiff else EXPLICIT)]
    best = fastest(matched(method, ensemble, level) for method in methods)
    work = f"{ensemble.title}, error at most {level:.1e}"
    entrants = methods + [rival for rival, _ in rivals]
    if first:
        rival, goal, theirs = first
        entrants.append(rival)
        yield Row(work, best, theirs, goal)
    for rival, goal in rivals:
        yield Row(work, best, if_present(matched, rival, ensemble, level), goal)
    if not NO_PEERS:
        tolerances = (STIFF_TOLERANCES if stiff else EXPLICIT_TOLERANCES)[: 2 if QUICK else None]
        curves = {e.name: curve(e, ensemble, tolerances) for e in entrants if isinstance(e, Entrant)}
        yield Diagram(ensemble.name, f"{ensemble.title}, float64", "error", curves=curves)


def _against_heyoka(ensemble: Ensemble, level_without: float, goal: float, others) -> Iterator[Row | Diagram]:
    """heyoka's error at the standard tolerance is the level that all others must reach."""
    widths = [peer("heyoka_batch", ensemble, vectors) for vectors in (1, 2)]
    readings = [if_present(measure, rival, ensemble, ours.TOLERANCE, limit=1e-5) for rival in widths]
    theirs = fastest(readings)
    level = level_without if theirs.value is None else theirs.error
    rivals = [(other, None) for other in others]
    return _contest(ensemble, level, rivals, (widths[readings.index(theirs)], goal, theirs))


def lorenz_matched():
    rivals = [
        peer("diffrax_vmap", LORENZ, "Dopri8", (4096,)),
        peer("odeint", LORENZ, "fehlberg78"),
        peer("numba_loops", LORENZ),
        peer("scipy_loop", LORENZ),
    ]
    return _against_heyoka(LORENZ, 2.4e-10, 3, rivals)


def pleiades():
    rivals = [peer("diffrax_vmap", PLEIADES, "Dopri8", (256,)), peer("odeint", PLEIADES, "fehlberg78")]
    return _against_heyoka(PLEIADES, 4.1e-8, 2, rivals)


def hodgkin_huxley():
    rivals = [
        (peer("numba_loops", HODGKIN_HUXLEY), 4),
        (peer("diffrax_vmap", HODGKIN_HUXLEY, "Tsit5", (1024,)), None),
        (peer("odeint", HODGKIN_HUXLEY), None),
    ]
    return _contest(HODGKIN_HUXLEY, 1e-5, rivals)


def _stiff(ensemble: Ensemble, diffrax_size: int, diffrax_goal=200, cvode_goal=20):
    rivals = [
        (peer("diffrax_vmap", ensemble, "Kvaerno5", (diffrax_size,)), diffrax_goal),
        (peer("cvode", ensemble), cvode_goal),
        (peer("scipy_loop", ensemble, "LSODA"), None),
    ]
    return _contest(ensemble, STIFF_LEVEL, rivals)


def rober():
    return _stiff(ROBER, 128, 500, 100)


def hires():
    return _stiff(HIRES, 64)


def pollu():
    return _stiff(POLLU, 64)
