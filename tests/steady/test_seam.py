"""What happens where one period meets the next, and what reads the time without repeating."""

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.inputs.options import read_options
from kerngen.inputs.periods import one_period

A, t, tau, lag, w, due = sp.symbols("A t tau lag w due")
PERIODS = np.random.default_rng(0).uniform(1, 30, 100)
TROUGHS = 100 / np.expm1(0.1 * PERIODS)
WAVE = sp.sin(2 * sp.pi * (t - lag) / tau)
KINDS = ["mod", "sine", "searched"]


def body(*events, inflow=0):
    params = {tau: 12, lag: 0, w: 1, due: 0}
    return kg.Model({A: inflow - A / 10}, initial={A: 0}, params=params, events=events)


def by_lags(model, **options):
    """With lags of none and of seven periods, which rounding puts on either side of time 0."""
    params = {tau: PERIODS, lag: [0 * PERIODS, 7 * PERIODS]}
    return kg.steady_state(model, tau, params=params, sensitivities=[lag], rtol=1e-9, **options)


def both(values):
    return pytest.approx(np.array([values, values]), rel=1e-6)


@pytest.mark.parametrize(
    "condition", [sp.Mod(t - lag, tau) < tau / 3, WAVE > 0, WAVE + WAVE**3 > 0], ids=KINDS
)
def test_a_condition_that_turns_true_as_a_period_begins(condition):
    sol = by_lags(body(kg.Event(condition, set={A: A + 100}, name="dose")))
    assert sol[A] == both(TROUGHS)
    assert sol.grad(A, lag) == both(TROUGHS / 10)
    assert (sol.events["dose"].count == 1).all()


def test_a_condition_that_stays_true_fires_initially_only(target):
    loading = kg.Event(A < 1000, set={A: A + 50}, initially=True)
    dose = kg.Event(sp.Mod(t, tau) < 1, set={A: A + 100})
    sol = kg.steady_state(body(loading, dose), tau, dtype="float32", target=target)
    assert sol[A] == pytest.approx(100 / np.expm1(1.2), rel=1e-3)


@pytest.mark.parametrize(
    "condition", [sp.Mod(t - lag, tau) < tau / 2, WAVE > 0, WAVE + WAVE**3 > 0], ids=KINDS
)
def test_a_switch_at_time_0_moves_with_its_lag(condition):
    sol = by_lags(body(inflow=sp.Piecewise((10, condition), (0, True))))
    troughs = 100 / (1 + np.exp(PERIODS / 20))
    assert sol[A] == both(troughs)
    assert sol.grad(A, lag) == both(troughs / 10)


def test_a_lag_moves_the_time_of_a_trough_and_not_its_depth():
    summaries = {"low": kg.summary.min(A), "when": kg.summary.time_of_min(A)}
    sol = by_lags(body(kg.Event(at=lag, every=tau, set={A: A + 100})), summaries=summaries)
    assert sol["low"] == both(TROUGHS)
    assert np.abs(sol.grad("low", lag)).max() < 1e-6
    assert (sol["when"] == 0).all() and (sol.grad("when", lag) == 1).all()


@pytest.mark.parametrize(
    "model",
    [
        body(kg.Event(t >= due, set={A: A + 100, due: due + tau})),
        body(kg.Event((t - due >= tau) & (A < 500), set={A: A + 100, due: t})),
        body(kg.Event(at=5, set={due: t}), inflow=sp.exp(due - t)),
        body(kg.Event(at=5, set={due: t + 2}), inflow=sp.Piecewise((1, t < due), (0, True))),
    ],
)
def test_a_time_that_events_keep_is_refused(model):
    with pytest.raises(kg.InputError, match="compares the time with 'due'"):
        kg.steady_state(model, tau)


def test_forcing_must_keep_step_with_the_period():
    model = body(inflow=sp.sin(w * t))
    sol = kg.steady_state(model, 2 * sp.pi / w, sensitivities=[w])
    assert sol.grad(A, w) == pytest.approx(0.99 / 1.01**2, rel=1e-5)
    with pytest.raises(kg.InputError, match="out of step with the period"):
        kg.steady_state(model, 2 * np.pi, sensitivities=[w])
    assert kg.steady_state(model, 6.283)[A] == pytest.approx(-1 / 1.01, rel=1e-2)
    with pytest.warns(kg.KerngenWarning, match="'A' does not repeat with the period"):
        kg.steady_state(model, [2 * np.pi, 5])


@pytest.mark.parametrize(
    "pulse",
    [
        sp.Piecewise((1, sp.Mod(t, 24) < 1), (0, True)),
        sp.Max(sp.cos(sp.pi * t / 12) - 0.99, 0),
        sp.exp(-100 * (sp.Mod(t, 24) - 12) ** 2),
    ],
    ids=["window", "crest", "bell"],
)
def test_a_short_pulse_must_repeat_with_the_period_too(pulse):
    model = kg.Model({A: pulse - A / 10}, initial={A: 0})
    for period in (24, 48):
        one_period(model, period, read_options({}), (), forced=True)
    with pytest.warns(kg.KerngenWarning, match="'A' does not repeat with the period"):
        one_period(model, 12, read_options({}), (), forced=True)


@pytest.mark.parametrize("period", [None, 1])
def test_a_search_that_fails_leaves_nothing_to_go_on_from(period):
    model = kg.Model({A: 1 - w * A}, initial={A: 0}, params={w: 1})
    sol = kg.steady_state(model, period, params={w: [1, 0]}, on_failure="ignore")
    assert sol.final[A] == pytest.approx([1, np.nan], nan_ok=True, rel=1e-5)
