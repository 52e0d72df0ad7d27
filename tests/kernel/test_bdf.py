"""Backward differentiation formulas, and the choice between them and Rosenbrock's method."""

import warnings

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import quad, solve_ivp

import kerngen as kg
from kerngen.kernel.families.catalogue import method_named
from kerngen.run import stiff
from tests import large, problems, vendored
from tests.kernel.test_methods import SMOOTH, smooth

t, x, y, z, a, b = sp.symbols("t x y z a b")
DOSED = kg.Model(
    {x: -a * x, y: a * x - b * y},
    initial={x: 1, y: 0},
    params={a: 1e5, b: 0.5},
    events=[kg.Event(at=1, set={x: x + 2}), kg.Event(when=(y < 0.3) & (t > 1.5), terminal=True)],
)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
def test_the_error_falls_with_the_highest_order_allowed(order, monkeypatch):
    monkeypatch.setattr(method_named("bdf"), "order", order)
    model, start = kg.Model(SMOOTH.rhs), dict(zip("uv", smooth(0.0), strict=True))
    steps, errors = [], []
    for tolerance in 10 ** -np.linspace(order + 3, order + 5, 5):
        sol = kg.solve(model, (0, 2), initial=start, method="bdf", rtol=tolerance, atol=tolerance, saveat=301)
        steps.append(sol.stats["accepted"])
        errors.append(np.abs(sol.y - smooth(sol.t)).max())
    # The first steps of low order hardly grow in number, which steepens the line a little.
    assert order - 0.2 < -np.polyfit(np.log(steps), np.log(errors), 1)[0] < 1.25 * order + 0.1


@pytest.mark.parametrize("name", [name for name in problems.NAMES if problems.problem(name)["stiff"]])
def test_published_stiff_problems(name):
    problem = problems.problem(name)
    reference = np.array([problem["reference"][state] for state in problem["initial"]])
    atol = dict(zip(problem["initial"], 1e-10 * np.abs(reference), strict=True))
    sol = kg.solve(problems.model(name), problem["t_span"], method="bdf", rtol=1e-10, atol=atol)
    np.testing.assert_allclose(sol.y, reference, rtol=1e-7)


def test_gradients_through_a_dose_and_a_terminal_event():
    sol = kg.solve(DOSED, (0, 9), method="bdf", rtol=1e-9, atol=1e-12, sensitivities=[b])
    end = sp.log(1e5 / (1e5 - b) * (1 + 2 * sp.exp(b)) / 0.3) / b
    np.testing.assert_allclose(sol.t_end, float(end.subs(b, 0.5)), rtol=1e-7)
    np.testing.assert_allclose(sol.grad("t_end", b), float(end.diff(b).subs(b, 0.5)), rtol=1e-6)


def test_backward_in_time():
    sol = kg.solve(SMOOTH, (2, 0), initial=dict(zip("uv", smooth(2.0), strict=True)), method="bdf", saveat=9)
    np.testing.assert_allclose(sol.y, smooth(sol.t), rtol=2e-5)


def test_a_fast_exchange_that_stops_is_not_damped_by_old_factors():
    """Until t = 1 it holds y to x, and then y follows its own slow drift."""
    rate = a / (1 + sp.exp(200 * (t - 1)))
    model = kg.Model(
        {x: rate * (y - x), y: rate * (x - y) + b * t**2}, initial={x: 1, y: 1}, params={a: 1, b: 1}
    )
    for fast, drift in [(1e4, 1e-3), (1e9, 1e-3), (1e9, 1.0)]:

        def slopes(time, state, fast=fast, drift=drift):
            flow = fast / (1 + np.exp(200 * (time - 1))) * (state[1] - state[0])
            return flow, drift * time**2 - flow

        expected = solve_ivp(slopes, (0, 3), [1, 1], "Radau", rtol=1e-10, atol=1e-12, max_step=0.01).y[:, -1]
        sol = kg.solve(model, (0, 3), params={a: fast, b: drift}, method="bdf")
        np.testing.assert_allclose(sol.y, expected, rtol=1e-5)


def test_windows_and_edits_keep_the_tolerance():
    model = kg.Model({x: -1e4 * (x - y), y: -y}, initial={x: 0, y: 1})
    run, seams = kg.Solver(model, method="bdf", rtol=1e-8).start(0), np.random.default_rng(3).random(30)
    for seam in [*np.sort([*seams, *(seams[:5] + 1e-12)]), 1]:
        run.advance(seam)
    run["y"] = 2
    np.testing.assert_allclose(run.advance(2).y, 2 / np.e * np.array([1e4 / (1e4 - 1), 1]), rtol=1e-6)


def test_windows_keep_their_history_between_doses():
    model = kg.Model(
        {x: -1e4 * (x - y), y: -y / 10}, initial={x: 1, y: 1}, events=[kg.Event(at=5, set={y: y + 1})]
    )
    run = kg.Solver(model, method="bdf").start(0)
    steps = sum(run.advance(seam / 10).stats["accepted"] for seam in range(1, 101))
    assert steps < 400
    np.testing.assert_allclose(run["y"], np.exp(-1) + np.exp(-0.5), rtol=1e-5)


def test_a_constraint_whose_scale_collapses():
    gain, wave = 1 + a * (1 - sp.tanh(50 * (t - 1))) / 2, 1 + b * sp.exp(-1 / (t**8 + 1e-3)) * sp.sin(t)
    model = kg.Model(
        {x: z}, algebraic={z: gain * (z - wave)}, initial={x: 0, z: 1}, params={a: None, b: None}
    )
    params = {a: np.geomspace(10, 1e8, 8)[:, None], b: np.geomspace(1e-5, 1, 11)}
    sol = kg.solve(model, (0, 6), params=params, method="bdf")
    area = quad(sp.lambdify(t, (wave - 1) / b), 0, 6)[0]
    np.testing.assert_allclose(sol["x"], np.broadcast_to(6 + area * params[b], sol.shape), rtol=1e-5)


def test_fixed_steps_are_refused():
    with pytest.raises(kg.InputError, match=r"bdf .* takes no dt.*max_dt"):
        kg.solve(DOSED, (0, 1), method="bdf", dt=0.1)


@pytest.mark.parametrize("target", ["cpu", "opencl", *vendored.SYCL])
def test_vendored_in_two_calls(tmp_path, target):
    body = """
    double y[2] = {1, 0}, h[1] = {0};
    int status[1] = {0};
    m_cells cells = {.count = 1, .y = SEND(y), .status = SEND(status), .h = SEND(h)};
    m_options options = M_DEFAULT_OPTIONS;
    CHECK(ADVANCE(&cells, 0, 1, &options) == M_OK && ADVANCE(&cells, 1, 2, &options) == M_OK);
    FETCH(y, cells.y);
    SHOW(y);
    """
    model = kg.Model(DOSED.rhs, initial=DOSED.initial, params=DOSED.params, name="m")
    found = vendored.run_main(tmp_path, model, target, body, method="bdf")
    np.testing.assert_allclose(found["y"], [0, np.exp(-1) / (1 - 0.5e-5)], rtol=1e-5, atol=1e-9)


def test_the_brusselator_of_a_thousand_states():
    """The reference values of Hairer and Wanner's BRUSS."""
    sol = kg.solve(large.bruss(500), (0, 10), rtol=1e-9, atol=1e-9)
    found = sol["u"][0], sol["v"][3], sol["u"][7]
    np.testing.assert_allclose(found, [0.9949197002, 3.0213845768, 0.9594350194], rtol=1e-8)
    assert sol.stats["stiff"]


@pytest.mark.parametrize(("side", "method"), [(6, "rodas5p"), (10, "bdf")])
def test_a_grid_gets_the_faster_method(side, method):
    (model, slopes), rates = large.grid(side), [1.5, 1.8]
    sol = kg.solve(model, (0, 600), params={"b": rates}, saveat=[0, 5], rtol=1e-7)
    named = kg.solve(model, (0, 600), params={"b": rates}, saveat=[0, 5], rtol=1e-7, method=method)
    np.testing.assert_array_equal(sol.y, named.y)
    for found, rate in zip(sol.y, rates, strict=True):
        expected = solve_ivp(slopes, (0, 5), found[0], "DOP853", args=[rate], rtol=1e-10, atol=1e-12).y[:, -1]
        np.testing.assert_allclose(found[1], expected, rtol=1e-5)


def test_what_bdf_gets_stuck_on_goes_to_rosenbrock(monkeypatch):
    """The flow through a valve reverses with an infinite slope, where a = 0.1."""
    monkeypatch.setattr(stiff, "_FEWEST_STATES", 0)
    monkeypatch.setattr(stiff, "_MANY_STATES", 0)
    model = kg.Model({x: -x}, algebraic={z: z * abs(z) - (x - a)}, initial={x: 1, z: 1}, params={a: None})
    named = kg.solve(model, (0, 20), params={a: [0.1, -1]}, method="bdf", on_failure="ignore", saveat=3)
    assert named.ok.tolist() == [False, True]
    sol = kg.solve(model, (0, 20), params={a: [0.1, -1]}, saveat=3)
    np.testing.assert_array_equal(sol.y[1], named.y[1])
    gap = np.exp(-sol.t) - [[0.1], [-1]]
    np.testing.assert_allclose(sol["z"], np.sign(gap) * np.sqrt(np.abs(gap)), rtol=1e-5)


def test_a_state_that_has_settled_on_its_threshold_does_not_fire_at_a_stop():
    ceiling = kg.Event(when=x > b, set={x: 0}, name="ceiling")
    rhs = {x: a * (b - x), y: sp.Heaviside(t - 60)}
    model = kg.Model(rhs, initial={x: 0, y: 0}, params={a: 1, b: 1}, events=[ceiling])
    params = {a: np.linspace(0.2, 0.6, 40)[:, None], b: np.linspace(0.1, 3, 10)}
    for method in ("bdf", "rodas5p"):
        with warnings.catch_warnings(action="ignore", category=kg.KerngenWarning):
            sol = kg.solve(model, (0, 200), params=params, method=method)
        np.testing.assert_array_equal(sol.stats["doubtful"], sol.events["ceiling"].count > 0)


def test_many_saved_names_come_back_compact():
    (model, matrix), rates = large.rod(40), np.linspace(1, 9, 128)
    decays, modes = np.linalg.eigh(matrix)
    solver = kg.Solver(model, saveat=70)
    for sol in [solver.solve((0, 1), params={"rate": rates}) for _ in range(3)]:
        expected = np.exp(rates[:, None, None] * sol.t[:, None] * decays) * modes.sum(0) @ modes.T
        np.testing.assert_allclose(sol.y, expected, atol=1e-5)
        assert sol.y.T.flags.c_contiguous and sol["u[3]"].T.flags.c_contiguous
