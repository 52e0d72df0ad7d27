"""The defaults of parameters with two indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.errors import ModelError
from kerngen.model.arrays import Matrix


@dataclass(frozen=True, eq=False)
class Entries:
    """A matrix that cannot be changed. ``np.array`` gives all of it, and `values` what a kernel gets."""

    matrix: Matrix
    values: NDArray[Any]
    ndim = 2

    def __post_init__(self) -> None:
        for array in (self.values, self.matrix.pattern):
            if array is not None:
                array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Entries, (self.matrix, self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        whole = np.zeros(self.shape, self.values.dtype)
        whole.ravel()[slice(None) if self.matrix.pattern is None else self.matrix.pattern] = self.values
        return np.asarray(whole, dtype)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __len__(self) -> int:
        return self.shape[0]

    def _content(self) -> tuple[Any, ...]:
        pattern = self.matrix.pattern
        return self.shape, None if pattern is None else pattern.tobytes(), self.values.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entries) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        kept = "" if self.matrix.pattern is None else f", {len(self.values):,} entries"
        return f"<matrix {self.shape[0]} x {self.shape[1]}{kept}>"


def is_sparse(default: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays."""
    return hasattr(default, "tocoo")


def sparse_entries(default: Any) -> Entries:
    """Duplicates are summed. A zero that is stored stays in the pattern."""
    listed = default.tocoo()
    shape = int(listed.shape[0]), int(listed.shape[1])
    pattern, places = np.unique(listed.row.astype(np.int64) * shape[1] + listed.col, return_inverse=True)
    values = np.zeros(len(pattern), complex if np.iscomplexobj(listed.data) else float)
    np.add.at(values, places, listed.data.astype(values.dtype))
    return Entries(Matrix(shape, pattern), values)


def matrix_of(base: sp.IndexedBase, default: Any) -> Matrix | None:
    """None for a list, and where only the indices that are used can tell."""
    declared = None if base.shape is None else tuple(base.shape)
    if declared is not None and len(declared) > 2:
        raise ModelError(f"{base.name!r} has {len(declared)} indices; an indexed parameter takes one or two.")
    if default is None:
        is_known = declared is not None and len(declared) == 2 and all(n.is_Integer for n in declared)
        return Matrix((int(base.shape[0]), int(base.shape[1]))) if is_known else None
    shape = default.shape if isinstance(default, Entries) else (len(default),)
    if declared is not None and 2 in (len(shape), len(declared)):
        pairs = zip(declared, shape, strict=False)
        if len(shape) != len(declared) or any(n.is_Integer and n != length for n, length in pairs):
            raise ModelError(
                f"The default of {base.name!r} has shape {shape}, but it is declared {declared}."
            )
    return default.matrix if isinstance(default, Entries) else None
