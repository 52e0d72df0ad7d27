"""How large each state may be expected to get, from its start and from what feeds it."""

import functools
import operator
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from kerngen.graph.loops import row
from kerngen.graph.nodes import CONDITIONS, STATE, VECTORS, Node, ordered, smooth

# These are 0 where their first operand is.
_THROUGH_ZERO = frozenset(
    {"neg", "abs", "plus_zero", "div", "power", "pow", "sin", "tan", "sinh", "tanh", "asin", "atan", "asinh"}
    | {"atanh", "erf", "expm1", "log1p", "cbrt"}
)
_SUMS = frozenset({"add", "sub", "min", "max", "select", "hypot"})


@dataclass(frozen=True)
class Feed:
    """What can raise a state from 0: the states in a bit set, and terms of about the size `source`."""

    states: int
    source: Node


@dataclass(frozen=True)
class _Term:
    uses: int  # The states in it, as a bit set.
    needs: int  # Those without which it is 0.
    size: Node  # With no cancellation, and with the states at 0.


def _summands(root: Node) -> list[Node]:
    """Its terms, less their fixed factors."""

    def is_whole(node: Node) -> bool:
        # A product has its fixed factor first.
        scaled = node.op in ("mul", "div") and not node.args[node.op == "div"].varies
        return not (scaled or node.op in ("add", "sub", "neg"))

    return [node for node in ordered([root], stop=is_whole) if is_whole(node)]


def _term(node: Node, parts: list[_Term]) -> _Term:
    uses, one = functools.reduce(operator.or_, (part.uses for part in parts), 0), node.graph.one
    if node.op == "row":
        needs, sizes = (
            functools.reduce(operator.and_, (part.needs for part in parts)),
            [part.size for part in parts],
        )
        return _Term(uses, needs, sizes[0] if all(size is sizes[0] for size in sizes) else row(sizes))
    if node.op == "loop":
        return _looped(node, parts)
    if node.op in ("min", "max") and node.varies and not node.args[1].varies and node.detail != "smooth":
        # A limit adds to the size only from beyond 0: min(y, 5) is as tiny as y.
        beyond = -node.args[1] if node.op == "min" else node.args[1]
        return _Term(uses, parts[0].needs & parts[1].needs, parts[0].size + smooth("max", beyond, 0))
    if node.op in _SUMS:
        parts = parts[-2:]
        uses, needs = parts[0].uses | parts[1].uses, parts[0].needs & parts[1].needs
        return _Term(uses, needs, parts[0].size + parts[1].size)
    if node.op in ("mul", "weak"):
        return _Term(uses, parts[0].needs | parts[1].needs, parts[0].size * parts[1].size)
    if node.op not in _THROUGH_ZERO:
        return _Term(uses, 0, one)
    size = parts[0].size
    if node.op == "div" and not (size.equals(0) or parts[1].size.equals(0)):
        size = size / parts[1].size
    elif node.op in ("div", "power", "pow") and not size.equals(0):
        size = size**node.detail if node.op == "power" else one
    return _Term(uses, parts[0].needs, size)


def _looped(node: Node, parts: list[_Term]) -> _Term:
    """In its term, an item that varies stands for its size, and a fixed one for itself."""
    body, pairs = node.detail, list(zip(node.args, parts, strict=True))
    terms = {
        item: part if part.size.equals(0) else replace(part, size=item)
        for item, (operand, part) in zip(body.items, pairs, strict=True)
        if operand.varies
    }
    _add_terms([body.term], terms, {})
    sizes = [part.size if operand.varies else operand for operand, part in pairs]
    return replace(terms[body.term], size=body.sized(terms[body.term].size, sizes))


def _at_zero(choice: Node, terms: Mapping[Node, _Term]) -> Node | None:
    """Its condition with the states at 0, if that only sets a fixed limit on states that its branches read.

    So Piecewise((y, y < 5), (5, True)) is as tiny as y. Where y is large, it feeds as any large state does.
    """
    condition = choice.args[0]
    if condition.op not in ("lt", "le") or not condition.varies or condition.detail == "smooth":
        return None
    moving = [terms[side] for side in condition.args if side.varies]
    if len(moving) > 1 or not moving[0].size.equals(0) or moving[0].uses & ~terms[choice].uses:
        return None
    return smooth(condition.op, *(choice.graph.zero if side.varies else side for side in condition.args))


def _add_terms(roots: Sequence[Node], terms: dict[Node, _Term], bits: Mapping[Node, int]) -> None:
    def is_fixed(node: Node) -> bool:
        return not node.varies and node.op not in ("add", "sub", "neg", "mul")

    for node in ordered(roots, stop=is_fixed):
        if node in terms:
            continue
        if node in bits:
            terms[node] = _Term(bits[node], bits[node], node.graph.zero)
        elif node.op in CONDITIONS or (node.op in VECTORS and not node.varies):
            terms[node] = _Term(0, 0, node.graph.one)
        elif is_fixed(node) or (node.op == "input" and node.depends == STATE):
            terms[node] = _Term(0, 0, abs(node))
        else:
            terms[node] = _term(node, [terms[arg] for arg in node.args])
            if node.op == "select" and (at_zero := _at_zero(node, terms)) is not None:
                terms[node] = replace(
                    terms[node], size=at_zero.select(*(terms[a].size for a in node.args[1:]))
                )


def feeds(slopes: Sequence[Node], states: Sequence[Node], known: Collection[int]) -> list[Feed]:
    """For each state. The `known` states count by their values, as parameters do."""
    bits = {state: 1 << i for i, state in enumerate(states) if i not in known}
    terms: dict[Node, _Term] = {}
    _add_terms(slopes, terms, bits)
    found = []
    for i, slope in enumerate(slopes):
        inflows = (terms[node] for node in _summands(slope) if node.varies and not terms[node].needs >> i & 1)
        found.append(
            Feed(functools.reduce(operator.or_, (term.uses for term in inflows), 0), terms[slope].size)
        )
    return found


def larger(a: Node, b: Node) -> Node:
    return a if a is b or b.equals(0) else b if a.equals(0) else smooth("lt", a, b).select(b, a)


def _lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _upstream(feeders: Sequence[int]) -> list[int]:
    """Each state with all that feed it, directly or not. Depth first, so that most sets are unions of finished ones."""
    found, unseen, finished = [0] * len(feeders), (1 << len(feeders)) - 1, 0
    path: list[int] = []
    while path or unseen:
        if ahead := feeders[path[-1]] & unseen if path else unseen:
            path.append(_lowest(ahead))
            unseen ^= 1 << path[-1]
            continue
        i = path.pop()
        reached, waiting = 1 << i, feeders[i]
        while waiting := waiting & ~reached:
            j = _lowest(waiting & finished or waiting)
            reached, waiting = reached | (found[j] or 1 << j), waiting | feeders[j]
        found[i], finished = reached, finished | 1 << i
    return found


def largest_upstream(sizes: Sequence[Node], feeders: Sequence[int]) -> list[Node]:
    """For each state, the largest of its own size and of all that feed it, directly or not."""
    graph, upstream = sizes[0].graph, _upstream(feeders)
    own: dict[int, int] = defaultdict(int)
    for i, bits in enumerate(upstream):
        own[bits] |= 1 << i
    # States that feed each other have the same set, and whatever feeds them has a smaller one.
    found: dict[int, Node] = {}
    for group in sorted(own, key=lambda bits: (bits.bit_count(), bits)):
        left, parts = group, [graph.zero]
        for inner in reversed(found):
            if left == own[group]:
                break
            if inner & left and inner | group == group:
                left &= ~inner
                parts.append(found[inner])
        while left:
            parts.append(sizes[_lowest(left)])
            left &= left - 1
        found[group] = graph.largest(parts) if graph.has_loops else functools.reduce(larger, parts)
    return [found[bits] for bits in upstream]
