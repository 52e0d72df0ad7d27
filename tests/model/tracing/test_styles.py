"""Functions that run with SciPy run unchanged, and give its numbers."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import kerngen as kg
from tests.model.tracing.styles import STYLES

# Several go in one kernel, to save compiles.
GROUPS = [list(STYLES)[k::4] for k in range(4)]


def scipy_style(name):
    f, initial, params, tfirst = STYLES[name]
    start = np.array(list(initial.values()) if isinstance(initial, dict) else initial, float, ndmin=1)
    return lambda t, y: f(*((t, y) if tfirst else (y, t)), *params.values()), start


@pytest.mark.parametrize("name", STYLES)
def test_it_becomes_a_model(name):
    model = kg.Model.from_function(*STYLES[name])
    assert [float(value) for value in model.initial.values()] == scipy_style(name)[1].tolist()


@pytest.mark.parametrize("names", GROUPS, ids=lambda names: names[0])
def test_solutions_are_scipys(names):
    functions, starts = zip(*map(scipy_style, names), strict=True)
    ends = np.cumsum([len(start) for start in starts])[:-1]

    def together(t, y):
        return np.hstack([f(t, part) for f, part in zip(functions, np.split(y, ends), strict=True)])

    model = kg.Model.from_function(together, np.concatenate(starts))
    found = np.split(kg.solve(model, (0, 2), rtol=1e-12, atol=1e-13).y.ravel(), ends)
    for name, f, start, end in zip(names, functions, starts, found, strict=True):
        expected = solve_ivp(f, (0, 2), start, "DOP853", rtol=1e-12, atol=1e-13, max_step=0.05).y[:, -1]
        np.testing.assert_allclose(end, expected, rtol=1e-7, atol=1e-8, err_msg=name)
