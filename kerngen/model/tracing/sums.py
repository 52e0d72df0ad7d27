"""Finds long sums of like terms, and gives each one body that runs over an index.

A body has three more kinds of node: "numbers" (a run of the pool of constants, from an offset), "run" (elements
of an array, evenly spaced) and "item" (any nodes, its operands). A "sum" has its body and its length.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kerngen.model.arrays import LONG
from kerngen.model.tracing.nodes import CONDITIONS, Node, intern, is_constant, make, ordered

Term = tuple[bool, Node]  # Whether it is subtracted.
ADDITIVE, PRODUCTS = ("add", "sub"), ("mul", "div", "neg")
_SHARED, _LARGEST_BODY = -1, 80


class Sums:
    """`terms` has each chain of additions, by the number of its last one, with "sum" nodes in it."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.pool: list[float] = []
        self._offsets: dict[tuple[float, ...], int] = {}
        nodes = ordered(roots)
        self._uses = Counter([arg.number for node in nodes for arg in node.args])
        self._uses.update(root.number for root in roots)
        additions = [node for node in nodes if node.op in ADDITIVE]
        # A partial sum that others use is computed once, unless only other chains go on from it.
        continued = Counter(node.args[0].number for node in additions)
        self._inner = {n.number for n in additions if continued[n.number] == self._uses[n.number]}
        lengths: dict[int, int] = {}
        for node in additions:
            lengths[node.number] = lengths.get(node.args[0].number, 1) + 1
            if self._uses[node.number] > 1 and lengths[node.number] >= LONG:
                self._inner.discard(node.number)
        self.terms = {n.number: self._chain(n) for n in additions if n.number not in self._inner}
        self._long = {number for number, terms in self.terms.items() if len(terms) >= LONG}
        if self._long:
            self._owners = self._find_owners(nodes, roots)
            for number in sorted(self._long):
                self.terms[number] = self._gathered(self.terms[number])

    def _chain(self, node: Node) -> list[Term]:
        terms = [(node.op == "sub", node.args[1])]
        while (node := node.args[0]).number in self._inner:
            terms.append((node.op == "sub", node.args[1]))
        return [(False, node), *reversed(terms)]

    def _find_owners(self, nodes: list[Node], roots: Sequence[Node]) -> dict[int, int]:
        """For each node that only one term of a long sum uses, that term."""
        terms = {term.number for number in self._long for _, term in self.terms[number]}
        owners = {root.number: _SHARED for root in roots}
        for node in reversed(nodes):
            number = node.number
            if number in terms:
                owners[number] = number if node.op in PRODUCTS or self._uses[number] == 1 else _SHARED
            owner = owners[number]
            for arg in node.args:
                if owners.setdefault(arg.number, owner) != owner:
                    owners[arg.number] = _SHARED
        return owners

    def _shape(self, node: Node, term: int) -> Any:
        """None for what the body reads and does not compute."""
        is_own = self._owners[node.number] == term and node.number not in self._long
        if not node.args or not (is_own or node.op in CONDITIONS):
            return None
        self._budget -= 1
        if self._budget < 0 and node.op not in CONDITIONS:
            return None
        return (node.op, node.detail, *[self._shape(arg, term) for arg in node.args])

    def _gathered(self, terms: list[Term]) -> list[Term]:
        kept = [(m, n) for m, n in terms if not (n.op == "mul" and any(is_constant(a, 0) for a in n.args))]
        if kept and 2 * len(kept) <= len(terms):
            terms = kept
        groups: dict[Any, list[Node]] = {}
        for minus, node in terms:
            self._budget = _LARGEST_BODY
            groups.setdefault((minus, self._shape(node, node.number)), []).append(node)
        gathered: list[Term] = []
        for (minus, shape), group in groups.items():
            if len(group) < LONG:
                gathered += [(minus, node) for node in group]
            else:
                gathered.append((minus, intern("sum", (self._body(shape, group),), len(group))))
        return gathered

    def _body(self, shape: Any, column: Sequence[Node]) -> Node:
        first = column[0]
        if all(node is first for node in column):
            return first
        if shape is not None:
            columns = zip(*(node.args for node in column), strict=True)
            body = intern(first.op, tuple(map(self._body, shape[2:], columns)), first.detail)
            if body.op in ADDITIVE:
                self.terms[body.number] = [(False, body.args[0]), (body.op == "sub", body.args[1])]
            return body
        if all(node.op == "const" for node in column):
            return self._numbers([node.detail for node in column])
        if all(node.op == "input" and node.detail[0] == first.detail[0] for node in column):
            axes = zip(*(node.detail[1] for node in column), strict=True)
            steps = [{b - a for a, b in itertools.pairwise(axis)} for axis in axes]
            if all(len(step) == 1 for step in steps):
                return intern("run", (), (*first.detail, tuple(step.pop() for step in steps)))
        return intern("item", tuple(column))

    def _numbers(self, listed: Sequence[Any]) -> Node:
        if any(value.imag for value in listed):
            real, imaginary = self._numbers([v.real for v in listed]), self._numbers([v.imag for v in listed])
            body = make("add", real, make("mul", 1j, imaginary))
            self.terms[body.number] = [(False, term) for term in body.args]
            return body
        if (values := tuple(listed)) not in self._offsets:
            self._offsets[values] = len(self.pool)
            self.pool += values
        return intern("numbers", (), self._offsets[values])

    def of(self, node: Node) -> list[Term]:
        """The terms of an addition. A body may read one that is within a chain elsewhere."""
        if node.number not in self.terms:
            self.terms[node.number] = self._chain(node)
        return self.terms[node.number]
