"""A periodic steady state: the start to which one period leads back."""

from collections.abc import Iterator
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.errors import ModelError
from kerngen.graph.nodes import STATE, TIME, Node, ordered
from kerngen.kernel.directions import Directions
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.spec import Cycle
from kerngen.model.expressions import name_of

_MOST_UNKNOWNS = 200


class Monodromy(Sensitivities):
    """After the user's directions, one for each unknown of the start: the states, and the `held` parameters.

    Events set those from the states. Other parameters that events set, such as an infusion's rate, simply repeat.
    """

    def __init__(self, model: ModelGraph, directions: Directions, cycle: Cycle) -> None:
        self.model, self.cycle = model, cycle
        self.held = [node for node in _held(model) if model.params[node.detail[1]] not in cycle.accumulators]
        self.unknowns = [*model.y, *self.held]
        if len(self.unknowns) > _MOST_UNKNOWNS:
            raise ModelError(
                f"A periodic steady state takes the derivatives of all states by all states, so the limit is "
                f"{_MOST_UNKNOWNS}, and this model has {len(self.unknowns):,}. Use solve over many periods."
            )
        super().__init__(model, directions, switches=True)

    def _count(self, directions: Directions) -> int:
        return directions.count + len(self.unknowns)

    @property
    def units(self) -> list[Node]:
        return [*self.directions.inputs, *self.unknowns]


def _assigned(model: ModelGraph) -> Iterator[tuple[Node, Node, bool]]:
    """Each parameter that an event sets, its new value, and whether that event has a condition."""
    for event in model.model.events:
        where, convert = f"Event {event.name!r}", model.of_event(event)
        for key, value in (event.set or {}).items():
            if name_of(key) in model.params:
                yield model.variables[name_of(key)], convert(value, where), event.when is not None


def _held(model: ModelGraph) -> list[Node]:
    assigned, held = list(_assigned(model)), dict[Node, None]()
    while True:
        more = [
            target
            for target, value, moves in assigned
            if target not in held
            and (value.depends & (STATE | TIME * moves) or not held.keys().isdisjoint(ordered([value])))
        ]
        if not more:
            return list(held)
        held |= dict.fromkeys(more)


class Cycles(Part):
    def __init__(self, tangents: Monodromy) -> None:
        self._tangents, self._model, self._cycle = tangents, tangents.model, tangents.cycle
        held = [node.detail[1] for node in tangents.held]
        # What one period hands to the next: the states, then these parameters.
        self._edited = [*held, *(index for index in tangents.slots if index not in held)]
        self._layers, self._unknowns = 1 + tangents.directions.count, len(tangents.unknowns)
        self._handed = self._model.size + len(self._edited)
        self._period = tangents.first(self._layers - 1).of(
            self._model.option(self._cycle.period, "period", True)
        )

    def templates(self, has: Features) -> list[str]:
        return ["parts/cycles", "parts/extrapolation"]

    def variables(self, has: Features) -> dict[str, Any]:
        model, cycle = self._model, self._cycle
        names = [*(model.states or [""]), *(model.params[index] for index in self._edited)]
        return {
            "layers": self._layers,
            "unknowns": self._unknowns,
            "handed": self._handed,
            "edited": [(index, self._tangents.slots[index][0]) for index in self._edited],
            "accumulators": [names.index(name) for name in cycle.accumulators],
            "parameters": len(model.params) + len(self._tangents.starts),
            "counter": model.params.index(cycle.counter),
            "complete": model.params.index(cycle.complete),
            "stretches": not all(tangent.equals(0) for tangent in self._period),
            "own": self._lasting(),
        }

    def fields(self, has: Features) -> list[Field]:
        repeating = ((self._handed - self._unknowns) * self._layers,)
        meaning = "the greatest size in this period of each parameter that simply repeats"
        resumed = [Field("run", "integer", "resumed", "1 if this period follows on another")]
        swing = Field("run", "real", "swing", meaning, repeating)
        return [*self._lasting(), swing, *resumed * (has.roots or has.conditions)]

    def _lasting(self) -> list[Field]:
        """Those that outlast a period."""
        whole = (self._handed * self._layers,)
        numbers = [
            ("opening", "what this period started from", whole),
            ("fallback", "where the last period ended, in case the leap from it was too long", whole),
            ("expected", "how far this period should move the unknowns", (self._unknowns,)),
            ("leap", "how far the last leap went, in tolerances", ()),
            ("leapt", "the periods that it stood for; 0 if nothing is expected", ()),
            ("reach", "those that the next may stand for", ()),
            ("elapsed", "those that all leaps stood for which found no end to the motion", ()),
        ]
        return [Field("run", "real", *number) for number in numbers]

    def routines(self) -> list[Routine]:
        return [Routine("period_tangents", "The period's derivatives.", self._period.copy)]
