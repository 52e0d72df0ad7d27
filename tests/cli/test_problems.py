"""`kerngen run` with --steady and --records."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.commands import kerngen, printed

BODY = """
import kerngen as kg
plain = kg.Model({"A": "-k * A", "area": "A"}, initial={"A": 0, "area": 0}, params={"k": 0.1, "tau": 12, "F": 1})
dosed = plain.extend(events=[kg.Event(at=5, set={"A": "A + 100"})])
"""
RECORDS = "run body.py:plain --records doses.csv"


@pytest.fixture(autouse=True)
def files(folder):
    Path("body.py").write_text(BODY)
    Path("doses.csv").write_text("ID;TIME;AMT;RATE\nb;0;10;.\nb;2,5;.;.\na;0;20;-2\na;4;.;.\n")
    Path("patients.csv").write_text("ID,k\na,0.2\nb,0.3\n")


def test_a_sweep_of_steady_states_keeps_a_tables_labels():
    Path("rates.csv").write_text("name,rho\nslow,1\nfast,4\n")
    frame = printed("run models.py:growth --steady --params rates.csv --param sigma=1,9")
    assert list(frame.name) == ["slow", "slow", "fast", "fast"]
    np.testing.assert_allclose(frame.x, [1, 3, 0.5, 1.5], rtol=1e-6)


@pytest.mark.parametrize("period", ["12", "tau"])
def test_a_periodic_steady_state(period):
    frame = printed(f"run body.py:dosed --steady --period {period} --accumulators area")
    np.testing.assert_allclose(frame.A, 100 * np.exp(-0.7) / (1 - np.exp(-1.2)), rtol=1e-5)


def test_records_with_a_table_and_a_sweep():
    command = f"{RECORDS} --compartments A --lag A=1 --fraction A=F --duration A=tau/6"
    command += " --params patients.csv --param F=0.5,1 --save A"
    frame = printed(command)
    assert list(frame) == ["ID", "TIME", "AMT", "RATE", "F", "A", "status"] and list(frame.ID) == list("baba")
    amounts = [10 * np.exp(-0.45), 50 * (1 - np.exp(-0.4)) * np.exp(-0.2)]
    np.testing.assert_allclose(frame.A, np.outer([0.5, 1], amounts).ravel(), rtol=1e-5)
    kerngen(f"{command} -o out.parquet --plot out.png")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame)
    assert Path("out.png").stat().st_size and "4 SUCCESS" in kerngen(command).stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run body.py:plain", "'--t-span', '--steady' or '--records'"),
        (f"{RECORDS} --steady", "only one of"),
        (f"{RECORDS} --period 3", "--period needs --steady"),
        ("run body.py:plain --steady --lag A=1", "--lag needs --records"),
        ("run body.py:plain --t-span 0 1 --accumulators area", "--accumulators needs"),
        (f"{RECORDS} --lag 3", "expected STATE=FORMULA"),
        (f"{RECORDS} -o doses.csv", "would replace the records"),
        (RECORDS, "row 4 (subject a): RATE is -2, but no duration is given"),
        (f"{RECORDS} --duration A=1 --saveat 5", "leave out --saveat"),
    ],
)
def test_bad_flags(command, message):
    assert message in kerngen(command, 2).stderr
