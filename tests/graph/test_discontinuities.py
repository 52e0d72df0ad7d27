"""Jumps that move are found wherever their constants put them, and kinks are not taken for jumps."""

import pytest

import kerngen as kg
from kerngen.graph.discontinuities import find_jump
from kerngen.kernel.model_graph import ModelGraph

MODEL = kg.Model({"x": "k", "y": 1}, params={"k": 1})


def jump_in(formula):
    model = ModelGraph(MODEL, "float64")
    root = model.option(formula, "The summary")
    return find_jump([root], lambda node: node is model.y[0], model.tables.pack())


@pytest.mark.parametrize(
    "formula",
    [
        "Piecewise((1, (x > 1) & (t > 2000)), (0, True))",
        "Piecewise((1, (x > 0) & (y > 5000) & (y < 5100)), (0, True))",
        "Heaviside(x - 1)*Heaviside(t - 50)*Heaviside(51 - t)",
    ],
)
def test_a_jump_behind_another_switch(formula):
    assert jump_in(formula) == (0, True)


@pytest.mark.parametrize(
    "formula",
    [
        "Piecewise((x, x > 1e-9), (1e-9, True))",
        "Piecewise((x - 1, (x > 1) & (t > 2000)), (0, True))",
        "Piecewise((x, (x < y) & (x < k)), (y, y < k), (k, True))",
        "Piecewise((0, x < 0), (sqrt(x), x < 1), (1, True))",
        "Piecewise((x/12.92, x < 0.04045), (((x + 0.055)/1.055)**2.4, True))",
    ],
)
def test_a_kink_is_no_jump(formula):
    assert jump_in(formula) == (None, True)


@pytest.mark.parametrize(
    ("formula", "sure"),
    [
        ("Piecewise((x/(exp(x) - 1), Abs(x) > 1e-6), (1, True))", True),
        ("Piecewise(((1 - exp(-x))/x, Abs(x) > 1e-7), (1, True))", True),
        ("Piecewise((sqrt(x), x > 1e-12), (0, True))", False),
        ("Piecewise((x*log(x), x > 1e-30), (0, True))", False),
        ("Piecewise((x, x > 1e-9), (0, True))", False),
        ("Piecewise((x, x > 1e-15*k), (0, True))", False),
    ],
)
def test_a_jump_at_a_tiny_threshold_is_doubted_and_not_refused(formula, sure):
    assert jump_in(formula) == (None, sure)
