"""Sensitivities: each direction adds one tangent of every state, and of every parameter that events set."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

from kerngen.graph.derive import tangents
from kerngen.graph.forecast import require_room
from kerngen.graph.loops import row
from kerngen.graph.nodes import Node
from kerngen.kernel.directions import Directions
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Part


class Sensitivities(Part):
    """Extends lists of nodes with their tangents: all the values, then all for direction 0, and so on."""

    def __init__(self, model: ModelGraph, directions: Directions, switches: bool) -> None:
        graph, params = model.graph, model.params
        self._graph, self._moving_time = graph, switches or bool(model.model.events)
        self.directions, self.count = directions, self._count(directions)
        self.layers, self.width = 1 + self.count, model.size * (1 + self.count)
        # For the inputs that have layers of tangents: the length of one. A noisy path's breakpoints cannot move.
        self._strides = dict.fromkeys(("y", "track", "initial"), model.size)
        self._strides |= {} if model.model.noise else {"bound": 2 * len(model.past.lags)}
        self._params = {index: self._own(d) for d, index in directions.params.items()}
        # The tangents of assigned parameters follow the parameters in p, and start from these values.
        self.starts: list[Node] = []
        self.slots: dict[int, list[int]] = {}
        for index in (index for index, name in enumerate(params) if name in model.declared.edited):
            self.slots[index] = [len(params) + len(self.starts) + d for d in range(self.count)]
            self.starts += [self._params.get(index, {}).get(d, graph.zero) for d in range(self.count)]
            self._params[index] = {d: graph.input("p", slot) for d, slot in enumerate(self.slots[index])}

    def _count(self, directions: Directions) -> int:
        return directions.count

    def _own(self, direction: int) -> Mapping[int, Node]:
        """The tangents of the input that a direction names."""
        return {direction: self._graph.one}

    def _of_items(self, node: Node) -> Mapping[int, Node]:
        """The tangents of an element or a strip of an indexed parameter."""
        if node.op == "element":
            wanted = self.directions.elements.get(node.detail, {})
            return {d: node.args[0].eq(k).select(1, 0) for d, k in wanted.items()}
        places, wanted = node.detail.places, self.directions.elements.get(node.detail.source, {})
        return {
            d: row([self._graph.node(place == k) for place in places])
            for d, k in wanted.items()
            if k in places
        }

    def first(self, count: int) -> Self:
        """Those of its first directions, where they lie among all of them."""
        some = copy.copy(self)
        some.count, some.layers, some.width = count, 1 + count, self.width // self.layers * (1 + count)
        return some

    @property
    def changing(self) -> list[int]:
        """The places in p of the parameters that events set, and of their tangents."""
        return sorted([*self.slots, *(slot for own in self.slots.values() for slot in own)])

    @property
    def units(self) -> list[Node]:
        """What each tangent is a derivative by."""
        return self.directions.inputs

    @property
    def initial(self) -> dict[int, Mapping[int, Node]]:
        """For each state that a direction names, the tangents of its given value."""
        return {i: self._own(d) for d, i in self.directions.states.items()}

    def seed(self, node: Node) -> Mapping[int, Node]:
        """The tangents of an input, at a fixed time."""
        if node.op == "element" or (node.op == "strip" and node.detail.kind == "element"):
            return self._of_items(node)
        array, index = node.detail if node.op == "input" else ("", 0)
        if array in self._strides:
            return {
                d: self._graph.input(array, index + self._strides[array] * (d + 1)) for d in range(self.count)
            }
        return self._params.get(index, {}) if array == "p" else {}

    def extend(
        self,
        roots: Sequence[Node],
        *,
        total: bool = False,
        seeds: Mapping[Node, Sequence[Node]] | None = None,
    ) -> list[Node]:
        """With `total`, the time moves too, as that of an event does. `seeds` overrides inputs' tangents."""
        if not self.count:
            return list(roots)
        given = dict(seeds or {})
        if total and self._moving_time:
            given[self._graph.time] = self._graph.inputs("shift", self.count)

        def seed(node: Node) -> Mapping[int, Node]:
            return dict(enumerate(given[node])) if node in given else self.seed(node)

        require_room(roots, seed)
        found = tangents(roots, seed)
        return [*roots, *(tangent.get(d, self._graph.zero) for d in range(self.count) for tangent in found)]

    def of(self, root: Node) -> list[Node]:
        return self.extend([root])[1:]

    def templates(self, has: Features) -> list[str]:
        return ["parts/sensitivities"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"count": self.count}
