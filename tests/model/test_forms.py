"""A Model in all its forms, and the messages for a bad one."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.decay import DECAY, rate, x, y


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


def test_an_observable_in_an_equation_is_named_as_one():
    with pytest.raises(kg.ModelError, match="uses the observable 'C'"):
        kg.Model({"A": "-C"}, observables={"C": "A / 2"})
