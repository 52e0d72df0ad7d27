"""What formulas over ranges are made of, besides SymPy's Sum, Product and Indexed."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

# A range or a sum of so many elements stays a loop. A shorter one is written out.
LONG = 12


class Place(sp.Function):
    """The value of a long range's index in one element's formula.

    It does not fold with the numbers around it, so all elements keep one formula, which a loop can compute.
    """

    is_integer = True

    def doit(self, **hints: Any) -> sp.Basic:
        return self.args[0]

    def _eval_evalf(self, precision: int) -> sp.Basic:
        return self.args[0]._eval_evalf(precision)

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(self.args[0]))

    _latex = _sympystr


class Numbers(sp.AtomicExpr):
    """A row of constants, too many to make SymPy's numbers of."""

    __slots__ = ("digest", "values")
    is_commutative = True

    def __new__(cls, values: ArrayLike) -> "Numbers":
        made: Numbers = super().__new__(cls)
        made.values = np.array(values, np.float64).ravel()
        made.values.flags.writeable = False
        made.digest = hashlib.sha256(made.values.tobytes()).hexdigest()
        return made

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.values,)

    def _hashable_content(self) -> tuple[str]:
        return (self.digest,)

    def _sympystr(self, printer: Any) -> str:
        return f"Numbers({len(self.values)}, {self.digest[:8]})"


class Item(sp.Function):
    """Item(row, k) is member k of a row, which is `Numbers` or a Tuple of formulas that no Sum's index is free in."""

    @classmethod
    def eval(cls, row: sp.Basic, index: sp.Basic) -> sp.Basic | None:
        if not index.is_Integer:
            return None
        return sp.Float(row.values[int(index)]) if isinstance(row, Numbers) else row[int(index)]

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Basic | None:
        # An index is in none of the members, and looking through them for each term would take long.
        return Item(self.args[0], self.args[1].subs(old, new)) if self.args[1].has(old) else None

    def _eval_is_commutative(self) -> bool:
        return True


def row_length(row: sp.Basic) -> int:
    """Of an Item's row."""
    return len(row.values if isinstance(row, Numbers) else row)


@dataclass(frozen=True, eq=False)
class Matrix:
    """An indexed parameter with two indices. A kernel gets its entries as one list, row after row.

    A sparse one has only the entries of its `pattern`: their places in the whole matrix, row after row and rising.
    """

    shape: tuple[int, int]
    pattern: NDArray[np.int64] | None = None

    @cached_property
    def length(self) -> int:
        return self.shape[0] * self.shape[1] if self.pattern is None else len(self.pattern)

    def places(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.int64]:
        """Where these entries are in the list, or -1 for those that are always 0."""
        whole = np.asarray(rows, np.int64) * self.shape[1] + np.asarray(columns, np.int64)
        if self.pattern is None:
            return whole
        found = np.searchsorted(self.pattern, whole)
        return np.where(np.append(self.pattern, -1)[found] == whole, found, -1)
