"""Switches whose time is known, and the surfaces that events watch.

A switch (a comparison, floor, kink or table cell whose argument is linear in time) is *locked*: the model
reads its value from the array `side`, which changes only at stops. So each step sees one smooth branch, up to
and including its ends. Locking an inner switch can make an outer one linear, as in Mod(t, 24) < 1.

Other comparisons in conditions, and those of time alone, are *watched*: their sign is kept in `side` too, and
the kernel locates its changes on the interpolant.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerngen.graph.nodes import (
    COMPARISONS,
    FIXED,
    TIME,
    Graph,
    Node,
    linear_form,
    ordered,
    rewrite,
    substitute,
)
from kerngen.graph.tables import Axis, clip

UNDEFINED = 2  # The side of NaN, for which every comparison is false.


def side_of(x: Node) -> Node:
    return (x > 0).select(1, (x < 0).select(-1, x.eq(0).select(0, UNDEFINED)))


@dataclass(frozen=True)
class Lock:
    """A switch on slope * t + offset: its sign, its floor, or its cell on `axis`."""

    kind: str
    slope: Node
    offset: Node
    axis: Axis | None = None


@dataclass(frozen=True)
class Reading:
    """A lock just after an instant: its value, its nearest switching time, and how far along the next is."""

    value: Node
    time: Node
    stop: Node


class Switches:
    """Collects the locks and watches of the expressions that pass through it."""

    def __init__(self, graph: Graph, watch_time: bool) -> None:
        self._graph, self._watch_time = graph, watch_time
        self.slots: dict[Lock | Node, int] = {}
        self.watched_by_dynamics = False

    @property
    def locks(self) -> dict[Lock, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, Lock)}

    @property
    def watches(self) -> dict[Node, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, Node)}

    def _slot(self, key: Lock | Node) -> Node:
        return self._graph.input("side", self.slots.setdefault(key, len(self.slots)))

    def _lock(self, kind: str, argument: Node, axis: Axis | None = None) -> Node | None:
        form = linear_form(argument, self._graph.time) if argument.depends | FIXED == TIME | FIXED else None
        return None if form is None else self._slot(Lock(kind, *form, axis))

    def _compare(self, op: str, difference: Node, watch: bool) -> Node | None:
        """`difference op 0`, read from a slot if it can have one."""
        flipped = difference.op == "neg"
        surface = -difference if flipped else difference
        side = self._lock("sign", surface)
        if side is None and op != "eq" and surface.depends | FIXED == TIME | FIXED:
            side = self._lock_wave(surface)
        if side is None and watch and surface.varies:
            side = self._slot(surface)
        if side is None:
            return None
        strict, on = side.eq(1 if flipped else -1), side.eq(0)
        return strict if op == "lt" else on if op == "eq" else strict | on

    def _lock_wave(self, surface: Node) -> Node | None:
        """The sign of a sin(u) + b, which a long step could otherwise pass several times over."""
        graph = self._graph
        waves = [node for node in ordered([surface]) if node.op in ("sin", "cos") and node.varies]
        form = linear_form(surface, waves[0]) if len(waves) == 1 else None
        if form is None or form[0].varies or form[1].varies or not linear_form(waves[0].args[0], graph.time):
            return None
        height = -form[1] / form[0]
        phase = waves[0].args[0] - (math.pi / 2 if waves[0].op == "sin" else 0)
        # cos(phase) is above the height within half_width of each crest.
        half_width = clip(height, -1, 1).call("acos")
        crest = self._lock("floor", (phase + half_width) / math.tau)
        assert crest is not None
        past = self._lock("sign", phase - half_width - crest * math.tau)
        assert past is not None
        crossing = (height > -1) & (height < 1)
        return crossing.select(-past * side_of(form[0]), side_of(form[1]))

    def _rule(self, node: Node, args: list[Node]) -> Node | None:
        if not any(arg.varies for arg in args):
            return None
        a, b = args[0], args[-1]
        if node.op in COMPARISONS and a is not b:
            watch = self._watch_time and (a - b).depends | FIXED == TIME | FIXED
            known = len(self.watches)
            result = self._compare(node.op, a - b, watch)
            self.watched_by_dynamics |= len(self.watches) > known
            return result
        if node.op in ("abs", "min", "max"):
            below = self._compare("lt", a if node.op == "abs" else a - b, watch=False)
            if below is not None:
                return below.select(*{"abs": (-a, a), "min": (a, b), "max": (b, a)}[node.op])
        if node.op == "floor":
            return self._lock("floor", a)
        if node.op == "cell" and node.detail.method != "cubic":
            return self._lock("cell", a, node.detail)
        if node.op == "remainder" and not b.varies and not args[1].varies:
            return a - args[1] * b
        return None

    def lock(self, roots: Sequence[Node]) -> list[Node]:
        """`roots`, reading each switch in time from its slot."""
        return rewrite(roots, self._rule)

    def watch(self, condition: Node) -> Node:
        """`condition` as a function of slots and parameters alone."""
        new: dict[Node, Node] = {}
        for node in ordered([condition], stop=lambda node: node.op in COMPARISONS):
            if node.op in COMPARISONS:
                a, b = self.lock(node.args)
                result = self._compare(node.op, a - b, watch=True)
                new[node] = self._graph.remake(node, [a, b]) if result is None else result
            else:
                new[node] = self._graph.remake(node, [new[arg] for arg in node.args])
        return new[condition]

    def inputs(self, root: Node) -> set[tuple[str, int]]:
        """The (array, index) of all that `root` depends on, through locks and watches too."""
        found = {node.detail for node in ordered([root]) if node.op == "input"}
        for key, slot in reversed(self.slots.items()):
            if ("side", slot) in found:
                parts = [key.slope, key.offset] if isinstance(key, Lock) else [key]
                found |= {node.detail for node in ordered(parts) if node.op == "input"}
        return found

    def read(self, horizon: Node) -> list[Reading]:
        """Each lock's state once the instant that ends at `horizon`, a distance along the span, is over."""
        updated: dict[Node, Node] = {}
        readings = []
        for lock, slot in self.locks.items():
            slope, offset = substitute([lock.slope, lock.offset], updated)
            readings.append(_read(lock, slope, offset, horizon))
            updated[self._graph.input("side", slot)] = readings[-1].value
        return readings


def _read(lock: Lock, slope: Node, offset: Node, horizon: Node) -> Reading:
    graph, axis = slope.graph, lock.axis
    direction = graph.input("direction")
    now, still, rising = slope * graph.time + offset, slope.eq(0), slope * direction > 0

    def level(n: Node) -> Node:
        if axis is None:
            return n
        return (n < 0).select(
            -math.inf, (n < axis.size).select(axis.knot(clip(n, 0, axis.size - 1)), math.inf)
        )

    if lock.kind == "sign":
        nearest, literal = graph.zero, side_of(offset)
    elif axis is None:
        nearest, literal = (now + 0.5).call("floor"), offset.call("floor")
    else:
        literal = graph.make("cell", now, detail=axis)
        nearest = (now - level(literal) < level(literal + 1) - now).select(literal, literal + 1)
    # Decided by times, which is how stops are compared, and not by the value of the argument.
    time = (level(nearest) - offset) / slope
    ahead = time * direction > horizon
    above = (rising & ~ahead) | (~rising & ahead)
    if lock.kind == "sign":
        value, following = time.eq(time).select(above.select(1, -1), UNDEFINED), graph.node(math.inf)
    else:
        value = above.select(nearest, nearest - 1)
        following = (level(nearest + rising.select(1, -1)) - offset) / slope * direction
    stop = still.select(math.inf, ahead.select(time * direction, following))
    return Reading(still.select(literal, value), time, stop)


def earliest(graph: Graph, stops: Sequence[Node]) -> Node:
    """The least of `stops`, passing over NaN."""
    result = graph.node(math.inf)
    for stop in stops:
        result = (stop < result).select(stop, result)
    return result
