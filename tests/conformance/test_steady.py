"""Steady states, whose trajectories stop for a review and go on."""

import numpy as np
import sympy as sp

import kerngen as kg
from tests.conformance.common import Precision, assert_same_bits

x, y, a, lag = sp.symbols("x y a lag")


def split_up(monkeypatch, model, **options):
    """The solution, which must not depend on how the work is split."""
    sol = kg.steady_state(model, on_failure="ignore", **options)
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "7")
    assert_same_bits(sol, kg.steady_state(model, on_failure="ignore", chunk=13, **options))
    return sol


def test_rest(target, monkeypatch):
    flux, p = (x - 1) * (x - 2) * (x - a), Precision(target)
    model = kg.Model({x: -flux, y: flux}, initial={y: 0}, params={a: 4})
    starts = np.linspace(0, 5, 40)
    sol = split_up(monkeypatch, model, initial={x: starts}, sensitivities=[a], **p.options)
    p.close(sol[x], np.where(starts < 2, 1, 4))
    p.close(sol[y], starts - sol[x])
    p.close(sol.grad(y, a), -1.0 * (starts > 2))


def test_a_period(target, monkeypatch):
    dose = kg.Event(at=lag, every=2, set={x: x + 1})
    model, p = kg.Model({x: -a * x}, initial={x: 0}, params={a: 1, lag: 0}, events=[dose]), Precision(target)
    rates, lags = np.linspace(0, 2, 40), np.linspace(0.1, 9, 40)
    options = {"params": {a: rates, lag: lags}, "sensitivities": [lag], "saveat": [0, 2]}
    sol = split_up(monkeypatch, model, period=2, **options, **p.options)
    trough = np.r_[np.nan, np.exp(rates * (lags % 2))[1:] / np.expm1(2 * rates[1:])]
    assert sol.status[0] == kg.Status.NO_STEADY_STATE
    p.close(sol[x], trough[:, None])
    p.close(sol.grad(x, lag)[:, 1], rates * trough)
