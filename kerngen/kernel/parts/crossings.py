"""Judges each located crossing: whether the error alone made it, and whether a switch chatters."""

from kerngen.kernel.branches import Branches
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.notes import Cause, Note
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.diagnosis import NOTE
from kerngen.kernel.parts.events import Events


class Crossings(Part):
    def __init__(self, model: ModelGraph, branches: Branches, events: Events) -> None:
        self._model, self._branches, self._events = model, branches, events

    def _subject(self, slot: int, events_first: bool) -> str:
        names = [repr(trigger.event.name) for trigger in self._events.conditional if slot in trigger.slots]
        switch = self._branches.jumps.get(slot)
        if names and (events_first or switch is None):
            return f"the event {' or '.join(names)}"
        return "a switch" if switch is None else f"the switch on {self._model.describe(switch)}"

    def templates(self, has: Features) -> list[str]:
        return ["parts/crossings"]

    def fields(self, has: Features) -> list[Field]:
        chatter = [
            Field("run", "real", "calm", "the time since the last crossing"),
            Field("run", "integer", "flips", "switchings in a row that got nowhere"),
            Field("instant", "real", "slope", "on arrival", (self._model.size,)),
            Field("instant", "real", "speed", "of the root function that ended the step,"),
            Field("instant", "real", "tolerance", "and the least travel of it that counts"),
        ]
        doubt = [
            Field("run", "integer", "faint", "1 if the last step ended on a crossing with next to no speed"),
            Field("step", "mask", "faint", "whether its crossing has next to no speed"),
            Field("instant", "real", "left", "the branch that the step's root function was on"),
        ]
        return [NOTE, *chatter * has.switching_roots, *doubt * (not has.fixed)]

    def notes(self, has: Features) -> list[Note]:
        causes = [Cause.CHATTER] * has.switching_roots + [Cause.FAINT_CROSSING] * (not has.fixed)
        slots = self._branches.root_functions.values()
        return [
            Note(cause, self._subject(slot, cause != Cause.CHATTER)) for cause in causes for slot in slots
        ]
