"""The terms of Sums and Products, as arrays of their indices' values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.errors import ModelError
from kerngen.model.expressions import MAX_SUM_TERMS, Loop, parts_of, sum_range, walk
from kerngen.model.indices import NotAnIndexError, index_values

MAX_TERMS = 4_000_000


def require_few_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise ModelError(
            f"The Sums and Products have more than the limit of {MAX_TERMS:,} terms in all. "
            "The terms of nested ones multiply."
        )


@dataclass(frozen=True, eq=False)
class Terms:
    """Some terms of nested Sums: the value of each index in each of them."""

    count: int = 1
    indices: Mapping[sp.Basic, NDArray[np.int64]] = field(default_factory=dict)

    def values(self, expression: sp.Basic) -> NDArray[np.int64]:
        if expression.is_Integer and abs(expression.p) < 2**53:
            return np.full(self.count, expression.p)
        if isinstance(expression, sp.Symbol | sp.Idx) and expression in self.indices:
            return self.indices[expression]
        return np.broadcast_to(index_values(expression, self.indices), self.count)

    def where(self, kept: NDArray[np.bool_]) -> "Terms":
        if kept.all():
            return self
        return Terms(int(kept.sum()), {index: values[kept] for index, values in self.indices.items()})

    def within(self, loop: Loop) -> "Terms":
        """The terms of `loop`, for each of these."""
        terms = self
        for index, *ends in reversed(loop.limits):
            terms = terms._over(index, ends)
        return terms

    def _over(self, index: sp.Basic, ends: list[sp.Basic]) -> "Terms":
        if len(ends) != 2:
            raise ModelError(f"A Product over {index} needs limits.")
        if not self.indices:
            sum_range(*ends)
        first, last = map(self.values, ends)
        counts = last - first + 1
        for k in np.flatnonzero((counts < 0) | (counts > MAX_SUM_TERMS))[:1]:
            sum_range(sp.Integer(first[k]), sp.Integer(last[k]))
        require_few_terms(count := int(counts.sum()))
        values = np.arange(count) + np.repeat(first + counts - np.cumsum(counts), counts)
        if count and isinstance(index, sp.Idx):
            _require_within_limits(index, int(values.min()), int(values.max()))
        outer = {other: np.repeat(held, counts) for other, held in self.indices.items()}
        return Terms(count, outer | {index: values})

    def allowing(self, condition: sp.Basic, truth: bool) -> NDArray[np.bool_]:
        """Where the indices leave it possible that `condition` has this truth."""
        if isinstance(condition, sp.And | sp.Or):
            parts = [self.allowing(part, truth) for part in condition.args]
            return np.asarray((np.all if isinstance(condition, sp.And) == truth else np.any)(parts, axis=0))
        try:
            return np.asarray((self.values(condition) != 0) == truth)
        except NotAnIndexError:
            return np.ones(self.count, bool)

    def branches(self, choice: sp.Piecewise) -> Iterator[tuple[sp.Basic, "Terms"]]:
        """Each value and condition, with the terms in which it counts."""
        rest = self
        for value, condition in (pair.args for pair in choice.args):
            yield condition, rest
            yield value, rest.where(rest.allowing(condition, True))
            rest = rest.where(rest.allowing(condition, False))


def _require_within_limits(index: sp.Idx, least: int, most: int) -> None:
    """SymPy has already decided comparisons such as j >= 0 from them."""
    for end, value, side in ((index.lower, least, -1), (index.upper, most, 1)):
        if end is not None and end.is_Integer and side * (value - end.p) > 0:
            raise ModelError(
                f"A Sum takes {index} to {value}, outside the limits of that Idx, {index.lower} to "
                f"{index.upper}. Sum over a plain symbol instead."
            )


class FreeSymbols:
    """The symbols and indices that are free in expressions, as bits. Each node is visited once."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self._masks: dict[int, int] = {}
        self._bits: dict[sp.Basic, int] = {}

    def bits(self, symbols: Any) -> int:
        return sum({self._bits.setdefault(symbol, 1 << len(self._bits)) for symbol in symbols})

    def mask(self, root: sp.Basic) -> int:
        if id(root) not in self._masks:
            for node, parts in walk([root], self._seen, _parts):
                self._masks[id(node)] = self._mask(node, parts)
        return self._masks[id(root)]

    def symbols(self, root: sp.Basic) -> list[sp.Basic]:
        mask = self.mask(root)
        return [symbol for symbol, bit in self._bits.items() if mask & bit]

    def index_factors(self, product: sp.Mul, indices: Any) -> list[sp.Basic]:
        """Those that indices alone can make 0. SymPy makes 0 of j*u[j - 1] at j = 0, and never reads u[-1]."""
        return [
            factor
            for factor in product.args
            if isinstance(factor, sp.Symbol | sp.Idx) or (factor.is_Add and len(factor.args) < 4)
            if not self.mask(factor) & ~self.bits(indices)
        ]

    def _mask(self, node: sp.Basic, parts: tuple[sp.Basic, ...]) -> int:
        if isinstance(node, sp.Symbol | sp.Idx):
            return self.bits([node])
        mask = 0
        if isinstance(node, Loop):
            mask, parts = self._masks[id(parts[0])], ()
            for index, *ends in node.limits:
                mask &= ~self.bits([index])
                for end in ends:
                    mask |= self._masks[id(end)]
        for part in parts:
            mask |= self._masks[id(part)]
        return mask


def _parts(node: sp.Basic) -> tuple[sp.Basic, ...]:
    return () if isinstance(node, sp.Idx) else parts_of(node)
