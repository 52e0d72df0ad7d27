"""Faults that other solvers' events have had. All the cases share one model, so that one kernel serves them."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.conformance.common import Precision, assert_same_bits

t, x, v, n, a, b, y, gravity, spring, level, bounce, fill, height = sp.symbols(
    "t x v n a b y gravity spring level bounce fill height"
)
dose_time, k = sp.IndexedBase("dose_time"), sp.Symbol("k")
pulse = sp.Piecewise((height, (t >= 40) & (t < 40.02)), (0, True))
CASES = kg.Model(
    {x: v, v: -gravity - spring * x, n: 0, a: fill * (1 - a), b: fill * (1 - b), y: -y / 10 + pulse},
    initial={x: 0, v: 0, n: 0, a: 0, b: 0, y: 0},
    params={gravity: 0, spring: 0, level: 0, bounce: 1, fill: 0, height: 0, dose_time: []},
    events=[
        kg.Event(when=x > level, set={n: n + 1}, name="up", log=3),
        kg.Event(when=x < level, set={n: n + 1, v: bounce * v}, name="down", log=10),
        kg.Event(when=a > 0.5, set={a: 0}, name="a", log=-2),
        kg.Event(when=b > 0.5, set={b: 0}, name="b", log=4),
        kg.Event(at=dose_time[k], set={y: y + 5}, name="dose"),
    ],
)


@pytest.fixture(
    params=[("tsit5", None), ("tsit5", "float32"), ("rodas5p", None)],
    ids=lambda p: f"{p[0]}-{p[1] or 'default'}",
)
def p(request, target):
    precision = Precision(target, request.param[1])
    precision.options |= {"method": request.param[0], "saveat": 2}
    return precision


@pytest.mark.long
def test_two_crossings_inside_one_step(p):
    sol = p.solve(CASES, (0, 3), params={gravity: 2, level: 0.98}, initial={v: 2}, first_dt=3)
    assert sol.events["up"].count == sol.events["down"].count == 1
    p.close(sol.events["up"].t, [1 - 0.02**0.5, np.nan, np.nan])
    p.close(sol.events["down"].t[0], 1 + 0.02**0.5)
    p.close(sol.events["down"]["x"][0], 0.98)


def test_a_start_on_the_surface_does_not_fire(p):
    sol = p.solve(CASES, (0, 10), params={spring: 1}, initial={v: 1})
    p.close(sol.events["down"].t[:3], [np.pi, 3 * np.pi, np.nan])
    p.close(sol.events["up"].t, [2 * np.pi, np.nan, np.nan])
    p.close([sol["n"][-1], sol["x"][-1]], [3, np.sin(10)])


def test_two_events_at_one_instant(p):
    sol = p.solve(CASES, (0, 3), params={fill: 1})
    assert sol.events["a"].count == sol.events["b"].count == 4
    p.close(sol.events["b"].t, np.log(2) * np.arange(1, 5))
    p.close(sol.events["a"].t, np.log(2) * np.arange(3, 5))
    p.close([sol["a"][-1], sol["b"][-1]], 1 - 16 * np.exp(-3))


def test_impacts_that_pile_up_end_with_a_status(p):
    kept = np.array([0.7, 0.3, 0.01, 0, 0.9])
    with pytest.warns(kg.KerngenWarning, match="TOO_MANY_EVENTS"):
        sol = p.solve(CASES, (0, 20), params={gravity: 2, bounce: -kept}, initial={x: 1}, saveat=201)
    assert (sol.status == kg.Status.TOO_MANY_EVENTS).all()
    p.close(sol.t_end, (1 + kept) / (1 - kept), 1e-3)
    p.close(sol.events["down"].t[0], 17 / 3 - 14 / 3 * 0.7 ** np.arange(10))
    assert np.nanmin(sol["x"]) > -1e-6


def test_a_short_pulse_after_a_quiet_spell(p):
    sol = p.solve(CASES, (0, 60), params={height: 50})
    p.close(sol["y"][-1], 500 * (1 - np.exp(-0.002)) * np.exp(-1.998))


def test_doses_at_both_ends_and_on_save_times(p):
    sol = p.solve(CASES, (0, 36), params={dose_time: [0, 12, 24, 36]}, saveat=[0, 12, 24, 30, 36])
    r = np.exp(-1.2)
    after = 5 * (1 - r ** np.arange(1, 5)) / (1 - r)
    p.close(sol["y"], [*after[:3], after[2] * np.exp(-0.6), after[3]])
    assert sol.events["dose"].count == 4


def test_events_keep_every_bit_among_other_neighbours(p, monkeypatch):
    chance = np.random.default_rng(2)
    params = {
        gravity: chance.uniform(1, 3, 70),
        bounce: -chance.uniform(0.5, 1, 70),
        fill: chance.uniform(0, 3, 70),
    }
    params[dose_time] = chance.uniform(-1, 6, (70, 3))
    options = {"initial": {x: 1}, "saveat": 7, "on_failure": "ignore"}
    whole, order = p.solve(CASES, (0, 5), params=params, **options), chance.permutation(70)[:41]
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "11")
    some = p.solve(CASES, (0, 5), params={key: value[order] for key, value in params.items()}, **options)
    assert_same_bits(whole, some, order)
    np.testing.assert_array_equal(whole.events["down"].t[order], some.events["down"].t)
