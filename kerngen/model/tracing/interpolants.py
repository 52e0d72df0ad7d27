"""np.interp and SciPy's interpolants of one variable, as tables that give the same values."""

import functools
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kerngen.model.table import Table
from kerngen.model.tracing.arrays import each, is_traced, objects, plain, promoted, total
from kerngen.model.tracing.nodes import Node, intern, lift, make, refuse, select
from kerngen.model.tracing.operations import RULES, Operation

Curve = Callable[[Node], Any]


@functools.lru_cache(maxsize=64)
def _reading(table: Table) -> Operation:
    [grid], values = table.axes, table.values

    def value(x: Any) -> Any:
        x = np.clip(x, grid[0], grid[-1])
        if table.method == "cubic":
            return sys.modules["scipy.interpolate"].CubicSpline(grid, values)(x)
        if table.method == "linear":
            return np.interp(x, grid, values)
        return values[np.searchsorted(grid, x, "right") - 1]

    return Operation(table, value)


def _table(grid: Any, values: Any, method: str) -> Curve:
    if len(grid) == 1:
        return lambda x: lift(values[0])
    reading = _reading(Table(grid, values, method))
    return lambda x: intern("call", (x,), reading)


def _filled(curve: Curve, grid: Any, left: Any, right: Any) -> Curve:
    def filled(x: Node) -> Any:
        inside = curve(x) if left is None else select(x < grid[0], left, curve(x))
        return inside if right is None else select(x > grid[-1], right, inside)

    return filled


def _ramps(grid: Any, values: Any, x: Node) -> Any:
    """Where the points are traced themselves, or a repeated one makes a jump."""
    terms = [values[0]]
    for (x0, y0), (x1, y1) in itertools.pairwise(zip(grid, values, strict=True)):
        jumps = lift(x0) is lift(x1)
        share = x >= x0 if jumps else RULES["clip"]((x - x0) / (x1 - x0), 0, 1)
        terms.append((y1 - y0) * share)
    return total(terms)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    grid, values = objects(xp), objects(fp)
    if period is not None:
        grid = plain(grid) % period
        order = np.argsort(grid)
        grid, values = grid[order], values[order]
        grid = objects([grid[-1] - period, *grid, grid[0] + period])
        x, values, left, right = objects(x) % period, objects([values[-1], *values, values[0]]), None, None
    curve: Curve = functools.partial(_ramps, grid, values)
    if not is_traced([grid, values]) and np.diff(plain(grid)).all():
        curve = _table(plain(grid), plain(values), "linear")
    return each(lambda point: _filled(curve, grid, left, right)(lift(point)), x)


def _horner(coefficients: Any, x: Any) -> Any:
    return functools.reduce(lambda value, coefficient: value * x + coefficient, coefficients)


def _pieces(knots: Any, coefficients: Any) -> Curve:
    """Polynomials between knots. The first and the last go on beyond them."""
    wide = np.diff(knots) > 0
    starts, coefficients = knots[:-1][wide], coefficients[:, wide]
    if len(coefficients) == 4 and len(starts) > 2:
        grid = np.append(starts, knots[-1])
        values = np.append(coefficients[-1], np.polyval(coefficients[:, -1], grid[-1] - grid[-2]))
        spline = sys.modules["scipy.interpolate"].CubicSpline(grid, values)
        errors = (spline.c - coefficients) * np.diff(grid) ** np.arange(3, -1, -1)[:, None]
        if np.abs(errors).max() <= 1e-14 * np.abs(values).max():
            inside = _table(grid, values, "cubic")
            return lambda x: _filled(
                inside, grid, *(_horner(coefficients[:, k], x - starts[k]) for k in (0, -1))
            )(x)
    start, *tables = (_table(starts, row, "previous") for row in (starts, *coefficients))
    return lambda x: _horner([table(x) for table in tables], x - start(x))


def _polynomials(poly: Any, extrapolate: Any) -> list[Curve]:
    knots = poly.x
    if knots[0] > knots[-1]:
        refuse("A spline on a falling grid cannot be traced. Sort its points.")
    curves = [_pieces(knots, c) for c in np.moveaxis(poly.c.reshape(*poly.c.shape[:2], -1), 2, 0)]
    if extrapolate == "periodic":
        span = knots[-1] - knots[0]
        return [functools.partial(lambda f, x: f(knots[0] + (x - knots[0]) % span), f) for f in curves]
    return curves if extrapolate else [_filled(curve, knots, math.nan, math.nan) for curve in curves]


def _interp1d_curve(source: Any, grid: Any, values: Any, extrapolate: bool) -> Curve:
    library, kind = sys.modules["scipy.interpolate"], source._kind
    if kind == "linear":
        inside = _table(grid, values, "linear")
        first, last = (np.diff(values) / np.diff(grid))[[0, -1]]
        if not extrapolate:
            return inside
        return lambda x: (
            inside(x) + first * make("minimum", x - grid[0], 0) + last * make("maximum", x - grid[-1], 0)
        )
    if kind == "previous":
        return _filled(_table(grid, values, kind), grid, math.nan if extrapolate else None, None)
    if kind == "next":
        mirrored = _table(-grid[::-1], values[::-1], "previous")
        return _filled(lambda x: mirrored(-x), grid, None, math.nan if extrapolate else None)
    if kind in ("nearest", "nearest-up"):
        middles = grid[:-1] / 2 + grid[1:] / 2
        if kind == "nearest-up":
            return _table(np.append(grid[0], middles), values, "previous")
        mirrored = _table(-np.append(middles, grid[-1])[::-1], values[::-1], "previous")
        return lambda x: mirrored(-x)
    if source._spline.k == 0:
        return _table(grid, values, "previous")
    poly = library.PPoly.from_spline(library.make_interp_spline(grid, values, source._spline.k))
    return _pieces(poly.x, poly.c)


def _interp1d(source: Any) -> list[Curve]:
    grid, rows = source.x.astype(float), np.moveaxis(source.y, source.axis, -1).reshape(-1, len(source.x))
    if isinstance(source.fill_value, str):
        return [_interp1d_curve(source, grid, row, True) for row in rows]
    fill = math.nan if source.bounds_error else source.fill_value
    left, right = (np.resize(side, len(rows)) for side in (fill if isinstance(fill, tuple) else (fill, fill)))
    return [
        _filled(_interp1d_curve(source, grid, row, False), grid, a, b)
        for row, a, b in zip(rows, left, right, strict=True)
    ]


def _curves(source: Any) -> tuple[list[Curve], tuple[int, ...]]:
    """One for each value that it gives at a point, and the shape of those."""
    library = sys.modules["scipy.interpolate"]
    if isinstance(source, library.interp1d):
        return _interp1d(source), tuple(np.delete(source.y.shape, source.axis))
    if isinstance(source, library.PPoly):
        return _polynomials(source, source.extrapolate), source.c.shape[2:]
    if isinstance(source, library.BSpline) and source.c.ndim == 1:
        poly, inner = library.PPoly.from_spline(source), slice(source.k, -source.k or None)
        return _polynomials(library.PPoly(poly.c[:, inner], poly.x[inner]), source.extrapolate), ()
    if isinstance(source, library.UnivariateSpline):
        poly = library.PPoly.from_spline(source._eval_args)
        ends = {0: (None, None), 1: (0, 0), 2: (math.nan, math.nan), 3: source(poly.x[[0, -1]])}[source.ext]
        return [_filled(_pieces(poly.x, poly.c), poly.x, *ends)], ()
    refuse(
        f"A {type(source).__name__} cannot be traced. Give its grids and values to kg.Table, and call that."
    )


def interpolate(source: Any, x: Any, nu: int = 0) -> Any:
    """What one of SciPy's interpolants gives."""
    curves, shape = _curves(source.derivative(nu) if nu else source)
    values = objects([[curve(lift(point)) for curve in curves] for point in objects(x).flat])
    values = values.reshape(np.shape(x) + shape)
    if shape and np.ndim(x):
        values = np.moveaxis(values, range(np.ndim(x)), range(source.axis, source.axis + np.ndim(x)))
    return promoted(values)
