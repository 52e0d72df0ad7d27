"""The queue in which firings wait for the end of their delay, and then for their turn."""

from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import STATE, Node
from kerngen.kernel.assignments import Assignment, timer
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.events import Events
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.parts.triggers import FIRING, Trigger

# The rows that all events share, with and without a delay over which firings can gather.
_SHARED_ROWS = {True: 256, False: 32}
_ROWS_OF_DELAYED = 4


class Queue(Part):
    """A row holds a firing's time and its tangents, the values from its trigger, its index, and its event's number.

    `branches` counts the slots of run->branch. Their timers come first, then the events', and then the queue's.
    """

    def __init__(
        self, model: ModelGraph, events: Events, sensitivities: Sensitivities, branches: int
    ) -> None:
        self._graph, self._events, self._triggers = model.graph, events, events.triggers
        self._layers, self._timer = sensitivities.layers, branches + len(events.triggers)
        self._indexed = any(trigger.arrays for trigger in self._triggers)
        captured = max((len(trigger.captured) for trigger in self._triggers), default=0)
        self.width = self._layers + captured + self._indexed + 1
        gathering = [trigger for trigger in self._triggers if _gathers(trigger)]
        self.rows = _SHARED_ROWS[bool(gathering)] + sum(
            trigger.event.queue or (_ROWS_OF_DELAYED if trigger in gathering else 1)
            for trigger in self._triggers
        )
        ranks = [trigger.priority for trigger in self._triggers if trigger.priority is not None]
        distinct = {rank.detail for rank in ranks if rank.op == "const"}
        self.draws = len(ranks) > max(len(distinct), 1)  # Whether two events can have the same priority.
        self.delays = any(trigger.event.delay is not None for trigger in self._triggers)

    @property
    def memory(self) -> int:
        """The numbers that a vendored cell keeps: the rows in use, the draws, and the rows."""
        return 2 * (self.delays or self.draws) + self.rows * self.width * self.delays

    def templates(self, has: Features) -> list[str]:
        return ["parts/queue"]

    def variables(self, has: Features) -> dict[str, Any]:
        return self._events.variables(has) | {
            "queue": self,
            "indexed": self._indexed,
            "timer": self._timer,
            "reads_states": _reads_states,
        }

    def fields(self, has: Features) -> list[Field]:
        size, fickle = self.rows * self.width, sum(not t.event.persistent for t in self._triggers)
        return [
            Field("run", "real", "queue", "the firings that wait, in the order of their triggers", (size,)),
            Field("run", "integer", "waiting", "their number"),
            Field(
                "run", "real", FIRING, "the one that is joining or leaving them", (self.width,), kept=False
            ),
            *[Field("run", "integer", "draws", "choices so far between equal priorities")] * self.draws,
            Field("sweep", "real", "queue_bar", "the cotangents of the queue", (size * has.adjoint,)),
            Field(
                "instant", "mask", "stands", "a condition held here, and no firing has touched it", (fickle,)
            ),
            *[Field("instant", "mask", "ended", "a terminal event has fired")] * has.terminal,
        ]

    def _row(self, trigger: Trigger, number: int) -> list[Node]:
        graph, start = self._graph, [*trigger.due, *trigger.captured]
        end = [*[graph.input("x", 0)] * self._indexed, graph.node(number)]
        return [*start, *[graph.zero] * (self.width - len(start) - len(end)), *end]

    def routines(self) -> list[Routine]:
        routines = []
        for k, (trigger, name) in enumerate(zip(self._triggers, self._events.names, strict=True)):
            assert trigger.delay is not None
            meanings: dict[str, tuple[str, Any]] = {
                "delay": (f"The delay of the event {name}.", trigger.delay),
                "priority": (f"The priority of the event {name}.", trigger.priority),
                "capture": (f"The row of a firing of the event {name}.", self._row(trigger, k)),
            }
            routines += [
                _routine(f"{key}_{k}", *pair) for key, pair in meanings.items() if pair[1] is not None
            ]
        return routines

    def assignments(self, has: Features) -> list[Assignment]:
        row, found = self._graph.inputs(FIRING, self.width), []
        for k, (trigger, name) in enumerate(zip(self._triggers, self._events.names, strict=True)):
            captured = trigger.captured[: len(trigger.event.set or ())]
            values = {row[0]: trigger.due[0], **dict(zip(row[self._layers :], captured, strict=False))}
            found.append(Assignment(f"capture_{k}", f"the trigger of the event {name}", values, moving=True))
        # The template moves the cotangents to the queue's and back.
        kept = dict(zip(row, row, strict=True))
        return [
            *found,
            Assignment("joining", "a firing's joining the queue", kept),
            Assignment("leaving", "a firing's leaving it", kept),
            Assignment("arrival", "the time of that firing", {timer(self._graph, self._timer): row[0]}),
        ]


def _gathers(trigger: Trigger) -> bool:
    return trigger.event.delay is not None and trigger.event.persistent


def _reads_states(trigger: Trigger) -> bool:
    return any(node.depends & STATE for node in (*trigger.due, *trigger.captured))


def _routine(name: str, meaning: str, result: Node | list[Node]) -> Routine:
    return Routine(
        name, meaning, lambda: result, {"index": None}, "real" if isinstance(result, Node) else None
    )
