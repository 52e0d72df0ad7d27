"""Pulses and windows that lie between a long step's stages, against their known areas."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, optimize, special

import kerngen as kg
from tests import problems
from tests.kernels import code_of

t, x, y, s, c, d, w = sp.symbols("t x y s c d w")
FAR = 1e3  # A centre that the span never reaches.


def on(condition):
    return sp.Piecewise((1, condition), (0, True))


# Each shape of u, and its integral over all u.
SMOOTH = [
    (lambda u: sp.exp(-(u**2) / 2), math.sqrt(2 * math.pi)),
    (lambda u: u**2 * sp.exp(-(u**2)), math.sqrt(math.pi) / 2),
    (lambda u: 1 / (1 + u**8), math.pi / 4 / math.sin(math.pi / 8)),
    (lambda u: 1 / sp.cosh(u) ** 2, 2),
    (lambda u: 1 - sp.tanh(u) ** 2, 2),
    (lambda u: 1 / (sp.exp(u) + sp.exp(-u)), math.pi / 2),
    (lambda u: sp.tanh(u + 1) - sp.tanh(u - 1), 4),
    (lambda u: sp.erf(u + 1) - sp.erf(u), 2),
    (lambda u: kg.logistic(u) * kg.logistic(-u), 1),
    (lambda u: sp.exp(-u - sp.exp(-u)), 1),
]
SHARP = [
    (lambda u: on((u > -1) & (u < 1)), 2),
    (lambda u: on(u**2 < 1), 2),
    (lambda u: sp.Heaviside(u) * sp.Heaviside(1 - u), 1),
    (lambda u: sp.Max(0, 1 - abs(u)), 1),
    (lambda u: sp.Max(0, 1 - u**2) ** 1.5, 3 * math.pi / 8),
    (lambda u: sp.Max(0, u + 1) - 2 * sp.Max(0, u) + sp.Max(0, u - 1), 1),
    (lambda u: kg.Table([-1, 0, 1, 2], [0, 3, 0, 0], "previous")(u), 3),
    (lambda u: kg.Table([-9, -1, 0, 1, 9], [0, 0, 1, 0, 0])(u), 1),
]


@pytest.mark.parametrize(
    ("shapes", "driver", "method"),
    [(SMOOTH, t, None), (SMOOTH, s, None), (SMOOTH, t, "rodas5p"), (SHARP, s, None)],
    ids=["smooth in time", "smooth in a state", "smooth with a stiff method", "sharp in a state"],
)
def test_each_shape_alone_in_a_span(shapes, driver, method):
    centres = sp.symbols(f"c:{len(shapes)}")
    totals = sp.symbols(f"x:{len(shapes)}")
    # The state moves as a parabola, which any step solves exactly.
    speed = 1 if driver is t else y
    rhs = {
        total: speed * shape((driver - c) / w) / w
        for total, c, (shape, _) in zip(totals, centres, shapes, strict=True)
    }
    model = kg.Model(
        rhs | {s: y, y: 0.01},
        initial=dict.fromkeys([*totals, s], 0) | {y: 0.5},
        params=dict.fromkeys([*centres, w]),
    )
    chance, chosen = np.random.default_rng(2), np.eye(len(shapes), dtype=bool)
    places = np.where(chosen[:, None], chance.uniform(30, 70, (len(shapes), 40, 1)), FAR)
    params = dict(zip(centres, np.moveaxis(places, -1, 0), strict=True)) | {w: np.geomspace(1e-3, 1, 40)}
    sol = kg.solve(model, (0, 100), params=params, method=method)
    for k, (total, (_, area)) in enumerate(zip(totals, shapes, strict=True)):
        np.testing.assert_allclose(sol[total.name][k], area, rtol=1e-4, err_msg=str(rhs[total]))


def test_a_gaussian_anywhere_forward_and_backward_in_few_steps():
    model = kg.Model({x: sp.exp(-((t - c) ** 2) / 2) / sp.sqrt(2 * sp.pi)}, initial={x: 0}, params={c: None})
    spans = [[0], [100]], [[100], [0]]
    sol = kg.solve(model, spans, params={c: np.linspace(30, 70, 1000)})
    np.testing.assert_allclose(sol["x"], np.broadcast_to([[1], [-1]], (2, 1000)), rtol=1e-4)
    limited = kg.solve(model, (0, 100), params={c: 50}, max_dt=3)
    assert sol.stats["accepted"].mean() < limited.stats["accepted"]


def test_doses_that_each_start_a_pulse():
    n, since = 20.5, t - d
    rate = (n + 1) / w
    gamma = 50 * rate * sp.exp(n * sp.log(rate * since) - rate * since - math.lgamma(n + 1))
    alpha = since / w**2 * sp.exp(-since / w)
    bateman = (sp.exp(-since / w) - sp.exp(-2 * since / w)) * 2 / w
    model = kg.Model(
        {x: gamma, y: alpha, s: bateman},
        initial={x: 0, y: 0, s: 0},
        params={d: 0, w: None},
        events=[kg.Event(at=[24, 48, 72], set={d: t})],
    )
    sol = kg.solve(model, (0, 96), params={w: np.r_[0.4, np.geomspace(1e-3, 1, 50)]})
    np.testing.assert_allclose(sol.y, np.broadcast_to([200, 4, 4], sol.y.shape), rtol=1e-4)


def test_a_sampled_controller_keeps_its_steps_long():
    control = kg.Event(at=0, every=0.1, set={c: 2 * (1 - x)})
    model = kg.Model({x: c - x * sp.exp(-1 / (1 + x))}, initial={x: 0}, params={c: 0}, events=[control])
    assert kg.solve(model, (0, 100)).stats["accepted"] < 1020


def test_narrow_periodic_pulses():
    rhs = {x: sp.exp(w * (sp.cos(t) - 1)), y: ((1 + sp.sin(t * d)) / 2) ** 400}
    model = kg.Model(rhs, initial={x: 0, y: 0}, params={w: None, d: None})
    sol = kg.solve(model, (math.pi, 41 * math.pi), params={w: [1e4, 1e6, 0], d: [0, 0, 1]})
    np.testing.assert_allclose(sol["x"][:2], 40 * math.pi * special.i0e([1e4, 1e6]), rtol=1e-4)
    np.testing.assert_allclose(sol["y"][2], 40 * math.pi * math.comb(800, 400) / 4**400, rtol=1e-4)


def test_sums_of_sines_open_windows_and_fire_events():
    tide = sp.sin(2 * sp.pi * t / 12.42) + 0.46 * sp.sin(2 * sp.pi * t / 12)
    sol = kg.solve(kg.Model({x: on(tide > 1)}, initial={x: 0}), (0, 720))
    assert sol["x"] == pytest.approx(87.68245355, rel=1e-8)

    beat = kg.Event(when=sp.sin(t) + sp.sin(2.3 * t) > c + x, name="beat")
    levels = np.array([1.5, 0.2, 1.9, 1.9985])
    sol = kg.solve(
        kg.Model({x: 0}, initial={x: 0}, params={c: None}, events=[beat]), (0, 1000), params={c: levels}
    )
    grid = np.linspace(0, 1000, 1_000_001)
    above = np.sin(grid) + np.sin(2.3 * grid) > levels[:, None]
    assert sol.events["beat"].count.tolist() == (above[:, 1:] & ~above[:, :-1]).sum(axis=1).tolist()
    assert sol.events["beat"].count[0] == 127


def test_a_bump_that_only_the_top_of_a_flight_touches():
    model = kg.Model(
        {s: y, y: -2, x: sp.exp(-(((s - c) / w) ** 2))}, initial={s: 0, y: 20, x: 0}, params={c: 100, w: 0.01}
    )
    expected = integrate.quad(lambda u: math.exp(-((u * u / 0.01) ** 2)), -1, 1, points=[0])[0]
    assert kg.solve(model, (0, 23))["x"] == pytest.approx(expected, rel=1e-4)


def test_a_spike_in_a_table_of_time_or_of_a_state():
    grid = np.linspace(0, 100, 801)
    tables = [kg.Table(grid, 0 * grid, method, name=method) for method in ("cubic", "linear")]
    model = kg.Model({x: tables[0](t) + tables[1](s), s: 1}, initial={x: 0, s: 0})
    for name, place in [("cubic", 493), ("cubic", 250), ("linear", 493), ("linear", 717)]:
        sol = kg.solve(model, (0, 100), params={name: 8.0 * (grid == grid[place])})
        assert sol["x"] == pytest.approx(1, rel=1e-4)


def test_a_state_that_grows_past_a_switch_does_not_loosen_the_step_before_it():
    model = kg.Model(
        {x: sp.Max(0, 1 - abs(s - c) / w) / w - x / 7, s: 1}, initial={x: 0, s: 0}, params={c: None, w: None}
    )
    centres, widths = np.linspace(1, 9, 50), np.geomspace(1e-4, 0.1, 50)
    sol = kg.solve(model, (0, 10), params={c: centres, w: widths}, method="rodas5p")
    expected = np.exp((centres - 10) / 7) * (np.sinh(widths / 14) / (widths / 14)) ** 2
    np.testing.assert_allclose(sol["x"], expected, rtol=2e-5)


def test_a_narrow_window_of_a_curved_condition():
    model = kg.Model(
        {s: 1, x: on(sp.exp(-(((s - c) / w) ** 2)) + s / 1000 > 0.5)},
        initial={s: 0, x: 0},
        params={c: 61, w: 1e-4},
    )
    edges = [
        optimize.brentq(lambda u: math.exp(-u * u) + (61 + 1e-4 * u) / 1000 - 0.5, 0, end) for end in (-3, 3)
    ]
    assert kg.solve(model, (0, 100))["x"] == pytest.approx(1e-4 * (edges[1] - edges[0]), rel=1e-6)


@pytest.mark.parametrize("name", ["lorenz", "rober", "hodgkin_huxley", "pleiades", "hires", "pollu"])
def test_models_without_such_terms_are_not_watched(name):
    has = code_of(problems.model(name), {}).has
    assert not (has.hazards or has.roots or has.populations)
