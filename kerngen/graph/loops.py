"""Long sums as single nodes, so that n sums of n terms take n nodes.

A `loop` adds up one term, its `Body`, over vectors of one length. Those are among its operands, beside the numbers that
all terms share. A vector is a `row`, whose operands are its members, or a `strip` of evenly spaced data. Nothing but a
loop reads one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kerngen.graph.bounds import Range, bounds, can_bound
from kerngen.graph.derive import along
from kerngen.graph.nodes import VECTORS, Graph, Node, ordered, rewrite, smooth, substitute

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
    items = [stand_in(term.graph, k, operand.varies) for k, operand in enumerate(operands)]
    # A condition is passed as 1 or 0, and read back by a comparison.
    new = {
        node: item if node.as_number() is node else smooth("lt", 0, item)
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
        """A vector of which few members move, as in a Jacobian's column, adds just their terms.

        A move may be a multiple of a vector.
        """
        graph, given = self.term.graph, dict(zip(self.items, operands, strict=True))
        total, dense = graph.zero, {}
        for item, move in zip(self.items, moves, strict=True):
            if move.op == "mul" and any(arg.op in VECTORS for arg in move.args):
                factor, vector = sorted(move.args, key=lambda arg: arg.op in VECTORS)
                total += factor * self.tangent(
                    operands, [vector if i is item else graph.zero for i in self.items]
                )
            elif move.op == "row" and len(places := _moving_places(move)) <= _FEW_MEMBERS:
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

    def slope(self, place: int) -> Node:
        """The term's derivative by one of its items."""
        found: Node = _moved(self.term, ((self.items[place], self.term.graph.one),))
        return found

    def transposed(
        self,
        term: Node,
        operands: Sequence[Sequence[Node]],
        weights: Sequence[Node],
        weak: bool,
        looped: bool,
    ) -> list[Node]:
        """For each turn, the weighted sum of another `term` over several loops, which have these `operands`.

        With `weak`, a weight of 0 wins over a term that is not finite.
        """
        [extra] = self._with(weights[:1])
        term = term.weak(extra) if weak else term * extra
        used = set(ordered([term]))
        columns = {
            item: column
            for item, column in zip(
                [*self.items, extra], [*zip(*operands, strict=True), weights], strict=True
            )
            if item in used
        }
        if not looped:
            each = [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]
            return [term.graph.total(_at(term, own, k) for own in each) for k in range(self.length)]
        across, turned = {item: _across(c) for item, c in columns.items()}, replace(self, length=len(weights))
        return [turned._over(term, {item: at(k) for item, at in across.items()}) for k in range(self.length)]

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


def _across(operands: Sequence[Node]) -> Callable[[int], Node]:
    """What several loops read at one turn: a vector, or a number if it is the same for all."""
    first = operands[0]
    if all(operand is first for operand in operands):
        return lambda k: member(first, k)
    if not any(operand.op in VECTORS for operand in operands):
        whole = row(operands)
        return lambda _: whole
    if all(operand.op == "strip" for operand in operands):
        own, step = first.detail, operands[1].detail.start - first.detail.start
        if all(each.detail == replace(own, start=own.start + i * step) for i, each in enumerate(operands)):
            return lambda k: strip(
                first.graph, replace(own, start=own.places[k], stride=step, length=len(operands))
            )
    return lambda k: row([member(operand, k) for operand in operands])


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
