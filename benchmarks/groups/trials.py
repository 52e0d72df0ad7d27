"""Dosing records, from a data frame to a data frame."""

import functools
import time
import tracemalloc

from benchmarks import trial
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import TOLERANCES, fastest, in_turns, peer

SUBJECTS, LEVEL, GOAL, MOST_GROWTH = int(scaled(10_000, 100)), 1e-6, 15, 12
WORK = f"{SUBJECTS:,} subjects from records to a data frame, error at most {LEVEL:.0e}"
_records, _reference = functools.cache(trial.records), functools.cache(trial.reference)


def _own(method: str, tolerance: float, count: int):
    call = functools.partial(trial.solve, _records(count), trial.parameters(count), method, tolerance)
    start, frame = time.process_time(), call()
    return time.process_time() - start, frame.head(len(_reference()))[list(trial.STATES)].to_numpy()


def _at_its_best(name: str, solve, methods):
    """A function that times the fastest method, at the loosest tolerance that reaches the level."""

    def reading(method: str, tolerance: float, count: int = SUBJECTS) -> Reading:
        seconds, found = solve(method, tolerance, count)
        return Reading(
            f"{name} {method}, rtol {tolerance:.0e}", seconds, "s", trial.error(found, _reference()), LEVEL
        )

    tuned = [
        functools.partial(
            reading, method, next(x for x in TOLERANCES if not reading(method, x, trial.CHECKED).wrong)
        )
        for method in methods
    ]
    return min(tuned, key=lambda take: fastest(take() for _ in range(2)).value)


def _megabytes(take, count: int) -> Reading:
    """The most that one call holds. NumPy has all the large arrays, and reports them."""
    _records(count)
    tracemalloc.start()
    take(count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Reading(f"{count:,} subjects", peak / 1e6, "MB")


def dosing():
    own = _at_its_best("kerngen", _own, ("tsit5", "vern7"))
    rival = peer("rxode2_process", SUBJECTS)
    if isinstance(rival, Reading):
        yield Row(WORK, *in_turns(own), rival, at_least=GOAL)
    else:
        with rival as solve:
            yield Row(
                WORK, *in_turns(own, _at_its_best("rxode2", solve, ("liblsoda", "dop853"))), at_least=GOAL
            )
    counts = 10 * SUBJECTS, SUBJECTS
    readings = in_turns(*(functools.partial(own, count) for count in counts))
    times = (Reading(f"{count:,} subjects", each.value) for count, each in zip(counts, readings, strict=True))
    yield Row("Ten times the subjects: time", *times, at_most=MOST_GROWTH)
    yield Row(
        "Ten times the subjects: memory", *(_megabytes(own, count) for count in counts), at_most=MOST_GROWTH
    )
