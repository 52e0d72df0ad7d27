"""Events: when each is due, what it assigns, and its log."""

from functools import partial
from typing import Any

from kerngen.emit.names import identifiers
from kerngen.emit.routines import Routine
from kerngen.emit.source import Argument
from kerngen.graph.nodes import Node, substitute
from kerngen.graph.rounded_time import on_the_instant
from kerngen.kernel.agenda import Agenda
from kerngen.kernel.assignments import Assignment, timer
from kerngen.kernel.branches import BRANCH, Branches
from kerngen.kernel.layout import Block, Log, Setting
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.schedules import REPEATS
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.parts.triggers import Trigger, TriggerReader
from kerngen.kernel.spec import Spec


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
        reader = TriggerReader(model, branches, sensitivities, spec.carried)
        self.triggers = [reader.read(event) for event in model.model.events]
        self.queued, self.repeats, self.shifts = reader.queued, reader.repeats, reader.shifts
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
