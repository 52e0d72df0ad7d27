"""Long sums as single nodes, so that n sums of n terms take n nodes.

A `loop` adds up one term, its `Body`, over vectors of one length. Those are among its operands, beside the numbers that
all terms share. A vector is a `row`, whose operands are its members, or a `strip` of evenly spaced data. Nothing but a
loop reads one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kerngen.graph.bounds import Range, bounds, can_bound
from kerngen.graph.derive import along
from kerngen.graph.nodes import VECTORS, Graph, Node, ordered, rewrite, substitute

# Up to so many terms in all, the analyses that know no loops see each of them.
MOST_WRITTEN_TERMS = 4096
_FEW_MEMBERS = 3


@dataclass(frozen=True)
class Strip:
    """The `detail` of a strip: items start, start + stride, ... of a list.

    That is the indexed parameter numbered `source`; the constants `numbers`, which lie at that offset in the tables;
    or the whole numbers themselves.
    """

    kind: Literal["element", "entry", "count"]
    source: int
    start: int
    stride: int
    length: int
    numbers: Any = field(default=None, compare=False, repr=False)

    @property
    def places(self) -> range:
        return range(self.start, self.start + self.stride * self.length, self.stride)


def strip(graph: Graph, detail: Strip) -> Node:
    return graph.make("strip", 0, detail=detail)


def row(members: Sequence[Node]) -> Node:
    return members[0].graph.make("row", *members)


def member(operand: Node, k: int) -> Node:
    """What term k reads of a loop's operand."""
    if operand.op != "strip":
        return operand.args[k] if operand.op == "row" else operand
    graph, detail = operand.graph, operand.detail
    place = detail.places[k]
    if detail.kind == "element":
        return graph.make("element", place, detail=detail.source)
    return graph.node(place if detail.kind == "count" else detail.numbers[place])


def stand_in(graph: Graph, number: int, varies: bool) -> Node:
    """In a term, for its member of a vector, or for an operand that all terms share."""
    return graph.input("item" if varies else "fixed_item", number)


def loop(term: Node, vectors: Mapping[Node, Node], length: int) -> Node:
    """The sum of `term`, in which each key of `vectors` stands for that vector's members in turn."""
    if term.op == "neg":
        return -loop(term.args[0], vectors, length)
    own = set(vectors)
    for node in ordered([term], stop=lambda node: node.op == "loop"):
        if any(arg in own for arg in node.args):
            own.add(node)
    if term not in own:
        return term * length
    inner = ordered([term], stop=lambda node: node not in own)
    given = [node for node in inner if node in vectors or (node not in own and node.depends)]
    operands = [vectors.get(node, node) for node in given]
    # A condition is no number, so it is passed as one.
    items = [stand_in(term.graph, k, operand.varies) for k, operand in enumerate(operands)]
    new = {
        node: item if node.as_number() is node else term.graph.make("lt", 0, item, detail="smooth")
        for node, item in zip(given, items, strict=True)
    }
    for node in inner:
        if node not in new:
            new[node] = term.graph.remake(node, [new[arg] for arg in node.args])
    body = Body(new[term], tuple(items), length)
    return term.graph.make("loop", *(operand.as_number() for operand in operands), detail=body)


@dataclass(frozen=True, repr=False)
class Body:
    """The `detail` of a loop. In its `term`, each of `items` stands for the operand in the same place."""

    term: Node
    items: tuple[Node, ...]
    length: int

    def __repr__(self) -> str:
        # It orders operands.
        return f"{self.length} of {self.term.rank}"

    def at(self, operands: Sequence[Node], k: int) -> Node:
        """Term k."""
        return _at(self.term, dict(zip(self.items, operands, strict=True)), k)

    def _with(self, more: Sequence[Node]) -> list[Node]:
        """Stand-ins for further operands."""
        return [stand_in(node.graph, len(self.items) + k, node.varies) for k, node in enumerate(more)]

    def _over(self, term: Node, operands: Mapping[Node, Node]) -> Node:
        """The sum of another term, whose stand-ins are the keys of `operands`."""
        vectors = {item: operand for item, operand in operands.items() if operand.op in VECTORS}
        shared = {item: operand for item, operand in operands.items() if operand.op not in VECTORS}
        return loop(substitute([term], shared)[0], vectors, self.length)

    def tangent(self, operands: Sequence[Node], moves: Sequence[Node]) -> Node:
        """A vector of which few members move, as in a Jacobian's column, adds just their terms."""
        graph, given = self.term.graph, dict(zip(self.items, operands, strict=True))
        total, dense = graph.zero, {}
        for item, move in zip(self.items, moves, strict=True):
            if move.op == "row" and len(places := _moving_places(move)) <= _FEW_MEMBERS:
                [extra] = self._with([move])
                term = _moved(self.term, ((item, extra),))
                total += graph.total(_at(term, given | {extra: move}, k) for k in places)
            elif not move.equals(0):
                dense[item] = move
        if not dense:
            return total
        extras = self._with(list(dense.values()))
        term = _moved(self.term, tuple(zip(dense, extras, strict=True)))
        return total + self._over(term, given | dict(zip(extras, dense.values(), strict=True)))

    def rounding(self, operands: Sequence[Node], scales: Sequence[Node]) -> Node:
        """The terms' sizes, and what the rounding of their operands does to them."""
        moving = {item: scale for item, scale in zip(self.items, scales, strict=True) if not scale.equals(0)}
        extras = self._with(list(moving.values()))
        effects = (abs(_moved(self.term, (pair,))) for pair in zip(moving, extras, strict=True))
        given = dict(zip([*self.items, *extras], [*operands, *moving.values()], strict=True))
        return self._over(abs(self.term) + self.term.graph.total(effects), given)

    def sized(self, size: Node, sizes: Sequence[Node]) -> Node:
        """The sum of `size`, a term whose items stand for `sizes`."""
        return self._over(size, dict(zip(self.items, sizes, strict=True)))

    @property
    def can_bound(self) -> bool:
        return can_bound(self.term)

    def bound(self, ranges: Sequence[Range]) -> Range:
        least, greatest = zip(*ranges, strict=True)
        extras = self._with(greatest)
        box = {
            item: (item, item if low is high else extra)
            for item, extra, (low, high) in zip(self.items, extras, ranges, strict=True)
        }
        given = dict(zip([*self.items, *extras], [*least, *greatest], strict=True))
        [(low, high)] = bounds([self.term], box)
        return self._over(low, given), self._over(high, given)


def _at(term: Node, operands: Mapping[Node, Node], k: int) -> Node:
    return rewrite([term], lambda node, _: member(operands[node], k) if node in operands else None)[0]


def _remembered(find: Callable[..., Any]) -> Callable[..., Any]:
    """For as long as the graph of the first argument lives."""

    def found(node: Node, *more: Any) -> Any:
        key, memory = (find, node, *more), node.graph.memory
        if key not in memory:
            memory[key] = find(node, *more)
        return memory[key]

    return found


@_remembered
def _moved(term: Node, motion: tuple[tuple[Node, Node], ...]) -> Node:
    return along([term], dict(motion))[0]


@_remembered
def _moving_places(moves: Node) -> list[int]:
    return [k for k, move in enumerate(moves.args) if not move.equals(0)]


def written_out(roots: Sequence[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """With each loop as the sum of its terms, unless they are too many; and the loop that each such sum equals."""
    loops = [node for node in ordered(roots) if node.op == "loop"] if roots[0].graph.has_loops else []
    originals: dict[Node, Node] = {}
    if not 0 < sum(node.detail.length for node in loops) <= MOST_WRITTEN_TERMS:
        return list(roots), originals

    def rule(node: Node, operands: list[Node]) -> Node | None:
        if node.op != "loop":
            return None
        total = node.graph.total(node.detail.at(operands, k) for k in range(node.detail.length))
        bare, equal = (total.args[0], -node) if total.op == "neg" else (total, node)
        if bare.op in ("add", "sub"):
            originals[bare] = equal
        return total

    return rewrite(roots, rule), originals
