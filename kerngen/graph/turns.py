"""Gathers the vectors that a long sum's term reads, and makes the loop over them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kerngen.graph.loops import loop, row, stand_in
from kerngen.graph.lower import share_reciprocals
from kerngen.graph.nodes import Node, ordered

Values = NDArray[np.int64]


@dataclass
class Turns:
    """The values of a loop's index, and the stand-in of each vector that its term reads."""

    values: Values
    vectors: dict[Node, Node] = field(default_factory=dict)

    def item(self, vector: Node) -> Node:
        return self.vectors.setdefault(vector, stand_in(vector.graph, len(self.vectors), vector.varies))

    def total(self, term: Node, all_to_all: bool) -> Node:
        """The sum of a term over all turns. If `all_to_all`, other elements' sums read the same rows."""
        parts = [
            (w, part, self._apart(w, part)) for w, part in _multiples(term, term.graph.one) if all_to_all
        ]
        if all(found is None for _, _, found in parts):
            return self._loop(term)
        return term.graph.total(self._loop(w * part) if found is None else found for w, part, found in parts)

    def _by_item(self) -> dict[Node, Node]:
        return {item: vector for vector, item in self.vectors.items()}

    def _loop(self, term: Node) -> Node:
        return loop(share_reciprocals([term])[0], self._by_item(), len(self.values))

    def _apart(self, weight: Node, wave: Node) -> Node | None:
        """The sum of equal multiples of sin(a[j] - b), or its cosine, so that n oscillators take n sines in all.

        Angles count from a[0], so that the sum for locked phases is exactly 0. Unequal weights could lock separate
        clusters, whose sums would then be rounding noise.
        """
        if wave.op not in ("sin", "cos") or (angle := wave.args[0]).op != "sub":
            return None
        vectors = self._by_item()
        own, other = sorted(angle.args, key=lambda side: side not in vectors)
        if (
            own not in vectors
            or vectors[own].op != "row"
            or not vectors.keys().isdisjoint(ordered([other, weight]))
        ):
            return None
        members = vectors[own].args
        sin_a, cos_a = (
            self._loop(self.item(row([(member - members[0]).call(name) for member in members])))
            for name in ("sin", "cos")
        )
        sin_b, cos_b = ((other - members[0]).call(name) for name in ("sin", "cos"))
        if wave.op == "cos":
            return weight * (cos_a * cos_b + sin_a * sin_b)
        return (weight if own is angle.args[0] else -weight) * (sin_a * cos_b - cos_a * sin_b)


def _multiples(term: Node, weight: Node) -> list[tuple[Node, Node]]:
    """The term as a sum of parts, each with a weight that no step changes."""
    if term.op in ("sin", "cos") and term.args[0].op == "neg":
        return [(-weight if term.op == "sin" else weight, term.args[0].args[0].call(term.op))]
    if term.op == "div" and term.varies and not term.args[1].varies:
        return _multiples(term.args[0], weight / term.args[1])
    if not term.varies or term.op not in ("add", "sub", "neg", "mul"):
        return [(weight, term)]
    if term.op == "mul":
        fixed, rest = sorted(term.args, key=lambda factor: bool(factor.varies))
        return [(weight, term)] if fixed.varies else _multiples(rest, weight * fixed)
    signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[term.op]
    return [
        pair for arg, sign in zip(term.args, signs, strict=True) for pair in _multiples(arg, weight * sign)
    ]
