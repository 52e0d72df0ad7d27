"""Arrays with a row for each start, and their linear algebra. No row's bits depend on the other rows.

With few estimates the rows are the fastest axis in memory, so that NumPy loops over the starts. With many they are the
slowest, and LAPACK takes one matrix at a time. Either way, a sum over the estimates has one order.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from kerngen.inputs.arrays import Array

FEW = 7  # NumPy sums fewer than 8 numbers in order, whatever their layout.


def _is_short(array: Array) -> bool:
    return array.ndim > 1 and array.shape[-1] <= FEW


def arranged(array: Array) -> Array:
    return np.asarray(array, np.float64, order="F" if _is_short(array) else "C")


def take(array: Array, rows: Array) -> Array:
    found: Array = array.T.take(rows, axis=-1).T if _is_short(array) else array.take(rows, axis=0)
    return found


def pick(where: Array, then: Array, otherwise: Array) -> Array:
    """Whole rows of one or the other."""
    return np.where(where.reshape(-1, *[1] * (then.ndim - 1)), then, otherwise)


def dot(a: Array, b: Array) -> Array:
    found: Array = arranged(a * b).sum(axis=-1)
    return found


def times(matrix: Array, vector: Array) -> Array:
    return dot(matrix, vector[:, None, :])


def outer(vector: Array) -> Array:
    return arranged(vector[:, :, None] * vector[:, None, :])


def diagonal(matrix: Array) -> Array:
    """A view that can be written to."""
    found: Array = np.einsum("sii->si", matrix)
    return found


def solver(matrix: Array) -> Callable[[Array], Array]:
    """For positive definite matrices, which it may overwrite."""
    size = matrix.shape[-1]
    if size > FEW:
        return functools.partial(_by_lapack, matrix)
    # Gaussian elimination, which leaves the columns of L D in the lower triangle.
    a = matrix.T
    factors = [np.empty(0)] * size
    for k in range(size - 1):
        factors[k] = a[k, k + 1 :] / a[k, k]
        a[k + 1 :, k + 1 :] -= factors[k][:, None] * a[k, k + 1 :]

    def solve(vector: Array) -> Array:
        x = vector.T.copy()
        for k in range(size - 1):
            x[k + 1 :] -= factors[k] * x[k]
        x[-1] /= a[-1, -1]
        for k in reversed(range(size - 1)):
            x[k] = x[k] / a[k, k] - (factors[k] * x[k + 1 :]).sum(axis=0)
        return x.T

    return solve


def _by_lapack(matrix: Array, vector: Array) -> Array:
    """NaN for a singular one, which must not stop the others."""
    try:
        return np.linalg.solve(matrix, vector[..., None])[..., 0]
    except np.linalg.LinAlgError:
        if len(matrix) == 1:
            return vector * np.nan
        return np.concatenate([_by_lapack(a[None], b[None]) for a, b in zip(matrix, vector, strict=True)])


@dataclasses.dataclass(frozen=True)
class Rows:
    """A record of such arrays."""

    def take(self, rows: Array) -> Self:
        return type(self)(**{name: take(array, rows) for name, array in vars(self).items()})

    def join(self, other: Self) -> Self:
        joined = {name: np.concatenate([array, vars(other)[name]]) for name, array in vars(self).items()}
        return type(self)(**{name: arranged(a) if a.ndim > 1 else a for name, a in joined.items()})
