"""Finds the switches in a model's expressions, and makes each read its branch from an array.

A *time switch* is a comparison, floor, kink or table cell whose argument is linear in time. Its branch changes
only at stops, so each step sees one smooth branch, up to and including its ends. Fixing an inner switch can make
an outer one linear, as in Mod(t, 24) < 1.

Other comparisons in conditions, and those of time alone, become *root functions*. Their branch is their sign,
and the kernel locates its changes on the dense output.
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

# The graph's name for run->branch. Like every input's name it orders operands, so it must not change.
BRANCH = "side"
UNDEFINED = 2  # The branch of NaN, for which every comparison is false.


def branch_of(x: Node) -> Node:
    return (x > 0).select(1, (x < 0).select(-1, x.eq(0).select(0, UNDEFINED)))


@dataclass(frozen=True)
class TimeSwitch:
    """A switch on slope * t + offset: its sign, its floor, or its cell on `axis`."""

    kind: str
    slope: Node
    offset: Node
    axis: Axis | None = None


@dataclass(frozen=True)
class Reading:
    """A time switch just after an instant: its value, its nearest switching time, and how far along the next is."""

    value: Node
    time: Node
    stop: Node


class Branches:
    """Collects the time switches and root functions of the expressions that pass through it."""

    def __init__(self, graph: Graph, search_time: bool) -> None:
        self._graph, self._search_time = graph, search_time
        self.slots: dict[TimeSwitch | Node, int] = {}
        self.switching_roots = False

    @property
    def time_switches(self) -> dict[TimeSwitch, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, TimeSwitch)}

    @property
    def root_functions(self) -> dict[Node, int]:
        return {key: slot for key, slot in self.slots.items() if isinstance(key, Node)}

    def _slot(self, key: TimeSwitch | Node) -> Node:
        return self._graph.input(BRANCH, self.slots.setdefault(key, len(self.slots)))

    def _time_switch(self, kind: str, argument: Node, axis: Axis | None = None) -> Node | None:
        form = linear_form(argument, self._graph.time) if argument.depends | FIXED == TIME | FIXED else None
        return None if form is None else self._slot(TimeSwitch(kind, *form, axis))

    def _compare(self, op: str, difference: Node, search: bool) -> Node | None:
        """`difference op 0`, read from a slot if it can have one."""
        flipped = difference.op == "neg"
        surface = -difference if flipped else difference
        branch = self._time_switch("sign", surface)
        if branch is None and op != "eq" and surface.depends | FIXED == TIME | FIXED:
            branch = self._wave(surface)
        if branch is None and search and surface.varies:
            branch = self._slot(surface)
        if branch is None:
            return None
        strict, on = branch.eq(1 if flipped else -1), branch.eq(0)
        return strict if op == "lt" else on if op == "eq" else strict | on

    def _wave(self, surface: Node) -> Node | None:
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
        crest = self._time_switch("floor", (phase + half_width) / math.tau)
        assert crest is not None
        past = self._time_switch("sign", phase - half_width - crest * math.tau)
        assert past is not None
        crossing = (height > -1) & (height < 1)
        return crossing.select(-past * branch_of(form[0]), branch_of(form[1]))

    def _rule(self, node: Node, args: list[Node]) -> Node | None:
        if not any(arg.varies for arg in args):
            return None
        a, b = args[0], args[-1]
        if node.op in COMPARISONS and a is not b:
            search = self._search_time and (a - b).depends | FIXED == TIME | FIXED
            known = len(self.root_functions)
            result = self._compare(node.op, a - b, search)
            self.switching_roots |= len(self.root_functions) > known
            return result
        if node.op in ("abs", "min", "max"):
            below = self._compare("lt", a if node.op == "abs" else a - b, search=False)
            if below is not None:
                return below.select(*{"abs": (-a, a), "min": (a, b), "max": (b, a)}[node.op])
        if node.op == "floor":
            return self._time_switch("floor", a)
        if node.op == "cell" and node.detail.method != "cubic":
            return self._time_switch("cell", a, node.detail)
        if node.op == "remainder" and not b.varies and not args[1].varies:
            return a - args[1] * b
        return None

    def fix(self, roots: Sequence[Node]) -> list[Node]:
        """`roots`, reading each switch in time from its slot."""
        return rewrite(roots, self._rule)

    def condition(self, condition: Node) -> Node:
        """`condition` as a function of slots and parameters alone."""
        new: dict[Node, Node] = {}
        for node in ordered([condition], stop=lambda node: node.op in COMPARISONS):
            if node.op in COMPARISONS:
                a, b = self.fix(node.args)
                result = self._compare(node.op, a - b, search=True)
                new[node] = self._graph.remake(node, [a, b]) if result is None else result
            else:
                new[node] = self._graph.remake(node, [new[arg] for arg in node.args])
        return new[condition]

    def inputs(self, root: Node) -> set[tuple[str, int]]:
        """The (array, index) of all that `root` depends on, through time switches and root functions too."""
        found = {node.detail for node in ordered([root]) if node.op == "input"}
        for key, slot in reversed(self.slots.items()):
            if (BRANCH, slot) in found:
                parts = [key.slope, key.offset] if isinstance(key, TimeSwitch) else [key]
                found |= {node.detail for node in ordered(parts) if node.op == "input"}
        return found

    def read(self, horizon: Node) -> list[Reading]:
        """Each time switch's state once the instant that ends at `horizon`, a distance along the span, is over."""
        updated: dict[Node, Node] = {}
        readings = []
        for switch, slot in self.time_switches.items():
            slope, offset = substitute([switch.slope, switch.offset], updated)
            readings.append(_read(switch, slope, offset, horizon))
            updated[self._graph.input(BRANCH, slot)] = readings[-1].value
        return readings


def _read(switch: TimeSwitch, slope: Node, offset: Node, horizon: Node) -> Reading:
    graph, axis = slope.graph, switch.axis
    direction = graph.input("direction")
    now, still, rising = slope * graph.time + offset, slope.eq(0), slope * direction > 0

    def level(n: Node) -> Node:
        if axis is None:
            return n
        return (n < 0).select(
            -math.inf, (n < axis.size).select(axis.knot(clip(n, 0, axis.size - 1)), math.inf)
        )

    if switch.kind == "sign":
        nearest, literal = graph.zero, branch_of(offset)
    elif axis is None:
        nearest, literal = (now + 0.5).call("floor"), offset.call("floor")
    else:
        literal = graph.make("cell", now, detail=axis)
        nearest = (now - level(literal) < level(literal + 1) - now).select(literal, literal + 1)
    # Decided by times, which is how stops are compared, and not by the value of the argument.
    time = (level(nearest) - offset) / slope
    ahead = time * direction > horizon
    above = (rising & ~ahead) | (~rising & ahead)
    if switch.kind == "sign":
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
