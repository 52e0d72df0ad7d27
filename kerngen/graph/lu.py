"""The structure of a sparse LU factorisation with static diagonal pivots.

Differential rows are eliminated first, in Markowitz order. What is left of the constraints is a small dense
block, which the kernel factors with partial pivoting: no step size can cure a zero on its diagonal.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kerngen.errors import ModelError

MAX_ENTRIES = 50_000
MAX_UNROLLED_UPDATES = 1000


@dataclass(frozen=True)
class Row:
    """One row of the factors, as (column, place in the array of entries)."""

    index: int
    lower: list[tuple[int, int]]  # In the order of elimination.
    diagonal: int  # Holds the pivot's reciprocal. Unused in a constraint.
    upper: list[tuple[int, int]]  # In a constraint: its row of the dense block.


class SparseLU:
    """Where each entry of the factors lives. Each row's entries are contiguous."""

    def __init__(self, pattern: Sequence[Iterable[int]], constraints: Sequence[int]) -> None:
        rows = [{*columns, index} for index, columns in enumerate(pattern)]
        for index in constraints:
            rows[index] |= set(constraints)
        order = _markowitz_order(rows, set(constraints))
        position = {index: k for k, index in enumerate([*order, *constraints])}
        self.places: dict[tuple[int, int], int] = {}
        self.rows: dict[int, Row] = {}
        for index, k in position.items():
            columns = sorted(rows[index], key=position.__getitem__)
            entries = [(j, self.places.setdefault((index, j), len(self.places))) for j in columns]
            split = sum(position[j] < min(k, len(order)) for j in columns)
            self.rows[index] = Row(
                index, entries[:split], entries[split][1], entries[split + (k < len(order)) :]
            )
        self.sparse = [self.rows[index] for index in order]
        self.dense = [self.rows[index] for index in constraints]
        self.columns = [position[j] for _, j in self.places]  # Of each entry, in the order of elimination.
        sizes = (len(rows[index]) for index in position)
        self.starts = list(itertools.accumulate(sizes, initial=0))
        updates = sum(len(self.rows[j].upper) for row in self.rows.values() for j, _ in row.lower)
        self.updates = updates + len(constraints) ** 3 // 3
        self.unrolled = updates <= MAX_UNROLLED_UPDATES and len(self.places) <= MAX_UNROLLED_UPDATES


def _markowitz_order(rows: list[set[int]], last: set[int]) -> list[int]:
    """The order of pivots that fills in least at each turn. Adds the fill to `rows`."""
    active = [set(row) for row in rows]
    columns: list[set[int]] = [set() for _ in rows]
    for index, row in enumerate(rows):
        for j in row:
            columns[j].add(index)
    order, remaining = [], [index for index in range(len(rows)) if index not in last]
    # Of equals, the one that waits for the shortest chain of earlier pivots, so that the work can overlap.
    depth = [0] * len(rows)
    while remaining:
        pivot = min(remaining, key=lambda i: ((len(active[i]) - 1) * (len(columns[i]) - 1), depth[i]))
        remaining.remove(pivot)
        order.append(pivot)
        right, below = active[pivot] - {pivot}, columns[pivot] - {pivot}
        for index in below | right:
            depth[index] = max(depth[index], depth[pivot] + 1)
        for index in below:
            active[index] = (active[index] | right) - {pivot}
            rows[index] |= right
        for j in right:
            columns[j] = (columns[j] | below) - {pivot}
        if sum(map(len, rows)) > MAX_ENTRIES:
            raise ModelError(
                f"The model's LU factors have more than {MAX_ENTRIES:,} entries, the limit for stiff methods."
            )
    return order
