"""NumPy's functions and Python's own, where their code would need a traced value's number."""

import builtins
import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kerngen.model.tracing.arrays import (
    Traced,
    apply_ufunc,
    dot,
    each,
    has_complex,
    objects,
    places,
    promoted,
    where,
    written,
)
from kerngen.model.tracing.interpolants import interp
from kerngen.model.tracing.linear import determinant, solve
from kerngen.model.tracing.nodes import Node, lift, make, refuse, truth
from kerngen.model.tracing.operations import RULES, angle


def _array(value: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **_: Any) -> Any:
    array = np.array(value, object, ndmin=ndmin) if copy or ndmin else objects(value)
    if any(isinstance(x, np.ndarray | list | tuple) for x in array.flat):
        raise ValueError("the elements of this array differ in shape")
    if dtype is None or np.dtype(dtype).kind in "fcO":
        return promoted(array)
    return array.view(Traced).astype(dtype)


def _as_array(value: Any, dtype: Any = None, **_: Any) -> Any:
    return _array(value, dtype, copy=False)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(objects(fill_value), shape), dtype)


def _like(fill: float) -> Callable[..., Any]:
    def like(a: Any, dtype: Any = None, shape: Any = None) -> Any:
        return promoted(np.full(np.shape(a) if shape is None else shape, fill, dtype))

    return like


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array = _as_array(a)
    if weights is None:
        return np.mean(array, axis)
    shares = _as_array(weights)
    if shares.shape != array.shape:
        array, axis = np.moveaxis(array, axis, -1), -1
    return (array * shares).sum(axis) / shares.sum(axis)


def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array = _as_array(x)
    result = where(np.isnan(array), nan, array)
    for infinity, value in ((math.inf, posinf), (-math.inf, neginf)):
        result = result if value is None else where(array == infinity, value, result)
    return result if copy else written(array, result)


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
        return np.sqrt(((abs(array) if has_complex(array) else array) ** 2).sum(**over))
    if abs(ord) == math.inf:
        return abs(array).max(**over) if ord > 0 else abs(array).min(**over)
    return (array != 0).sum(**over) if ord == 0 else (abs(array) ** ord).sum(**over) ** (1 / ord)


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
    "max": _extreme("max", max),
    "min": _extreme("min", min),
    "any": _quantifier(operator.or_, False),
    "all": _quantifier(operator.and_, True),
    "print": lambda *_, **__: None,
}
# And these where an argument is traced.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    builtins.float: lift,
    builtins.int: lambda x: RULES["trunc"](lift(x)),
    builtins.complex: lambda real, imag=None: lift(real) if imag is None else real + 1j * imag,
    cmath.phase: angle,
    cmath.rect: lambda r, phi: r * make("exp", 1j * phi),
    np.angle: lambda z, deg=False: each(angle, z) * (180 / math.pi) if deg else each(angle, z),
    np.real: lambda val: _as_array(val).real,
    np.imag: lambda val: _as_array(val).imag,
    np.iscomplexobj: has_complex,
    np.vdot: lambda a, b: dot(np.conjugate(promoted(objects(a).ravel())), objects(b).ravel()),
    math.log: _logarithm,
    math.hypot: lambda *x: make("hypot", *x) if len(x) == 2 else _norm(x),
    math.dist: lambda p, q: _norm(objects(p) - objects(q)),
    np.array: _array,
    **dict.fromkeys((np.asarray, np.asanyarray, np.ascontiguousarray, np.float64, np.complex128), _as_array),
    np.full: _full,
    np.full_like: lambda a, fill_value, dtype=None: _full(np.shape(a), fill_value, dtype),
    np.zeros_like: _like(0.0),
    np.ones_like: _like(1.0),
    np.empty_like: _like(math.nan),
    np.isscalar: lambda x: type(x) is Node,
    np.where: lambda condition, *sides: where(condition, *sides) if sides else places(condition),
    np.nonzero: places,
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
    np.nan_to_num: _nan_to_num,
    np.nansum: lambda a, axis=None, **options: np.sum(_nan_to_num(a), axis, **options),
    np.average: _average,
    math.isclose: lambda a, b, rel_tol=1e-9, abs_tol=0.0: (
        abs(a - b) <= make("max", rel_tol * make("max", abs(a), abs(b)), abs_tol)
    ),
    np.linalg.norm: _norm,
    np.linalg.solve: solve,
    np.linalg.inv: lambda a: solve(a, np.eye(len(a))),
    np.linalg.det: determinant,
}
