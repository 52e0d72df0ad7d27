"""SciPy's sparse matrices, which cannot hold traced values or multiply them."""

import sys
from typing import Any

import numpy as np

from kerngen.model.matrices import is_sparse
from kerngen.model.tracing.arrays import is_traced, objects, plain, promoted, total
from kerngen.model.tracing.nodes import refuse


class Sparse:
    """Entries at the same place add up. `like` is a SciPy matrix of the class that this stands for."""

    __array_ufunc__ = None
    ndim = 2

    def __init__(self, like: Any, shape: tuple[int, int], rows: Any, columns: Any, values: Any) -> None:
        self._like, self.shape, self._rows, self._columns = like, shape, rows, columns
        self._values = objects(values)

    @classmethod
    def of(cls, matrix: Any) -> "Sparse":
        entries = matrix.tocoo()
        return cls(matrix, matrix.shape, entries.row, entries.col, entries.data)

    def original(self) -> Any:
        if is_traced(self._values):
            refuse(
                "A sparse matrix of parameters can be scaled, added, transposed and multiplied by arrays. "
                "For anything else, call .toarray() first."
            )
        entries = plain(self._values), (self._rows, self._columns)
        return type(self._like)(sys.modules["scipy.sparse"].coo_array(entries, shape=self.shape))

    def _with(self, values: Any) -> "Sparse":
        return Sparse(self._like, self.shape, self._rows, self._columns, values)

    def transpose(self) -> "Sparse":
        return Sparse(self._like, self.shape[::-1], self._columns, self._rows, self._values)

    T = property(transpose)

    def conjugate(self) -> "Sparse":
        return self._with(np.conjugate(promoted(self._values)))

    conj = conjugate

    def toarray(self) -> Any:
        dense = np.full(self.shape, np.float64(0), object)
        np.add.at(dense, (self._rows, self._columns), self._values)
        return promoted(dense)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Sparse):
            return Sparse.of(self.original() @ other.original())
        array = objects(other)
        if array.shape[:1] != self.shape[1:]:
            raise ValueError(
                f"a matrix of shape {self.shape} cannot multiply an array of shape {array.shape}"
            )
        terms: list[list[Any]] = [[] for _ in range(self.shape[0])]
        for row, column, value in zip(self._rows, self._columns, self._values, strict=True):
            terms[row].append(value * array[column])
        result = np.empty((self.shape[0], *array.shape[1:]), object)
        for row, listed in enumerate(terms):
            result[row] = total(listed)
        return promoted(result)

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return (self.T @ objects(other).T).T

    def _star_is_product(self) -> bool:
        return bool(sys.modules["scipy.sparse"].isspmatrix(self._like))

    def multiply(self, other: Any) -> "Sparse":
        factors = objects(other.toarray() if isinstance(other, Sparse) else other)
        return self._with(self._values * np.broadcast_to(factors, self.shape)[self._rows, self._columns])

    def __mul__(self, other: Any) -> Any:
        return self @ other if np.ndim(other) and self._star_is_product() else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        return self.__rmatmul__(other) if np.ndim(other) and self._star_is_product() else self.multiply(other)

    def __truediv__(self, other: Any) -> "Sparse":
        return self.multiply(1 / other)

    def __neg__(self) -> "Sparse":
        return self._with(-self._values)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Sparse):
            return self.toarray() + other
        if other.shape != self.shape:
            raise ValueError(f"matrices of shapes {self.shape} and {other.shape} cannot be added")
        parts = ((vars(self)[name], vars(other)[name]) for name in ("_rows", "_columns", "_values"))
        return Sparse(self._like, self.shape, *map(np.concatenate, parts))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return total(self._values)
        matrix = self if axis % 2 else self.T
        sums = matrix @ np.ones(matrix.shape[1])
        return np.expand_dims(sums, axis) if self._star_is_product() else sums

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and all(isinstance(k, int | np.integer) for k in key):
            row, column = (range(size)[k] for size, k in zip(self.shape, key, strict=True))
            return total(self._values[(self._rows == row) & (self._columns == column)])
        part = self.original()[key]
        return Sparse.of(part) if is_sparse(part) else promoted(part)

    def tocsr(self) -> "Sparse":
        return self

    tocsc = tocoo = copy = tocsr

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return promoted(getattr(self.original(), name))
