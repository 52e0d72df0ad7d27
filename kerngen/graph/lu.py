"""The structure of a sparse LU factorisation with static diagonal pivots.

Differential rows are eliminated first, in Markowitz order. What is left of the constraints is a small dense
block, which the kernel factors with partial pivoting: no step size can cure a zero on its diagonal.
"""

import bisect
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from kerngen.errors import ModelError

MAX_ENTRIES, MAX_UPDATES = 1_250_000, 200_000_000
MAX_UNROLLED_UPDATES = 1000


@dataclass(frozen=True)
class Row:
    """One row of the factors, as (state, place in the array of entries)."""

    index: int
    lower: list[tuple[int, int]]  # In the order of elimination.
    diagonal: int  # Holds the pivot's reciprocal. Unused in a constraint.
    upper: list[tuple[int, int]]  # In a constraint: its row of the dense block.


class SparseLU:
    """Where each entry of the factors lives. Rows and columns are numbered in the order of elimination."""

    panel = 4

    def __init__(
        self, pattern: Sequence[Iterable[int]], constraints: Sequence[int], late: Iterable[int] = ()
    ) -> None:
        """`late` rows come after all other differential ones."""
        rows = [{*columns, index} for index, columns in enumerate(pattern)]
        _require_room(len(constraints) ** 2, len(constraints) ** 3 // 3)
        for index in constraints:
            rows[index].update(constraints)
        pivots, updates = _eliminate(rows, set(constraints), set(late))
        self.states = [*pivots, *constraints]  # Of each row.
        self.sparse_rows, self.dense_rows = len(pivots), len(constraints)
        self._position = position = {index: k for k, index in enumerate(self.states)}
        self.columns: list[int] = []  # Of each entry. Those of a row are contiguous.
        self.starts, self.diagonals = [0], list[int]()
        for k, index in enumerate(self.states):
            self.columns += sorted(map(position.__getitem__, rows[index]))
            self.diagonals.append(bisect.bisect_left(self.columns, min(k, len(pivots)), self.starts[-1]))
            self.starts.append(len(self.columns))
        self.entries, self.updates = len(self.columns), updates + len(constraints) ** 3 // 3
        self.unrolled = max(updates, self.entries) <= MAX_UNROLLED_UPDATES

    def place(self, i: int, j: int) -> int:
        """Of the entry for the equation of state i and the state j."""
        row = self._position[i]
        return bisect.bisect_left(self.columns, self._position[j], self.starts[row], self.starts[row + 1])

    @cached_property
    def panels(self) -> list[bool]:
        """For each row, whether it and the next `panel` - 1 have the same columns of U, besides their own."""
        upper = [self.columns[self.diagonals[k] : self.starts[k + 1]] for k in range(self.sparse_rows)]
        joins = [row[1:] == below for row, below in itertools.pairwise(upper)]
        return [sum(joins[k : k + self.panel - 1]) == self.panel - 1 for k in range(self.sparse_rows)]

    @cached_property
    def rows(self) -> dict[int, Row]:
        """By their states, for code that is written out."""
        found = {}
        for k, (start, end) in enumerate(itertools.pairwise(self.starts)):
            entries = [(self.states[self.columns[place]], place) for place in range(start, end)]
            split = self.diagonals[k] - start
            upper = entries[split + (k < self.sparse_rows) :]
            found[self.states[k]] = Row(self.states[k], entries[:split], self.diagonals[k], upper)
        return found

    @cached_property
    def sweeps(self) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """For each state, the places of its entries of L, and of U, in the order that a solve can use them."""
        rows = list(self.rows.values())
        return (
            _by_readiness({row.index: row.lower for row in rows}),
            _by_readiness({row.index: row.upper[::-1] for row in reversed(rows[: self.sparse_rows])}),
        )


def _by_readiness(rows: dict[int, list[tuple[int, int]]]) -> dict[int, list[int]]:
    """Each term of a sum waits for the one before, so the one at the end of the longest chain goes last."""
    ready, places = defaultdict[int, int](int), {}
    for index, terms in rows.items():
        terms = sorted(terms, key=lambda term: ready[term[0]])
        for state, _ in terms:
            ready[index] = max(ready[index], ready[state]) + 1
        places[index] = [place for _, place in terms]
    return places


def _require_room(entries: int, updates: int) -> None:
    if entries > MAX_ENTRIES or updates > MAX_UPDATES:
        excess = (
            f"have more than {MAX_ENTRIES:,} entries"
            if entries > MAX_ENTRIES
            else f"take more than {MAX_UPDATES:,} multiplications"
        )
        raise ModelError(
            f"The model's LU factors {excess}, the limit for stiff methods. Use fewer states, or couple "
            "fewer of them; or name an explicit method, such as method='tsit5'."
        )


def _eliminate(rows: list[set[int]], last: set[int], late: set[int]) -> tuple[list[int], int]:
    """The order of pivots that fills in least at each turn, and the multiply-adds. Adds the fill to `rows`.

    On a grid this is the minimum degree order.
    """
    active = [row - {index} for index, row in enumerate(rows)]
    columns: list[set[int]] = [set() for _ in rows]
    for index, row in enumerate(active):
        for j in row:
            columns[j].add(index)
    # Of equals, the one that waits for the shortest chain of earlier pivots, so that the work can overlap.
    depth = [0] * len(rows)

    def rank(index: int) -> tuple[bool, int, int, int]:
        return index in late, len(active[index]) * len(columns[index]), depth[index], index

    ranks = {index: rank(index) for index in range(len(rows)) if index not in last}
    queue, order = sorted(ranks.values()), []
    entries, updates = sum(map(len, rows)), 0
    # What the last pivot coupled, all to all.
    right_before, below_before = set[int](), set[int]()
    while ranks:
        _, cost, _, pivot = best = heapq.heappop(queue)
        if ranks.get(pivot) != best:
            continue
        del ranks[pivot]
        order.append(pivot)
        right, below = active[pivot], columns[pivot]
        _require_room(max(entries, cost), updates := updates + cost)
        new_right, new_below = right - right_before, below - below_before
        for index in below:
            fill = (right if index in new_below else new_right) - rows[index]
            entries += len(fill)
            rows[index] |= fill
            active[index] |= fill
            active[index].remove(pivot)
            for j in fill:
                columns[j].add(index)
        for j in right:
            columns[j].remove(pivot)
        for index in (below | right) - last:
            depth[index] = max(depth[index], depth[pivot] + 1)
            ranks[index] = rank(index)
            heapq.heappush(queue, ranks[index])
        right_before, below_before = right, below
    return order, updates
