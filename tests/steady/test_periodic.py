"""Periodic steady states, against closed forms."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg

A, B, x, v, t, k, j, tau, lag, dose, hours, rate, auc, n = sp.symbols(
    "A B x v t k j tau lag dose hours rate auc n"
)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
NONE = kg.Status.NO_STEADY_STATE

BOLUS = kg.Model(
    {A: -k * A, auc: A},
    initial={A: 0, auc: 0},
    params={k: 0.1, tau: 12, lag: 5, dose: 100},
    events=[kg.Event(at=lag, every=tau, set={A: A + dose}, name="dose", log=2)],
)
SATURATED = kg.Model(
    {A: -130 * A / (400 + A)},
    initial={A: 0},
    params={dose: 1000},
    events=[kg.Event(at=0, every=8, set={A: A + dose})],
)


def trough(k=0.1, tau=12, lag=5, dose=100):
    return dose * np.exp(-k * (tau - lag + tau * np.floor(np.real(lag / tau)))) / -np.expm1(-k * tau)


def slope(function, **at):
    """By a complex step, in the first of `at`."""
    name = next(iter(at))
    return function(**at | {name: at[name] + 1e-30j}).imag / 1e-30


def bolus(period=tau, **options):
    return kg.steady_state(BOLUS, period, accumulators=[auc], **TIGHT | options)


def test_a_dose_within_the_period():
    sol = bolus(sensitivities=[tau, lag, k])
    assert sol[A] == pytest.approx(71.061990650, rel=1e-9)
    assert sol.grad(A, tau) == pytest.approx(-10.169061542, rel=1e-9)
    assert sol[auc] == pytest.approx(100 / 0.1, rel=1e-9)
    assert sol.grad(auc) == pytest.approx([0, 0, -100 / 0.1**2], rel=1e-8, abs=1e-6)


def test_any_lag_and_any_half_life():
    values = {"lag": np.array([0, 5, 12, 14, 40, 360, -3])[:, None], "k": np.array([1e-6, 1e-3, 0.1, 1])}
    sol = bolus(params=values, sensitivities=[tau, lag, k])
    assert sol[A] == pytest.approx(trough(**values), rel=1e-8)
    assert sol.grad(A, k) == pytest.approx(slope(trough, k=values["k"], lag=values["lag"]), rel=1e-7)
    assert sol.grad(A, lag) == pytest.approx(slope(trough, **values), rel=1e-7)
    inside = {"lag": values["lag"][[1, 3, 4, 6]], "k": values["k"]}
    assert sol.grad(A, tau)[[1, 3, 4, 6]] == pytest.approx(slope(trough, tau=12.0, **inside), rel=1e-7)


def test_a_lag_of_whole_periods_that_rounding_misses():
    sol = bolus(params={tau: [0.1, 0.1, 0.7], lag: [0.3, 0.7, 2.1]}, sensitivities=[tau, lag, k])
    assert sol[A] == pytest.approx(trough(tau=np.array([0.1, 0.1, 0.7]), lag=0), rel=1e-8)


def test_saves_summaries_logs_and_losses_cover_one_period():
    summaries = {"mean": kg.summary.mean(A), "top": kg.summary.max(A), "when": kg.summary.time_of_max(A)}
    sol = bolus(
        "2 * tau",
        params={lag: 17},
        saveat=[0, 5, 11, 24],
        summaries=summaries,
        sensitivities=[tau, dose],
        loss="A * weight",
        data={"weight": [1, 0, 2, 0]},
    )
    peak = 100 / -np.expm1(-1.2)
    curve = peak * np.exp(-0.1 * np.array([7, 0, 6, 7]))
    assert sol[A] == pytest.approx(curve, rel=1e-8)
    assert [sol["mean"], sol["top"]] == pytest.approx([1000 / 12, peak], rel=1e-8)
    assert sol.grad("mean") == pytest.approx([-1000 / 12**2, 10 / 12], rel=1e-7)
    assert sol.events["dose"].count == 2 and sol.events["dose"].t == pytest.approx([5, 17])
    assert sol.loss == pytest.approx(curve[0] + 2 * curve[2], rel=1e-8)
    assert sol.grad("loss", dose) == pytest.approx(sol.loss / 100, rel=1e-8)
    assert set(sol.params) == {"k", "tau", "lag", "dose"}


def test_saturated_elimination_has_a_steady_state_only_below_its_capacity():
    doses = np.array([10, 1000, 1039, 1040, 1041, 2000, 1e6])
    with pytest.warns(kg.KerngenWarning, match="4 of 7.*NO_STEADY_STATE"):
        sol = kg.steady_state(SATURATED, 8, params={dose: doses}, saveat=[0, 8], **TIGHT)
    assert sol[A][:3, 1] == pytest.approx(doses[:3] / np.expm1((1040 - doses[:3]) / 400), rel=1e-8)
    assert sol[A][1] == pytest.approx([10508.33194478, 9508.33194478], rel=1e-9)
    assert (sol.status[3:] == NONE).all() and np.isnan(sol[A][3:]).all()


@pytest.mark.parametrize(
    "options, error",
    [
        ({"method": "rk4", "dt": 0.05}, 1e-6),
        ({"method": "bdf"}, 1e-4),
        ({"method": "kvaerno5"}, 1e-5),
        ({"dtype": "float32"}, 2e-3),
    ],
)
def test_other_methods_and_precisions(options, error):
    sol = kg.steady_state(
        SATURATED, 8, params={dose: [500, 1000, 1040, 2000]}, on_failure="ignore", **options
    )
    assert sol[A][:2] == pytest.approx([500 / np.expm1(1.35), 9508.33194478], rel=error)
    assert sol.status.tolist() == [0, 0, NONE, NONE]


def infused(start=0.0, hours=1.0, k=0.1):
    """The sum over all past infusions of 100, one every 12."""
    begins = start - 12 * np.arange(3000)
    on, off = (np.where(np.real(time) < 0, time, 0) for time in (begins, begins + hours))
    return (100 / hours / k * (np.exp(k * off) - np.exp(k * on))).sum()


def test_infusions_that_cross_the_end_of_the_period_or_outlast_it():
    events = [
        kg.Event(at=lag, set={rate: rate + 100 / hours, n: n + 1}),
        kg.Event(at=lag, delay=hours, set={rate: rate - 100 / hours}),
    ]
    model = kg.Model(
        {A: rate - 0.1 * A}, initial={A: 0}, params={rate: 0, n: 0, lag: 0, hours: 1}, events=events
    )
    starts, lengths = [0.5, 10, 10, 31, -1, 3], [0.3, 3, 30.7, 7, 2.1, 9.1]
    options = {"params": {lag: starts, hours: lengths}, "sensitivities": [lag, hours], **TIGHT}
    sol = kg.steady_state(model, 12, accumulators=[n], **options)
    for i, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        start += 12 * 10  # Far enough on for the sum to have every infusion that is running.
        assert sol[A][i] == pytest.approx(infused(start, length), rel=1e-8)
        by = slope(infused, start=start, hours=length), slope(infused, hours=length, start=start)
        assert sol.grad(A)[i] == pytest.approx(by, rel=1e-7)
    assert (kg.steady_state(model, 12, on_failure="ignore", **options).status == NONE).all()


def test_lists_of_times_and_trains_of_doses():
    times = sp.IndexedBase("times")
    events = [kg.Event(at=times[j], set={A: A + 100}), kg.Event(at=20, every=3, times=3, set={A: A + 10})]
    model = kg.Model({A: -0.1 * A}, initial={A: 0}, params={times: None}, events=events)
    sol = kg.steady_state(model, [24, 48], params={times: [[1, 8, 30], [2, np.nan, np.nan]]}, **TIGHT)
    for found, period, own in zip(sol[A], (24, 48), ([1, 8, 30], [2]), strict=True):
        doses = [(time, 100) for time in own] + [(time, 10) for time in (20, 23, 26)]
        assert found == pytest.approx(sum(trough(0.1, period, *each) for each in doses), rel=1e-8)
    assert sol.params["period"].tolist() == [24, 48]
    with pytest.raises(kg.InputError, match="whole periods apart"):
        kg.steady_state(model, 12, params={times: [0, 12, 24]})


def test_a_forced_oscillator_settles_only_if_it_is_damped():
    model = kg.Model({x: v, v: sp.cos(j * t) - k * v - 2 * x}, initial={x: 0, v: 0}, params={k: 0.1, j: 1})
    damping = np.array([1, 0.1, 1e-3, 0, -1e-3])
    sol = kg.steady_state(
        model, 2 * sp.pi / j, params={k: damping}, sensitivities=[j], on_failure="ignore", **TIGHT
    )

    def response(j):
        return (2 - j**2) / ((2 - j**2) ** 2 + (damping[:3] * j) ** 2)

    assert sol[x][:3] == pytest.approx(response(1), rel=1e-6)
    assert sol.grad(x, j)[:3] == pytest.approx(slope(response, j=1.0), rel=1e-6)
    assert (sol.status[3:] == NONE).all()


def test_it_is_the_cycle_that_the_trajectory_reaches():
    cubic = -k * (x - 1) * (x - 2) * (x - 4) + 0.05 * k * sp.sin(2 * sp.pi * t)
    model = kg.Model({x: cubic}, params={k: 1})
    starts = np.array([-5, 1.2, 1.47, 1.9, 2.1, 2.6, 3.2, 20])
    sol = kg.steady_state(model, 1, params={k: np.array([1, 1e-2, 1e-5])[:, None]}, initial={x: starts})
    assert (np.abs(sol[x] - np.where(starts < 2, 1, 4)) < 0.01).all()


def test_a_seed_grows_and_an_absent_species_stays_absent():
    model = kg.Model(
        {x: k * x * (1 - x)}, params={k: 1}, events=[kg.Event(at=0, set={x: x * sp.exp(-k / 2)})]
    )
    rates = np.array([1e-3, 1])[:, None]
    sol = kg.steady_state(model, 1, params={k: rates}, initial={x: [0, 1e-40, 1e-6, 5]}, **TIGHT)
    right = np.expm1(rates / 2) / (np.exp(rates / 2) - np.exp(-rates / 2))
    assert sol[x] == pytest.approx(right * [0, 1, 1, 1], rel=1e-6)


def test_totals_are_kept_in_a_stiff_network():
    forward = k * (2 + sp.cos(t))
    model = kg.Model(
        {A: B - forward * A, B: forward * A - B + 1e7 * (x - B), x: 1e7 * (B - x)},
        initial={A: dose, B: 0, x: 0},
        params={k: 1, dose: 3},
    )
    sol = kg.steady_state(model, 2 * np.pi, sensitivities=[dose], rtol=1e-8)
    assert sol.stats["stiff"] and sol.y.sum() == pytest.approx(3, rel=1e-9)
    slow = solve_ivp(
        lambda t, a: (3 - a) / 2 - (2 + np.cos(t)) * a, (0, 20 * np.pi), [3], rtol=1e-11, atol=1e-12
    )
    assert [sol[A], 3 * sol.grad(A, dose)] == pytest.approx([slow.y[0, -1]] * 2, rel=1e-6)


def test_a_parameter_that_an_event_sets_from_the_state_is_an_unknown_too():
    control = kg.Event(at=0.5, set={rate: rate + k * (3 - A)})
    model = kg.Model({A: rate - 2 * A}, initial={A: 0}, params={rate: 0, k: 1e-4}, events=[control])
    assert kg.steady_state(model, 1, params={k: [1e-5, 0.5]})[A] == pytest.approx([3, 3], rel=1e-6)


def test_constraints_and_conditions():
    refill = kg.Event(when=x < 1, set={v: v + 1})
    model = kg.Model(
        {A: -x, v: 0},
        algebraic={x: x - k * A},
        initial={A: 0, x: 0, v: 0},
        params={k: 0.1},
        events=[kg.Event(at=5, set={A: A + 100}), refill],
    )
    sol = kg.steady_state(model, 12, params={k: [0.1, 0.5]}, accumulators=[v], sensitivities=[k], **TIGHT)
    assert sol[x] == pytest.approx([0.1, 0.5] * trough(k=np.array([0.1, 0.5])), rel=1e-8)
    assert sol.grad(A, k) == pytest.approx(slope(trough, k=np.array([0.1, 0.5])), rel=1e-7)
    assert sol[v].tolist() == [0, 1]


def test_a_trajectory_does_not_depend_on_its_neighbours():
    doses = np.random.default_rng(0).uniform(1, 1100, 70)
    together = kg.steady_state(SATURATED, 8, params={dose: doses}, on_failure="ignore")
    turned = kg.steady_state(SATURATED, 8, params={dose: doses[::-1]}, chunk=3, on_failure="ignore")
    np.testing.assert_array_equal(together[A], turned[A][::-1])


def with_event(**arguments):
    event = kg.Event(**{"set": {A: A + 1}} | arguments)
    return kg.Model({A: -A}, initial={A: 0}, params={tau: 12, n: 2}, events=[event])


@pytest.mark.parametrize(
    "model, period, options, message",
    [
        (SATURATED, 0, {}, "positive"),
        (SATURATED, [8, np.inf], {}, "positive and finite"),
        (SATURATED, 12, {}, "whole multiple of every"),
        (SATURATED, 4, {}, "whole multiple of every"),
        (SATURATED, 8, {"saveat": [9]}, "outside the span"),
        (BOLUS, 12, {"sensitivities": [tau]}, "out of step with the period"),
        (BOLUS, 12, {"params": {lag: 1e9}}, "periods from 0"),
        (with_event(at=1, terminal=True), 12, {}, "terminal"),
        (with_event(when=A < 1, delay=1), 12, {}, "firing that waits"),
        (with_event(at=tau, set={tau: tau + 12}), 12, {}, "changes along the trajectory"),
        (with_event(at=0, every=1, times=n), 12, {}, "List its firings"),
    ],
)
def test_what_does_not_repeat_is_refused(model, period, options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.steady_state(model, period, **options)


def test_a_period_reads_parameters_only():
    with pytest.raises(kg.ModelError, match="parameters only"):
        kg.steady_state(SATURATED, "A")
