"""Sensitivities: each direction adds one tangent of every state, and of every parameter that events set."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kerngen.errors import InputError, suggest
from kerngen.graph.derive import tangents
from kerngen.graph.forecast import require_room
from kerngen.graph.loops import row
from kerngen.graph.nodes import Node
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Part
from kerngen.model.expressions import name_of


class Sensitivities(Part):
    """Extends lists of nodes with their tangents: all the values, then all for direction 0, and so on."""

    def __init__(self, model: ModelGraph, names: Sequence[str], switches: bool) -> None:
        graph, states, params, arrays = model.graph, model.states, model.params, model.arrays
        self._graph, self._moving_time, self._size = graph, switches or bool(model.model.events), model.size
        self.count, self.layers, self.width = len(names), 1 + len(names), model.size * (1 + len(names))
        set_by_events = {name_of(key) for event in model.model.events for key in event.set or ()}
        assigned = [name for name in params if name in set_by_events]
        self._params: dict[int, dict[int, Node]] = {}
        self.elements: dict[int, dict[int, int]] = {}
        self.states: dict[int, int] = {}  # For a direction that is an initial value: that state.
        self.units: list[Node] = []  # What each direction differentiates by.
        for d, name in enumerate(names):
            element = _element(model, name)
            if name in states:
                self.states[d] = states.index(name)
            elif name in params:
                self._params[params.index(name)] = {d: graph.one}
            elif element:
                self.elements.setdefault(element[0], {})[d] = element[1]
            else:
                known = [*params, *states, *arrays]
                raise InputError(
                    f"sensitivities names {name!r}, which is no parameter or state. {suggest(name, known)}"
                )
            self.units.append(
                graph.make("element", element[1], detail=element[0])
                if element and name not in model.variables
                else model.variables[name]
            )
        # The tangents of assigned parameters follow the parameters in p, and start from these values.
        self.starts: list[int] = []
        self.slots: dict[int, list[int]] = {}
        for index in map(params.index, assigned):
            self.slots[index] = [len(params) + len(self.starts) + d for d in range(self.count)]
            self.starts += [int(d in self._params.get(index, {})) for d in range(self.count)]
            self._params[index] = {d: graph.input("p", slot) for d, slot in enumerate(self.slots[index])}

    def seed(self, node: Node) -> Mapping[int, Node]:
        """The tangents of an input, at a fixed time."""
        if node.op == "element":
            return {d: node.args[0].eq(k).select(1, 0) for d, k in self.elements.get(node.detail, {}).items()}
        if node.op == "strip" and node.detail.kind == "element":
            places, wanted = node.detail.places, self.elements.get(node.detail.source, {}).items()
            return {
                d: row([self._graph.node(place == k) for place in places]) for d, k in wanted if k in places
            }
        array, index = node.detail if node.op == "input" else ("", 0)
        if array == "y":
            return {d: self._graph.input("y", index + self._size * (d + 1)) for d in range(self.count)}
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


def _element(model: ModelGraph, name: str) -> tuple[int, int] | None:
    """For an item of an indexed parameter: that parameter's number, and the item's place in its list."""
    found = re.fullmatch(r"(.*)\[(\d+)(?:, ?(\d+))?\]", name)
    if (
        not found
        or found[1] not in model.arrays
        or (found[3] is None) == (found[1] in model.declared.matrices)
    ):
        return None
    if found[3] is None:
        return model.arrays.index(found[1]), int(found[2])
    matrix, indices = model.declared.matrices[found[1]], (int(found[2]), int(found[3]))
    if indices[0] >= matrix.shape[0] or indices[1] >= matrix.shape[1] or matrix.places(*indices) < 0:
        raise InputError(f"sensitivities names {name!r}, which is no entry of that matrix.")
    return model.arrays.index(found[1]), int(matrix.places(*indices))
