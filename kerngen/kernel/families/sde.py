"""Fixed-step schemes for Ito equations. A method's `family` names its scheme: em, sie, sri or sra."""

from collections.abc import Sequence
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.errors import InputError
from kerngen.graph.nodes import states_in
from kerngen.kernel.families.family import Family
from kerngen.kernel.families.method import Method
from kerngen.kernel.families.sde_step import SdeStep
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.parts.noise import Noise, Rows
from kerngen.kernel.registers import Registers


class Sde(Family):
    methods = ("em", "siea", "sriw1", "sra1")
    stochastic, reverse_templates = True, ("sde",)

    def __init__(self, method: Method, equations: Equations, fixed: bool) -> None:
        super().__init__(method, equations, fixed)
        self._rows, self.stages = equations.dynamics.noise, getattr(method, "stages", 3)
        _require_suited(method.name, method.family, self._rows, equations.model.states)
        self._noise = Noise(
            equations.model.graph, self._rows, equations.sensitivities, method.family in ("sri", "sra")
        )

    def needs(self) -> list[Part]:
        return [self._noise]

    def taped(self, has: Features) -> int:
        return self._noise.increments

    def pullbacks(self, registers: Registers) -> list[Routine]:
        graph, size, increments = (
            self.equations.model.graph,
            self.equations.model.size,
            self._noise.increments,
        )
        *dw, h = graph.inputs("x", increments + 1, size)
        ends = getattr(SdeStep(self.equations, h, dw, self._noise.processes), self.method.family)(self.method)
        outputs = registers.pulled(ends, graph.inputs("x", size), registers.given)
        meaning = "The transposed derivative of a step of length h with the increments dw, times `cotangent`."
        return [
            Routine(
                "pull_scheme",
                meaning,
                outputs.copy,
                {"cotangent": size, "dw": increments, "h": None},
                hot=True,
            )
        ]

    def templates(self, has: Features) -> list[str]:
        return [*super().templates(has), "families/sde"]

    def variables(self, has: Features) -> dict[str, Any]:
        process_of = [next(iter(row), 0) for row in self._rows]
        return super().variables(has) | {"process_of": process_of, "increments": self._noise.increments}

    def fields(self, has: Features) -> list[Field]:
        return [
            *super().fields(has),
            Field("step", "real", "root", "the square root of its length"),
            Field("step", "real", "dw", "its increments", (self._noise.increments * has.adjoint,)),
        ]


def _require_suited(method: str, family: str, rows: Rows, names: Sequence[str]) -> None:
    """Refuse a method that would silently lose its order on this noise."""
    reads = [states_in(row.values()) for row in rows]
    additive = not any(reads)
    for name, row in zip(names, rows, strict=False):
        if family != "em" and any(g.uses("past") for g in row.values()):
            raise InputError(
                f"{method} would lose its order, since the noise of {name!r} has a delay. Use em."
            )
    faults = [
        f"{names[i]!r} is driven by several Wiener processes" for i, row in enumerate(rows) if len(row) > 1
    ] + [
        f"the noise of {names[i]!r} depends on {names[k]!r}, which another process drives"
        for i, row in enumerate(rows)
        for k in reads[i]
        if not set(rows[k]) <= set(row)
    ]
    if family == "sra" and not additive:
        i = next(i for i, read in enumerate(reads) if read)
        raise InputError(
            f"{method} needs additive noise, but that of {names[i]!r} depends on {names[reads[i][0]]!r}. "
            f"Use {'em' if faults else 'sriw1 or em'}."
        )
    if family in ("sri", "sie") and faults:
        raise InputError(
            f"{method} needs scalar or diagonal noise, but {faults[0]}. Use {'sra1 or em' if additive else 'em'}."
        )
