"""What adaptive steps must watch for in one model. A model with none of it pays nothing."""

import numbers
from dataclasses import replace

from kerngen.graph.domains import is_root
from kerngen.graph.folds import algebraic_states, find_folds
from kerngen.graph.hazards import Pulse, find_poles, find_pulses, find_strides, has_transients
from kerngen.graph.loops import written_out
from kerngen.graph.nodes import Node, ordered, substitute
from kerngen.graph.populations import Population, find_populations
from kerngen.graph.shapes import is_polynomial
from kerngen.kernel.branches import BRANCH
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Part
from kerngen.kernel.parts.equations import Dynamics
from kerngen.kernel.parts.poles import Poles
from kerngen.kernel.parts.pulses import Pulses
from kerngen.kernel.parts.strides import Strides
from kerngen.model.expressions import name_of


class Hazards:
    def __init__(self, model: ModelGraph, dynamics: Dynamics, fixed: bool) -> None:
        self._model = model
        self.pulses: list[Pulse] = []
        self.poles: list[Node] = []
        self.folds: list[Node] = []
        self.strides: list[Node] = []
        self.populations: list[Population] = []
        self.divisors: list[int] = []  # The algebraic states that are denominators.
        # Whether a slope can be infinite, and whether an event can start something that dies away unseen.
        self.singular = self.transients = False
        # Whether a step can start where a fractional power is 0 or infinite, and so underestimate its error.
        self.onsets = False
        if fixed or not model.states:
            return
        (rhs, loops), system = written_out(dynamics.locked), dynamics.system
        self.pulses, self.poles, self.strides = find_pulses(rhs), find_poles(rhs), find_strides(rhs)
        if loops:
            heights = substitute([pulse.height for pulse in self.pulses], loops)
            self.pulses = [replace(p, height=height) for p, height in zip(self.pulses, heights, strict=True)]
            self.poles = substitute(self.poles, loops)
        self.singular = not is_polynomial(rhs)
        self.transients = has_transients(rhs)
        bases = ordered(node.args[0] for node in ordered(rhs) if node.varies and is_root(node))
        switched = any(node.op == "input" and node.detail[0] == BRANCH for node in bases)
        self.onsets = switched or dynamics.singular_instants
        if system.constraints:
            self.folds = find_folds(system, model.y)
            self.divisors = [i for i in algebraic_states(system) if model.y[i] in self.poles]
        if model.model.mass is None:
            negative = {
                model.variables[name_of(symbol)]
                for symbol, default in model.model.params.items()
                if name_of(symbol) in model.variables and isinstance(default, numbers.Real) and default < 0
            }
            count = len(model.model.rhs)
            # A slide rests on a rounding error, which a relative tolerance would try to resolve.
            self.populations = find_populations(rhs[:count], model.y[:count], negative, not dynamics.slides)

    def watches(self, degree: int) -> list[Part]:
        """The parts that may refuse a step, for a dense output of this degree."""
        differential = self._model.y[: len(self._model.model.rhs)]
        parts = [
            (Poles(self.poles, self.folds, differential), self.poles or self.folds),
            (Pulses(self._model, self.pulses, degree), self.pulses),
            (Strides(self.strides), self.strides),
        ]
        return [part for part, needed in parts if needed]
