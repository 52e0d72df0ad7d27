"""The model's equations and its initial values."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from kerngen.emit.routines import Routine
from kerngen.errors import InputError
from kerngen.graph.domains import Edges
from kerngen.graph.fluxes import pair_fluxes
from kerngen.graph.mass import arrange
from kerngen.graph.nodes import TIME, Node
from kerngen.graph.shapes import state_driver
from kerngen.kernel.branches import Branches
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Load, Part
from kerngen.kernel.parts.noise import read_noise, stratonovich_drift
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.sliding import add_sliding, average_ties
from kerngen.kernel.spec import Spec
from kerngen.model.expressions import name_of


class Dynamics:
    """M y' = f + g dW, with each switch reading its branch from `branches`."""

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
        if spec.sensitivities:
            rhs = average_ties(rhs, branches)
        rhs, self.slides = add_sliding(rhs, model.y, len(given.rhs) if given.mass is None else 0, branches)
        model.amendments += [slide.mix for slide in self.slides]
        self.noise = [dict(zip(row, branches.fix(list(row.values())), strict=True)) for row in noise]
        if given.noise and given.calculus == "stratonovich":
            rhs = [f + extra for f, extra in zip(rhs, stratonovich_drift(self.noise, model.y), strict=True)]
        self.system = arrange(rhs, given.mass, len(given.rhs) if model.states else 1, titles or [""])


class Equations(Part):
    """The right-hand side and the start, both with their tangents. `given` names what `initial=` gives."""

    def __init__(
        self, model: ModelGraph, dynamics: Dynamics, sensitivities: Sensitivities, given: frozenset[str]
    ) -> None:
        self.model, self.dynamics, self.sensitivities = model, dynamics, sensitivities
        self.system, self.width = dynamics.system, sensitivities.width
        self.rhs = sensitivities.extend(self.system.rhs)
        self.autonomous = not any(node.depends & TIME for node in self.rhs)
        self._initial = self._initial_state(given)

    def _initial_state(self, given: frozenset[str]) -> list[Node]:
        """y[i] where x[i] says that it was given, and the model's value elsewhere."""
        model, sensitivities, declared = self.model, self.sensitivities, self.model.declared
        graph, convert = model.graph, model.convert
        aliased = {declared.aliases[name]: name for name in given if name in declared.aliases}
        for state, name in aliased.items():
            convert = convert.with_variable(name, model.variables[state])
        values, defaults = [], declared.initial_given(given)
        for i, (name, state) in enumerate(declared.states.items()):
            node = convert(defaults.get(state, sp.S.Zero), f"The initial value of {name!r}")
            values.append(node if name in aliased else (graph.input("x", i) > 0).select(model.y[i], node))
        seeds = {
            y: [graph.node(sensitivities.states.get(d) == i) for d in range(sensitivities.count)]
            for i, y in enumerate(model.y)
        }
        initial = sensitivities.extend(values or [graph.zero], seeds=seeds)
        for d, i in sensitivities.states.items():
            name = model.states[i]
            if declared.states[name] in model.model.algebraic:
                raise InputError(f"sensitivities names {name!r}, whose initial value is only a guess.")
            if name not in given and declared.others_follow(frozenset([name])):
                raise InputError(
                    f"sensitivities names {name!r}, from which other initial values follow. "
                    "Give its value under that name in initial."
                )
            initial[(d + 1) * model.size + i] = graph.one
        return initial

    def templates(self, has: Features) -> list[str]:
        return ["parts/equations"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {
            "size": self.model.size,
            "width": self.width,
            "states": len(self.model.states),
            "params": len(self.model.params),
            "tangent_starts": self.sensitivities.starts,
        }

    def fields(self, has: Features) -> list[Field]:
        parameters = len(self.model.params) + len(self.sensitivities.starts)
        return [
            Field("run", "real", "y", "the last good state", (self.width,)),
            Field("run", "real", "p", "the parameters", (parameters,)),
        ]

    def routines(self) -> list[Routine]:
        start = "The state at the start: y where it is `given`, and the model's own value elsewhere."
        return [
            Routine("rhs", "The right-hand side of the equations.", lambda: self.rhs, hot=True),
            Routine("initial_state", start, lambda: self._initial, {"given": self.model.size}),
        ]

    def load(self, operations: Mapping[str, int]) -> Load:
        return Load(stage=operations["rhs"])
