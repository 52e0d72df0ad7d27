"""Events, schedules and automatic stops, against closed forms."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.conformance.test_events import CASES

t, x, v, y, z, n, a, c, rate, first, period, count = sp.symbols("t x v y z n a c rate first period count")
k = sp.Idx("k")
td, amount, duration = (sp.IndexedBase(name) for name in ("td", "amount", "duration"))
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("method", "dt"),
    [
        ("vern7", None),
        ("vern9", None),
        ("rosenbrock23", None),
        ("rodas4", None),
        ("kvaerno3", None),
        ("kvaerno5", None),
        ("bdf", None),
        ("rk4", 0.013),
        ("rodas5p", 0.013),
    ],
)
@pytest.mark.long
def test_every_method_bounces_counts_and_doses(method, dt):
    options, tolerance = (
        {"method": method, "dt": dt, "saveat": 2, **TIGHT},
        1e-4 if method == "rosenbrock23" else 1e-6,
    )
    params = {"gravity": 2, "bounce": -0.7, "fill": 1, "dose_time": [0, 1.7]}
    sol = kg.solve(CASES, (0, 3), params=params, initial={x: 1}, **options)
    close(sol.events["down"].t[:3], [1, 2.4, np.nan], tolerance)
    close(sol.y[-1, 3:], [1 - 16 * np.exp(-3)] * 2 + [5 * np.exp(-0.3) + 5 * np.exp(-0.13)], tolerance)
    sol = kg.solve(CASES, (0, 8), params=params, initial={x: 1}, on_failure="ignore", **options)
    assert sol.status == kg.Status.TOO_MANY_EVENTS and abs(sol.t_end - 17 / 3) < 1e-3


def test_random_thresholds_forward_and_backward():
    chance = np.random.default_rng(3)
    level = np.r_[chance.uniform(-1, 1, 300), 1 - np.logspace(-7, -2, 30)]
    end = chance.uniform(1, 40, 330) * chance.choice([-1, 1], 330)
    sol = kg.solve(
        CASES,
        (0, end),
        params={"spring": 1, "level": level},
        initial={v: 1},
        saveat=2,
        rtol=1e-10,
        atol=1e-12,
    )
    turns = 2 * np.pi * np.arange(-8, 9)
    rising, falling = np.arcsin(level)[:, None] + turns, np.pi - np.arcsin(level)[:, None] + turns
    inside = [
        ((times * end[:, None] > 0) & (abs(times) < abs(end[:, None]))).sum(axis=1)
        for times in (rising, falling)
    ]
    np.testing.assert_array_equal(sol.events["up"].count, np.where(end > 0, *inside))
    np.testing.assert_array_equal(sol.events["down"].count, np.where(end < 0, *inside))


def test_each_patient_has_their_own_doses_infusions_and_samples():
    model = kg.Model(
        {y: -y / 2 + rate},
        initial={y: 0},
        params={rate: 0, td: None, amount: None, duration: None},
        events=[
            kg.Event(at=td[k], set={y: y + amount[k], rate: rate + 1}, name="start"),
            kg.Event(at=td[k] + duration[k], set={rate: rate - 1}),
        ],
    )
    chance = np.random.default_rng(4)
    for length in (6, 1):
        times, sizes, lengths = chance.uniform(0, 10, (3, 100, length))
        times[np.arange(length) >= chance.integers(0, length + 1, (100, 1))] = np.nan
        samples = np.sort(chance.uniform(0, 12, (100, 5)))
        samples[::3, 3:] = np.nan
        sol = kg.solve(
            model, (0, 12), params={td: times, amount: sizes, duration: lengths}, saveat=samples, **TIGHT
        )
        since = samples[:, :, None] - times[:, None]
        infused = 2 * (np.exp(-np.maximum(since - lengths[:, None], 0) / 2) - np.exp(-since / 2))
        expected = np.where(since >= 0, sizes[:, None] * np.exp(-since / 2) + infused, 0).sum(axis=2)
        close(sol["y"], expected + 0 * samples)
        np.testing.assert_array_equal(sol.events["start"].count, np.isfinite(times).sum(axis=1))
    with pytest.warns(kg.KerngenWarning, match="1 of 2"):
        kg.solve(
            model, (0, 1), params={td: [[np.nan, 1], [1, np.nan]], amount: [1, 1], duration: [1, 1]}, saveat=2
        )
    with pytest.raises(kg.InputError, match=r"'start'.*mismatched lengths"):
        kg.solve(model, (0, 1), params={td: [1, 2], amount: [1], duration: [1, 1]}, saveat=2)


@pytest.mark.parametrize("dt", [None, 0.1])
def test_periodic_schedules(dt):
    event = kg.Event(at=first, every=period, times=count, set={n: n + 1}, name="tick", log=-1)
    model = kg.Model({n: 0}, initial={n: 0}, params={first: 0, period: 0.1, count: 1e9}, events=[event])
    cases = [
        (0, 0.3, 0, 0.1, 99, 4),
        (0, 10, -0.25, 1, 3, 2),
        (10, 0, 2, 3, 99, 3),
        (10, 0, 2, 3, 2, 2),
        (1, 1, 1, 1, 1, 1),
        (0, 1, 0, 1, 0, 0),
    ]
    t0, t1, *schedule, expected = np.array(cases).T
    sol = kg.solve(model, (t0, t1), params=dict(zip((first, period, count), schedule, strict=True)), dt=dt)
    np.testing.assert_array_equal(sol["n"], expected)
    np.testing.assert_array_equal(sol.t_end, t1)
    close(sol.events["tick"].t[:, 0], [0.3, 1.75, 2, 2, 1, np.nan])
    with pytest.raises(kg.InputError, match="period 'period' must be positive"):
        kg.solve(model, (0, 1), params={period: [1, 0]}, dt=dt)


def test_order_cascades_initially_and_terminal():
    events = [
        kg.Event(at=1, set={x: y, y: x}),
        kg.Event(at=1, set={z: x}),
        kg.Event(at=1, set={v: x}, values="trigger"),
        kg.Event(when=(z > 1.5) & ~(v > 1.5), set={a: 10}, name="cascade", log=1),
        kg.Event(when=x > 0, set={n: n + 1}, initially=True),
        kg.Event(when=x > 0, set={n: n + 100}),
        kg.Event(when=sp.Eq(c, 5), terminal=True),
    ]
    model = kg.Model(
        {x: 0, y: 0, z: 0, v: 0, n: 0, c: a},
        initial={x: 1, y: 2, z: 0, v: 0, n: 0, c: 0},
        params={a: 0},
        events=events,
    )
    sol = kg.solve(model, (0, 3), saveat=[0, 1, 1.25, 2])
    assert sol.status == kg.Status.TERMINATED and sol.ok
    close(sol.y, [[1, 2, 0, 0, 1, 0], [2, 1, 2, 1, 1, 0], [2, 1, 2, 1, 1, 2.5], [np.nan] * 6])
    close([sol.t_end, sol.final["c"], sol.events["cascade"].t[0]], [1.5, 5, 1])


def test_a_start_at_rest_on_the_boundary_counts_as_the_side_it_moves_into():
    events = [
        kg.Event(when=x < 0, name="quiet"),
        kg.Event(when=x < 0, initially=True, name="eager"),
        kg.Event(when=y > 0, name="later", log=1),
    ]
    model = kg.Model(
        {x: v, v: a, y: sp.Heaviside(t - 0.5)}, initial={x: 0, v: 0, y: 0}, params={a: None}, events=events
    )
    sol = kg.solve(model, (0, 1), params={a: [-1, 0, 1]})
    assert sol.events["quiet"].count.tolist() == [0, 0, 0] and sol.events["eager"].count.tolist() == [1, 0, 0]
    close(sol.events["later"].t[:, 0], 0.5)


def test_events_that_trigger_each_other_for_ever_end_with_a_status():
    events = [kg.Event(at=1, set={x: 1}), kg.Event(when=x > 0, set={x: -1}), kg.Event(when=x < 0, set={x: 1})]
    with pytest.warns(kg.KerngenWarning, match="TOO_MANY_EVENTS"):
        assert kg.solve(kg.Model({x: 0}, initial={x: -2}, events=events), (0, 2)).t_end == 1


def test_constraints_are_solved_again_after_an_event():
    model = kg.Model(
        {x: 1},
        algebraic={z: z**3 - x},
        initial={x: 1, z: 1},
        events=[kg.Event(when=z > 2, set={x: 1}, name="e", log=2)],
    )
    sol = kg.solve(model, (0, 15), **TIGHT)
    close(sol.events["e"].t, [7, 14])
    close(sol.y, [2, 2 ** (1 / 3)])


def test_no_pulse_is_stepped_over():
    def on(condition):
        return sp.Piecewise((1, condition), (0, True))

    pulses = {
        on(sp.Mod(t, 24) < 0.01): 5 * 0.01,
        on(sp.Abs(t - a) < 0.001): 0.002,
        sp.Heaviside(t - a) - sp.Heaviside(t - a - 0.003): 0.003,
        on(sp.sin(t) > 0.99999): 16 * 2 * np.arccos(0.99999),
        on((t - 70) ** 2 < 1e-6): 0.002,
        sp.Max(0, 1 - 1000 * sp.Abs(t - 9)): 0.001,
        sp.floor(t / 30): 30 + 60 + 30,
        kg.Table([0, 50, 50.01, 50.02, 100], [0, 0, 1, 0, 0])(t): 0.01,
        kg.Table([0, 9.99, 10], [0, 1, 0], "previous", "wrap")(t): 0.1,
        sp.Piecewise((sp.sqrt(33 - t) ** 3, t < 33), (0, True)): 0.4 * 33**2.5,
    }
    states = sp.symbols(f"s:{len(pulses)}")
    model = kg.Model((states, list(pulses)), initial=dict.fromkeys(states, 0), params={a: 37.3})
    sol = kg.solve(model, ([0, 100], [100, 0]), **TIGHT)
    np.testing.assert_allclose(sol.y, np.outer([1, -1], list(pulses.values())), rtol=1e-7)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kg.Event(when=x - 1, name="hit"), "'hit'.*no comparison"),
        (lambda: kg.Event(when=x == 1), "sympy.Eq"),
        (lambda: kg.Event(at=1, every=0, name="dose"), "'dose'.*must be positive"),
        (lambda: kg.Event(set={x: 1}), "either when= .* or at="),
        (lambda: kg.Model({x: 1}, events=[kg.Event(at=1, set={y: 0})]), "sets 'y', which is neither"),
        (lambda: kg.Model({x: 1}, events=[kg.Event(at=x)]), "parameters only, not on 'x'"),
    ],
)
def test_bad_events_are_refused_by_name(build, message):
    with pytest.raises(kg.ModelError, match=message):
        build()


def test_conditions_with_plateaus_poles_and_wraps():
    at_three = [
        sp.Eq(sp.floor(x), 3),
        sp.floor(x) >= 3,
        sp.sign(x - 3) > 0,
        sp.Max(x - 3, 0) > 0,
        sp.Max(3 - x, 0) <= 0,
    ]
    at_three.append(kg.Table([0, 3, 20], [0, 1, 1], "previous")(x) > 0.5)
    events = [kg.Event(when=condition, log=1) for condition in at_three]
    events += [
        kg.Event(when=sp.tan(x) > 0, name="tan", log=3),
        kg.Event(when=1 / (x - 5) > 0.1, name="pole", log=1),
    ]
    events += [kg.Event(when=sp.Eq(sp.Mod(t, 1), 0), name="hourly")]
    events += [kg.Event(when=sp.sqrt(x - 7) < 0.5, name="defined", log=1)]
    starts = np.linspace(0.01, 1, 200)
    sol = kg.solve(kg.Model({x: 1}, events=events), (0, 10.6), initial={x: starts}, max_dt=0.05)
    for number in range(len(at_three)):
        assert (sol.events[f"event{number}"].count == 1).all(), at_three[number]
        close(sol.events[f"event{number}"].t[:, 0], 3 - starts)
    close(sol.events["tan"].t, np.pi * np.arange(1, 4) - starts[:, None])
    close(sol.events["pole"].t[:, 0], 5 - starts)
    close(sol.events["defined"].t[:, 0], 7 - starts)
    assert (sol.events["hourly"].count == 10).all()


def test_an_events_formulas_may_be_text():
    model = kg.Model(
        {"A": "-A"},
        initial={"A": 0},
        params={"td": [0, 0.5], "dose": [1, 2], "tau": 0.25},
        events=[
            kg.Event(at="td[k]", set={"A": "A + dose[k]"}),
            kg.Event(at="tau", every="tau", times="2", name="tick"),
            kg.Event(when="(A < dose[0]) & (t > 0.6)", terminal=True),
        ],
    )
    sol = kg.solve(model, (0, 5), **TIGHT)
    close(sol.t_end, np.log(1 + 2 * np.exp(0.5)))
    assert sol.events["tick"].count == 2
    with pytest.raises(kg.ModelError, match="when=A is no comparison"):
        kg.Model({"A": "-A"}, events=[kg.Event(when="A")])
