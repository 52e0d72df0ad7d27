"""The saved states and observables, at the save times or at the end, and the last good state."""

from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.rounded_time import on_the_instant
from kerngen.kernel.layout import Block
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.spec import Spec


class Saving(Part):
    def __init__(self, model: ModelGraph, sensitivities: Sensitivities, spec: Spec) -> None:
        self._states, self._spec, self._layers = len(model.states), spec, sensitivities.layers
        observed = sensitivities.extend([model.named(name) for name in spec.save], total=True)
        self._observed = on_the_instant(observed, spec.dtype)
        opens_with_states = bool(model.states) and spec.save[: self._states] == tuple(model.states)
        self._compact = spec.compact and not spec.saveat and opens_with_states

    def templates(self, has: Features) -> list[str]:
        return ["parts/saving"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "states": self._states,
            "observed": len(self._observed),
            "shared": self._compact * self._states,
        }

    def fields(self, has: Features) -> list[Field]:
        return [
            Field("run", "real", "next_save", "the next save time; NaN after the last", kept=False),
            Field("run", "integer", "saved", "save times passed", kept=False),
        ] * has.saveat

    def routines(self) -> list[Routine]:
        return [Routine("observe", "What is saved of the state y.", lambda: self._observed)]

    def blocks(self) -> list[Block]:
        return [
            Block("final", (self._states,), within="saved" if self._compact else None),
            Block("saved", (self._layers, len(self._spec.save)), timed=self._spec.saveat),
        ]
