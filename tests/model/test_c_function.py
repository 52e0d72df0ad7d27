"""kg.c_function: its definition, its derivatives, and what works without them."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.conformance.test_c_functions import CLIP, MIXED, ROOT
from tests.model.test_extend import TIGHT, identity, source
from tests.support import require

t, x, y, k = sp.symbols("t x y k")
SQUARE = kg.c_function("square", [x], "return x * x;")
SAME = kg.c_function("same", [x], "return x;")
EXP = kg.c_function("own_exp", [x], "return exp(x);", [sp.Function("own_exp")(x)])
# k exp(-x), with derivatives that call another function and itself.
FADE = kg.c_function("fade", [k, x], "return k * exp(-x);", [EXP(-x), "-fade(k, x)"])


def test_it_is_a_sympy_function():
    assert isinstance(FADE, sp.FunctionClass) and FADE(1, x).func is FADE
    assert FADE(x, 2 * x).diff(x) == EXP(-2 * x) - 2 * FADE(x, 2 * x)
    assert (str(FADE), str(FADE(1.5, 2)), sp.pretty(SAME(x))) == ("fade", "fade(1.5, 2)", "same(x)")
    assert r"\operatorname{own\_exp}" in kg.Model({x: EXP(x) ** 2})._repr_latex_()
    assert MIXED(1.0, 2.0).evalf().func is MIXED
    with pytest.raises(TypeError, match="exactly 2 arguments"):
        FADE(x)
    with pytest.raises(kg.ModelError, match="'square' needs derivatives="):
        kg.Model({x: SQUARE(x).diff(x)})


def test_one_name_with_two_bodies():
    one, other, again = (kg.c_function("f", [x], f"return {n} * x;") for n in (2, 3, 2))
    assert one is again and one(x) != other(x) and one(x) - other(x) != 0
    assert kg.c_function("f", [x], "return 2 * x;", [2]) is not one
    assert identity(kg.Model({x: one(x)})) != identity(kg.Model({x: other(x)}))
    assert kg.elementwise([x], [one(x), other(x)])(1.0) == (2, 3)
    with pytest.raises(kg.ModelError, match="2 different functions named 'f'"):
        kg.Model({x: one(x) + other(x), y: "f(x)"})


def test_text_calls_only_the_functions_of_its_model():
    model = kg.Model({x: SQUARE(x)}).extend(rhs={x: 1, y: "square(2) + square(x)"})
    assert model.rhs[y] == SQUARE(2) + SQUARE(x)
    with pytest.raises(kg.ModelError, match="'square' is no known function"):
        kg.Model({x: "square(x)"})


def test_a_fresh_process_reads_it():
    model = kg.Model({x: FADE(k, x)}, initial={x: 0}, params={k: 2})
    program = (
        "import pickle, sys, kerngen as kg; from tests.model.test_extend import identity, source; "
        "model, fade, call = pickle.load(sys.stdin.buffer); "
        "assert model.rhs[call.args[1]] == call == fade(*call.args); "
        "sys.stdout.buffer.write(pickle.dumps((identity(model), source(model, method='rodas4'))))"
    )
    sent = pickle.dumps((model, FADE, FADE(k, x)))
    done = subprocess.run([sys.executable, "-c", program], input=sent, stdout=subprocess.PIPE, check=True)
    assert pickle.loads(done.stdout) == (identity(model), source(model, method="rodas4"))


def test_cloudpickle_keeps_the_function():
    cloudpickle = pytest.importorskip("cloudpickle")
    assert pickle.loads(cloudpickle.dumps((FADE, FADE(k, x)))) == (FADE, FADE(k, x))


def test_derivatives_serve_stiff_methods_events_and_sensitivities():
    """x = log(1 + k t), and it stops where exp(x) = 3."""
    model = kg.Model(
        {x: FADE(k, x), y: x},
        initial={x: 0, y: 0},
        params={k: 2},
        events=[kg.Event(EXP(x) > 3, terminal=True)],
    )
    rates = np.array([1, 4])
    sol = kg.solve(model, (0, 1), params={k: rates}, method="rodas5p", sensitivities=[k], **TIGHT)
    np.testing.assert_allclose(sol["x"], np.log([2, 3]), 1e-8)
    np.testing.assert_allclose(sol.t_end, [1, 0.5], 1e-8)
    np.testing.assert_allclose(sol.grad("x", k), [0.5, 0], atol=1e-8)


def test_stratonovich_noise_is_converted():
    own = kg.c_function("sine", [x], "return sin(x);", [sp.cos(x)])
    found, expected = (
        kg.solve(
            kg.Model({x: 0}, initial={x: 1}, noise={x: g}, calculus="stratonovich"), (0, 1), dt=0.01, seed=1
        )["x"]
        for g in (own(x), sp.sin(x))
    )
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({}, {"method": "rodas5p"}),
        ({}, {"sensitivities": [x]}),
        ({}, {"summaries": {"top": kg.summary.max("square(x)")}}),
        ({"events": [kg.Event(SQUARE(x) > 2)]}, {}),
        ({"noise": {x: SQUARE(x)}, "calculus": "stratonovich"}, {"dt": 0.1}),
        ({"rhs": {x: SQUARE(t)}}, {"method": "rodas4"}),
        ({"rhs": {x: sp.Piecewise((1, SQUARE(t) < k), (0, True))}}, {"sensitivities": [k]}),
    ],
)
def test_what_needs_a_missing_derivative_is_refused(arguments, options):
    model = kg.Model({x: -SQUARE(x)}, initial={x: 1}, params={k: 1}).extend(**arguments)
    with pytest.raises(kg.ModelError, match="c_function 'square' has no derivative by 'x'"):
        kg.solve(model, (0, 1), **options)


def test_an_explicit_method_needs_no_derivative():
    rhs = {
        "population": "-population * same(population)",
        "pole": "1 / same(pole)",
        "root": "-sqrt(same(root))",
        "kink": "max(same(t) - 1, 0)",
        "relay": "Piecewise((same(relay), relay < 2), (same(relay) / 2, True))",
        "pulse": "same(pulse) * exp(-(1000 * (t - same(k)))**2)",
        "dosed": 0,
    }
    dose = kg.Event(at=SAME(k), set={"dosed": "Piecewise((5, same(t) > 1), (0, True))"})
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, SAME(1)), params={k: 1.2}, events=[dose])
    sol = kg.solve(model, (0, 1.5), summaries={"area": kg.summary.integral("same(population)")}, **TIGHT)
    expected = [0.4, 2, 1 / 16, 1.125, np.sqrt(2 * np.exp(1.5)), np.exp(np.pi**0.5 / 1000), 5, np.log(2.5)]
    np.testing.assert_allclose([sol[name] for name in (*rhs, "area")], expected, 1e-7)


def test_a_stiff_trajectory_stays_with_the_explicit_method():
    model = kg.Model({x: -k * (SAME(x) - sp.cos(t))}, initial={x: 1}, params={k: 1e4})
    sol = kg.solve(model, (0, 5))
    assert sol.stats["stiff"] and sol["x"] == pytest.approx(np.cos(5) + np.sin(5) / 1e4, abs=1e-5)


def test_only_the_derivatives_that_are_used_are_needed():
    partly = kg.c_function("partly", [k, x], "return k * x;", [None, k])
    model = kg.Model({x: -partly(SQUARE(k), x), y: SQUARE(t)}, initial={x: 1, y: 0}, params={k: 2})
    sol = kg.solve(model, (0, 1), method="kvaerno5", sensitivities=[x], **TIGHT)
    np.testing.assert_allclose([sol["x"], sol.grad("x", x), sol["y"]], [np.exp(-4), np.exp(-4), 1 / 3], 1e-7)


def test_a_noisy_event_needs_no_rate():
    model = kg.Model({x: 1}, initial={x: 0}, noise={x: 1e-9}, events=[kg.Event(SQUARE(x) > 2, terminal=True)])
    assert kg.solve(model, (0, 2), dt=0.125, seed=1).t_end == 1.5


def test_a_jump_in_an_argument_is_seen_by_sensitivities():
    model = kg.Model({x: k}, initial={x: 0}, params={k: 1})
    with pytest.raises(kg.InputError, match="jumps at a place that moves"):
        kg.solve(model, (0, 2), sensitivities=[k], summaries={"s": kg.summary.integral(EXP(sp.floor(x)))})


def test_from_equations_solves_around_it():
    q = sp.Function("q")(t)
    model = kg.Model.from_equations([SQUARE(k) * q.diff(t, 2) + EXP(q).diff(t)], params={k: 2})
    velocity = model.symbols["q_t"]
    assert model.rhs[velocity] == -EXP(q) * velocity / SQUARE(k)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("target", "command"),
    [
        ("cpu", "gcc -std=c99 -O2 -pedantic -Wall -Wextra -Werror -c model.c"),
        ("cuda", "nvcc -Werror all-warnings -arch=sm_80 -cubin model.cu"),
    ],
)
def test_vendored_source_compiles_without_a_warning(tmp_path, target, command, dtype):
    require(command.split()[0])
    unused = kg.c_function("first", [x, y], "if (x > 0) return x; else return 0;")
    model = kg.Model({x: ROOT(x) + MIXED(x, t) + CLIP(k) + unused(x, t)}, initial={x: ROOT(k)}, params={k: 1})
    kg.generate(model, target, dtype=dtype).write(tmp_path)
    subprocess.run(command.split(), cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a*/b", [x], "return x;"), "must be a C identifier"),
        (("f", [], "return 1;"), "one or more symbols"),
        (("f", [x + 1], "return 1;"), "one or more symbols"),
        (("f", [sp.Symbol("int")], "return 1;"), "cannot name a variable"),
        (("f", [x, x], "return x;"), "two arguments named"),
        (("f", [x], x), "needs C statements"),
        (("f", [x], "x * x // return"), "returns nothing"),
        (("f", [x], "return x; } real g(real x) {"), "braces"),
        (("f", [x], "return x; /* open"), "stray"),
        (("f", [x], "#include <math.h>\nreturn x;"), "#include"),
        (("f", [x], "static real sum; return sum += x;"), "static variable"),
        (("f", [x], "return x;", [1, 2]), r"1 argument\(s\), but 2 derivative"),
        (("f", [x], "return x;", [y]), "uses y, which is not among"),
        (("f", [x], "return x;", ["f(y)"]), "uses y, which is not among"),
        (("f", [x], "return x;", ["f(x, x)"]), "takes 1 argument"),
        (("f", [x], "return x;", [x > 1]), "is a condition"),
        (("f", [x], "return x;", [sp.besselj(0, x)]), "cannot compute"),
    ],
)
def test_bad_definitions_are_refused(arguments, message):
    with pytest.raises(kg.ModelError, match=message):
        kg.c_function(*arguments)
