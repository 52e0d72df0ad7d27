"""Matrices on the command line."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from tests.cli.commands import kerngen, printed

MODEL = """
import sympy as sp, kerngen as kg
u, A, k = sp.IndexedBase("u"), sp.IndexedBase("A"), sp.Symbol("k")
i, j = sp.Idx("i", (0, 1)), sp.Idx("j", (0, 1))
model = kg.Model({u[i]: k * sp.Sum(A[i, j] * u[j], (j, 0, 1))}, params={A: [[0, 1], [1, 0]], k: 1}, initial={u[i]: 1})
"""
RUN = "run network.py --t-span 0 1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("network.py").write_text(MODEL)
    Path("entries.csv").write_text('k,"A[0, 1]"\n1,2\n')


def test_rows_lie_between_semicolons():
    table = printed(f"{RUN} --param A=-1,2;0,-3 --param k=1,2")
    wanted = [expm([[-k, 2 * k], [0, -3 * k]]).sum(axis=1) for k in (1, 2)]
    assert_allclose(table[["u[0]", "u[1]"]], wanted, rtol=1e-4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--param A=1,2,3,4", "'A' is a matrix"),
        ("--param A=1,2;3", "differ in length"),
        ("--param A=1,2,3;4,5,6", "shape (2, 3)"),
        ("--param k=1,2;3,4", "'k' is no matrix"),
        ("--params entries.csv", "names the matrix 'A'"),
    ],
)
def test_bad_matrices_are_refused(flags, words):
    assert words in kerngen(f"{RUN} {flags}", 2).output
