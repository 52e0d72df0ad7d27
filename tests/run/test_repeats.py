"""A Solver's repeated calls give what a solve of its own would, at a cost that no other name adds to."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.conformance.common import Precision, assert_same_bits

u, kicks, k = sp.IndexedBase("u"), sp.IndexedBase("kicks"), sp.Symbol("k", integer=True)
a, period = sp.symbols("a period")
CHAIN = kg.Model(
    {u[0]: -a * u[0], u[1]: u[0] - u[1], "w": -u[1]},
    initial={u[0]: 1, u[1]: 0, "w": 0},
    params={a: 1.0, period: 0.4, kicks: [0.5]},
    events=[kg.Event(at=kicks[k], set={u[1]: 1}, log=1), kg.Event(at=0, every=period, set={"w": "w + 1"})],
)
WIENER = kg.Model({"x": "-a*x"}, initial={"x": 0}, params={"a": 1.0}, noise={"x": 1})


def assert_same(found, expected):
    assert found.shape == expected.shape and found.y.shape == expected.y.shape
    for name in expected.names:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)
    assert_same_bits(found, expected, ...)
    assert found.to_xarray().identical(expected.to_xarray())
    assert all(np.array_equal(found.params[name], values) for name, values in expected.params.items())


# Each gives the span and the options of one kind of call, from a source of numbers.
KINDS = {
    "numbers": lambda r: ((0, 1 + r()), {"params": {"a": r()}, "initial": {u[0]: int(9 * r())}}),
    "grid": lambda r: ((r(), 2.0), {"params": {a: r((3, 1)), "period": 0.1 + r(4)}, "saveat": 3}),
    "arrays": lambda r: ([0, 1 + r(5)], {"params": {kicks: r((5, 2)).tolist()}, "initial": {"u": r((5, 2))}}),
    "shared arrays": lambda r: ((0, 1), {"params": {kicks: r(3), a: r(1)}, "initial": {"u": r(2)}}),
    "one element again": lambda r: ((0, 1), {"initial": {"u[1]": r(3), "u": r(2)}}),
    "save times": lambda r: ((0, 1), {"params": {a: r(2)}, "saveat": np.sort(r((2, 4)))}),
    "own counts": lambda r: ((0, 1 + r(2)), {"saveat": 4}),
    "either way": lambda r: ((0.5, r()), {"params": {a: r(17)}}),
    "stiff": lambda r: ((0, 1), {"params": {a: 10 ** (8 * r(9))}}),
    "long": lambda r: ((0, 10 ** (3 * r())), {"params": {a: r(40)}}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeated_call_equals_a_solve(kind):
    solver, chance = kg.Solver(CHAIN), np.random.default_rng(0)
    calls = [KINDS[kind](chance.random) for _ in range(6)]
    # None is looked into until all have run.
    for solution, (span, options) in zip([solver.solve(s, **o) for s, o in calls], calls, strict=True):
        assert_same(solution, kg.solve(CHAIN, span, **options))


def test_noise_and_its_seed(target):
    options = Precision(target).options | {"dt": 0.25, "samples": 3}
    solver, seeds = kg.Solver(WIENER, **options), []
    for seed in (1, 2**64 - 1, None, None, np.int64(1)):
        rates = np.arange(2.0) + len(seeds)
        found = solver.solve((0, 1), params={"a": rates}, seed=seed)
        seeds.append(found.seed)
        assert_same(found, kg.solve(WIENER, (0, 1), params={"a": rates}, seed=found.seed, **options))
    assert len(set(seeds)) == 4 and seeds[:2] == [1, 2**64 - 1]


def test_arrays_are_read_at_each_call_and_then_belong_to_the_solution():
    rates = np.array([1.0, 2.0])
    given = {a: rates}
    solver = kg.Solver(CHAIN, params=given)
    first = solver.solve((0, 1))
    rates += 1
    second = solver.solve((0, 1))
    given[a] = rates * 2
    third = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(solver)).solve((0, 1))))
    for solution, expected in [(first, [1, 2]), (second, [2, 3]), (third, [4, 6])]:
        assert solution.params[a].tolist() == expected
        np.testing.assert_allclose(solution[u[0]], np.exp(-np.array(expected)), rtol=1e-5)


@pytest.mark.parametrize(
    ("span", "options", "message"),
    [
        ((0.0, np.inf), {}, "must be finite"),
        ((0.0, 0.25), {}, "outside the span"),
        ((0.0, 1.0), {"saveat": [0.5, 0.25]}, "must be ordered"),
        ((0.0, 1.0), {"params": {period: -1.0}}, "must be positive"),
        ((0.0, 1.0), {"params": {period: "long"}}, "real numbers"),
        ((0.0, 1.0), {"params": {period: 1e39}}, "too large for float32"),
    ],
)
def test_bad_numbers_in_a_repeated_call_are_refused(span, options, message):
    solver = kg.Solver(CHAIN, dtype="float32", saveat=[0.25, 0.5], params={period: 0.4})
    before = solver.solve((0.0, 1.0))
    with pytest.raises(kg.InputError, match=message):
        solver.solve(span, **options)
    assert_same(solver.solve((0.0, 1.0)), before)


def test_a_failure_in_a_repeated_call_is_reported():
    solver = kg.Solver(CHAIN)
    solver.solve((0, 1), params={a: [1, 2]})
    with pytest.warns(kg.KerngenWarning, match="1 of 2 trajectories failed"):
        solution = solver.solve((0, 1), params={a: [1, np.nan]})
    assert np.isnan(solution.y[1]).all() and solution.ok.tolist() == [True, False]


def test_threads_can_share_a_solver():
    solver, rates = kg.Solver(CHAIN), np.linspace(0, 2, 3200).reshape(-1, 16)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: solver.solve((0, 1), params={a: row})[u[0]], rates))
    np.testing.assert_allclose(found, np.exp(-rates), rtol=1e-5)


def python_calls(action):
    calls = []
    action(), action()
    sys.setprofile(lambda frame, event, _: calls.append(event))
    try:
        action()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_names_that_a_call_leaves_out_cost_it_nothing():
    costs = []
    for size in (2, 24):
        rates = sp.symbols(f"r:{size}")
        model = kg.Model({u[i]: -r * u[i] for i, r in enumerate(rates)}, params=dict.fromkeys(rates, 1.0))
        solver, start = kg.Solver(model, method="rk4", dt=0.5, target="cpu"), np.ones((4, size))
        run, times = solver.start(0, initial={u: start}), iter(range(9))

        def solve(solver=solver, start=start):
            return solver.solve((0, 1), params={"r0": 2.0}, initial={u: start})["u[1]"]

        def advance(run=run, times=times):
            run.y += 1
            return run.advance(next(times)).y

        costs.append((python_calls(solve), python_calls(advance)))
    assert costs[0] == costs[1]
