"""The form of traced formulas: branches, long sums, and what a Model does with them."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import sympy as sp
from scipy import interpolate, special
from scipy.integrate import solve_ivp

import kerngen as kg
from kerngen.model.arrays import Item, Numbers
from tests.model.test_extend import identity, source
from tests.model.tracing import styles

RANDOM = np.random.default_rng(2)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def test_lorenz_is_the_symbolic_kernel():
    traced = kg.Model.from_function(*styles.STYLES["lorenz"])
    x, y, z, sigma, rho, beta = (traced.symbols[name] for name in "x y z sigma rho beta".split())
    rhs = {x: sigma * (y - x), y: x * (rho - z) - y, z: x * y - beta * z}
    symbolic = kg.Model(rhs, initial=traced.initial, params=traced.params)
    assert identity(traced) == identity(symbolic)
    assert source(traced)["model.c"].split("*/", 1)[1] == source(symbolic)["model.c"].split("*/", 1)[1]


def test_what_both_sides_share_stays_outside():
    def f(t, y, k):
        if t < 1:
            return [-k * y[0] + 5, y[0]]
        return [-k * y[0], y[0]]

    model = kg.Model.from_function(f, {"a": 1, "b": 0}, {"k": 1.0})
    t, a, b, k = (model.symbols[name] for name in "tabk")
    assert model.rhs[a].doit() == -k * a + sp.Piecewise((5, t < 1), (0, True)) and model.rhs[b] == a


def test_a_guard_gives_nan():
    def f(t, y):
        if y[0] < 0:
            raise ValueError("negative")
        return -y

    [(x, slope)] = kg.Model.from_function(f, {"x": 1}).rhs.items()
    assert slope.subs(x, -1) is sp.nan and slope.subs(x, 2) == -2


def in_statements(t, y):
    dy = np.zeros(len(y))
    for i in range(len(y)):
        if y[i] > 1 and t < 5:
            dy[i] = -y[i]
        elif 0 < y[i] <= 0.5:
            dy[i] += 2
    return dy


def in_appends(t, y):
    slopes = []
    for value in y:
        if value > 1 and t < 5:
            slopes.append(-value)
            continue
        slopes.append(2 if 0 < value <= 0.5 else 0)
    return slopes


def one_slope(t, value):
    if value > 1 and t < 5:
        return -value
    return 2 * (0 < value <= 0.5)


def in_helpers(t, y):
    return [one_slope(t, value) for value in y]


@pytest.mark.parametrize("f", [in_statements, in_appends, in_helpers])
def test_independent_branches_add_up(f):
    model = kg.Model.from_function(f, np.linspace(0, 2, 50))
    state = model.states[31]
    assert model.rhs[state].atoms(sp.Indexed) == {state}
    found = [model.rhs[state].subs({state: v, model.time: t}) for t in (0, 6) for v in (-1, 0.5, 0.7, 3)]
    assert found == [0, 2, 0, -3, 0, 2, 0, 0]


def test_branches_that_cannot_be_joined_are_followed_to_the_end():
    def f(t, y):
        first, second, chosen = np.zeros(2), np.zeros(2), []
        target = first if t < 1 else second
        target[0] = 7
        for value in y:
            if value > 0:
                chosen.append(value)
        return first + len(chosen) + y[0 if t < 2 else 1]

    model = kg.Model.from_function(f, {"a": 1, "b": 1})
    for t, a, b in [(0, 1, -2), (1.5, 3, 4), (3, -1, -2)]:
        point = dict(zip([model.time, *model.states], (t, a, b), strict=True))
        assert [float(slope.subs(point)) for slope in model.rhs.values()] == f(t, np.array([a, b])).tolist()


def epidemic(t, y, beta, contacts):
    s, i, _ = y.reshape(3, -1)
    infections = beta * s * (contacts @ (i / y.reshape(3, -1).sum(axis=0)))
    return np.concatenate([-infections, infections - i / 5, i / 5])


LAYERS = [(RANDOM.normal(size=(m, n)) / 4, RANDOM.normal(size=m)) for m, n in [(32, 2), (32, 32), (2, 32)]]


def network(t, y):
    for weights, bias in LAYERS[:-1]:
        y = np.tanh(weights @ y + bias)
    return LAYERS[-1][0] @ y + LAYERS[-1][1]


def in_loops(t, y, W):
    return [sum(W[i, j] * math.sin(y[j] - y[i]) for j in range(len(y)) if j != i) for i in range(len(y))]


LARGE = {
    "kuramoto": (styles.kuramoto, RANDOM.random(200), {"omega": RANDOM.random(200), "K": 1.0}),
    "epidemic": (epidemic, RANDOM.random(48), {"beta": 0.1, "contacts": RANDOM.random((16, 16))}),
    "network": (network, [1.0, 0.0], {}),
    "loops": (in_loops, RANDOM.random(14), {"W": RANDOM.random((14, 14))}),
}


def test_all_to_all_coupling_is_one_sum_a_row():
    model = kg.Model.from_function(*LARGE["kuramoto"])
    y = model.symbols["y"]
    [total] = model.rhs[y[7]].atoms(sp.Sum)
    [(j, first, last)] = total.limits
    assert (first, last) == (0, 199) and total.function.doit() == sp.sin(y[j] - y[7])
    assert model._axes == {"y": ("y_index",)}


def test_a_networks_rows_share_their_activations_and_weights():
    model = kg.Model.from_function(*LARGE["network"])
    rows = [next(term for term in slope.args if isinstance(term, sp.Sum)) for slope in model.rhs.values()]
    assert all(isinstance(factor, Item) for row in rows for factor in row.function.args)
    (weights, layer), (same_weights, same_layer) = ([f.args[0] for f in row.function.args] for row in rows)
    assert (
        isinstance(weights, Numbers) and weights is same_weights and layer is same_layer and len(layer) == 32
    )
    assert identity(pickle.loads(pickle.dumps(model))) == identity(model)
    assert identity(kg.Model.from_function(*LARGE["network"])) == identity(model)


def test_long_sums_solve():
    contacts, pulls = RANDOM.random((12, 12)), scipy.sparse.random(12, 12, 0.3, rng=1, format="csr")
    weights = RANDOM.normal(size=(12, 12))

    def f(t, y, k):
        return k * (contacts @ y) / 12 - np.tanh(weights @ np.tanh(y)) + in_loops(t, y, weights) - pulls @ y

    start = RANDOM.random(12)
    found = kg.solve(kg.Model.from_function(f, start, {"k": 0.3}), (0, 1), params={"k": 0.5}, **TIGHT)
    expected = solve_ivp(f, (0, 1), start, args=(0.5,), **TIGHT).y[:, -1]
    np.testing.assert_allclose(found.y.ravel(), expected, rtol=1e-7)


def test_matrices_are_parameters():
    model = kg.Model.from_function(*LARGE["epidemic"])
    contacts = model.symbols["contacts"]
    [total] = model.rhs[model.states[3]].atoms(sp.Sum)
    assert contacts[3, total.variables[0]] in total.function.args
    model = kg.Model.from_function(
        lambda t, y, A: A @ y, [1, 2], {"A": scipy.sparse.csr_array([[0, 1], [2, 0]])}
    )
    A, y = model.symbols["A"], model.symbols["y"]
    assert [slope.doit() for slope in model.rhs.values()] == [A[0, 1] * y[1], A[1, 0] * y[0]]


def test_sizes_and_options_are_constants():
    def f(t, y, n, order, mode, drive, k, rate):
        return [k * rate * y[order][i] + (drive(t) if mode == "on" else 0) for i in range(n)]

    params = {"n": 2, "order": np.array([1, 0]), "mode": "on", "drive": math.sin, "k": 3, "rate": None}
    model = kg.Model.from_function(f, [1, 2], params)
    t, y, k, rate = (model.symbols[name] for name in ("t", "y", "k", "rate"))
    assert dict(model.params) == {k: 3, rate: None}
    assert model.rhs[y[0]].doit() == k * rate * y[1] + sp.sin(t)


def test_tables_c_functions_and_scipys_events():
    wind, cube = kg.Table([0, 10], [0, 20]), kg.c_function("cube", ["x"], "return x * x * x;")

    def ground(t, y, g):
        return y[0]

    def apex(t, y, g):
        return y[1]

    ground.terminal, ground.direction = True, -1
    model = kg.Model.from_function(
        lambda t, y, g: [y[1], -g, math.fabs(wind(t)) + cube(t)],
        {"h": 0, "v": "g", "x": 0},
        {"g": 9.8},
        events=[ground, apex],
        observables={"energy": "g * h + v**2 / 2"},
    )
    sol = kg.solve(model, (0, 10), **TIGHT)
    assert sol.ended_by == "ground" and [event.name for event in model.events][1:] == [
        "apex_rising",
        "apex_falling",
    ]
    np.testing.assert_allclose(
        [sol.t_end, sol["x"].item(), sol["energy"].item()], [2, 8, 9.8**2 / 2], rtol=1e-8
    )


GRID, DATA = styles.HOURS, styles.READINGS
CURVES = [
    *(
        interpolate.interp1d(GRID, DATA, kind, bounds_error=False, fill_value=fill)
        for kind in "linear previous next nearest nearest-up zero quadratic cubic".split()
        for fill in ("extrapolate", (1.0, 2.0))
    ),
    interpolate.interp1d(GRID, [DATA, DATA**2]),
    interpolate.CubicSpline(GRID, DATA, bc_type="natural"),
    interpolate.CubicSpline(GRID, np.append(DATA[:-1], DATA[0]), bc_type="periodic"),
    interpolate.make_interp_spline(GRID, DATA),
    interpolate.UnivariateSpline(GRID, DATA, s=0.1, ext=3),
    lambda x: np.interp(x, GRID, DATA, left=0, right=5),
    lambda x: np.interp(x, GRID, DATA, period=2),
    lambda x: np.interp(x, [0, 1, 1, 2], [0, 1, 3, x]),
    lambda x: interpolate.interp1d(GRID, DATA)(x),
    lambda x: np.piecewise(x, [x < 0, x > 1], [0, lambda v: v**2, 3]),
    lambda x: np.select([x < 0, x < 1], [1, x], 2),
    lambda x: round(x) + int(x) + math.floor(x) + math.ceil(x) + np.round(x, 1) + math.fmod(x, 0.3),
    lambda x: np.sinc(x) + np.logaddexp(x, 1) + math.log(2 + x * x, 3) + math.atan2(x, 2) + special.exprel(x),
    lambda x: np.std([x, 1, 2]) + np.cumsum([x, x])[1] + np.trapezoid([x, 1, x]) + np.r_[x, 1].sum(),
    lambda x: np.convolve([x, 1, x], [1, -1], "same") @ np.linspace(0, x, 3) + np.trace(np.diag([x, x])),
    lambda x: np.vectorize(lambda v: v if v > 0 else 0.0)([x, -x]).sum() + np.poly1d([1, 2])(x),
    lambda x: np.subtract.outer([x, 1], [2, x]).max() + any(v > 1 for v in (x, -x)) + math.fsum([x, 1]),
    lambda x: np.where(np.array([x, 1]) > 0.5, x, 0).astype(float).clip(0, 2).sum() + isinstance(x, float),
]


@pytest.mark.parametrize("curve", CURVES)
def test_a_curve_passes_the_comparison_with_itself(curve):
    model = kg.Model.from_function(lambda t, y: [np.sum(curve(y[0]))], {"x": 0.625})
    assert model.rhs[model.states[0]].has(model.states[0])


def test_a_file_defines_one(tmp_path):
    (tmp_path / "rates.py").write_text("from math import exp\ndef rate(t, k): return k * exp(0 * t)\n")
    (tmp_path / "decay.py").write_text(
        "import kerngen as kg\nimport rates\n"
        "def f(t, y, k):\n    return -rates.rate(t, k) * y if t < 1 else 0 * y\n"
        "model = kg.Model.from_function(f, {'x': 1.0}, {'k': 2.0})\n"
    )
    model = pickle.loads(pickle.dumps(kg.load(tmp_path / "decay.py")))
    assert identity(model) == identity(kg.load(tmp_path / "decay.py"))
    command = [sys.executable, "-m", "kerngen", "run", tmp_path / "decay.py", "--t-span", "0", "3"]
    subprocess.run([*command, "-o", tmp_path / "out.npz"], check=True)
    assert kg.open(tmp_path / "out.npz")["x"].item() == pytest.approx(math.exp(-2), rel=1e-5)
