"""Every function that a model may use, and its derivative, against mpmath."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sympy.codegen import cfunctions

import kerngen as kg
from kerngen.model.functions import FUNCTION_NAMES
from kerngen.runtime.compiler import _supported
from tests.capabilities import dtypes, keeps_subnormals, widest
from tests.support import require

x, y, u = sp.symbols("x y u")
CLASSES = {name: function for function, name in FUNCTION_NAMES.items()}
SAME_IN_MPMATH = """
    exp expm1 log log1p log10 sin cos tan cot sec csc asin acos atan asec acsc sinh cosh tanh coth sech
    csch asinh acosh atanh acoth asech acsch erf gamma factorial sign floor frac re im
"""
UNARY = {name: getattr(mp, name) for name in SAME_IN_MPMATH.split()} | {
    "acot": lambda a: mp.acot(a) if a else mp.pi / 2,
    "sinc": lambda a: mp.sin(a) / a if a else 1,
    "erfc": lambda a: mp.erfc(min(a, 100)),
    "loggamma": lambda a: mp.loggamma(a) if a >= 0 else mp.nan,
    "exp2": lambda a: mp.exp(a * mp.ln2),
    "log2": lambda a: mp.log(a, 2),
    "Sqrt": mp.sqrt,
    "Cbrt": lambda a: mp.sign(a) * mp.cbrt(abs(a)),
    "Abs": abs,
    "arg": lambda a: mp.arg(a) if a else mp.nan,
    "ceiling": mp.ceil,
    "conjugate": mp.conj,
    "Heaviside": lambda a: (mp.sign(a) + 1) / 2,
    "exprel": lambda a: a if a == mp.inf else mp.expm1(a) / a if a else 1,
    "logistic": lambda a: 1 / (1 + mp.exp(-a)),
}
BINARY = {"atan2": mp.atan2, "hypot": mp.hypot, "Pow": mp.power, "Mod": mp.fmod, "Min": min, "Max": max}
REFERENCES = {name: lambda a, b, f=f: f(a) for name, f in UNARY.items()} | BINARY
EXPRESSIONS = {name: CLASSES[name](x) for name in UNARY} | {name: CLASSES[name](x, y) for name in BINARY}
LOGIC = {
    "And": (sp.And(x > 0, y > 0), lambda a, b: (a > 0) & (b > 0)),
    "Or": (sp.Or(x > 0, y > 0), lambda a, b: (a > 0) | (b > 0)),
    "Not": (sp.Not((x > 0) & (y > 0)), lambda a, b: (a <= 0) | (b <= 0)),
    "Xor": (sp.Xor(x > 0, y > 0), lambda a, b: (a > 0) != (b > 0)),
    "Implies": (sp.Implies(x > 0, y > 0), lambda a, b: (a <= 0) | (b > 0)),
    "Equivalent": (sp.Equivalent(x > 0, y > 0), lambda a, b: (a > 0) == (b > 0)),
    "ITE": (sp.ITE(x > 0, y > 0, y < 0), lambda a, b: np.where(a > 0, b > 0, b < 0)),
    "StrictLessThan": (x < y, np.less),
    "LessThan": (x <= y, np.less_equal),
    "StrictGreaterThan": (x > y, np.greater),
    "GreaterThan": (x >= y, np.greater_equal),
    "Equality": (sp.Eq(x, y), np.equal),
    "Unequality": (sp.Ne(x, y), np.not_equal),
    "Piecewise": (
        sp.Piecewise((x, x > y), (2, y > 0), (y, True)),
        lambda a, b: np.select([a > b, b > 0], [a, 2], b),
    ),
    "Add": (x + y, np.add),
    "Mul": (x * y, np.multiply),
    "fma": (cfunctions.fma(x, y, 3), lambda a, b: a * b + 3),
    "UnevaluatedExpr": (sp.UnevaluatedExpr(x - 1) * y, lambda a, b: (a - 1) * b),
}
# OpenCL allows a device 16 ulp in its least exact functions, which covers the other vendors' bounds.
OWN_ULPS, VENDOR_ULPS = 4, 16
NVIDIA_HYPOT_ULPS = 2  # In float64, from the CUDA programming guide.


def exact(function, *arguments):
    """In mpmath: NaN outside the real domain, and None at a pole, where either infinity or NaN will do."""
    try:
        value = function(*(mp.mpf(float(argument)) for argument in arguments))
    except (ZeroDivisionError, ValueError):
        return None
    return mp.nan if mp.im(value) else mp.mpf(mp.re(value))


@functools.cache
def points(dtype):
    """Pairs (x, y): ordinary ones, every size from subnormal up, and those near zeros, poles and overflow."""
    random, info = np.random.default_rng(5), np.finfo(dtype)
    least, most = float(info.smallest_subnormal), float(info.max)
    sizes = [
        np.exp(np.linspace(math.log(least), math.log(most) - 1e-3, 40)),
        10 ** random.uniform(-3, 3, 60),
        random.uniform(0, 4, 60),
        10 ** random.uniform(3, 11, 16),
        1 + np.outer([-1, 1], info.eps * np.array([1, 3, 100, 1e4, 1e6])).ravel(),
        np.pi / 2 * np.array([1, 2, 3, 4, 29, 58, 1001, 45_553, 204_551, 10**8]),
        math.log(most) + np.array([-1, -0.01, 0.01, 0.5, 1, 3, 10, 30, 40]),
        [0.5, 1, 1.5, 2, 3, 7.3, 15.7, 31.1, 127.9, float(info.tiny), most, np.inf],
    ]
    a = np.concatenate([*sizes, *(-np.asarray(size) for size in sizes), [0, np.nan]]).astype(dtype)
    b = np.where(random.random(a.size) < 0.3, random.integers(1, 5, a.size), random.uniform(0.1, 4, a.size))
    return a, (b * random.choice([-1, 1], a.size)).astype(dtype)


@functools.cache
def references(name, dtype):
    """Each exact value as the nearest double and the rest, and whether it is at a pole."""
    with mp.workprec(100):
        values = [
            mp.nan if np.isnan(a) and name != "im" else exact(REFERENCES[name], a, b)
            for a, b in zip(*points(dtype), strict=True)
        ]
        nearest = np.array([np.nan if value is None else float(value) for value in values])
        rest = [float(v - n) if np.isfinite(n) else 0 for v, n in zip(values, nearest.tolist(), strict=True)]
    return nearest, np.array(rest), np.array([value is None for value in values])


def errors_in_ulps(name, results):
    nearest, rest, pole = references(name, results.dtype.name)
    with np.errstate(all="ignore"):
        rounded = nearest.astype(results.dtype)
        ulp = np.spacing(np.minimum(abs(rounded), np.finfo(results.dtype).max / 2))
        errors = abs(results - nearest - rest) / ulp
    agree = (results == rounded) & np.isinf(rounded) | np.isnan(results) & np.isnan(rounded)
    return np.where(agree | pole & ~np.isfinite(results), 0, np.nan_to_num(errors, nan=np.inf))


def flushed(name, results):
    """Where a device without subnormal numbers is excused: the argument is one, or 0 is given for one."""
    dtype = results.dtype.name
    a, nearest, tiny = points(dtype)[0], references(name, dtype)[0], np.finfo(dtype).tiny
    return (a != 0) & (abs(a) < tiny) | (abs(nearest) < tiny) & (results == 0)


def misses(target, dtype, ulps):
    """For each function that is off by more than `ulps`: the error and the worst point."""
    a, b = points(dtype)
    listed = list(EXPRESSIONS.values())
    # Metal binds at most 31 buffers.
    size = 28 if target == "metal" else len(listed)
    groups = [listed[start : start + size] for start in range(0, len(listed), size)]
    results = [values for group in groups for values in kg.elementwise([x, y], group, target)(a, b)]
    return misses_in(results, target, ulps, keeps_subnormals(target, dtype))


def misses_in(results, target, ulps, subnormals):
    dtype = results[0].dtype.name
    (a, b), found = points(dtype), {}
    for name, values in zip(EXPRESSIONS, results, strict=True):
        errors = errors_in_ulps(name, values)
        if name == "exprel":
            # It overflows where exp does, a little before its own value would.
            errors[(a > math.log(np.finfo(dtype).max)) & (values == np.inf)] = 0
        if (name, target, dtype) == ("hypot", "cuda", "float64"):
            # Infinity is one step above the largest number, so the bound reaches it from the last few.
            largest = np.finfo(dtype).max
            last = largest - (NVIDIA_HYPOT_ULPS - 1) * np.spacing(largest / 2) * 2
            errors[(references(name, dtype)[0] >= last) & (values == np.inf)] = 0
        if not subnormals:
            errors[flushed(name, values)] = 0
        if errors.max() > ulps:
            k = errors.argmax()
            found[name] = f"{errors[k]:.3g} ulp at ({a[k]!r}, {b[k]!r}): {values[k]!r}"
    return found


def test_every_function_is_covered():
    # A delay is no function of numbers: see test_delays.py.
    assert {*EXPRESSIONS, *LOGIC, "delay"} == set(CLASSES)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("isa", [*_supported()])
@pytest.mark.parametrize("compiler", ["", "g++"], ids=["default", "g++"])
def test_cpu_is_within_four_ulp(compiler, isa, dtype, monkeypatch):
    if compiler:
        monkeypatch.setenv("KERNGEN_CXX", require(compiler))
    monkeypatch.setenv("KERNGEN_SIMD", isa)
    assert misses("cpu", dtype, OWN_ULPS) == {}


def test_values(target):
    for dtype in dtypes(target):
        assert misses(target, dtype, VENDOR_ULPS) == {}, dtype


def test_gamma_fades_through_the_least_normal_numbers(target):
    a = np.array([-33.5, -34.05, -34.1], "float32")
    wanted = np.array([float(mp.gamma(float(value))) for value in a])
    assert abs(wanted).min() > np.finfo("float32").tiny
    found = kg.elementwise([x], sp.gamma(x), target)(a)
    assert (abs(found - wanted) <= VENDOR_ULPS * np.spacing(abs(wanted).astype("float32"))).all(), found


def test_negative_zero_is_on_the_same_side_of_a_branch_cut_as_zero(target):
    zeros, cuts = np.array([0.0, -0.0], "float32"), [sp.atan2(x, y), sp.acot(x)]
    angles = kg.elementwise([x, y], cuts, target)(zeros, -1.0)
    np.testing.assert_allclose(angles, [[np.pi] * 2, [np.pi / 2] * 2], rtol=1e-6)


def test_arithmetic_and_logic_are_exact(target):
    a, b = np.meshgrid(*[np.array([-2, -0.5, 0, 0.5, 3], "float32")] * 2)
    results = kg.elementwise([x, y], [expression for expression, _ in LOGIC.values()], target)(a, b)
    for (name, (_, reference)), values in zip(LOGIC.items(), results, strict=True):
        np.testing.assert_array_equal(values, reference(a, b), err_msg=name)


def derivatives(expressions, target, dtype, a, b):
    """The solution whose observables f0, f1, ... are `expressions` at (a, b), with their gradients."""
    observables = {f"f{k}": expression for k, expression in enumerate(expressions)}
    model = kg.Model({u: 0}, initial={u: 0}, params={x: None, y: None}, observables=observables)
    options = {"method": "rk4", "dt": 1, "sensitivities": [x, y], "target": target, "dtype": dtype}
    return kg.solve(model, (0, 1), params={x: a, y: b}, **options)


def exact_gradient(function, a, b):
    with mp.workprec(100):
        return [float(mp.diff(function, (float(a), float(b)), order)) for order in [(1, 0), (0, 1)]]


@functools.cache
def gradient_table(dtype):
    a = np.array([-7.3, -2.6, -1.2, -0.7, -0.3, -0.01, 0.02, 0.4, 0.6, 0.9, 1.1, 1.7, 3.4, 12.2], dtype)
    b = np.resize(np.array([1.9, -0.8, 2.7], dtype), a.size)
    table = {}
    for name, function in REFERENCES.items():
        inside = [k for k in range(a.size) if not mp.isnan(exact(function, a[k], b[k]))]
        table[name] = inside, np.array([exact_gradient(function, a[k], b[k]) for k in inside])
    return a, b, table


def test_derivatives(target):
    dtype = widest(target)
    (a, b, table), epsilon = gradient_table(dtype), np.finfo(dtype).eps
    sol = derivatives(EXPRESSIONS.values(), target, dtype, a, b)
    for k, (name, (inside, wanted)) in enumerate(table.items()):
        assert len(inside) >= 4
        np.testing.assert_allclose(
            sol.grad(f"f{k}")[inside], wanted, 100 * epsilon, 4 * epsilon, err_msg=name
        )


def _grow(inner):
    """Operations that are smooth and well conditioned for any operand, so that one tolerance fits all."""
    pairs = st.tuples(inner, inner)
    functions = st.sampled_from([sp.sin, sp.cos, sp.tanh, sp.atan, sp.erf, sp.asinh])
    return st.one_of(
        pairs.map(lambda p: p[0] + p[1]),
        pairs.map(lambda p: p[0] - p[1]),
        pairs.map(lambda p: p[0] * p[1]),
        pairs.map(lambda p: p[0] / (1 + p[1] ** 2)),
        pairs.map(lambda p: (2 + sp.sin(p[0])) ** sp.cos(p[1])),
        pairs.map(lambda p: p[0] / (1 + 3 * sp.exp(sp.tanh(p[1])))),
        st.builds(lambda f, e: f(e), functions, inner),
        st.builds(lambda e, n: (1 + e**2) ** sp.Rational(n, 2), inner, st.integers(-3, 1)),
        inner.map(lambda e: -sp.log(1 + e**2)),
    )


LEAVES = st.sampled_from([x, y, x - y, x * y, 1 - x, 0.3 * y, -2 * x / 3, sp.Rational(-3, 7), sp.Float(1.25)])


@pytest.mark.parametrize("name", ["cpu", "opencl"])
@settings(
    max_examples=3,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(_grow(st.recursive(LEAVES, _grow, max_leaves=4)), min_size=16, max_size=16))
def test_random_expressions_and_their_derivatives(name, expressions):
    require(any(device.target == name for device in kg.devices()), f"A device for the {name} target")
    dtype = widest(name)
    tolerance = 1e-12 if dtype == "float64" else 2e-5
    a, b = np.random.default_rng(2).uniform(-1.5, 1.5, (2, 4)).astype(dtype).tolist()
    sol = derivatives(expressions, name, dtype, a, b)
    for k, expression in enumerate(expressions):
        function = sp.lambdify([x, y], expression, "mpmath")
        wanted = [[float(function(*p)), *exact_gradient(function, *p)] for p in zip(a, b, strict=True)]
        found = np.column_stack([sol[f"f{k}"], sol.grad(f"f{k}")])
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=str(expression))
