"""Absolute tolerances follow the scales of tiny states, and leave all others as they were given."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.vendored import SYCL, run_main

t, x, y, z, v, k, cell = sp.symbols("t x y z v k cell")
CHAIN = kg.Model({x: -x, y: x - 2 * y, z: 1}, initial={x: 1, y: 0, z: 1}, name="m")


def chain_from(start):
    return np.multiply.outer(start, [np.exp(-10), np.exp(-10) - np.exp(-20)])


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_each_trajectory_has_its_own_scale(method, target):
    single = target == "metal" or (target, method) == ("cpu", "rodas5p")
    dtype, least, rtol = ("float32", 1e-28, 0.02) if single else ("float64", 1e-250, 1e-4)
    starts, options = [1, 1e-4, -1e-15, least, 1e12], {"method": method, "dtype": dtype, "target": target}
    sol = kg.solve(CHAIN, (0, 10), initial={x: starts}, **options)
    assert_allclose(sol.y[:, :2], chain_from(starts), rtol=rtol)
    assert_array_equal(sol.y, [kg.solve(CHAIN, (0, 10), initial={x: start}, **options).y for start in starts])


def test_tighter_numbers_never_give_a_looser_solve():
    def steps(**tolerances):
        return kg.solve(CHAIN, (0, 40), initial={x: 1e-15}, method="tsit5", **tolerances).stats["accepted"]

    counts = np.array(
        [[steps(rtol=r, atol=a) for a in (1e-3, 1e-9, 1e-12, 1e-20, 1e-30)] for r in (1e-3, 1e-6, 1e-10)]
    )
    assert (np.diff(counts, axis=0) >= 0).all() and (np.diff(counts, axis=1) >= 0).all()
    assert counts[1, 1] == steps() < min(counts[1, -1], counts[-1, 1])


def test_tiny_states_among_large_ones():
    # A temperature that only modifies rates, and a bath that feeds a cell in proportion to its size.
    heat, bath, taken, made = sp.symbols("heat bath taken made")
    rhs = {heat: 0, bath: 0, x: -x * heat / 300, y: (x - 2 * y) * heat / 300}
    rhs |= {taken: cell * bath * sp.cos(9 * t), made: cell * sp.cos(13 * t)}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0) | {heat: 300, bath: 2, x: cell}, params={cell: 1e-15})
    sizes = np.array([1e-15, 1e-40, 1])
    sol = kg.solve(model, (0, 10), params={cell: sizes})
    assert_allclose(sol.y[:, 2:4], chain_from(sizes), rtol=1e-4)
    assert_allclose(sol.y[:, 4:], np.outer(sizes, [2 * np.sin(90) / 9, np.sin(130) / 13]), rtol=1e-4)


def test_a_tiny_source_and_a_tiny_seed():
    source = kg.Model({x: k * sp.sin(t) - x}, initial={x: 0}, params={k: 1e-18})
    assert_allclose(kg.solve(source, (0, 30))[x], 1e-18 * (np.sin(30) - np.cos(30)) / 2, rtol=1e-4)
    growth = kg.Model({x: x * (1 - x)}, initial={x: 1e-14})
    assert_allclose(kg.solve(growth, (0, 32))[x], 1 / (1 + 1e14 * np.exp(-32)), rtol=1e-4)


@pytest.mark.parametrize(
    ("rhs", "initial"),
    [
        ({x: v, v: -sp.sin(x) - v}, {x: 2 * np.pi, v: 1e-17}),
        ({x: 0.3 - 3 * (x + k)}, {x: 1e-20}),
        ({x: sp.Max(v - 2, 0) + sp.Max(v - 3, 0), v: 1}, {x: 1e-40, v: 1}),
    ],
    ids=["at rest", "an offset from rest", "a seed"],
)
def test_a_tiny_start_that_is_no_scale_costs_nothing(rhs, initial):
    model = kg.Model(rhs, initial=initial, params={k: 0.1})
    tiny = min(initial, key=initial.get)
    usual, zero = (kg.solve(model, (0, 10), initial=given) for given in ({}, {tiny: 0}))
    assert usual.stats["accepted"] <= zero.stats["accepted"] + 2 < 100


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_tolerances_rise_with_what_grew_from_a_seed(method):
    # It falls into a well, where its speed is rounding alone.
    model = kg.Model({x: v, v: k * x - x**3 - v}, initial={v: 0}, params={k: 2})
    seeds = np.array([1e-30, 1e-14, 0.1])
    sol = kg.solve(model, (0, 500), initial={x: seeds}, method=method)
    assert_allclose(sol[x], 2**0.5, rtol=1e-6)
    assert (sol.stats["accepted"] < 2 * sol.stats["accepted"][-1] - 10 * np.log(seeds)).all()
    assert_array_equal(
        sol.y, [kg.solve(model, (0, 500), initial={x: seed}, method=method).y for seed in seeds]
    )


def test_constraints_are_solved_to_their_scale():
    model = kg.Model({x: -y}, algebraic={y: y**3 + y * x**2 - 2 * x**3}, initial={x: 1e-15, y: 3e-15})
    assert_allclose(kg.solve(model, (0, 10)).y, 1e-15 * np.exp(-10), rtol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "opencl", *SYCL])
def test_vendored_code(target, tmp_path):
    body = """
    const m_real initial[] = {1e-15, 1, 0, 0, 1, 1};
    m_real y[6];
    m_options options = M_DEFAULT_OPTIONS;
    options.rtol = 1e-10;
    options.atol = 1e-12;
    m_batch batch = {.count = 2, .t1 = 10, .initial = initial, .y = y};
    CHECK(SOLVE(&batch, &options) == M_OK);
    SHOW(y);
    """
    found = run_main(tmp_path, CHAIN, target, body)["y"]
    assert_allclose(found.reshape(3, 2)[:2].T, chain_from([1e-15, 1]), rtol=1e-7)


def test_a_factor_before_a_bracket_does_not_make_a_catalyst_a_source():
    model = kg.Model({"x": "k * (s - x * z)", "z": 0}, params={"k": 1, "s": 1e-12})
    sol = kg.solve(model, (0, 20), initial={"x": 0, "z": 1}, saveat=[1, 2, 5, 20])
    np.testing.assert_allclose(sol["x"], -1e-12 * np.expm1(-sol.t), rtol=1e-5)


def test_a_limit_that_is_out_of_reach_is_no_source():
    rhs = {x: sp.Min(z, 5) - x, y: sp.Max(z, -k) - y, v: sp.Piecewise((z, z < k), (k, True)) - v, z: 0}
    model = kg.Model(rhs, initial={x: 0, y: 0, v: 0, z: 1}, params={k: 5})
    sol = kg.solve(model, (0, 20), initial={z: 1e-12}, saveat=[1, 5, 20])
    assert_allclose([sol[x], sol[y], sol[v]], [-1e-12 * np.expm1(-sol.t)] * 3, rtol=1e-5)
