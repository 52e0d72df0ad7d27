"""Inputs as samplers and earlier solves give them."""

import numpy as np
import pytest

import kerngen as kg
from tests.run.test_simulation import DOSED, GROWTH

DRIFTING = kg.Model({"x": "speed"}, initial={"x": 0}, params={"speed": 0.0}, noise={"x": 1})


def test_a_matrix_goes_by_the_names_of_its_columns():
    names, draws = ["on", "dose"], np.array([[0.25, 0], [0.5, 3]])
    for params in (dict(zip(names, draws.T, strict=True)), np.rec.fromarrays(draws.T, names=names)):
        np.testing.assert_allclose(kg.solve(DOSED, (0, 0.75), params=params)["A"], [0.5, 3.25])
    with pytest.raises(kg.InputError, match=r"params=dict\(zip\(names, matrix.T\)\)"):
        kg.solve(DOSED, (0, 1), params=draws)


def test_a_solve_goes_on_from_final():
    first = kg.solve(GROWTH, (0, 1), initial={"x": [1, 2]})
    np.testing.assert_allclose(
        kg.solve(GROWTH, (1, 3), initial=first.final)["x"], np.exp(-3) * np.array([1, 2]), 1e-5
    )


@pytest.mark.parametrize("speeds", [0.0, [0, 100, 200]])
def test_each_sample_goes_on_from_its_own_end(speeds):
    options = {"dt": 0.5, "samples": 3, "params": {"speed": speeds}}
    first, solver = kg.solve(DRIFTING, (0, 1), seed=1, **options), kg.Solver(DRIFTING, seed=2, **options)
    expected = first["x"] + solver.solve((1, 2))["x"]
    for second in (
        kg.solve(DRIFTING, (1, 2), initial=first.final, seed=2, chunk=2, **options),
        solver.solve((1, 2), initial=first.final),
        solver.start(1, initial=first.final).advance(2),
    ):
        assert second.to_xarray()["x"].shape == first.shape
        np.testing.assert_allclose(second["x"], expected)
    moments = solver.solve((1, 2), initial=first.final, reduce="moments")
    np.testing.assert_allclose(moments.mean["x"], expected.mean(axis=-1))
    # As plain arrays, they are members that each branch into samples.
    assert solver.solve((1, 2), initial=dict(first.final), params={"speed": 0}).shape == (*first.shape, 3)


@pytest.mark.parametrize(
    ("model", "options", "seam", "message"),
    [
        (DRIFTING, {"dt": 0.5, "seed": 1}, 1, "the same noise again"),
        (DOSED, {}, 1, "'dose' fires both at that solve's end and at this one's start"),
        (DOSED, {"params": {"on": 0.5}}, 1.5, "what events had set 'r' to is lost"),
        (
            GROWTH,
            {"params": {"k": [1, np.nan]}, "on_failure": "ignore"},
            1,
            "1 of those trajectories had ended",
        ),
    ],
)
def test_what_final_cannot_carry_is_warned_of(model, options, seam, message):
    first = kg.solve(model, (0, seam), **options)
    with pytest.warns(kg.KerngenWarning, match=f"{message}.*use Solver.start"):
        kg.solve(model, (seam, 2), initial=first.final, **options)


def test_a_restart_that_loses_nothing_is_silent():
    first = kg.solve(DOSED, (0, 1.5), params={"on": 0.5})
    np.testing.assert_allclose(kg.solve(DOSED, (1.5, 2), initial=first.final, params={"r": 1})["A"], 4.5)
    # From 0 again it is a new experiment, as after a run to equilibrium.
    np.testing.assert_allclose(kg.solve(DOSED, (0, 0.5), initial=first.final)["A"], 4)
