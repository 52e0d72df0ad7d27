"""NumPy's functions and Python's own, where their code would need a traced value's number."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kerngen.model.tracing.arrays import apply_ufunc, dot, each, objects, promoted, total, where
from kerngen.model.tracing.interpolants import interp
from kerngen.model.tracing.nodes import Node, is_constant, lift, make, refuse, truth
from kerngen.model.tracing.operations import RULES

MOST_UNKNOWNS = 12


def _array(value: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **_: Any) -> Any:
    array = np.array(value, object, ndmin=ndmin) if copy or ndmin else objects(value)
    if any(isinstance(x, np.ndarray | list | tuple) for x in array.flat):
        raise ValueError("the elements of this array differ in shape")
    result = promoted(array)
    if dtype is None or np.dtype(dtype).kind in "fO":
        return result
    return array.view(type(promoted(np.zeros(1)))).astype(dtype)[()]


def _as_array(value: Any, dtype: Any = None, **_: Any) -> Any:
    return _array(value, dtype, copy=False)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(objects(fill_value), shape), dtype)


def _like(fill: float) -> Callable[..., Any]:
    def like(a: Any, dtype: Any = None, shape: Any = None) -> Any:
        return promoted(np.full(np.shape(a) if shape is None else shape, fill, dtype))

    return like


def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    a = a if low is None else apply_ufunc(np.maximum, "__call__", a, low)
    a = a if high is None else apply_ufunc(np.minimum, "__call__", a, high)
    return a if out is None else apply_ufunc(np.positive, "__call__", a, out=out)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    values = [f(x) if callable(f) else f for f in funclist]
    count = len(conditions)
    return _select(conditions[::-1], values[:count][::-1], values[count] if len(values) > count else 0)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array, over = promoted(np.atleast_1d(objects(x))), {"axis": axis, "keepdims": keepdims}
    if ord not in (None, "fro") and array.ndim > 1 and not isinstance(axis, int):
        refuse("Of a matrix, only the Frobenius norm can be traced. Give axis= for the norms of its rows.")
    if ord in (None, "fro", 2):
        return np.sqrt((array**2).sum(**over))
    if abs(ord) == math.inf:
        return abs(array).max(**over) if ord > 0 else abs(array).min(**over)
    return (array != 0).sum(**over) if ord == 0 else (abs(array) ** ord).sum(**over) ** (1 / ord)


def _eliminated(a: Any, b: Any) -> tuple[Any, Any]:
    """[a b] made triangular, and the sign of its exchanges. Rows are exchanged as the values demand."""
    size = len(a)
    if a.shape != (size, size) or len(b) != size:
        raise ValueError(f"a square matrix and as many rows are needed, not {a.shape} and {b.shape}")
    if size > MOST_UNKNOWNS:
        refuse(
            f"A linear system that depends on states or parameters may have {MOST_UNKNOWNS} unknowns, not "
            f"{size}. Write a larger one as constraints, with kg.Model(algebraic=...)."
        )
    rows, sign = list(promoted(np.column_stack([a, b]))), 1
    for k in range(size):
        for i in range(k + 1, size):
            if not is_constant(rows[i][k], 0):
                larger = is_constant(rows[k][k], 0) or abs(rows[i][k]) > abs(rows[k][k])
                rows[k], rows[i] = where(larger, rows[i], rows[k]), where(larger, rows[k], rows[i])
                sign = where(larger, -sign, sign)
        for i in range(k + 1, size):
            if not is_constant(rows[i][k], 0):
                rows[i] = rows[i] - rows[i][k] / rows[k][k] * rows[k]
    return objects(rows), sign


def _cofactors(a: Any) -> Any:
    def minor(i: int, j: int) -> Any:
        rest = np.delete(np.delete(a, i, 0), j, 1)
        return _determinant(rest) if rest.size else 1

    return objects(
        [[-minor(i, j) if (i + j) % 2 else minor(i, j) for j in range(len(a))] for i in range(len(a))]
    )


def _determinant(matrix: Any) -> Any:
    a = objects(matrix)
    if a.shape in ((1, 1), (2, 2), (3, 3)):
        return a[0, 0] if len(a) == 1 else total(a[0] * _cofactors(a)[0])
    rows, sign = _eliminated(a, np.empty((len(a), 0), object))
    return math.prod(rows.diagonal(), start=sign)


def _solve(a: Any, b: Any, **_: Any) -> Any:
    a, b = objects(a), objects(b)
    if Node not in map(type, a.flat):
        return dot(np.linalg.inv(a.astype(float)), b)
    # For two unknowns Cramer's rule is as accurate, and has no switch.
    if a.shape == (2, 2):
        return dot(_cofactors(a).T, b) / _determinant(a)
    rows, size = _eliminated(a, b)[0], len(a)
    x = rows[:, size:]
    for k in reversed(range(size)):
        for j in range(k + 1, size):
            x[k] = x[k] - x[j] * rows[k, j]
        x[k] = x[k] / rows[k, k]
    return promoted(x.reshape(b.shape))


def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array = objects(f)
    axes = range(array.ndim) if axis is None else np.atleast_1d(axis)
    slopes = []
    for k, spacing in zip(axes, (spacings or (1,)) * (len(axes) if len(spacings) < 2 else 1), strict=True):
        grid = [np.array(spacing, float)] if np.ndim(spacing) else []
        weights = np.gradient(np.eye(array.shape[k]), *grid, axis=0, edge_order=edge_order)
        moved = np.moveaxis(array, k, 0)
        slope = dot(weights, moved.reshape(len(moved), -1)).reshape(moved.shape)
        slopes.append(np.moveaxis(slope if grid else slope / spacing, 0, k))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _einsum(subscripts: str, *operands: Any, **_: Any) -> Any:
    return promoted(np.einsum(subscripts, *map(objects, operands)))


def _cross(a: Any, b: Any, **options: Any) -> Any:
    return promoted(np.cross(objects(a), objects(b), **options))


def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda value, coefficient: value * _as_array(x) + coefficient, p, 0)


def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return abs(_as_array(a) - b) <= atol + rtol * abs(_as_array(b))


def _extreme(op: str, builtin: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        listed = list(values[0]) if len(values) == 1 else values
        if "key" in options or Node not in map(type, listed):
            return builtin(listed, **options)
        return functools.reduce(functools.partial(make, op), listed)

    return extreme


def _quantifier(join: Callable[..., Any], empty: bool) -> Callable[..., Any]:
    def quantifier(values: Any) -> Any:
        result: Any = empty
        for value in values:
            if type(value) is Node:
                result = join(truth(value), result)
            elif bool(value) != empty:
                return not empty
        return result

    return quantifier


def _logarithm(x: Any, base: Any = None) -> Any:
    return make("log", x) if base is None else make("log", x) / make("log", base)


# These are called whatever their arguments, which may be iterators.
BUILTINS: dict[str, Callable[..., Any]] = {
    "max": _extreme("maximum", max),
    "min": _extreme("minimum", min),
    "any": _quantifier(operator.or_, False),
    "all": _quantifier(operator.and_, True),
    "print": lambda *_, **__: None,
}
# And these where an argument is traced.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    builtins.float: lift,
    builtins.int: lambda x: RULES["trunc"](lift(x)),
    builtins.complex: lambda *_: lift(1j),
    math.log: _logarithm,
    math.hypot: lambda *x: make("hypot", *x) if len(x) == 2 else _norm(x),
    math.dist: lambda p, q: _norm(objects(p) - objects(q)),
    np.array: _array,
    **dict.fromkeys((np.asarray, np.asanyarray, np.ascontiguousarray, np.float64, np.real), _as_array),
    np.full: _full,
    np.full_like: lambda a, fill_value, dtype=None: _full(np.shape(a), fill_value, dtype),
    np.zeros_like: _like(0.0),
    np.ones_like: _like(1.0),
    np.empty_like: _like(math.nan),
    np.isscalar: lambda x: type(x) is Node,
    np.where: where,
    np.select: _select,
    np.piecewise: _piecewise,
    np.clip: _clip,
    np.interp: interp,
    np.dot: dot,
    np.cross: _cross,
    np.einsum: _einsum,
    np.gradient: _gradient,
    np.polyval: _polyval,
    np.isclose: _is_close,
    np.sinc: lambda x: each(lambda v: make("sin_over", math.pi * v), x),
    **dict.fromkeys((np.round, np.around), lambda a, decimals=0: each(lambda v: round(v, decimals), a)),
    np.any: lambda a, axis=None: apply_ufunc(np.logical_or, "reduce", a, axis=axis),
    np.all: lambda a, axis=None: apply_ufunc(np.logical_and, "reduce", a, axis=axis),
    np.nan_to_num: lambda x, nan=0.0: where(_as_array(x) != x, nan, x),
    np.linalg.norm: _norm,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
    np.linalg.det: _determinant,
}
