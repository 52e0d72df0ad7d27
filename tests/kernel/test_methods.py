"""Orders of accuracy, and the published problems."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg
from kerngen.kernel.families import tableau
from tests import problems
from tests.conformance.test_stiff import MASS, TRACKING, mass_solution

t, u, v, w, z, k = sp.symbols("t u v w z k")
# Nonlinear and non-autonomous, with the solution u = exp(sin t), v = 1/(2 + sin t).
SMOOTH = kg.Model(
    {
        u: u * sp.cos(t) + u * v - sp.exp(sp.sin(t)) / (2 + sp.sin(t)),
        v: -(v**2) * sp.cos(t) + sp.log(u) - sp.sin(t),
    }
)
STIFF_METHODS = ["rosenbrock23", "rodas4", "rodas5p", "kvaerno3", "kvaerno5", "bdf"]
# The global order, the interpolant's power of h within one step, and steps in the asymptotic range.
ORDERS = {
    "rk4": (4, 4, 0.05),
    "tsit5": (5, 5, 0.04),
    "vern7": (7, 7, 0.2),
    "vern9": (9, 10, 0.4),
    "rosenbrock23": (2, 3, 0.02),
    "rodas4": (4, 4, 0.04),
    "rodas5p": (5, 5, 0.08),
    "kvaerno3": (3, 4, 0.02),
    "kvaerno5": (5, 4, 0.06),
}


def smooth(times):
    return np.stack([np.exp(np.sin(times)), 1 / (2 + np.sin(times))], axis=-1)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("method", ORDERS)
def test_orders_of_steps_and_interpolants(method, target):
    order, interpolant, h = ORDERS[method]
    starts = np.linspace(0, 6, 24)
    start = dict(zip("uv", smooth(starts).T, strict=True))

    def error(dt, length, fraction):
        options = {"method": method, "dt": dt, "target": target, "rtol": 1e-9, "atol": 1e-9}
        sol = kg.solve(
            SMOOTH,
            (starts, starts + length),
            initial=start,
            saveat=starts[:, None] + length * fraction,
            **options,
        )
        return np.sqrt(np.mean((sol.y - smooth(sol.t)) ** 2))

    assert order - 0.35 < np.log2(error(h, 1.2, 1) / error(h / 2, 1.2, 1)) < order + 1
    assert interpolant - 0.35 < np.log2(error(h, h, 0.37) / error(h / 2, h / 2, 0.37)) < interpolant + 1.2


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", problems.NAMES)
def test_published_problems_with_errors_that_follow_the_tolerance(name, target):
    problem = problems.problem(name)
    reference = np.array(list(problem["reference"].values()))
    scale = np.abs(reference) if problem["stiff"] else np.maximum(1, np.abs(reference))
    options = {"method": "rodas5p" if problem["stiff"] else "tsit5", "target": target}
    errors = []
    for rtol in (1e-5, 1e-8, 1e-11):
        atol = dict(zip(problem["initial"], rtol * np.minimum(scale, 1), strict=True))
        sol = kg.solve(problems.model(name), problem["t_span"], rtol=rtol, atol=atol, **options)
        errors.append(np.max(np.abs(sol.y - reference) / scale))
    # Arenstorf's orbit amplifies errors about ten thousand times.
    assert errors[2] < (1e-6 if name == "arenstorf" else 1e-8)
    assert errors[2] < max(errors[1] / 10, 3e-11) and errors[1] < max(errors[0] / 10, 3e-11)


@pytest.mark.parametrize("method", ["vern7", "vern9", *STIFF_METHODS])
def test_adaptive_steps_and_saves_between_them(method):
    start = dict(zip("uv", smooth(0.0), strict=True))
    sol = kg.solve(SMOOTH, (0, [3, -3]), initial=start, method=method, rtol=1e-8, atol=1e-10, saveat=200)
    np.testing.assert_allclose(sol.y, smooth(sol.t), atol=1e-4 if method == "rosenbrock23" else 1e-6, rtol=0)


@pytest.mark.parametrize("method", ["tsit5", "vern7", "rodas5p", "bdf"])
def test_saving_and_summaries_do_not_change_the_steps(method):
    options = {"params": {"rho": np.linspace(0, 40, 50)}, "method": method}
    plain = kg.solve(problems.model("lorenz"), (0, 3), **options)
    summaries = {"top": kg.summary.max("x * y"), "late": kg.summary.mean("Piecewise((z, t > 1), (0, True))")}
    watched = kg.solve(problems.model("lorenz"), (0, 3), saveat=33, summaries=summaries, **options)
    np.testing.assert_array_equal(watched.y[:, -1], plain.y)
    np.testing.assert_array_equal(watched.stats["accepted"], plain.stats["accepted"])


@pytest.mark.parametrize("method", STIFF_METHODS)
def test_mass_matrix_and_constraint_with_every_stiff_method(method):
    options, tolerance = (
        {"method": method, "rtol": 1e-8, "atol": 1e-10},
        1e-4 if method == "rosenbrock23" else 1e-6,
    )
    for dt in (None, 0.001)[: 1 if method == "bdf" else 2]:
        sol = kg.solve(MASS, (0, 2), dt=dt, saveat=9, **options)
        np.testing.assert_allclose(sol.y, mass_solution(sol.t), atol=tolerance, rtol=0)
    sol = kg.solve(TRACKING, (0, 2), saveat=[0, 0.002, *np.linspace(0.01, 2, 50)], **options)
    np.testing.assert_allclose(sol["z"], np.cos(sol.t), atol=1e-9, rtol=0)
    np.testing.assert_allclose(sol["x"], np.cos(sol.t) + np.exp(-1000 * sol.t), atol=tolerance, rtol=0)


def test_constraints_with_zeros_on_the_diagonal():
    # Neither constraint contains its own state, and the last pivot vanishes at t = 0 without row exchanges.
    model = kg.Model(
        {u: v + w},
        algebraic={v: sp.Eq(w + t * v, sp.cos(t) + t * sp.sin(t)), w: sp.atan(v) - sp.atan(sp.sin(t))},
        initial={u: 0, v: 3, w: 0},
    )
    sol = kg.solve(model, (0, 2), saveat=9, rtol=1e-9, atol=1e-11)
    expected = [1 - np.cos(sol.t) + np.sin(sol.t), np.sin(sol.t), np.cos(sol.t)]
    np.testing.assert_allclose(sol.y.T, expected, atol=1e-7)


def test_a_singular_mass_matrix_that_hides_its_constraint():
    model = kg.Model(
        {u: -u - v, v: -3 * (u + v) + u - 2 * v}, mass=[[0.1, 0.1], [0.3, 0.3]], initial={u: 3, v: 0}
    )
    sol = kg.solve(model, (0, 0.2), saveat=5, rtol=1e-9)
    np.testing.assert_allclose(sol.y, np.outer(np.exp(-10 * sol.t), [2, 1]), atol=1e-7)


def test_constraints_without_a_solution_fail_alone():
    model = kg.Model({u: -z}, algebraic={z: z**2 - k}, initial={u: 1, z: 1}, params={k: None})
    with pytest.warns(kg.KerngenWarning, match="INCONSISTENT"):
        sol = kg.solve(model, (0, 1), params={k: [4, -1]})
    assert sol.status.tolist() == [kg.Status.SUCCESS, kg.Status.INCONSISTENT]
    np.testing.assert_allclose(sol["u"], [-1, np.nan])


def test_a_higher_index_is_refused_by_name():
    model = kg.Model({u: v, v: -z * u}, algebraic={z: u**2 - 1}, initial={u: 1, v: 0, z: 0})
    with pytest.raises(kg.ModelError, match=r"constraint of 'z'.*index"):
        kg.solve(model, (0, 1))
    with pytest.raises(kg.InputError, match="tsit5 is explicit"):
        kg.solve(MASS, (0, 1), method="Tsit5")


def test_a_zero_pivot_splits_the_step():
    # At 1/(gamma dt) = 4 the first pivot vanishes, although the matrix is regular.
    model = kg.Model({u: 4 * u - 5 * v, v: 5 * u - 6 * v}, initial={u: 1, v: 0})
    sol = kg.solve(model, (0, 3), method="rodas4", dt=1)
    assert sol.stats["rejected"] > 0
    np.testing.assert_allclose(sol.y, np.exp(-3) * np.array([16, 15]), rtol=1e-3)


def test_a_large_model_with_a_table_driven_factorisation():
    problem = problems.problem("multisite2")
    sol = kg.solve(problems.model("multisite2"), problem["t_span"], method="rodas5p", rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(sol.y, list(problem["reference"].values()), rtol=1e-6)


def test_a_named_explicit_method_is_told_that_the_model_is_stiff():
    with pytest.warns(kg.KerngenWarning, match="the model is stiff; use method='rodas5p'"):
        kg.solve(problems.model("rober"), (0, 1e5), method="tsit5", max_steps=5000)
    problem = problems.problem("vdpol")
    sol = kg.solve(problems.model("vdpol"), problem["t_span"], rtol=1e-8)
    assert sol.stats["stiff"] and sol.stats["accepted"] < 5000
    np.testing.assert_allclose(sol.y, list(problem["reference"].values()), rtol=1e-5)


def test_limits_are_refused_before_compiling():
    y = sp.IndexedBase("y")
    with pytest.raises(kg.ModelError, match="limit is 10,000"):
        kg.Model({y[i]: 0 for i in range(10_001)})
    links = np.random.default_rng(0).integers(3000, size=(3000, 5)).tolist()
    with pytest.raises(kg.ModelError, match=r"the limit for stiff methods.*tsit5"):
        kg.generate(kg.Model({y[i]: sum(y[j] for j in row) for i, row in enumerate(links)}), method="bdf")
    deep = u
    for _ in range(10_001):
        deep = sp.sin(deep, evaluate=False)
    with pytest.raises(kg.ModelError, match="nested more than"):
        kg.Model({u: deep})


def test_a_wrong_coefficient_is_caught_on_loading():
    fields = {
        "name": "bad",
        "family": "explicit_rk",
        "order": 2,
        "stages": 2,
        "c": ["0", "1"],
        "A": [[], ["1"]],
    }
    tableau.RungeKuttaTableau(fields | {"b": ["1/2", "1/2"], "b_theta": [["1/2"], ["1/2"]]})
    with pytest.raises(ValueError, match="consistency"):
        tableau.RungeKuttaTableau(fields | {"b": ["1/3", "2/3"], "b_theta": [["1/3"], ["2/3"]]})


@pytest.mark.parametrize("method", STIFF_METHODS)
def test_a_jacobian_that_is_infinite_or_collapses_does_not_freeze_the_state(method):
    rhs = {u: 1 - u**k, v: sp.sqrt(t), w: 1 - z * sp.exp(-((3 * t) ** 20)) * w}
    model = kg.Model(rhs, initial={v: 0, w: 0}, params={k: None, z: None})
    powers, starts, rates = [0.5, 0.2, 0.2, 1], [0, 1e-100, 1e-20, 0], [0, 0, 0, 1e12]
    sol = kg.solve(model, (0, 1), params={k: powers, z: rates}, initial={u: starts}, method=method)
    for row, power, rate in zip(sol.y, powers, rates, strict=True):

        def slope(time, state, power=power, rate=rate):
            return 1 - abs(state[0]) ** power, time**0.5, 1 - rate * np.exp(-((3 * time) ** 20)) * state[2]

        expected = solve_ivp(slope, (0, 1), [0, 0, 0], "LSODA", rtol=1e-10, atol=1e-16, max_step=1e-3).y[
            :, -1
        ]
        np.testing.assert_allclose(row, expected, rtol=1e-4)


@pytest.mark.parametrize("method", [None, "rodas4", "kvaerno5", "bdf"])
def test_a_valve_that_ends_the_stiffness(method):
    model = kg.Model(
        {u: 1 - sp.Piecewise((k * u, v < 1), (0, True)), v: 1}, initial={u: 0, v: 0}, params={k: None}
    )
    np.testing.assert_allclose(
        kg.solve(model, (0, 3), params={k: [1e8, 1e9, 1e11]}, method=method)["u"], 2, rtol=1e-5
    )


@pytest.mark.parametrize("method", ["rosenbrock23", "rodas5p", "kvaerno3"])
def test_stiff_methods_do_not_step_through_a_blow_up(method):
    for dt in (None, 0.07):
        sol = kg.solve(kg.Model({u: u**2}, initial={u: 1}), (0, 3), method=method, dt=dt, on_failure="ignore")
        assert not sol.ok and abs(sol.t_end - 1) < 0.1


def test_a_reaction_near_equilibrium_keeps_its_digits():
    problem = problems.problem("rober")
    reference = np.array(list(problem["reference"].values()))
    options = {
        "method": "rodas5p",
        "rtol": 1e-11,
        "atol": dict(zip(problem["initial"], 1e-11 * reference, strict=True)),
    }
    sol = kg.solve(problems.model("rober"), problem["t_span"], **options)
    np.testing.assert_allclose(sol.y, reference, rtol=1e-10)


@pytest.mark.parametrize("size", [1e-22, 1, 1e24])
def test_stiffness_is_found_at_any_scale_in_float32(size):
    model = kg.Model({"x": "1e6 * (a * cos(t) - x)"}, initial={"x": 0}, params={"a": 1})
    sol = kg.solve(model, (0, 10), params={"a": size}, atol=1e-6 * size, dtype="float32")
    assert sol.stats["stiff"]
    np.testing.assert_allclose(sol["x"], size * np.cos(10), rtol=1e-4)
