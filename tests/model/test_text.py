"""Formulas as text: what people write, what is refused, and the limits on numbers."""

import contextlib
import math
import pickle
import random

import numpy as np
import pytest
import sympy as sp
from sympy.logic.boolalg import BooleanFunction

import kerngen as kg
from kerngen.graph.evaluation import evaluate
from kerngen.graph.nodes import ordered
from kerngen.kernel.model_graph import ModelGraph
from kerngen.model.functions import FUNCTION_NAMES
from kerngen.model.verbatim import as_written, pickled

X, Y = 0.75, 1.25


def model_of(formula, **params):
    return kg.Model({"x": formula}, params={"y": Y, **params})


def value_of(model, x=X):
    """The slope of its one state, as a kernel would compute it."""
    graph = ModelGraph(model, "float64")
    root = graph.convert(model.rhs[model.states[0]], "The equation")
    inputs = {"y": [x], "p": list(model.params.values())}
    return evaluate(ordered([root]), lambda node, _: inputs[node.detail[0]][node.detail[1]])[root]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x\n + y", X + Y),
        ("\n  x *  # a note\r\n\ty \\\n - 1\n", X * Y - 1),
        ("x\u00a0\u2212 2\u00d7y", X - 2 * Y),
        ("-x**2 + 2**-x**y", -(X**2) + 2 ** -(X**Y)),
        ("7*x % y / 2 - -1", 7 * X % Y / 2 + 1),
        ("1_000*x + 0x10 + .5e1 + 2.", 773),
        ("Piecewise((1, 0 < x < y <= 1), (2, ~(x > 1) & (y != 1) | False), (3, True),)", 2),
        (" + ".join(f"x/{k}" for k in range(1, 1001)), X * math.fsum(1 / k for k in range(1, 1001))),
        ("x" + " + y + x" * 2500, X + 5000),
        ("x" + "*y/x*0.6" * 1000, X),
        ("1 + x*(" * 200 + "0" + ")" * 200, 4),
        (f"Piecewise({', '.join(f'({k}, x < {k}/100)' for k in range(200))})", 76),
        ("(1 + 1/10**20)**(10**20)*x", math.e * X),
        ("loggamma(10**7)*x", math.lgamma(1e7) * X),
        ("factorial(300)/factorial(299)*x", 300 * X),
        ("atan2(sech(Cbrt(1)), 1/3) + sin(pi)*1e20", math.atan2(1 / math.cosh(1), 1 / 3)),
        ("floor(log(1000)/log(10)) + ceiling(log(125)/log(5)) + floor(log(243)/log(3))", 11),
        ("12**(999999999/10**9)", 12**0.999999999),
        ("exp(10**9*log(x + 1/4)) + (-x - 1/4)**(10**9 + 1)", 0),
        ("exp(x + 10**9*log(2) - 10**9*log(2))", math.exp(X)),
        ("1/(1 + exp((x - 1000.0)/0.001))", 1),
        ("Mod((x + y - 1)**1000, 3) + im((sqrt(x + 1/4) + y)**100)", 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_formulas_as_people_write_them(formula, expected, monkeypatch):
    # value_of reads no tables.
    monkeypatch.setattr("kerngen.graph.ladders.FEWEST_COMPARISONS", math.inf)
    model = model_of(formula)
    assert value_of(model) == pytest.approx(expected, rel=1e-12)
    assert value_of(pickle.loads(pickle.dumps(model))) == value_of(model)


def test_a_long_sum_and_a_summary_on_two_lines_are_solved():
    model = kg.Model({"x": "\n".join(["- x/1000"] * 1000)}, initial={"x": 1}, observables={"twice": "2*x"})
    sol = kg.solve(model, (0, 1), summaries={"area": kg.summary.integral("pi*twice\n - x")}, rtol=1e-9)
    assert sol["x"] == pytest.approx(math.exp(-1), rel=1e-8)
    assert sol["area"] == pytest.approx((2 * math.pi - 1) * (1 - math.exp(-1)), rel=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        *(
            "9**9**9*x",
            "(2*x)**(10**9)",
            "factorial(10**7)*x",
            "sqrt(2)**(10**10)*x",
            "exp(exp(exp(100.)))*x",
        ),
        *("exp(exp(exp(100)))", "Pow(9, Pow(9, 9))", "exp2(10**9)", "gamma(10**7 + 1/2)", "(x/3)**1e9"),
        *("exp(10**9*log(2))", "sinh(10**9)", "0.5**10**9", "10**999*10**999", "1e1001", "1e-99999999999"),
    ],
)
def test_numbers_beyond_the_limits(formula):
    with pytest.raises(kg.ModelError, match="1e-1000 to 1e1000"):
        model_of(formula)
    with pytest.raises(kg.ModelError, match="1e-1000 to 1e1000"):
        kg.Model({"x": 1}, events=[kg.Event(f"x > {formula}")])
    with pytest.raises(kg.ModelError, match="1e-1000 to 1e1000"):
        kg.Solver(model_of("y"), summaries={"peak": kg.summary.max(formula)})


@pytest.mark.parametrize("formula", ["1e-400*x", "1e999*x", "10**999*x*10**999"])
def test_numbers_beyond_a_double_become_neither_zero_nor_infinite(formula):
    with pytest.raises(kg.ModelError, match="outside the range of float64"):
        value_of(model_of(formula))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("2x", "missing between '2' and 'x'"),
        ("x*y\ny", "missing between 'y' and 'y'"),
        ("x^2", r"powers with \*\*"),
        ("1,5*x", "decimal mark is a point"),
        ("sin(x", r"'sin\(' is never closed"),
        ("x)", "closes no such bracket"),
        ("x +", "needs a value after it"),
        ("", "a value is missing"),
        ("x \u00f7 y", "division sign"),
        ("sinn(x)", "did you mean 'sin'"),
        ("y(x + 1)", r"write y\*\("),
        ("Piecewise((1, x < 0 & y < 0))", "join conditions as in"),
        ("Piecewise((1, x < 0 and y < 0))", "join conditions as in"),
        ("Piecewise(1, x < 0)", "takes pairs"),
        ("(x > 0)*y", "a condition is no number"),
        ("Integral(x, y)", "cannot compute Integral"),
        ("(" * 201 + "x" + ")" * 201, "limit of 200"),
        ("(10**999)**(10**999)", r"1\.00[eE]\+999 is too large for float64"),
        ("asin(2)*x", r"asin\(2\) is not a real number"),
        ("9" * 1001, "limit of 1,000 digits"),
        ("x" + " " * 10**6, "limit is 1,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(formula, cause):
    with pytest.raises(kg.ModelError, match=cause):
        model_of(formula)


@pytest.mark.parametrize(
    "names",
    [
        ("\u03d5", "\u03c6"),
        ("\u00b5", "\u03bc"),
        ("\u212b", "\u00c5"),
        ("e\u0301", "\u00e9"),
        ("k\u2081", "k1"),
    ],
)
def test_names_that_look_alike_stay_apart(names):
    first, second = names
    assert value_of(model_of(f"{first} + 10*{second}", **{first: 2, second: 5})) == 52
    for written in names:
        for declared in names:
            assert value_of(model_of(written, **{declared: 3})) == 3


def test_alike_names_reach_the_kernel_apart():
    model = kg.Model({"x": "-\u03d5*x", "lambda": "\u03c6"}, params={"\u03d5": 2, "\u03c6": 5})
    summaries = {"peak": kg.summary.max("\u03d5*lambda")}
    sol = kg.solve(model, (0, 1), initial={"x": 1, "lambda": 0}, summaries=summaries)
    np.testing.assert_allclose([sol["x"], sol["lambda"], sol["peak"]], [math.exp(-2), 5, 10], rtol=1e-5)


def test_a_name_is_never_guessed():
    with pytest.raises(kg.ModelError, match="could mean"):
        model_of("\U0001d711", **{"\u03d5": 2, "\u03c6": 5})
    for power in ("x\u00b2", "x\u207f"):
        with pytest.raises(kg.ModelError, match="unknown symbol"):
            model_of(power, x2=1, xn=1)


def test_a_pickle_keeps_an_expression_as_it_was_built():
    x = sp.Symbol("x")
    offset = sp.Mul(0.1, x - 1000000, evaluate=False)
    assert pickle.loads(pickle.dumps(kg.Model({x: offset}))).rhs[x].args == offset.args


def random_formula(chance, depth):
    if not depth:
        return chance.choice(["x", "y", "x", "2", "3", "0.3", "1.5"])
    parts = [random_formula(chance, chance.randrange(depth)) for _ in range(3)]
    forms = [
        "{} + {}",
        "{} - {} - {}",
        "{}*{}",
        "{}/y*{}",
        "-{}",
        "({} + {})*{}",
        "{}/(2 + cos({}))",
        "sin({})",
    ]
    forms += ["(2 + sin({}))**-tanh({})", "({})**2", "max({}, {})", "sqrt(1 + abs({}))", "exp(-cos({}))"]
    return chance.choice(forms).format(*parts)


def test_random_formulas_mean_what_they_do_in_python():
    chance = random.Random(0)
    for _ in range(100):
        formula = random_formula(chance, 7)
        expected = eval(formula, {**vars(math), "x": X, "y": Y})
        assert value_of(model_of(formula)) == pytest.approx(expected, rel=1e-9, abs=1e-9), formula


def test_a_mutated_formula_gives_a_model_or_a_model_error():
    chance, read = random.Random(1), 0
    pieces = [
        *"()[],.*/%<&|~-#\\\n\0'\u00b2\ud800",
        "**",
        "**9**9",
        "**(10**9)",
        "e999",
        "*10**999",
        "True",
        "pi",
        "",
    ]
    functions = (
        "exp gamma factorial floor im arg Abs Mod Max log Heaviside Piecewise Not ITE exprel atan2 u".split()
    )
    for _ in range(400):
        formula = random_formula(chance, 3)
        for _ in range(chance.randint(1, 2)):
            start = chance.randrange(len(formula) + 1)
            spliced = formula[:start] + chance.choice(pieces) + formula[start + chance.randrange(2) :]
            formula = chance.choice([spliced, f"{chance.choice(functions)}({formula})", f"u[{formula}]"])
        with contextlib.suppress(kg.ModelError):
            model = model_of(formula, u=[1, 2])
            ModelGraph(model, "float32").convert(model.rhs[model.states[0]], "The equation")
            read += 1
    assert 50 < read < 350


@pytest.mark.parametrize("function", FUNCTION_NAMES, ids=FUNCTION_NAMES.values())
def test_every_function_is_built_and_pickled_as_written(function):
    x, y, z = sp.symbols("x y z")
    if function is sp.Piecewise:
        expression = sp.Piecewise((x, y < 0), (z, x < 1))
    elif issubclass(function, BooleanFunction):
        count = {sp.Not: 1, sp.Implies: 2}.get(function, 3)
        expression = function(*[(x < 0) | (x > z), y < 1, z > 2][:count])
    else:
        binary = function in (sp.Add, sp.Mul, sp.Pow, sp.Mod, sp.Min, sp.Max) or issubclass(function, sp.Rel)
        count = 2 if binary else {"atan2": 2, "hypot": 2, "delay": 2, "fma": 3}.get(function.__name__, 1)
        expression = function(*[x, y, z][:count])
    for rebuilt in (as_written(function, *expression.args), pickle.loads(pickled(expression))):
        assert type(rebuilt) is function and rebuilt == expression
