"""Summaries against dense sampling and closed forms."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import simpson

import kerngen as kg

t, x, v, damping, late = sp.symbols("t x v damping late")
KINDS = ("max", "min", "time_of_max", "time_of_min", "mean", "std", "integral")


@pytest.mark.parametrize(
    "options", [{}, {"method": "vern9"}, {"method": "rodas5p"}, {"method": "rk4", "dt": 0.01}], ids=str
)
def test_random_oscillators_against_dense_sampling(options):
    chance = np.random.default_rng(5)
    rates, way = chance.uniform(0.05, 0.5, 40), chance.choice([-1, 1], 40)
    opens, ends = chance.uniform(0, 4, 40) * way, chance.uniform(5, 9, 40) * way
    model = kg.Model(
        {x: v - damping * x, v: -x - damping * v},
        initial={x: 0, v: 1},
        params={damping: None, late: None},
        observables={"mix": x + v**2},
    )
    summaries = {kind: getattr(kg.summary, kind)("mix", after=late) for kind in KINDS}
    sol = kg.solve(
        model,
        (0, ends),
        params={damping: rates, late: opens},
        summaries=summaries,
        save=[],
        rtol=1e-9,
        atol=1e-11,
        **options,
    )
    assert sol.y.shape == (40, 0)
    times = np.linspace(opens, ends, 40_001)
    mix = np.exp(-rates * times) * np.sin(times) + (np.exp(-rates * times) * np.cos(times)) ** 2
    integral = simpson(mix, x=times, axis=0)
    mean = integral / (ends - opens)
    std = np.sqrt(simpson((mix - mean) ** 2, x=times, axis=0) / (ends - opens))
    for kind, expected in {
        "max": mix.max(0),
        "min": mix.min(0),
        "mean": mean,
        "std": std,
        "integral": integral,
    }.items():
        np.testing.assert_allclose(sol[kind], expected, rtol=1e-6, atol=1e-7, err_msg=kind)
    for kind, where in {"time_of_max": mix.argmax(0), "time_of_min": mix.argmin(0)}.items():
        np.testing.assert_allclose(sol[kind], times[where, np.arange(40)], atol=2e-4, err_msg=kind)


def test_jumps_kinks_and_what_the_steps_do_not_see():
    model = kg.Model({x: 1}, initial={x: 0}, events=[kg.Event(when=x > 3, set={x: -1})])
    expected = {
        kg.summary.max(x): 3,
        kg.summary.min(x): -1,
        kg.summary.time_of_min(x): 3,
        kg.summary.time_of_max(sp.Min(x, 2)): 2,
        kg.summary.integral(sp.Abs(x)): 5.5,
        kg.summary.integral(sp.Heaviside(x - 0.5)): 3,
        kg.summary.integral(sp.sin(200 * t)): (1 - np.cos(1000)) / 200,
        kg.summary.integral(sp.Piecewise((1000, (t > 2) & (t < 2.001)), (0, True))): 1,
        kg.summary.std(1e8 + t): 5 / 12**0.5,
        kg.summary.max(x, after=6): np.nan,
        kg.summary.mean(x, after=5): 1,
    }
    sol = kg.solve(
        model, (0, 5), summaries={str(k): summary for k, summary in enumerate(expected)}, rtol=1e-9
    )
    np.testing.assert_allclose(
        [sol[str(k)] for k in range(len(expected))], list(expected.values()), atol=1e-6
    )


def test_a_failed_trajectory_has_no_summary():
    model = kg.Model({x: x**2})
    sol = kg.solve(
        model,
        (0, [1, 1, 0]),
        initial={x: [0.5, 2, 7]},
        summaries={"top": kg.summary.max(x)},
        on_failure="ignore",
    )
    np.testing.assert_allclose(sol["top"], [1, np.nan, 7], rtol=1e-5)
