"""A Solver's options, and how a call overrides them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import kerngen as kg
from tests.decay import DECAY, rate, y


def test_a_solver_keeps_its_options_and_takes_data_frames():
    solver = kg.Solver(pickle.loads(pickle.dumps(DECAY)), initial={y: 5}, max_dt=0.01)
    sol = solver.solve((0, 1), params=pd.DataFrame({"rate": [1, 2]}), initial={"x": 1})
    np.testing.assert_allclose(sol.y[:, :2], [[np.exp(-1), 6], [np.exp(-2), 6]])
    assert (sol.stats["accepted"] >= 100).all()


def test_none_overrides_with_the_default_for_one_call():
    solver = kg.Solver(DECAY, saveat=3, params={rate: 2})
    assert solver.solve((0, 1), saveat=None)["x"].shape == ()
    assert solver.solve((0, 1), saveat=5)["x"].shape == (5,)
    # It names no parameter, so it overrides none.
    assert solver.solve((0, 1), params=None)["x"].tolist() == solver.solve((0, 1))["x"].tolist()
    assert solver.solve((0, 1))["x"][0] == 4


def test_a_solver_refuses_a_bad_number_before_it_compiles():
    with pytest.raises(kg.InputError, match="rtol must be"):
        kg.Solver(DECAY, rtol=-1)
