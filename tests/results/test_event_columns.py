"""Events' counts and times in data frames, CSV and Parquet."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.results.formats import table

x, k = sp.symbols("x k")
# x = k t ends the trajectory at 3.5 / k, and the others fire at 1, 2, 3, ...
EVENTS = [
    kg.Event(at=1, every=1, name="first", log=2),
    kg.Event(at=1, every=1, name="last", log=-3),
    kg.Event(at=1, every=1, name="unlogged"),
    kg.Event(when=x > 3.5, terminal=True, name="=full, up", log=1),
]
CLOCK = kg.Model({x: k}, initial={x: 0}, params={k: 1}, events=EVENTS)
COLUMNS = {
    "first_count": [5, 2, 0],
    "first_t[0]": [1, 1, np.nan],
    "first_t[1]": [2, 2, np.nan],
    "last_count": [5, 2, 0],
    "last_t[0]": [3, 1, np.nan],
    "last_t[1]": [4, 2, np.nan],
    "last_t[2]": [5, np.nan, np.nan],
    "unlogged_count": [5, 2, 0],
    "=full, up_count": [0, 1, 1],
    "=full, up_t[0]": [np.nan, 2.5, 0.5],
}


def solve(**options):
    return kg.solve(CLOCK, (0, 5.5), params={k: [0.1, 1.4, 7]}, **options)


def test_they_follow_the_usual_columns_and_only_on_request():
    sol = solve()
    usual, frame = sol.to_dataframe(), sol.to_dataframe(events=True)
    assert list(usual) == ["k", "t", "x", "status"] and list(frame) == [*usual, "ended_by", *COLUMNS]
    assert frame.ended_by.tolist() == ["", "=full, up", "=full, up"]
    assert frame.first_count.dtype.kind == "i"
    for name, expected in COLUMNS.items():
        assert_allclose(frame[name], expected, err_msg=name)


def test_each_saved_time_repeats_them():
    frame = solve(saveat=[[0, 0.25, 5], [0.25, np.nan, np.nan], [0, 0.25, np.nan]]).to_dataframe(events=True)
    for name, expected in COLUMNS.items():
        assert_allclose(frame[name], np.repeat(expected, [3, 1, 2]), err_msg=name)


@pytest.mark.parametrize(("speeds", "counts"), [(1.4, [2]), ([], []), ([[0.1], [7]], [5, 0])])
def test_any_batch_shape(speeds, counts):
    frame = kg.solve(CLOCK, (0, 5.5), params={k: speeds}).to_dataframe(events=True)
    assert frame.last_count.tolist() == counts and list(frame)[-len(COLUMNS) :] == list(COLUMNS)


@pytest.mark.parametrize("suffix", [".npz", ".nc", ".zarr"])
def test_whole_files_give_them_back(tmp_path, suffix):
    (sol := solve()).save(path := tmp_path / f"out{suffix}", events=True)
    pd.testing.assert_frame_equal(kg.open(path).to_dataframe(events=True), sol.to_dataframe(events=True))


def test_tables_are_written_in_blocks_and_no_name_is_a_formula(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CELLS", 4)
    sol = solve(out=tmp_path / "streamed.zarr")
    expected = solve().to_dataframe(events=True)
    sol.save(tmp_path / "out.parquet", events=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
    sol.save(tmp_path / "out.csv", events=True)
    header, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert header == [f"'{name}" if name[0] == "=" else name for name in expected]
    assert [row[4] for row in rows] == ["", "'=full, up", "'=full, up"]
    assert np.array_equal(
        [list(map(float, row[5:])) for row in rows], expected[list(COLUMNS)], equal_nan=True
    )


def test_samples_have_their_own_and_clashing_names_give_way(tmp_path):
    hit_count, ended_by = sp.symbols("hit_count ended_by")
    model = kg.Model(
        {hit_count: 0},
        initial={hit_count: 0},
        params={ended_by: 1},
        noise={hit_count: ended_by},
        observables={"hit_t[0]": 2 * hit_count},
        events=[kg.Event(when=hit_count > 0.5, terminal=True, name="hit", log=1)],
    )
    options = {"params": {ended_by: [1, 2]}, "dt": 0.01, "samples": 20, "seed": 1}
    sol = kg.solve(model, (0, 1), **options)
    usual, frame = sol.to_dataframe(), sol.to_dataframe(events=True)
    assert list(frame) == [*usual, "ended_by_", "hit_count_", "hit_t[0]_"]
    pd.testing.assert_frame_equal(frame[list(usual)], usual)
    hit = frame.status == "TERMINATED"
    assert (
        0 < hit.sum() < 40
        and frame.hit_count_.tolist() == hit.tolist() == (frame.ended_by_ == "hit").tolist()
    )
    assert_allclose(frame["hit_t[0]_"], frame.t.where(hit))

    moments = kg.solve(model, (0, 1), **options, reduce="moments")
    with pytest.raises(kg.InputError, match="no single trajectories"):
        moments.save(tmp_path / "out.csv", events=True)
    assert not any(tmp_path.iterdir())
