"""Values and derivatives that are finite come out finite: at zeros, at poles and past overflow."""

import functools

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import kerngen as kg
from kerngen.graph.derive import along
from kerngen.graph.evaluation import cost
from kerngen.kernel.model_graph import ModelGraph
from tests import problems

x, y, n, k, t, idle = sp.symbols("x y n k t idle")
exp, log = sp.exp, sp.log
u = k * (x - 5)
# As x goes to 0.
VANISHING = [
    exp(k + n * log(x)),
    exp(log(k) + n * log(k * x) - k * x),
    1 - exp(n * log(x / k)),
    1 / (1 + exp(n * (log(x) - log(k)))),
    1 / (1 + exp(-n * log(x) + k)),
    x ** (n + 1) * log(x),
    x**2 * log(k / x),
    x**3 * (n - log(x)) ** 2,
    x**n / (k**n + x**n),
    1 / (1 + (x / k) ** n),
    1 / (1 + (k / x) ** n),
    1 / (1 + (k / x) ** 2),
    1 / (1 + k * x**-n),
    n / (1 + k / x),
    1 / (1 + k / x + n / x**2),
    (1 + k / x) ** -2,
    exp(-k / x),
    exp(-((log(x) - k) ** 2)),
    sp.erf(log(x) - k),
    sp.sqrt(x) * sp.sin(k * x**2) + sp.sqrt(x) * sp.tanh(x**2 / k),
]
# As u goes far from 0, either way.
LEVELLING = [
    1 / (exp(u) + exp(-u)),
    exp(u) / (1 + exp(u)),
    exp(u) / (1 + exp(u)) ** 2,
    3 * exp(500.0 * (x - 5.0)) / (1 + exp(500.0 * (x - 5.0))) ** 2,
    1 / (1 + exp(u)) ** 2,
    (1 + exp(u)) ** -n,
    1 / (n + exp(u)),
    n * exp(u) / (k + n * (exp(u) - 1)),
    (exp(u) - exp(-u)) / (exp(u) + exp(-u)),
    (exp(u) - 1) / (exp(u) + 1),
    n * exp(u) / (exp(u) + 3 * exp(n * u) + exp(u / n)),
    exp(u + 3) / (exp(u + 3) - 1) ** 2,
    1 / sp.cosh(u) ** 2,
    sp.sinh(u) / sp.cosh(u) ** 3,
    sp.tanh(u) / sp.cosh(u),
    exp(-exp(u)),
    exp(u) * exp(-exp(u)),
    sp.atan(exp(u)),
    log(1 + exp(u)) / k,
    log(sp.cosh(u)) / k,
]
# As x grows.
SATURATING = [
    x**n / (k**n + x**n),
    k**n / (k**n + x**n),
    (x / k) ** n / (1 + (x / k) ** n),
    (1 + 3 * x**n) / (k + x**n),
    (x / k) ** 8 / (1 + (x / k) ** 8),
    x**4 / (16 + x**4),
    1 / (1 + x**8),
    (x**n / (k + x**n)) ** 2,
]
both_precisions = pytest.mark.parametrize("dtype", ["float64", "float32"])


@functools.cache
def observing(*formulas):
    observables = {f"f{j}": formula for j, formula in enumerate(formulas)}
    return kg.Model({idle: 0}, initial={idle: 0}, params=dict.fromkeys([x, n, k]), observables=observables)


def compare(formulas, points, dtype, precision):
    """With SymPy's derivatives in 400 digits, where nothing overflows, and 1e-100 stands for 0."""
    params = dict(zip([x, n, k], np.array(points, dtype).T, strict=True))
    options = {"method": "rk4", "dt": 1, "sensitivities": [x, n, k], "target": "cpu", "dtype": dtype}
    sol = kg.solve(observing(*formulas), (0, 1), params=params, **options)
    for j, formula in enumerate(formulas):
        exact = sp.lambdify([x, n, k], [formula, *map(formula.diff, [x, n, k])], "mpmath")
        with mp.workdps(400):
            rows = [exact(*(mp.mpf(float(c) or 1e-100) for c in p)) for p in np.array(points, dtype)]
            expected = np.array(rows, float)
        found = np.column_stack([sol[f"f{j}"], sol.grad(f"f{j}")])
        assert_allclose(found, expected, rtol=precision, atol=precision, err_msg=str(formula))


@both_precisions
def test_at_zero(dtype):
    points = [(at, power, 0.7) for at in (0, 0.3, 2) for power in (1, 2, 3.5)]
    compare(VANISHING, points, dtype, 300 * np.finfo(dtype).eps)


@both_precisions
def test_past_the_overflow_of_an_exponential(dtype):
    # The slope of exp overflows a little before its value does.
    arguments = [0, 1, 30, 41, 43, 44.2, 85, 88, 90, 353, 354.7, 705, 709.5, 712, 2500]
    points = [(5 + way * size / 500, 2, 500) for size in arguments for way in (-1, 1)]
    compare(LEVELLING, points, dtype, {"float64": 1e-10, "float32": 2e-3}[dtype])


@both_precisions
def test_hill_terms_at_huge_arguments(dtype):
    sizes = 10.0 ** np.arange(0, np.finfo(dtype).maxexp * 0.29, 0.7)
    compare(SATURATING, [(at, 6.5, 2) for at in sizes], dtype, 300 * np.finfo(dtype).eps)


def test_an_infinite_derivative_stays_infinite():
    options = {"method": "rk4", "dt": 1, "sensitivities": [x, n, k], "target": "cpu"}
    sol = kg.solve(observing(*VANISHING), (0, 1), params={x: 0, n: 0.5, k: 0.7}, **options)
    for formula in (exp(k + n * log(x)), 1 / (1 + (k / x) ** n), x**n / (k**n + x**n)):
        by_x, *others = sol.grad(f"f{VANISHING.index(formula)}")
        assert not np.isfinite(by_x) and others == [0, 0]


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_a_gamma_density_from_its_start(method):
    mean, dose = sp.symbols("mean dose")
    rate = (n + 1) / mean
    density = exp(log(dose) + log(rate) + n * log(rate * t) - rate * t - sp.loggamma(n + 1))
    model = kg.Model({x: density}, initial={x: 0}, params={n: 20.5, mean: 0.4, dose: 50})
    sol = kg.solve(
        model, (0, 0.5), sensitivities=[n, mean, dose], method=method, rtol=1e-9, max_dt=0.05, target="cpu"
    )

    def absorbed(shape, mean, dose):
        return dose * stats.gamma.cdf(0.5, shape + 1, scale=mean / (shape + 1))

    at = np.array([20.5, 0.4, 50])
    slopes = [(absorbed(*at + step) - absorbed(*at - step)) / (2 * step.sum()) for step in np.diag(at * 1e-5)]
    assert_allclose([sol[x], *sol.grad(x)], [absorbed(*at), *slopes], rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "dtype"),
    [("tsit5", "float64"), ("rodas5p", "float64"), ("kvaerno5", "float64"), ("rodas5p", "float32")],
)
def test_pulses_whose_flanks_overflow(method, dtype):
    steep, wave, z, w = 500 * (x - 5), 500 * (t - 7), *sp.symbols("z w")
    pulses = {
        y: 1 / (exp(steep) + exp(-steep)),
        z: exp(steep) / (1 + exp(steep)) ** 2,
        w: sp.cosh(wave) ** -2,
    }
    rhs = {x: 1 - k * x} | {state: pulse - state for state, pulse in pulses.items()}
    model, rtol = (
        kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={k: 0.1}),
        {"float64": 1e-9, "float32": 1e-4}[dtype],
    )
    options = {
        "method": method,
        "dtype": dtype,
        "rtol": rtol,
        "atol": rtol / 1000,
        "max_dt": 0.01,
        "max_steps": 20_000,
    }
    sol = kg.solve(model, (0, 8), sensitivities=[k], target="cpu", **options)

    def response(shape, rate):
        def integrand(time):
            return shape(500 * (-np.expm1(-rate * time) / rate - 5)) * np.exp(time - 8)

        middle = -np.log1p(-5 * rate) / rate
        return integrate.quad(integrand, middle - 0.2, middle + 0.2, points=[middle], epsabs=1e-14)[0]

    for state, shape in {
        y: lambda a: 0.5 / np.cosh(a),
        z: lambda a: special.expit(a) * special.expit(-a),
    }.items():
        slope = (response(shape, 0.1 + 1e-6) - response(shape, 0.1 - 1e-6)) / 2e-6
        assert_allclose([sol[state], sol.grad(state, k)], [response(shape, 0.1), slope], rtol=100 * rtol)
    assert_allclose(sol[w], np.exp(-1) * (np.pi / 500**2) / np.sin(np.pi / 1000), rtol=100 * rtol)


def test_gompertz_growth_from_nothing_stays_there(target):
    rhs = {x: n * x * log(k / x), y: 1 / (1 + (k / x) ** n) + 1 / sp.cosh(300 * (x + k)) ** 2}
    model = kg.Model(rhs, initial={y: 0}, params={n: 1, k: 3})
    options = {"method": "rodas5p", "dtype": "float32", "rtol": 1e-6, "target": target}
    sol = kg.solve(model, (0, 2), initial={x: [0, 1]}, sensitivities=[k], **options)
    assert sol[y][0] == sol.grad(y, k)[0] == 0
    grown = 3 ** (1 - np.exp(-2))
    assert_allclose([sol[x], sol.grad(x, k)], [[0, grown], [0, grown * (1 - np.exp(-2)) / 3]], rtol=1e-5)


@pytest.mark.parametrize("name", ["lorenz", "rober", "hodgkin_huxley", "pleiades"])
def test_other_models_get_no_guards(name, monkeypatch):
    def operations():
        model = ModelGraph(problems.model(name), "float64")
        rhs = [model.convert(formula, "") for formula in model.model.rhs.values()]
        return cost(along(rhs, dict(zip(model.y, model.graph.inputs("x", model.size), strict=True))))

    guarded = operations()
    monkeypatch.setattr("kerngen.graph.limits.Limits.amend", lambda self, node, usual, _: usual)
    monkeypatch.setattr("kerngen.graph.ties.Ties.amend", lambda self, node, usual: usual)
    assert guarded == operations()
