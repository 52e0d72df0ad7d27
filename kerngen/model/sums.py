"""How large Sums will be, found before they are written out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.expressions import operands, sum_range, unexpanded, walk

# Above the limit on operations, since equal ones are not yet merged.
MAX_SUM_OPERATIONS = 150_000


def check_sums(sums: Iterable[sp.Sum]) -> None:
    total = 0
    for found in sums:
        total = _within_limit(total + _Count(found).operations({}))


def _within_limit(operations: int) -> int:
    if operations > MAX_SUM_OPERATIONS:
        raise ModelError(
            f"Written out, the Sums take more than the limit of {MAX_SUM_OPERATIONS:,} operations. "
            "The terms of nested Sums multiply."
        )
    return operations


class _Count:
    """The operations of one Sum, and of those within it."""

    def __init__(self, total: sp.Sum, outer: frozenset[sp.Basic] = frozenset()) -> None:
        self._limits = list(reversed(total.limits))
        indices = outer | set(total.variables)
        self._each, self._inner = 1, []
        for node, _ in walk([total.function], {}, unexpanded):
            if isinstance(node, sp.Sum):
                self._inner.append(_Count(node, indices))
            elif not isinstance(node, sp.Indexed):
                self._each += _own_operations(node, indices)
        # What the numbers of terms depend on.
        self._bounds: set[sp.Basic] = {
            s for _, *ends in self._limits for end in ends for s in end.free_symbols
        }
        self._bounds.update(*(inner._bounds for inner in self._inner))

    def operations(self, values: Mapping[sp.Basic, Any], depth: int = 0) -> int:
        """With these `values` of the indices around it."""
        if depth == len(self._limits):
            return self._each + sum(inner.operations(values) for inner in self._inner)
        index, *ends = self._limits[depth]
        terms = sum_range(*(end.xreplace(values) for end in ends))
        if not index.free_symbols & self._bounds:
            return _within_limit(len(terms) * self.operations(values, depth + 1)) if terms else 1
        total = 0
        for k in terms:
            total = _within_limit(total + self.operations({**values, index: sp.Integer(k)}, depth + 1))
        return total or 1


def _own_operations(node: sp.Basic, indices: frozenset[sp.Basic]) -> int:
    """Those that differ from term to term, and do not come out as numbers."""
    own = {symbol for index in indices for symbol in index.free_symbols}
    parts: Sequence[sp.Basic] = [part for part in operands(node) if part is not sp.S.NegativeOne]
    if not parts or not node.free_symbols & own or node.free_symbols <= own:
        return 0
    if node.is_Add or node.is_Mul:
        varying = sum(bool(part.free_symbols & own) and not part.free_symbols <= own for part in parts)
        return min(len(parts) - 1, max(varying, 1))
    return int(len(parts) == len(operands(node)))
