"""Simulations."""

import pickle

import numpy as np

import kerngen as kg
from tests.conformance.common import Precision

KICKED = kg.Model(
    {"x": "-k*x"},
    initial={"x": 1},
    params={"k": 1.0},
    noise={"x": 0.1},
    events=[kg.Event(at=0, every=0.25, set={"x": "x + 1", "k": "k + 0.1"}, name="kick")],
)
RELAXING = kg.Model({"x": "k*(c - x)", "area": "x"}, initial={"x": 0, "area": 0}, params={"k": 1.0, "c": 1.0})


def test_windows_give_the_bits_of_one_solve(target, monkeypatch):
    solver = kg.Solver(KICKED, dt=0.01, samples=70, seed=2**63 + 5, **Precision(target).options)
    one, run = solver.solve((0, 1)), solver.start(0, chunk=50)
    kicks = run.advance(0.07).events["kick"].count + run.advance(0.25).events["kick"].count
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "7")
    run = pickle.loads(pickle.dumps(run)).take([*range(70), 0])
    last = run.advance(1)
    np.testing.assert_array_equal(last["x"][:70], one["x"])
    np.testing.assert_array_equal(run["x"], last["x"])
    assert (kicks == 2).all() and (last.events["kick"].count == 3).all() and last["x"][70] != last["x"][0]


def test_edits_and_stiff_trajectories(target):
    p, k = Precision(target), np.array([1, 2, 1e5])
    run = kg.Solver(RELAXING, **p.options).start(0, params={"k": k})
    first = run.advance(1)
    run["x"] += 1 - 2 * run["x"]
    run["c"] = [3, 2, 4]
    run.y[:, 1] = 0
    run.y[np.array([True, False, False]), 1] -= 1
    second = run.advance(2)
    gap = np.exp(-k) - [3, 2, 4]
    p.close(first["x"], 1 - np.exp(-k))
    p.close(run.y, np.transpose([[3, 2, 4] + gap * np.exp(-k), [2, 2, 4] + gap * (1 - np.exp(-k)) / k]))
    p.close(run.y.mean(axis=0), second.y.mean(axis=0))
    assert second.stats["stiff"].tolist() == [False, False, True] and (run.t == 2).all()
