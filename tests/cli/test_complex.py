"""Complex models on the command line."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import kerngen, printed

MODEL = """
import kerngen as kg
model = kg.Model({"z": "k*g*z"}, params={"g": 1j, "k": 1}, initial={"z": 1j})
"""
RUN = "run spiral.py --t-span 0 1"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spiral.py").write_text(MODEL)
    Path("rates.csv").write_text("g.re,g.im\n1,2\n0,-1\n")


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("--param g=1+2j,-1j", [1 + 2j, -1j]),
        ("--params rates.csv --save z", [1 + 2j, -1j]),
        ("--param g.re=0,1 --param g.im=2,3", [2j, 3j, 1 + 2j, 1 + 3j]),
    ],
)
def test_values(flags, rates):
    table = printed(f"{RUN} --initial z=2-1j {flags}")
    np.testing.assert_allclose(table["z.re"] + 1j * table["z.im"], (2 - 1j) * np.exp(rates), rtol=1e-5)


def test_a_real_name_refuses_a_complex_value():
    assert "real numbers, not 1j" in kerngen(f"{RUN} --param k=1j", status=2).output
