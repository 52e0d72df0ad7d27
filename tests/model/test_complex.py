"""Complex models: their lowering to reals, and what is refused."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sympy as sp

import kerngen as kg

z, w, g, x, t = sp.symbols("z w g x t")
psi, H = sp.IndexedBase("psi"), sp.IndexedBase("H")
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def test_two_levels():
    model = kg.Model(
        {z: -sp.I * (z + w) / 2, w: "-1j*(z - w)/2"},
        initial={z: 1, w: 0},
        observables={"p": sp.Abs(w) ** 2, "coherence": z * sp.conjugate(w)},
        complex=[z, w],
    )
    sol = kg.solve(pickle.loads(pickle.dumps(model)), (0, 10), **TIGHT)
    exact = scipy.linalg.expm(-5j * np.array([[1, 1], [1, -1]]))[:, 0]
    assert sol["p"].dtype == float
    assert sol["p"] == pytest.approx(np.sin(5 * np.sqrt(2)) ** 2 / 2, rel=1e-8)
    assert sol.names == ("z", "w", "p", "coherence")
    np.testing.assert_allclose(sol.y, [*exact, abs(exact[1]) ** 2, exact[0] * exact[1].conj()], rtol=1e-8)


def test_stiff_and_not_holomorphic():
    model = kg.Model({z: sp.I * z - 1000 * (z - sp.conjugate(z))}, initial={z: 1}, complex=[z])
    sol = kg.solve(model, (0, 1000))
    assert sol["z"].real == pytest.approx(0.606530735529, rel=1e-5)
    assert sol["z"].imag == pytest.approx(0.000303265444, rel=1e-5)


def _reciprocal(function):
    return lambda v: function(1 / v + 0.0)


FUNCTIONS = {
    **{name: getattr(np, name) for name in "exp log sin cos tan sinh cosh tanh sqrt conjugate sign".split()},
    **{name: getattr(np, name) for name in "expm1 exp2 log2 log10".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()},
    "Abs": np.abs,
    "arg": np.angle,
    "log1p": np.vectorize(lambda v: complex(mpmath.log1p(v))),
    "cot": lambda v: 1 / np.tan(v),
    "sec": lambda v: 1 / np.cos(v),
    "csc": lambda v: 1 / np.sin(v),
    "coth": lambda v: 1 / np.tanh(v),
    "sech": lambda v: 1 / np.cosh(v),
    "csch": lambda v: 1 / np.sinh(v),
    "sinc": lambda v: np.sin(v) / v,
    "exprel": lambda v: np.expm1(v) / v,
    "logistic": lambda v: 1 / (1 + np.exp(-v)),
    "acsc": _reciprocal(np.arcsin),
    "asec": _reciprocal(np.arccos),
    "acot": _reciprocal(np.arctan),
    "acsch": _reciprocal(np.arcsinh),
    "asech": _reciprocal(np.arccosh),
    "acoth": _reciprocal(np.arctanh),
}
POWERS = ("1/z", "z**2", "z**7", "z**-3", "z**1.5", "z**0.3", "z**w", "2**z", "(-2)**z", "w/z", "z**(1j)")


@pytest.fixture(scope="module")
def values_at():
    formulas = {name: f"{name}(z)" for name in FUNCTIONS} | {f"p{k}": text for k, text in enumerate(POWERS)}
    model = kg.Model({}, params={"z": 0j, "w": 0.7 - 0.4j}, observables=formulas)
    solver = kg.Solver(model, on_failure="ignore")
    return lambda points: solver.solve((0, 0), params={"z": np.array(points)})


def test_functions_have_numpys_values_and_branches(values_at):
    rng = np.random.default_rng(0)
    scattered = 10 ** rng.uniform(-9, 1, 300) * np.exp(2j * np.pi * rng.random(300))
    on_axes = [complex(*p) for v in (-3, -0.4, 0.4, 3) for p in ((v, 0), (0, v), (v, -1e-30), (-1e-30, v))]
    points = np.array([*scattered, *on_axes])
    sol = values_at(points)
    expected = {name: function(points) for name, function in FUNCTIONS.items()}
    expected |= {f"p{k}": eval(text, {"z": points, "w": 0.7 - 0.4j}) for k, text in enumerate(POWERS)}
    for name, values in expected.items():
        np.testing.assert_allclose(sol[name], values, rtol=2e-14, err_msg=name)


def test_functions_keep_their_digits_at_the_extremes(values_at):
    points = np.array([-4 + 1e-20j, 800 + 1j, 1 - 800j, 1e200 + 1e200j, 1e-200 - 1e-200j])
    sol = values_at(points)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(sol["sqrt"]), part(np.sqrt(points)), rtol=1e-15)
    for name in ("tan", "tanh", "log", "asin", "acosh", "atanh"):
        np.testing.assert_allclose(sol[name], FUNCTIONS[name](points), rtol=1e-14, err_msg=name)
    np.testing.assert_allclose(sol["p0"], 1 / points, rtol=1e-15)
    origin = values_at([0j])
    found = [origin[name][0] for name in ("sqrt", "sign", "arg", "sinc", "exprel", "p5", "p6")]
    assert found == [0, 0, 0, 1, 1, 0, 0]


def test_real_names_stay_real_and_what_cancels_is_real():
    a, conj = sp.Symbol("a", real=True), sp.conjugate
    real = {
        "root": x**0.5,
        "norm": z * conj(z),
        "current": sp.I * (z * conj(w) - conj(z) * w),
        "wave": sp.Abs(1 + sp.exp(sp.I * a)),
    }
    model = kg.Model({}, params={x: -4, a: 1, z: 1 + 2j, w: 3 - 1j}, observables=real)
    sol = kg.solve(model, (0, 0), on_failure="ignore")
    assert sol.y.dtype == float
    np.testing.assert_allclose(sol.y, [np.nan, 5, -14, abs(1 + np.exp(1j))])


@pytest.mark.parametrize("sparse", [False, True])
def test_a_hamiltonian(sparse):
    n, rng = 14, np.random.default_rng(1)
    upper = np.diag(rng.normal(size=n - 1) + 1j * rng.normal(size=n - 1), 1) + np.diag(rng.normal(size=n))
    matrix, (i, j) = upper + upper.conj().T, (sp.Idx(name, n) for name in "ij")
    model = kg.Model(
        {psi[i]: -sp.I * sp.Sum(H[i, j] * psi[j], j)},
        params={H: scipy.sparse.csr_array(matrix) if sparse else matrix},
        initial={psi[i]: sp.exp(sp.I * i)},
        observables={"norm": sp.Sum(sp.Abs(psi[j]) ** 2, j), "all": sp.Product(psi[j], (j, 0, 3))},
    )
    assert model.complex == ("H", "psi")
    solver = kg.Solver(model, **TIGHT)
    for given in (None, 2 * matrix.conj(), matrix.real, scipy.sparse.csr_array(matrix.T)):
        sol = solver.solve((0, 1), params={} if given is None else {H: given})
        used = matrix if given is None else scipy.sparse.csr_array(given).toarray()
        exact = scipy.linalg.expm(-1j * used) @ np.exp(1j * np.arange(n))
        np.testing.assert_allclose(sol["psi"], exact, atol=1e-8)
        np.testing.assert_allclose([sol["norm"], sol["all"]], [n, exact[:4].prod()], rtol=1e-7)
        np.testing.assert_array_equal(sol.params["H"], used)
    assert sol["psi[3]"] == sol.final["psi"][3] == sol["psi.re"][3] + 1j * sol["psi.im[3]"]
    assert sol.to_xarray()["psi"].dims == ("i",)


def test_elements_that_are_written_one_by_one_keep_their_order():
    model = kg.Model({psi[0]: sp.I, x: 1, psi[1]: 2 * sp.I}, initial={"psi": [1j, 2], x: 0})
    run = kg.Solver(model).start(0)
    np.testing.assert_allclose(run.advance(1)["psi"], [2j, 2 + 2j])
    np.testing.assert_allclose(run.y, [2j, 1, 2 + 2j])


def test_extending_with_a_mass_a_constraint_and_a_choice():
    model = kg.Model({"z": "z"}, initial={"z": "1 + 1j"}, mass=[[1j]], observables={"twice": "2*z"})
    names = model.symbols
    wider = model.extend(
        algebraic={w: w - sp.conjugate(names["twice"])},
        initial={w: 0},
        observables={"late": "Piecewise((z, t > 0.5), (1, True))"},
        complex=[w],
    )
    sol = kg.solve(wider, (0, 1), saveat=[0.25, 1], **TIGHT)
    exact = (1 + 1j) * np.exp(-1j * sol.t)
    np.testing.assert_allclose(sol["w"], 2 * exact.conj(), rtol=1e-7)
    np.testing.assert_allclose(sol["late"], [1, exact[1]], rtol=1e-7)


def test_equations_of_second_order():
    u = sp.Function("u")(t)
    model = kg.Model.from_equations([u.diff(t, 2) - 2j * u], initial={u: 1, u.diff(t): 1}, complex=[u])
    sol = kg.solve(model, (0, 1), initial={"u_t": 1 + 1j}, **TIGHT)
    assert sol["u"] == pytest.approx(np.exp(1 + 1j), rel=1e-8)


def test_one_real_process_drives_both_parts():
    model = kg.Model({z: 0, x: 0}, noise={z: 3 + 4j, x: 1}, initial={z: 1j, x: 0})
    options = {"dt": 0.1, "samples": 4000, "seed": 1}
    paths = kg.solve(model, (0, 1), **options)
    np.testing.assert_allclose(((paths["z"] - 1j) / (3 + 4j)).imag, 0, atol=1e-14)
    assert abs(np.corrcoef(paths["z"].real, paths["x"])[0, 1]) < 0.06
    moments = kg.solve(model, (0, 1), reduce="moments", **options)
    assert moments.mean["z"] == pytest.approx(paths["z"].mean())
    assert moments.var["z"] == pytest.approx(paths["z"].var(ddof=1))
    assert moments.var["z"] == pytest.approx(25, rel=0.1)
    again = kg.solve(model, (1, 1), initial=paths.final, **options | {"seed": 2})
    np.testing.assert_array_equal(again["z"], paths["z"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rhs": {z: z, x: z}}, "equation of 'x' is complex"),
        ({"noise": {x: sp.I}}, "noise of 'x' is complex"),
        ({"events": [kg.Event(z > 1)]}, "compares a complex value"),
        ({"events": [kg.Event(at=g)], "params": {g: 1j}}, "schedule of event 'event0' is complex"),
        ({"events": [kg.Event(at=1, set={x: z})]}, "sets 'x' is complex"),
        ({"observables": {"m": sp.Max(z, 0)}}, "complex value to Max"),
        ({"observables": {"m": sp.gamma(z)}}, "complex value to gamma"),
        ({"observables": {"m": kg.Table([0, 1], [0, 1])(z)}}, "complex value to"),
        ({"mass": [[1, 0], [1, 1]]}, "real state 'x' complex"),
        ({"complex": ["zz"]}, "complex names 'zz'"),
        ({"complex": 3}, "complex must be a list"),
        ({"params": {sp.Symbol("a", real=True): 1j}}, "without real=True"),
        ({"rhs": {z: sp.I}, "complex": None}, "not a real number"),
        ({"rhs": {z: "2j"}, "complex": None}, "not a real number"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.Model(**{"rhs": {z: z, x: x}, "complex": [z]} | arguments)
