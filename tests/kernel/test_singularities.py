"""Poles, folds, the edges of domains, singular instants, and what is faster than the time's resolution."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special

import kerngen as kg

t, x, y, v, h, a, b, n, S, H = sp.symbols("t x y v h a b n S H")
METHODS = pytest.mark.parametrize("method", [None, "rodas5p"])


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 100)


@pytest.mark.parametrize("uptake", [x / (a + x), 1 / (1 + a / x), x**2 / (a**2 + x**2)], ids=str)
def test_no_step_passes_a_saturating_sink(uptake):
    model = kg.Model({x: -uptake}, initial={x: 10}, params={a: None})
    constants = np.array([1e-5, 1e-3, 1e-7, 1e-9] + [1e-12, 1e-20] * (not uptake.has(x**2)))[:, None]
    sol = kg.solve(model, (0, 30), params={a: constants}, initial={x: np.linspace(5, 15, 20)})
    assert sol.ok.all()
    close(sol["x"], 0)


@pytest.mark.parametrize("uptake", [x**n / (a**n + x**n), 1 / (1 + (a / x) ** n)], ids=str)
def test_no_step_passes_a_hill_sink_whose_exponent_is_a_parameter(uptake):
    powers, constants = np.array([1, 2, 3, 4, 2.5]), np.array([1e-5, 1e-2, 1e-3, 0.1, 0.05])
    model = kg.Model({x: -uptake}, initial={x: 10}, params={a: None, n: None})
    found = kg.solve(model, (0, 30), params={a: constants, n: powers})["x"]
    close(found[0], 0)
    # The time that it takes to get there.
    end, k, m = found[1:], constants[1:], powers[1:] - 1
    close(10 - end + k ** (m + 1) * (end**-m - 10.0**-m) / m, 30, 1e-3)


def test_a_fraction_of_states_that_have_decayed_is_no_pole():
    model = kg.Model(
        {x: -10 * x, y: 10 * x - b * y, v: y / (x + y) - v}, initial={x: 1, y: 0, v: 0}, params={b: None}
    )
    close(kg.solve(model, (0, 100), params={b: [300, 20]})["v"], [1 / 30, 0.5])


def test_a_flow_through_a_valve_reverses():
    model = kg.Model({x: -x}, algebraic={v: v * abs(v) - (x - 0.1)}, initial={x: 1, v: 1})
    close(kg.solve(model, (0, 20))["v"], -math.sqrt(0.1))


@METHODS
def test_harmless_zeros_are_crossed_and_true_poles_are_not(method):
    rhs = {
        y: 1,
        x: sp.sin(y) / y + (1 - sp.cos(y - 1)) / (y - 1) ** 2 + a / (y - 2) + b * sp.tan(y / 2 + 0.3),
    }
    model = kg.Model(rhs, initial={x: 0, y: -3}, params={a: 0, b: 0})
    sol = kg.solve(
        model, (0, 6), params={a: [0, 1e-3, 0], b: [0, 0, 1e-3]}, method=method, on_failure="ignore"
    )
    sines = special.sici([3, 3, 2, 4])[0].sum()
    close(sol["x"][0], sines - (1 - math.cos(2)) / 2 - (1 - math.cos(4)) / 4)
    assert sol.ok.tolist() == [True, False, False]
    close(sol.t_end[1:], [5, 3 + math.pi - 0.6])


@pytest.mark.parametrize(
    "balance", [H + b - a - 1e-14 / H, H * (H + b - a) - 1e-14], ids=["quotient", "polynomial"]
)
def test_a_titration_stays_on_its_root(balance):
    model = kg.Model({b: 0.01}, algebraic={H: balance}, initial={b: 0, H: 0.1}, params={a: None})
    acids = np.array([0.1, 0.05, 0.13, 0.171])
    sol = kg.solve(model, (0, 20), params={a: acids}, saveat=6)
    excess = acids[:, None] - 0.01 * sol.t
    root = np.sqrt(excess**2 + 4e-14)
    close(
        np.log10(sol["H"]), np.log10(np.where(excess > 0, (excess + root) / 2, 2e-14 / (root + abs(excess))))
    )


def test_two_constraints_that_turn_together_both_stay_on_their_roots():
    algebraic = {x: x**2 - b**2 - 1e-10, y: y**2 - b**2 - 1e-10}
    sol = kg.solve(kg.Model({b: 1}, algebraic=algebraic, initial={b: -1, x: 1, y: -1}), (0, 3))
    close(sol.y, [2, 2, -2])


@METHODS
def test_the_edge_of_a_domain_is_reached_and_not_passed(method):
    empty = kg.Event(when=h <= b, terminal=True)
    model = kg.Model(
        {h: -0.5 * sp.sqrt(h) - a, y: sp.sqrt(1 - y**2)},
        initial={h: 4, y: 0},
        params={a: 0, b: 0},
        observables={"outflow": sp.sqrt(h)},
        events=[empty],
    )
    heights = np.linspace(1, 6, 21)
    sol = kg.solve(model, (0, 10), initial={h: heights}, method=method)
    assert (sol.status == kg.Status.TERMINATED).all()
    close(sol.t_end, 4 * np.sqrt(heights))
    sol = kg.solve(model, (0, 10), params={b: -1}, initial={h: heights}, method=method)
    close([sol["h"], sol["outflow"] ** 2, sol["y"] - 1], 0)
    # A pump takes it past the edge, where the equation has no value.
    with pytest.warns(kg.KerngenWarning, match="equation of 'h'.*NOT_FINITE"):
        sol = kg.solve(model, (0, 10), params={a: 1, b: -1}, method=method)
    close(sol.t_end, 8 - 8 * math.log(2))


def test_an_epidemic_that_uses_up_the_susceptible():
    flux = 0.01 * S**0.8 * y**0.75
    sol = kg.solve(
        kg.Model({S: -flux, y: flux - 0.002 * y}, initial={S: 99, y: 1}), (0, 1000), saveat=[58, 59, 1000]
    )
    assert sol["S"][0] > 0
    close(sol["S"][1:], 0)
    close(sol["y"][-1], 14.0870368)


@METHODS
def test_singular_instants_with_an_integral(method):
    hazard = sp.Piecewise((n / 2 * ((t - 0.7) / 2) ** (n - 1), t > 0.7), (0, True))
    rhs = {x: -x * hazard, y: n * t ** (n - 1) + 0.5 / sp.sqrt(4 - t), v: sp.log(h) + h ** (n - 1), h: 1}
    model = kg.Model(rhs, initial={x: 1, y: 0, v: 0, h: 0}, params={n: None})
    shapes = np.array([0.6, 0.75, 0.9, 1, 1.5])
    sol = kg.solve(model, (0, 4), params={n: shapes}, method=method)
    close(sol["x"], np.exp(-(1.65**shapes)))
    close(sol["y"], 4**shapes + 2)
    close(sol["v"], 4 * math.log(4) - 4 + 4**shapes / shapes)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_singular_instants_without_one_fail(dtype):
    model = kg.Model({x: abs(t - a) ** -n}, initial={x: 0}, params={a: None, n: None})
    sol = kg.solve(
        model, (0, 1), params={a: [[0], [0.3]], n: [0.3, 0.99, 1, 2]}, dtype=dtype, on_failure="ignore"
    )
    assert not sol.ok[:, 1:].any()
    close(sol["x"][:, 0], [1 / 0.7, (0.3**0.7 + 0.7**0.7) / 0.7], 1e-4 if dtype == "float64" else 2e-3)


@METHODS
def test_spikes_too_fast_for_the_time_to_resolve(method):
    def slope(v):
        return (-(v + 70) + 2 * sp.exp((v + 50) / 2) + 25) / 10

    spike = kg.Event(when=v > a, set={v: -70}, name="spike", log=-1)
    model = kg.Model({v: slope(v)}, initial={v: -70}, params={a: None}, events=[spike])
    sol = kg.solve(model, (0, 1000), params={a: [20, 0, 60]}, method=method)
    period = integrate.quad(sp.lambdify(v, 1 / slope(v)), -70, 20, points=[-50], epsabs=0)[0]
    assert period == pytest.approx(21.169028614)
    assert sol.events["spike"].count.tolist() == [47] * 3
    close(sol.events["spike"].t[:, 0], 47 * period)


def test_a_start_beside_a_pole_does_not_depend_on_the_clock_and_a_far_clock_fails():
    model = kg.Model({x: a / x}, initial={x: 1000}, params={a: 1e40})
    close(kg.solve(model, ([0, 1, 1e6], [1, 2, 1e6 + 1]))["x"], math.sqrt(2e40))
    # The state would move on while the time stood still.
    wave = kg.Model({x: v, v: -1e4 * sp.sin(x)}, initial={x: 1, v: 0})
    with pytest.warns(kg.KerngenWarning, match="STEP_TOO_SMALL"):
        kg.solve(wave, (1e15, 1e15 + 100))
