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


def benchmark(name):
    folder = next(BENCHMARKS.glob(f"{name}_*"), None)
    require(folder, f"The benchmark collection, in {BENCHMARKS},")
    return folder, kerngen.petab.load(folder / f"{folder.name}.yaml")


def test_the_priors_of_the_suite():
    case = SUITE / "v2" / "0025"
    require(case.exists(), f"The PEtab test suite, in {SUITE},")
    expected = yaml.safe_load((case / "_0025_solution.yaml").read_text())["log_prior"]
    estimates = kerngen.petab.load(case / "_0025.yaml")._estimates
    assert {each.name: -each.prior.terms(each.nominal)[0] for each in estimates} == pytest.approx(
        expected, abs=1e-13
    )


# The values that AMICI's tests use. They carry the errors of its solver.
PUBLISHED = {
    "Bachmann": -418.405733,
    "Boehm": 138.221997,
    "Brannmark": 141.889114,
    "Bruno": -46.688177,
    "Crauste": 190.965219,
    "Elowitz": -63.202800,
    "Lucarelli": 1681.605988,
    "Zheng": -278.333533,
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_likelihood(name):
    assert benchmark(name)[1].negative_log_likelihood() == pytest.approx(PUBLISHED[name], rel=1e-5)


def test_a_published_simulation_table():
    folder, problem = benchmark("Armistead")
    expected = pd.read_csv(next(folder.glob("simulatedData*")), sep="\t")
    table = problem.simulate().merge(
        expected, on=["observableId", "simulationConditionId", "time", "replicateId"]
    )
    assert len(table) == len(expected)
    np.testing.assert_allclose(table["simulation_x"], table["simulation_y"], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The data do not determine")
@pytest.mark.parametrize("name", ["Boehm", "Bruno"])
def test_gradients_and_random_starts(name):
    problem = benchmark(name)[1]
    x = 1.1 * problem.nominal
    ahead, behind = (problem.negative_log_likelihood(x + np.diag(h * x), rtol=1e-11) for h in (1e-5, -1e-5))
    np.testing.assert_allclose(x * problem.gradient(x), (ahead - behind) / 2e-5, rtol=1e-5, atol=1e-4)
    assert problem.fit(starts=100, seed=0).loss == pytest.approx(PUBLISHED[name], abs=1e-3)
