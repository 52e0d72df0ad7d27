"""Ranges, sums and matrices on every target."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tests import ranged
from tests.capabilities import dtypes
from tests.conformance.common import Precision, assert_same_bits


@pytest.mark.parametrize(("make", "dtype"), [(ranged.network, "float32"), (ranged.sparse, "float64")])
def test_loops_give_their_numpy_functions_solution(target, make, dtype):
    precision = Precision(target, dtype if dtype in dtypes(target) else None)
    model, slopes = make(14)
    starts = np.random.default_rng(0).random((5, len(model.states)))
    sol = precision.solve(model, (0, 1), initial={"u": starts})
    expected = [
        solve_ivp(slopes, (0, 1), start, "DOP853", rtol=1e-11, atol=1e-12).y[:, -1] for start in starts
    ]
    precision.close(sol.y, expected)


def test_each_trajectory_reads_its_own_matrix(target):
    precision, (model, _) = Precision(target), ranged.dense(14)
    matrices = np.random.default_rng(1).normal(size=(19, 14, 14)) / 14
    sol = precision.solve(model, (0, 1), params={"A": matrices}, saveat=2)

    def slopes(t, y, matrix):
        return matrix @ np.tanh(y) - matrix.T @ y * np.cos(t)

    ends = [solve_ivp(slopes, (0, 1), sol.y[0, 0], args=[each], rtol=1e-10).y[:, -1] for each in matrices]
    precision.close(sol.y[:, -1], ends, 2e-4 if precision.single else 1e-5)
    backward = precision.solve(model, (0, 1), params={"A": matrices[::-1]}, saveat=2)
    assert_same_bits(sol, backward, slice(None, None, -1))
