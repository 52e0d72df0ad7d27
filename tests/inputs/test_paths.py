"""`params` and `initial` as the path of a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerngen as kg
from tests.inputs.test_labels import DECAYS

RATES = np.array([1.0, 2.5])


@pytest.fixture
def table(tmp_path):
    def write(text, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize("given", [("params",), ("initial",), ("params", "initial")])
def test_a_path_gives_parameters_states_and_labels(table, given):
    path = table("Study\nid;k;x\n007;1;3\n008;2,5;4\n")
    frame = kg.solve(DECAYS, (0, 1), **dict(zip(given, (path, str(path)), strict=False))).to_dataframe()
    assert list(frame["id"]) == ["007", "008"]
    assert_allclose(frame["x"], [3, 4] * np.exp(-RATES), rtol=1e-5)


def test_a_solver_reads_once_and_overrides_by_name(table):
    path = table("id,k,x\na,1,3\nb,2.5,4\n")
    solver = kg.Solver(DECAYS, params=path)
    path.unlink()
    grid = solver.solve((0, 1), initial={"x": [[1], [2]]})
    assert_allclose(grid["x"], [[1], [2]] * np.exp(-RATES), rtol=1e-5)
    assert list(grid.to_dataframe()["id"]) == list("abab")
    assert_allclose(
        solver.solve((0, 1), initial=table("id,x\na,5\nb,6\n"))["x"], [5, 6] * np.exp(-RATES), 1e-5
    )


def test_rows_that_would_be_paired_wrongly_are_refused(table):
    rates = table("id,k\na,1\nb,2\n")
    starts = pd.DataFrame({"id": ["b", "a"], "x": [1, 2]}).set_index("id")
    for initial in (table(starts.to_csv(), "b.csv"), starts):
        with pytest.raises(kg.InputError, match="different labels in 'id'"):
            kg.solve(DECAYS, (0, 1), params=rates, initial=initial)
    with pytest.raises(kg.InputError, match="'x' is given twice"):
        kg.solve(DECAYS, (0, 1), params=table("k,x\n1,2\n"), initial={"x": 1})


def test_only_what_may_have_been_misread_is_a_warning(table):
    with pytest.warns(kg.KerngenWarning, match="read as cp1252"):
        kg.Solver(DECAYS, params=table("id,k\nHélène,1\n", encoding="cp1252"))
    with pytest.warns(kg.KerngenWarning, match="skipped the text above it .'other,5'"):
        kg.Solver(DECAYS, params=table("other,5\n\nk\n1\n"))


@pytest.mark.parametrize("path", ["missing.csv", ".", "", "a\0b", "n" * 5000, "~nobody-here/a.csv"])
def test_a_path_that_cannot_be_read(path):
    with pytest.raises(kg.InputError, match="cannot be read"):
        kg.solve(DECAYS, (0, 1), params=path)


def test_one_row_gives_the_defaults_of_generated_code(table):
    expected = kg.generate(DECAYS, params={"k": 2.5}, initial={"x": 3})
    assert kg.generate(DECAYS, params=table("id,k,x\na,2.5,3\n")) == expected
    with pytest.raises(kg.InputError, match="cannot vary over a batch"):
        kg.generate(DECAYS, params=table("k\n1\n2\n"))


def test_a_differentiable_solve_takes_a_path(table):
    torch = pytest.importorskip("torch")
    from kerngen.torch import solve

    start = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    solve(DECAYS, (0, 1), params=table("id,k\na,1\nb,2.5\n"), initial={"x": start})["x"].sum().backward()
    assert_allclose(start.grad, np.exp(-RATES).sum(), rtol=1e-5)
