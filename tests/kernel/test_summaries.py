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


@pytest.mark.parametrize("atol", [None, {x: 1e3, v: 1e-9}])
def test_each_summary_has_the_scale_of_its_own_expression(atol):
    model = kg.Model({x: 0, v: 1}, initial={x: 1e12, v: 0}, params={damping: None})
    waves, sizes = 2 + sp.sin(v) + sp.sin(2.3 * v), np.array([1e-200, 1e-9, 1, 1e200])
    summaries = {kind: getattr(kg.summary, kind)(damping * waves) for kind in KINDS}
    summaries |= {
        "squares": kg.summary.integral(sp.sin(v) ** 2),
        "offset": kg.summary.time_of_max(1e8 + waves),
    }
    sol = kg.solve(model, (0, 60), params={damping: sizes}, summaries=summaries, atol=atol)
    times = np.linspace(0, 60, 1_200_001)
    values = 2 + np.sin(times) + np.sin(2.3 * times)
    mean = simpson(values, x=times) / 60
    std = np.sqrt(simpson((values - mean) ** 2, x=times) / 60)
    for kind, value in {"max": values.max(), "min": values.min(), "integral": 60 * mean, "std": std}.items():
        np.testing.assert_allclose(sol[kind], sizes * value, rtol=1e-5, err_msg=kind)
    np.testing.assert_allclose([sol["time_of_max"], sol["offset"]], times[values.argmax()], atol=1e-4)
    np.testing.assert_allclose(sol["squares"], 30 - np.sin(120) / 4, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "extreme", "rtol"), [("float32", 1e30, 1e-3), ("float64", 1e290, 1e-5)])
def test_std_and_its_derivative_at_any_scale(dtype, extreme, rtol, target):
    if (target, dtype) == ("metal", "float64"):
        pytest.skip("Metal has no float64.")
    model = kg.Model({x: -damping * x}, params={damping: 1})
    starts = np.array([1 / extreme, 1e-22, 0, 1, 1e20, extreme])
    summaries = {"decay": kg.summary.std(x), "late": kg.summary.std(x * sp.Max(t - 0.5, 0), after=0.25)}
    options = {"summaries": summaries, "sensitivities": [damping], "dtype": dtype, "target": target}
    sol = kg.solve(model, (0, 1), initial={x: starts}, **options)

    def std(shape, times):
        mean = simpson(shape, x=times) / np.ptp(times)
        return np.sqrt(simpson((shape - mean) ** 2, x=times) / np.ptp(times))

    whole, late = np.linspace(0, 1, 1001), np.linspace(0.25, 1, 3001)
    for name, times, factor in (("decay", whole, 1), ("late", late, np.maximum(late - 0.5, 0))):
        below, at, above = (std(factor * np.exp(-rate * times), times) for rate in (1 - 1e-5, 1, 1 + 1e-5))
        np.testing.assert_allclose(sol[name], starts * at, rtol=rtol)
        np.testing.assert_allclose(sol.grad(name, damping), starts * (above - below) / 2e-5, rtol=rtol)


def test_std_of_what_grows_through_the_whole_range_or_jumps():
    events = [kg.Event(at=late, set={v: 1e200})]
    model = kg.Model({x: x, v: 0}, initial={x: 1e-250, v: 0}, params={late: 300}, events=events)
    summaries = {"x_std": kg.summary.std(x), "v_std": kg.summary.std(v)}
    sol = kg.solve(model, (0, 1200), summaries=summaries, sensitivities=[late], rtol=1e-9)
    end = np.exp(1200 + np.log(1e-250))
    np.testing.assert_allclose(sol["x_std"], end * np.sqrt(1 / 2400 - 1 / 1200**2), rtol=1e-5)
    expected = 1e200 * np.array([3**0.5 / 4, 3**-0.5 / 1200])
    np.testing.assert_allclose([sol["v_std"], sol.grad("v_std", late)], expected, rtol=1e-8)
