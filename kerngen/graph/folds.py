"""Where two solutions of a model's constraints meet: the zeros of their Jacobian's determinants."""

from collections.abc import Iterator, Sequence

from kerngen.graph.derive import tangents
from kerngen.graph.mass import Equations
from kerngen.graph.nodes import Node
from kerngen.model.structure import match

_LARGEST_BLOCK = 24  # Its elimination is written out in full.


def algebraic_states(system: Equations) -> list[int]:
    differential = {column for row in system.mass for column in row}
    return [i for i in range(len(system.rhs)) if i not in differential]


def find_folds(system: Equations, states: Sequence[Node]) -> list[Node]:
    """Expressions that each keep their sign along one branch of solutions.

    Each set of constraints that must be solved together has its own, since two changes of sign would cancel.
    """
    unknowns = algebraic_states(system)
    if len(unknowns) != len(system.constraints):
        return []
    seeds = {states[j]: {j: states[j].graph.one} for j in unknowns}
    rows = [dict(row) for row in tangents([system.rhs[i] for i in system.constraints], seeds.get)]
    found = (_determinant_sign(block) for block in _blocks(rows) if len(block) <= _LARGEST_BLOCK)
    return [node for node in found if node.varies]


def _blocks(rows: list[dict[int, Node]]) -> Iterator[dict[int, dict[int, Node]]]:
    """The diagonal blocks of the block triangular form, each with its rows by the column of their pivot."""
    owner = match({row: list(entries) for row, entries in enumerate(rows)})
    if len(owner) < len(rows):
        return
    reached = {}
    for start in owner:
        reached[start] = seen = {start}
        for column in (queue := [start]):
            queue += rows[owner[column]].keys() - seen
            seen.update(rows[owner[column]])
    for block in dict.fromkeys(tuple(sorted(j for j in reached[i] if i in reached[j])) for i in owner):
        yield {i: {j: entry for j, entry in rows[owner[i]].items() if j in block} for i in block}


def _determinant_sign(rows: dict[int, dict[int, Node]]) -> Node:
    """The last pivot, with the sign of the product of all. That product could overflow."""
    flipped = None
    while True:
        column, row = rows.popitem()
        pivot = row.pop(column)
        if not rows:
            return pivot if flipped is None else flipped.select(-pivot, pivot)
        negative = pivot < 0
        flipped = negative if flipped is None else (flipped & ~negative) | (~flipped & negative)
        for other in rows.values():
            if column in other:
                ratio = other.pop(column) / pivot
                other.update({j: other.get(j, ratio.graph.zero) - ratio * entry for j, entry in row.items()})
