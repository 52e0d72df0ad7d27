"""Models in all their forms, broadcasting, options, and the messages for bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import kerngen as kg
from kerngen.inputs.arrays import flat_range

t, x, y, rate = sp.symbols("t x y rate")
DECAY = kg.Model(
    {x: -rate * x, y: 1}, initial={x: 2 * rate, y: t}, params={rate: 1}, observables={"twice": 2 * x}
)


def test_inputs_broadcast_as_in_numpy():
    rates, starts, ends = np.array([1.0, 2, 3])[:, None, None], np.array([[0], [0.5]]), np.array([1, 2, 3, 4])
    sol = kg.solve(DECAY, (starts, ends), params={rate: rates}, chunk=5, rtol=1e-9, atol=1e-14)
    assert sol.names == ("x", "y", "twice") and sol.y.shape == (3, 2, 4, 3) and sol.ok.shape == (3, 2, 4)
    np.testing.assert_allclose(sol[x], 2 * rates * np.exp(-rates * (ends - starts)), rtol=1e-7)
    np.testing.assert_allclose(sol["y"], np.broadcast_to(ends, (3, 2, 4)))
    np.testing.assert_array_equal(sol["twice"], 2 * sol.final["x"])
    assert kg.solve(DECAY, (0, 1))["x"].shape == ()
    assert kg.solve(DECAY, (0, 1), params={rate: np.ones((0, 4))}).y.shape == (0, 4, 3)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=4), st.data())
def test_a_chunk_is_a_range_of_the_broadcast_array(shapes, data):
    own, shape = shapes.input_shapes[0], shapes.result_shape
    array = np.arange(np.prod(own, dtype=int) * 2).reshape(*own, 2)
    whole = np.broadcast_to(array, (*shape, 2)).reshape(-1, 2)
    start = data.draw(st.integers(0, len(whole) - 1))
    stop = data.draw(st.integers(start + 1, len(whole)))
    np.testing.assert_array_equal(
        np.broadcast_to(flat_range(array, shape, start, stop).T, (stop - start, 2)), whole[start:stop]
    )


def test_a_solver_keeps_its_options_and_takes_data_frames():
    solver = kg.Solver(pickle.loads(pickle.dumps(DECAY)), initial={y: 5}, max_dt=0.01)
    sol = solver.solve((0, 1), params=pd.DataFrame({"rate": [1, 2]}), initial={"x": 1})
    np.testing.assert_allclose(sol.y[:, :2], [[np.exp(-1), 6], [np.exp(-2), 6]])
    assert (sol.stats["accepted"] >= 100).all()


def test_step_limits_and_tolerances_for_each_state():
    assert kg.solve(DECAY, (0, 0.01), first_dt=0.01).stats["accepted"] == 1
    with pytest.raises(kg.SolveError, match="MAX_STEPS"):
        kg.solve(DECAY, (0, 10), max_steps=3, on_failure="raise")
    sol = kg.solve(DECAY, (0, 10), max_steps=3, on_failure="ignore")
    assert sol.stats["accepted"] + sol.stats["rejected"] == 3 and np.isnan(sol.y).all()
    np.testing.assert_allclose(sol.final[x], 2 * np.exp(-sol.t_end), rtol=1e-6)
    loose, tight = (
        kg.solve(DECAY, (0, 60), atol={x: atol})["x"] / (2 * np.exp(-60)) for atol in (1e-6, 1e-40)
    )
    assert abs(tight - 1) < 1e-4 < abs(loose - 1)


def test_an_rtol_beyond_float32_runs_with_a_warning():
    with pytest.warns(kg.KerngenWarning, match="below what float32 can deliver"):
        sol = kg.solve(DECAY, (0, 1), dtype=np.float32, rtol=1e-8, atol=1e-8)
    assert sol.y.dtype == np.float32
    np.testing.assert_allclose(sol["x"], 2 / np.e, rtol=1e-6)


def test_states_as_functions_elements_matrices_and_text():
    s, u, f = sp.Symbol("s"), sp.IndexedBase("u"), sp.Function("f")
    states = [f(s), u[0], u[1], "N"]
    model = kg.Model(
        (states, [s, u[1], -u[0], "-gamma * N"]), initial={"f": 0, u: [0, 1], "N": 1}, params={"gamma": 2}
    )
    sol = kg.solve(model, (0, 1), initial={"u": [[0, 1], [1, 0]]}, saveat=3, save=[u, f(s), "N"], rtol=1e-9)
    assert sol.names == ("u[0]", "u[1]", "f", "N") and sol["u"].shape == (2, 3, 2)
    np.testing.assert_allclose(sol[u][:, -1], [[np.sin(1), np.cos(1)], [np.cos(1), -np.sin(1)]], rtol=1e-7)
    np.testing.assert_allclose(sol.y[0, -1, 2:], [0.5, np.exp(-2)], rtol=1e-7)
    pair = sp.Matrix([x, y])
    assert dict(kg.Model((pair, sp.Matrix([[0, 1], [-1, 0]]) * pair)).rhs) == {x: y, y: -x}


def test_a_model_is_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        DECAY.name = "other"
    with pytest.raises(TypeError):
        DECAY.params[rate] = 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rhs": {x: -rate * x}}, "equation of 'x' uses the unknown symbol 'rate'"),
        ({"rhs": {x: 1}, "params": {x: 1}}, "'x' is declared twice"),
        ({"rhs": {x + 1: 1}}, "cannot be a state"),
        ({"rhs": ([x, y], [1])}, "2 states but 1 expressions"),
        ({"rhs": {x: 1}, "initial": {y: 1}}, "'y', which is not a state"),
        ({"rhs": {x: 1, y: 1}, "initial": {y: x}}, "parameters only"),
        ({"rhs": {x: sp.besselj(0, x)}}, "besselj"),
        ({"rhs": {x: "__import__('os').getpid()"}}, "Cannot read the formula"),
        ({"rhs": {x: 1}, "params": {rate: [1, 2]}}, "must be a number"),
        ({"rhs": {x: 1}, "mass": [[1, 0], [0, 1]]}, "shape"),
    ],
)
def test_bad_models(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Model(**arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"rte": 1}}, "Did you mean 'rate'"),
        ({"params": {"x": 1}}, "pass it in initial"),
        ({"params": {rate: [1, 2]}, "initial": {x: [1, 2, 3]}}, r"x \(3,\), rate \(2,\)"),
        ({"params": {rate: 1j}}, "real numbers"),
        ({"params": {rate: "1"}}, "real numbers"),
        ({"params": {rate: 1e60}, "dtype": "float32"}, "too large for float32"),
        ({"saveat": [0, 2]}, "time 2, outside the span"),
        ({"saveat": [0.5, 0.2]}, "ordered"),
        ({"saveat": 0.1}, "ambiguous"),
        ({"save": ["twic"]}, "Did you mean 'twice'"),
        ({"method": "tsit"}, "Did you mean 'tsit5'"),
        ({"method": "rk4"}, "pass dt"),
        ({"dt": 0}, "dt must be"),
        ({"dt": 1e-12}, "more than .* steps"),
        ({"rtol": np.nan}, "rtol must be"),
        ({"atol": {"z": 1}}, "not a state"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"rtoll": 1}, "Did you mean 'rtol'"),
        ({"threads": 0}, "threads must be"),
        ({"t_span": (0, 1, 2)}, "pair"),
        ({"t_span": (0, np.inf)}, "finite"),
        ({"t_span": (1e8, 1e8 + 1), "dtype": "float32"}, "too short for float32"),
        ({"params": {rate: np.ones(10**6)}, "initial": {x: np.ones((10**6, 1))}}, "GB of memory"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.solve(DECAY, **{"t_span": (0, 1)} | options)


def test_missing_values_and_targets():
    with pytest.raises(kg.InputError, match="'x' has no initial value"):
        kg.solve(kg.Model({x: 1}), (0, 1))
    with pytest.raises(kg.InputError, match="'rate' has no default"):
        kg.solve(kg.Model({x: rate}, initial={x: 0}, params={rate: None}), (0, 1))
    for options, message in [
        ({"target": "metal"}, "no float64"),
        ({"target": "cdua"}, "'cuda'"),
        ({"device": 9}, "no cpu device 9"),
    ]:
        with pytest.raises(kg.TargetError, match=message):
            kg.solve(DECAY, (0, 1), **{"target": "cpu"} | options)


@pytest.mark.parametrize(
    ("options", "meant"),
    [({"method": "RK45"}, "tsit5"), ({"method": "BDF"}, "rodas5p"), ({"t_eval": [1]}, "saveat")],
)
def test_other_solvers_names_point_to_ours(options, meant):
    with pytest.raises(kg.InputError, match=f"Did you mean '{meant}'"):
        kg.solve(kg.Model({"x": "-x"}, initial={"x": 1}), (0, 1), **options)


def test_an_observable_in_an_equation_is_named_as_one():
    with pytest.raises(kg.ModelError, match="uses the observable 'C'"):
        kg.Model({"A": "-C"}, observables={"C": "A / 2"})
