"""Small linear systems of traced values. No rows are exchanged, since each exchange would be a switch."""

from typing import Any

import numpy as np

from kerngen.model.tracing.arrays import dot, is_traced, objects, plain, promoted, total
from kerngen.model.tracing.nodes import refuse

MOST_UNKNOWNS, LARGEST_DETERMINANT = 12, 5


def _square(matrix: Any) -> Any:
    a = objects(matrix)
    if a.shape != (len(a), len(a)):
        raise ValueError(f"one square matrix is needed, not the shape {a.shape}")
    return a


def _cofactor(a: Any, i: int, j: int) -> Any:
    minor = determinant(np.delete(np.delete(a, i, 0), j, 1))
    return -minor if (i + j) % 2 else minor


def determinant(matrix: Any) -> Any:
    a = _square(matrix)
    if len(a) > LARGEST_DETERMINANT:
        refuse(
            f"A traced determinant may have {LARGEST_DETERMINANT} rows, not {len(a)}. Use np.linalg.solve."
        )
    return a[0, 0] if len(a) == 1 else total(a[0, j] * _cofactor(a, 0, j) for j in range(len(a)))


def solve(matrix: Any, right: Any, **_: Any) -> Any:
    a, b = _square(matrix), objects(right)
    size = len(a)
    if not is_traced(a):
        return dot(np.linalg.inv(plain(a)), b)
    if size > MOST_UNKNOWNS:
        refuse(
            f"A linear system that depends on states or parameters may have {MOST_UNKNOWNS} unknowns, not "
            f"{size}. Write a larger one as constraints, with kg.Model(algebraic=...)."
        )
    if size == 1:
        return promoted(b / a[0, 0])
    if size <= 3:
        return dot([[_cofactor(a, j, i) for j in range(size)] for i in range(size)], b) / determinant(a)
    # Modified Gram-Schmidt, which is stable in any order. It leaves a unit triangle.
    columns = list(promoted(np.column_stack([a, b]).T))
    triangle = np.zeros((size, len(columns)), object)
    for k in range(size):
        adjoint = np.conjugate(columns[k])
        square = dot(adjoint, columns[k]).real
        for j in range(k + 1, len(columns)):
            triangle[k, j] = dot(adjoint, columns[j]) / square
            columns[j] = columns[j] - columns[k] * triangle[k, j]
    x = triangle[:, size:]
    for k in reversed(range(size)):
        for j in range(k + 1, size):
            x[k] = x[k] - x[j] * triangle[k, j]
    return promoted(x.reshape(b.shape))
