"""`_rhs` and `_jacobian` give what SymPy makes of the equations at one point."""

import numpy as np
import pytest
import scipy.sparse
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from tests.vendored import run_main

t, x, v, w, a, b = sp.symbols("t x v w a b")
doses = sp.IndexedBase("doses")


def in_c(folder, model, points, target="cpu", jacobian=True, **options):
    """The slopes and the matrices at each (t, y, params)."""
    lines = ["m_real slope[M_STATES], matrix[M_STATES * M_STATES];", "(void)matrix;"]
    for k, (time, *arrays) in enumerate(points):
        y, params = (
            "NULL" if items is None else f"(m_real[]){{{', '.join(str(float(item)) for item in items)}}}"
            for items in arrays
        )
        for function, result in [("rhs", "slope"), ("jacobian", "matrix")][: 1 + jacobian]:
            lines += [
                f"memset({result}, 255, sizeof {result});",
                f"CHECK(m_{function}({time}, {y}, {params}, {result}) == M_OK);",
                f'show_as("{result}{k}", {result});',
            ]
    shown = run_main(folder, model, target, "\n".join(lines), **options)
    return [[shown.get(f"{result}{k}") for k in range(len(points))] for result in ("slope", "matrix")]


def differences(function, y, step=1e-6):
    return np.transpose([(function(y + d) - function(y - d)) / (2 * step) for d in step * np.eye(len(y))])


def header(model, **options):
    return kg.generate(model, **options).files["m.h"]


SWITCHING = {
    x: sp.Piecewise((a * v, t < 1), (-(x**2), v > 0.5), (sp.exp(x * v), True)) + abs(x - v) / b,
    v: sp.Max(x, v, 0.3) * sp.Min(a * x, 1) - sp.sign(x) * v + sp.floor(3 * x) + sp.Heaviside(t - 1.5) * x,
    w: -sp.sqrt(w) * sp.sin(t) + sp.Mod(x, 0.7),
}


@pytest.mark.parametrize(
    ("target", "dtype"), [("cpu", "float64"), ("cpu", "float32"), ("opencl", "float64"), ("cuda", "float32")]
)
def test_switches_are_taken_at_the_point_and_tangents_left_out(target, dtype, tmp_path):
    events = [kg.Event(at=0.5, set={a: 2 * a})]
    model = kg.Model(SWITCHING, initial={x: 1, v: 0, w: 1}, params={a: 2.0, b: 3.0}, events=events, name="m")
    random = np.random.default_rng(0)
    points = [
        (k / 8 + 0.0625, random.uniform([-1, -1, 0.1], 1), random.uniform(1, 2, 2) if k % 2 else None)
        for k in range(16)
    ]
    options = {"method": "rosenbrock23", "dtype": dtype, "sensitivities": [b] * (target == "cpu")}
    slopes, matrices = in_c(tmp_path, model, points, target, **options)
    exact = sp.lambdify([t, [x, v, w], [a, b]], list(SWITCHING.values()), "math")
    tolerance = 1e-14 if dtype == "float64" else 2e-6
    for (time, y, params), slope, matrix in zip(points, slopes, matrices, strict=True):

        def function(y, time=time, params=(2, 3) if params is None else params):
            return np.array(exact(time, y, params))

        assert_allclose(slope, function(y), rtol=tolerance, atol=tolerance)
        assert_allclose(matrix.reshape(3, 3), differences(function, y), rtol=1e-6, atol=1e-8 + tolerance)


def test_what_guards_the_steps_is_no_part_of_them(tmp_path):
    """The kernel continues a root past its edge, and puts 0 for an infinite derivative."""
    model = kg.Model({x: -sp.sqrt(x)}, initial={x: 1}, name="m")
    slopes, matrices = in_c(tmp_path, model, [(0, [y], None) for y in (4, 0, -1)], method="rodas4")
    assert_allclose(np.ravel(slopes), [-2, 0, np.nan])
    assert_allclose(np.ravel(matrices), [-0.25, -np.inf, np.nan])


@pytest.mark.parametrize("target", ["cpu", "simd", "opencl", "cuda"])
def test_tables_lists_and_c_functions(target, tmp_path):
    line = kg.Table([0, 1, 2], [0, 2, 3], name="line")
    steps = kg.Table([0, 1, 2], [5, 6, 7], method="previous")
    u = sp.Symbol("u")
    cube = kg.c_function("cube", [u], "return pow(u, 3);", derivatives=[3 * u**2])
    rhs = {x: line(v) * steps(t) + doses[1] * x, v: cube(x * a) + doses[sp.floor(t)]}
    model = kg.Model(rhs, initial={x: 1, v: 0}, params={a: 2.0, doses: [1, 1]}, name="m")
    points = [(0.5, [1, 0.25], None), (1, [0.5, 1.5], [3]), (2, [0, 5], None)]
    slopes, matrices = in_c(tmp_path, model, points, target, method="kvaerno3", params={doses: [10, 20]})
    assert_allclose(slopes, [[2.5 + 20, 8 + 10], [15 + 10, 3.375 + 20], [21, np.nan]], rtol=1e-14)
    assert_allclose(matrices, [[20, 10, 24, 0], [20, 6, 20.25, 0], [20, 0, 0, 0]], rtol=1e-14)


@pytest.mark.parametrize("size", [5, 40])
def test_ranges_and_matrices(size, tmp_path):
    i, j, (u, dense, links) = sp.Idx("i", size), sp.Idx("j", size), map(sp.IndexedBase, ("u", "A", "L"))
    random = np.random.default_rng(1)
    full, thin, y = random.random((size, size)), np.triu(random.random((size, size))), random.random(size)
    coupling = sp.Sum(dense[i, j] * sp.sin(u[j] - u[i]), j) + sp.Sum(links[i, j] * u[j], j)
    model = kg.Model(
        {u[i]: coupling - u[(i + 1) % size] * sp.sqrt(i + 1)},
        initial={u[i]: 0},
        params={dense: full, links: scipy.sparse.csr_array(thin)},
        name="m",
    )

    def function(y):
        return (
            (full * np.sin(y - y[:, None])).sum(1) + thin @ y - np.roll(y, -1) * np.sqrt(1 + np.arange(size))
        )

    [slope], [matrix] = in_c(tmp_path, model, [(0, y, None)], method="bdf")
    assert_allclose(slope, function(y), atol=1e-13)
    assert_allclose(matrix.reshape(size, size), differences(function, y), atol=1e-7)


def test_a_long_range_takes_no_more_code():
    def added(size):
        i, u = sp.Idx("i", size), sp.IndexedBase("u")
        rhs = {u[i]: u[(i + 1) % size] - 2 * u[i] ** 2 + u[(i - 1) % size]}
        text = kg.generate(kg.Model(rhs, initial={u[i]: 1}, name="m"), method="bdf").files["m.c"]
        return text[text.index("The equations at one point") : text.index("int m_jacobian")].count("\n")

    assert added(400) == added(100) < 150


def test_with_a_mass_matrix_the_slope_is_the_right_side_and_a_constraint_gives_its_residual(tmp_path):
    model = kg.Model(
        {x: v + w, v: -a * x},
        mass=[[0, 2], [4, 1]],
        algebraic={w: w**3 + w - x},
        initial={x: 1, v: 0, w: 0},
        params={a: 9.0},
        name="m",
    )
    [slope], [matrix] = in_c(tmp_path, model, [(0, [1, 2, 3], None)])
    assert_allclose(slope, [5, -9, 29])
    assert_allclose(matrix, [0, 1, 1, -9, 0, 0, -1, 0, 28])
    assert "M y' = f" in header(model) and "residuals" in header(model)


def test_noise_leaves_the_drift_as_it_is_written(tmp_path):
    model = kg.Model({x: -2 * x}, initial={x: 1}, noise={x: 3 * x}, calculus="stratonovich", name="m")
    assert_allclose(in_c(tmp_path, model, [(0, [5], None)], jacobian=False, dt=0.1)[0], [[-10]])


def test_a_jump_process_has_its_rate_equations(tmp_path):
    reactions = [kg.Reaction("-> x", rate=3 * t), kg.Reaction("x -> 2 v", k=a)]
    model = kg.Model(reactions=reactions, initial={x: 9, v: 0}, params={a: 0.5}, name="m")
    slopes, _ = in_c(tmp_path, model, [(2, [5, 1], None)], jacobian=False, method="gillespie")
    assert_allclose(slopes, [[6 - 2.5, 5]])


def test_a_complex_model_has_real_and_imaginary_parts(tmp_path):
    model = kg.Model({x: sp.I * a * x**2}, initial={x: 1 + 0j}, params={a: 2.0}, name="m")
    [slope], [matrix] = in_c(tmp_path, model, [(0, [1, 3], None)], method="rodas4")
    value, derivative = 2j * (1 + 3j) ** 2, 4j * (1 + 3j)
    assert_allclose(slope, [value.real, value.imag])
    assert_allclose(matrix, [derivative.real, -derivative.imag, derivative.imag, derivative.real])


def test_missing_arguments_are_refused(tmp_path):
    """A list without a default is no obstacle if only an event reads it."""
    events = [kg.Event(at=1, set={x: doses[0]})]
    model = kg.Model({x: -a * x}, params={a: None, doses: None}, events=events, name="m")
    body = """
    m_real y[] = {2}, rate[] = {3}, slope[1];
    CHECK(m_rhs(0, y, NULL, slope) == M_ERROR_ARGUMENT && m_jacobian(0, y, NULL, slope) == M_ERROR_ARGUMENT);
    CHECK(m_rhs(0, NULL, rate, slope) == M_ERROR_ARGUMENT && m_rhs(0, y, rate, NULL) == M_ERROR_ARGUMENT);
    CHECK(m_rhs(0, y, rate, y) == M_ERROR_ARGUMENT);
    CHECK(m_rhs(0, y, rate, slope) == M_OK);
    SHOW(slope);
    """
    assert run_main(tmp_path, model, "cpu", body, method="rosenbrock23")["slope"] == -6


@pytest.mark.parametrize(
    ("slope", "reason"),
    [
        (-kg.delay(x, 1), "have delays"),
        (doses[0], "read doses, a list without a default"),
        (sp.Sum(doses[sp.Idx("k", 50)] * x, sp.Idx("k", 50)), "read doses, a list without a default"),
    ],
)
def test_where_they_would_mean_nothing_the_header_says_why(slope, reason):
    model = kg.Model({x: slope}, initial={x: 1}, params={doses: None}, name="m")
    text = header(model, method="rodas4")
    assert f"There is no m_rhs or m_jacobian, since the equations {reason}" in text
    assert "m_rhs(" not in text


def test_only_a_stiff_method_brings_the_jacobian():
    text = header(kg.Model({x: -x}, initial={x: 1}, name="m"))
    assert "m_rhs(" in text and "m_jacobian" not in text
