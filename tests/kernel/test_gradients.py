"""Sensitivities against closed forms and central differences."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import kerngen as kg
from tests import problems

t, x, v, y, z, a, b, c, g, rate = sp.symbols("t x v y z a b c g rate")
td, amount, k = sp.IndexedBase("td"), sp.IndexedBase("amount"), sp.Symbol("k")
TIGHT = {"rtol": 1e-11, "atol": 1e-13}


def assert_matches_differences(model, span, point, names, tolerance=2e-6, **options):
    """One kernel solves at `point` and at a step to each side of it, along each parameter or initial value."""
    steps = 1e-4 * np.diag(list(point.values()))
    batch = dict(zip(point, (list(point.values()) + np.r_[0 * steps[:1], steps, -steps]).T, strict=True))
    initial = {name: batch.pop(name) for name in point if name in map(str, model.states)}
    sol = kg.solve(model, span, params=batch, initial=initial, sensitivities=list(point), **TIGHT | options)
    for name in names:
        values = sol.t_end if name == "t_end" else sol[name]
        for d, by in enumerate(point):
            change = (values[1 + d] - values[1 + len(point) + d]) / 2e-4
            scale = max(np.nanmax(abs(values[0])), np.nanmax(abs(change)))
            found = sol.grad(name, by)[0] * point[by]
            np.testing.assert_allclose(
                found, change, atol=tolerance * scale, rtol=0, err_msg=f"{name} by {by}"
            )
    return sol


@pytest.mark.parametrize(
    "options", [{}, {"method": "vern7"}, {"method": "kvaerno5"}, {"method": "rk4", "dt": 0.01}], ids=str
)
def test_lorenz(options):
    assert_matches_differences(
        problems.model("lorenz"), (0, 1), {"rho": 21, "sigma": 10, "x": 1}, "xyz", saveat=5, **options
    )


@pytest.mark.parametrize("name", ["rober", "rober_dae"])
def test_robertson(name):
    point = {"k1": 0.04, "k2": 3e7, "k3": 1e4}
    sol = assert_matches_differences(
        problems.model(name), (0, 1e3), point, ["y1", "y2", "y3"], saveat=[0.1, 10, 1e3], rtol=1e-9
    )
    assert sol.stats["accepted"].max() < 2000


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_a_bouncing_ball_with_summaries_and_a_terminal_event(method):
    events = [
        kg.Event(when=x < 0, set={v: -b * v, c: c + 1}),
        kg.Event(when=(c > 1.5) & (x > a / 10), terminal=True),
    ]
    model = kg.Model(
        {x: v, v: -g - v / 10},
        initial={x: a, v: 0},
        params={a: 1, b: 1, g: 1, c: 0},
        events=events,
        observables={"late": x * t + v},
    )
    summaries = {
        kind: getattr(kg.summary, kind)(x, after=0.5)
        for kind in ("max", "time_of_max", "mean", "std", "integral")
    }
    summaries |= {
        "fastest": kg.summary.min(v),
        "when": kg.summary.time_of_min(v),
        "rebound": kg.summary.max(v),
    }
    names = ["x", "v", "late", "t_end", *summaries]
    sol = assert_matches_differences(
        model, (0, 9), {"a": 1.1, "b": 0.8, "g": 9.8}, names, summaries=summaries, method=method
    )
    assert (sol.status == kg.Status.TERMINATED).all()


@pytest.mark.parametrize("method", ["tsit5", "rodas4"])
def test_doses_infusions_switches_and_tables(method):
    inflow = sp.Piecewise((b, sp.Mod(t, a) < c), (0, True)) + kg.Table([0, 1, 2.1], [0, 2, 1], "previous")(
        t - g
    )
    inflow += sp.Piecewise((1, t**2 > 9 * g), (0, True))
    events = [
        kg.Event(at=g / 2, every=a / 2, set={rate: rate * c + b, y: y + b * t}),
        kg.Event(when=t > 3 * a, set={y: 0.5 * y}),
    ]
    model = kg.Model(
        {y: inflow + rate - kg.Table([0, 3, 9, 30], [0, 2, 5, 9], "cubic")(y)},
        initial={y: b**2},
        params=dict.fromkeys([a, b, c, g, rate], 0),
        events=events,
    )
    summaries = {"area": kg.summary.integral(y), "peak": kg.summary.max(y), "when": kg.summary.time_of_max(y)}
    point = {"a": 1.37, "b": 1.2, "c": 0.41, "g": 0.53, "rate": 0.3}
    assert_matches_differences(
        model, (0, 5), point, ["y", *summaries], saveat=6, summaries=summaries, method=method
    )


def test_each_dose_time_and_amount():
    model = kg.Model(
        {y: -y},
        initial={y: 0},
        params={td: None, amount: None},
        events=[kg.Event(at=td[k], set={y: y + amount[k]})],
    )
    times, sizes = np.array([0.5, 2, 0.5]), np.array([1, 2, 3])
    sol = kg.Solver(model, sensitivities=[td, amount], **TIGHT).solve(
        (0, 3), params={td: times, amount: sizes}
    )
    np.testing.assert_allclose(sol.grad("y", amount), np.exp(times - 3), rtol=1e-8)
    np.testing.assert_allclose(sol.grad("y", td), sizes * np.exp(times - 3), rtol=1e-8)
    assert sol.grad("y", td[1]) == sol.grad("y")[1]


def test_a_dae_with_an_event():
    model = kg.Model(
        {x: a + z},
        algebraic={z: z**3 + z - b * x},
        initial={x: 1, z: 1},
        params={a: 1, b: 1, c: 1},
        events=[kg.Event(when=z > c, set={x: z / 2})],
    )
    assert_matches_differences(model, (0, 3), {"a": 0.5, "b": 1.3, "c": 1.4, "x": 1.1}, "xz", saveat=4)


@pytest.mark.parametrize("method", ["em", "sriw1"])
def test_an_options_delta(method):
    model = kg.Model(
        {x: 0.05 * x},
        params={b: 0.2},
        noise={x: b * x},
        observables={"payoff": sp.exp(-0.05) * sp.Max(x - 100, 0)},
    )
    sol = kg.solve(
        model,
        (0, 1),
        initial={x: 100},
        dt=1 / 256,
        samples=100_000,
        seed=1,
        sensitivities=[x, b],
        method=method,
    )
    np.testing.assert_allclose(sol.grad("x", x), sol["x"] / 100, rtol=1e-12)
    for by, exact in ((x, stats.norm.cdf(0.35)), (b, 100 * stats.norm.pdf(0.35))):
        paths = sol.grad("payoff", by)
        assert abs(paths.mean() - exact) < 5 * paths.std() / np.sqrt(paths.size)


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_a_hill_term_at_zero_and_a_clamped_root(method):
    rhs = {
        x: 0,
        y: x**a / (b**a + x**a)
        + sp.sqrt(sp.Max(c - 2 + x, 0))
        + sp.Piecewise((sp.sqrt(z), z > 0), (0, True)),
        z: 0,
    }
    model = kg.Model(rhs, initial={x: 0, y: 0, z: -1}, params={a: 2.5, b: 1, c: None})
    sol = kg.solve(model, (0, 1), params={c: [1, 6]}, sensitivities=[a, b, c, z], method=method)
    np.testing.assert_allclose(sol.grad("y"), [[0, 0, 0, 0], [0, 0, 0.25, 0]], atol=1e-12)


def test_what_would_be_wrong_is_refused():
    jumping = kg.Model(
        {x: sp.Piecewise((1, x < a), (2, True))}, initial={x: 0}, params={a: 0.5}, noise={x: 1}
    )
    with pytest.raises(kg.InputError, match=r"equation of 'x' jumps.*kg.Event"):
        kg.solve(jumping, (0, 1), dt=0.1, sensitivities=[a])
    smooth = kg.Model({x: a}, initial={x: 0}, params={a: 0.5})
    with pytest.raises(kg.InputError, match="summary 'above' jumps"):
        kg.solve(smooth, (0, 1), sensitivities=[a], summaries={"above": kg.summary.integral(sp.floor(x))})
    with pytest.raises(kg.InputError, match="kink whose time"):
        kg.solve(smooth, (0, 1), sensitivities=[a], summaries={"top": kg.summary.max(x - sp.Abs(t - a))})
    barrier = kg.Model(
        {x: a}, initial={x: 0}, params={a: 1}, noise={x: 1}, events=[kg.Event(when=x > 1, terminal=True)]
    )
    with pytest.raises(kg.InputError, match="noise"):
        kg.solve(barrier, (0, 1), dt=0.1, sensitivities=[a])
    with pytest.raises(kg.InputError, match="Did you mean 'rho'"):
        kg.solve(problems.model("lorenz"), (0, 1), sensitivities=["rh0"])


def test_least_squares_recovers_a_stiff_networks_rates():
    names, truth = ["k1", "k2", "k3"], np.log([0.04, 3e7, 1e4])
    solver = kg.Solver(
        problems.model("rober"),
        sensitivities=names,
        method="rodas5p",
        saveat=np.logspace(-3, 3, 12),
        rtol=1e-9,
        atol=1e-13,
    )

    def run(logs):
        return solver.solve((0, 1e3), params=dict(zip(names, np.exp(logs), strict=True)))

    def jacobian(logs):
        sol = run(logs)
        return (
            np.stack([sol.grad(name) for name in sol.names], axis=1) / sol.y[..., None] * np.exp(logs)
        ).reshape(-1, 3)

    data = run(truth).y
    fit = optimize.least_squares(
        lambda logs: np.log(run(logs).y / data).ravel(), truth + np.array([1, -1.5, 1]), jacobian
    )
    np.testing.assert_allclose(fit.x, truth, atol=1e-6)
    assert fit.nfev < 20


def test_a_cascade_moves_with_its_own_cause_and_not_with_a_coincidence():
    events = [kg.Event(when=x > a, set={y: 2}), kg.Event(when=y > 1, set={v: 1}), kg.Event(at=c, set={z: 1})]
    rhs = {x: 1, y: 0, v: -v, z: -z}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: 1, c: 1}, events=events)
    sol = kg.solve(model, (0, 3), sensitivities=[a, c], **TIGHT)
    np.testing.assert_allclose([sol.grad("v"), sol.grad("z")], np.exp(-2) * np.eye(2), atol=1e-9)


def test_a_dae_that_starts_exactly_consistent():
    model = kg.Model({x: -z}, algebraic={z: z - a * x}, initial={x: 2, z: 2}, params={a: 1})
    np.testing.assert_allclose(
        kg.solve(model, (0, 1), sensitivities=[a, x], **TIGHT).grad("z"), [0, 1 / np.e], atol=1e-9
    )


def test_a_threshold_on_a_wave():
    model = kg.Model(
        {x: sp.Heaviside(sp.sin(t) - a), y: sp.Max(0, sp.sin(t) - a)}, initial={x: 0, y: 0}, params={a: 0.5}
    )
    sol = kg.solve(model, (0, 4), sensitivities=[a], **TIGHT)
    np.testing.assert_allclose(
        [sol.grad("x", a), sol.grad("y", a)], [-2 / 0.75**0.5, -2 * np.pi / 3], rtol=1e-8
    )
