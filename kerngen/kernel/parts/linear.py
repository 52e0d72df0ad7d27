"""The Jacobian and its sparse LU factors, for implicit methods."""

from collections.abc import Mapping
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.derive import along, finite_or_zero, tangents
from kerngen.graph.forecast import require_room
from kerngen.graph.lu import SparseLU
from kerngen.graph.nodes import Node, magnitude, smooth
from kerngen.kernel.part import Features, Load, Part
from kerngen.kernel.parts.equations import Equations


class Linear(Part):
    """Solves (shift M - J) x = b. Tangents reuse the states' factors.

    Toward a plain steady state, a negative weight puts each conservation law in the place of its pivot's row.
    """

    def __init__(self, equations: Equations) -> None:
        self._equations, self._model, self._system = equations, equations.model, equations.system
        self._graph = graph = equations.model.graph
        self._size = equations.model.size
        seed = {y: {j: graph.one} for j, y in enumerate(self._model.y)}.get
        require_room(self._system.rhs, seed)
        found = tangents(self._system.rhs, seed)
        jacobian = [{j: finite_or_zero(entry) for j, entry in row.items()} for row in found]
        rows = list(zip(jacobian, self._system.mass, strict=True))
        # The entries on the Jacobian's diagonal that can change within a step, in differential rows.
        self.diagonal = {
            i: row[i] for i, (row, mass) in enumerate(rows) if mass and i in row and row[i].varies
        }
        # And the sizes of those that tie constraints to algebraic states.
        constraints = self._system.constraints
        entries = (entry for i in constraints for j, entry in jacobian[i].items() if not self._system.mass[j])
        self.ties = [abs(entry) for entry in dict.fromkeys(entries) if entry.varies]
        self._laws = equations.dynamics.replacing
        pattern = [{*row, *mass, *self._laws.get(i, ())} for i, (row, mass) in enumerate(rows)]
        # Eliminated early, a law would give a tiny pivot state as the difference of large ones.
        self._lu = SparseLU(pattern, self._system.constraints, late=self._laws)
        self.entries = self._lu.entries
        shift, weight = graph.inputs("x", 2)
        self._matrix = {
            self._lu.place(i, j): shift * mass.get(j, 0) - row.get(j, graph.zero) * self._weight(i, weight)
            for i, (row, mass) in enumerate(rows)
            for j in sorted(pattern[i])
        }
        for i, others in self._laws.items():
            for j in pattern[i]:
                place, law = self._lu.place(i, j), shift * float(others.get(j, i == j))
                self._matrix[place] = smooth("lt", weight, 0).select(law, self._matrix[place])

    def _weight(self, row: int, weight: Node) -> Node:
        """`weight` in a differential row of a DAE. With 0, the matrix gives slopes and solves constraints."""
        if row % self._size in self._laws:
            return smooth("lt", weight, 0).select(0, weight)
        if self._system.explicit or not self._system.mass[row % self._size]:
            return self._graph.one
        return magnitude(weight) if self._laws else weight

    def _time_slope(self) -> list[Node]:
        return [finite_or_zero(n) for n in along(self._equations.rhs, {self._graph.time: self._graph.one})]

    def _coupling(self) -> list[Node]:
        *motion, weight = self._graph.inputs("x", self._size + 1)
        moved = along(
            self._equations.rhs[self._size :], dict(zip(self._model.y, motion, strict=True)), kinks=False
        )
        return [
            finite_or_zero(node, second=True) * self._weight(row, weight) for row, node in enumerate(moved)
        ]

    def _mass_product(self) -> list[Node]:
        return [
            self._graph.total(self._graph.input("x", start + j) * entry for j, entry in mass.items())
            for start in range(0, self._equations.width, self._size)
            for mass in self._system.mass
        ]

    def _transposed_mass_product(self) -> list[Node]:
        sums = [self._graph.zero] * self._size
        for i, mass in enumerate(self._system.mass):
            for j, entry in mass.items():
                sums[j] += self._graph.input("x", i) * entry
        return sums

    def steps_per_factorisation(self) -> float:
        """About how many steps of a multistep method take as long as the factors do."""
        solves = 2 * self.entries * self._equations.sensitivities.layers
        return (self._lu.updates + 4 * self.entries) / (solves + 60 * self._equations.width)

    def templates(self, has: Features) -> list[str]:
        return ["parts/linear", *["reverse/linear"] * has.adjoint]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"lu": self._lu, "filled": self._matrix.keys(), "has_mass": not self._system.explicit}

    def routines(self) -> list[Routine]:
        matrix = "The nonzero entries of shift M - J, with J's differential rows times `weight`."
        diagonal = "The entries on J's diagonal that can change within a step."
        coupling = "The Jacobian's block from states to tangents, times `motion`."
        return [
            Routine(
                "iteration_matrix",
                matrix,
                lambda: self._matrix,
                {"shift": None, "weight": None},
                hot=True,
                apart=True,
            ),
            Routine("time_slope", "The right-hand side's derivative by time.", self._time_slope, hot=True),
            Routine("jacobian_diagonal", diagonal, lambda: list(self.diagonal.values()), hot=True),
            Routine("constraint_ties", "The sizes of the constraints' changing derivatives.", self.ties.copy),
            Routine("coupling", coupling, self._coupling, {"motion": self._size, "weight": None}),
            Routine("mass_product", "M x.", self._mass_product, {"x": self._equations.width}),
            Routine("transposed_mass_product", "x M.", self._transposed_mass_product, {"x": self._size}),
        ]

    def load(self, operations: Mapping[str, int]) -> Load:
        entries, layers = self.entries, self._equations.sensitivities.layers
        # Slopes and constraints take factors of their own.
        private = entries * (1 if self._system.explicit and not self._lu.unrolled else 3)
        return Load(entries * layers, operations["iteration_matrix"] + self._lu.updates, entries, private)
