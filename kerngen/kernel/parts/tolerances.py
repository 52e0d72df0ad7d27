"""Each trajectory's absolute tolerances, which follow the scales of states that are far below 1."""

import math
from typing import Any

import sympy as sp

from kerngen.emit.routines import Routine
from kerngen.graph.evaluation import evaluate
from kerngen.graph.nodes import Node, ordered, smooth
from kerngen.graph.sizes import feeds, larger, largest_upstream
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.equations import Equations
from kerngen.kernel.spec import Spec
from kerngen.model.arguments import mass_entries

DEFAULT_RTOL = {"float64": 1e-6, "float32": 1e-4}
DEFAULT_ATOL = {"float64": 1e-9, "float32": 1e-6}


class Tolerances(Part):
    """Scales come from a trajectory's own start, so that its neighbours cannot change its steps.

    A tiny start alone is no scale: it may be a seed, or rounding in a state at rest, where a tolerance to
    match could not be met. So a state is as large as anything that feeds it.
    """

    def __init__(self, equations: Equations, spec: Spec) -> None:
        self._model, self._slopes, self._spec = equations.model, equations.dynamics.as_written, spec
        # Below this, the default atol outweighs the default rtol from the start.
        self._small = DEFAULT_ATOL[spec.dtype] / DEFAULT_RTOL[spec.dtype]

    def _default_sizes(self) -> list[float]:
        """Of the model's own start. NaN where that is not known."""
        model, given = self._model, self._model.model
        defaults = {model.variables[name]: given.params[p] for name, p in model.declared.params.items()}
        starts = [
            model.convert(given.initial.get(state, sp.nan), "An initial value") for state in given.states
        ]
        values = evaluate(
            ordered(starts), lambda node, _: math.nan if defaults.get(node) is None else defaults[node]
        )
        return [abs(values[start]) for start in starts]

    def _scales(self) -> list[Node]:
        model, graph, given = self._model, self._model.graph, self._model.model
        if not model.states:
            return [graph.one]
        # In a model of mixed scales, a large state feeds a tiny one only as fast as their equations say.
        defaults = self._default_sizes()
        mixed = any(0 < size < self._small for size in defaults)
        large = {i for i, size in enumerate(defaults) if mixed and size >= self._small}
        found = feeds(self._slopes, model.y, large)
        # Fixed steps do not depend on where the span ends.
        span = abs(graph.input("dt") if self._spec.fixed else graph.input("t1") - graph.time)
        span = graph.one if self._spec.resting else span  # Its end only stands for never.
        sizes = [
            larger(abs(y), feed.source * (span if state in given.rhs else 1))
            for y, feed, state in zip(model.y, found, given.states, strict=True)
        ]
        feeders = [feed.states for feed in found]
        for i, j in mass_entries(given.mass):
            feeders[i], feeders[j] = feeders[i] | 1 << j, feeders[j] | 1 << i
        scales = []
        for i, (name, size) in enumerate(zip(model.states, largest_upstream(sizes, feeders), strict=True)):
            declared = model.declared.scales.get(name, 1)
            tiny = smooth("lt", 0, size) & smooth("lt", size, min(self._small, declared))
            scales.append(graph.node(declared) if i in large else tiny.select(size, declared))
        return scales

    def templates(self, has: Features) -> list[str]:
        return ["parts/tolerances"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"small": self._small}

    def fields(self, has: Features) -> list[Field]:
        return [
            Field("run", "real", "atol", "each state's absolute tolerance", (self._model.size,)),
            Field("run", "integer", "review", "the count of attempts at which those are fitted again"),
        ]

    def routines(self) -> list[Routine]:
        return [
            Routine(
                "state_scales", "Each state's typical size if that is tiny, and otherwise 1.", self._scales
            )
        ]
