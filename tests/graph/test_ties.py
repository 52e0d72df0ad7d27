"""On a kink, a derivative is the mean of the two slopes, so kinks that cancel in a value cancel in it too."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from sympy import Abs, Eq, Heaviside, Max, Min, Piecewise

import kerngen as kg

x, y, z, w, a, b, c, idle = sp.symbols("x y z w a b c idle")


def either(condition, then, otherwise):
    return Piecewise((then, condition), (otherwise, True))


# With their derivatives by a, b and c, where all three are 0.
KINKS = {
    Max(a, 0) - Max(-a, 0): [1, 0, 0],
    Min(a, b) + Max(a, b): [1, 1, 0],
    Max(a, b) - (a + b + Abs(a - b)) / 2: [0, 0, 0],
    Max(a, 0) + Min(a, 0): [1, 0, 0],
    Max(a, 3 * a): [2, 0, 0],
    Max(a, b, c): [0.5, 0.5, 0.5],
    Max(a, 2 * a, 5 * a) + Min(a, 2 * a, 5 * a): [6, 0, 0],
    Abs(Max(a, 0)) + Min(a, 0): [1, 0, 0],
    Min(sp.sin(Max(a, 0)), b**2): [0, 0, 0],
    Max(Abs(a) - b**2, 0) - 2 * Max(-a, 0): [1, 0, 0],
    Min(Max(a, -1), 0) + Min(Max(a, 0), 1): [1, 0, 0],
    either(a > 0, a, 0) - either(a < 0, -a, 0): [1, 0, 0],
    either(a >= 0, a, 0) + either(a <= 0, a, 0): [1, 0, 0],
    either(a > b, a, b) + Min(a, b): [1, 1, 0],
    either(a + 1 > 1 + b**2, 2 + 4 * a, 2 * sp.cos(a)): [2, 0, 0],
    Piecewise((a, a > 0), (sp.sin(a), a < 0), (0, True)): [1, 0, 0],
    Piecewise((-1, a < -1), (3 * a, a < 0), (a, a < 1), (1, True)): [2, 0, 0],
    either((a > 0) & (b < 1), a, 0): [0.5, 0, 0],
    either(Eq(a, 0), 0, sp.sinh(a)): [1, 0, 0],
    b * Heaviside(b, 1) + sp.sin(b) * Heaviside(-b, 1): [0, 1, 0],
    sp.sin(a) * sp.sign(a): [0, 0, 0],
    # A move that leaves the condition as it is takes no other branch.
    either(a > 0, 2 * b, 5 * b): [0, 5, 0],
    either(Eq(c, 0), 2 * b, 5 * b): [0, 2, 0],
    # A jump, and an infinite slope, leave the slope of the branch that is taken.
    either(a > 0, 1 + a, 3 * a): [3, 0, 0],
    either(a > 0, sp.sqrt(a), 3 * a): [3, 0, 0],
    sp.sqrt(2 * Max(a, 0)) + Max(b, 0) ** (c + 0.5): [0, 0, 0],
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_derivatives_on_kinks(dtype):
    observables = {f"f{j}": formula for j, formula in enumerate(KINKS)}
    model = kg.Model({idle: 0}, initial={idle: 0}, params={a: 0, b: 0, c: 0}, observables=observables)
    sol = kg.solve(model, (0, 1), method="rk4", dt=1, sensitivities=[a, b, c], dtype=dtype, target="cpu")
    for j, (formula, slopes) in enumerate(KINKS.items()):
        assert_array_equal(sol.grad(f"f{j}"), slopes, err_msg=str(formula))


@pytest.mark.parametrize("method", ["tsit5", "rodas5p"])
def test_a_state_that_rests_on_a_kink(method, target):
    rhs = {x: a - x, y: Max(x, 0), z: Max(-x, 0), w: either(x > 0, x, 0) + Min(x, 0)}
    model = kg.Model(rhs, initial=dict.fromkeys(rhs, 0), params={a: None})
    options = {"method": method, "dtype": "float32", "rtol": 1e-6, "target": target}
    sol = kg.solve(model, (0, 2), params={a: [-1, 0, 1]}, sensitivities=[a], **options)
    assert_allclose([sol.grad(y, a) - sol.grad(z, a), sol.grad(w, a)], 1 + np.exp(-2), rtol=1e-5)
