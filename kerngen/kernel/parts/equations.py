"""The model's equations and its initial values."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from kerngen.emit.routines import Routine
from kerngen.errors import InputError
from kerngen.graph.conservation import Laws, conservation_laws
from kerngen.graph.domains import Edges
from kerngen.graph.fluxes import pair_fluxes
from kerngen.graph.mass import arrange
from kerngen.graph.nodes import TIME, Node, substitute
from kerngen.graph.shapes import state_driver
from kerngen.kernel.assignments import Assignment, named
from kerngen.kernel.branches import Branches
from kerngen.kernel.directions import Directions
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Load, Part
from kerngen.kernel.parts.noise import read_noise, stratonovich_drift
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.propensities import Propensities
from kerngen.kernel.sliding import add_sliding, average_ties
from kerngen.kernel.spec import Spec
from kerngen.model.expressions import name_of


class Dynamics:
    """M y' = f + g dW, with each switch reading its branch from `branches`."""

    propensities: Propensities | None = None  # For a jump process, which takes the place of the equations.

    def __init__(self, model: ModelGraph, branches: Branches, spec: Spec) -> None:
        given = model.model
        titles = [
            f"The {'equation' if s in given.rhs else 'constraint'} of {name_of(s)!r}" for s in given.states
        ]
        self.as_written = list(map(model.convert, [*given.rhs.values(), *given.algebraic.values()], titles))
        noise = read_noise(given, model.convert)
        branches.algebraic = sum(map(state_driver, range(len(given.rhs), len(model.states))))
        # Before the edges and the slides, whose terms would hide the model's own shapes.
        self.locked = rhs = branches.fix(pair_fluxes(self.as_written)) or [model.graph.zero]
        self.singular_instants = False
        if not spec.fixed:
            edges = Edges(rhs, model.y, spec.dtype)
            rhs, self.singular_instants = edges.equations, edges.singular_instants
            model.amendments.append(edges.apply)
        if spec.differentiated:
            rhs = average_ties(rhs, branches)
        rhs, self.slides = add_sliding(rhs, model.y, len(given.rhs) if given.mass is None else 0, branches)
        self.mixed = rhs
        model.amendments += [slide.mix for slide in self.slides]
        self.noise = [dict(zip(row, branches.fix(list(row.values())), strict=True)) for row in noise]
        if given.noise and given.calculus == "stratonovich":
            rhs = [f + extra for f, extra in zip(rhs, stratonovich_drift(self.noise, model.y), strict=True)]
        self.system = arrange(rhs, given.mass, len(given.rhs) if model.states else 1, titles or [""])
        # For a steady state, the conservation laws. Over a period they hold only where nothing else moves a state.
        self.laws: Laws = {}
        if (spec.resting or spec.cycle) and given.mass is None:
            moved = {*model.declared.edited, *spec.cycle.accumulators} if spec.cycle else set()
            rows = (i for i, name in enumerate(model.states[: len(given.rhs)]) if name not in moved)
            self.laws = conservation_laws({i: self.as_written[i] for i in rows})
        # Those that take the place of equations, in Newton's method.
        self.replacing = self.laws if spec.resting else {}


class Equations(Part):
    """The right-hand side and the start, both with their tangents. `start` is that of `initial_values`."""

    def __init__(
        self,
        model: ModelGraph,
        dynamics: Dynamics,
        sensitivities: Sensitivities,
        directions: Directions,
        start: list[Node],
    ) -> None:
        self.directions, self._start = directions, start
        self.model, self.dynamics, self.sensitivities = model, dynamics, sensitivities
        self.system, self.width = dynamics.system, sensitivities.width
        self.rhs = sensitivities.extend(self.system.rhs)
        self.autonomous = not any(node.depends & TIME for node in self.rhs)
        self._initial = self._initial_state()

    def _initial_state(self) -> list[Node]:
        model, sensitivities, own = self.model, self.sensitivities, self.sensitivities.initial
        seeds = {
            y: [own.get(i, {}).get(d, model.graph.zero) for d in range(sensitivities.count)]
            for i, y in enumerate(model.y)
        }
        initial = sensitivities.extend(self._start, seeds=seeds)
        for i, tangents in own.items():
            for d, tangent in tangents.items():
                place = (d + 1) * model.size + i
                # The scout has the other directions' shares too.
                initial[place] = tangent if tangent.equals(1) else initial[place] + tangent
        return initial

    def assignments(self, has: Features) -> list[Assignment]:
        graph, states, directions = self.model.graph, self.model.y, self.directions
        flags = dict(zip(graph.inputs("x", len(states)), graph.inputs("given", len(states)), strict=True))
        values = dict(zip(states, substitute(self._start, flags), strict=True))
        copies = dict.fromkeys(states, graph.zero)
        for d, i in directions.states.items():
            # By its own name a state has the derivative 1, whatever form it was given in. `larger` has none.
            still = {states[i]: graph.largest([states[i]] * 2)}
            values[states[i]] = substitute([values[states[i]]], still)[0] + named(graph, d)
            copies[states[i]] = named(graph, d)
        for d, index in directions.params.items():
            if index in self.sensitivities.slots:
                # Initial formulas read it too, after its register has been assigned.
                values[graph.input("p", index)] = copies[graph.input("p", index)] = named(graph, d)
        return [Assignment("start", "the initial values", values, copies=copies)]

    def templates(self, has: Features) -> list[str]:
        return ["parts/equations"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "size": self.model.size,
            "width": self.width,
            "states": len(self.model.states),
            "params": len(self.model.params),
            "changing_tangents": len(self.sensitivities.starts),
        }

    def fields(self, has: Features) -> list[Field]:
        parameters = len(self.model.params) + len(self.sensitivities.starts)
        return [
            Field("run", "real", "y", "the last good state", (self.width,)),
            Field("run", "real", "p", "the parameters", (parameters,)),
        ]

    def routines(self) -> list[Routine]:
        start = "The state at the start: y where it is `given`, and the model's own value elsewhere."
        first = "The tangents at the start of the parameters that events set."
        return [
            Routine("rhs", "The right-hand side of the equations.", lambda: self.rhs, hot=True, apart=True),
            Routine("initial_state", start, lambda: self._initial, {"given": self.model.size}),
            Routine("first_tangents", first, self.sensitivities.starts.copy),
        ]

    def load(self, operations: Mapping[str, int]) -> Load:
        return Load(stage=operations["rhs"])


def initial_values(model: ModelGraph, given: frozenset[str], directions: Directions) -> list[Node]:
    """y[i] where x[i] says that it was given, and the model's value elsewhere. `given` names what `initial=` gives."""
    declared = model.declared
    for name in (model.states[i] for i in directions.states.values()):
        if declared.states[name] in model.model.algebraic:
            raise InputError(f"sensitivities names {name!r}, whose initial value is only a guess.")
        if name not in given and declared.others_follow(frozenset([name])):
            raise InputError(
                f"sensitivities names {name!r}, from which other initial values follow. "
                "Give its value under that name in initial."
            )
    aliased = {declared.aliases[name]: name for name in given if name in declared.aliases}
    aliases = {name: model.variables[state] for state, name in aliased.items()}
    convert = model.convert.with_variables(aliases) if aliases else model.convert
    values, defaults = [], declared.initial_given(given)
    for i, (name, state) in enumerate(declared.states.items()):
        node = convert(defaults.get(state, sp.S.Zero), f"The initial value of {name!r}")
        values.append(node if name in aliased else (model.graph.input("x", i) > 0).select(model.y[i], node))
    return values or [model.graph.zero]
