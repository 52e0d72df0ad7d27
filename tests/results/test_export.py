"""Solutions as datasets, tables and files, and the way back."""

import csv
import dataclasses
import errno
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from kerngen.results.formats import files
from tests.support import ROOT

WHOLE = [".npz", ".nc", ".zarr"]
STORED = ROOT / "tests" / "stored"
x, a, b = sp.symbols("x a b")
GROWTH = kg.Model({x: a * x**2 + b}, initial={x: 1}, params={a: -1, b: 0}, name="growth")
RATES = np.array([0.5, 1.0, 2.0])


@pytest.fixture(scope="module")
def sweep():
    """x = x0 / (1 - a x0 t), which blows up for a = 1 and x0 = 2."""
    inputs = {"params": {"a": [[-1], [-0.5], [1]]}, "initial": {"x": [0.25, 2]}}
    return kg.solve(GROWTH, (0, 1), **inputs, saveat=4, on_failure="ignore")


def solve_with_everything():
    """x = exp(-a t), until it is refilled at t = 1.5."""
    refill = kg.Event(at=1.5, set={x: 1}, name="refill", log=2)
    model = kg.Model({x: -a * x}, initial={x: 1}, params={a: 1}, events=[refill], name="decay")
    options = {"summaries": {"area": kg.summary.integral(x)}, "sensitivities": ["a"], "rtol": 1e-9}
    return kg.solve(model, (0, 2), params={"a": RATES}, saveat=3, **options)


def arrays_of(sol):
    event = sol.events["refill"]
    arrays = [sol.y, sol.t, sol["x"], sol["area"], sol.status, sol.ok, sol.t_end, sol.final["x"]]
    arrays += [event.count, event.t, event["x"], sol.stats["accepted"], sol.stats["rejected"]]
    return [*arrays, sol.grad("x"), sol.grad("x", "a"), sol.grad("area", "a"), sol.grad("t_end", "a")]


def test_xarray_names_axes_after_the_swept_inputs(sweep):
    data = sweep.to_xarray()
    assert data["x"].dims == ("a", "initial_x", "t")
    assert data["x"].sel(a=-0.5, initial_x=2, t=1) == pytest.approx(1, rel=1e-5)
    assert (data["status"] > 1).values.tolist() == [[False, False], [False, False], [False, True]]


def test_inputs_that_share_an_axis_and_times_of_their_own():
    times = [[0.5, 1], [1, np.nan]]
    sol = kg.solve(GROWTH, (0, 1), params={"a": [-1, 0], "b": [0, 2]}, saveat=times)
    data = sol.to_xarray()
    assert data["x"].dims == data["t"].dims == ("trajectory", "save")
    assert data["b"].values.tolist() == [0, 2]
    rows = sol.to_dataframe()[["a", "t", "x"]]
    assert_allclose(rows, [[-1, 0.5, 2 / 3], [-1, 1, 0.5], [0, 1, 3]], rtol=1e-5)


def test_data_frame(sweep):
    frame = sweep.to_dataframe()
    assert list(frame.columns) == ["a", "initial_x", "t", "x", "status"]
    ok = frame[frame.status == "SUCCESS"]
    assert (len(frame), len(ok)) == (24, 20)
    assert_allclose(ok.x, ok.initial_x / (1 - ok.a * ok.initial_x * ok.t), rtol=1e-5)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_flat_tables_keep_every_bit(sweep, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    sweep.save(path)
    frame = pd.read_csv(path, engine="pyarrow") if suffix == ".csv" else pd.read_parquet(path)
    pd.testing.assert_frame_equal(frame, sweep.to_dataframe(), check_exact=True, check_dtype=False)
    with pytest.raises(kg.InputError, match="flat table"):
        kg.open(path)


@pytest.mark.parametrize("suffix", WHOLE)
def test_a_reopened_solution_is_whole(tmp_path, suffix):
    sol, path = solve_with_everything(), tmp_path / f"out{suffix}"
    sol.save(path)
    sol.save(path)
    again = kg.open(path)
    for found, expected in zip(arrays_of(again), arrays_of(sol), strict=True):
        assert isinstance(found, np.ndarray)
        assert_array_equal(found, expected, strict=True)
    assert (again.names, repr(again)) == (sol.names, repr(sol))
    xr.testing.assert_identical(again.to_xarray(), sol.to_xarray())
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", WHOLE)
def test_files_of_format_version_1_open(tmp_path, suffix):
    """These were saved from `solve_with_everything`. Never write them again: users hold such files."""
    shutil.unpack_archive(STORED / "version1.zarr.zip", tmp_path / "version1.zarr")
    sol = kg.open((tmp_path if suffix == ".zarr" else STORED) / f"version1{suffix}")
    assert sol.ok.all() and sol.t.tolist() == [0, 1, 2]
    assert_array_equal(sol.stats["doubtful"], np.zeros(sol.shape, bool), strict=True)
    assert_allclose(sol["x"], np.exp(-np.outer(RATES, [0, 1, 0.5])), rtol=1e-7)
    assert_allclose(sol["area"], (2 - np.exp(-1.5 * RATES) - np.exp(-0.5 * RATES)) / RATES, rtol=1e-7)
    assert_allclose(sol.grad("x", "a")[:, 1], -np.exp(-RATES), rtol=1e-7)
    assert_allclose(sol.events["refill"]["x"][:, 0], np.exp(-1.5 * RATES), rtol=1e-7)
    assert_array_equal(sol.to_xarray()["a"], RATES)


@pytest.mark.parametrize("suffix", WHOLE)
@pytest.mark.parametrize("seed", [2**64 - 1, [7, 8, 9]])
def test_noise_keeps_its_seed(tmp_path, suffix, seed):
    model = kg.Model({x: -a * x}, initial={x: 1}, params={a: 1}, noise={x: 1})
    options = {"samples": 5, "dt": 0.25, "seed": seed, "dtype": "float32"}
    sol = kg.solve(model, (0, 1), params={"a": RATES}, **options)
    sol.save(tmp_path / f"out{suffix}")
    again = kg.open(tmp_path / f"out{suffix}")
    assert np.asarray(again.seed).tolist() == seed
    assert_array_equal(again["x"], sol["x"], strict=True)
    assert again.to_xarray()["x"].dims == ("a", "sample")


@pytest.mark.parametrize("suffix", WHOLE)
@pytest.mark.parametrize("saveat", [None, 3])
def test_spans_of_their_own_come_back(tmp_path, suffix, saveat):
    sol = kg.solve(GROWTH, (0, [1, 2]), params={"a": [[-1], [-2], [-3]]}, saveat=saveat)
    sol.save(tmp_path / f"out{suffix}")
    assert_array_equal(kg.open(tmp_path / f"out{suffix}").t, sol.t, strict=True)


@pytest.mark.parametrize("suffix", WHOLE)
@pytest.mark.parametrize("rates", [-1, [], [-1]])
def test_lone_and_empty_batches(tmp_path, suffix, rates):
    sol = kg.solve(GROWTH, (0, 1), params={"a": rates})
    sol.save(tmp_path / f"out{suffix}")
    again = kg.open(tmp_path / f"out{suffix}")
    assert_array_equal(again["x"], sol["x"], strict=True)
    assert_array_equal(again.t, sol.t, strict=True)
    assert len(again.to_dataframe()) == np.size(rates)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_xarray_opens_the_files_as_they_are(sweep, tmp_path, suffix):
    sweep.save(tmp_path / f"out{suffix}")
    with xr.open_dataset(tmp_path / f"out{suffix}") as data:
        xr.testing.assert_equal(data, sweep.to_xarray())


def test_awkward_names_survive(tmp_path):
    names = [
        "status",
        "t",
        "T",
        "a/b",
        "a_b",
        "../up",
        "[S1]",
        "zarr.json",
        "file",
        "=1+1",
        "kerngen_manifest",
    ]
    u = sp.IndexedBase("u")
    rhs = {sp.Symbol(name): slope for slope, name in enumerate(names)} | {u[0]: 20, u[1]: 21}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), time=sp.Symbol("time"))
    sol = kg.solve(model, (0, 1), saveat=2)
    for suffix in WHOLE:
        sol.save(tmp_path / f"out{suffix}")
        again = kg.open(tmp_path / f"out{suffix}")
        assert_allclose([again[name][-1] for name in names], range(len(names)))
        assert_allclose(again["u"][-1], [20, 21])
        assert again.status == kg.Status.SUCCESS and again.t.tolist() == [0, 1]
    assert len(list(tmp_path.iterdir())) == len(WHOLE)
    assert sol.to_xarray()["a/b"][-1] == pytest.approx(3)
    sol.save(tmp_path / "out.csv")
    header = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert header[:3] == ["t", "status_", "t_"] and header[-1] == "status" and "'=1+1" in header


def test_newer_and_foreign_files_are_refused(tmp_path):
    with np.load(STORED / "version1.npz") as archive:
        np.savez(tmp_path / "newer.npz", **{**archive, "kerngen_format_version": 3})
    np.savez(tmp_path / "foreign.npz", x=1)
    for name, cause in [
        ("newer", "version 3.*Upgrade"),
        ("foreign", "not a solution"),
        ("absent", "no file"),
    ]:
        with pytest.raises(kg.InputError, match=cause):
            kg.open(tmp_path / f"{name}.npz")


@pytest.mark.parametrize("suffix", [".npz", ".nc"])
def test_damaged_files_are_refused(sweep, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    sweep.save(path)
    whole, number = path.read_bytes(), sweep["x"][0, 0, 1].tobytes()
    assert number in whole
    for damaged in (whole[: len(whole) // 2], whole.replace(number, bytes(8)), b""):
        path.write_bytes(damaged)
        with pytest.raises(kg.InputError, match="damaged"):
            kg.open(path)


def test_damaged_and_unfinished_stores_are_refused(sweep, tmp_path):
    path = tmp_path / "out.zarr"
    sweep.save(path)
    piece = path / "x/c/0/0/0"
    piece.write_bytes(piece.read_bytes()[:-5] + b"wrong")
    lazy = kg.open(path)
    assert_array_equal(lazy.status, sweep.status)
    with pytest.raises(kg.InputError, match="damaged"):
        lazy["x"]
    piece.unlink()
    with pytest.raises(kg.InputError, match="pieces of 'x' are missing"):
        kg.open(path)
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["kerngen_complete"] = False
    (path / "zarr.json").write_text(json.dumps(metadata))
    for action in (kg.open, sweep.save):
        with pytest.raises(kg.InputError, match="unfinished"):
            action(path)


def test_a_failed_write_keeps_the_old_file(sweep, tmp_path, monkeypatch):
    def fill_the_disk(contents, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setitem(
        files._FORMATS, ".csv", dataclasses.replace(files._FORMATS[".csv"], write=fill_the_disk)
    )
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(kg.InputError, match="No space left"):
        sweep.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_bad_destinations(sweep, tmp_path, monkeypatch):
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "mine.zarr/notes").write_text("keep")
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    causes = {
        "mine.zarr": "Will not replace",
        "a.txt": "must end in",
        "b/c.csv": "no folder",
        "d.nc": "'xarray' extra",
    }
    for name, cause in causes.items():
        with pytest.raises(kg.KerngenError, match=cause):
            sweep.save(tmp_path / name)
    assert (tmp_path / "mine.zarr/notes").read_text() == "keep"


def test_repr_is_short_and_names_the_outcome(sweep):
    text = repr(sweep)
    assert "growth: 6 trajectories" in text and "5 SUCCESS, 1 " in text and "-1 to 1" in text
    assert len(text.splitlines()) < 10


def test_the_repr_says_when_the_stiff_method_took_over():
    model = kg.Model({"x": "k * (cos(t) - x)"}, initial={"x": 0}, params={"k": 1})
    assert "stiff" not in repr(kg.solve(model, (0, 1)))
    assert "stiff   1; " in repr(kg.solve(model, (0, 1), params={"k": [1, 1e7]}))
