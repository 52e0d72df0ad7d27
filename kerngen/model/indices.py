"""The values of subscripts, and of conditions on indices, for many terms at once."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray
from sympy.logic.boolalg import BooleanAtom

from kerngen.errors import ModelError
from kerngen.model.arrays import Item, Numbers, Place
from kerngen.model.brief import brief
from kerngen.model.expressions import unexpanded, walk

# A numerator and a positive denominator, so that floor(i/49) is exact.
_Ratio = tuple[Any, Any]
_EXACT_BELOW = 2.0**53


class NotAnIndexError(ModelError):
    """The expression has other symbols or functions than an index may, or its value is no whole number."""


def index_values(expression: sp.Basic, values: Mapping[sp.Basic, ArrayLike]) -> NDArray[np.int64]:
    """Its value, in the shape that `values` broadcast to. A condition is 1 or 0."""
    ratios: dict[int, _Ratio] = {}
    with np.errstate(all="ignore"):
        for node, parts in walk([expression], {}, _operands):
            ratio = _ratio(node, [ratios[id(part)] for part in parts], values)
            if any(np.any((abs(part) >= _EXACT_BELOW) & (abs(part) < np.inf)) for part in ratio):
                raise NotAnIndexError(f"{brief(node)} is too large for an index.")
            ratios[id(node)] = ratio
        result = np.divide(*ratios[id(expression)])
        if not np.all(result % 1 == 0):
            raise NotAnIndexError(f"{brief(expression)} is not always a whole number.")
    shape = np.broadcast_shapes(*map(np.shape, values.values()))
    return np.broadcast_to(result, shape).astype(np.int64)


def _operands(node: sp.Basic) -> tuple[sp.Basic, ...]:
    if isinstance(node, Item):
        return (node.args[1],)
    if isinstance(node, Place | sp.KroneckerDelta):
        return tuple(node.args[:2])
    return () if isinstance(node, sp.Indexed) else unexpanded(node)


def _ratio(node: sp.Basic, parts: list[_Ratio], values: Mapping[sp.Basic, ArrayLike]) -> _Ratio:
    if isinstance(node, sp.Symbol | sp.Idx) and node in values:
        return np.asarray(values[node], np.float64), 1.0
    if node.is_Rational and max(abs(node.p), node.q) < _EXACT_BELOW:
        return np.float64(node.p), float(node.q)
    if node.is_Float or isinstance(node, BooleanAtom):
        return np.float64(node if node.is_Float else bool(node)), 1.0
    if isinstance(node, Item) and isinstance(node.args[0], Numbers):
        row, at = node.args[0].values, np.divide(*parts[0])
        inside = (at >= 0) & (at < len(row)) & (at % 1 == 0)
        return np.where(inside, row[np.where(inside, at, 0).astype(np.int64)], np.nan), 1.0
    if node.is_Mul:
        return functools.reduce(lambda a, b: (a[0] * b[0], a[1] * b[1]), parts)
    if node.is_Pow and not np.any((power := np.divide(*parts[1])) % 1 > 0):
        top, bottom = (np.where(power < 0, a, b) ** abs(power) for a, b in (parts[0][::-1], parts[0]))
        return np.where(bottom < 0, -top, top), abs(bottom)
    if parts and type(node) in _SCALING:
        tops, bottom = _over_one_denominator(parts)
        return _SCALING[type(node)](*tops), bottom
    if parts and type(node) in _WHOLE:
        tops, bottom = _over_one_denominator(parts)
        return np.asarray(_WHOLE[type(node)](*tops, bottom), np.float64), 1.0
    raise NotAnIndexError(f"{brief(node)} is not made of indices and whole numbers.")


def _over_one_denominator(parts: list[_Ratio]) -> tuple[list[Any], Any]:
    common = parts[0][1]
    for _, bottom in parts[1:]:
        common = common if np.all(bottom == common) else common * bottom
    return [top if bottom is common else top * (common / bottom) for top, bottom in parts], common


def _folding(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *tops: functools.reduce(function, tops)


def _without_denominator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *numbers: function(*numbers[:-1])


def _first_true(*tops: Any) -> Any:
    return np.select([np.not_equal(condition, 0) for condition in tops[1::2]], tops[::2], np.nan)


# Of numerators: the result has their denominator.
_SCALING: dict[type, Callable[..., Any]] = {
    sp.Add: _folding(np.add),
    sp.Min: _folding(np.minimum),
    sp.Max: _folding(np.maximum),
    sp.Mod: np.mod,
    sp.Abs: np.abs,
    sp.Piecewise: _first_true,
    Place: np.positive,
}
_TESTS: dict[type, Callable[..., Any]] = {
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.KroneckerDelta: np.equal,
    sp.And: _folding(np.logical_and),
    sp.Or: _folding(np.logical_or),
    sp.Xor: _folding(np.logical_xor),
    sp.Not: np.logical_not,
    sp.sign: np.sign,
}
# Of numerators and then their denominator.
_WHOLE: dict[type, Callable[..., Any]] = {
    sp.floor: np.floor_divide,
    sp.ceiling: lambda top, bottom: -(-top // bottom),
    **{kind: _without_denominator(test) for kind, test in _TESTS.items()},
    sp.ITE: lambda condition, a, b, _: (condition != 0) * a + (condition == 0) * b != 0,
}
