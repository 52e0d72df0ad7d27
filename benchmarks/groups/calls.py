"""The small calls that filters and samplers make thousands of."""

import itertools

import numpy as np
import sympy as sp

import kerngen as kg
from benchmarks.ensembles import LORENZ, scaled_error
from benchmarks.results import Reading, Row
from benchmarks.timing import best_time, in_turns

STATES, MEMBERS, STEP, CALLS = 40, 40, 0.05, 100


def _each(label: str, call, error: float, limit: float) -> Reading:
    def calls():
        for _ in range(CALLS):
            call()

    return Reading(label, best_time(calls) / CALLS, "s", error, limit)


def _rolled(x):
    return (np.roll(x, -1, 0) - np.roll(x, 2, 0)) * np.roll(x, 1, 0) - x + 8


def _sliced(x):
    padded = np.concatenate((x[-2:], x, x[:1]))
    return (padded[3:] - padded[:-3]) * padded[1:-2] - x + 8


def _rk4_step(slope, x):
    a = slope(x)
    b = slope(x + STEP / 2 * a)
    c = slope(x + STEP / 2 * b)
    return x + STEP / 6 * (a + 2 * (b + c) + slope(x + STEP * c))


def _windows():
    x = sp.IndexedBase("x")
    rhs = {
        x[i]: (x[(i + 1) % STATES] - x[(i - 2) % STATES]) * x[(i - 1) % STATES] - x[i] + 8
        for i in range(STATES)
    }
    start = 8 + np.random.default_rng(1).standard_normal((STATES, MEMBERS))
    run = kg.Solver(kg.Model(rhs), method="rk4", dt=STEP, target="cpu").start(0, initial={x: start.T})
    expected, steps = _rk4_step(_rolled, start), itertools.count(2)
    run.advance(STEP)
    errors = scaled_error(run.y.T, expected), scaled_error(_rk4_step(_sliced, start), expected)
    ours, sliced, rolled = in_turns(
        lambda: _each("Simulation.advance", lambda: run.advance(STEP * next(steps)), errors[0], 1e-13),
        lambda: _each("NumPy with slices", lambda: _rk4_step(_sliced, start), errors[1], 1e-13),
        lambda: _each("NumPy with np.roll", lambda: _rk4_step(_rolled, start), None, None),
    )
    work = f"one RK4 step of Lorenz-96, {STATES} states, {MEMBERS} members"
    yield Row(work, ours, sliced, at_least=3)
    yield Row(work, ours, rolled)


def _one_more(solver, label: str) -> Reading:
    params = {"rho": LORENZ.values(16)}
    error = LORENZ.error(solver.solve((0, 1), params=params).y)
    return _each(label, lambda: solver.solve((0, 1), params=params).y, error, 1e-4)


def _solves():
    model = LORENZ.model
    idle = model.extend(params=dict.fromkeys(sp.symbols("idle:200"), 1.0))
    solvers = kg.Solver(model, target="cpu"), kg.Solver(idle, target="cpu")
    plain, named = in_turns(
        lambda: _one_more(solvers[0], "Solver.solve"),
        lambda: _one_more(solvers[1], "with 200 more parameters"),
    )
    work = "one more solve of 16 Lorenz trajectories"
    yield Row(work, plain, at_most=100e-6)
    yield Row(work, named, plain, at_most=1.5)


def calls():
    yield from _windows()
    yield from _solves()
