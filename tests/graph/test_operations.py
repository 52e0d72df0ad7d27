"""The table of operations: each record agrees with itself, and a new record is all that an operation needs."""

import os
import shutil
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.graph.bounds import bounds, rate_bounds
from kerngen.graph.derive import along
from kerngen.graph.evaluation import cost, evaluate
from kerngen.graph.nodes import Graph, ordered
from kerngen.graph.operations import OPERATIONS, Operation
from kerngen.model.functions import FUNCTION_NAMES
from tests.support import ROOT

SMOOTH = [name for name, operation in OPERATIONS.items() if operation.value and not operation.flat]


def applied(name, x):
    """The operation, with operands that all move with x and lie in its domain near x = 0.4."""
    a, b = x * x + 0.5, x * 0.7
    match name:
        case "select":
            return (a > b).select(a, b)
        case "or_zero":
            return a.or_zero(a > b)
        case "power":
            return a ** Fraction(5, 2) + b ** Fraction(1, 2)
        case "remainder":
            return a.call(name, b, (a / b).call("floor"))
        case "acosh":
            return (a + 1).call(name)
    binary = OPERATIONS[name].infix or name in ("min", "max", "weak")
    return x.graph.make(name, *[a, b, x][: 2 if binary else OPERATIONS[name].arity])


def value_at(node, x):
    return evaluate(ordered([node]), lambda *_: x)[node]


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_agree_with_values(name):
    graph = Graph()
    x = graph.input("y", 0)
    f = applied(name, x)
    [slope] = along([f], {x: graph.one})
    quotient = (value_at(f, 0.4 + 1e-6) - value_at(f, 0.4 - 1e-6)) / 2e-6
    assert value_at(slope, 0.4) == pytest.approx(quotient, rel=1e-7)


def operands_for(name, x):
    """Operands that pass 0, turning points, poles and the edges of domains as x moves."""
    graph = x.graph
    match name:
        case "power":
            return [x ** Fraction(n, 2) for n in (1, 3, 4, 6)]
        case "pow":
            return [x.call(name, b) for b in (graph.node(9), graph.node(-10), graph.node(0.3), 1 - x)]
        case "select" | "or_zero":
            return [applied(name, x), (x < 1).select(x, 2 - x * x)]
    binary = OPERATIONS[name].infix or name in ("min", "max", "weak") or OPERATIONS[name].arity == 2
    return [graph.make(name, *[x, 1 - 0.6 * x][: 2 if binary else 1])]


@pytest.mark.parametrize("name", [name for name in SMOOTH if OPERATIONS[name].bound])
def test_bounds_hold_every_value_and_rate_and_close_in(name):
    graph, chance = Graph(), np.random.default_rng(5)
    x, (low, high) = graph.input("y", 0), graph.inputs("x", 2)
    for f in operands_for(name, x):
        ranges = [
            *bounds([f], {x: (low, high)}),
            rate_bounds(f, {x: (low, high)}, {x: (graph.one, graph.one)}),
        ]
        order, tight = ordered(node for pair in ranges for node in pair), 0
        for middle, radius in zip(chance.normal(0, 2, 60), 10 ** chance.uniform(-7, 0.7, 60), strict=True):
            ends = {low: middle - radius, high: middle + radius}
            found = evaluate(order, lambda node, _, ends=ends: ends[node])
            for node, (least, greatest) in zip((f, *along([f], {x: graph.one})), ranges, strict=True):
                values = np.array([value_at(node, at) for at in np.linspace(*ends.values(), 9)])
                slack = 1e-9 * (1 + np.abs(values))
                with np.errstate(invalid="ignore"):
                    outside = (values + slack < found[least]) | (values - slack > found[greatest])
                assert not (outside & np.isfinite(value_at(f, middle) + values)).any(), (middle, radius)
            tight += found[ranges[0][1]] - found[ranges[0][0]] < 1e-2
        assert tight >= 10


def test_a_forgotten_derivative_is_not_taken_for_zero():
    with pytest.raises(TypeError, match="'softplus' needs exactly one of slope, tangent and flat"):
        Operation("softplus", np.exp)


def test_cost_counts_shared_work_once():
    x = Graph().input("y", 0)
    wave = x.call("sin")
    assert cost([x]) == 0
    assert cost([wave * x, wave.call("floor")]) == 20 + 1 + 4


def test_a_new_operation_that_is_lowered(monkeypatch):
    class softplus(sp.Function):
        nargs = 1

    record = Operation(
        "softplus",
        lambda x: np.logaddexp(0, x),
        slope=lambda x, f: x.call("logistic"),
        lower=lambda f, x: (x > 0).select(x, 0) + (-abs(x)).call("exp").call("log1p"),
    )
    monkeypatch.setitem(OPERATIONS, "softplus", record)
    monkeypatch.setitem(FUNCTION_NAMES, softplus, "softplus")

    x, a = sp.symbols("x a")
    model = kg.Model({x: -softplus(a) * x}, initial={x: softplus(1)}, params={a: None})
    values = np.array([-2.0, 0.5, 3.0])
    sol = kg.solve(model, (0, 1), params={a: values}, sensitivities=[a], rtol=1e-10, target="cpu")
    exact = np.log1p(np.e) / (1 + np.exp(values))
    np.testing.assert_allclose(sol["x"], exact, rtol=1e-7)
    np.testing.assert_allclose(sol.grad("x", a), -exact / (1 + np.exp(-values)), rtol=1e-7)


FDIM_RECORD = """
    Operation(
        "fdim",
        lambda a, b: np.maximum(a - b, 0),
        tangent=lambda f, a, b, da, db: (a > b).select(da - db, 0),
        c_name="fdim",
        arity=2,
    ),
"""
FDIM_LISTED = """
class fdim(sp.Function):
    nargs = 2

FUNCTION_NAMES[fdim] = "fdim"
"""
FDIM_SOLVE = """
import sympy as sp, kerngen as kg
from kerngen.model.functions import fdim

x, a = sp.symbols("x a")
model = kg.Model({x: fdim(a, x)}, initial={x: 0}, params={a: 3})
sol = kg.solve(model, (0, 1), sensitivities=[a], rtol=1e-10, target="cpu")
print(sol["x"], sol.grad("x", a))
"""


def test_a_new_function_of_the_c_library(tmp_path):
    """In a copy of the package, since the lists of C functions are made on import."""
    for folder in ("kerngen", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    table, listed = tmp_path / "kerngen/graph/operations.py", tmp_path / "kerngen/model/functions.py"
    table.write_text(table.read_text().replace("_C_FUNCTIONS = [", "_C_FUNCTIONS = [" + FDIM_RECORD))
    listed.write_text(listed.read_text() + FDIM_LISTED)
    printed = subprocess.check_output(
        [sys.executable, "-c", FDIM_SOLVE], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert list(map(float, printed.split())) == pytest.approx([3 - 3 / np.e, 1 - 1 / np.e], rel=1e-7)
