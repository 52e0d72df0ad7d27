"""A Simulation's events, edits, noise, failures and errors."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import kerngen as kg
from tests.kernels import hazardous
from tests.support import ROOT

GROWTH = kg.Model({"x": "k*x", "clock": "1"}, initial={"x": "2*k", "clock": 0}, params={"k": -1.0})
WIENER = kg.Model({"x": 0}, initial={"x": 0}, noise={"x": 1})
DOSED = kg.Model(
    {"A": "r", "clock": "1"},
    initial={"A": 0, "clock": 0},
    params={"r": 0.0, "dose": 1.0, "period": 1.0, "on": 100.0, "level": 1e9, "alarm": 1e9},
    events=[
        kg.Event(at=0, every="period", set={"A": "A + dose"}, name="dose", log=4),
        kg.Event(at="on", set={"r": 1}, name="on"),
        kg.Event(when="clock >= alarm", set={"dose": "10*dose"}, name="alarm", log=1),
        kg.Event(when="A > level", terminal=2, name="full"),
    ],
)
CIRCLE = kg.Model({"x": "-x"}, algebraic={"z": "z**3 - c*x"}, initial={"x": 8, "z": 1}, params={"c": 1.0})
BALL = kg.Model(
    {"x": "v", "v": -2},
    initial={"x": 1, "v": 0},
    params={"e": 0.7},
    events=[kg.Event(when="x < 0", set={"v": "-e*v"}, name="bounce", log=2)],
)
each_kind_of_step = pytest.mark.parametrize("dt", [None, 0.125])


def counts(windows, event):
    return [int(window.events[event].count) for window in windows]


def test_noise_goes_on_from_window_to_window():
    run = kg.Solver(WIENER, dt=0.25).start(0, samples=4000, seed=1)
    for time in range(1, 101):
        run.advance(time)
    assert abs(run["x"].var() / 100 - 1) < 5 * np.sqrt(2 / 4000)
    np.testing.assert_array_equal(run["x"], kg.solve(WIENER, (0, 100), dt=0.25, samples=4000, seed=1)["x"])


@each_kind_of_step
def test_an_event_at_a_seam_fires_once(dt):
    run = kg.Solver(DOSED, dt=dt).start(0)
    assert run["A"] == 0
    windows = [run.advance(time) for time in range(1, 11)]
    assert run["A"] == 11 and counts(windows, "dose") == [2] + [1] * 9
    np.testing.assert_array_equal(windows[4].events["dose"].t, [5, np.nan, np.nan, np.nan])
    assert windows[4].events["dose"]["A"][0] == 5 and windows[4]["A"] == 6


@each_kind_of_step
def test_what_an_event_has_set_is_kept(dt):
    run = kg.Solver(DOSED, dt=dt).start(0, params={"dose": 0, "on": 0.5})
    first, second = run.advance(1), run.advance(2)
    np.testing.assert_allclose(run["A"], 1.5)
    assert (first.params["r"], second.params["r"], run["r"]) == (0, 1, 1)


@each_kind_of_step
def test_a_condition_that_an_edit_makes_true_does_not_fire(dt):
    solver = kg.Solver(DOSED, dt=dt, params={"alarm": 5})
    for name, value in [("clock", 7), ("clock", 5), ("alarm", 0.25)]:
        run = solver.start(0)
        run.advance(0.5)
        run[name] = value
        assert counts([run.advance(0.5), run.advance(9)], "alarm") == [0, 0]
    # Once it is false again, it can.
    run["alarm"] = 12
    np.testing.assert_allclose(run.advance(13).events["alarm"].t, 12)


@each_kind_of_step
def test_a_crossing_at_a_seam_survives_an_edit_to_something_else(dt):
    # Rounding decides on which side of each seam the clock gets there.
    seams = np.arange(1, 41) * (dt or 0.1)
    for shift in (-2, -1, 0, 1, 2):
        run = kg.Solver(DOSED, dt=dt).start(
            0, params={"alarm": seams + shift * np.spacing(seams), "period": 99}
        )
        first = run.advance(seams)
        run["A"] += 1
        np.testing.assert_array_equal(first.events["alarm"].count + run.advance(6).events["alarm"].count, 1)


def test_a_ball_that_is_a_rounding_below_the_floor_at_an_edit_still_bounces():
    solver = kg.Solver(BALL)
    heights = np.linspace(1, 1.1, 20)
    times = solver.solve((0, 3), initial={"x": heights}).events["bounce"].t[:, 1]
    seams = times + np.arange(-30, 31)[:, None] * np.spacing(times)
    for name in ("e", "v", "x"):
        run = solver.start(0, initial={"x": heights + 0 * seams})
        first = run.advance(seams)
        run[name] *= 1 + 1e-13
        np.testing.assert_array_equal(first.events["bounce"].count + run.advance(3).events["bounce"].count, 2)


def test_a_ball_that_is_thrown_down_as_it_bounces_bounces_again():
    seams = 1 + np.arange(-40, 41) * 2.0**-53
    run = kg.Solver(BALL).start(0, initial={"x": 1 + 0 * seams})
    run.advance(seams)
    run["v"] = -1
    np.testing.assert_allclose(run.advance(1.2)["x"], 0.7 * 0.2 - 0.2**2)


def test_a_condition_on_an_algebraic_state_fires_once_around_an_instant_or_an_edit():
    # The steps' z and the constraint's own differ by the error, and some of these times lie between their crossings.
    events = [kg.Event(when="z > 1", set={"u": "u + 1"}), kg.Event(at="c", set={"u": "u + 10"})]
    model = kg.Model(
        {"x": 1},
        algebraic={"z": "z**3 - x"},
        initial={"x": 0.2, "z": 0.6},
        params={"u": 0.0, "c": 9.0},
        observables={"total": "u"},
        events=events,
    )
    solver, times = kg.Solver(model, method="rosenbrock23", rtol=1e-3), np.linspace(0.795, 0.805, 4001)
    np.testing.assert_array_equal(solver.solve((0, 3), params={"c": times})["total"], 11)
    for edit in (0, 10):
        run = solver.start(0, params={"u": 0 * times})
        run.advance(times)
        run["u"] += edit
        np.testing.assert_array_equal(run.advance(3)["total"], 1 + edit)


@pytest.mark.parametrize("windows", [6, 40])
def test_edits_to_something_else_disturb_no_hazard(windows):
    # The tank runs dry and stays within its error of 0. The relay's slide begins at 0.25, which can be a seam.
    run = kg.Solver(hazardous(), method="tsit5").start(0)
    for time in np.linspace(0, 10, windows + 1):
        run.advance(time)
        run["a"] += 1e-14
    np.testing.assert_allclose(run.y, [np.sqrt(np.pi), 1, 10, 0, 0, 0.5, 0.5], atol=2e-5)


@each_kind_of_step
def test_times_and_periods_can_be_edited(dt):
    run = kg.Solver(DOSED, dt=dt).start(0)
    run.advance(2.5)
    run["period"], run["on"] = 4, 10
    window = run.advance(12)
    # As after an event that sets it, the firing that was next keeps its time.
    np.testing.assert_array_equal(window.events["dose"].t[:3], [3, 7, 11])
    np.testing.assert_allclose(run["A"], 3 + 3 + 2)
    run["on"] = 12
    assert counts([run.advance(13)], "on") == [0]


def test_lists_of_times_can_be_edited_in_any_order():
    times, amounts, k = sp.IndexedBase("times"), sp.IndexedBase("amounts"), sp.Symbol("k", integer=True)
    dose = kg.Event(at=times[k], set={"A": sp.Symbol("A") + amounts[k]})
    model = kg.Model({"A": 0}, initial={"A": 0}, params={times: None, amounts: None}, events=[dose])
    given = np.random.default_rng(0).permutation(100) + 0.5
    run = kg.Solver(model).start(0, initial={"A": [0, 0]}, params={times: given, amounts: given})
    before = [run.advance(time) for time in (10, 20, 30)][-1]
    np.testing.assert_array_equal(run["A"], 30**2 / 2)
    run["times"][1, given == 99.5] = 30.25
    run["amounts"][0] = 1
    run = run.take([1, 0])
    run.advance(40)
    np.testing.assert_array_equal(run["A"], [40**2 / 2 + 99.5, 30**2 / 2 + 10])
    np.testing.assert_array_equal(before.params["amounts"], [given, given])


@each_kind_of_step
def test_a_trajectory_that_has_ended_stays_ended(dt):
    run = kg.Solver(DOSED, dt=dt).start(0, params={"level": [1.5, 1e9]})
    run.advance(1.5)
    run["A"] = 0
    run.advance(3.5)
    run["A"] = 0
    later = run.advance(run.t + 2, saveat=2)
    assert run.status.tolist() == [kg.Status.TERMINATED, kg.Status.SUCCESS]
    assert run.t.tolist() == later.t_end.tolist() == [3, 5.5] and run["A"].tolist() == [2, 2]
    assert later.ended_by.tolist() == ["full", ""] and later.events["full"].count.tolist() == [0, 0]
    np.testing.assert_array_equal(later["A"], [[np.nan, np.nan], [0, 2]])


def test_a_failure_is_reported_once_and_spoils_no_other():
    run = kg.Solver(GROWTH).start(0, initial={"x": [1.0, 2.0, 3.0]})
    run.advance(1)
    run["x"][0] = np.nan
    with pytest.warns(kg.KerngenWarning, match="1 of 3 trajectories failed"):
        run.advance(2)
    run["x"][0] = 1
    run = pickle.loads(pickle.dumps(run.take([0, 0, 1, 2])))
    window = run.advance(3)
    assert window.ok.tolist() == [False, False, True, True] and run.t.tolist() == [1, 1, 3, 3]
    np.testing.assert_allclose(window["x"], np.exp(-3) * np.array([np.nan, np.nan, 2, 3]), rtol=1e-5)
    run["k"][3] = np.nan
    with pytest.warns(kg.KerngenWarning, match="1 of 4 trajectories failed"):
        run.advance(4)


def test_a_window_that_raises_is_not_taken():
    run = kg.Solver(GROWTH, on_failure="raise", max_steps=20).start(0, params={"k": 1})
    with pytest.raises(kg.SolveError):
        run.advance(100)
    assert run.t == 0 and run.status == kg.Status.SUCCESS
    # The limit holds for each window.
    for time in range(1, 101):
        run.advance(time)
    np.testing.assert_allclose(run["x"], 2 * np.exp(100), rtol=1e-3)


def test_edits_reach_the_next_window_and_no_earlier_one():
    run = kg.Solver(GROWTH, rtol=1e-10).start(0, params={"k": [-1.0, -2.0]})
    held = run.y
    np.testing.assert_array_equal(held, [[-2, 0], [-4, 0]])
    first = run.advance(1)
    held[:, 0] = 1
    run["k"] *= -1
    second = run.advance(2, saveat=3)
    np.testing.assert_allclose(first["x"], [-2 / np.e, -4 / np.e**2])
    np.testing.assert_allclose(second["x"], np.exp(np.outer([1, 2], [0, 0.5, 1])))
    np.testing.assert_array_equal(held, second.y[:, -1])
    assert first.params["k"].tolist() == [-1, -2] and second.t.tolist() == [1, 1.5, 2]
    assert second.to_xarray()["x"].dims == ("k", "t")


def test_a_data_frame_is_assigned_by_its_columns_names():
    run = kg.Solver(GROWTH).start(0, params={"k": [1, 2]})
    run.y = pd.DataFrame({"clock": [1, 2], "x": [3, 4]})
    with pytest.raises(kg.InputError, match="one column for each of x, clock"):
        run.y = pd.DataFrame({"k": [0, 0], "x": [0, 0]})
    assert run.y.tolist() == [[3, 1], [4, 2]]


def test_an_edit_to_a_tiny_size_is_followed_to_rtol():
    run = kg.Solver(GROWTH).start(0, params={"k": 1})
    run.advance(1)
    run["x"] = 1e-20
    np.testing.assert_allclose(run.advance(11)["x"], 1e-20 * np.exp(10), rtol=1e-4)


def test_the_step_size_is_kept():
    run = kg.Solver(GROWTH).start(0)
    steps = [int(run.advance(time).stats["accepted"]) for time in np.arange(0, 2.01, 0.05)]
    assert steps[0] == 0 and steps[2:] == [1] * 39


def test_the_step_size_is_kept_after_an_onset_and_guessed_anew_after_a_dose_at_a_seam():
    rhs = {"x": "Piecewise(((t - 0.5)**-0.4, t > 0.5), (0, True))", "y": "exp(since - t)"}
    dose = kg.Event(at=6, every=0.125, set={"since": "t"})
    model = kg.Model(rhs, initial={"x": 0, "y": 0}, params={"since": 0.0}, events=[dose])
    run = kg.Solver(model).start(0)
    steps = [int(run.advance(time).stats["accepted"]) for time in np.arange(4, 8.1, 0.125)]
    assert steps[1:17] == [1] * 16 and max(steps[17:]) <= 2
    np.testing.assert_allclose(run.y, [7.5**0.6 / 0.6, 1 - np.exp(-6) + 16 * (1 - np.exp(-0.125))], rtol=1e-5)


@pytest.mark.parametrize("dt", [None, 0.01])
def test_constraints_are_solved_again(dt):
    run = kg.Solver(CIRCLE, dt=dt).start(0)
    np.testing.assert_allclose(run["z"], 2)
    run.advance(1)
    run["x"], run["c"] = 9, 3
    np.testing.assert_allclose(run.y, [9, 3])
    run["c"] = 1 / 9
    np.testing.assert_allclose(run.advance(4, saveat=2)["z"], [1, 1 / np.e], rtol=1e-6)


def test_arrays_of_states_go_by_name():
    u, v = sp.IndexedBase("u"), sp.IndexedBase("v")
    order = [u[0], v[0], u[1], v[2], u[2], v[1]]
    run = kg.Solver(kg.Model(dict.fromkeys(order, 1))).start(0, initial={"u": np.zeros((2, 3)), "v": 0})
    run["u"] += [1, 2, 3]
    run["v"] = run["v"] + [4, 5, 6]
    run[u[1]][0] = 7
    np.testing.assert_allclose(run.advance(1).y - 1, [[1, 4, 7, 6, 3, 5], [1, 4, 2, 6, 3, 5]])
    with pytest.raises(ValueError, match="read-only"):
        run["v"][0] = 0


def test_a_trajectory_that_proves_stiff_carries_on_with_the_stiff_method():
    model = kg.Model({"x": "-k*(x - cos(t)) - sin(t)"}, initial={"x": 1}, params={"k": 1.0})
    run = kg.Solver(model).start(0, params={"k": [1, 1e4, 1e7]})
    # No window of the middle one is long enough for a solve to call it stiff.
    windows = [run.advance(time) for time in np.arange(1, 101) * 0.05]
    np.testing.assert_allclose(run["x"], np.cos(5), rtol=1e-5)
    assert windows[-1].stats["stiff"].tolist() == [False, True, True]
    assert sum(window.stats["accepted"] + window.stats["rejected"] for window in windows[20:]).max() < 240
    run = pickle.loads(pickle.dumps(run)).take([2, 0])
    run["x"] += 1
    window = run.advance(6)
    np.testing.assert_allclose(window["x"], np.cos(6) + np.array([0, 1 / np.e]), rtol=1e-5)
    assert window.stats["stiff"].tolist() == [True, False]


def test_copies_get_their_own_noise():
    run = kg.Solver(WIENER, dt=0.5).start(0, samples=2, seed=3)
    run.advance(0.5)
    start = run["x"][0].copy()
    once = run.take(np.zeros(2, int))
    copies = once.take(np.arange(4000) % 2)
    other = run.take(np.ones(4000, int))
    moves = copies.advance(1.5)["x"] - start
    assert len(np.unique(moves)) == 4000 and abs(moves.var() - 1) < 5 * np.sqrt(2 / 4000)
    assert abs(np.corrcoef(moves, other.advance(1.5)["x"])[0, 1]) < 5 / np.sqrt(4000)
    # The first keeps the path that it was on, and the Simulation that they came from is as it was.
    assert run.t.tolist() == [0.5, 0.5] and run.advance(1.5)["x"][0] == copies["x"][0]


def test_seeds_go_with_their_trajectories():
    run = kg.Solver(WIENER, dt=0.5).start(0, seed=[7, 8, 9])
    assert run.take([2, 0]).advance(1).seed.tolist() == [9, 7]


def test_take_follows_numpy():
    sizes = np.arange(6.0).reshape(2, 3)
    run = kg.Solver(GROWTH).start(sizes[0], initial={"x": sizes}, params={"k": [[0], [1]]})
    for indices, axis in [([2, 2, 0], -1), (1, 0), ([[0, 1], [1, -1]], 0), ([5, 1], None), ([], 1)]:
        part = run.take(indices, axis)
        expected = np.take(sizes * np.exp([[0], [1]] * (3 - sizes[0])), np.array(indices, int), axis)
        assert part.shape == expected.shape
        np.testing.assert_allclose(part.advance(3)["x"], expected, rtol=1e-5)
    assert kg.Solver(GROWTH).start(0).take([0, 0, 0]).y.shape == (3, 2)


def test_each_trajectory_can_have_its_own_seams():
    run = kg.Solver(GROWTH).start([0, 1])
    window = run.advance([2, 1.5], saveat=3)
    np.testing.assert_allclose(window["clock"], [[0, 1, 2], [0, 0.25, 0.5]], atol=1e-12)
    np.testing.assert_array_equal(window.t, [[0, 1, 2], [1, 1.25, 1.5]])
    np.testing.assert_allclose(run.advance(3, saveat=[[2.5], [2]])["clock"], [[2.5], [1]])


def test_seams_that_are_added_up_stay_on_the_grid():
    solver, time = kg.Solver(WIENER, dt=0.1, seed=1), 0.0
    run = solver.start(0)
    for _ in range(5000):
        time += 0.1
        window = run.advance(time, saveat=[time])
    assert time != 500 and run.t == time and window["x"] == solver.solve((0, 500))["x"]


def test_a_seam_off_the_grid_splits_a_step_of_an_equation_without_noise():
    run = kg.Solver(GROWTH, method="rk4", dt=0.01).start(0)
    steps = [int(run.advance(time).stats["accepted"]) for time in (0.123, 0.124, 1)]
    assert steps == [13, 1, 88]
    np.testing.assert_allclose(run["x"], -2 / np.e, rtol=1e-9)


def test_derivatives_are_by_the_start_and_take_an_edit_for_a_constant():
    run = kg.Solver(GROWTH, rtol=1e-10, sensitivities=["k", "x"]).start(0, initial={"x": 3})
    run.advance(1)
    run["x"] += 5
    np.testing.assert_allclose(run.advance(2).grad("x"), [6 / np.e**2 + 5 / np.e, 1 / np.e**2])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda run: run.advance(0.5), "only moves forward, and is at t=1"),
        (lambda run: run.advance([2, 0.5]), "cannot advance to 0.5"),
        (lambda run: run.advance(np.nan), "finite time"),
        (lambda run: run.advance([2, np.inf]), "finite time"),
        (lambda run: run.advance("soon"), "t1 must hold real numbers"),
        (lambda run: run.advance([2, 3, 4]), r"t1 has shape \(3,\)"),
        (lambda run: run.advance(1.3), "1.3 lies between 1.25 and 1.5"),
        (lambda run: run.advance([2, 1.3]), "1.3 lies between"),
        (lambda run: run.advance(1e12), "more than 2,146,435,072 steps"),
        (lambda run: run.advance(2, saveat=[0.5]), "outside the span"),
        (lambda run: run.advance(2, saveat=np.full((3, 1), 2)), "saveat, without its last axis, has shape"),
        (lambda run: run.__setitem__("x", [1, 2, 3]), r"run\['x'\] has shape \(2,\)"),
        (lambda run: run.__setitem__("x", [[1], [2]]), "cannot take values of shape"),
        (lambda run: run.__setitem__("x", 1j), "real numbers"),
        (lambda run: run.__setitem__("X", 1), "Did you mean 'x'"),
        (lambda run: setattr(run, "y", [1, 2]), r"run.y has shape \(2, 1\)"),
        (lambda run: run.take([2]), "out of bounds"),
        (lambda run: run.take(np.array([2**64 - 1], np.uint64)), "out of bounds"),
        (lambda run: run.take([0], axis=1), "Cannot take"),
        (lambda run: run.take([True, False]), "flatnonzero"),
        (lambda run: run.take([0.5]), "whole numbers"),
    ],
)
def test_bad_input_leaves_it_as_it_was(act, message):
    solver = kg.Solver(WIENER, dt=0.25, samples=2, seed=1)
    run = solver.start(0)
    run.advance(1)
    with pytest.raises(kg.InputError, match=message):
        act(run)
    np.testing.assert_array_equal(run.advance(2)["x"], solver.solve((0, 2))["x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"saveat": 3}, "Pass saveat to each advance"),
        ({"out": "run.zarr"}, "takes no out"),
        ({"reduce": "moments"}, "takes no reduce"),
        ({"t0": np.nan}, "finite time"),
        ({"t0": [0, 1], "params": {"k": [1, 2, 3]}}, r"broadcast: t0 \(2,\), k \(3,\)"),
    ],
)
def test_options_that_suit_no_window_are_refused(options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.Solver(GROWTH).start(**{"t0": 0} | options)


def test_ctrl_c_leaves_it_as_it_was():
    run = kg.Solver(WIENER, dt=0.25).start(0, samples=1000, seed=1)
    run.advance(1)
    twin = copy.copy(run)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run.advance(1e8)
    assert (run.t == 1).all()
    np.testing.assert_array_equal(run.advance(2)["x"], twin.advance(2)["x"])


def test_reprs_say_where_it_stands():
    solver = kg.Solver(DOSED, dt=0.125, params={"level": np.array([[0.5], [9]])}, target="cpu")
    run = solver.start(0, params={"dose": [1, 1, 0]})
    run.advance(1.5)
    assert repr(solver) == "<Solver of 'model': params={level}, dt=0.125, target='cpu'>"
    assert (
        repr(run)
        == "<Simulation of 'model' at t=1.5: 6 trajectories in shape (2, 3); states A, clock (tsit5, float64, cpu)>"
    )


def test_a_pickle_gives_the_same_bits_in_another_process():
    run = kg.Solver(DOSED, params={"on": 0.25, "dose": 1e-20}).start(0)
    run.advance(0.5)
    script = "import pickle, sys; run = pickle.load(sys.stdin.buffer); "
    script += "print(run._kept.rows('touched'), run.advance(3).y.tolist())"
    child = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(run), capture_output=True, check=True
    )
    assert child.stdout.decode().strip() == f"[[0.]] {run.advance(3).y.tolist()}"


def test_a_stored_simulation_carries_on():
    # DOSED with dose=[1, 2] and on=0.5, pickled at t=2.5.
    run = pickle.loads((ROOT / "tests" / "stored" / "simulation1.pickle").read_bytes())
    np.testing.assert_allclose(run.advance(4.5)["A"], [5 + 4, 10 + 4])
