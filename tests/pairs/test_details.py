"""Forms of a pair that the ingredients do not take."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg

u, each = sp.IndexedBase("u"), sp.IndexedBase("each")


@pytest.mark.parametrize(
    "mass", [np.diag([2.0, 1]), scipy.sparse.diags([2.0, 1]), [[2, sp.Float(0, 30)], [-0.0, 1]]]
)
def test_a_zero_in_the_mass_matrix_ties_no_states(mass):
    turning = kg.Model({"x": "-x", "z": "1j * z"}, initial={"x": 1, "z": 1}, complex=["z"], mass=mass)
    sol = kg.solve(turning, (0, 1))
    assert_allclose([sol["x"], sol["z"]], np.exp([-0.5, 1j]), rtol=1e-5)
    body = kg.Model({"A": "2 - A", "auc": "A"}, initial={"A": 0, "auc": 0}, mass=mass)
    assert_allclose(kg.steady_state(body, accumulators=["auc"])["A"], 2)


def test_long_ranges_of_results_beside_a_short_one_of_states():
    i, j = sp.Idx("i", 2), sp.Idx("j", 12)
    model = kg.Model({u[i]: 1 + i}, initial={u[i]: 0}, observables={each[j]: j * u[1]})
    sol = kg.solve(model, (0, 1), summaries={sp.IndexedBase("area")[j]: kg.summary.integral(j + u[0])})
    assert_allclose(sol["each"], 2 * np.arange(12))
    assert_allclose(sol["area"], np.arange(12) + 0.5)


def test_a_pickled_simulation_keeps_summaries_that_are_complex_arrays():
    i = sp.Idx("i", 2)
    model = kg.Model({u[i]: sp.I * (1 + i)}, initial={u[i]: 1}, complex=[u])
    summaries = {each[i]: kg.summary.mean(u[i])}
    run = kg.Solver(model, summaries=summaries).start(0)
    summaries.clear()
    run.advance(1)
    assert_allclose(pickle.loads(pickle.dumps(run)).advance(2)["each"], [1 + 1.5j, 1 + 3j])
