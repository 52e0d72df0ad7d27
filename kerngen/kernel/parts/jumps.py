"""Sensitivities across instants: the tangents of an event's or a switch's own time."""

from collections.abc import Sequence

from kerngen.errors import InputError, warn
from kerngen.graph.discontinuities import find_jump
from kerngen.graph.nodes import Node
from kerngen.kernel.assignments import Assignment
from kerngen.kernel.branches import Branches
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations


class Jumps(Part):
    def __init__(self, states: Sequence[Node], directions: int, branches: Branches, conditions: int) -> None:
        self._directions, self._branches, self._conditions = directions, len(branches.slots), conditions
        self._states = {y: y for y in states}

    def assignments(self, has: Features) -> list[Assignment]:
        meaning = "a slide with the instant, at the slope y"
        return [Assignment("slide", meaning, self._states, rates=self._states)]

    def templates(self, has: Features) -> list[str]:
        return ["parts/jumps"]

    def fields(self, has: Features) -> list[Field]:
        # For reverse mode, the number of its timer goes wherever a shift does.
        count, branches = self._directions + has.adjoint, self._branches
        return [
            Field("run", "real", "shift", "tangents of the present instant's time", (count,)),
            Field("run", "real", "end_shift", "tangents of a terminal event's time", (count * has.terminal,)),
            Field("instant", "mask", "timed", "whether a change of this branch sets the time,", (branches,)),
            Field("instant", "real", "shift", "and that time's tangents", (branches, count)),
            Field(
                "instant",
                "real",
                "cause",
                "those of the jump that made a condition true",
                (self._conditions, count),
            ),
        ]


def require_differentiable(
    equations: Equations, branches: Branches, shifts: Sequence[Node], summaries: Sequence[tuple[str, Node]]
) -> None:
    """Refuse what differentiating the graph would get wrong. `shifts` are the tangents of the stops' times."""
    model, sensitivities, system = equations.model, equations.sensitivities, equations.system
    if model.model.noise and (branches.root_functions or not all(node.equals(0) for node in shifts)):
        raise InputError(
            "sensitivities cannot be combined with noise when the time of an event or switch depends on the "
            "state or on one of their parameters: a path has no derivative by that time. The same holds for "
            "the estimates of a fit."
        )
    noise = zip(model.states, equations.dynamics.noise, strict=True)
    titled = [
        # Without noise, the equations' switches are all located.
        *(zip(system.titles, system.rhs, strict=True) if model.model.noise else ()),
        *((f"The noise of {name!r}", g) for name, row in noise for g in row.values()),
        *((f"The summary {name!r}", node) for name, node in summaries),
    ]
    index, sure = find_jump(
        [node for _, node in titled], lambda n: bool(sensitivities.seed(n)), model.tables.pack()
    )
    remedy = "Write the jump as a kg.Event that sets a parameter, whose time is then differentiated too."
    if index is not None:
        raise InputError(
            f"{titled[index][0]} jumps at a place that moves, which sensitivities would miss. {remedy}"
        )
    if not sure:
        warn(f"The model has a switch that moves; if a value jumps there, sensitivities miss that. {remedy}")
