"""Ranges and sums as loops: their values, their derivatives, and the size of their code."""

import re

import numpy as np
import pytest
import scipy.linalg
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import kerngen as kg
from tests import ranged
from tests.kernels import code_of
from tests.ranged import A, g, t, u, w

N = 17
TIGHT = {"rtol": 1e-9, "atol": 1e-11}
i, j = sp.Idx("i", N), sp.Idx("j", N)


def reference(slopes, start, end=1):
    return solve_ivp(slopes, (0, end), start, "DOP853", rtol=1e-12, atol=1e-13).y[:, -1]


@pytest.mark.parametrize("make", ranged.MODELS)
def test_a_model_of_ranges_solves_as_its_numpy_function_does(make):
    model, slopes = make(N)
    sol = kg.solve(model, (0, 1), saveat=2, **TIGHT)
    np.testing.assert_allclose(sol.y[-1], reference(slopes, sol.y[0]), rtol=1e-7, atol=1e-8)


def code_lines(model, **options):
    """Without comments and the rows of tables."""
    lines = code_of(model, options).source("cuda").text.splitlines()
    return [line for line in lines if not re.fullmatch(r"\s*(/?\*.*|([-+.\de{}]+,\s*)+)", line)]


@pytest.mark.parametrize("make", ranged.MODELS)
def test_the_code_does_not_grow_with_the_range(make):
    sizes = (70, 100) if make in (ranged.kinked, ranged.network, ranged.sparse) else (20, 36)
    small, large = (len(code_lines(make(n)[0])) for n in sizes)
    assert large <= small + 12


@pytest.mark.parametrize(
    ("make", "method"), [(ranged.dense, "rodas5p"), (ranged.torus, "kvaerno5"), (ranged.epidemic, "rodas4")]
)
def test_stiff_methods_keep_their_order_so_the_jacobian_is_exact(make, method):
    model, slopes = make(12)
    sol = kg.solve(model, (0, 1), saveat=2, method=method, dt=0.02, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(sol.y[-1], reference(slopes, sol.y[0]), rtol=2e-6)


def test_gradients_pass_through_a_matrix_product():
    matrix, start = np.random.default_rng(1).normal(size=(N, N)) / 4, np.linspace(-1, 1, N)
    model = kg.Model({u[i]: g * sp.Sum(A[i, j] * u[j], j)}, initial={"u": start}, params={A: matrix, g: 1})
    sol = kg.solve(model, (0, 1), sensitivities=["g", "A[3, 5]", "u[2]"], **TIGHT)
    entry = np.zeros((N, N))
    entry[3, 5] = 1
    flow, by_entry = scipy.linalg.expm_frechet(matrix, entry)
    for name, expected in {
        "g": matrix @ flow @ start,
        "A[3, 5]": by_entry @ start,
        "u[2]": flow[:, 2],
    }.items():
        np.testing.assert_allclose(sol.grad("u", name), expected, rtol=1e-6, atol=1e-8)


def test_gradients_pass_through_the_layers_of_a_network():
    model, slopes = ranged.network(N)
    sol = kg.solve(model, (0, 1), saveat=2, sensitivities=["u[0]"], **TIGHT)
    ahead, behind = (reference(slopes, sol.y[0] + [step, 0]) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(sol.grad("u", "u[0]")[-1], (ahead - behind) / 2e-5, rtol=1e-6)


RATES = np.linspace(0.5, 2, N)


def decays(**arguments):
    return kg.Model({u[i]: -w[i] * u[i]}, initial={u[i]: 1}, params={w: RATES}, **arguments)


def test_an_event_on_a_sum_fires_at_its_time_and_resets_a_range():
    event = kg.Event(sp.Sum(u[j] ** 2, j) < 3, set={u[i]: 1}, name="refill", log=3)
    sol = kg.solve(decays(events=[event]), (0, 3), **TIGHT)
    period = brentq(lambda t: np.exp(-2 * RATES * t).sum() - 3, 0, 5, xtol=1e-14)
    np.testing.assert_allclose(sol.events["refill"].t, period * np.arange(1, 4), rtol=1e-7)


def test_a_sum_that_crosses_and_returns_within_one_step_is_seen():
    """The slopes are constant, so nothing else keeps the steps short."""
    near = kg.Event(sp.Sum((u[j] - 5) ** 2, j) < N * 1e-4, terminal=True)
    sol = kg.solve(kg.Model({u[i]: 1}, initial={u: 0}, events=[near]), (0, 1000))
    assert sol.t_end == pytest.approx(4.99, rel=1e-7)


def test_a_switch_in_each_term_is_located():
    rhs = {u[i]: 1, g: sp.Sum(sp.Piecewise((1, u[j] > w[j]), (0, True)), j)}
    sol = kg.solve(kg.Model(rhs, initial={u: 0, g: 0}, params={w: RATES}), (0, 3))
    assert sol["g"] == pytest.approx((3 - RATES).sum(), rel=1e-9)


def test_a_pulse_in_each_term_is_not_stepped_over():
    rhs = {g: sp.Sum(sp.exp(-(((t - 100 * w[j]) / 0.01) ** 2)), j)}
    sol = kg.solve(kg.Model(rhs, initial={g: 0}, params={w: RATES}), (0, 300))
    assert sol["g"] == pytest.approx(N * 0.01 * np.pi**0.5, rel=1e-4)


def test_an_epidemic_grows_from_far_below_the_tolerance():
    contacts = np.random.default_rng(2).uniform(0, 2 / N, (N, N))
    model = kg.Model({u[i]: sp.Sum(A[i, j] * u[j], j) - u[i] / 5}, initial={u[i]: 0}, params={A: contacts})
    start = np.r_[1e-14, np.zeros(N - 1)]
    sol = kg.solve(model, (0, 40), initial={"u": start})
    np.testing.assert_allclose(sol.y, scipy.linalg.expm(40 * (contacts - np.eye(N) / 5)) @ start, rtol=1e-3)


def test_summaries_of_sums():
    summaries = {"area": kg.summary.integral(sp.Sum(u[j], j)), "top": kg.summary.max(sp.Sum(u[j] * t, j))}
    sol = kg.solve(decays(), (0, 4), summaries=summaries, **TIGHT)
    times = np.linspace(0, 4, 100_001)
    assert sol["area"] == pytest.approx(((1 - np.exp(-4 * RATES)) / RATES).sum(), rel=1e-7)
    assert sol["top"] == pytest.approx((times * np.exp(-np.outer(RATES, times)).sum(0)).max(), rel=1e-7)


def test_noise_over_a_range_has_the_covariance_of_its_linear_system():
    """Each element has its own process, and the mean of all is a free walk."""
    model = kg.Model({u[i]: sp.Sum(u[j] - u[i], j) / N}, initial={u: 0}, noise={u[i]: 1})
    ends = kg.solve(model, (0, 1), dt=0.02, samples=20_000, seed=1).y
    assert ends.mean(1).var() == pytest.approx(1 / N, rel=0.04)
    assert ends.var(1, ddof=1).mean() == pytest.approx((1 - np.exp(-2)) / 2, rel=0.015)


def test_constraints_over_a_range():
    model = kg.Model(
        {g: -sp.Sum(u[j], j)},
        algebraic={u[i]: u[i] + sp.Sum(u[j], j) - w[i] * g},
        initial={g: 1, u: 0},
        params={w: RATES},
    )
    sol = kg.solve(model, (0, 1), **TIGHT)
    assert sol["g"] == pytest.approx(np.exp(-RATES.sum() / (N + 1)), rel=1e-7)


def test_sines_of_differences_keep_their_accuracy():
    """The first two are taken apart. The last is a ratio of tiny numbers, which must not be."""
    n, u = 14, sp.IndexedBase("u")
    i, j = sp.Idx("i", n), sp.Idx("j", n)
    gap = u[j] - u[i]
    terms = [3 * sp.sin(gap), 1 - sp.cos(gap) / 3, sp.sin(u[j] + u[i]), gap * sp.sin(gap) / (gap**2 + 1e-26)]
    names = [sp.IndexedBase(f"sum{k}") for k in range(4)]
    sums = {name[i]: sp.Sum(term, j) for name, term in zip(names, terms, strict=True)}
    angles = np.stack([np.random.default_rng(0).uniform(-50, 50, n), 1 + 1e-12 * np.arange(n)])
    sol = kg.solve(kg.Model({u[i]: 0}, observables=sums), (0, 0), initial={u: angles})
    there, here = angles[:, None, :], angles[:, :, None]
    gaps = there - here
    expected = [
        3 * np.sin(gaps),
        1 - np.cos(gaps) / 3,
        np.sin(there + here),
        gaps * np.sin(gaps) / (gaps**2 + 1e-26),
    ]
    for k, each in enumerate(expected):
        np.testing.assert_allclose(sol[f"sum{k}"], each.sum(-1), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("clusters", [1, 2])
def test_locked_phases_do_not_drift(clusters):
    """Each cluster's mean phase is conserved, however strong the coupling."""
    n, u, links = 24, sp.IndexedBase("u"), sp.IndexedBase("links")
    i, j = sp.Idx("i", n), sp.Idx("j", n)
    means = np.repeat([1, 2.3][:clusters], n // clusters)
    weight, params = (1, {}) if clusters == 1 else (links[i, j], {links: 1.0 * (means == means[:, None])})
    rhs = {u[i]: sp.Symbol("K") * sp.Sum(weight * sp.sin(u[j] - u[i]), j)}
    model = kg.Model(rhs, initial={u: means + np.resize([-0.1, 0.1], n)}, params=params | {"K": 1})
    sol = kg.solve(model, (0, 100), params={"K": [1, 1e2, 1e3, 1e4]}, dtype="float32")
    np.testing.assert_allclose(sol["u"].reshape(4, clusters, -1).mean(-1), [np.unique(means)] * 4, rtol=2e-6)
