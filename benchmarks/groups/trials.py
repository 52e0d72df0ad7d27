"""Dosing records, from a data frame to a data frame."""

import functools
import time
import tracemalloc

from benchmarks import trial
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import TOLERANCES, in_turns, peer

SUBJECTS, LEVEL, GOAL, MOST_GROWTH = int(scaled(10_000, 100)), 1e-6, 15, 12
# By whether the subjects share one subject's records.
WORKS = {
    False: f"{SUBJECTS:,} subjects, each with records of its own, to a data frame",
    True: "The same, with one subject's records for all",
}
_records, _reference = functools.cache(trial.records), functools.cache(trial.reference)


def _own(method: str, tolerance: float, count: int, shared: bool):
    records, params = _records(1 if shared else count), trial.parameters(count)
    start, frame = time.process_time(), trial.solve(records, params, method, tolerance)
    return time.process_time() - start, frame.head(len(_reference()))[list(trial.STATES)].to_numpy()


def _at_its_best(name: str, solve, methods):
    """A function that times the fastest method, at the loosest tolerance that reaches the level."""

    def reading(method: str, tolerance: float, count: int, shared: bool) -> Reading:
        seconds, found = solve(method, tolerance, count, shared)
        error = trial.error(found, _reference())
        return Reading(f"{name} {method}, rtol {tolerance:.0e}", seconds, "s", error, LEVEL)

    def tuned(method: str):
        loosest = next(x for x in TOLERANCES if not reading(method, x, trial.CHECKED, False).wrong)
        return functools.partial(reading, method, loosest)

    return min(map(tuned, methods), key=lambda take: min(take(SUBJECTS // 5, True).value for _ in range(3)))


def _megabytes(take, count: int) -> Reading:
    """The most that one call holds. NumPy has all the large arrays, and reports them."""
    _records(count)
    tracemalloc.start()
    take(count, False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Reading(f"{count:,} subjects", peak / 1e6, "MB")


def _contests(own):
    rival = peer("rxode2_process", SUBJECTS)
    if isinstance(rival, Reading):
        for shared, work in WORKS.items():
            yield Row(work, *in_turns(functools.partial(own, SUBJECTS, shared)), rival, at_least=GOAL)
        return
    with rival as solve:
        both = own, _at_its_best("rxode2", solve, ("liblsoda", "dop853"))
        for shared, work in WORKS.items():
            yield Row(
                work, *in_turns(*(functools.partial(take, SUBJECTS, shared) for take in both)), at_least=GOAL
            )


def dosing():
    own, counts = _at_its_best("kerngen", _own, ("tsit5", "vern7")), (10 * SUBJECTS, SUBJECTS)
    yield from _contests(own)
    readings = in_turns(*(functools.partial(own, count, False) for count in counts))
    times = (Reading(f"{count:,} subjects", each.value) for count, each in zip(counts, readings, strict=True))
    yield Row("Ten times the subjects: time", *times, at_most=MOST_GROWTH)
    yield Row("Ten times the subjects: memory", *(_megabytes(own, n) for n in counts), at_most=MOST_GROWTH)
