"""The index of pandas inputs, as the labels of results."""

import numpy as np
import pandas as pd
import pytest

import kerngen as kg

DECAYS = kg.Model({"x": "-k * x"}, initial={"x": 1}, params={"k": 1, "other": 0})


@pytest.mark.parametrize("suffix", ["", ".npz", ".nc", ".zarr", "stream.zarr"])
@pytest.mark.parametrize("ids", [["=a", "b", "c"], [13, 11, 12]])
def test_a_frames_index_labels_the_results(ids, suffix, tmp_path):
    frame, path = pd.DataFrame({"id": ids, "k": [1.0, 2, 3]}).set_index("id"), tmp_path / f"a{suffix}"
    streams = {"out": path} if suffix == "stream.zarr" else {}
    sol = kg.solve(DECAYS, (0, 1), params=frame, initial={"x": [[1], [2]]}, **streams)
    if suffix and not streams:
        sol.save(path)
    table = (kg.open(path) if suffix else sol).to_dataframe()
    assert list(table["id"]) == 2 * ids
    np.testing.assert_allclose(
        table["x"], table["initial_x"] * np.exp(-frame["k"][table["id"]].to_numpy()), rtol=1e-5
    )


@pytest.mark.parametrize("index", [list("bcd"), [0, 1, 2], ["a"]])
def test_series_with_different_indexes_are_refused_by_name(index):
    rates, other = pd.Series([1.0, 2, 3], list("abc")), pd.Series(1.0, index)
    for name, span, options in [
        ("other", (0, 1), {"params": {"k": rates, "other": other}}),
        ("x", (0, 1), {"params": {"k": rates}, "initial": {"x": other}}),
        (r"t_span\[1\]", (0, other), {"params": {"k": rates}}),
        ("saveat", (0, 1), {"params": {"k": rates}, "saveat": other.to_frame()}),
    ]:
        with pytest.raises(kg.InputError, match=f"'k' and '{name}' have different indexes .a, b, c against"):
            kg.solve(DECAYS, span, **options)


def test_series_that_would_be_paired_wrongly_are_refused():
    rates = pd.Series([1.0, 2, 3])
    assert "index" not in kg.solve(DECAYS, (0, 1), params={"k": rates}).to_dataframe()
    with pytest.raises(kg.InputError, match="different orders"):
        kg.solve(DECAYS, (0, 1), params={"k": rates, "other": rates[::-1]})
    with pytest.raises(kg.InputError, match=r"set_index\('id'\)"):
        kg.solve(DECAYS, (0, 1), params=pd.DataFrame({"id": ["a"], "k": [1]}))
    with pytest.raises(kg.InputError, match=r"not 'n/a'\.$"):
        kg.solve(DECAYS, (0, 1), params={"k": pd.Series([1, "n/a"])})
