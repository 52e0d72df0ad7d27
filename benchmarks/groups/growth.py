"""Ten times the input costs at most twelve times as much: doses, branches, saved times and label columns."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sympy as sp
from click.testing import CliRunner

import kerngen as kg
from benchmarks.processes import in_new_process
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import in_turns
from kerngen.cli import main

MOST = 12
ONE_CORE = {"target": "cpu", "method": "tsit5", "threads": 1}
t, x, k, lag, rate = sp.symbols("t x k lag rate")
start, hours = sp.IndexedBase("start"), sp.IndexedBase("hours")
INFUSED = kg.Model(
    {x: rate - x},
    initial={x: 0},
    params={rate: 0, start: None, hours: None},
    events=[
        kg.Event(at=start[k], set={rate: rate + 1}),
        kg.Event(at=start[k] + hours[k], set={rate: rate - 1}),
    ],
)
DECAY = kg.Model({x: -x}, initial={x: 1})


def _spent() -> float:
    """Processor time, with that of compilers. A busy machine delays long calls more than short ones."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _least_spent(call: Callable[[], object], calls: int = 5) -> float:
    marks = [_spent()]
    for _ in range(calls):
        call()
        marks.append(_spent())
    return float(np.diff(marks).min())


def _doses(shuffled: bool, count: int) -> Reading:
    """Each starts after the last has ended, or, shuffled, overlaps others."""
    chance = np.random.default_rng(1)
    starts, lengths = np.arange(count, dtype=float), np.full(count, 0.5)
    if shuffled:
        starts, lengths = chance.permutation(starts), chance.uniform(0.1, 9, count)
    solve = partial(kg.solve, INFUSED, (0, count), params={start: starts, hours: lengths}, **ONE_CORE)
    expected = np.sum(np.exp(np.minimum(starts + lengths - count, 0)) - np.exp(starts - count))
    error = abs(float(solve()["x"]) / expected - 1)
    return Reading(f"{count:,}", _least_spent(solve), "s", error, 1e-4)


def _interruption(count: int) -> Reading:
    """Each dose moves all the others, so that every step looks through them all."""
    event = kg.Event(at=start[k] + lag, set={x: x + 1, lag: lag - 1e-6})
    model = kg.Model({x: -x}, initial={x: 0}, params={lag: 0, start: None}, events=[event])
    # Short schedules first, so that the kernel has learnt a fast pace.
    kg.solve(model, (0, 100), params={start: [0], lag: np.zeros(1_000_000)}, **ONE_CORE)
    params, waits = {start: np.arange(count), lag: np.zeros(100_000)}, []
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in (0.1, 0.5, 2):
        due = time.perf_counter() + delay
        signal.setitimer(signal.ITIMER_REAL, delay)
        with contextlib.suppress(KeyboardInterrupt):
            kg.solve(model, (0, count), params=params, **ONE_CORE)
        waits.append(time.perf_counter() - due)
    signal.signal(signal.SIGALRM, usual)
    return Reading("the longest of three waits", max(waits))


def _first_result(shifted: bool, count: int) -> Reading:
    heights = np.random.default_rng(1).uniform(1, 2, count)
    pieces = [(float(height), t < j + 1 + (lag if shifted else 0)) for j, height in enumerate(heights)]
    stairs = sp.Piecewise(*pieces, (0, True))
    before = _spent()
    solution = kg.solve(kg.Model({x: stairs}, initial={x: 0}, params={lag: 0}), (0, count), **ONE_CORE)
    seconds = _spent() - before
    return Reading(f"{count:,}", seconds, "s", abs(float(solution["x"]) / heights.sum() - 1), 1e-10)


def _branches(shifted: bool, count: int) -> Reading:
    with tempfile.TemporaryDirectory() as cache:
        return in_new_process(_first_result, shifted, count, KERNGEN_CACHE_DIR=cache)


def _saves(count: int) -> Reading:
    solve = partial(kg.solve, DECAY, (0, 1), saveat=count, **ONE_CORE)
    error = np.abs(solve()["x"] - np.exp(-np.linspace(0, 1, count))).max()
    return Reading(f"{count:,}", _least_spent(solve), "s", error, 1e-5)


def _labels(count: int) -> Reading:
    """With half as many parameters as labels, since each label could be a misspelling of any."""
    names = [f"rate_{j}" for j in range(count // 2)]
    header = [names[0], *(f"sample_{j}" for j in range(count))]
    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder, "decay.py"), Path(folder, "params.csv")
        model.write_text(
            "import kerngen as kg\n"
            f"model = kg.Model({{'x': '-rate_0*x'}}, initial={{'x': 1}}, params=dict.fromkeys({names}, 1))\n"
        )
        rows = [header, *[["2"] + ["text"] * count] * 3]
        table.write_text("".join(",".join(row) + "\n" for row in rows))
        command = ["run", str(model), "--params", str(table), "--t-span", "0", "1", "--target", "cpu"]
        run = partial(CliRunner().invoke, main, command)
        failed = run().exit_code
        return Reading(f"{count:,}", _least_spent(run, calls=2), "s", failed, 0)


def _tenfold(work: str, measure: Callable[[int], Reading], full: int, quick: int, turns: bool = False) -> Row:
    small = int(scaled(full, quick))
    both = partial(measure, 10 * small), partial(measure, small)
    return Row(work, *(in_turns(*both) if turns else [take() for take in both]), at_most=MOST)


def growth():
    yield _tenfold("infusions, in order", partial(_doses, False), 1000, 100, turns=True)
    yield _tenfold("infusions, shuffled and overlapping", partial(_doses, True), 1000, 100, turns=True)
    yield Row("Ctrl-C, with 10,000 doses", _interruption(10_000), at_most=1)
    yield _tenfold("Piecewise branches, to the first result", partial(_branches, False), 1000, 40)
    yield _tenfold("the same, with a parameter in each threshold", partial(_branches, True), 100, 4)
    yield _tenfold("saved times", _saves, 100_000, 1000, turns=True)
    yield _tenfold("label columns, kerngen run --params after its imports", _labels, 100, 10)
