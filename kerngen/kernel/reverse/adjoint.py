"""Reverse mode: the discrete adjoint of the steps as they were taken, and of all that happened between them."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.nests import nests_of
from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Node, ordered
from kerngen.kernel.assignments import ARGUMENTS, Assignment
from kerngen.kernel.families.family import Family
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.registers import Registers
from kerngen.kernel.spec import LOSS

# Inputs that a routine is given, and those that never change after the start.
_NO_CONTEXT = frozenset({"t", "y", "x", "bar", "rtol", "direction", "given", "t0"})


class Adjoint(Part):
    """Transposes the `assignments`. The family transposes its steps."""

    def __init__(self, family: Family, assignments: Sequence[Assignment], tolerances: bool) -> None:
        equations = family.equations
        self._family, self._assignments, self._graph = family, assignments, equations.model.graph
        self._constrained = bool(equations.system.constraints)
        assigned = [node for each in assignments for node in each.values]
        self.registers = registers = Registers(equations.model, equations.directions, assigned)
        self.hot = family.pullbacks(registers)
        stepping = [*registers.reads, *(node for node in ordered(equations.system.rhs) if node.op == "input")]
        self._cold = [self._routine(each) for each in assignments]

        def changes(node: Node) -> bool:
            array, index = node.detail
            if array == "p":
                return index in equations.sensitivities.changing
            return array not in _NO_CONTEXT and (tolerances or array != "atol")

        # What the routines read of run_t, which the tape must therefore keep. A step needs only the first.
        self.context = [node.detail for node in dict.fromkeys([*stepping, *registers.reads]) if changes(node)]
        self.step_context = len(set(filter(changes, stepping)))

    def _routine(self, assignment: Assignment) -> Routine:
        graph, registers = self._graph, self.registers
        cotangents = graph.inputs("x", len(assignment.values), ARGUMENTS)
        places = {node: registers.sources.get(copy) for node, copy in assignment.copies.items()}
        places |= registers.given if self._is_given(assignment) else {}
        places |= {graph.time: registers.time} if assignment.moving else {}
        rates = zip(map(assignment.rates.get, assignment.values), cotangents, strict=True)
        delay = (
            graph.total(rate.weak(c) for rate, c in rates if rate is not None) if assignment.rates else None
        )
        outputs = registers.pulled(
            list(assignment.values.values()),
            cotangents,
            places,
            delay=delay,
            sparse=True,
            kinks=not assignment.exact,
        )
        arguments: dict[str, int | None] = {"given": ARGUMENTS, "taken": len(cotangents)}
        return Routine(
            f"pull_{assignment.name}", f"The transpose of {assignment.meaning}.", outputs.copy, arguments
        )

    def _is_given(self, assignment: Assignment) -> bool:
        return assignment.sampled or (assignment.projected and self._constrained)

    def templates(self, has: Features) -> list[str]:
        return ["reverse/adjoint", *(f"reverse/{name}" for name in self._family.reverse_templates)]

    def variables(self, has: Features) -> dict[str, Any]:
        registers = self.registers
        timers = [(n.detail[1], place) for n, place in registers.places.items() if n.detail[0] == "timer"]
        entries = [
            {
                "name": each.name,
                "count": len(each.values),
                "taken": nests_of(list(enumerate(map(registers.places.get, each.values)))),  # type: ignore[arg-type]
                "is_given": self._is_given(each),
                "projected": each.projected and self._constrained,
            }
            for each in self._assignments
        ]
        return self._family.variables(has) | {
            "registers": registers,
            "entries": entries,
            "loss_place": registers.places[self._graph.input(LOSS, 0)],
            "timers": nests_of([(1 + number, place) for number, place in timers]),
            "directions": registers.pairs - registers.gradient,
            "constraint_rows": self._family.equations.system.constraints,
        }

    def fields(self, has: Features) -> list[Field]:
        size, degree = self._family.equations.model.size, self._family.degree
        dense = "those of the dense output of the step before, then of its start"
        return [
            Field("sweep", "real", "bar", "the cotangents: see kernel/registers.py", (self.registers.size,)),
            Field("sweep", "real", "dense_bar", dense, ((degree + 1) * size * has.dense_output,)),
            *[Field("sweep", "integer", "sampled", "1 where those are not all 0")] * has.dense_output,
            Field("sweep", "real", "given", "1 for each initial value that was given", (size,)),
        ]

    def routines(self) -> list[Routine]:
        return [*self.hot, *self._cold]
