"""One formula for a range of elements, and each element's own from it.

SymPy's substitution is slow, and would give each element a form of its own. Here only what is made of
indices alone is worked out, and the rest stays as written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import BooleanAtom

from kerngen.errors import ModelError
from kerngen.model.arrays import LONG, Item, Place, row_length
from kerngen.model.calls import Call
from kerngen.model.expressions import Loop, parts_of, walk
from kerngen.model.functions import FUNCTION_NAMES
from kerngen.model.size import MAX_OPERATIONS, TOO_MANY_OPERATIONS
from kerngen.model.table import Lookup
from kerngen.model.verbatim import as_written

_LARGEST_EXACT = 1000  # Of an exponent, or a factorial's argument.
_OPAQUE = sp.Indexed | Loop | Item | Lookup | Call | AppliedUndef


@dataclass(eq=False)
class _Use:
    """A node where it stands: whether indices are plain Integers there, and which ones Sums have bound."""

    node: sp.Basic
    exact: bool
    bound: frozenset[sp.Basic]
    varies: bool = False
    constant: bool = False  # Made of numbers and the range's indices.
    parts: Sequence["_Use"] = ()
    value: Any = None


class Template:
    """A formula in the `indices` of a range of `size` elements. `elements` lets templates share those."""

    def __init__(
        self, formula: sp.Basic, indices: Sequence[sp.Basic], size: int, elements: dict[Any, sp.Indexed]
    ) -> None:
        self._indices, self._elements = frozenset(indices), elements
        self._uses: dict[tuple[int, bool, frozenset[sp.Basic]], _Use] = {}
        self._root = self._use(formula, size < LONG, frozenset())
        self._steps: list[_Use] = []
        for use, parts in walk([self._root], {}, self._parts):
            node, use.parts, use.value = use.node, parts, use.node
            if isinstance(node, sp.Idx | sp.Symbol):
                use.varies = use.constant = node in self._indices and node not in use.bound
            else:
                use.varies = any(part.varies for part in parts)
                use.constant = not isinstance(node, _OPAQUE) and all(part.constant for part in parts)
            self._steps += [use] * use.varies
        # Subscripts and signs are steps too, and are no operations.
        if len(self._steps) * size > 10 * MAX_OPERATIONS:
            raise ModelError(f"{TOO_MANY_OPERATIONS}. Each element of a range counts.")

    def _use(self, node: sp.Basic, exact: bool, bound: frozenset[sp.Basic]) -> _Use:
        return self._uses.setdefault((id(node), exact, bound), _Use(node, exact, bound))

    def _parts(self, use: _Use) -> tuple[_Use, ...]:
        node, exact, bound = use.node, use.exact, use.bound
        if isinstance(node, Loop):
            limits: list[_Use] = []
            for limit in reversed(node.limits):
                limits.insert(0, self._use(limit, True, bound))
                bound |= {limit[0]}
            return self._use(node.function, exact, bound), *limits
        if isinstance(node, sp.Tuple) and node.args and isinstance(node[0], sp.Idx):
            # A Sum's limits, whose first member is never replaced.
            return self._use(node[0], True, bound | {node[0]}), *(self._use(e, True, bound) for e in node[1:])
        if isinstance(node, sp.Idx):
            return ()
        if isinstance(node, sp.Pow):
            return self._use(node.base, exact, bound), self._use(node.exp, True, bound)
        if isinstance(node, Item):
            return self._use(node.args[0], exact, bound), self._use(node.args[1], True, bound)
        if isinstance(node, Relational):
            exact = exact or self._is_of_indices(node, bound)
        exact = exact or isinstance(node, sp.Indexed | sp.factorial) or _needs_sympy(node)
        return tuple(self._use(part, exact, bound) for part in parts_of(node))

    def _is_of_indices(self, condition: sp.Basic, bound: frozenset[sp.Basic]) -> bool:
        nodes = walk([condition], {}, lambda node: () if isinstance(node, sp.Idx | _OPAQUE) else node.args)
        return all(
            node in self._indices or node in bound
            for node, _ in nodes
            if isinstance(node, sp.Idx | sp.Symbol | _OPAQUE)
        )

    def at(self, values: Mapping[sp.Basic, int]) -> sp.Basic:
        """The formula of one element."""
        for use in self._steps:
            if use.parts:
                use.value = self._rebuilt(use, [part.value for part in use.parts])
            else:
                number = sp.Integer(values[use.node])
                use.value = number if use.exact else as_written(Place, number)
        return self._root.value

    def _rebuilt(self, use: _Use, parts: list[Any]) -> sp.Basic:
        kind = type(use.node)
        if kind is sp.Indexed:
            return element(parts[0], parts[1:], self._elements)
        if kind is sp.Piecewise:
            return _piecewise(parts)
        if kind in (sp.And, sp.Or):
            return _junction(kind, parts)
        if kind in (sp.Tuple, ExprCondPair) or issubclass(kind, Loop):
            return as_written(kind, *parts)
        if kind is Item:
            return _item(*parts)
        known = all(part.is_Number or isinstance(part, BooleanAtom) for part in parts)
        if (known and not isinstance(use.node, _OPAQUE)) or (use.constant and use.exact):
            return _worked_out(use.node, parts)
        if kind is sp.KroneckerDelta:
            equal = as_written(sp.Eq, *parts[:2])
            return _piecewise([as_written(ExprCondPair, *pair) for pair in ((sp.S.One, equal), _ELSE_ZERO)])
        return kind(*parts) if _needs_sympy(use.node) else as_written(kind, *parts)


_ELSE_ZERO = sp.S.Zero, sp.true


def element(base: sp.IndexedBase, indices: Sequence[sp.Basic], made: dict[Any, sp.Indexed]) -> sp.Indexed:
    """One object for each, so that it is checked and converted once."""
    key = (base, *indices)
    if key not in made:
        made[key] = sp.Indexed(base, *indices)
    return made[key]


def _needs_sympy(node: sp.Basic) -> bool:
    """Whether no kernel computes it, so that it must come out as something else."""
    return not (type(node) in FUNCTION_NAMES or isinstance(node, _OPAQUE | ExprCondPair | sp.Tuple | Place))


def _worked_out(node: sp.Basic, parts: list[Any]) -> sp.Basic:
    kind = type(node)
    if kind in (sp.Min, sp.Max) and all(part.is_Rational for part in parts):
        return (min if kind is sp.Min else max)(parts)
    if kind in (sp.Pow, sp.factorial, sp.gamma) and parts[-1].is_Rational and abs(parts[-1]) > _LARGEST_EXACT:
        return as_written(kind, *parts)
    try:
        value = kind(*parts)
    except (ZeroDivisionError, TypeError, ValueError):
        # As with Mod(1, 0). It is refused later, unless a Piecewise passes over it.
        return sp.zoo
    return value.evalf(17) if _needs_sympy(node) and value.is_number and not value.is_Number else value


def _item(row: sp.Basic, index: sp.Basic) -> sp.Basic:
    if index.is_Integer and not 0 <= index.p < row_length(row):
        return sp.zoo
    return Item(row, index)


def _junction(kind: type, parts: list[Any]) -> sp.Basic:
    deciding, neutral = (sp.false, sp.true) if kind is sp.And else (sp.true, sp.false)
    if any(part is deciding for part in parts):
        return deciding
    rest = [part for part in parts if part is not neutral]
    return as_written(kind, *rest) if len(rest) > 1 else rest[0] if rest else neutral


def _piecewise(pairs: list[Any]) -> sp.Basic:
    kept = []
    for pair in pairs:
        if pair.args[1] is not sp.false:
            kept.append(pair)
        if pair.args[1] is sp.true:
            break
    if not kept:
        return sp.nan
    return kept[0].args[0] if kept[0].args[1] is sp.true else as_written(sp.Piecewise, *kept)
