"""What crosses between the host and a GPU, what is reused, and how launches are paced: on the drivers' doubles."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import kerngen as kg
from kerngen.inputs.options import read_options
from kerngen.kernel.layout import PACKING
from kerngen.run.kernels import kernel_for
from kerngen.run.launch import Launch
from kerngen.run.pace import Pace
from kerngen.runtime import staging
from kerngen.runtime.pool import BufferPool
from kerngen.runtime.targets import choose, launcher_for
from tests import doubles, problems
from tests.conformance.common import assert_same_bits
from tests.doubles.lockstep import busy_share
from tests.support import require

x, a, b = sp.symbols("x a b")
RELAXING = kg.Model({x: a * (b - x)}, initial={x: 0}, params={a: 1, b: 1})
SINGLE = {"dtype": "float32"}
cuda_and_hip = pytest.mark.parametrize("vendor", ["cuda", "hip"])
every_double = pytest.mark.parametrize("vendor", doubles.TARGETS)


@pytest.fixture
def double(vendor):
    require(doubles.install(), "clang++, for the drivers' doubles,")
    controls = doubles.Double(vendor)
    yield controls
    assert controls.take_faults() == []


def spent(double, *counters):
    """Gives a function that tells how far these counters have risen since."""
    before = [double[name] for name in counters]
    return lambda: [double[name] - first for name, first in zip(counters, before, strict=True)]


def test_the_packed_counts_hold_every_status_in_a_positive_int():
    assert max(kg.Status) < 2 ** PACKING["status"][1]
    assert [bit for shift, width in PACKING.values() for bit in range(shift, shift + width)] == [*range(31)]


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 7), max_size=3), st.integers(1, 30))
def test_pieces_cover_an_array_in_order(shape, most):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).T
    parts = [*staging.pieces(array, most)]
    assert all(0 < part.size <= most for part in parts)
    assert [item for part in parts for item in part.flat] == [*array.flat]


def test_strided_arrays_cross_in_pieces_and_are_converted(target, monkeypatch):
    monkeypatch.setattr(staging, "_PIECE_BYTES", 256)
    launcher = launcher_for.__wrapped__(choose(target, None, "float32")[0])
    source, found = np.arange(3000).reshape(500, 6)[::2, 1:].T, np.zeros((5, 300), np.float32)
    buffer = launcher.allocate(8 + 4 * source.size)
    launcher.upload(buffer, source, 8, np.float32)
    launcher.download(found[:, 20:270], buffer, 8)
    np.testing.assert_array_equal(found, np.pad(source, [(0, 0), (20, 30)]))


@cuda_and_hip
def test_only_the_results_and_one_packed_count_travel_and_all_of_it_pinned(vendor, double):
    rates = np.linspace(1, 2, 70_000)
    traffic = spent(double, "uploaded", "downloaded", "pageable")
    sol = kg.solve(RELAXING, (0, 1), params={a: rates}, target=vendor, chunk=33_000, **SINGLE)
    np.testing.assert_allclose(sol["x"], -np.expm1(-rates), rtol=1e-4)
    assert_same_bits(sol, kg.solve(RELAXING, (0, 1), params={a: rates}, target="cpu", **SINGLE))
    # In, a rate; out, the end state, its time and the counts.
    np.testing.assert_allclose(traffic(), [4 * rates.size, 12 * rates.size, 0], atol=2000)


def test_counts_keep_their_types_and_values_whether_or_not_they_fit_the_packing(target):
    """A chunk of each kind: packed, with too many steps to pack, with a failure, and with a stiff one."""
    rates = np.array([1, 2, 1, 2, 1, np.nan, 1, 1e8])
    ends = np.array([1, 1, 1, 400, 1, 1, 1, 1])
    options = {"params": {a: rates}, "max_dt": 0.01, "on_failure": "ignore", **SINGLE}
    sol = kg.solve(RELAXING, (0, ends), target=target, chunk=2, **options)
    for found in (pickle.loads(pickle.dumps(sol)), sol):
        assert found.status.tolist() == [0, 0, 0, 0, 0, kg.Status.NOT_FINITE, 0, 0]
        assert found.stats["stiff"].tolist() == [False] * 7 + [True]
        assert found.stats["accepted"][3] >= 40_000 > 2 ** PACKING["accepted"][1]
        assert [array.dtype for array in (found.status, *found.stats.values())] == ["i4"] * 3 + ["?"] * 2
        assert_same_bits(found, kg.solve(RELAXING, (0, ends), target="cpu", **options))


def test_the_warning_counts_each_kind_of_failure_and_sees_stiffness(target):
    options = {"params": {a: [1, np.nan, 1e7, np.nan, 1e7, 1e7]}, "max_steps": 500, "chunk": 4, **SINGLE}
    words = r"5 of 6 trajectories failed.* 3 used up max_steps because the model is stiff.* 2 had NaN"
    with pytest.warns(kg.KerngenWarning, match=words):
        kg.solve(RELAXING, (0, 1), target=target, method="tsit5", **options)


@every_double
def test_a_second_solve_allocates_nothing(vendor, double):
    options = {"params": {a: np.linspace(1, 2, 3000)}, "target": vendor, **SINGLE}
    kg.solve(RELAXING, (0, 1), **options)
    made = spent(double, "allocations made")
    for _ in range(3):
        kg.solve(RELAXING, (0, 1), **options)
    assert made() == [0]


@cuda_and_hip
def test_chunks_share_their_buffers_and_each_waits_three_times(vendor, double):
    options = {"params": {a: np.linspace(1, 2, 4000)}, "target": vendor, "chunk": 100, **SINGLE}
    kg.solve(RELAXING, (0, 1), **options)
    cost = spent(double, "allocations made", "waits")
    kg.solve(RELAXING, (0, 1), **options)
    made, waits = cost()
    # Threads that did not happen to overlap in the first solve may do so now: six buffers and a stream each.
    assert made <= 3 * 7 and waits == 3 * 40


@cuda_and_hip
def test_chunks_follow_the_devices_memory(vendor, double, monkeypatch):
    sizes = []
    monkeypatch.setattr(Launch, "run", lambda launch, *_: sizes.append(launch._chunk.count) or 1 / 0)
    # 40 kB for each trajectory, in pages that nothing touches.
    options = {"params": {a: np.ones(100_000)}, "saveat": 10_000, "target": vendor, **SINGLE}
    for memory in (2**28, 80 * 2**30):
        with double.setting("memory", memory), pytest.raises(ZeroDivisionError):
            kg.solve(RELAXING, (0, 1), **options)
    assert 2**28 / 20 < 40_000 * min(sizes) < 2**28 / 2 and 40_000 * max(sizes) > 2 * 2**30


@every_double
def test_idle_buffers_make_way_for_a_solve_that_needs_their_room(vendor, double):
    launcher, rates = launcher_for(choose(vendor, 0, "float32")[0]), np.linspace(1, 2, 3000)
    with launcher.pool.lease(launcher.allocate) as take:
        take(2**24)
    del take
    with double.setting("memory", 2**24):
        sol = kg.solve(RELAXING, (0, 1), params={a: rates}, target=vendor, **SINGLE)
    np.testing.assert_allclose(sol["x"], -np.expm1(-rates), rtol=1e-4)


def test_the_pool_keeps_only_so_much_and_nothing_that_may_be_in_use():
    pool, made = BufferPool(kept_bytes=5000), []

    def use(*sizes, error=None):
        with pool.lease(lambda size: made.append(size) or object()) as take:
            assert len({*map(take, sizes)}) == len(sizes)
            if error:
                raise error

    use(9000, 2000, 2000)
    use(1500, 2000)
    use(9000)
    assert made == [9000, 2000, 2000, 9000]
    use(2000)
    with pytest.raises(KeyboardInterrupt):
        use(2000, error=KeyboardInterrupt)
    assert not pool.clear()


@cuda_and_hip
def test_threads_hand_on_their_streams(vendor, double):
    def solve_on_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(kg.solve, RELAXING, (0, 1), target=vendor, **SINGLE).result()

    solve_on_a_new_thread()
    opened = spent(double, "streams", "allocations made")
    solve_on_a_new_thread()
    assert opened() == [0, 0]


def launches_for(pace, attempts, speed):
    """Each launch's seconds, for 1000 threads that make `attempts` each at this speed in all."""
    seconds = []
    while attempts > (budget := pace.budget(1000)):
        seconds.append(1000 * budget / speed)
        pace.learn(1000, budget, seconds[-1])
        attempts -= budget
    return seconds


def test_the_budget_ramps_once_and_backs_off_after_an_overrun():
    pace = Pace(0.1, total=1e4, each=1e3)
    assert launches_for(pace, 1e5, 1e8)[:5] == pytest.approx([1e-4, 8e-4, 6.4e-3, 0.0512, 0.1])
    assert launches_for(pace, 25_000, 1e8) == pytest.approx([0.1, 0.1])
    assert launches_for(pace, 12_500, 1e7) == pytest.approx([1, 0.1, 0.1], rel=0.01)


def test_a_launchs_fixed_cost_does_not_hold_the_budget_at_one():
    pace = Pace(0.1, total=1e6, each=1e3)
    for _ in range(60):
        budget = pace.budget(1000)
        pace.learn(1000, budget, 0.3 + 1e-5 * budget)
    assert 0.1 < 1e-5 * pace.budget(1000) < 0.4


def test_a_fast_tail_does_not_raise_the_budget_of_a_full_launch():
    pace = Pace(0.1, total=1e6, each=1e3)
    pace.learn(1, 1000, 1e-4)
    assert (pace.budget(1), pace.budget(1000)) == (8000, 1000)


@pytest.mark.parametrize("vendor", ["cuda"])
def test_the_first_launch_is_brief_on_a_small_card_and_the_pace_is_remembered(double, monkeypatch):
    model, options = copy.copy(problems.model("pleiades")), {"target": "cuda", "method": "vern7"}
    kernel = kernel_for(model, read_options(options).spec(model), choose("cuda", 0, "float64")[0])
    for threads in (1, 3000, 2**18):
        operations = kernel.pace(1).budget(threads) * kernel.code.cost
        # Such a card does 4.5e10 float64 operations in a second, and one of its threads 3e7.
        assert max(threads * operations / 4.5e10, operations / 3e7) < 0.2
    kernel._paces[1] = Pace(60, total=2, each=2)
    launches = []
    for _ in range(2):
        count = spent(double, "launches")
        kg.solve(model, (0, 3), **options)
        launches += count()
    assert launches[0] > 2 and launches[1] == 1


@pytest.mark.parametrize("vendor", ["cuda"])
def test_warps_stay_busy_on_an_uneven_ensemble_and_results_keep_their_bits(double, monkeypatch):
    # Few enough threads that each takes many trajectories, as on a real GPU with millions.
    monkeypatch.setattr(launcher_for(choose("cuda", 0, "float32")[0]), "resident_threads", lambda _: 64)
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "100000")
    model, options = problems.model("lorenz"), {"params": {"rho": 28}, "max_dt": 0.01, **SINGLE}
    ends = np.where(np.random.default_rng(1).random(20_000) < 0.05, 10, 0.3)
    sol, share = busy_share(model, (0, ends), **options)
    steps = (sol.stats["accepted"] + sol.stats["rejected"]).reshape(-1, 32)
    assert steps.mean() / steps.max(axis=1).mean() < 0.15 and share > 0.75
    assert_same_bits(sol, kg.solve(model, (0, ends), target="cpu", **options))


@pytest.mark.parametrize("budget", ["1", "13", "100000"])
def test_few_threads_take_many_trajectories_over_many_launches(target, budget, monkeypatch):
    launcher, chance = launcher_for(choose(target, None, "float32")[0]), np.random.default_rng(3)
    rates = np.where(chance.random(700) < 0.1, np.nan, chance.uniform(0, 30, 700))
    span, options = (0, chance.integers(0, 3, 700)), {"params": {a: rates}, "on_failure": "ignore", **SINGLE}
    expected = kg.solve(RELAXING, span, target="cpu", **options)
    monkeypatch.setattr(launcher, "resident_threads", lambda _: 70)
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", budget)
    assert_same_bits(kg.solve(RELAXING, span, target=target, **options), expected)
