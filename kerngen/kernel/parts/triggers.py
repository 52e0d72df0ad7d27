"""Each event as graphs: its condition or its schedule, what it assigns, and how it waits in a queue."""

from dataclasses import dataclass, field
from functools import reduce
from operator import and_

import numpy as np

from kerngen.errors import ModelError
from kerngen.graph.alternatives import choose
from kerngen.graph.convert import Converter
from kerngen.graph.derive import along
from kerngen.graph.nodes import COMPARISONS, OTHER, Node, ordered, substitute
from kerngen.graph.rounded_time import met_within_rounding, on_the_instant
from kerngen.graph.tables import clip
from kerngen.kernel.branches import BRANCH, Branches
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.parts.schedules import Schedule
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.model.event import Event, queue_arguments
from kerngen.model.expressions import name_of

_FEWEST_LISTED = 32  # So many times in at= are read from a list, like an indexed parameter's.
_IDLE_ULPS = 512  # Well above the change that is left when two crossings can no longer be told apart.
FIRING = "firing"  # The graph's name for run->firing: the row that is on its way into the queue or out of it.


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
    # For one that can fire at the start and has an equality, which holds there for no length of time.
    at_start: Node | None = None
    # For one whose firings can pile up and then cease: whether a firing would now change nothing.
    idle: Node | None = None
    schedule: Schedule | None = None
    # The parameters that the schedule reads, as in `assignees`.
    reads: set[tuple[str, int]] = field(default_factory=set)
    # The indexed parameters that the free index runs over.
    arrays: list[int] = field(default_factory=list)
    listed: int = 0  # Or the number of its times, if they are read from a list.
    # In a model with a queue: its delay; the time that this leads to, with tangents; its priority; and what a
    # firing takes along from the trigger, which `values` then only read back.
    delay: Node | None = None
    due: list[Node] = field(default_factory=list)
    priority: Node | None = None
    captured: list[Node] = field(default_factory=list)

    @property
    def from_copy(self) -> bool:
        """Whether `values` read a copy of the trajectory from before the round."""
        return self.event.values == "trigger" and not self.due

    @property
    def last_firing(self) -> int:
        """The one that ends the trajectory, or 0."""
        return int(self.event.terminal or 0)

    @property
    def sets_parameters(self) -> bool:
        return any(array == "p" for array, _ in self.assignees)


class TriggerReader:
    """Reads a model's events, in its order. Their conditions take slots in `branches`."""

    def __init__(
        self, model: ModelGraph, branches: Branches, sensitivities: Sensitivities, carried: bool
    ) -> None:
        self._model, self._branches = model, branches
        self._sensitivities, self._carried = sensitivities, carried
        self.queued = any(queue_arguments(event) for event in model.model.events)
        self.repeats = 0  # The length of run->repeats.
        self.shifts: list[Node] = []  # The tangents of the times that are known ahead.

    def read(self, event: Event) -> Trigger:
        model, sensitivities = self._model, self._sensitivities
        where, convert, dtype = f"Event {event.name!r}", model.of_event(event), model.dtype
        assignments = {name_of(key): convert(value, where) for key, value in (event.set or {}).items()}
        own = [model.variables[name].detail for name in assignments]
        tangents = [
            (array, i + (d + 1) * len(model.states) if array == "y" else sensitivities.slots[i][d])
            for d in range(sensitivities.count)
            for array, i in own
        ]
        values = sensitivities.extend([node.as_number() for node in assignments.values()], total=True)
        trigger = Trigger(event, own + tangents, on_the_instant(values, dtype))
        if self.queued:
            self._read_waiting(trigger, convert, where)
        if event.when is None:
            self._read_schedule(trigger, convert, where, indexed=convert is not model.convert)
            return trigger
        written = convert(event.when, where)
        trigger.condition = self._branches.condition(written)
        trigger.slots = [slot for array, slot in _inputs([trigger.condition]) if array == BRANCH]
        terms = ordered([written], stop=lambda node: node.op in COMPARISONS)
        if event.delay is None and not model.model.noise:
            assigned = {model.variables[name]: value.as_number() for name, value in assignments.items()}
            trigger.idle = _idleness(terms, assigned, dtype)
        if event.initially and any(node.op == "eq" and node.varies for node in terms):
            trigger.at_start = on_the_instant([met_within_rounding(written, dtype).select(1, 0)], dtype)[0]
        return trigger

    def _read_waiting(self, trigger: Trigger, convert: Converter, where: str) -> None:
        event, graph, dtype = trigger.event, self._model.graph, self._model.dtype
        delay = graph.zero if event.delay is None else convert(event.delay, where).as_number()
        self.shifts += self._sensitivities.of(delay)
        time = graph.time + graph.input("direction") * delay
        trigger.delay, *trigger.due = on_the_instant(
            [delay, *self._sensitivities.extend([time], total=True)], dtype
        )
        if event.priority is not None:
            (trigger.priority,) = on_the_instant([convert(event.priority, where).as_number()], dtype)
        if event.values == "trigger":
            trigger.captured = trigger.values
            trigger.values = graph.inputs(FIRING, len(trigger.values), len(trigger.due))

    def _read_schedule(self, trigger: Trigger, convert: Converter, where: str, indexed: bool) -> None:
        model, event = self._model, trigger.event
        period, count = (None if x is None else convert(x, where) for x in (event.every, event.times))
        firsts = [convert(time, where) for time in event.at]
        # Just those parameters that events set have slots for their tangents. A Simulation's user can set any.
        editable = self._carried and not indexed
        changing = [
            model.params[i]
            for array, i in _inputs([] if period is None else [period])
            if array == "p" and (editable or i in self._sensitivities.slots)
        ]
        if changing and indexed:
            raise ModelError(
                f"{where} has a free index, so its period cannot depend on {changing[0]!r}, which an event sets. "
                "Give each item a period and a count of its own, as in every=period[k], times=count[k]."
            )
        if len(firsts) >= _FEWEST_LISTED and not (changing or any(x.uses("element") for x in firsts)):
            # Numbers in order need no agenda.
            firsts.sort(key=lambda time: time.detail if time.op == "const" else 0)
            trigger.listed, item = len(firsts), clip(model.graph.input("x", 0), 0, len(firsts) - 1)
            firsts = [choose(item, firsts, model.tables)]
        held = self.repeats if changing else None
        trigger.schedule = schedule = Schedule(model.graph, firsts, period, count, self._sensitivities, held)
        self.repeats += len(schedule.holdings)
        self.shifts += schedule.shift
        trigger.reads = set(_inputs(schedule.roots))
        waiting = [*trigger.due, *trigger.captured, *([] if trigger.priority is None else [trigger.priority])]
        read = ordered([*schedule.roots, *trigger.values, *waiting]) if indexed else []
        elements = [node for node in read if node.op == "element" and node.args[0].depends & OTHER]
        direct = [node for node in elements if node.args[0].op == "input"]
        trigger.arrays = list(dict.fromkeys(node.detail for node in direct or elements[:1]))


def _inputs(roots: list[Node]) -> list[tuple[str, int]]:
    return [node.detail for node in ordered(roots) if node.op == "input"]


def _idleness(terms: list[Node], assigned: dict[Node, Node], dtype: str) -> Node | None:
    """None unless the event resets one of its comparisons, and the flow can carry that reset past the threshold."""
    gaps = [node.args[0] - node.args[1] for node in terms if node.op in COMPARISONS]
    reset = [new for new, old in zip(substitute(gaps, assigned), gaps, strict=True) if new is not old]
    flowing = [node for node in ordered(reset) if node.op == "input" and node.varies and node not in assigned]
    if all(along([gap], {node: node.graph.one})[0].equals(0) for gap in reset for node in flowing):
        return None
    rounding = _IDLE_ULPS * float(np.finfo(dtype).eps)
    return reduce(and_, (abs(new - old) <= abs(old) * rounding for old, new in assigned.items()))
