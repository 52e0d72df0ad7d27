"""Everything that a kernel computes about one model, as lists of graph nodes.

The inputs of these nodes are the time t, the state y (with its tangents), an extra array x whose meaning each
list states, and the trajectory's own p, side, shift, level, tally, t0 and direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp

from kerngen.errors import InputError, ModelError, warn
from kerngen.graph.convert import Converter
from kerngen.graph.derive import along, finite_or_zero, reach, rounding_scale, tangents
from kerngen.graph.discontinuities import find_jump
from kerngen.graph.fluxes import pair_fluxes
from kerngen.graph.lu import SparseLU
from kerngen.graph.mass import arrange
from kerngen.graph.nodes import CONDITIONS, Graph, Node, ordered, substitute
from kerngen.graph.tables import TableData
from kerngen.kernel.parts.events import Trigger, read_event
from kerngen.kernel.parts.noise import read_noise, stratonovich_drift
from kerngen.kernel.parts.sensitivities import Directions
from kerngen.kernel.parts.summaries import Summaries
from kerngen.kernel.parts.switches import Switches, earliest
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.summary import Summary

MAX_OPERATIONS = 100_000
MAX_IMPLICIT_STATES = 500
_OPERATION_COSTS = dict.fromkeys(
    [*CONDITIONS, "add", "sub", "mul", "div", "neg", "fma", "abs", "sqrt", "select", "plus_zero"], 1
)
_OPERATION_COSTS |= dict.fromkeys(["floor", "entry", "element"], 4)


@dataclass(frozen=True)
class Spec:
    """The options that shape a kernel. All others are its arguments."""

    method: str
    dtype: str
    fixed: bool
    saveat: bool
    save: tuple[str, ...]
    summaries: tuple[tuple[str, Summary], ...] = ()
    sensitivities: tuple[str, ...] = ()
    # The names in initial=, where the model works out other initial values from them.
    given: frozenset[str] = frozenset()
    # Whether the states' end values may be written once, as both the saved and the final ones.
    compact: bool = True


class Program:
    """A model's graphs for one Spec."""

    def __init__(self, model: Model, spec: Spec) -> None:
        self.model, self.spec = model, spec
        self.graph = graph = Graph()
        declared = inventory(model)
        self.states, self.params, self.arrays = (
            list(declared.states),
            list(declared.params),
            list(declared.arrays),
        )
        # A model of observables alone gets one idle state, since C has no empty arrays.
        self.size = max(len(self.states), 1)
        self.y = graph.inputs("y", self.size)
        variables = dict(zip(self.states, self.y, strict=False)) | {model.time.name: graph.time}
        variables |= zip(self.params, graph.inputs("p", len(self.params)), strict=True)
        self._variables = variables
        self.tables = TableData(declared.tables, spec.dtype)
        self._convert = convert = Converter(graph, variables, spec.dtype, self.arrays, self.tables)

        titles = [
            f"The {'equation' if s in model.rhs else 'constraint'} of {name_of(s)!r}" for s in model.states
        ]
        expressions = [*model.rhs.values(), *model.algebraic.values()]
        self.as_written = list(map(convert, expressions, titles))
        noise = read_noise(model, convert)
        if len(ordered([*self.as_written, *(g for row in noise for g in row.values())])) > MAX_OPERATIONS:
            raise ModelError(f"The model takes more than {MAX_OPERATIONS:,} operations, the limit.")
        self.switches = Switches(graph, watch_time=not model.noise)
        rhs = self.switches.lock(pair_fluxes(self.as_written)) or [graph.zero]
        self.noise = [dict(zip(row, self.switches.lock(list(row.values())), strict=True)) for row in noise]
        self.processes = 1 + max((j for row in noise for j in row), default=0) if model.noise else 0
        if model.noise and model.calculus == "stratonovich":
            rhs = [f + extra for f, extra in zip(rhs, stratonovich_drift(self.noise, self.y), strict=True)]
        self.equations = arrange(rhs, model.mass, len(model.rhs) if self.states else 1, titles or [""])

        assigned = {name_of(key) for event in model.events for key in event.set or ()}
        self.directions = directions = Directions(
            graph,
            spec.sensitivities,
            self.states,
            self.params,
            self.arrays,
            [name for name in self.params if name in assigned],
            moving_time=bool(model.events or self.switches.slots),
        )
        self.width = self.size * (1 + directions.count)
        self.triggers = [
            read_event(event, declared, variables, convert, self.switches, directions, graph)
            for event in model.events
        ]
        self.summaries = Summaries(graph, spec.summaries, self._convert_option, directions)
        self.rhs = directions.extend(self.equations.rhs)
        self.observed = directions.extend([self._named(name) for name in spec.save], total=True)
        self.initial = self._initial()
        if directions.count:
            self._require_differentiable()

    def _named(self, name: str) -> Node:
        if name in self.model.observables:
            return self._convert(self.model.observables[name], f"The observable {name!r}")
        return self._variables[name]

    def _convert_option(self, expression: Any, where: str, constant: bool) -> Node:
        """An expression given to solve(), which may be text and may name observables."""
        expression, tables = inventory(self.model).formula(expression, where, constant)
        self.tables.include(tables)
        return self._convert(expression, where).as_number()

    def _initial(self) -> list[Node]:
        """The state at the start: y[i] where x[i] says that it was given, and the model's value elsewhere."""
        model, given, convert = self.model, self.spec.given, self._convert
        aliased = {inventory(model).aliases[name]: name for name in given if name in inventory(model).aliases}
        for state, name in aliased.items():
            convert = convert.with_variable(name, self._variables[state])
        values, defaults = [], inventory(model).initial_given(given)
        for i, state in enumerate(model.states):
            node = convert(defaults.get(state, sp.S.Zero), f"The initial value of {name_of(state)!r}")
            is_given = self.graph.input("x", i) > 0
            values.append(node if self.states[i] in aliased else is_given.select(self.y[i], node))
        seeds = {
            y: [self.graph.node(self.directions.states.get(d) == i) for d in range(self.directions.count)]
            for i, y in enumerate(self.y)
        }
        initial = self.directions.extend(values or [self.graph.zero], seeds=seeds)
        for d, i in self.directions.states.items():
            if self.model.states[i] in self.model.algebraic:
                raise InputError(
                    f"sensitivities names {self.states[i]!r}, whose initial value is only a guess."
                )
            if self.states[i] not in given and inventory(model).others_follow(frozenset([self.states[i]])):
                raise InputError(
                    f"sensitivities names {self.states[i]!r}, from which other initial values follow. "
                    "Give its value under that name in initial."
                )
            initial[(d + 1) * self.size + i] = self.graph.one
        return initial

    def _require_differentiable(self) -> None:
        """Refuse what differentiating the graph would get wrong."""
        shifts = [node for trigger in self.triggers for node in trigger.schedule[3:]] + self.relock[
            self._relock_shifts :
        ]
        if self.processes and (self.switches.watches or not all(node.equals(0) for node in shifts)):
            raise InputError(
                "sensitivities cannot be combined with noise when the time of an event or switch depends on the "
                "state or on one of their parameters: a path has no derivative by that time."
            )
        noise = [
            (f"The noise of {n!r}", g)
            for n, row in zip(self.states, self.noise, strict=True)
            for g in row.values()
        ]
        titled = [*zip(self.equations.titles, self.equations.rhs, strict=True), *noise]
        titled += zip(
            (f"The summary {name!r}" for name in self.summaries.names),
            self.summaries.expressions,
            strict=True,
        )
        index, sure = find_jump(
            [node for _, node in titled], lambda n: bool(self.directions.seed(n)), self.tables.pack()
        )
        remedy = "Write the jump as a kg.Event that sets a parameter, whose time is then differentiated too."
        if index is not None:
            raise InputError(
                f"{titled[index][0]} jumps at a place that moves, which sensitivities would miss. {remedy}"
            )
        if not sure:
            warn(
                f"The model has a switch that moves; if a value jumps there, sensitivities miss that. {remedy}"
            )

    @cached_property
    def required_lengths(self) -> dict[int, int]:
        """For each indexed parameter that is read at a constant index, its least length."""
        lengths = {array: 1 + max(elements.values()) for array, elements in self.directions.elements.items()}
        for node in self.graph.nodes():
            if node.op == "element" and node.args[0].op == "const":
                lengths[node.detail] = max(lengths.get(node.detail, 0), int(node.args[0].detail) + 1)
        return lengths

    # Noise

    @cached_property
    def noise_term(self) -> list[Node]:
        """g(t, y) x, for one number x[j] for each Wiener process."""
        terms = [self.graph.total(g * self.graph.input("x", j) for j, g in row.items()) for row in self.noise]
        return self.directions.extend(terms)

    # Implicit methods

    @cached_property
    def _jacobian(self) -> list[Any]:
        if self.size > MAX_IMPLICIT_STATES:
            raise ModelError(
                f"The model has {self.size} states; stiff methods take at most {MAX_IMPLICIT_STATES}."
            )
        rows = tangents(self.equations.rhs, {y: {j: self.graph.one} for j, y in enumerate(self.y)}.get)
        return [{j: finite_or_zero(entry) for j, entry in row.items()} for row in rows]

    @cached_property
    def diagonal(self) -> dict[int, Node]:
        """The entries on the Jacobian's diagonal that can change within a step, in differential rows."""
        rows = enumerate(zip(self._jacobian, self.equations.mass, strict=True))
        return {i: row[i] for i, (row, mass) in rows if mass and i in row and row[i].varies}

    @cached_property
    def lu(self) -> SparseLU:
        pattern = [[*row, *mass] for row, mass in zip(self._jacobian, self.equations.mass, strict=True)]
        return SparseLU(pattern, self.equations.constraints)

    def _weight(self, row: int, x: Node) -> Node:
        """x in a differential row of a DAE. Setting it to 0 leaves the matrix that gives slopes and constraints."""
        return self.graph.one if self.equations.explicit or not self.equations.mass[row % self.size] else x

    @cached_property
    def iteration_matrix(self) -> dict[int, Node]:
        """The nonzero entries of x[0] M - x[1] J, by their places in the factors."""
        shift, weight = self.graph.inputs("x", 2)
        entries = {}
        for i, (row, mass) in enumerate(zip(self._jacobian, self.equations.mass, strict=True)):
            for j in sorted({*row, *mass}):
                slope = row.get(j, self.graph.zero) * self._weight(i, weight)
                entries[self.lu.places[i, j]] = shift * mass.get(j, 0) - slope
        return entries

    @cached_property
    def time_slope(self) -> list[Node]:
        return [finite_or_zero(node) for node in along(self.rhs, {self.graph.time: self.graph.one})]

    @cached_property
    def coupling(self) -> list[Node]:
        """The Jacobian's block from states to tangents, times x; x[size] is the weight of differential rows."""
        *motion, weight = self.graph.inputs("x", self.size + 1)
        moved = along(self.rhs[self.size :], dict(zip(self.y, motion, strict=True)))
        return [finite_or_zero(node) * self._weight(row, weight) for row, node in enumerate(moved)]

    @cached_property
    def mass_product(self) -> list[Node]:
        """M x."""
        return [
            self.graph.total(self.graph.input("x", start + j) * entry for j, entry in mass.items())
            for start in range(0, self.width, self.size)
            for mass in self.equations.mass
        ]

    # Events and switches

    @cached_property
    def probes(self) -> list[list[Node]]:
        """For each watch, then each peak: its value, its rate for y' = x, its rounding scale, its tangents."""
        peaks = [self.summaries.tracks[track].value * sign for track, sign in self.summaries.peaks]
        motion = dict(zip(self.y, self.graph.inputs("x", self.size), strict=True)) | {
            self.graph.time: self.graph.one
        }
        return [
            [value, *along([value], motion), *rounding_scale([value]), *self.directions.of(value)]
            for value in [*self.switches.watches, *peaks]
        ]

    @cached_property
    def clearance(self) -> list[Node]:
        """Each watch's value, then how far each can move while y[i] moves by x[i] and t by x[size]."""
        radii = dict(zip([*self.y, self.graph.time], self.graph.inputs("x", self.size + 1), strict=True))
        return [*self.switches.watches, *reach(list(self.switches.watches), radii)]

    @cached_property
    def conditions(self) -> list[Node]:
        """Whether each state event's condition holds, for the sides in x."""
        count = len(self.switches.slots)
        sides = dict(zip(self.graph.inputs("side", count), self.graph.inputs("x", count), strict=True))
        return substitute([t.condition.select(1, 0) for t in self.triggers if t.condition is not None], sides)

    def may_trigger(self, cause: Trigger, effect: Trigger) -> bool:
        """Whether what one event assigns can change another's condition."""
        assert effect.condition is not None
        read = self.switches.inputs(effect.condition)
        through_constraints = self.equations.constraints and any(array == "y" for array, _ in read)
        return bool(cause.targets and (through_constraints or read & set(cause.targets)))

    @property
    def _relock_shifts(self) -> int:
        return 1 + 2 * len(self.switches.locks)

    @cached_property
    def relock(self) -> list[Node]:
        """Past the distance x[0]: the next stop, the locks' values, their switching times, those times' tangents."""
        readings = self.switches.read(self.graph.input("x", 0))
        stop = earliest(self.graph, [reading.stop for reading in readings])
        return [stop, *(r.value for r in readings), *self.directions.extend([r.time for r in readings])]

    def operations(self, roots: Sequence[Node]) -> int:
        """About how many instructions they take."""
        return sum(_OPERATION_COSTS.get(node.op, 20) for node in ordered(roots) if node.args)
