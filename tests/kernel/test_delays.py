"""Delay equations with every other feature. The references are closed forms, and SciPy by the method of steps."""

import bisect
import math
import pickle

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import kerngen as kg
from kerngen.run import rings
from tests.conformance.test_delays import DECAY, decay

t, x, y, z, a, tau, when = sp.symbols("t x y z a tau when")
TIGHT = {"rtol": 1e-9, "atol": 1e-12}


def by_steps(slope, history, end, stretch):
    """`slope(t, y, past)` may look back `stretch` or more."""
    starts, pieces, state = [], [], np.atleast_1d(history(0))

    def past(time):
        return (
            np.atleast_1d(history(time)) if time <= 0 else pieces[bisect.bisect_left(starts, time) - 1](time)
        )

    for start in np.arange(0, end, stretch):
        span = start, min(start + stretch, end)
        sol = solve_ivp(slope, span, state, "DOP853", args=(past,), rtol=1e-12, atol=1e-14, dense_output=True)
        starts.append(start)
        pieces.append(sol.sol)
        state = sol.y[:, -1]
    return state


@pytest.mark.parametrize("method", ["vern7", "vern9", "rosenbrock23", "rodas4", "kvaerno3", "kvaerno5"])
def test_every_method(method):
    lags = [1, 0.3, 1 / 64]
    sol = kg.solve(DECAY, (0, 5), params={tau: lags}, method=method, rtol=1e-8, atol=1e-10)
    assert_allclose(
        sol["y"], [decay(5, lag) for lag in lags], atol=3e-6 if method == "rosenbrock23" else 2e-7
    )


@pytest.mark.parametrize("lag", [0.73, 1 / 128])
def test_fixed_steps_keep_their_order(lag):
    ends = [kg.solve(DECAY, (0, 3), params={tau: lag}, method="rk4", dt=dt)["y"] for dt in (0.2, 0.05)]
    coarse, fine = np.abs(np.array(ends) - decay(3, lag))
    assert coarse < 1e-4
    assert fine < coarse / 50


def test_a_delay_that_vanishes_on_the_way():
    """Neves (1975)."""
    model = kg.Model({x: 1 - kg.delay(x, t - sp.exp(1 - 1 / t))}, history={x: sp.log(t)})
    assert_allclose(kg.solve(model, (0.1, 10), **TIGHT)["x"], math.log(10), rtol=1e-8)


def test_a_stiff_equation():
    rate = -2 - sp.exp(3 * sp.pi)
    slope = rate * y + kg.delay(y, 3 * sp.pi / 2) - rate * sp.sin(t)
    sol = kg.solve(kg.Model({y: slope}, history={y: sp.exp(-2 * t) + sp.sin(t)}), (0, 13), rtol=1e-8)
    assert sol.stats["stiff"]
    assert_allclose(sol["y"], math.exp(-26) + math.sin(13), rtol=1e-7)


def test_a_delay_that_follows_the_state():
    """Neves and Feldstein (1984): y' = y y(ln y) / t, with breakpoints at e and e^2."""
    model = kg.Model({y: y * kg.delay(y, t - sp.log(y)) / t}, history={y: 1})
    sol = kg.solve(model, (1, 10), saveat=[2, 5, 10], **TIGHT)
    assert_allclose(sol["y"], [2, math.exp(5 / math.e), (math.e / (3 - math.log(10))) ** math.e], rtol=1e-7)


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_a_delay_that_reads_back_and_forth_across_a_jump(method):
    model = kg.Model({x: -x, y: kg.delay(x, 2 + 1.5 * sp.sin(3 * t))}, history={x: 0}, initial={x: 1, y: 0})
    times = np.linspace(0, 6, 6_000_001)
    read = times - 2 - 1.5 * np.sin(3 * times)
    expected = np.trapezoid(np.exp(-read) * (read > 0), times)
    assert_allclose(kg.solve(model, (0, 6), method=method, **TIGHT)["y"], expected, atol=2e-6)


def test_several_delays_of_formulas_and_of_delays():
    slopes = {x: -kg.delay(x * y + t, 0.7) + y, y: -kg.delay(kg.delay(sp.sin(x), 0.5) + y, 0.9)}
    model = kg.Model(slopes, history={x: sp.cos(t), y: 1 + t})

    def slope(time, state, past):
        return [
            -past(time - 0.7).prod() - time + 0.7 + state[1],
            -np.sin(past(time - 1.4)[0]) - past(time - 0.9)[1],
        ]

    expected = by_steps(slope, lambda time: [np.cos(time), 1 + time], 4, 0.1)
    assert_allclose(kg.solve(model, (0, 4), **TIGHT).y, expected, rtol=1e-7)


def test_a_network_with_a_delay_for_each_link():
    i, j, (u, links, lags) = sp.Idx("i", 3), sp.Idx("j", 3), map(sp.IndexedBase, ("u", "L", "lags"))
    random = np.random.default_rng(0)
    weights, lengths = random.normal(size=(3, 3)), random.integers(2, 9, (3, 3)) / 8
    slope = sp.Sum(links[i, j] * sp.sin(kg.delay(u[j], lags[i, j]) - u[i]), j)
    model = kg.Model({u[i]: slope}, history={u[i]: i + t}, params={links: weights, lags: lengths})

    def slopes(time, state, past):
        seen = np.array([[past(time - lengths[m, n])[n] for n in range(3)] for m in range(3)])
        return (weights * np.sin(seen - state[:, None])).sum(1)

    assert_allclose(
        kg.solve(model, (0, 3), **TIGHT).y, by_steps(slopes, lambda s: np.arange(3) + s, 3, 1 / 8), rtol=1e-7
    )


def test_a_ring_of_many_states():
    i, j, u = sp.Idx("i", 300), sp.Idx("j", 300), sp.IndexedBase("u")
    slope = -kg.delay(u[(i + 1) % 300], 1) + sp.Sum(kg.delay(u[j], 1), j) / 600
    sol = kg.solve(kg.Model({u[i]: slope}, history={u[i]: sp.cos(i)}), (0, 3), **TIGHT)
    slopes = lambda time, _, past: past(time - 1).mean() / 2 - np.roll(past(time - 1), -1)  # noqa: E731
    assert_allclose(sol.y, by_steps(slopes, lambda _: np.cos(np.arange(300)), 3, 1), atol=1e-8)


def test_a_short_pulse_in_the_past_is_not_stepped_over():
    pulse = 100 * sp.exp(-((100 * (t - 1)) ** 2))
    model = kg.Model({x: pulse - 50 * x, y: kg.delay(x, tau)}, initial={x: 0, y: 0}, params={tau: 1})
    sol = kg.solve(model, (0, 200), params={tau: np.linspace(1, 150, 40)})
    assert_allclose(sol["y"], math.sqrt(math.pi) / 50, rtol=1e-4)


def test_a_short_pulse_in_the_history_is_not_stepped_over():
    history = {x: sp.Piecewise((100, abs(t + 20) < 0.005), (0, True)), z: sp.exp(-((100 * (t + 7)) ** 2))}
    model = kg.Model({x: 0, z: 0, y: kg.delay(x + z, 50)}, history=history, initial={y: 0})
    assert_allclose(kg.solve(model, (0, 100))["y"], 1 + math.sqrt(math.pi) / 100, rtol=1e-5)


def test_a_population_that_all_but_dies_out():
    """Hutchinson's equation, whose logarithm is tame."""
    sol = kg.solve(kg.Model({x: 3.5 * x * (1 - kg.delay(x, 1))}, history={x: 0.1}), (0, 12), rtol=1e-9)
    expected = by_steps(
        lambda time, _, past: 3.5 * (1 - np.exp(past(time - 1))), lambda _: math.log(0.1), 12, 1
    )
    assert_allclose(np.log(sol["x"]), expected[0], atol=1e-4)


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_gradients_through_jumps(method):
    dose = kg.Event(at=when, set={x: x + 20})
    params = {a: 2, tau: 3, when: 6}
    model = kg.Model(
        {x: -a * x, y: kg.delay(x, tau)}, history={x: 0}, initial={x: 10, y: 0}, params=params, events=[dose]
    )
    exact = (x * (1 - sp.exp(-a * (10 - tau))) + 20 * (1 - sp.exp(-a * (10 - tau - when)))) / a
    sol = kg.solve(model, (0, 10), sensitivities=[a, tau, when, x], method=method, **TIGHT)
    assert_allclose(
        sol.grad("y"), [float(exact.diff(by).subs(params | {x: 10})) for by in (a, tau, when, x)], rtol=1e-7
    )


def test_gradients_by_the_history_and_through_a_delay_that_follows_the_state():
    model = kg.Model(
        {y: -kg.delay(y, tau + y**2 / 4)},
        history={y: a * sp.cos(t)},
        initial={y: 0.5},
        params={a: 1, tau: 0.6},
    )
    found = kg.solve(model, (0, 3), sensitivities=[a, tau], **TIGHT).grad("y")
    nudged = {a: 1 + 1e-4 * np.array([1, -1, 0, 0]), tau: 0.6 + 1e-4 * np.array([0, 0, 1, -1])}
    ends = kg.solve(model, (0, 3), params=nudged, rtol=1e-12, atol=1e-14)["y"]
    assert_allclose(found, (ends[::2] - ends[1::2]) / 2e-4, rtol=1e-5)


def test_events_observables_summaries_and_losses_read_the_past():
    echo = kg.delay(y, 1)
    events = [kg.Event(echo < 0.25, set={z: kg.delay(y, 0.5)}, name="seen", log=1)]
    model = DECAY.extend(rhs={z: 0}, initial={z: 0}, observables={"echo": echo}, events=events)
    options = {"saveat": [0.5, 1.5, 3], "summaries": {"area": kg.summary.integral("echo")}, "loss": "echo**2"}
    sol = kg.solve(model, (0, 3), **options, **TIGHT)
    assert_allclose(sol["echo"], [1, 0.5, -0.5])
    assert_allclose([sol.events["seen"].t[0], sol["z"][-1]], [1.75, decay(1.25, 1)])
    assert_allclose([sol["area"], sol.loss], [1 - decay(3, 1), 1.5])


def test_doses_that_follow_the_past():
    k, times = sp.Symbol("k"), sp.IndexedBase("times")
    dose = kg.Event(at=times[k], set={z: z + (k + 1) * kg.delay(y, 0.25)})
    model = DECAY.extend(rhs={z: 0}, initial={z: 0}, params={times: [1, 2.5]}, events=[dose])
    assert_allclose(kg.solve(model, (0, 3), **TIGHT)["z"], decay(0.75, 1) + 2 * decay(2.25, 1))


def test_an_event_that_changes_the_delay():
    events = [kg.Event(at=3, set={tau: 2.5}), kg.Event(at=4, set={tau: 0.5})]
    model = kg.Model({x: 1, y: kg.delay(x, tau)}, initial={x: 0, y: 0}, params={tau: 1}, events=events)
    assert_allclose(kg.solve(model, (0, 5), **TIGHT)["y"], 2 + 1 + 4)


def test_a_constraint_with_a_delay():
    model = kg.Model({y: -z}, algebraic={z: z**3 + z - kg.delay(y**3 + y, 1)}, history={y: 1}, initial={z: 0})
    assert_allclose(kg.solve(model, (0, 5), **TIGHT)["y"], 19 / 120, rtol=1e-7)


def test_complex_states():
    """exp(i t) solves z' = -z(t - pi / 2)."""
    model = kg.Model({z: -kg.delay(z, sp.pi / 2)}, history={z: sp.exp(sp.I * t)}, complex=[z])
    assert_allclose(kg.solve(model, (0, 9), **TIGHT)["z"], np.exp(9j), rtol=1e-7)


def test_noise():
    """Linear feedback has a stationary variance in closed form (Küchler and Mensch, 1992)."""
    model = DECAY.extend(noise={y: 0.5})
    sol = kg.solve(model, (0, 25), params={tau: [0.803, 0.004]}, dt=0.01, samples=4000, seed=1)
    lags = np.array([0.803, 0.004])
    assert_allclose(sol["y"].var(-1), 0.125 * (1 + np.sin(lags)) / np.cos(lags), rtol=0.08)


def test_noise_whose_strength_is_delayed():
    """The mean square m of dy = y(t - 1) dW obeys m' = m(t - 1)."""
    model = kg.Model({y: 0}, noise={y: kg.delay(y, 1)}, history={y: 1})
    sol = kg.solve(model, (0, 2), dt=0.01, samples=40_000, seed=1)
    assert_allclose(np.mean(sol["y"] ** 2), 3.5, rtol=0.05)


def test_a_sample_that_is_held_from_a_jump():
    """It is the value after the jump, whichever way the times round."""
    count = kg.Event(at=a, every=a, set={x: x + 1})
    rhs = {x: 0, y: kg.delay(x, sp.Mod(t, a)), z: kg.delay(x, t)}
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0}, history={x: 7}, params={a: 1}, events=[count])
    periods = np.array([0.1, 0.3, 0.7, 1, 1 / 3])
    sol = kg.solve(model, (0, 10 * periods), params={a: periods})
    assert_allclose([sol["y"], sol["z"]], [55 * periods, 10 * periods], rtol=1e-12)


@pytest.mark.parametrize("length", [tau, tau * (0.5 + x)])
def test_gradients_by_a_delay_of_zero(length):
    """Events and observables get the slope of its state. A jump of that state ends the trajectory."""
    events = [kg.Event(when=kg.delay(x, length) < 0.5, set={z: t}), kg.Event(at=2, set={x: x + a})]
    model = kg.Model(
        {x: -x, z: 0},
        initial={x: 1, z: 0},
        history={x: y},
        params={tau: 0, a: 0, y: 1},
        observables={"late": kg.delay(x, length)},
        events=events,
    )
    with pytest.warns(kg.KerngenWarning, match="BAD_DELAY"):
        sol = kg.solve(model, (0, 3), params={a: [0, 0.1, 0], y: [1, 1, 2]}, sensitivities=[tau], **TIGHT)
    assert sol.status.tolist() == [kg.Status.SUCCESS, kg.Status.BAD_DELAY, kg.Status.BAD_DELAY]
    late = float((x * length / tau).subs(x, math.exp(-3)))
    assert_allclose([sol.grad("z", tau)[0], sol.grad("late", tau)[0]], [1, late], rtol=1e-7)


def test_what_has_no_past_is_refused():
    model = kg.Model(
        {y: kg.delay(y, 1)}, history={y: a}, params={a: 1}, events=[kg.Event(at=0.5, set={a: 3})]
    )
    with pytest.raises(kg.ModelError, match="A history reads the parameter 'a', which an event sets"):
        kg.solve(model, (0, 1))
    for loss in (kg.delay(kg.previous(y), tau) - z, "delay(y - z, tau)", "previous(delay(y * z, tau))"):
        with pytest.raises(kg.InputError, match="a delay of data or of previous"):
            kg.solve(DECAY, (0, 2), saveat=[1, 2], loss=loss, data={"z": [1, 2]})


def test_a_python_function():
    def slopes(t, y, lags, links):
        return -links @ kg.delay(y, lags) if t < 9 else -kg.delay(y, 1)

    lags = np.linspace(0.5, 2, 4)
    model = kg.Model.from_function(slopes, np.ones(4), {"lags": lags, "links": np.eye(4)})
    assert_allclose(kg.solve(model, (0, 3), **TIGHT)["y"], [decay(3, lag) for lag in lags], atol=1e-8)


def test_a_delayed_velocity_has_the_slope_of_the_history():
    f = sp.Function("f")(t)
    equation = f.diff(t, 2) + kg.delay(f.diff(t), sp.pi / 2)
    model = kg.Model.from_equations([equation], history={f: sp.sin(t)})
    assert_allclose(kg.solve(model, (0, 5), **TIGHT)["f"], math.sin(5), rtol=1e-7)
    with pytest.raises(kg.ModelError, match="Give it a history of its own"):
        kg.Model.from_equations([equation], history={f: kg.Table([-2, 0], [0, 1])(t)})


def test_a_state_starts_from_a_new_history():
    jumping = DECAY.extend(initial={y: 5})
    ends = [kg.solve(model.extend(history={y: 2}), (0, 0.5))["y"] for model in (DECAY, jumping)]
    assert_allclose(ends, [1, 4], rtol=1e-12)


def test_a_delay_that_grows_from_zero_faster_than_the_time():
    length = sp.Max(0, sp.Min(8, 100 * (t - 9)))
    model = kg.Model({x: sp.cos(t), y: kg.delay(x, length)}, initial={x: 0, y: 0})
    exact = 1 - math.cos(9) + (math.cos(1.08) - math.cos(9)) / 99 + math.cos(1.08) - math.cos(2)
    assert_allclose(kg.solve(model, (0, 10), **TIGHT)["y"], exact, rtol=1e-7)


def test_a_delay_that_reaches_past_the_ring_within_a_step():
    late = kg.delay(x, 0.01 + 8 * sp.exp(-(((t - 9.513) / 0.002) ** 2)))
    model = kg.Model({x: sp.cos(t)}, initial={x: 0}, observables={"late": late})
    sol = kg.solve(model, (0, 10), saveat=[9.513], method="rk4", dt=0.05)
    assert_allclose(sol["late"], math.sin(1.503), rtol=1e-6)


def test_a_delay_that_jumps_back_as_it_meets_a_breakpoint():
    length = kg.Table([0, 0.5], [0.5, 1.5], method="previous")(t)
    model = kg.Model({x: 1, y: kg.delay(x, length)}, initial={x: 0, y: 0}, history={x: -3})
    assert_allclose(kg.solve(model, (0, 2))["y"], -3 * 1.5 + 0.5**2 / 2, rtol=1e-9)


def test_text_and_pickles():
    model = pickle.loads(pickle.dumps(kg.Model({"y": "-delay(y, 1)"}, history={"y": "1"})))
    assert_allclose(kg.solve(model, (0, 5), **TIGHT)["y"], 19 / 120, rtol=1e-8)


def test_spans_that_start_at_different_times():
    starts = np.array([-3, 0, 1000.1])
    assert_allclose(kg.solve(DECAY, (starts, starts + 5), **TIGHT)["y"], 19 / 120, rtol=1e-8)


def test_a_history_that_outgrows_the_memory_has_a_status(monkeypatch):
    monkeypatch.setattr(rings, "MOST_PIECES", 64)
    model = kg.Model({x: 31 * sp.cos(31 * t), y: kg.delay(x, tau)}, initial={x: 0, y: 0}, params={tau: 1})
    with pytest.warns(kg.KerngenWarning, match="history"):
        sol = kg.solve(model, (0, 30), params={tau: [0.1, 20]})
    assert sol.status.tolist() == [kg.Status.SUCCESS, kg.Status.HISTORY_FULL]
    assert np.isnan(sol["y"][1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kg.Model({y: kg.delay(y, -1)}), "has the delay -1"),
        (lambda: kg.Model({y: -y}, history={x: 1}), "history"),
        (lambda: kg.Model({y: -y, x: 0}, history={y: x}), "history of 'y'"),
        (lambda: kg.Model({y: -y}, initial={y: kg.delay(t, 1)}), "cannot have a delay"),
        (lambda: kg.solve(DECAY, (1, 0)), "backward"),
        (lambda: kg.solve(DECAY, (0, 1), method="bdf"), "bdf cannot"),
        (lambda: kg.solve(DECAY, (0, 1), loss="delay(y, 2)", saveat=2), "delay that the model lacks"),
        (
            lambda: kg.solve(DECAY, (0, 1), loss="y", sensitivities=[tau], differentiation="reverse"),
            "Reverse mode",
        ),
        (lambda: kg.Solver(DECAY).start(0).advance(1), "A Simulation"),
        (lambda: kg.generate(DECAY, "ipu"), "delays"),
        (lambda: kg.elementwise([y], kg.delay(y, 1))(1.0), "delay"),
        (
            lambda: kg.solve(
                kg.Model(
                    {y: kg.delay(a, 1)}, initial={y: 0}, params={a: 1}, events=[kg.Event(at=1, set={a: 2})]
                ),
                (0, 3),
            ),
            "Make it a state",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(kg.KerngenError, match=message):
        call()


def test_a_solver_refuses_a_backward_span_in_a_later_call():
    solver = kg.Solver(DECAY)
    solver.solve((0, [1, 2]))
    with pytest.raises(kg.InputError, match="backward"):
        solver.solve((0, [1, -2]))
