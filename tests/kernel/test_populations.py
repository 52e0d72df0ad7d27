"""What atol cannot see: populations that grow back from far below it, tiny derivatives, and hidden stiffness."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg
from kerngen.kernel.notes import Cause
from tests.kernels import code_of

t, x, y, z, a, m = sp.symbols("t x y z a m")
WAVES = kg.Model(
    {"S": "m - 0.6*S*I - m*S", "I": "0.6*S*I - (0.125 + m)*I"},
    initial={"S": 0.99, "I": 0.01},
    params={m: 4e-5},
)


def populations(rhs, **params):
    model = kg.Model(rhs, params=dict.fromkeys("abcd", 1.0) | params)
    return [note.subject for note in code_of(model, {}).layout.notes if note.cause == Cause.LOST_POPULATION]


def test_populations_are_found_by_their_form():
    assert populations({"x": "a*x*(1 - x)"}) == ["'x'"]
    assert populations({"x": "a*x - b*x*y", "y": "b*x*y - c*y + d"}) == ["'x'", "'y'"]
    assert populations({"E": "a*S*I - b*E", "I": "b*E - c*I", "S": "d*R - a*S*I", "R": "c*I - d*R"}) == [
        "'E' and 'I'"
    ]
    assert populations({"x": "(t - 5)*x - a*y", "y": "(t - 5)*y + a*x"}) == ["'x' and 'y'"]
    assert populations({"x": "-a*x"}, a=-1.0) == ["'x'"]
    # These can only decay, or get to 0 in a finite time.
    assert not populations({"x": "-a*x", "y": "a*x - b*y*z", "z": "-b*y*z"})
    assert not populations({"x": "b*y - a*x - c*x", "y": "a*x - b*y"})
    assert not populations({"x": "a*x - sqrt(x)"})
    assert not populations({"x": "Piecewise((-a*sqrt(x), x > 0), (0, True))"})
    assert populations({"x": "Piecewise((-a*x**2, x > 0), (0, True))"}) == ["'x'"]


@pytest.mark.parametrize(
    "feedback", ["y + a/x", "z + a/x", "1 + y + a/x", "1 + 2*a/x", "1 + a/(2*x)", "1 + (a/x)**b", "a/x - y"]
)
def test_a_hill_term_vanishes_with_its_population_in_any_order(feedback):
    assert populations({"x": f"(z - 1)*x + 1/({feedback})", "y": 1, "z": 2}) == ["'x'"]


@pytest.mark.parametrize(
    "rate",
    [
        "1e-10*y - 0.1",
        "1e-24*a*y*z - 1",
        "2*exp(-(t - 200)**2/100) - 0.3",
        "2*exp(-(y - 25)**2 - (z/10 - 70)**2) - 1",
        "2/(1 + (t - 500)**2) - 1",
        "tanh(t - 50) - tanh(t - 60) - 1.5",
    ],
)
def test_growth_is_found_where_constants_keep_it_far_from_one(rate):
    assert populations({"x": f"x*({rate})", "y": 1, "z": 2}) == ["'x'"]


def test_a_tiny_contact_rate_makes_an_epidemic_and_a_weak_pulse_no_growth():
    assert populations({"E": "1e-12*S*I - E/5", "I": "E/5 - I/10", "S": "-1e-12*S*I"}) == ["'E' and 'I'"]
    for rate in ("exp(-(t - 200)**2) - 2", "y/(a + y) - 1", "a*y/(b + y) - a", "sin(t) - 2"):
        assert not populations({"x": f"x*({rate})", "y": 1})


def test_growth_from_any_seed():
    seeds = np.array([1e-14, 1e-7, 1e-40, 1e-200])
    model = kg.Model({x: x * (1 - x), y: 1}, initial={x: 0.5, y: 1})
    ends = np.r_[32, -np.log(seeds[1:])]
    sol = kg.solve(model, (0, ends), initial={x: seeds})
    np.testing.assert_allclose(sol["x"], 1 / (1 + (1 / seeds - 1) * np.exp(-ends)), rtol=1e-4)


@pytest.mark.parametrize("method", [None, "rodas5p"])
def test_the_later_waves_of_an_epidemic(method):
    def slopes(_, u):
        return [4e-5 * (1 - u[0]) - 0.6 * u[0] * math.exp(u[1]), 0.6 * u[0] - 0.125 - 4e-5]

    expected = solve_ivp(
        slopes, (0, 20000), [0.99, math.log(0.01)], "DOP853", rtol=1e-11, atol=1e-12, max_step=5
    )
    assert kg.solve(WAVES, (0, 20000), method=method)["S"] == pytest.approx(expected.y[0, -1], rel=1e-4)


@pytest.mark.parametrize(("dtype", "births"), [("float32", 4e-5), ("float64", 1e-5)])
def test_a_population_that_falls_out_of_range_is_named_only_if_it_returns(dtype, births):
    with pytest.warns(kg.KerngenWarning, match="'I' grow again from too far below atol"):
        kg.solve(WAVES, (0, 1 / births), params={m: births}, dtype=dtype)
    assert kg.solve(WAVES, (0, 1 / births), params={m: 0}, dtype=dtype)["I"] == pytest.approx(0, abs=1e-20)


def test_a_population_that_dies_out_fast_is_stiff_or_is_let_go():
    model = kg.Model(
        {x: (1 - a) * x, z: (1 - m * y) * z, y: 0}, initial={x: 1, y: 1, z: 1}, params={a: 1e4, m: 1}
    )
    sol = kg.solve(model, (0, 100), params={a: [1e4, 5, 1], m: [1, 1, 1e4]})
    assert sol.stats["stiff"].tolist() == [True, False, True]
    assert (sol.stats["accepted"] < [200, 200, 3000]).all()


def test_a_stiff_predator_that_all_but_dies_out():
    model = kg.Model(
        {x: 7 * x * (1 - x / 40) - 2 * x * y, y: 2 * x * y - 75 * y, z: 1e5 * (x - z)},
        initial={x: 1, y: 1, z: 1},
    )
    sol = kg.solve(model, (0, 10))
    assert sol.stats["stiff"]
    np.testing.assert_allclose(sol.y[:2], [37.4992024, 0.2190188], rtol=1e-4)


def test_a_small_stiff_state_is_noticed_beside_a_large_one():
    model = kg.Model(
        {x: -0.1 * x, y: 0.1 * x - 0.03 * y, z: 1e-4 * y - a * z},
        initial={x: 1e7, y: 0, z: 0},
        params={a: 1e5},
    )
    sizes = np.array([1e7, 1e3, 1e12, 1e18])[:, None]
    sol = kg.solve(model, (0, 100), initial={x: sizes}, params={a: [1e5, 1e3, 1e9]})
    np.testing.assert_allclose(sol["y"] / sizes, (math.exp(-3) - math.exp(-10)) / 0.7, rtol=1e-4)
    assert sol.stats["stiff"].all() and sol.stats["accepted"].max() < 500
    # Too few steps to notice it by, and still enough for the stiff method.
    short = kg.solve(model, (0, 1), params={a: 1e3}, max_steps=150)
    assert short.ok and short.stats["stiff"]


@pytest.mark.parametrize("method", [None, "rodas5p"])
def test_derivatives_do_not_depend_on_a_parameters_unit(method):
    model = kg.Model({x: 1 - x - a * x / m, y: 1 + a - y}, initial={x: 0.5, y: 1}, params={a: None, m: None})
    sizes = np.array([1e13, 1, 1e-13, 1e60, -1e8])
    sol = kg.solve(model, (0, 10), params={a: sizes, m: sizes}, sensitivities=[a], method=method)
    np.testing.assert_allclose(sizes * sol.grad("x", a), -0.25, rtol=1e-4)
    # Here a is an offset, whose size says nothing of its unit.
    sol = kg.solve(model, (0, 10), params={a: 1e-30, m: 1}, initial={x: 1}, sensitivities=[a], method=method)
    assert sol.grad("y", a) == pytest.approx(1 - math.exp(-10), rel=1e-4)
