"""The host's share of a call on a GPU, and how busy the warps stay: the real CUDA launcher over its double."""

import warnings

import numpy as np

import kerngen as kg
from benchmarks.ensembles import LORENZ
from benchmarks.results import Absent, Reading, Row
from benchmarks.settings import scaled
from benchmarks.timing import best_time, in_turns
from kerngen.runtime import device_array
from kerngen.runtime.host import usable_cores
from kerngen.runtime.targets import choose, launcher_for
from tests import doubles
from tests.doubles.lockstep import busy_share

OPTIONS = {"dtype": "float32", "method": "tsit5", "rtol": 1e-8, "atol": 1e-8, "progress": False}
SPAN = (0, LORENZ.end)
H100_MEMORY = 80 * 10**9
# The double's "host only" levels. It runs no kernel at either; at the second, pinned transfers are the device's.
HOST_PLAYS_THE_BUS, HOST_ALONE = 1, 2


def _double() -> doubles.Double:
    if not doubles.install():
        raise Absent("clang++")
    # The standard benchmark asks float32 for more than it can deliver.
    warnings.simplefilter("ignore", kg.KerngenWarning)
    return doubles.Double("cuda")


def gpu_host():
    double, size = _double(), int(scaled(2**23, 2**19))
    with double.setting("memory", H100_MEMORY):
        solver = kg.Solver(LORENZ.model, target="cuda", device=0, **OPTIONS)
        error = LORENZ.error(solver.solve(SPAN, params={"rho": LORENZ.values(64)}).y)
        results = np.ones((4, size), np.float32)
        work = f"Lorenz, {size:,} float32 trajectories, {usable_cores()} core"

        def one_pass() -> Reading:
            return Reading(f"one pass over {results.nbytes / 1e6:.0f} MB", best_time(results.copy))

        def beside_one_pass(label: str, level: int, rho, goal: float | None = None) -> Row:
            def call() -> Reading:
                seconds = best_time(lambda: solver.solve(SPAN, params={"rho": rho}))
                return Reading(label, seconds, "s", error, 1e-4)

            with double.setting("host only", level):
                ours, copying = in_turns(call, one_pass)
            return Row(work, ours, copying, at_most=goal)

        rho = LORENZ.values(size)
        single = rho.astype(np.float32)
        yield beside_one_pass("the host's share", HOST_ALONE, single, 2)
        yield beside_one_pass("from float64 inputs", HOST_ALONE, rho)
        yield beside_one_pass("with the bus's copies made by the host too", HOST_PLAYS_THE_BUS, single)

        on_gpu = device_array.upload(launcher_for(choose("cuda", 0, "float32")[0]), single)
        for label, counter, given, goal in [
            ("allocations", "allocations made", single, 0),
            ("waits", "waits", single, None),
            ("bytes downloaded", "downloaded", single, None),
            ("of which to pageable memory", "pageable", single, 0),
            ("bytes downloaded, with inputs on the GPU", "downloaded", on_gpu, 1000),
        ]:
            with double.setting("host only", HOST_ALONE):
                before = double[counter]
                solver.solve(SPAN, params={"rho": given})
            yield Row(work, Reading(label, double[counter] - before, ""), at_most=goal)


def gpu_warps():
    _double()
    chance, launcher = np.random.default_rng(1), launcher_for(choose("cuda", 0, "float32")[0])
    # One warp takes 48 rounds of trajectories, as each of an H100's does in the standard ensemble.
    launcher.resident_threads = lambda kernel: 32
    chunk, size = 48 * 32, int(scaled(64, 2)) * 48 * 32
    rho = LORENZ.values(size)
    ensembles = {
        "sorted": (rho, 1),
        "shuffled": (chance.permutation(rho), 1),
        "with one span in fifty 20 times as long": (rho, np.where(chance.random(size) < 0.02, 20, 1)),
    }
    for title, (values, ends) in ensembles.items():
        solution, share = busy_share(LORENZ.model, (0, ends), params={"rho": values}, chunk=chunk, **OPTIONS)
        steps = (solution.stats["accepted"] + solution.stats["rejected"]).reshape(-1, 32)
        unfilled = Reading(
            "with a thread for each trajectory", 100 * steps.mean() / steps.max(axis=1).mean(), "%"
        )
        yield Row(f"Lorenz, adaptive, {title}", Reading("busy threads of a warp", 100 * share, "%"))
        yield Row(f"Lorenz, adaptive, {title}", unfilled)
