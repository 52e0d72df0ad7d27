"""A long Piecewise of one argument is a look-up, with the values that its comparisons give one by one."""

import itertools
import operator

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.capabilities import widest
from tests.kernels import code_of

t, x, y, a, lag = sp.symbols("t x y a lag")
COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge)


def random_branches(chance, thresholds):
    """(SymPy's condition, the same for NumPy): windows with any ends, single points, and their negations."""
    for low, high in itertools.pairwise(thresholds):
        below, above = COMPARISONS[chance.integers(2)], COMPARISONS[2 + chance.integers(2)]
        yield [
            (above(x, low) & below(x, high), lambda u, a=above, b=below, p=low, q=high: a(u, p) & b(u, q)),
            (sp.Eq(x, high), lambda u, q=high: u == q),
            (below(x, low), lambda u, b=below, p=low: b(u, p)),
        ][chance.choice(3, p=[0.7, 0.15, 0.15])]
    yield sp.Ne(x, thresholds[-1]) & sp.Ne(x, 99), lambda u: (u != thresholds[-1]) & (u != 99)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_end_of_every_window_is_exact(dtype):
    chance = np.random.default_rng(2)
    thresholds = np.sort(np.r_[0, chance.uniform(-9, 9, 60)]).astype(dtype)
    thresholds[40] = np.nextafter(thresholds[39], np.array(99, dtype))
    shapes = [sp.Float, lambda c: c * a + 1, lambda c: a / (c + a)]
    cases = [list(random_branches(chance, thresholds.tolist())) for _ in range(4)]
    constants = chance.uniform(1, 2, len(thresholds)).tolist()
    values = [shapes[j % 3](c) for j, c in enumerate(constants)]
    observables = {
        f"f{i}": sp.Piecewise(*((v, c) for v, (c, _) in zip(values, case, strict=True)), evaluate=False)
        for i, case in enumerate(cases)
    }
    model = kg.Model({y: 0}, initial={y: 0}, params={x: None, a: 3}, observables=observables)
    near = [np.nextafter(thresholds, np.array(way, dtype))[thresholds != 0] for way in (-99, 99)]
    points = np.concatenate([thresholds, *near, [-1e30, -1e-30, 1e-30, 99, np.inf, -np.inf]]).astype(dtype)
    sol = kg.solve(model, (0, 0), params={x: points}, dtype=dtype)
    for i, case in enumerate(cases):
        expected = np.select(
            [holds(points) for _, holds in case], [float(v.subs(a, 3)) for v in values], np.nan
        )
        assert_allclose(sol[f"f{i}"], expected, rtol=1e-6)


def test_nan_takes_the_branch_that_no_comparison_decides():
    root = sp.log(x)
    steps = [(j + 1, root < j) for j in range(40)]
    observables = {"default": sp.Piecewise(*steps, (-1, True)), "none": sp.Piecewise(*steps)}
    model = kg.Model({y: 0}, initial={y: 0}, params={x: None}, observables=observables)
    sol = kg.solve(model, (0, 0), params={x: [-1, 2, 1e30]})
    assert_array_equal([sol["default"], sol["none"]], [[-1, 2, -1], [np.nan, 2, np.nan]])


def test_no_piece_is_stepped_over_and_gradients_follow_the_switches(target):
    if widest(target) != "float64":
        pytest.skip("These windows need float64")
    chance = np.random.default_rng(3)
    heights, slopes = chance.uniform(-1, 2, (2, 200))
    # The end of one window and the start of the next often differ by rounding alone.
    starts = 0.1 * np.arange(200)
    widths = np.where(np.arange(200) % 7, 0.1, 1e-3)
    u = t - lag
    pieces = [
        (a * height + slope * (u - s) if j % 2 else height, COMPARISONS[2 + j % 2](u, s) & (u < s + w))
        for j, (height, slope, s, w) in enumerate(zip(heights, slopes, starts, widths, strict=True))
    ]
    model = kg.Model({y: sp.Piecewise(*pieces, (0, True))}, initial={y: 0}, params={a: 2, lag: 0})
    sol = kg.solve(
        model,
        ([0, 30, 0], [30, 0, 10.3]),
        params={lag: [0, 1.5, 0.25]},
        sensitivities=[a, lag],
        target=target,
    )
    odd = np.arange(200) % 2
    covered = np.array([widths, -widths, np.clip(10.05 - starts, 0, widths)])
    areas = heights * (1 + odd) * covered + odd * slopes * covered * abs(covered) / 2
    assert_allclose(sol["y"], areas.sum(axis=1), rtol=1e-10)
    assert_allclose(sol.grad("y", a), (odd * heights * covered).sum(axis=1), rtol=1e-10)
    assert_allclose(sol.grad("y", lag)[1:], [0, -heights[100]], atol=1e-9)


def test_a_ladder_of_a_state_among_other_branches():
    speeds = np.random.default_rng(4).uniform(1, 2, 50)
    steps = [(float(speed), x <= j + 1) for j, speed in enumerate(speeds)]
    model = kg.Model(
        {x: sp.Piecewise((0, t < lag), *steps, (a, t < 99), (0, True))}, initial={x: 0}, params={a: 3, lag: 1}
    )
    sol = kg.solve(model, (0, 100), rtol=1e-11, atol=1e-11)
    assert_allclose(sol["x"], 50 + 3 * (98 - (1 / speeds).sum()), rtol=1e-7)


def test_the_kernel_does_not_grow_with_the_branches():
    def lines(count):
        numbers = np.random.default_rng(5).uniform(1, 2, (count, 2)).tolist()
        pieces = [(p * sp.exp(-q * y) + q * t, t < j) for j, (p, q) in enumerate(numbers)]
        model = kg.Model({y: sp.Piecewise(*pieces, (0, True))}, initial={y: 0})
        return code_of(model, {}).source("cuda").text.count("\n")

    assert lines(400) == lines(40)
