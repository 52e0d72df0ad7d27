"""Solves a linear system of expressions without dividing by something that passes through zero.

A pivot such as cos(q) is nonzero to SymPy, and ruins the solution at q = pi/2 even where the matrix is
regular. So every entry is carried along with its values at random points, and those choose the pivots.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.model.expressions import is_variable, name_of, walk

Samples = NDArray[np.float64]

_POINTS = 256
# How small a pivot may get beside the rest of its row.
_SAFE_RATIO = 0.01
# Determinants need no pivots, but their cost doubles with each unknown.
_LARGEST_DETERMINANT = 8


def solve_linear_system(
    matrix: Sequence[Sequence[sp.Expr]], right: Sequence[sp.Expr], defaults: Mapping[str, Any]
) -> list[sp.Expr] | None:
    """The x of ``matrix x = right``, or None if it is singular. `defaults` are the parameters' values."""
    if len(right) == 1:
        return None if matrix[0][0] == 0 else [right[0] / matrix[0][0]]
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    with np.errstate(all="ignore"):
        return _eliminate(rows, _sample(matrix, defaults))


def _sample(matrix: Sequence[Sequence[sp.Expr]], defaults: Mapping[str, Any]) -> Samples:
    chance = np.random.default_rng(0)
    values: dict[sp.Basic, Any] = {}
    for node, operands in walk([entry for row in matrix for entry in row], {}):
        if node in values:
            continue
        parts = [values[operand] for operand in operands]
        if isinstance(node, sp.Number | sp.NumberSymbol):
            values[node] = np.full(_POINTS, float(node))
        elif isinstance(node, sp.Add):
            values[node] = _total(parts)
        elif isinstance(node, sp.Mul):
            values[node] = math.prod(parts)
        elif isinstance(node, sp.Pow):
            values[node] = (parts[0] if node.exp.is_Integer else abs(parts[0])) ** parts[1]
        elif isinstance(node, sp.sin | sp.cos | sp.tan | sp.exp):
            values[node] = getattr(np, type(node).__name__)(parts[0])
        elif is_variable(node) and (default := defaults.get(name_of(node), 0)) != 0:
            values[node] = (1 if default is None else default) * chance.uniform(0.8, 1.25, _POINTS)
        else:
            values[node] = chance.uniform(-math.pi, math.pi, _POINTS)
    samples: Samples = np.nan_to_num([[values[entry] for entry in row] for row in matrix])
    return samples


def _total(terms: Sequence[Samples]) -> Samples:
    """The sum, which is exactly zero where only rounding is left of it."""
    total = sum(terms)
    return np.where(np.abs(total) <= 1e-13 * np.abs(terms).sum(axis=0), 0, total)


def _eliminate(rows: list[list[sp.Expr]], samples: Samples) -> list[sp.Expr] | None:
    if not rows:
        return []
    if not samples.any(axis=(1, 2)).all():
        return None
    ratios = np.nan_to_num(np.abs(samples) / np.abs(samples).max(axis=1, keepdims=True))
    safety = ratios.min(axis=2) * (np.ptp(np.sign(samples), axis=2) == 0)
    is_safe = safety.max() >= _SAFE_RATIO
    i, j = divmod(int(np.argmax(safety if is_safe else ratios.mean(axis=2))), len(rows))
    pivot, others = rows[i], rows[:i] + rows[i + 1 :]
    rest = _total([samples, -samples[:, j : j + 1] * (samples[i] / samples[i, j])])
    reduced = []
    for row in others:
        factor = row[j] / pivot[j]
        reduced.append([a - factor * b for k, (a, b) in enumerate(zip(row, pivot, strict=True)) if k != j])
    solution = _eliminate(reduced, np.delete(np.delete(rest, i, axis=0), j, axis=1))
    if solution is None:
        return None
    if not is_safe and len(rows) <= _LARGEST_DETERMINANT:
        return _by_determinants(rows)
    known = sp.Add(*(a * x for a, x in zip(pivot[:j] + pivot[j + 1 : -1], solution, strict=True)))
    return [*solution[:j], (pivot[-1] - known) / pivot[j], *solution[j:]]


def _by_determinants(rows: list[list[sp.Expr]]) -> list[sp.Expr]:
    """Cramer's rule, with the minors shared."""
    size = len(rows)

    @functools.cache
    def minor(columns: tuple[int, ...]) -> sp.Expr:
        if not columns:
            return sp.S.One
        row = rows[size - len(columns)]
        return sp.Add(
            *((-1) ** k * row[j] * minor(columns[:k] + columns[k + 1 :]) for k, j in enumerate(columns))
        )

    return [
        (-1) ** (size - 1 - j) * minor((*range(j), *range(j + 1, size + 1))) / minor(tuple(range(size)))
        for j in range(size)
    ]
