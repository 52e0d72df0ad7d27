"""Finds the likely cause of a failure, and the state that it lies in."""

from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.notes import Cause, Note
from kerngen.kernel.part import Features, Field, Part

# Any part that can doubt a result asks for it.
NOTE = Field("run", "integer", "note", "the first reason to doubt its result, or 0", kept=False)


class Diagnosis(Part):
    def __init__(self, model: ModelGraph) -> None:
        self._names = [repr(name) for name in model.states] or ["the time"]

    def templates(self, has: Features) -> list[str]:
        return ["parts/diagnosis"]

    def notes(self, has: Features) -> list[Note]:
        of_states = (Cause.UNDEFINED, Cause.OVERFLOW, Cause.BLOW_UP, Cause.TOO_FAST, Cause.STALLED)
        return [
            *map(Note, (Cause.BAD_INPUT, Cause.UNSTABLE, Cause.STIFFNESS)),
            *(Note(cause, name) for cause in of_states for name in self._names),
        ]
