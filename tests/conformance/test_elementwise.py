"""kg.elementwise on every target, against NumPy."""

import functools

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from kerngen.runtime.targets import choose, launcher_for
from tests.capabilities import widest

x, y, z = sp.symbols("x y z")
GRID, HEIGHTS = [-2.0, -0.5, 0.1, 2.0], [1.0, 3.0, -1.0, 0.5]
EXPRESSIONS = [x + y * sp.sin(z), x - 2 * y, kg.Table(GRID, HEIGHTS)(z)]


def expected(a, b, c):
    return np.broadcast_arrays(a + b * np.sin(c), a - 2 * b, np.interp(c, GRID, HEIGHTS))


@functools.cache
def function_on(target):
    return kg.elementwise([x, y, z], EXPRESSIONS, target)


@pytest.fixture
def draw(target):
    random = np.random.default_rng(1)
    return lambda *shape: random.uniform(-3, 3, shape).astype(widest(target))


def assert_agree(results, wanted):
    for result, values in zip(results, wanted, strict=True):
        assert result.shape == values.shape
        assert_allclose(result, values, rtol=0, atol=30 * np.finfo(result.dtype).eps)


@pytest.mark.parametrize("size", [0, 1, 7, 16, 33, 70_001])
def test_any_length(target, draw, size):
    arrays = draw(3, size)
    assert_agree(function_on(target)(*arrays), expected(*arrays))


def test_broadcast_and_strided_inputs(target, draw):
    for arrays in [
        (draw(5, 1, 1), draw(7, 1), draw(3)),
        (draw(300)[::3], draw(100)[::-1], 0.5),
        (draw(40, 30).T, draw(60, 80)[::2, ::-2], draw(1)),
        (draw(600, 1), draw(500), draw(1, 1)),
    ]:
        assert_agree(function_on(target)(*arrays), expected(*arrays))


def test_outputs_that_are_strided_or_overlap_the_inputs(target, draw):
    f, (a, b, c), spare = function_on(target), draw(3, 1001), draw(1001, 2)
    wanted, untouched = expected(a, b, c), spare[:, 1].copy()
    results = f(a, b, c, out=(b, a, spare[:, 0]))
    assert results[0] is b
    assert_agree([b, a, spare[:, 0]], wanted)
    assert_array_equal(spare[:, 1], untouched)

    wanted = expected(a[:-1], b[1:], c[:1])
    assert_agree(f(a[:-1], b[1:], c[:1], out=(a[1:], b[:0:-1], c[:-1])), wanted)


def test_float32_stays_float32(target):
    arrays = np.linspace(-3, 3, 3 * 50, dtype="float32").reshape(3, 50)
    results = function_on(target)(*arrays)
    assert {result.dtype for result in results} == {np.dtype("float32")}
    assert_agree(results, expected(*arrays.astype(float)))


def test_chunks_fit_the_device(target, draw, monkeypatch):
    launcher = launcher_for(choose(target, None, "float32")[0])
    arrays, sizes, allocate = draw(3, 5000), [], launcher.allocate
    whole = function_on(target)(*arrays)
    monkeypatch.setattr(launcher, "free_memory", lambda: 24_000)
    monkeypatch.setattr(launcher, "allocate", lambda size: sizes.append(size) or allocate(size))
    assert_array_equal(function_on(target)(*arrays), whole)
    assert launcher.shares_memory or 6 * max(sizes) <= 24_000
