"""Switches that are linear in time: which branch each is on after an instant, and when it next changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kerngen.graph.nodes import Graph, Node
from kerngen.graph.tables import Axis, clip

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


def read_switch(switch: TimeSwitch, slope: Node, offset: Node, horizon: Node) -> Reading:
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
