"""Plain steady states: the one that the trajectory reaches, or none."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import kerngen as kg

x, y, z, t, a, b, c, k = sp.symbols("x y z t a b c k")
NONE = kg.Status.NO_STEADY_STATE

BINDING = kg.Model(
    reactions=[
        kg.Reaction("X + L -> XL", k=k),
        kg.Reaction("XL -> X + L", k=0.01),
        kg.Reaction("Y + L -> YL", k=1e-5),
        kg.Reaction("YL -> Y + L", k=0.01),
    ],
    initial={"X": 20, "Y": 500, "L": a, "XL": 0, "YL": 0},
    params={k: 1, a: 50},
)
CUBIC = kg.Model({x: -(x - 1) * (x - 2) * (x - 4)})
# Rest at x = 1 with the damping k, or with b a Van der Pol oscillator about it.
OSCILLATOR = kg.Model({x: y, y: 1 - x - k * y - b * (x - 1) ** 2 * y}, initial={y: 0}, params={k: 0, b: 0})


def quietly(model, **options):
    return kg.steady_state(model, on_failure="ignore", **options)


def free_ligand(k, total):
    def excess(free):
        return free + 20 * free / (0.01 / k + free) + 500 * free / (1000 + free) - total

    free = brentq(excess, 0, total, xtol=1e-300, rtol=1e-15)
    by_free = 1 + 20 * 0.01 / k / (0.01 / k + free) ** 2 + 500 * 1000 / (1000 + free) ** 2
    return free, -20 * free * 0.01 / k**2 / (0.01 / k + free) ** 2 / by_free, 1 / by_free


def test_competition_for_a_ligand_has_its_physical_root():
    rates, totals = np.array([1, 1e-6, 1e9, 1e9]), np.array([50, 50, 50, 1e-3])
    sol = kg.steady_state(BINDING, params={k: rates, a: totals}, sensitivities=[k, a])
    right = np.array(list(map(free_ligand, rates, totals)))
    assert sol["L"][0] == pytest.approx(20.139143391, rel=1e-10)
    assert sol["L"] == pytest.approx(right[:, 0], rel=1e-11, abs=0)
    assert sol.grad("L") == pytest.approx(right[:, 1:], rel=1e-7, abs=1e-22)
    assert sol["L"] + sol["XL"] + sol["YL"] == pytest.approx(totals, rel=2e-15)
    assert sol["Y"] + sol["YL"] == pytest.approx(500, rel=2e-15)
    assert sol.t == np.inf and np.isfinite(sol.t_end).all()


@pytest.mark.parametrize("options", [{"method": "bdf"}, {"method": "kvaerno3"}, {"dtype": "float32"}])
def test_other_methods_and_precisions(options):
    sol = kg.steady_state(BINDING, **options)
    assert sol["L"] == pytest.approx(20.139143391, rel=1e-5 if "dtype" in options else 1e-10)


@pytest.mark.parametrize("method", [None, "tsit5", "bdf"])
def test_it_is_not_the_nearest_root(method):
    starts = [1.9, 2.1, 2, 2 + 1e-9, 2 - 1e-12, 100, -100, 4]
    assert kg.steady_state(CUBIC, initial={x: starts}, method=method)[x] == pytest.approx(
        [1, 4, 2, 4, 1, 4, 1, 4], rel=1e-14
    )


def test_a_switch_leaves_its_saddle_unless_it_is_exactly_balanced():
    toggle = kg.Model({x: 3 / (1 + y**2) - x, y: 3 / (1 + x**2) - y}, initial={x: 0.5})
    sol = kg.steady_state(toggle, initial={y: 0.5 + np.array([0, 1e-4, 1e-9, -1e-9])})
    low, high, saddle = (3 - 5**0.5) / 2, (3 + 5**0.5) / 2, brentq(lambda u: u**3 + u - 3, 1, 2)
    assert sol[x] == pytest.approx([saddle, low, low, high], rel=1e-11)


def test_a_limit_cycle_has_none_however_near_its_focus_it_starts():
    with pytest.warns(kg.KerngenWarning, match="3 of 4 .* did not settle.*NO_STEADY_STATE"):
        sol = kg.steady_state(OSCILLATOR, params={k: -1, b: 1}, initial={x: [3, 1 + 1e-6, 1 + 1e-13, 1]})
    assert sol.status.tolist() == [NONE, NONE, NONE, 0]
    assert np.isnan(sol.y[:3]).all() and sol[x][3] == 1


def test_only_damping_settles_an_oscillation():
    damping, starts = [0.01, 0.002, 0, 0, -0.01, -0.002], [2, 2, 2, 1.0001, 1 + 1e-10, 1 + 1e-10]
    sol = quietly(OSCILLATOR, params={k: damping}, initial={x: starts})
    assert sol.status.tolist() == [0, 0, *[NONE] * 4] and sol[x][:2].tolist() == [1, 1]
    # At such tolerances the steps' own damping brings it to rest.
    assert quietly(OSCILLATOR, initial={x: 2}, rtol=1e-2, atol=1e-3).status == NONE


def test_drift_growth_and_blow_up_have_none():
    model = kg.Model({x: a + b * x + c * x**2 + k * sp.exp(-x)}, params=dict.fromkeys([a, b, c, k], 0))
    cases = [  # The start, a, b, c, k, and the steady state.
        (1, 1, 0, 0, 0, np.nan),
        (1, 1e-20, 0, 0, 0, np.nan),
        (1, 0, 1, 0, 0, np.nan),
        (1, 0, 0, 1, 0, np.nan),
        (1e-7, 0, 0, 1, 0, np.nan),
        (1, 0, 0, 0, 1, np.nan),
        (-1e-7, 0, 0, 1, 0, 0),
        (1, 0, 0, -1, 0, 0),
        (1e-200, 0, 1, -1, 0, 1),
        (0, 1e-15, -1e-15, 0, 0, 1),
        (7, 0, 0, 0, 0, 7),
    ]
    start, *values, right = np.array(cases).T
    sol = quietly(model, initial={x: start}, params=dict(zip([a, b, c, k], values, strict=True)))
    assert sol[x] == pytest.approx(right, nan_ok=True, abs=1e-11)
    assert (sol.status[np.isnan(right)] == NONE).all()


def test_slow_drift_under_a_fast_exchange():
    model = kg.Model({x: a - x + y, y: x - y - b * y}, initial={x: 1, y: 0}, params={a: 0, b: 0})
    sol = quietly(model, params={a: [1, 1e-12, 0, 0, 0, 1e-9], b: [0, 0, 1e-9, 1e-12, 0, 1e-10]})
    assert sol[y] == pytest.approx([np.nan, np.nan, 0, 0, 0.5, 10], nan_ok=True, abs=1e-10, rel=1e-5)


def test_an_epidemic_ends_at_its_final_size():
    sir = kg.Model({x: -b * x * y, y: b * x * y - y, z: y}, initial={x: 1, z: 0}, params={b: 2})
    rates, seeds = np.array([2, 2, 0.5, 1.002, 2]), np.array([1e-9, 1e-30, 1e-3, 1e-12, 0])
    sol = kg.steady_state(sir, params={b: rates}, initial={y: seeds}, sensitivities=[b])
    lost = np.array(
        [
            brentq(lambda r, b=rate, i=seed: i - np.expm1(-b * r) - r, 1e-5, 1, xtol=1e-15)
            for rate, seed in zip(rates[:4], seeds, strict=False)
        ]
    )
    left = np.exp(-rates[:4] * lost)
    assert sol[x] == pytest.approx([*left, 1], rel=1e-6)
    assert sol.grad(x, b) == pytest.approx([*(-left * lost / (1 - rates[:4] * left)), 0], rel=1e-4)
    assert (sol[y] == 0).all()


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-10, "atol": 1e-12}, {"dtype": "float32"}])
def test_robertsons_reaction_runs_to_its_end(options):
    rhs = {x: b * y * z - a * x, y: a * x - b * y * z - c * y**2, z: c * y**2}
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0}, params=dict.fromkeys([a, b, c]))
    rates = [[0.04], [1e4], [3e7]] * np.random.default_rng(0).lognormal(0, 1, (3, 100))
    sol = kg.steady_state(model, params=dict(zip([a, b, c], rates, strict=True)), **options)
    assert np.abs(sol.y - [0, 0, 1]).max() < (1e-6 if "dtype" in options else 1e-11)


def test_the_point_on_a_line_of_equilibria_that_a_network_reaches():
    steps = ["A + D -> D + E", "D + E -> A + D", "B + D -> B + F", "B + E -> C + F", "C -> D", "B -> E"]
    rates = sp.symbols("k:6")
    reactions = [kg.Reaction(step, k=rate) for step, rate in zip(steps, rates, strict=True)]
    model, random = kg.Model(reactions=reactions, params=dict.fromkeys(rates)), np.random.default_rng(1)
    values, starts = 10 ** random.uniform(-2, 2, (2, 6, 24))
    sol = kg.steady_state(
        model,
        params=dict(zip(rates, values, strict=True)),
        initial=dict(zip(model.states, starts, strict=True)),
    )
    slopes = sp.lambdify([t, model.states, rates], list(model.rhs.values()))
    for found, own, start in zip(sol.y, values.T, starts.T, strict=True):
        right = solve_ivp(slopes, (0, 1e7), start, "LSODA", args=(own,), rtol=1e-11, atol=1e-14).y[:, -1]
        assert found == pytest.approx(right, rel=1e-5, abs=1e-8)


def test_totals_that_only_the_parameters_values_conserve():
    rhs = {x: k * (y - x) / a, y: (k * (x - y) + z - y) / 7, z: y - z}
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0}, params={a: 3, k: 1})
    sol = kg.steady_state(model, params={k: [1, 1e4, 1e8]}, sensitivities=[a])
    assert sol.y == pytest.approx(np.full((3, 3), 3 / 11), rel=1e-8)
    assert sol.grad(z, a) == pytest.approx([8 / 121] * 3, rel=1e-6)


def test_forcing_must_die_away_first():
    forcing = a * sp.exp(-t) + b * sp.sin(t) + c / (1 + t) ** 2
    model = kg.Model({x: forcing - k * x}, initial={x: 0}, params=dict.fromkeys([a, b, c, k], 0))
    values = {a: [1, 0, 0, 1, 0], b: [0, 0, 1e-3, 0, 0], c: [0, 1, 0, 0, 1], k: [0, 0, 1, 1, 1]}
    assert quietly(model, params=values)[x] == pytest.approx([1, 1, np.nan, 0, 0], nan_ok=True, rel=1e-6)


def test_a_late_pulse_is_waited_for():
    model = kg.Model({x: CUBIC.rhs[x] + 10 * sp.exp(-((t - a) ** 2))}, initial={x: 1}, params={a: None})
    assert kg.steady_state(model, params={a: [10, 1e3, 1e6]})[x].tolist() == [4, 4, 4]


def test_events_happen_on_the_way():
    events = [kg.Event(at=a, set={x: x + b}, name="late"), kg.Event(when=y > c, set={z: 1}, name="mark")]
    model = kg.Model(
        {x: y - x, y: x - y, z: 0}, initial={x: 1, y: 0, z: 0}, params={a: 1, b: 2, c: 9}, events=events
    )
    sol = kg.steady_state(
        model, params={a: [1, 1e3, 1e9, 1], c: [1.4, 1.499, 1.4999, 1.5001]}, sensitivities=[b, x]
    )
    assert sol[x] == pytest.approx([1.5] * 4, rel=1e-14) and sol[z].tolist() == [1, 1, 1, 0]
    assert sol.grad(y) == pytest.approx(np.full((4, 2), 0.5), rel=1e-14)
    assert sol.events["late"].count.tolist() == [1] * 4


def test_rest_on_a_switch_and_on_a_constraint():
    rhs = {x: sp.Piecewise((1, x < a), (-1, True)), y: x - z}
    model = kg.Model(rhs, algebraic={z: z**3 + z - y}, initial={x: 0, y: 0, z: 0}, params={a: 2})
    sol = kg.steady_state(model, sensitivities=[a])
    assert sol.y == pytest.approx([2, 10, 2], rel=1e-9) and sol.grad(y, a) == pytest.approx(13, rel=1e-8)


def test_a_switch_that_could_be_slid_along_is_no_hindrance_elsewhere():
    flux = x**2 - y + sp.Piecewise((1, x > 2), (0, True))
    sol = kg.steady_state(kg.Model({x: -flux, y: flux}, initial={y: 0}), initial={x: [2, 3.75, 6.5, 13]})
    assert sol[x] == pytest.approx([1, 1.5, 2, 3], rel=1e-6)


GROWING = kg.Model(
    {x: a - x, y: x}, initial={x: 0, y: 5}, params={a: 2}, observables={"twice": 2 * x, "sum": x + y}
)


def test_accumulators_are_left_out():
    assert quietly(GROWING).status == NONE
    sol = kg.steady_state(
        GROWING, accumulators=[y], loss="(x - seen)**2", data={"seen": 3}, sensitivities=[a]
    )
    assert sol.names == ("x", "twice") and sol.y.tolist() == [2, 4] and sol.final[y] == 5
    assert [sol.loss, sol.grad("loss", a)] == pytest.approx([1, -2])


def test_a_complex_model():
    model = kg.Model({z: (sp.I * a - 1) * z + 1, y: z}, initial={z: 0, y: 0}, params={a: 2}, complex=[z, y])
    assert kg.steady_state(model, accumulators=[y])[z] == pytest.approx(1 / (1 - 2j), rel=1e-14)


def test_a_trajectory_does_not_depend_on_its_neighbours():
    random = np.random.default_rng(0)
    values = {k: 10 ** random.uniform(-4, 6, 70), a: 10 ** random.uniform(-3, 3, 70)}
    together = kg.steady_state(BINDING, params=values, sensitivities=[k, a])
    turned = kg.steady_state(
        BINDING, params={name: each[::-1] for name, each in values.items()}, sensitivities=[k, a], chunk=3
    )
    np.testing.assert_array_equal(together.y, turned.y[::-1])
    np.testing.assert_array_equal(together.t_end, turned.t_end[::-1])


@pytest.mark.parametrize("suffix", [".npz", ".nc", ".zarr"])
def test_it_is_saved_and_opened(tmp_path, suffix):
    sol = kg.steady_state(CUBIC, initial={x: [1.9, 2.1]})
    sol.save(tmp_path / f"rest{suffix}")
    opened = kg.open(tmp_path / f"rest{suffix}")
    assert opened[x].tolist() == [1, 4] and opened.t == np.inf


def test_a_stream_is_not_mistaken_for_a_solve(tmp_path):
    options = {
        "initial": {x: [1.9, 2.1]},
        "out": tmp_path / "run.zarr",
        "method": "rodas5p",
        "max_steps": 1000,
    }
    assert np.asarray(kg.steady_state(CUBIC, **options)[x]).tolist() == [1, 4]
    with pytest.raises(kg.InputError, match="kind of steady state"):
        kg.solve(CUBIC, (0, 1e30), **options)


@pytest.mark.parametrize(
    "model, options, message",
    [
        (GROWING, {"accumulators": [x]}, "the equation of 'y' reads it"),
        (GROWING, {"accumulators": ["yy"]}, "neither a state.*'y'"),
        (GROWING, {"accumulators": [y], "save": ["sum"]}, "'sum', which has no steady state"),
        (GROWING, {"accumulators": [y], "loss": "y"}, "loss reads 'y'"),
        (
            GROWING.extend(events=[kg.Event(when=y > 9, set={x: 0})]),
            {"accumulators": [y]},
            "the event 'event0'",
        ),
        (GROWING, {"saveat": 3}, "saveat needs a period"),
        (GROWING, {"summaries": {"top": kg.summary.max(x)}}, "summaries needs a period"),
        (GROWING, {"dt": 0.1}, "dt needs a period"),
        (GROWING, {"differentiation": "reverse"}, "Forward mode"),
        (GROWING, {"resting": True}, "Unknown option"),
        (GROWING.extend(noise={x: 1}), {}, "a model with noise"),
        (BINDING, {"method": "gillespie"}, "random firings"),
        (kg.Model({x: -kg.delay(x, 1)}, initial={x: 1}), {}, "with delays"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(kg.InputError, match=message):
        kg.steady_state(model, **options)
