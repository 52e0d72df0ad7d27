"""GPU arrays in and out of a solve: on the drivers' doubles, or on the GPUs of KERNGEN_TEST_TARGETS."""

import gc
import pickle
from importlib.util import find_spec

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.results.plots.figure import save_plot
from kerngen.run.differentiable import counts_in_place
from kerngen.runtime import anywhere, device_array, dlpack, targets
from tests import doubles
from tests.results import test_arrays as arrays
from tests.support import require

REAL = doubles.real_targets()
VENDORS = [vendor for vendor in ("cuda", "hip") if not REAL or vendor in REAL]


@pytest.fixture(params=VENDORS)
def launcher(request):
    require(bool(REAL) or doubles.install(), "clang++, for the drivers' doubles,")
    return targets.launcher_for(targets.choose(request.param, 0, "float64")[0])


@pytest.fixture
def double(launcher):
    if REAL:
        pytest.skip("it reads the counters of a driver's double")
    controls = doubles.Double(launcher.device.target)
    yield controls
    assert controls.take_faults() == []


class Foreign:
    """Another library's GPU array: DLPack alone, with values that arrive late, on the consumer's stream."""

    def __init__(self, launcher, values, arrange=lambda array: array):
        self._values = device_array.upload(launcher, np.asarray(values))
        self._memory = device_array.upload(launcher, np.zeros_like(values))
        self._array = device_array.rearranged(self._memory, arrange)
        self._launcher = launcher

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        assert stream == self._launcher.stream
        device_array.copy(self._memory, self._values)
        return dlpack.lend(self._array._view, self.__dlpack_device__(), None)


BLOCK = np.arange(120.0).reshape(4, 5, 6)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: a[1, 2, 3],
        lambda a: a[::-1, None, 1:4, ::2],
        lambda a: a[..., 2].reshape(-1),
        lambda a: a[:, 2:2].reshape(0, 3),
        lambda a: a.transpose(2, 0, 1).reshape(2, 3, 1, 20),
        lambda a: a.transpose().reshape(10, 12),
        lambda a: a[:, :4].reshape(2, 2, 8, 3),
    ],
)
def test_views_are_numpys(launcher, arrange):
    found = arrange(device_array.upload(launcher, BLOCK))
    np.testing.assert_array_equal(np.asarray(found), arrange(BLOCK), strict=True)


@pytest.mark.parametrize("dtype", dlpack.ELEMENTS, ids=str)
def test_every_element_type_converts_on_the_device(launcher, dtype):
    values = np.array([0, 1, -3, 100, 2**31 + 5, 2**62]).astype(dtype)
    result = device_array.empty(launcher, (3,), "float64")
    device_array.copy(
        result, device_array.borrow(launcher, Foreign(launcher, values, lambda a: a[:1:-1][:3]))
    )
    np.testing.assert_array_equal(np.asarray(result), values[:1:-1][:3].astype(float))


def test_rows_are_taken_and_put_over_several_launches(launcher, monkeypatch):
    monkeypatch.setattr(device_array, "_LAUNCH_ITEMS", 7)
    rows, block = np.array([19, 0, 7]), device_array.upload(launcher, BLOCK).transpose(1, 0, 2)
    listed, taken = device_array.upload(launcher, rows), device_array.empty(launcher, (3, 6), "float32")
    device_array.take(taken, block, listed)
    expected = BLOCK.transpose(1, 0, 2).reshape(20, 6)
    np.testing.assert_array_equal(np.asarray(taken), expected[rows])
    device_array.put(block, taken[::-1], listed)
    expected[rows] = expected[rows[::-1]]
    np.testing.assert_array_equal(np.asarray(block).reshape(20, 6), expected)


def test_a_real_consumer_reads_the_capsule(launcher, double):
    """The doubles' memory is the host's, so NumPy can stand for a GPU library."""

    class AsHost:
        def __dlpack__(self, **options):
            capsule = array.__dlpack__(stream=1, max_version=options.get("max_version"))
            tensor = dlpack.tensor_in(capsule)
            assert (tensor.device_type, tensor.device_id) == (
                {"cuda": 2, "hip": 10}[launcher.device.target],
                0,
            )
            tensor.device_type = dlpack.HOST
            return capsule

    gc.collect()
    before = double["allocations"]
    array = device_array.upload(launcher, BLOCK)[1:, :, ::2].transpose()
    lent = np.from_dlpack(AsHost())
    array = None
    assert double["allocations"] == before + 1
    np.testing.assert_array_equal(lent, BLOCK[1:, :, ::2].T)
    del lent
    assert double["allocations"] == before


def test_the_cuda_array_interface(launcher):
    array = device_array.upload(launcher, BLOCK)
    if launcher.device.target == "hip":
        assert not hasattr(array, "__cuda_array_interface__")
        return
    whole, part = array.__cuda_array_interface__, array[1, :, 2].__cuda_array_interface__
    assert (part["version"], part["shape"], part["strides"], part["typestr"]) == (3, (5,), (48,), "<f8")
    assert part["data"] == (whole["data"][0] + 8 * 32, False)


def test_what_a_result_cannot_do_is_refused_and_a_pickle_holds_its_values(launcher):
    array = device_array.upload(launcher, BLOCK)
    with pytest.raises(IndexError, match="from_dlpack"):
        array[[0, 1]]
    with pytest.raises(TypeError, match="from_dlpack"):
        assert array != 0
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(dlpack.HOST, 0), copy=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)), BLOCK, strict=True)


x, a, b = sp.symbols("x a b")
kicks, u = sp.IndexedBase("kicks"), sp.IndexedBase("u")
RELAXATION = kg.Model({x: a * (b - x)}, initial={x: 0}, params={a: 1, b: 1})
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def on_host(result):
    assert isinstance(result, device_array.DeviceArray)
    return np.asarray(result)


@pytest.mark.parametrize("chunk", [None, 5])
def test_inputs_broadcast_and_convert_and_results_stay(launcher, chunk):
    rates, levels, starts = np.float32([9, 1, 9, 2, 9, 3]), np.arange(4), np.linspace(0, 1, 12).reshape(4, 3)
    params = {a: Foreign(launcher, rates, lambda array: array[1::2, None]), b: levels}
    initial = {x: Foreign(launcher, starts, np.transpose)}
    sol = kg.solve(RELAXATION, (0, 1), params=params, initial=initial, saveat=3, chunk=chunk, **TIGHT)
    decay = np.exp(-rates[1::2, None, None] * np.array([0, 0.5, 1]))
    expected = levels[:, None] + (starts.T - levels)[..., None] * decay
    np.testing.assert_allclose(on_host(sol["x"]), expected, rtol=1e-8, atol=1e-10)
    np.testing.assert_array_equal(on_host(sol.y)[..., -1, 0], on_host(sol.final["x"]))
    assert sol.ok.all() and (on_host(sol.t_end) == 1).all()


def test_nothing_of_the_batchs_size_crosses_until_it_is_asked_for(launcher, double):
    """Not even with failed and stiff trajectories, a ring of logs, and a period that must be checked."""
    ticks = kg.Event(at=b, every=b, name="tick", log=-2)
    model = kg.Model({x: a * (1 - x)}, initial={x: 0}, params={a: 1, b: 1}, events=[ticks])
    rates = np.resize([1, np.nan, 1e8, 2], 4000)
    params = {a: Foreign(launcher, rates), b: Foreign(launcher, np.full(4000, 0.3))}
    before = double["uploaded"], double["downloaded"]
    with pytest.warns(kg.KerngenWarning, match="1,000 of 4,000"):
        sol = kg.solve(model, (0, 1), params=params, chunk=3000)
    results = sol["x"], sol.events["tick"].t
    assert double["uploaded"] - before[0] < 2000 and double["downloaded"] - before[1] < 1000
    np.testing.assert_array_equal(sol.ok, ~np.isnan(rates), strict=True)
    assert 4 * 4000 < double["downloaded"] - before[1] < 4 * 4000 + 1000
    np.testing.assert_allclose(on_host(results[0]), -np.expm1(-rates), rtol=1e-5)
    np.testing.assert_allclose(on_host(results[1])[sol.ok], np.tile([0.6, 0.9], (3000, 1)))
    np.testing.assert_array_equal(sol.stats["stiff"], rates == 1e8, strict=True)
    np.testing.assert_array_equal(sol.events["tick"].count, np.where(sol.ok, 3, 0).astype("i4"), strict=True)
    with pytest.raises(kg.InputError, match="must be positive"):
        kg.solve(model, (0, 1), params={b: Foreign(launcher, [1.0, 0.0])})


@pytest.mark.parametrize("saveat", [None, 3])
def test_tables_and_plots_fetch_the_inputs_and_gradients_that_stayed(launcher, saveat, tmp_path):
    # This file also runs on borrowed machines, which need not have the extras.
    for package in ("pandas", "xarray", "matplotlib"):
        require(find_spec(package), package)

    def solved(place):
        options = {"saveat": saveat, "sensitivities": [a, b], "target": launcher.device.target}
        params = {a: place(np.array([[1.0], [2], [3]]))}
        return kg.solve(RELAXATION, (0, place(np.array([1.0, 2]))), params=params, **options)

    found, expected = solved(lambda values: Foreign(launcher, values)), solved(np.asarray)
    for sol in (found, pickle.loads(pickle.dumps(found))):
        assert sol.to_dataframe().equals(expected.to_dataframe())
        assert sol.to_xarray().identical(expected.to_xarray())
        assert repr(sol) == repr(expected)
    for name, sol in (("found", found), ("expected", expected)):
        save_plot(sol._contents, tmp_path / f"{name}.png")
    assert (tmp_path / "found.png").read_bytes() == (tmp_path / "expected.png").read_bytes()


def test_a_framework_gets_the_counts_on_the_device(launcher):
    sol = kg.solve(RELAXATION, (0, 1), params={a: Foreign(launcher, [1.0, 1e8])}, saveat=3)
    for found, expected in zip(counts_in_place(sol), (sol.status, *sol.stats.values()), strict=True):
        np.testing.assert_array_equal(on_host(found), expected, strict=True)


def test_stiff_trajectories_are_solved_again_on_the_device(launcher):
    rates, levels = np.array([1, 1e8, 2, 1e9]), np.array([1.0, 2, 3, 4])
    params = {a: Foreign(launcher, rates), b: levels}
    sol = kg.solve(RELAXATION, (0, 1), params=params, saveat=3)
    assert sol.stats["stiff"].tolist() == [False, True, False, True]
    np.testing.assert_allclose(on_host(sol["x"])[:, 1], -levels * np.expm1(-rates / 2), rtol=1e-5)


def test_a_failed_end_value_is_nan_and_its_final_state_is_kept(launcher):
    sol = kg.solve(
        RELAXATION, (0, 1), params={a: Foreign(launcher, np.array([1, np.nan]))}, on_failure="ignore"
    )
    np.testing.assert_allclose(on_host(sol["x"]), [-np.expm1(-1), np.nan], rtol=1e-5)
    np.testing.assert_allclose(on_host(sol.final["x"]), [-np.expm1(-1), 0], rtol=1e-5)


def test_arrays_of_states_logs_and_gradients_match_the_hosts(launcher):
    ticks = kg.Event(at=0.1, every=a, set={u[1]: u[1] + kicks[0] + kicks[1]}, name="tick", log=-3)
    model = kg.Model({u[0]: u[1], u[1]: -u[0]}, params={a: 1, kicks: [0, 0]}, events=[ticks])
    inputs = {"a": np.array([0.2, 0.25, 0.7]), "kicks": np.arange(6.0).reshape(3, 2), "u": np.eye(3, 2)}

    def results(place):
        params, initial = {n: place(inputs[n]) for n in ("a", "kicks")}, {"u": place(inputs["u"])}
        options = {"sensitivities": ["kicks"], "method": "tsit5", "target": launcher.device.target}
        sol = kg.solve(model, (0, 1), params=params, initial=initial, **options)
        return sol["u"], sol.events["tick"].t, sol.events["tick"]["u"], sol.grad("u", "kicks")

    for found, expected in zip(
        results(lambda array: Foreign(launcher, array)), results(np.asarray), strict=True
    ):
        np.testing.assert_array_equal(on_host(found), expected, strict=True)


def test_times_may_be_on_the_gpu_too(launcher):
    ends = np.array([1.0, 2.0])
    sol = kg.solve(
        RELAXATION, (0, Foreign(launcher, ends)), saveat=Foreign(launcher, ends[:, None] / 2), **TIGHT
    )
    np.testing.assert_allclose(on_host(sol["x"])[:, 0], -np.expm1(-ends / 2), rtol=1e-8)


@pytest.mark.parametrize("saveat", [4, np.outer(np.linspace(1, 2, 3000), [0.5, 0.7, 1])], ids=["even", "own"])
def test_times_and_seeds_stay_on_the_gpu_and_give_the_hosts_bits(launcher, double, saveat):
    model, ends = kg.Model({x: -x}, initial={x: 1}, noise={x: 0.3}), np.linspace(1, 2, 3000)
    starts, seeds = np.float32([[0], [0.1]]), np.arange(3000, dtype="i4")
    options = {"dt": 0.1, "samples": 2, "chunk": 5000, "target": launcher.device.target}
    expected, before = (
        kg.solve(model, (starts, ends), saveat=saveat, seed=seeds, **options),
        double["downloaded"],
    )
    given = Foreign(launcher, ends)
    options |= {"saveat": Foreign(launcher, saveat) if np.ndim(saveat) else saveat}
    sol = kg.solve(model, (starts, given), seed=Foreign(launcher, seeds), **options)
    assert double["downloaded"] - before < 1000
    launcher.upload(device_array.buffer_of(given._memory), 0 * ends)
    for found, wanted in [(on_host(sol["x"]), expected["x"]), (sol.t, expected.t), (sol.seed, seeds)]:
        np.testing.assert_array_equal(found, wanted, strict=True)
    with pytest.raises(kg.InputError, match="seed must be"):
        kg.solve(model, (0, 1), dt=0.1, seed=Foreign(launcher, [1, -1]))


@pytest.mark.parametrize(
    ("span", "saves", "options", "words"),
    [
        ((0, np.inf), [0, 1], {}, "must be finite"),
        ((0, 1e9), [0, 1], {"dt": 0.1}, "would take more"),
        ((1e6, 1e6 + 1), [1e6, 1e6], {"dtype": "float32"}, "too short"),
        ((0, 1), [0, 1.5], {}, r"time 1.5, outside the span \(0, 1\)"),
        ((1, 0), [1, -1e-9], {}, "outside the span"),
        ((0, 1), [1, 0.5], {}, "must be ordered"),
        ((1, 0), [0.5, 1], {}, "must be ordered"),
    ],
)
def test_one_members_bad_times_on_the_gpu_are_refused_as_on_the_host(launcher, span, saves, options, words):
    spans, saveat = np.array([(0, 1), span, (np.nan, 1)]).T, np.array([[0, 1], saves, [0, 1]], float)
    for place in (np.asarray, lambda array: Foreign(launcher, array)):
        with pytest.raises(kg.InputError, match=words):
            kg.solve(RELAXATION, place(spans), saveat=place(saveat), **options)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_a_single_or_empty_batch(launcher, shape):
    sol = kg.solve(RELAXATION, (0, 1), params={a: Foreign(launcher, np.full(shape, 2.0))}, saveat=3)
    np.testing.assert_allclose(
        on_host(sol["x"])[..., 1], np.full(shape, -np.expm1(-1)), rtol=1e-5, strict=True
    )


def test_another_target_gets_a_copy_and_gives_numpy(launcher):
    sol = kg.solve(RELAXATION, (0, 1), params={a: Foreign(launcher, [2.0])}, saveat=3, target="cpu")
    assert isinstance(sol["x"], np.ndarray)
    assert sol["x"][0, 1] == pytest.approx(-np.expm1(-1), rel=1e-5)


def test_the_arrays_device_is_the_one_that_runs(launcher, double):
    second, before = (
        targets.launcher_for(targets.choose(launcher.device.target, 1, "float64")[0]),
        double["launches on 0"],
    )
    sol = kg.solve(RELAXATION, (0, 1), params={a: Foreign(second, [1.0, 2.0])}, saveat=3)
    assert (sol["x"].__dlpack_device__()[1], double["launches on 0"]) == (1, before)
    with pytest.raises(kg.InputError, match="different GPUs"):
        kg.solve(RELAXATION, (0, 1), params={a: Foreign(second, [1.0]), b: Foreign(launcher, [1.0])})


def test_half_precision_is_refused(launcher):
    half = device_array.upload(launcher, np.ones(2, np.float16))
    with pytest.raises(kg.InputError, match="not float16"):
        kg.solve(RELAXATION, (0, 1), params={a: half})


def test_results_on_the_gpu_can_be_saved(launcher, tmp_path):
    rates = np.array([1.0, 2.0])
    kg.solve(RELAXATION, (0, 1), params={a: Foreign(launcher, rates)}, saveat=3).save(tmp_path / "result.npz")
    np.testing.assert_allclose(kg.open(tmp_path / "result.npz")["x"][:, -1], -np.expm1(-rates), rtol=1e-5)


@pytest.mark.skipif(not REAL, reason="it needs a real GPU: run make gpu-check")
def test_pytorch_tensors_go_in_and_come_out(launcher):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    rates = torch.linspace(1, 2, 2000, device="cuda", dtype=torch.float64)[::2]
    found = torch.from_dlpack(kg.solve(RELAXATION, (0, 1), params={a: rates}, saveat=3)["x"])
    torch.testing.assert_close(found[:, -1], -torch.expm1(-rates), rtol=1e-5, atol=0)


def test_a_simulation_stays_on_the_gpu(launcher, double):
    model = kg.Model({"x": "-k*x"}, initial={"x": 1}, params={"k": 1.0})
    solver, size = kg.Solver(model, method="rk4", dt=0.01, target=launcher.device.target), 5000
    run = solver.start(0, initial={"x": np.ones(size)})
    before = double["uploaded"] + double["downloaded"]
    first = run.advance(0.5)
    # Another library doubles the states in their own memory, and gives new rates.
    assert dlpack.location(run.y) == (launcher.device.target, 0)
    shared, waits = device_array.borrow(launcher, run.y), double["device waits"]
    moved = double["uploaded"] + double["downloaded"] - before
    anywhere.assign(shared, 2.0)
    run["k"] = Foreign(launcher, np.linspace(1, 2, size))
    before = double["uploaded"] + double["downloaded"]
    second = run.advance(1)
    assert (
        moved + double["uploaded"] + double["downloaded"] - before < size and double["device waits"] > waits
    )
    np.testing.assert_allclose(second["x"], 2 * np.exp(-np.linspace(1, 2, size) / 2))
    assert isinstance(first["x"], np.ndarray) and np.allclose(first["x"], np.exp(-0.5))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(run.y)[0] = 0

    resident = solver.start(0, initial={"x": Foreign(launcher, np.arange(3.0))})
    found = resident.take(Foreign(launcher, np.array([2, 0]))).advance(Foreign(launcher, np.array([1.0, 2])))[
        "x"
    ]
    assert isinstance(found, kg.DeviceArray) and np.allclose(np.asarray(found), [2 / np.e, 0])


def test_arrays_and_matrices_stay_on_the_device(launcher):
    starts = Foreign(launcher, np.stack([arrays.START] * 2))
    sol = arrays.solve(params={"A": Foreign(launcher, arrays.SWEEP)}, initial={"u": starts}, target=None)
    for found in (sol["u"], sol["u[1]"], sol.final["u"], sol.grad("u", "A")):
        assert isinstance(found, device_array.DeviceArray)
    np.testing.assert_allclose(sol["u"], [arrays.exact(rates) for rates in arrays.SWEEP], atol=1e-7)
    np.testing.assert_allclose(sol.grad("u", "A")[0, -1], arrays.exact_gradient(arrays.RATES), atol=1e-7)
    np.testing.assert_array_equal(sol.params["A"], arrays.SWEEP)
    spikes = kg.solve(arrays.ramps(), (0, Foreign(launcher, [1.1, 0.6]))).events["spike"]
    assert spikes.count.tolist() == [[1, 2, 3], [0, 1, 1]]
    np.testing.assert_allclose(spikes.t[0, 0], [1, 1 / 2, 1 / 3])
