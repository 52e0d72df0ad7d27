"""Users' C functions on every target."""

import math

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from tests.capabilities import dtypes

x, y, k, half = sp.symbols("x y k half")
# Its loops end for positive numbers only, and its names are those of the kernel, of Jinja or of other languages.
ROOT = kg.c_function(
    "pick",
    [x],
    """
    real ONE = 1, run = x;  // {{ not a template }} {% raw %}
    while (run > 4) { run /= 4; ONE *= 2; }
    while (run < 1) { run *= 4; ONE /= 2; }
    real local = 1.5;
    for (int LANES = 0; LANES < 6; LANES++) local = 0.5 * (local + run / local);
    return ONE * local;
    """,
    ["1 / (2 * pick(x))"],
)
MIXED = kg.c_function(
    "exp",
    [x, half],
    """
    static const real weights[2] = {2, 3};
    #define ZERO 7
    if (x < -5) return NAN;
    if (x > 5) return INFINITY;
    if (isfinite(x) && x != 4) {
        return weights[x > 0] * pow(x, 2.0) + fmax(half, 0) + erf(x) + expf(x) + abs(x) + M_PI + ZERO;
    }
    """,
)
CLIP = kg.c_function("clip", [x], "return x > 0 ? x : 0;")


def mixed(a, b):
    return (3 if a > 0 else 2) * a**2 + max(b, 0) + math.erf(a) + math.exp(a) + abs(a) + math.pi + 7


@pytest.fixture(params=["float64", "float32"])
def dtype(request, target):
    if request.param not in dtypes(target):
        pytest.skip(f"{target} has no {request.param}")
    return request.param


def test_elementwise(target, dtype):
    function = kg.elementwise([x, y], [ROOT(y), MIXED(x, y - 2) + ROOT(4), CLIP(x)], target, dtype=dtype)
    a = np.array([-1.5, 0.25, 2.5, -6, 6, 4, np.nan])
    b = np.array([1e-9, 3, 1e12, np.nan, np.inf, 1, 2])
    roots, values, clipped = function(a, b)
    rtol = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(roots, np.where(np.isfinite(b), np.sqrt(b), np.nan), rtol)
    expected = [mixed(*pair) + 2 for pair in zip(a[:3], b[:3] - 2, strict=True)]
    np.testing.assert_allclose(values, expected + [np.nan] * 4, rtol)
    np.testing.assert_array_equal(clipped, [0, 0.25, 2.5, 0, 6, 4, 0])
    np.testing.assert_array_equal(function([-6, 6], 1)[1], [np.nan, np.inf])


GROWTH = kg.Model({x: k * ROOT(x)}, initial={x: 1}, params={k: 1}, observables={"r": "pick(x)"})


def test_a_solve_with_vacant_and_failed_lanes(target, dtype):
    rates = np.array([0.5, 1, np.nan, 2, 1e38, 3, 4])
    options = {"target": target, "dtype": dtype, "method": "tsit5", "on_failure": "ignore"}
    sol = kg.solve(GROWTH, (0, 1), params={k: rates}, **options)
    sound = rates < 10
    np.testing.assert_allclose(sol["r"][sound], 1 + rates[sound] / 2, 1e-3 if dtype == "float32" else 1e-5)
    assert not sol.ok[2]
    assert kg.solve(GROWTH, (0, 1), params={k: 2}, **options)["r"] == sol["r"][3]


def test_a_body_that_does_not_compile(target):
    broken = kg.c_function("broken", [x], "real a = x;\nreturn a + missing;")
    with pytest.raises(
        kg.ModelError, match=r"(?s)c_function 'broken' does not compile.*broken\D{1,2}2.*missing"
    ):
        kg.elementwise([x], CLIP(x) + broken(x), target, dtype="float32")(1.0)
