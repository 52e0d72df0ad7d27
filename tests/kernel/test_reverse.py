"""Reverse mode against closed forms: events, states at rest, lists, loops, singular points, and replays."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sympy as sp

import kerngen as kg
from kerngen.kernel.reverse import tape
from tests.graph.test_limits import LEVELLING, VANISHING
from tests.graph.test_ties import KINKS
from tests.kernels import code_of
from tests.large import rod

t, x, v, y, z, a, b, c, k, n = sp.symbols("t x v y z a b c k n")
u, w, times = map(sp.IndexedBase, ["u", "w", "times"])


def gradient(model, end, loss, by, **options):
    options = {"rtol": 1e-10, "atol": 1e-12, "on_failure": "raise", "differentiation": "reverse"} | options
    return kg.solve(model, (0, end), loss=loss, sensitivities=by, save=[], **options).grad("loss")


def test_a_dose_by_its_time_and_amount():
    model = kg.Model(
        {y: -k * y}, initial={y: 1}, params={k: 0.5, a: 2, b: 3}, events=[kg.Event(at=a, set={y: y + b})]
    )
    found = gradient(model, 3, (y - 1) ** 2 / 2, [k, a, b], saveat=[1, 3])
    np.testing.assert_allclose(found, [-2.356665896362, 0.948664420557, 0.632442947038], rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"method": "rodas4"}, {"method": "rk4", "dt": 0.3}], ids=str)
def test_a_bounce(options):
    bounce = kg.Event(when=x < 0, set={v: -c * v})
    ball = kg.Model({x: v, v: -b}, initial={x: a, v: 0}, params={a: 10, b: 9.81, c: 0.8}, events=[bounce])
    found = gradient(ball, 2, x, [a, b, c], **options)
    np.testing.assert_allclose(found, [-0.0787146135354, 0.570117621269, 8.01428207183], rtol=1e-8)


@pytest.mark.parametrize("method, dtype", [(None, "float64"), ("vern7", "float64"), ("tsit5", "float32")])
def test_equal_states_get_steps_that_are_stable_for_their_difference(method, dtype):
    rhs = {x: -k * x, y: x - a * (y - z), z: x + a * (y - z)}
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0}, params={k: 1, a: 1})
    options = {
        "params": {a: [1, 10, 40, 1000]},
        "method": method,
        "dtype": dtype,
        "differentiation": "reverse",
    }
    found = kg.solve(model, (0, 5), loss=z, sensitivities=[k], **options).grad("loss", k)
    np.testing.assert_allclose(found, 6 * np.exp(-5) - 1, rtol=1e-6 if dtype == "float64" else 1e-4)


def test_stiffness_that_only_tangents_show():
    model = kg.Model({x: -x / 100, y: 1e4 * (a - y)}, initial={x: 1, y: 2}, params={a: 2})
    sol = kg.solve(model, (0, 100), sensitivities=[a])
    assert sol.stats["stiff"] and sol.stats["accepted"] < 500
    np.testing.assert_allclose(sol.grad(y, a), 1, rtol=1e-6)


def test_robertson_proves_stiff_and_is_solved_again():
    rhs = {x: -a * x + b * y * z, y: a * x - b * y * z - c * y**2, z: c * y**2, v: z}
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0, v: 0}, params={a: 0.04, b: 1e4, c: 3e7})
    found = gradient(model, 4e7, v, [a, b, c], rtol=1e-8)
    np.testing.assert_allclose(found, [7.683773e5, -3.068921, 5.114890e-4], rtol=1e-6)


@pytest.mark.parametrize("method, force", [("tsit5", 0), ("tsit5", 1e-30), ("rodas5p", 0)])
def test_a_state_at_rest_gets_steps_that_suit_its_gradient(method, force):
    rhs = {y: k * (a - y), z: b * sp.cos(40 * t), x: -x / 10}
    model = kg.Model(rhs, initial={y: 3, z: 0, x: 1}, params={k: 50, a: 3, b: force})
    found = gradient(model, 5, y + z + x, [a, b, k, y], saveat=[0.02, 5], method=method, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(
        found, [2 - np.exp(-1), (np.sin(0.8) + np.sin(200)) / 40, 0, np.exp(-1)], atol=2e-6
    )


def test_many_doses_in_no_order_and_a_control_for_each_interval():
    chance, j = np.random.default_rng(0), sp.Symbol("j", integer=True)
    given = {
        times: chance.uniform(0, 9.9, (5, 70)),
        w: chance.normal(size=70),
        u: chance.normal(size=(5, 10)),
    }
    dose = kg.Event(at=times[j], set={y: y + w[j]})
    model = kg.Model({y: u[sp.floor(t)] - y / 4}, initial={y: 0}, params=dict.fromkeys(given), events=[dose])
    found = gradient(model, 9.99, y, [w, times, u], params=given)
    left, ends = np.exp((given[times] - 9.99) / 4), np.exp((np.r_[:10, 9.99] - 9.99) / 4)
    np.testing.assert_allclose(
        found, np.c_[left, left * given[w] / 4, np.tile(4 * np.diff(ends), (5, 1))], rtol=1e-7
    )
    some = gradient(model, 9.99, y, ["w[7]", "w[3]", "w[4]"], params=given)
    np.testing.assert_allclose(some, left[:, [7, 3, 4]], rtol=1e-7)


@pytest.mark.parametrize("method, sparse", [("vern7", False), ("rodas5p", False), ("tsit5", True)])
def test_a_matrix_and_its_initial_values(method, sparse):
    size, chance = 24, np.random.default_rng(1)
    (i, j), matrix = (sp.Idx(name, size) for name in "ij"), chance.normal(size=(size, size)) / 6
    matrix *= chance.random(matrix.shape) < 0.2 if sparse else 1
    start = chance.normal(size=size)
    params = {w: scipy.sparse.csr_array(matrix) if sparse else matrix}
    model = kg.Model({u[i]: sp.Sum(w[i, j] * u[j], j)}, initial={u: start}, params=params)
    found = gradient(model, 1, sp.Sum(u[j] ** 2, j) / 2, [w, u], method=method)
    end = scipy.linalg.expm(matrix) @ start
    flow, by_matrix = scipy.linalg.expm_frechet(matrix.T, np.outer(end, start))
    np.testing.assert_allclose(found, np.r_[by_matrix[matrix != 0], flow @ end], atol=1e-7)


def test_factors_that_tables_drive():
    model, matrix = rod(300)
    decays, modes = np.linalg.eigh(matrix)
    found = gradient(model, 1, u[5], ["rate", "u"], params={"rate": 100}, method="rodas5p", rtol=1e-8)
    by_start = modes * np.exp(100 * decays) @ modes[5]
    np.testing.assert_allclose(found, np.r_[by_start @ matrix.sum(axis=1), by_start], atol=1e-7)


def test_constraints_that_need_pivoting_and_a_mass_matrix():
    """z = a x and v = b z, so that 2 x' + y' = -a b x, and y' = 0."""
    algebraic = {v: z - a * x, z: v - b * z}
    model = kg.Model(
        {x: -v, y: 0},
        algebraic=algebraic,
        mass=[[2, 1], [0, 1]],
        initial={x: 1, y: 0, v: 0, z: 0},
        params={a: 2, b: 3},
    )
    moments = np.array([0, 0.4, 1])
    decayed = np.exp(-3 * moments)
    found = gradient(model, 1, v, [a, b, x], saveat=moments)
    np.testing.assert_allclose(
        found, [3 * decayed @ (1 - 3 * moments), 2 * decayed @ (1 - 3 * moments), 6 * decayed.sum()]
    )


@pytest.mark.parametrize("method", ["em", "siea", "sriw1", "sra1"])
def test_noise_along_each_path(method):
    noise = {x: b * (1 + t), v: b} if method == "sra1" else {x: b * sp.cos(x), v: b * v}
    kick = kg.Event(at=0.33, set={v: a * v})
    model = kg.Model(
        {x: v, v: -a * sp.sin(x)}, noise=noise, initial={x: 1, v: 1}, params={a: 2, b: 0.4}, events=[kick]
    )
    options = {"method": method, "dt": 0.1, "seed": 3, "samples": 5, "saveat": [0.25, 0.7, 0.98]}
    forward = gradient(model, 1, x * v, [a, b, x], differentiation="forward", **options)
    np.testing.assert_allclose(gradient(model, 1, x * v, [a, b, x], **options), forward, atol=1e-13)


def test_branches_that_are_not_taken_and_slopes_that_are_infinite():
    """A tank that runs dry, a Hill term that stays at 0, and guards around values that do not exist."""
    rhs = {x: -a * sp.sqrt(x), y: 0, z: y**n / (1 + y**n) + sp.Piecewise((b * sp.log(y), y > 0), (b, True))}
    rhs[v] = sp.Max(b * (y - c), 1) + 1 / (1 + (k / y) ** 2) + 1 / (1 + sp.exp(1000 * a))
    rhs[y] = n * y * sp.log(k / y)
    model = kg.Model(rhs, initial={x: 1, y: 0, z: 0, v: 0}, params={a: 1, b: 2, c: np.inf, n: 0.5, k: 1})
    found = gradient(model, 3, x + z + v, [a, b, n, k], saveat=[1, 3], rtol=1e-8)
    np.testing.assert_allclose(found, [-0.5, 4, 0, 0], atol=1e-5)


@pytest.mark.parametrize("differentiation", ["forward", "reverse"])
def test_a_stiff_method_starts_where_a_hill_term_divides_by_zero(differentiation):
    model = kg.Model({y: a, z: 1 / (1 + (k / y) ** 2)}, initial={y: 0, z: 0}, params={a: 1, k: 1})
    found = gradient(model, 1, z, [a, k], method="rodas5p", differentiation=differentiation)
    np.testing.assert_allclose(found, [np.pi / 4 - 0.5, 0.5 - np.pi / 4], rtol=1e-8)


def test_an_infinite_derivative_is_no_number():
    model = kg.Model({y: -y}, initial={y: 0})
    for options in ({}, {"dt": 0.5}):
        assert np.isnan(gradient(model, 1, sp.sqrt(y), [y], **options))


def each_alone(formulas, params, **options):
    """The gradient of each formula by all `params`, on a first axis."""
    weights = sp.symbols(f"weight:{len(formulas)}")
    data = dict(zip(weights, np.where(np.eye(len(formulas)), 1, np.nan)[..., None], strict=True))
    model, loss = (
        kg.Model({z: 0}, initial={z: 0}, params=dict.fromkeys(params)),
        np.multiply(weights, formulas),
    )
    return gradient(model, 1, loss, list(params), params=params, data=data, method="rk4", dt=1, **options)


def test_kinks_have_the_mean_of_their_slopes():
    np.testing.assert_array_equal(each_alone(list(KINKS), {a: 0, b: 0, c: 0})[:, 0], list(KINKS.values()))


def test_limits_at_zero_and_past_overflow_are_those_of_forward_mode():
    params = {x: [0, 0, 0, 0.3, 3.5, 6.5], n: [1, 2, 3.5, 2, 2, 2], k: [0.7] * 4 + [500] * 2}
    for formulas, points in ((VANISHING, slice(4)), (LEVELLING, slice(4, None))):
        some = {name: values[points] for name, values in params.items()}
        forward = each_alone(formulas, some, differentiation="forward")
        assert np.isfinite(forward).all()
        np.testing.assert_allclose(each_alone(formulas, some), forward, atol=1e-12)


def test_a_slide_a_changing_period_and_values_from_before_a_round():
    events = [
        kg.Event(at=0.25, every=b, set={z: z + 1, b: b * c}),
        kg.Event(when=x > 0.5, set={v: v + z}),
        kg.Event(when=x > 0.5, set={z: z * v, c: c + x / 9}, values="trigger"),
    ]
    rhs = {
        x: sp.Piecewise((a, x < k), (-1, True)),
        y: sp.Piecewise((1, y < 0), (-a, True)),
        z: -z + x + y,
        v: -v / 2,
    }
    model = kg.Model(
        rhs, initial={x: 0, y: 0, z: 1, v: 2}, params={a: 0.7, b: 0.4, c: 1.1, k: 0.9}, events=events
    )
    options = {"end": 2.5, "loss": z * v + y, "by": [a, b, c, k, x, y], "saveat": 7}
    forward = gradient(model, differentiation="forward", **options)
    np.testing.assert_allclose(gradient(model, **options), forward, atol=1e-7)


def _ticking():
    tick = kg.Event(at=0.5, every=1, set={v: v * c, c: 1 / c}, name="tick", log=-2)
    cross = kg.Event(when=x > b, set={z: z + 1})
    rhs = {x: v, v: -a * x, z: -z / 50}
    return kg.Model(rhs, initial={x: 0, v: 1, z: 0}, params={a: 4, b: 0.2, c: 1.01}, events=[tick, cross])


def test_replays_change_no_bit(monkeypatch):
    """With a short ring and few checkpoints, many passes take what one did. Logs and saves stay those of the first."""
    options = {
        "params": {a: np.linspace(1, 5, 11)},
        "saveat": np.r_[np.linspace(0, 9, 40), [9] * 20],
        "rtol": 1e-5,
    }
    options |= {"loss": "(x - previous(z))**2", "sensitivities": [a, b, c, v], "differentiation": "reverse"}
    whole = kg.solve(_ticking(), (0, 9), **options)
    monkeypatch.setitem(tape._MOST_ENTRIES, False, 4)
    monkeypatch.setattr(tape, "CHECKPOINTS", 4)
    monkeypatch.setenv("KERNGEN_LAUNCH_STEPS", "13")
    replayed = kg.solve(_ticking(), (0, 9), **options)
    np.testing.assert_array_equal(replayed.grad("loss"), whole.grad("loss"))
    np.testing.assert_array_equal(replayed.events["tick"].t, whole.events["tick"].t)
    np.testing.assert_array_equal(replayed.y, whole.y)


def test_a_hundred_thousand_steps_fit_the_same_tape():
    spring, end = kg.Model({x: v, v: -a * x}, initial={x: 1, v: 0}, params={a: 1}), 1000
    options = {"method": "vern7", "dt": 0.01}
    wanted = [-end * np.sin(end) / 2, np.cos(end), np.sin(end)]
    np.testing.assert_allclose(gradient(spring, end, x, [a, x, v], **options), wanted, rtol=1e-9)
    code = code_of(spring, options | {"loss": x, "sensitivities": [a], "differentiation": "reverse"})
    # Less than a number for each step.
    assert code.plan.tape.numbers(gpu=False) < end / options["dt"] / 3


def test_a_backward_span():
    model = kg.Model(
        {y: -k * y}, initial={y: 1}, params={k: 0.5, a: -1}, events=[kg.Event(at=a, set={y: y + 1})]
    )
    found = gradient(model, -2, y, [k, a], saveat=[-0.5, -2])
    np.testing.assert_allclose(found, [0.5 * np.e**0.25 + 2 * np.e + np.e**0.5, 0.5 * np.e**0.5])


def test_parameters_that_events_set_also_give_an_initial_value_and_a_time():
    """The time is a difference, which would stand still if the scout moved both by as much."""
    events = [kg.Event(at=a - b, set={y: y + 1}), kg.Event(at=2.5, set={a: 0, b: 0})]
    model = kg.Model({y: -y}, initial={y: a**2}, params={a: 2, b: 1}, events=events)
    found = gradient(model, 3, y, [a, b])
    np.testing.assert_allclose(found, [4 * np.exp(-3) + np.exp(-2), -np.exp(-2)])


def test_a_long_sum_whose_terms_have_no_value_where_it_does_not_count():
    i, j = (sp.Idx(name, 40) for name in "ij")
    coupling = sp.Piecewise((sp.Sum(w[i, j] * sp.sin(u[j] / k), j), k > 0), (0, True))
    params = {a: 1, k: 0, w: np.ones((40, 40))}
    model = kg.Model({u[i]: coupling - a * u[i]}, initial={u: np.ones(40)}, params=params)
    seen = sp.Symbol("seen")
    loss = [u[0], sp.Sum(w[0, j] * sp.sin(seen * u[j]), j)]
    found = gradient(model, 1, loss, [a, k, u[0], u[1]], data={seen: np.nan})
    np.testing.assert_allclose(found, [-1 / np.e, 0, 1 / np.e, 0])
