"""One of many expressions, chosen by its number. Those that differ only in constants are computed once."""

from collections.abc import Sequence
from typing import Any

from kerngen.graph.nodes import Node, ordered
from kerngen.graph.tables import TableData

_COMMUTATIVE = ("add", "mul")
Row = tuple[Node, ...]  # The same place in each expression of one shape.


def choose(number: Node, options: Sequence[Node], tables: TableData) -> Node:
    """options[number]. Nothing guards against a number outside them."""
    shapes = _shapes(options, tables)
    groups: dict[int, list[int]] = {}
    for place, option in enumerate(options):
        groups.setdefault(shapes[option], []).append(place)
    group_of, member_of = [0] * len(options), [0] * len(options)
    for group, places in enumerate(groups.values()):
        for member, place in enumerate(places):
            group_of[place], member_of[place] = group, member
    if len(groups) == 1:
        return _merge(tuple(options), number, shapes, tables)
    group_number, member_number = tables.column(group_of, number), tables.column(member_of, number)
    merged = [
        _merge(
            tuple(options[place] for place in places),
            group_number.eq(group).select(member_number, 0),
            shapes,
            tables,
        )
        for group, places in enumerate(groups.values())
    ]
    return _bisect(group_number, merged, 0, len(merged))


def _bisect(number: Node, options: Sequence[Node], start: int, stop: int) -> Node:
    middle = (start + stop) // 2
    if middle == start:
        return options[start]
    return (number < middle).select(
        _bisect(number, options, start, middle), _bisect(number, options, middle, stop)
    )


def _operands(node: Node, shapes: dict[Node, int]) -> Sequence[Node]:
    return sorted(node.args, key=shapes.__getitem__) if node.op in _COMMUTATIVE else node.args


def _shapes(options: Sequence[Node], tables: TableData) -> dict[Node, int]:
    """A number for each node, which is equal for those that differ only in constants."""
    shapes: dict[Node, int] = {}
    known: dict[Any, int] = {}
    for node in ordered(options):
        if node.op == "const" and tables.holds(node.detail):
            key: Any = "const"
        elif not node.args:
            key = node
        else:
            key = node.op, node.detail, tuple(shapes[arg] for arg in _operands(node, shapes))
        shapes[node] = known.setdefault(key, len(known))
    return shapes


def _merge(options: Row, number: Node, shapes: dict[Node, int], tables: TableData) -> Node:
    """Expressions of one shape as one, which reads the constants in which they differ from the tables."""
    merged: dict[Row, Node] = {}
    stack = [options]
    while stack:
        row = stack.pop()
        first = row[0]
        if row in merged:
            continue
        if all(node is first for node in row):
            merged[row] = first
        elif first.op == "const":
            merged[row] = tables.column([node.detail for node in row], number)
        else:
            below: list[Row] = list(zip(*(_operands(node, shapes) for node in row), strict=True))
            if waiting := [operands for operands in below if operands not in merged]:
                stack += [row, *waiting]
            else:
                merged[row] = first.graph.remake(first, [merged[operands] for operands in below])
    return merged[options]
