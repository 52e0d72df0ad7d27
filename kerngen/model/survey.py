"""What formulas read, found without writing out their Sums."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import BooleanAtom

from kerngen.errors import ModelError
from kerngen.model.arrays import Item, Numbers, Place, row_length
from kerngen.model.calls import Call
from kerngen.model.expressions import Loop, is_variable, terms_of, unexpanded, walk, within
from kerngen.model.functions import FUNCTION_NAMES, REMEDIES, delay
from kerngen.model.indices import NotAnIndexError
from kerngen.model.sums import FreeSymbols, Terms, require_few_terms
from kerngen.model.table import Lookup

MAX_WRITTEN_TERMS = 150_000
_COMPUTED = sp.Number | sp.NumberSymbol | BooleanAtom | Loop | Call | Item | Place | Lookup | sp.Indexed


@dataclass(frozen=True, eq=False)
class Elements:
    """Those that one subscripted name in a Sum stands for. Each axis has an array of indices."""

    base: sp.IndexedBase
    indices: tuple[NDArray[np.int64], ...]

    def distinct(self) -> list[tuple[int, ...]]:
        axes = self.indices
        found = np.unique(axes[0])[None] if len(axes) == 1 else np.unique(np.stack(axes), axis=1)
        return list(zip(*found.tolist(), strict=True))


class _NeedsTermsError(Exception):
    """Only SymPy can work out what the indices make of some part, as with binomial(n, k)."""


class Survey:
    """Goes through formulas. What they share with earlier ones is not reported again."""

    def __init__(self, imaginary: bool = False) -> None:
        """With `imaginary`, they may have the imaginary unit."""
        self._imaginary = imaginary
        self._seen: dict[int, Any] = {}
        self._free = FreeSymbols()
        self._counted: dict[int, Loop] = {}
        self._totals = {"terms": 0, "written": 0}

    @property
    def terms(self) -> int:
        """Of all Sums and Products so far."""
        return self._totals["terms"]

    def anew(self) -> "Survey":
        """One that reports everything again, and adds to the same count of terms."""
        other = copy.copy(self)
        other._seen = {}
        return other

    def leaves(self, expression: sp.Basic, where: str) -> list[Any]:
        """The variables, array elements, `Elements`, table look-ups and delays. Refuses what no kernel computes."""
        found: list[Any] = []
        roots = [expression]
        while roots:
            for node, _ in walk([roots.pop()], self._seen, _operands):
                if is_variable(node) or isinstance(node, sp.Indexed | sp.Idx | Lookup | delay):
                    found.append(node)
                elif isinstance(node, Loop):
                    found += node.atoms(delay)
                    for part in self._parts_of_loop(node, where):
                        (found if isinstance(part, tuple) else roots).append(part)
                elif not (
                    _is_computed(node)
                    or isinstance(node, sp.Tuple | Numbers)
                    or (node is sp.I and self._imaginary)
                ):
                    raise _refusal(node, where)
        return [leaf[0] if isinstance(leaf, tuple) else leaf for leaf in found]

    def _parts_of_loop(self, loop: Loop, where: str) -> list[Any]:
        """Its parts that no index is free in, and each other leaf in a tuple."""
        is_new, counts = id(loop) not in self._counted, [0]
        self._counted[id(loop)] = loop
        try:
            try:
                parts = list(self._visit(loop, counts, self.terms * is_new))
            except (_NeedsTermsError, NotAnIndexError):
                self._totals["written"] += max(counts) * is_new
                if self._totals["written"] > MAX_WRITTEN_TERMS:
                    raise ModelError(
                        "A Sum with a function that only SymPy can evaluate is written out, and the limit "
                        f"for that is {MAX_WRITTEN_TERMS:,} terms in all."
                    ) from None
                parts, counts = list(terms_of(loop)), [0]
        except ModelError as error:
            raise ModelError(f"{where}: {error}") from None
        self._totals["terms"] += sum(counts) * is_new
        return parts

    def _visit(self, loop: Loop, counts: list[int], before: int) -> Iterator[Any]:
        stack: list[tuple[sp.Basic, Terms]] = [(loop, Terms())]
        visited: dict[tuple[int, int], Terms] = {}
        while stack:
            node, terms = stack.pop()
            if not terms.count or (id(node), id(terms)) in visited:
                continue
            visited[id(node), id(terms)] = terms
            if node is not loop and not self._free.mask(node) & self._free.bits(terms.indices):
                yield node
            elif isinstance(node, Loop):
                stack.append((node.function, inner := terms.within(node)))
                counts.append(inner.count)
                require_few_terms(before + sum(counts))
            elif isinstance(node, sp.Piecewise):
                stack += terms.branches(node)
            elif isinstance(node, Item):
                _require_members(node, terms)
                stack.append((node.args[1], terms))
                yield node.args[0]
            elif isinstance(node, sp.Indexed) and self._is_of_indices(node, terms):
                yield (Elements(node.base, tuple(map(terms.values, node.indices))),)
            elif not isinstance(node, sp.Symbol | sp.Idx):
                if not _is_computed(node) or self._divides_by_zero(node, terms):
                    raise _NeedsTermsError
                if isinstance(node, sp.Indexed | Lookup):
                    yield (node,)
                counting = self._nonzero(node, terms) if node.is_Mul else terms
                stack += [(part, counting) for part in unexpanded(node)]

    def _is_of_indices(self, node: sp.Basic, terms: Terms) -> bool:
        """Whether it depends on nothing else. Its own array does not count."""
        parts = node.indices if isinstance(node, sp.Indexed) else (node,)
        others = ~self._free.bits(terms.indices)
        return not any(self._free.mask(part) & others or part.has(sp.Indexed, Lookup, Call) for part in parts)

    def _divides_by_zero(self, node: sp.Basic, terms: Terms) -> bool:
        if not (node.is_Pow and node.exp.is_Number and node.exp < 0 and self._is_of_indices(node, terms)):
            return False
        try:
            return not terms.values(node.base).all()
        except NotAnIndexError:
            return False

    def _nonzero(self, product: sp.Mul, terms: Terms) -> Terms:
        for factor in self._free.index_factors(product, terms.indices):
            terms = terms.where(terms.allowing(factor, True))
        return terms


def _operands(node: sp.Basic) -> tuple[sp.Basic, ...]:
    return () if isinstance(node, Loop) else within(node)


def _is_computed(node: sp.Basic) -> bool:
    return type(node) in FUNCTION_NAMES or (
        isinstance(node, _COMPUTED) and not isinstance(node, AppliedUndef)
    )


def _require_members(item: Item, terms: Terms) -> None:
    length, places = row_length(item.args[0]), terms.values(item.args[1])
    for place in places[(places < 0) | (places >= length)][:1]:
        raise ModelError(f"An index is out of range: it reads member {place} of {length}, counted from 0.")


def _refusal(node: sp.Basic, where: str) -> ModelError:
    if node is sp.I or node is sp.zoo:
        remedy = " For a complex model, list its complex states in complex=." * (node is sp.I)
        return ModelError(f"{where} contains {node}, which is not a real number.{remedy}")
    if isinstance(node, sp.IndexedBase):
        return ModelError(f"{where} uses the array {node.name!r} without an index.")
    kind = type(node).__name__
    remedy = REMEDIES.get(kind, "Rewrite it in elementary functions, or tabulate it with kg.Table.")
    if isinstance(node, sp.Derivative | sp.Subs):
        for call in node.atoms(Call):
            remedy += f" The c_function {call.name!r} needs derivatives= for that."
    return ModelError(f"{where} uses {kind}, which kerngen cannot compute. {remedy}")
