"""Events: when each is due, what it assigns, and its log."""

import math
from dataclasses import dataclass, field
from typing import Any

from kerngen.emit.names import identifiers
from kerngen.emit.routines import Members, Routine
from kerngen.graph.nodes import OTHER, Graph, Node, ordered, substitute
from kerngen.kernel.branches import BRANCH, Branches, earliest
from kerngen.kernel.layout import Block, Log
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.model.event import Event
from kerngen.model.expressions import name_of


@dataclass(frozen=True)
class Schedule:
    """When an event with at= fires, from x = (its free index, and the instant's ends along the span)."""

    firings: Node  # How many are due.
    next: Node  # How far along the span the next one is.
    invalid: Node
    shift: list[Node]  # The tangents of its time.

    def members(self) -> Members:
        return vars(self)


@dataclass(eq=False)
class Trigger:
    """One event, as graphs."""

    event: Event
    # Where each of `values` goes: ("y" or "p", index). Tangents are included.
    assignees: list[tuple[str, int]]
    values: list[Node]
    # For when=: the condition, in terms of branches, and the slots of those that it reads.
    condition: Node | None = None
    slots: list[int] = field(default_factory=list)
    schedule: Schedule | None = None
    # The indexed parameters that the free index runs over.
    arrays: list[int] = field(default_factory=list)

    @property
    def sets_parameters(self) -> bool:
        return any(array == "p" for array, _ in self.assignees)


class Events(Part):
    def __init__(
        self, model: ModelGraph, branches: Branches, sensitivities: Sensitivities, constraints: bool
    ) -> None:
        self._model, self._branches, self._constraints = model, branches, constraints
        self.triggers = [_read(event, model, branches, sensitivities) for event in model.model.events]
        self.conditional = [trigger for trigger in self.triggers if trigger.condition is not None]
        self.shifts = [
            node for trigger in self.triggers if trigger.schedule for node in trigger.schedule.shift
        ]
        self.logs = tuple(
            Log(str(event.name), abs(event.log), event.log < 0, f"log_{k}")
            for k, event in enumerate(model.model.events)
        )
        self._names = identifiers((log.name for log in self.logs), "")

    def _conditions(self) -> list[Node]:
        graph, count = self._model.graph, len(self._branches.slots)
        given = dict(zip(graph.inputs(BRANCH, count), graph.inputs("x", count), strict=True))
        return substitute([t.condition.select(1, 0) for t in self.triggers if t.condition is not None], given)

    def _may_trigger(self, cause: Trigger, effect: Trigger) -> bool:
        """Whether what one event assigns can change another's condition."""
        assert effect.condition is not None
        read = self._branches.inputs(effect.condition)
        through_constraints = self._constraints and any(array == "y" for array, _ in read)
        return bool(cause.assignees and (through_constraints or read & set(cause.assignees)))

    def templates(self, has: Features) -> list[str]:
        return ["parts/events"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "triggers": self.triggers,
            "conditional": self.conditional,
            "logs": self.logs,
            "names": self._names,
            "states": len(self._model.states),
            "may_trigger": self._may_trigger,
        }

    def fields(self, has: Features) -> list[Field]:
        each = (len(self.conditional),)
        crowding = Field("run", "integer", "crowding", "firings in a row with next to no gap")
        return [
            Field("run", "real", "holds", "1 for each condition that is true", each),
            Field("run", "integer", "fired", "firings of each event", (len(self.triggers),)),
            *[crowding] * (has.roots and has.conditions),
            Field("instant", "real", "holds", "1 for each condition that the last round left true", each),
            Field("instant", "mask", "due", "whether its event fires in the next", each),
        ]

    def routines(self) -> list[Routine]:
        branch = {"branch": count} if (count := len(self._branches.slots)) else {}
        routines = [
            Routine("conditions", "1 for each event whose condition holds.", self._conditions, branch)
        ]
        for k, (trigger, name) in enumerate(zip(self.triggers, self._names, strict=True)):
            routines += [
                Routine(f"assign_{k}", f"What the event {name} sets.", trigger.values.copy, {"index": None})
            ]
            if trigger.schedule:
                meaning, window = (
                    f"When the event {name} fires.",
                    dict.fromkeys(("index", "opening", "horizon")),
                )
                routines += [
                    Routine(f"schedule_{k}", meaning, trigger.schedule.members, window, "schedule_t")
                ]
        return routines

    def blocks(self) -> list[Block]:
        logs = [Block(log.block, (1 + len(self._model.states), log.length)) for log in self.logs]
        return [Block("fired", (len(self.triggers),), "counts"), *logs]


def _read(event: Event, model: ModelGraph, branches: Branches, sensitivities: Sensitivities) -> Trigger:
    where, graph, convert = f"Event {event.name!r}", model.graph, model.convert
    index = model.declared.free_index(event.at or (), where)
    if index is not None:
        convert = convert.with_variable(index, graph.input("x", 0))
    assignments = {name_of(key): convert(value, where) for key, value in (event.set or {}).items()}
    own = [model.variables[name].detail for name in assignments]
    tangents = [
        (array, i + (d + 1) * len(model.states) if array == "y" else sensitivities.slots[i][d])
        for d in range(sensitivities.count)
        for array, i in own
    ]
    values = sensitivities.extend([node.as_number() for node in assignments.values()], total=True)
    trigger = Trigger(event, own + tangents, values)
    if event.when is not None:
        trigger.condition = branches.condition(convert(event.when, where))
        inputs = [node.detail for node in ordered([trigger.condition]) if node.op == "input"]
        trigger.slots = [slot for array, slot in inputs if array == BRANCH]
        return trigger
    period, count = (None if part is None else convert(part, where) for part in (event.every, event.times))
    trigger.schedule = due = _schedule(
        graph, [convert(time, where) for time in event.at], period, count, sensitivities
    )
    read = ordered([due.firings, due.next, due.invalid, *due.shift, *values])
    indexed = [node for node in read if node.op == "element" and node.args[0].depends & OTHER]
    direct = [node for node in indexed if node.args[0].op == "input"]
    trigger.arrays = list(dict.fromkeys(node.detail for node in direct or indexed[:1]))
    return trigger


def _schedule(
    graph: Graph, firsts: list[Node], period: Node | None, count: Node | None, sensitivities: Sensitivities
) -> Schedule:
    _, opening, horizon = graph.inputs("x", 3)
    direction = graph.input("direction")
    firings, stops, invalid, shifts = graph.zero, [], graph.false, [graph.zero] * sensitivities.count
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
        shifts = [due.select(new, old) for new, old in zip(sensitivities.of(time), shifts, strict=True)]
    return Schedule(firings, earliest(graph, stops), invalid, shifts)
