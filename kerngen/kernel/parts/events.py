"""Events: when each is due, what it assigns, and its log."""

from dataclasses import dataclass, field
from functools import partial, reduce
from operator import and_
from typing import Any

import numpy as np

from kerngen.emit.names import identifiers
from kerngen.emit.routines import Routine
from kerngen.emit.source import Argument
from kerngen.errors import ModelError
from kerngen.graph.alternatives import choose
from kerngen.graph.convert import Converter
from kerngen.graph.derive import along
from kerngen.graph.nodes import COMPARISONS, OTHER, Node, ordered, substitute
from kerngen.graph.rounded_time import met_within_rounding, on_the_instant
from kerngen.graph.tables import clip
from kerngen.kernel.agenda import Agenda
from kerngen.kernel.assignments import Assignment, timer
from kerngen.kernel.branches import BRANCH, Branches
from kerngen.kernel.layout import Block, Log, Setting
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.schedules import REPEATS, Schedule
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.spec import Spec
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


class Events(Part):
    def __init__(
        self,
        model: ModelGraph,
        branches: Branches,
        sensitivities: Sensitivities,
        constraints: bool,
        spec: Spec,
    ) -> None:
        self._model, self._branches, self._constraints = model, branches, constraints
        self._sensitivities, self._carried = sensitivities, spec.carried
        self.repeats = 0  # The length of run->repeats.
        self.queued = any(queue_arguments(event) for event in model.model.events)
        # The tangents of the times that are known ahead.
        self.shifts: list[Node] = []
        self.triggers = [self._read(event) for event in model.model.events]
        self._itemised = [trigger for trigger in self.triggers if trigger.arrays or trigger.listed]
        # A replay could not take the agenda's trees back.
        planted = [] if spec.reverse else self._itemised
        self.agenda = Agenda(
            len(self._itemised),
            tuple(dict.fromkeys(array for trigger in planted for array in trigger.arrays[:1])),
            max((trigger.listed for trigger in planted), default=0),
        )
        self.conditional = [trigger for trigger in self.triggers if trigger.condition is not None]
        self.stops = self.queued or len(self.conditional) < len(self.triggers)
        observed = tuple(model.model.observables) * any(event.log for event in model.model.events)
        self._observed = on_the_instant(list(map(model.named, observed)), model.dtype)
        self.logs = tuple(
            Log(
                str(t.event.name),
                abs(t.event.log),
                t.event.log < 0,
                f"log_{k}",
                t.last_firing,
                observed * bool(t.event.log),
            )
            for k, t in enumerate(self.triggers)
        )
        self.names = identifiers((log.name for log in self.logs), "")

    def _read(self, event: Event) -> Trigger:
        model, sensitivities = self._model, self._sensitivities
        where, convert, dtype = f"Event {event.name!r}", model.of_event(event), model.tables.dtype.name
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
        return ["parts/agenda", "parts/schedules", "parts/events"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "triggers": self.triggers,
            "conditional": self.conditional,
            "itemised": self._itemised,
            "retimed": {k: t for k, t in enumerate(self.triggers) if t.schedule and t.schedule.holdings},
            "logs": self.logs,
            "names": self.names,
            "states": len(self._model.states),
            "may_trigger": self._may_trigger,
            "first_timer": len(self._branches.slots),
        }

    def fields(self, has: Features) -> list[Field]:
        each, windows, fired = (len(self.conditional),), (len(self._itemised),), (len(self.triggers),)
        crowding = Field("run", "integer", "crowding", "firings in a row with next to no gap")
        earlier = Field("run", "integer", "fired_earlier", "and those before this window", fired, kept=False)
        return [
            Field("run", "real", "holds", "1 for each condition that is true", each),
            Field("run", "integer", "fired", "firings of each event", fired),
            *[earlier] * has.carried,
            Field("run", "real", REPEATS, "the grids of events whose periods can change", (self.repeats,)),
            Field("run", "integer", "order", "in which each event's items come due", windows),
            Field("run", "integer", "low", "its items that may be due next start here,", windows),
            Field("run", "integer", "high", "and end before this", windows),
            *[crowding] * (has.roots and has.conditions),
            Field("instant", "real", "holds", "1 for each condition that the last round left true", each),
            Field("instant", "mask", "due", "whether its event fires in the next", each),
        ]

    def routines(self) -> list[Routine]:
        branch = {"branch": count} if (count := len(self._branches.slots)) else {}
        routines = [
            Routine("conditions", "1 for each event whose condition holds.", self._conditions, branch),
            Routine("observe_all", "The observables, for the logs.", self._observed.copy),
        ]
        for k, (trigger, name) in enumerate(zip(self.triggers, self.names, strict=True)):
            routines += [
                Routine(f"assign_{k}", f"What the event {name} sets.", trigger.values.copy, {"index": None})
            ]
            routines += _timing(trigger, k, name)
            if trigger.idle is not None:
                meaning = f"1 if the event {name} would change nothing, to rounding."
                routines.append(
                    Routine(f"is_idle_{k}", meaning, partial(trigger.idle.select, 1, 0), returns="real")
                )
        return routines

    def assignments(self, has: Features) -> list[Assignment]:
        graph, states, found = self._model.graph, self._model.y, []
        changing = [*states, *(graph.input("p", index) for index in self._sensitivities.slots)]
        before = dict(zip(changing, graph.inputs("before", len(changing)), strict=True))
        slid = dict(zip(states, graph.inputs("slid", len(states)), strict=True))
        for k, (trigger, name) in enumerate(zip(self.triggers, self.names, strict=True)):
            targets = [graph.input(*place) for place in trigger.assignees[: len(trigger.event.set or ())]]
            values = dict(zip(targets, trigger.values, strict=False))
            copies = before | slid if trigger.from_copy else {}
            found.append(
                Assignment(f"firing_{k}", f"what the event {name} sets", values, moving=True, copies=copies)
            )
            if schedule := trigger.schedule:
                time = {timer(graph, len(self._branches.slots) + k): schedule.time}
                found.append(Assignment(f"timing_{k}", f"the time of the event {name}", time, exact=True))
                found.append(
                    Assignment(
                        f"regridding_{k}", f"the grids of the event {name}", schedule.regridded, exact=True
                    )
                )
        if any(trigger.from_copy for trigger in self.triggers):
            copied, slopes = ({copy: node for node, copy in each.items()} for each in (before, slid))
            found.append(Assignment("round", "the copy from before a round of events", copied))
            found.append(
                Assignment("copy_slide", "its slide, at the slope y", slopes, rates=slopes, copies=before)
            )
        return [each for each in found if each.values]

    def settings(self) -> list[Setting]:
        return [Setting("int", "leaves", "of each tree in the agenda; 0 without one")] * bool(self._itemised)

    def buffers(self) -> list[Argument]:
        return [Argument("agenda", "scalar", "scratch")] * bool(self._itemised)

    def blocks(self) -> list[Block]:
        logs = [Block(log.block, (1 + len(self._model.states), log.length)) for log in self.logs]
        logs += [
            Block(log.observed_block, (len(log.observed), log.length)) for log in self.logs if log.observed
        ]
        counted = ["fired", *["fired_in_all"] * (self._carried and any(t.last_firing for t in self.triggers))]
        return [*(Block(name, (len(self.triggers),), "counts") for name in counted), *logs]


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


def _timing(trigger: Trigger, number: int, name: str) -> list[Routine]:
    """The routines that tell when an event fires, besides the conditions."""
    schedule, at_start = trigger.schedule, trigger.at_start
    if at_start is not None:
        meaning = f"1 if the condition of the event {name} holds at this very instant."
        return [Routine(f"holds_now_{number}", meaning, lambda: at_start, returns="real")]
    if schedule is None:
        return []
    arguments: dict[str, int | None] = dict.fromkeys(("index", "opening", "horizon"))
    fires, repeats = f"When the event {name} fires.", f"The grids on which the event {name} now repeats."
    return [
        Routine(f"schedule_{number}", fires, lambda: schedule.members, arguments, "schedule_t"),
        Routine(f"grids_{number}", repeats, schedule.holdings.copy, arguments),
    ]
