"""Timing a solver on an ensemble, and finding the tolerance at which it reaches a given error."""

import importlib
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.ensembles import CHECKED
from benchmarks.results import Absent, Reading
from benchmarks.settings import NO_PEERS, QUICK, scaled

CALL_SECONDS = scaled(0.2, 0.01)
ROUNDS = 3
MAX_SIZE = 2**22
TOLERANCES = tuple(10 ** (-half / 2) for half in range(6, 28))


@dataclass(frozen=True)
class Entrant:
    """A solver set up for one ensemble.

    Attributes:
        solve: From the swept values and a tolerance to the end states, one row for each member.
        sizes: The ensemble sizes to try, for solvers that compile for each. Default: one that fills a call.
        overhead: Like `solve`, doing only what is not to be counted.
    """

    name: str
    solve: Callable[[np.ndarray, float | None], np.ndarray]
    sizes: tuple[int, ...] = ()
    overhead: Callable[[np.ndarray, float | None], object] | None = None
    dtype: str = "float64"


def timed(call: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call: Callable[[], object], seconds: float = 4 * CALL_SECONDS, calls: int = 3) -> float:
    """The shortest of at least `calls` calls, repeated for at least `seconds`."""
    times = []
    while len(times) < (1 if QUICK else calls) or sum(times) < seconds:
        times.append(timed(call)[0])
    return min(times)


def filling_size(entrant: Entrant, ensemble, tolerance: float | None, seconds: float) -> int:
    """A power of two at which one call takes about `seconds`."""
    size = CHECKED
    entrant.solve(ensemble.values(size).astype(entrant.dtype), tolerance)
    while size < MAX_SIZE:
        values = ensemble.values(size).astype(entrant.dtype)
        room = seconds / timed(lambda values=values: entrant.solve(values, tolerance))[0]
        if room < 1.5:
            break
        size = min(MAX_SIZE, size * 2 ** min(5, max(1, int(math.log2(room)))))
    return size


def measure(
    entrant: Entrant, ensemble, tolerance: float | None = None, *, limit=None, brief=False
) -> Reading:
    """Seconds for one trajectory, at the entrant's best size, and the error of that very run.

    `ensemble` needs only `values(size)` and `error(ends)`. An error above `limit` marks the result wrong.
    `brief` trades steadiness for time, for the many points of a curve.
    """
    seconds = CALL_SECONDS / 10 if brief else CALL_SECONDS
    sizes = entrant.sizes[: 1 if QUICK or brief else None]
    label = entrant.name if tolerance is None else f"{entrant.name}, rtol {tolerance:.0e}"
    readings = []
    for size in sizes or [filling_size(entrant, ensemble, tolerance, seconds)]:
        values = ensemble.values(size).astype(entrant.dtype)
        error = ensemble.error(entrant.solve(values, tolerance))
        repeats = (seconds, 1) if brief else (4 * seconds, 3)
        spent = best_time(lambda values=values: entrant.solve(values, tolerance), *repeats)
        if entrant.overhead:
            spent -= best_time(lambda values=values: entrant.overhead(values, tolerance), *repeats)
        unit = getattr(ensemble, "error_unit", "")
        readings.append(Reading(label, spent / size, "s", error, limit, unit))
    return min(readings, key=lambda reading: reading.value)


def loosest(entrant: Entrant, ensemble, level: float) -> float | None:
    """Of `TOLERANCES`, the first whose error is no worse than `level`."""
    values = ensemble.values(entrant.sizes[0] if entrant.sizes else CHECKED)
    return next((each for each in TOLERANCES if ensemble.error(entrant.solve(values, each)) <= level), None)


def matched(entrant: Entrant, ensemble, level: float) -> Reading:
    """`measure` at the `loosest` tolerance."""
    if tolerance := loosest(entrant, ensemble, level):
        return measure(entrant, ensemble, tolerance, limit=level)
    return Reading(f"{entrant.name} never reaches this error", None)


def curve(entrant: Entrant, ensemble, tolerances: Iterable[float]) -> list[tuple[float, float]]:
    """(error, microseconds) at each tolerance at which every checked member was solved."""
    readings = [measure(entrant, ensemble, tolerance, brief=True) for tolerance in tolerances]
    return [(reading.error, reading.value * 1e6) for reading in readings if math.isfinite(reading.error)]


def fastest(readings: Iterable[Reading]) -> Reading:
    return min(readings, key=lambda reading: math.inf if reading.value is None else reading.value)


def peer(module: str, *arguments, maker: str = "entrant", **options) -> Entrant | Reading:
    """The entrant that a module of `benchmarks.peers` makes, or a reading that says why there is none."""
    if NO_PEERS:
        return Reading(f"{module} skipped", None)
    try:
        found = importlib.import_module(f"benchmarks.peers.{module}")
        return getattr(found, maker)(*arguments, **options)
    except ModuleNotFoundError as error:
        return Reading(f"{error.name} absent", None)
    except Absent as error:
        return Reading(f"{error} absent", None)


def if_present(how: Callable[..., Reading], entrant: Entrant | Reading, *arguments, **options) -> Reading:
    """`how(entrant, ...)`, passing on the reading of a peer that is absent."""
    return entrant if isinstance(entrant, Reading) else how(entrant, *arguments, **options)


def in_turns(*measurements: Callable[[], Reading]) -> list[Reading]:
    """The best of each over several rounds, so that a busy spell on the machine does not hit only one."""
    rounds = [[take() for take in measurements] for _ in range(1 if QUICK else ROUNDS)]
    return [fastest(readings) for readings in zip(*rounds, strict=True)]


def relabelled(reading: Reading, label: str) -> Reading:
    return reading if reading.value is None else replace(reading, label=label)
