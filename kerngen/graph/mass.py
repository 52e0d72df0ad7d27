"""Brings M y' = f and its constraints to a form that static pivots can factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.graph.nodes import Node, states_in


@dataclass
class Equations:
    """Row i is sum_j mass[i][j] y_j' = rhs[i]. It has 1 on the diagonal, or no mass: it is then a constraint."""

    rhs: list[Node]
    mass: list[dict[int, float]]
    titles: list[str]

    @property
    def constraints(self) -> list[int]:
        return [row for row, entries in enumerate(self.mass) if not entries]

    @cached_property
    def explicit(self) -> bool:
        return all(entries == {row: 1} for row, entries in enumerate(self.mass))


def arrange(
    rhs: Sequence[Node], matrix: sp.ImmutableMatrix | None, differential: int, titles: list[str]
) -> Equations:
    """`rhs` holds `differential` rows of M y' = f, then the constraints."""
    equations = Equations(
        list(rhs), [{row: 1} if row < differential else {} for row in range(len(rhs))], list(titles)
    )
    if matrix is not None:
        dense = np.zeros(matrix.shape)
        for position, entry in matrix.todok().items():
            dense[position] = float(entry)
        if _needs_no_pivoting(dense):
            for row, entries in enumerate(dense):
                equations.rhs[row] = rhs[row] / float(entries[row])
                equations.mass[row] = {
                    int(j): float(entries[j] / entries[row]) for j in np.flatnonzero(entries)
                }
        else:
            _eliminate(equations, dense)
    _require_index_one(equations)
    return equations


def _needs_no_pivoting(matrix: np.ndarray) -> bool:
    if (2 * np.abs(np.diag(matrix)) > 1.001 * np.abs(matrix).sum(axis=1)).all():
        return True
    if not np.array_equal(matrix, matrix.T):
        return False
    spectrum = np.linalg.eigvalsh(matrix)
    return bool(spectrum[0] > 1e-3 * spectrum[-1])


def _eliminate(equations: Equations, matrix: np.ndarray) -> None:
    """Gauss-Jordan elimination in exact arithmetic. Rows that vanish are the hidden constraints."""
    size, graph = len(matrix), equations.rhs[0].graph
    # Columns from `size` on record which of the given rows each row is made of.
    rows = [
        {int(j): Fraction(row[j]) for j in np.flatnonzero(row)} | {size + i: Fraction(1)}
        for i, row in enumerate(matrix)
    ]
    place: dict[int, int] = {}
    for i, row in enumerate(rows):
        columns = [j for j in row if j < size]
        if not columns:
            continue
        place[i] = pivot = max(columns, key=lambda j: (abs(row[j]), j == i))
        rows[i] = row = {j: entry / row[pivot] for j, entry in row.items()}
        for other in rows:
            if other is not row and (factor := other.get(pivot)):
                for j, entry in row.items():
                    change = factor * entry
                    other[j] = other.get(j, Fraction(0)) - change
                    # Entries such as 0.1 and 0.3 are rounded, so a singular matrix is only nearly so.
                    if abs(other[j]) <= 1e-13 * abs(change):
                        del other[j]
    free = iter(sorted(set(range(size)) - set(place.values())))
    rhs, titles = equations.rhs[:size], equations.titles[:size]
    for i, row in enumerate(rows):
        target = place[i] if i in place else next(free)
        equations.rhs[target] = graph.total(rhs[j - size] * float(w) for j, w in row.items() if j >= size)
        equations.mass[target] = {j: float(w) for j, w in row.items() if j < size}
        equations.titles[target] = titles[i]


def _require_index_one(equations: Equations) -> None:
    """Each constraint must be matched with a state of its own that no differential equation determines."""
    reads = [list(mass) or states_in([rhs]) for rhs, mass in zip(equations.rhs, equations.mass, strict=True)]
    owner = {row: row for row, mass in enumerate(equations.mass) if mass}
    for start in equations.constraints:
        came_from: dict[int, tuple[int, int | None]] = {}
        queue: list[tuple[int, int | None]] = [(start, None)]
        column: int | None = None
        for row, through in queue:
            fresh = [j for j in reads[row] if j not in came_from]
            came_from |= dict.fromkeys(fresh, (row, through))
            column = next((j for j in fresh if j not in owner), None)
            if column is not None:
                break
            queue += [(owner[j], j) for j in fresh]
        if column is None:
            raise ModelError(
                f"{equations.titles[start]} cannot be solved for an algebraic state of its own: the system is "
                "structurally singular or its index is higher than 1. Differentiate that constraint in time "
                "until an algebraic state appears in it."
            )
        while column is not None:
            owner[column], column = came_from[column]
