"""Expressions that SymPy's own printer or derivative gets wrong, one trap to a test."""

import functools
import math
import os
import re
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.support import ROOT, require

x, y, n, t, u = sp.symbols("x y n t u")
whole = sp.Symbol("whole", integer=True)
nan = math.nan
rate = 0.1 * (x + 40.0) / (1 - sp.exp(-(x + 40.0) / 10))
# All in one kernel for each precision.
TRAPS = {
    "mod": sp.Mod(x, y),
    "whole_mod": sp.Mod(whole, 3),
    "signs": (sp.sign(x) + 2) / (sp.sign(y) + 3),
    "step": sp.Heaviside(x),
    "step_from_zero": sp.Heaviside(x, 1),
    "sign": sp.sign(x),
    "clamp": sp.Max(x, 0),
    "least": sp.Min(x, y),
    "most": sp.Max(x, y),
    "no_default": sp.Piecewise((1, x > 0)),
    "branch": sp.Piecewise((sp.sqrt(x), x > 0), (2 * x, True)),
    "clamped_root": sp.sqrt(sp.Max(x, 0)),
    "abs": sp.Abs(x),
    "abs_power": sp.Abs(x**y),
    "abs_log": sp.Abs(sp.log(x)),
    "floor": sp.floor(x),
    "third": x ** sp.Rational(1, 3),
    "float_third": x ** (1 / 3),
    "real_root": sp.real_root(x, 3),
    "hill": x**n / (y**n + x**n),
    "sigmoid": 1 / (1 + sp.exp(-x)),
    "coth": sp.coth(x),
    "linoid": x / (1 - sp.exp(-x)),
    "guarded_linoid": sp.Piecewise((1, sp.Eq(x, 0)), (x / (1 - sp.exp(-x)), True)),
    "rate": rate,
    "closing_rate": 0.28 * (x - 27.0) / (sp.exp((x - 27.0) / 5) - 1),
    "exact_rate": (x + 55) / 100 / (1 - sp.exp(-(x + 55) / 10)),
    "shifted_rate": 0.32 * (13.0 - x + y) / (sp.exp((13.0 - x + y) / 4) - 1),
    "symbolic_rate": n * (x - y) / (1 - sp.exp(-(x - y) / (5 * n))),
    "halved_rate": (x - y) / 100 / (sp.exp((y - x) / 10) - 1),
    "gate": 1 / (1 + sp.exp(-(x + 35.0) / 10)),
    "cold": 1 - 1e-3 * sp.exp(x),
    "steep": 1 / (1 + sp.exp((x - 50.0) / 0.5)),
    "offset": sp.Mul(0.1, x - 1000000, evaluate=False),
    "offset_by_parameter": 0.1 * (x - y),
    "big": 10**20 * x,
    "huge_ratio": sp.Rational(10**400 + 1, 3 * 10**400) * x,
}
MODEL = kg.Model({u: 0}, initial={u: 0}, params={x: 1, y: 1, n: 2, whole: 0}, observables=TRAPS)
both_precisions = pytest.mark.parametrize("dtype", ["float64", "float32"])


def at(dtype="float64", **params):
    options = {"method": "rk4", "dt": 1, "sensitivities": [x, y, n], "target": "cpu"}
    return kg.solve(MODEL, (0, 1), params=params, dtype=dtype, **options)


@functools.cache
def function(*names):
    """For NaN arguments, which would fail a trajectory."""
    return kg.elementwise([x, y], [TRAPS[name] for name in names], "cpu")


def source(expression, dtype="float64"):
    return kg.generate(kg.elementwise([x], expression), "cpu", dtype=dtype).files["elementwise.c"]


def test_modulo_has_the_sign_of_the_divisor():
    sol = at(x=[-1, 1, -1, 7, 6], y=[3, -3, -3, 3, -3], whole=-1)
    assert_array_equal(sol["mod"], [2, -2, -1, 1, 0])
    assert_array_equal(sol["whole_mod"], 2)


def test_signs_divide_as_reals():
    assert at(x=1, y=1)["signs"] == 0.75


def test_heaviside_honours_its_value_at_zero():
    sol = at(x=[-1, 0, 1])
    assert_array_equal([sol["step"], sol["step_from_zero"]], [[0, 0.5, 1], [0, 1, 1]])


def test_nan_passes_through_steps_and_clamps():
    f = function("step", "sign", "clamp", "least", "most")
    assert np.isnan(f(nan, 1)).all()
    assert np.isnan(f(1, nan)[3:]).all()


def test_piecewise_without_a_default_fails_the_trajectory():
    assert_array_equal(at(x=[1, -1])["no_default"], [1, nan])
    model = kg.Model({u: TRAPS["no_default"]}, initial={u: 0}, params={x: None})
    sol = kg.solve(model, (0, 1), params={x: [1, -1]}, on_failure="ignore", target="cpu")
    assert sol.status.tolist() == [kg.Status.SUCCESS, kg.Status.NOT_FINITE]


def test_nan_in_an_untaken_branch_is_harmless():
    sol = at(x=[-1, 4])
    assert_array_equal([sol["branch"], sol.grad("branch", x)], [[-2, 2], [2, 0.25]])


def test_a_clamped_root_has_a_zero_derivative():
    assert_array_equal(at(x=[-1, 0, 4]).grad("clamped_root", x), [0, 0, 0.25])


def test_abs_and_sign_are_differentiated_as_real():
    sol = at(x=[-2, 1, 0.5], y=3)
    assert_array_equal([sol.grad("abs", x), sol.grad("sign", x)], [[-1, 1, 1], [0, 0, 0]])
    assert_allclose(sol.grad("abs_power", x), [-12, 3, 0.75], rtol=1e-15)
    assert_array_equal(sol.grad("abs_log", x)[1:], [0, -2])


def test_jumps_are_differentiated_almost_everywhere():
    sol = at(x=[-1.5, 7.5], y=3)
    assert_array_equal([sol.grad("step", x), sol.grad("floor", x)], 0)
    assert_array_equal([sol.grad("mod", x), sol.grad("mod", y)], [[1, 1], [1, -2]])


def test_a_stiff_method_takes_jumps_in_time_and_second_derivatives_of_max():
    # While u > 0, u' = -x u + floor(t).
    model = kg.Model({u: -x * sp.Max(u, 0) + sp.floor(t)}, initial={u: 1}, params={x: 2})
    sol = kg.solve(model, (0, 2), method="rodas5p", sensitivities=[x], rtol=1e-10, atol=1e-12, target="cpu")
    end = sp.exp(-2 * x) + (1 - sp.exp(-x)) / x
    assert_allclose([sol["u"], sol.grad(u, x)], [float(e.subs(x, 2)) for e in (end, end.diff(x))], rtol=1e-8)


def test_a_jump_that_moves_with_a_parameter_is_not_missed_silently():
    model = kg.Model({u: 1 + sp.Heaviside(u - x)}, initial={u: 0}, params={x: 0.5})
    # u(1) = x + 2 (1 - x).
    assert_allclose(kg.solve(model, (0, 1), sensitivities=[x], target="cpu").grad(u, x), -1, rtol=1e-9)


def test_dirac_delta_is_refused():
    with pytest.raises(kg.ModelError, match="DiracDelta"):
        kg.Model({u: sp.DiracDelta(t - 1)})


def test_a_fractional_power_of_a_negative_number_is_nan():
    sol = at(x=[-8, 8])
    assert_allclose(
        [sol["third"], sol["float_third"], sol["real_root"]], [[nan, 2], [nan, 2], [-2, 2]], 1e-15
    )
    assert_allclose(sol.grad("real_root", x), 1 / 12, rtol=1e-15)


@pytest.mark.parametrize("exponent", [2, 3, 2.0, -2, 0.5, sp.Rational(3, 2), sp.Rational(-1, 2)])
def test_small_powers_do_not_call_pow(exponent):
    assert "pow(" in source(x**2.7)
    assert "pow(" not in source(x**exponent)


def test_hill_terms_at_zero():
    sol = at(x=0, y=0.5, n=[2, 1, 2.5, 0.5])
    assert_array_equal([sol["hill"], sol.grad("hill", n), sol.grad("hill", y)], 0)
    assert_array_equal(sol.grad("hill", x)[:3], [0, 2, 0])
    assert not np.isfinite(sol.grad("hill", x)[3])


def test_the_quotient_rule_does_not_underflow():
    assert_allclose(at("float32", x=1e-7, y=1e-6, n=4).grad("hill", x), 4000 / 1.0001**2, rtol=1e-5)


@both_precisions
def test_sigmoids_saturate(dtype):
    sol = at(dtype, x=[-1000, -100, -20, 100, 1000])
    assert_allclose(sol["sigmoid"], [0, math.exp(-100), 1 / (1 + math.exp(20)), 1, 1], 1e-6, 1e-44)
    assert_allclose(
        sol.grad("sigmoid", x), [0, math.exp(-100), math.exp(-20), math.exp(-100), 0], 1e-6, 1e-44
    )
    assert_array_equal(sol["coth"], [-1, -1, -1, 1, 1])
    assert_allclose(sol.grad("coth", x), 0, atol=1e-16)


@both_precisions
@pytest.mark.parametrize("name", ["linoid", "guarded_linoid"])
def test_a_removable_singularity(dtype, name):
    points = np.array([0, 1e-8, -1e-6, 1e-3, -0.49, 0.51, 3], dtype)
    sol, tolerance = at(dtype, x=points), 16 * np.finfo(dtype).eps
    with mp.workdps(50):
        exact = [mp.taylor(lambda a: -a / mp.expm1(-a), float(p), 1) if p else [1, 0.5] for p in points]
    assert_allclose(np.column_stack([sol[name], sol.grad(name, x)]), np.array(exact, float), rtol=tolerance)


@both_precisions
def test_a_removable_singularity_that_sympy_has_rewritten(dtype):
    sol = at(dtype, x=[-40, -30])
    assert_allclose(sol["rate"], [1, 1 / (1 - math.exp(-1))], rtol=16 * np.finfo(dtype).eps)
    assert_allclose(sol.grad("rate", x)[0], 0.05, rtol=16 * np.finfo(dtype).eps)


@both_precisions
@pytest.mark.parametrize(
    ("name", "where", "limit", "slope"),
    [
        ("closing_rate", 27, 1.4, -0.14),
        ("exact_rate", -55, 0.1, 0.005),
        ("shifted_rate", -50, 1.28, 0.16),
        ("symbolic_rate", -63, 20, 1),
        ("halved_rate", -63, -0.1, -0.005),
    ],
)
def test_other_spellings_of_a_channel_rate(dtype, name, where, limit, slope):
    sol = at(dtype, x=where, y=-63)
    assert_allclose([sol[name], sol.grad(name, x)], [limit, slope], rtol=16 * np.finfo(dtype).eps)


def test_a_quotient_that_only_resembles_a_channel_rate_is_left_alone():
    shifts = [sp.Min(y, 5), sp.Abs(y), y + sp.Heaviside(y - 6), y + 1 / (1 + sp.exp(100 * (6 - y)))]
    formulas = [(x - shift) / (sp.exp(x - y) - 1) for shift in shifts]
    f = kg.elementwise([x, y], formulas, "cpu")
    for at_x, at_y in [(9, 7), (-1, -3)]:
        assert_allclose(f(at_x, at_y), [float(g.subs({x: at_x, y: at_y})) for g in formulas], rtol=1e-13)


def test_a_scaled_exponential_in_a_sum_keeps_its_meaning():
    sol = at("float32", x=[-2000, -35, 0])
    assert_allclose(sol["gate"], [0, 0.5, 1 / (1 + math.exp(-3.5))], rtol=1e-6)
    assert_allclose(sol.grad("gate", x)[:2], [0, 0.025], rtol=1e-6)
    assert_allclose(sol["cold"], [1, 1, 0.999], rtol=1e-6)


def test_a_constant_goes_back_into_its_exponential():
    sol = at("float32", x=[50, 51])
    assert_allclose(sol["steep"], [0.5, 1 / (1 + math.exp(2))], rtol=1e-6)
    assert_allclose(sol.grad("steep", x)[0], -0.5, rtol=1e-6)


def test_offsets_keep_their_digits_if_unevaluated_or_parameters():
    sol = at("float32", x=1000000.0625, y=1000000)
    assert_allclose([sol["offset"], sol["offset_by_parameter"]], 0.00625, rtol=1e-6)


def test_float32_source_has_no_doubles(tmp_path):
    text = source(sp.pi * sp.sin(x) + sp.sqrt(2) * sp.log(x, 2) + sp.E * x**2.7 + sp.exp(x) / 3, "float32")
    (tmp_path / "f.c").write_text(text)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wdouble-promotion", "-Wfloat-conversion", "-Werror"]
    subprocess.run([require("gcc"), *flags, "-fsyntax-only", "f.c"], cwd=tmp_path, check=True)


def test_large_exact_numbers_are_rounded_once():
    sol = at(x=1)
    assert (sol["big"], sol["huge_ratio"]) == (1e20, 1 / 3)


@pytest.mark.parametrize(
    ("expression", "dtype", "cause"),
    [
        ((u / 1e-20) ** 2, "float32", "range of float32"),
        ((u / 1e25) ** 2, "float32", "range of float32"),
        (10**400 * u, "float64", "range of float64"),
        (u + sp.Rational(1, 10**400), "float64", "range of float64"),
        (u / 0, "float64", "zoo"),
        (sp.sqrt(-2) * u, "float64", "not a real number"),
    ],
)
def test_impossible_constants_are_refused_with_their_equation(expression, dtype, cause):
    with pytest.raises(kg.ModelError, match=cause) as error:
        kg.generate(kg.Model({u: expression}, initial={u: 1}), dtype=dtype)
    assert re.search(r"\bu\b", str(error.value))


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_any_name_is_safe(name):
    require(any(device.target == name for device in kg.devices()), f"A device for the {name} target")
    names = ["M_PI", "linux", "exp", r"\alpha_{1}", "a*/b", "new", "threadIdx", "half", "local", "kernel"]
    symbols = list(map(sp.Symbol, [*names, "k-1", "int", "int_", "\n#error", "\N{GREEK SMALL LETTER RHO}"]))
    weighted = sum(2**k * symbol for k, symbol in enumerate(symbols))
    values = np.arange(1.0, len(symbols) + 1)
    wanted = values @ 2.0 ** np.arange(len(symbols))
    state = sp.Symbol("real */")
    model = kg.Model({state: weighted}, initial={state: 0}, params=dict(zip(symbols, values, strict=True)))
    assert_allclose(kg.solve(model, (0, 1), method="rk4", dt=1, target=name)[state], wanted, rtol=1e-15)
    assert kg.elementwise(symbols, weighted, name, name="*/ 1")(*values) == wanted


def test_two_symbols_with_one_name_are_refused():
    other = sp.Symbol("x", real=True)
    for build in (lambda: kg.Model({x: other}), lambda: kg.elementwise([x], other)):
        with pytest.raises(kg.ModelError) as error:
            build()
        assert "Symbol('x')" in str(error.value) and "Symbol('x', real=True)" in str(error.value)


def test_symbols_made_from_text_keep_their_guards():
    model = kg.Model({"u": "Max(p, 0) + Abs(p)"}, initial={"u": 0}, params={"p": -2})
    assert kg.solve(model, (0, 1), method="rk4", dt=1, target="cpu")["u"] == pytest.approx(2)


def test_functions_are_known_by_class_and_not_by_name():
    state = sp.Function("gamma")(t)
    model = kg.Model({state: -state}, initial={state: 1})
    assert_allclose(kg.solve(model, (0, 1), target="cpu")["gamma"], math.exp(-1), rtol=1e-5)
    with pytest.raises(kg.ModelError, match="unknown function 'gamma'"):
        kg.Model({u: state})
    with pytest.raises(kg.ModelError, match="for its past"):
        kg.Model({state: state.subs(t, t - 1)})


def test_text_means_the_models_names_before_sympys():
    params = {"N": 4, "gamma": 3, "E": 5}
    model = kg.Model(
        {"S": 0, "I": 0, "R": "S*I/N + gamma*E"}, initial={"S": 2, "I": 6, "R": 0}, params=params
    )
    assert kg.solve(model, (0, 1), method="rk4", dt=1, target="cpu")["R"] == pytest.approx(18)


def test_source_does_not_depend_on_the_hash_seed():
    script = """
import kerngen as kg, sympy as sp
a, b, c, d, e = sp.symbols("a b c d e")
f = sp.Dummy("f")
rhs = {a: sp.Max(a, b, c) * d - f * e, b: sp.Piecewise((a * b, (c > d) & (e < f)), (sp.exp(c + d), True))}
model = kg.Model(rhs, initial={a: 1, b: c}, params={c: 1, d: 2, e: 3, f: 4})
print(kg.generate(model, method="rodas4", sensitivities=[a]).files)
"""
    run = functools.partial(subprocess.check_output, [sys.executable, "-c", script], cwd=ROOT, text=True)
    first, second = (run(env=os.environ | {"PYTHONHASHSEED": seed}) for seed in ("1", "2"))
    assert "rhs" in first and first == second


@both_precisions
def test_a_difference_that_is_zero_is_plus_zero_at_a_pole(dtype):
    gaps = [x - y, y - x, 1 - x**2, 3 * x - 3 * x * y, 2 - x - y]
    poles = [
        *(lambda gap, power=power: gap**power for power in (-1, -3, -0.5, -9, -x)),
        lambda gap: 1 / sp.atan(gap),
        lambda gap: 1 / sp.sqrt(x * gap),
        *(lambda gap, f=f: f(gap, evaluate=False) for f in (sp.cot, sp.csc, sp.coth, sp.csch, sp.gamma)),
    ]
    # SymPy itself takes the sign out of atan(1 - x).
    formulas = [pole(gap) for gap in gaps for pole in poles if not pole(gap).could_extract_minus_sign()]
    one = np.ones(1, dtype)
    found = dict(zip(formulas, kg.elementwise([x, y], formulas, "cpu")(one, one), strict=True))
    assert len(found) > 50 and [formula for formula, value in found.items() if value != np.inf] == []


def test_a_pole_that_a_function_tames_has_its_limit():
    rates = {u: sp.atan(1 / (1 - x)), n: sp.exp(-1 / (1 - x**2)) + sp.Min(5, 1 / (y - x))}
    sol = kg.solve(kg.Model(rates, initial={u: 0, n: 0}, params={x: 1, y: 1}), (0, 1), target="cpu")
    assert_allclose(sol.y, [np.pi / 2, 5], rtol=1e-12)
