"""Tables against SciPy's interpolators."""

import itertools
import pickle

import numpy as np
import pytest
import sympy as sp
from scipy.interpolate import CubicSpline, RegularGridInterpolator, interp1d

import kerngen as kg

t, x, y, z, u = sp.symbols("t x y z u")
METHODS = ("previous", "nearest", "linear", "cubic")


def reference(axes, values, method, point):
    if method in ("nearest", "linear"):
        return RegularGridInterpolator(axes, values, method)(point.T)
    results = []
    for coordinates in point.T:
        block = values
        for axis, at in zip(axes, coordinates, strict=True):
            block = (
                CubicSpline(axis, block) if method == "cubic" else interp1d(axis, block, "previous", axis=0)
            )(at)
        results.append(block)
    return np.array(results)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_random_tables(dimensions):
    chance, symbols = np.random.default_rng(dimensions), (x, y, z)[:dimensions]
    tables = {}
    for method, even in itertools.product(METHODS, (True, False)):
        sizes = chance.permutation([7, 3, 5] if even else [9, 2, 4])[:dimensions]
        axes = [
            np.linspace(0, 1, n) if even else np.r_[0, np.sort(chance.uniform(0, 1, n - 2)), 1] for n in sizes
        ]
        tables[f"{method} {even}"] = kg.Table(axes, chance.normal(size=sizes), method)
    model = kg.Model(
        {},
        params=dict.fromkeys(symbols),
        observables={name: table(*symbols) for name, table in tables.items()},
    )
    knots = np.concatenate([axis for table in tables.values() for axis in table.axes])
    point = np.c_[chance.uniform(-0.3, 1.3, (dimensions, 80)), chance.choice(knots, (dimensions, 60))]
    sol = kg.solve(pickle.loads(pickle.dumps(model)), (0, 0), params=dict(zip(symbols, point, strict=True)))
    for name, table in tables.items():
        expected = reference(table.axes, table.values, table.method, np.clip(point, 0, 1))
        # Halfway between two points, to within rounding, either is the nearest.
        halves = [(axis[1:] + axis[:-1]) / 2 for axis in table.axes]
        ties = np.any(
            [
                np.isclose(at[:, None], half, atol=1e-15).any(1)
                for at, half in zip(point, halves, strict=True)
            ],
            0,
        )
        clear = ~ties | (table.method != "nearest")
        np.testing.assert_allclose(sol[name][clear], expected[clear], rtol=1e-9, atol=1e-11, err_msg=name)


def test_wrap_fail_slopes_and_new_values():
    knots, values = np.array([1, 1.5, 2.5, 2.75, 4]), np.array([1.0, 3, -2, 0, 1])
    wrapped, strict = (
        kg.Table(knots, values, "cubic", "wrap", name="tide"),
        kg.Table([-9, 9], [-9, 9], outside="fail"),
    )
    model = kg.Model({u: strict(x)}, initial={u: 0}, params={x: None}, observables={"tide": wrapped(x)})
    points = np.r_[np.linspace(-9, 9, 41), 9.01]
    for data in (values, values[::-1] * 2):
        with pytest.warns(kg.KerngenWarning, match="1 of 42"):
            sol = kg.solve(model, (0, 1), params={x: points, "tide": data}, sensitivities=[x])
        spline = CubicSpline(knots, data, bc_type="periodic")
        np.testing.assert_allclose(sol["tide"][:-1], spline(points[:-1]), atol=1e-12)
        np.testing.assert_allclose(sol.grad("tide", x)[:-1], spline(points[:-1], 1), atol=1e-11)
        assert sol.status[-1] == kg.Status.NOT_FINITE
    with pytest.raises(kg.InputError, match=r"'tide'.*shape"):
        kg.solve(model, (0, 1), params={x: 0, "tide": [1, 2]}, sensitivities=[x])


def test_a_stiff_method_differentiates_tables():
    line, ramp = (
        kg.Table([-5, 0, 1, 5], [-5, 0, 1, 5], "cubic"),
        kg.Table([0, 1, 2], [0, 1, 2], outside="fail"),
    )
    sol = kg.solve(kg.Model({u: -1e6 * (line(u) - ramp(t))}, initial={u: 0}), (0, 2), method="kvaerno5")
    np.testing.assert_allclose(sol["u"], 2 - 1e-6, rtol=1e-8)
    assert sol.stats["accepted"] < 100


@pytest.mark.parametrize(
    ("axes", "values", "message"),
    [
        ([0, 2, 1], [1, 2, 3], "point 1 of axis 0 is unsorted"),
        ([0, 1, 1], [1, 2, 3], "point 1 of axis 0 is repeated"),
        ([0, 1], [1, np.nan], r"NaN .* index \[1\]"),
        ([[0, 1], [0, 1, 2]], np.ones((3, 2)), r"shape \(3, 2\)"),
    ],
)
def test_bad_tables_are_refused_by_name(axes, values, message):
    with pytest.raises(kg.ModelError, match=f"'wind'.*{message}"):
        kg.Table(axes, values, name="wind")
