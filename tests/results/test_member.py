"""sol.member picks what NumPy would pick from the batch axes, and the rest of the solution follows."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import s_
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests import scaling
from tests.results.test_endings import ENDINGS, GRID, walk
from tests.results.test_export import GROWTH, WHOLE, arrays_of, solve_with_everything
from tests.runtime.test_device_arrays import Foreign, double, launcher, on_host  # noqa: F401

INDICES = [
    *[2, -1, (1, 2), (), ..., s_[..., 1], s_[::-2], s_[1:2, 1:3], s_[3:3], s_[None], s_[0, ..., None], True],
    *[
        [3, 0, 0],
        [1, 1],
        [],
        ([0, 3], [1, 2]),
        s_[:, [3, 1]],
        np.ix_([0, 1], [2, 3]),
        s_[[0, 3], None, [1, 2]],
    ],
    *[ENDINGS == "third", ENDINGS == "never", s_[:, np.array([True, False, True, True])], np.int8(1)],
]


def by_trajectory(sol):
    event = sol.events["right"]
    found = [sol["x"], sol.y, sol.t, sol.status, sol.ok, sol.t_end, sol.final["x"], sol.ended_by, event.count]
    found += [event.t, event["x"], *sol.stats.values(), *sol.params.values()]
    return [np.asarray(array) for array in found]


def picked(array, shape, index):
    """By flat positions, so that the index cannot reach another axis."""
    return array.reshape(np.prod(shape), *array.shape[len(shape) :])[
        np.arange(np.prod(shape)).reshape(shape)[index]
    ]


def assert_part(part, whole, index):
    assert part.shape == np.empty(whole.shape)[index].shape
    for found, array in zip(by_trajectory(part), by_trajectory(whole), strict=True):
        assert_array_equal(found, picked(array, whole.shape, index))
        assert (found.shape, found.dtype) == (part.shape + array.shape[len(whole.shape) :], array.dtype)


OWN_TIMES = np.linspace(0, [4, 5, 6, 7], 3).T


@pytest.fixture(scope="module")
def whole():
    return walk(GRID | {"drift": np.outer([1, 2, 3, 4], [1, -1])}, saveat=OWN_TIMES)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("member") / "run.zarr"
    walk(GRID | {"drift": np.outer([1, 2, 3, 4], [1, -1])}, saveat=OWN_TIMES, out=path, chunk=8)
    return path


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_any_index_picks_what_numpy_picks(whole, index, tmp_path):
    part = whole.member(index)
    assert_part(part, whole, index)
    part.save(tmp_path / "part.npz")
    assert_part(kg.open(tmp_path / "part.npz"), whole, index)
    assert_part(pickle.loads(pickle.dumps(part)), whole, index)
    frame, data = part.to_dataframe(), part.to_xarray()
    for name in GRID:
        assert_array_equal(frame[name], np.repeat(part.params[name], 3))
        assert_array_equal(data[name].broadcast_like(data["status"]), part.params[name])
    assert_array_equal(frame["x"], part["x"].ravel())
    assert_array_equal(data["ended_by"], ENDINGS[index])
    assert f"walk: {part.ok.size} trajector" in repr(part)
    if part.ok.size:
        plt.switch_backend("agg")
        plt.close(part.plot("x", "third", "ended_by"))


@pytest.mark.parametrize("index", INDICES[::2], ids=range(0, len(INDICES), 2))
def test_a_part_of_a_store_and_a_part_of_that(whole, store, index):
    assert_part(kg.open(store).member(index), whole, index)
    assert_part(
        kg.open(store).member(index).member(None).member([0, 0]), whole.member(index).member(None), [0, 0]
    )


def test_a_part_reads_only_its_own_pieces_of_a_store(whole, store, monkeypatch):
    sol = kg.open(store)
    # Less than all of x.
    monkeypatch.setattr("kerngen.results.formats.zarr_array.host_memory", lambda: 100)
    with pytest.raises(kg.InputError, match=r"sol\.member"):
        sol["x"]
    assert_array_equal(sol.member(([4, 0, 1], [3, 0, 2]))["x"], whole["x"][[4, 0, 1], [3, 0, 2]])


@pytest.mark.parametrize("suffix", WHOLE[1:])
def test_a_part_can_be_saved_over_its_own_file(suffix, tmp_path):
    rates = pd.Series([-1.0, -2, -3], pd.Index(["p", "q", "r"], name="id"))
    kg.solve(GROWTH, (0, 1), params={"a": rates}).save(path := tmp_path / f"out{suffix}")
    part = kg.open(path).member(rates < -1).member(0)
    part.save(path)
    for sol in (part, kg.open(path)):
        assert_allclose(sol["x"], 1 / 3, rtol=1e-5)
        assert sol.to_dataframe()[["id", "a"]].values.tolist() == [["q", -2]] and sol.t == 1


def test_sweeps_keep_their_names_as_in_xarray():
    sol = walk()
    for index in [(1, s_[:]), (s_[1:3], [2, 0]), (0, 0)]:
        expected = sol.to_xarray().isel(speed=index[0], period=index[1])
        xr.testing.assert_identical(sol.member(index).to_xarray(), expected)
        assert sol.member(index).t.shape == (8,)
    figure = sol.member(1).plot()
    assert figure.axes[0].lines[0].get_label() == "period = 0.5"
    figure.savefig(io.BytesIO(), dpi=30)
    plt.close(figure)


@pytest.mark.parametrize("index", [1, [2, 0], s_[1:]])
def test_gradients_and_summaries_follow(index):
    sol = solve_with_everything()
    for found, array in zip(arrays_of(sol.member(index)), arrays_of(sol), strict=True):
        assert_array_equal(found, array if array is sol.t else array[index], strict=True)


@pytest.mark.parametrize(
    "index",
    [(0, 0, 0), s_[..., 0, 0, 0], 5, [9], np.ones((5, 4, 3), bool), np.ones(4, bool), "x", 0.5, [[0], []]],
)
def test_an_index_never_reaches_the_saved_times(whole, index):
    with pytest.raises(kg.InputError, match=r"batch shape \(5, 4\)") as caught:
        whole.member(index)
    assert isinstance(caught.value, IndexError)


SEEDS = np.arange(5) + 10


@pytest.mark.parametrize(
    ("seed", "index", "repeats"),
    [
        *[(7, index, True) for index in (0, s_[:2, :, :9], (0, 0, 0), s_[..., 0])],
        *[(7, index, False) for index in (1, s_[:, :2], s_[..., 1:], (0, 0, 1), s_[..., None])],
        *[(SEEDS, index, True) for index in (s_[1:, [4, 2]], (2, 3), (2, 3, 0))],
        *[(SEEDS, index, False) for index in (s_[..., 3], s_[..., ::-1])],
    ],
)
def test_a_part_has_a_seed_only_if_that_repeats_it(seed, index, repeats, tmp_path):
    scaling.solve(seed=seed).member(index).save(tmp_path / "part.npz")
    for part in (scaling.solve(seed=seed).member(index), kg.open(tmp_path / "part.npz")):
        if repeats:
            sampled = "sample" in part.to_xarray().dims
            rates, samples = (
                (part.params["a"][..., 0], part.shape[-1]) if sampled else (part.params["a"], None)
            )
            assert_array_equal(scaling.solve(params={"a": rates}, samples=samples, seed=part.seed).y, part.y)
        else:
            for sol in (part, part.member(...)):
                with pytest.raises(kg.InputError, match="No seed repeats"):
                    _ = sol.seed
            assert "seed" not in part.to_xarray().attrs and ", seed 7" not in repr(part)


def test_samples_that_lose_their_axis_keep_their_numbers():
    sol = scaling.solve()
    mask = sol["top"] > 1.55
    assert_array_equal(sol.member(mask).to_dataframe()["sample"][::4], mask.nonzero()[-1])
    assert sol.member(s_[..., 5]).to_xarray()["sample"] == 5
    assert sol.member((1, 2)).to_xarray()["x"].dims == ("sample", "t")


def test_moments_follow():
    sol = scaling.solve(reduce="moments")
    part = sol.member(s_[1, [3, 0]])
    for found, array in [(part.mean["x"], sol.mean["x"]), (part.var["top"], sol.var["top"]), (part.n, sol.n)]:
        assert_array_equal(found, array[1, [3, 0]], strict=True)
    assert "74 trajectories" in repr(part) and len(part.to_dataframe()) == 8


@pytest.mark.long
def test_a_part_stays_on_the_gpu(launcher, double):  # noqa: F811
    def solve(place):
        params = {"speed": place(GRID["speed"]), "period": GRID["period"], "drift": place(np.zeros(2))}
        return walk(
            params, saveat=OWN_TIMES, sensitivities=["speed"], method="tsit5", target=launcher.device.target
        )

    sol, expected = solve(lambda values: Foreign(launcher, values)), solve(np.asarray)
    for index in INDICES:
        before = double["downloaded"]
        part = sol.member(index)
        assert "speed" in repr(part.params) and "right" in repr(part.events)
        assert double["downloaded"] == before
        assert_array_equal(on_host(part.grad("x")), picked(expected.grad("x"), (5, 4), index), strict=True)
        assert isinstance(part["x"], kg.DeviceArray) and isinstance(part.y, kg.DeviceArray)
        assert_part(part, expected, index)
        xr.testing.assert_identical(part.to_xarray(), expected.member(index).to_xarray())
    assert_array_equal(sol.ended_by, ENDINGS)
