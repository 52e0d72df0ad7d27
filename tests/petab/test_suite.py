"""The PEtab test suite and the benchmark collection, against their published values."""

import numpy as np
import pandas as pd
import pytest
import yaml

import kerngen.petab
from tests.support import SHARED, require

SUITE, BENCHMARKS = SHARED / "petab" / "suite", SHARED / "petab" / "benchmarks"
CASES = sorted(SUITE.glob("v*/[0-9]*"))


@pytest.mark.parametrize("case", CASES or [None], ids=lambda case: case and f"{case.parent.name}-{case.name}")
def test_case(case):
    require(case, f"The PEtab test suite, in {SUITE},")
    solution = yaml.safe_load((case / f"_{case.name}_solution.yaml").read_text())
    problem = kerngen.petab.load(case / f"_{case.name}.yaml")
    assert -problem.negative_log_likelihood() == pytest.approx(solution["llh"], abs=solution["tol_llh"])
    expected = pd.read_csv(case / solution["simulation_files"][0], sep="\t")
    pd.testing.assert_frame_equal(
        problem.simulate()[expected.columns],
        expected,
        check_dtype=False,
        rtol=0,
        atol=solution["tol_simulations"],
    )
