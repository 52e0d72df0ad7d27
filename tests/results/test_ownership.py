"""A Solution gives its own values or an error, whatever becomes of its inputs and of its store."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.decay import DECAY
from tests.scaling import NOISY, assert_same_bits

WHOLE = [".npz", ".nc", ".zarr"]


def decay(rates, **options):
    """x = exp(-rate) at the end."""
    return kg.solve(DECAY, (0, 1), params={"rate": rates}, initial={"x": 1}, **options)


@pytest.mark.parametrize("count", [3, 300_000])
def test_a_saved_file_holds_the_parameters_that_were_solved(count, tmp_path):
    rates = np.linspace(1, 2, count)
    sol = decay(rates)
    rates[:] = 9
    sol.save(tmp_path / "out.npz")
    data = kg.open(tmp_path / "out.npz").to_xarray()
    assert_array_equal(data["rate"], np.linspace(1, 2, count))
    assert_allclose(data["x"], np.exp(-data["rate"]), rtol=1e-5)


@pytest.mark.parametrize("reduce", [None, "moments"])
@pytest.mark.parametrize("saveat", [None, 3, [0.25, 0.5], [[0.25, 0.5], [0.5, 1]]])
def test_no_input_is_shared_with_the_caller(saveat, reduce):
    def arrays():
        given = {"start": [0.0, 0.125], "end": [1.0, 2.0], "a": [0.5, 1], "x": [1.0, 0.5], "seed": [1, 2]}
        times = {"saveat": saveat} if isinstance(saveat, list) else {}
        return {name: np.array(values) for name, values in (given | times | {"id": [7, 8]}).items()}

    def solve(given):
        rates = pd.Series(given["a"], pd.Index(given["id"], name="id", copy=False), copy=False)
        options = {"seed": given["seed"], "saveat": given.get("saveat", saveat), "reduce": reduce}
        inputs = {"params": {"a": rates}, "initial": {"x": given["x"]}}
        return kg.solve(NOISY, (given["start"], given["end"]), dt=1 / 8, samples=2, **inputs, **options)

    given = arrays()
    sol, untouched = solve(given), solve(arrays())
    for array in given.values():
        array += 5
    assert_same_bits(sol, untouched)
    assert_array_equal(sol.t, untouched.t)
    assert sol.seed.tolist() == [1, 2]


def test_an_indexed_parameter_is_copied_but_a_broadcast_view_is_not_expanded():
    w, x = sp.IndexedBase("w"), sp.Symbol("x")
    model, row = kg.Model({x: w[0] + w[999]}, initial={x: 0}, params={w: None}), np.ones(1000)
    sol = kg.solve(model, (0, 1), params={"w": np.broadcast_to(row, (50, 1000))})
    row[:] = 3
    kept = sol.to_xarray()["w"].values
    assert (kept == 1).all() and kept.strides[0] == 0
    assert_allclose(sol["x"], 2)


def delete(path):
    shutil.rmtree(path)


def move(path):
    path.rename(path.with_name("elsewhere.zarr"))


def solve_another(path):
    delete(path)
    decay([3.0, 4.0], out=path)


def save_another(path):
    decay([3.0, 4.0]).save(path)


def save_a_larger(path):
    decay([3.0, 4.0, 5.0]).save(path)


def lose_a_piece(path):
    for name in ("x", "twice", "y", "status"):
        (path / name / "c" / "0").unlink()


@pytest.mark.parametrize("change", [delete, move, solve_another, save_another, save_a_larger, lose_a_piece])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_store_that_changes_under_a_solution_is_an_error(change, streamed, tmp_path):
    path, options = tmp_path / "run.zarr", {"on_failure": "ignore"}
    if streamed:
        sol = decay([1.0, np.nan], out=path, **options)
    else:
        decay([1.0, np.nan], **options).save(path)
        sol = kg.open(path)
    before = sol.final["x"].copy()
    change(path)
    reads = [lambda: sol["x"], lambda: sol.ok, lambda: sol.y, sol.to_xarray, sol.to_dataframe]
    reads += [lambda: sol.save(tmp_path / "copy.npz"), lambda: pickle.loads(pickle.dumps(sol))["x"]]
    for read in reads:
        with pytest.raises(kg.InputError, match=r"run\.zarr: the store has been moved, deleted or changed"):
            read()
    assert_array_equal(sol.final["x"], before)
    assert "run.zarr" in repr(sol)


def test_a_solution_outlives_a_copy_of_its_store_and_being_saved_over_it(tmp_path):
    path = tmp_path / "run.zarr"
    sol = decay([1.0, 2.0, 3.0], out=path, chunk=2)
    move(path)
    shutil.copytree(tmp_path / "elsewhere.zarr", path)
    assert_allclose(sol["x"], np.exp([-1, -2, -3]), rtol=1e-5)
    sol.save(path)
    assert_same_bits(sol, decay([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("suffix", WHOLE)
@pytest.mark.parametrize("labels", [["a", "", "Žofie 日本", "=1\n2"], ["only"], [1.5, 2.5], []])
def test_labels_come_back_and_can_be_saved_again(suffix, labels, tmp_path):
    sol = decay(pd.Series(np.arange(len(labels)) + 1.0, pd.Index(labels, name="id")))
    sol.save(tmp_path / f"first{suffix}")
    again = kg.open(tmp_path / f"first{suffix}")
    xr.testing.assert_identical(again.to_xarray(), sol.to_xarray())
    for other in WHOLE:
        again.save(tmp_path / f"second{other}")
        assert kg.open(tmp_path / f"second{other}").to_dataframe()["id"].tolist() == labels
    again.save(tmp_path / "table.parquet")
    assert pd.read_parquet(tmp_path / "table.parquet")["id"].tolist() == labels
