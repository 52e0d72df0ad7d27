"""Events as graphs: when each is due, and what it assigns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from kerngen.graph.convert import Converter
from kerngen.graph.nodes import OTHER, Graph, Node, ordered
from kerngen.kernel.parts.sensitivities import Directions
from kerngen.kernel.parts.switches import Switches, earliest
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.inventory import Inventory


@dataclass(eq=False)
class Trigger:
    """One event of a program."""

    event: Event
    # Where each of `values` goes: ("y" or "p", index). Tangents are included.
    targets: list[tuple[str, int]] = field(default_factory=list)
    values: list[Node] = field(default_factory=list)
    # For when=: the condition, in terms of `side`, and the slots that it reads.
    condition: Node | None = None
    slots: list[int] = field(default_factory=list)
    # For at=: from x = (index, start and end of the instant as distances along the span), how many firings are
    # due, the distance of the next, whether the schedule is invalid, and the tangents of the time.
    schedule: list[Node] = field(default_factory=list)
    # The indexed parameters that the free index runs over.
    arrays: list[int] = field(default_factory=list)


def read_event(
    event: Event,
    declared: Inventory,
    variables: Mapping[str, Node],
    convert: Converter,
    switches: Switches,
    directions: Directions,
    graph: Graph,
) -> Trigger:
    trigger, where = Trigger(event), f"Event {event.name!r}"
    index = declared.free_index(event.at or (), where)
    if index is not None:
        convert = convert.with_variable(index, graph.input("x", 0))
    assignments = {name_of(key): convert(value, where) for key, value in (event.set or {}).items()}
    trigger.values = directions.extend([node.as_number() for node in assignments.values()], total=True)
    trigger.targets = targets = [variables[name].detail for name in assignments]
    for d in range(directions.count):
        targets += [
            (array, i + (d + 1) * len(declared.states) if array == "y" else directions.slots[i][d])
            for array, i in targets[: len(assignments)]
        ]
    if event.when is not None:
        trigger.condition = switches.watch(convert(event.when, where))
        inputs = [node.detail for node in ordered([trigger.condition]) if node.op == "input"]
        trigger.slots = [slot for array, slot in inputs if array == "side"]
        return trigger
    period, count = (None if part is None else convert(part, where) for part in (event.every, event.times))
    trigger.schedule = _schedule(
        graph, [convert(time, where) for time in event.at], period, count, directions
    )
    elements = [node for node in ordered([*trigger.schedule, *trigger.values]) if node.op == "element"]
    indexed = [node for node in elements if node.args[0].depends & OTHER]
    direct = [node for node in indexed if node.args[0].op == "input"]
    trigger.arrays = list(dict.fromkeys(node.detail for node in direct or indexed[:1]))
    return trigger


def _schedule(
    graph: Graph, firsts: list[Node], period: Node | None, count: Node | None, directions: Directions
) -> list[Node]:
    _, opening, horizon = graph.inputs("x", 3)
    direction = graph.input("direction")
    firings, stops, invalid, shifts = graph.zero, [], graph.false, [graph.zero] * directions.count
    for first in firsts:
        # NaN from an indexed parameter is padding; any other is a fault.
        padded = any(node.op == "element" for node in ordered([first]))
        present = first.eq(first) if padded else graph.true
        sound, time, exists, following = first.eq(first), first, graph.true, first * direction
        if period is not None:
            limit = graph.node(math.inf) if count is None else count
            n = ((graph.time - first) / period + 0.5).call("floor")
            time, exists = first + period.weak(n), (n >= 0) & (n < limit)
            m = (time * direction > horizon).select(n, n + direction)
            m = (direction > 0).select(m.call("max", 0), m.call("min", limit - 1))
            more = (m >= 0) & (m < limit)
            following = more.select((first + period.weak(m)) * direction, math.inf)
            # A period too short for the time's precision would never get past this instant.
            sound = (
                sound & (period > 0) & (limit >= 0) & limit.eq(limit.call("floor")) & ~(following <= horizon)
            )
        due = exists & (time * direction > opening) & (time * direction <= horizon)
        firings += due.select(1, 0)
        stops.append((following > horizon).select(following, math.inf))
        invalid |= present & ~sound
        shifts = [due.select(new, old) for new, old in zip(directions.of(time), shifts, strict=True)]
    return [firings, earliest(graph, stops), invalid.select(1, 0), *shifts]
