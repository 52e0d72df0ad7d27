"""Ensembles on a GPU: the kernel alone, the whole call, and Diffrax on the same device."""

import contextlib
import importlib.util
import json
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np

import kerngen as kg
from benchmarks.ensembles import BRUSSELATOR, LORENZ, ROBER, Ensemble
from benchmarks.processes import in_new_process
from benchmarks.results import Reading, Row
from benchmarks.timing import best_time, timed
from kerngen.runtime.targets import launcher_for

LONGEST_CALL_SECONDS = 2
JAX_PLATFORMS = {"cuda": "cuda", "hip": "rocm"}
# The goals on an H100, beside each kernel's own.
TRANSFER_SECONDS, TIMES_DIFFRAX = 0.025, 50


@dataclass(frozen=True)
class Work:
    """`limit` is the largest error that counts as right, and `goal` the kernel's seconds on an H100."""

    ensemble: Ensemble
    title: str
    size: int
    dtype: str
    tolerance: float | None  # Without one, 1000 fixed steps.
    limit: float
    goal: float | None = None

    @property
    def dt(self) -> float | None:
        return None if self.tolerance else self.ensemble.end / 1000

    @property
    def methods(self) -> tuple[str, str]:
        """Ours and Diffrax's."""
        return ("rodas5p", "Kvaerno5") if self.ensemble.problem["stiff"] else ("tsit5", "Tsit5")

    def values(self, size: int) -> np.ndarray:
        return self.ensemble.values(size).astype(self.dtype)


WORK = (
    Work(LORENZ, "1000 fixed steps", 2**23, "float32", None, 1e-4, goal=0.032),
    Work(LORENZ, "tolerances 1e-8", 2**23, "float32", 1e-8, 1e-4, goal=0.008),
    Work(LORENZ, "tolerances 1e-8", 2**23, "float64", 1e-8, 1e-5),
    Work(ROBER, "rtol 1e-6", 2**20, "float64", 1e-6, 1e-4),
    Work(BRUSSELATOR, "rtol 1e-6", 2**15, "float64", 1e-6, 1e-4),
)


@dataclass(frozen=True)
class Timing:
    """Ours, on as much of the `work` as the device manages."""

    work: Work
    in_full: bool
    launches: int
    kernel: Reading
    whole: Reading


def _launch_times(device, solve) -> list[float]:
    """The seconds from each launch to its end."""
    launcher, spans = launcher_for(device), []
    launch = launcher.launch

    def timed_launch(*arguments):
        launcher.wait()
        spans.append(timed(lambda: (launch(*arguments), launcher.wait()))[0])

    with mock.patch.object(launcher, "launch", timed_launch):
        solve()
    return spans


def _time(device, work: Work, largest: int) -> Timing:
    ensemble, largest = work.ensemble, min(largest, work.size)
    options = {"target": device.target, "device": device.index, "dtype": work.dtype, "dt": work.dt}
    if work.tolerance:
        options |= {"rtol": work.tolerance, "atol": work.tolerance * ensemble.floor}
    solver = kg.Solver(ensemble.model, method=work.methods[0], progress=False, on_failure="ignore", **options)

    def solve(**more) -> kg.Solution:
        return solver.solve((0, ensemble.end), params={ensemble.swept: values}, **more)

    values = work.values(min(2**11, largest))
    solve()
    while len(values) < largest and 4 * timed(solve)[0] < LONGEST_CALL_SECONDS:
        values = work.values(min(4 * len(values), largest))
    # In one chunk, so that no launch overlaps another. The first such solve finds the kernel's pace.
    spans = min((_launch_times(device, lambda: solve(chunk=len(values))) for _ in range(4)), key=sum)
    solution = solve()
    error = ensemble.error(solution.y) if solution.ok.all() else np.nan
    kernel, whole = (
        Reading(label, seconds, "s", error, work.limit)
        for label, seconds in (("the kernel", sum(spans)), ("the whole call", best_time(solve, 0.5)))
    )
    return Timing(replace(work, size=len(values)), len(values) == work.size, len(spans), kernel, whole)


def time_ours(device, largest: int = 2**23) -> Iterator[Timing]:
    """A slow device gets fewer trajectories."""
    for work in (work for work in WORK if work.dtype in device.dtypes):
        with warnings.catch_warnings():
            # The standard benchmark asks float32 for more than it can deliver.
            warnings.simplefilter("ignore", kg.KerngenWarning)
            timing = _time(device, work, largest)
        yield timing


def record_diffrax(works: list[Work], path: Path) -> None:
    """A line for each: its seconds with the arrays on the device, those from and to NumPy, and its error."""
    from benchmarks.peers import diffrax_vmap

    def time(work: Work) -> tuple[float, float, float]:
        values, ensemble = work.values(work.size), work.ensemble
        with diffrax_vmap.on_device(ensemble, work.methods[1], work.dt, work.dtype) as (run, upload):
            ends, resident = np.asarray(run(values, work.tolerance)), upload(values)
            alone = best_time(lambda: run(resident, work.tolerance).block_until_ready(), 1, 1)
            return (
                alone,
                best_time(lambda: np.asarray(run(values, work.tolerance)), 1, 1),
                ensemble.error(ends),
            )

    for work in works:
        with path.open("a") as file:
            print(json.dumps(time(work)), file=file)


def time_diffrax(device, works: list[Work], seconds: float) -> list[tuple[Reading, Reading]]:
    """In one other process, whose finished measurements are kept if it fails or runs out of time."""
    if device.target not in JAX_PLATFORMS or not importlib.util.find_spec("diffrax"):
        return [(Reading("Diffrax absent", None),) * 2] * len(works)
    environment = {
        "KERNGEN_BENCH_JAX_PLATFORM": JAX_PLATFORMS[device.target],
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    with tempfile.NamedTemporaryFile("r") as file:
        with contextlib.suppress(subprocess.SubprocessError):
            in_new_process(record_diffrax, works, Path(file.name), seconds=seconds, **environment)
        found = [json.loads(line) for line in file]
    readings = [
        tuple(Reading(f"Diffrax {work.methods[1]}", time, "s", error) for time in times)
        for work, (*times, error) in zip(works, found, strict=False)
    ]
    return readings + [(Reading("Diffrax failed, or ran out of time", None),) * 2] * (len(works) - len(found))


def _describe(device, timing: Timing) -> tuple[str, bool]:
    """The work in words, and whether the goals apply to it."""
    work = timing.work
    text = f"{device.name}, {work.ensemble.title}, {work.size:,} trajectories, {work.title}, {work.dtype}"
    return text, work.goal is not None and timing.in_full and "H100" in device.name


def own_rows(device, timing: Timing) -> Iterator[Row]:
    work, judged = _describe(device, timing)
    kernel = replace(timing.kernel, label=f"the kernel, in {timing.launches} launch(es)")
    yield Row(work, kernel, at_most=timing.work.goal if judged else None)
    yield Row(work, timing.whole)
    beyond = replace(timing.whole, label="beyond the kernel", value=timing.whole.value - kernel.value)
    yield Row(work, beyond, at_most=TRANSFER_SECONDS if judged else None)


def peer_rows(device, timing: Timing, alone: Reading, with_transfers: Reading) -> Iterator[Row]:
    work, judged = _describe(device, timing)
    yield Row(work, timing.kernel, alone, TIMES_DIFFRAX if judged else None)
    yield Row(work, timing.whole, with_transfers)
