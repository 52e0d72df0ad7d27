"""The loss: formulas of the states and of data, summed over the saved times."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from kerngen.emit.routines import Members, Routine
from kerngen.graph.nodes import Node, ordered, smooth, substitute
from kerngen.graph.rounded_time import on_the_instant
from kerngen.kernel.assignments import Assignment
from kerngen.kernel.layout import Block
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.spec import CURVATURE, LOSS, Spec
from kerngen.model.inventory import inventory
from kerngen.model.model import Model

_WHERE = "The loss"


def weighed_in_time(model: Model, names: Iterable[str]) -> list[str]:
    """The states and observables among a weighted loss's `names`, saved or not. The rest are results of the end."""
    states = inventory(model).states
    return [name for name in names if name != "t_end" and (name in states or name in model.observables)]


class LossFormulas:
    """A Spec's loss as graphs, in which x[0] numbers the saved time. Each term goes with whether it counts."""

    def __init__(self, model: ModelGraph, spec: Spec) -> None:
        assert spec.loss is not None
        self._model, self._first = model, len(model.arrays) + spec.saveat
        self._item, self._data = model.graph.input("x", 0), {name: k for k, name in enumerate(spec.loss.data)}
        self.previous = model.graph.inputs("previous", len(spec.loss.remembered))
        self.curved = spec.loss.curved and not spec.reverse  # Whether the kernel sums a Gauss-Newton matrix.
        self.squares: list[tuple[Node, Node, Node]] = []  # Whether each counts, its weight and its root.
        if spec.loss.weighted:
            self.remembered: list[Node] = []
            timed = weighed_in_time(model.model, spec.loss.data)
            self.terms = self.weighted({name: model.named(name) for name in timed})
            return
        known = dict(zip(spec.loss.symbols, map(self._datum, spec.loss.data), strict=True))
        read = model.reader(known | dict(zip(dict(spec.loss.remembered), self.previous, strict=True)))
        self.remembered = [read(formula, _WHERE, False) for _, formula in spec.loss.remembered]
        terms = [read(term, _WHERE, False) for term in spec.loss.terms]
        self.terms = [(self._all_known(term), term) for term in terms]
        if self.curved:
            self.squares = [
                (counts, read(square.weight, _WHERE, False), read(square.root, _WHERE, False))
                for own, (counts, _) in zip(spec.loss.squares(model.model.time.name), self.terms, strict=True)
                for square in own.found
            ]

    def _datum(self, name: str) -> Node:
        """The data's lists follow those of the indexed parameters and the save times."""
        return self._model.graph.make("element", self._item, detail=self._first + self._data[name])

    def weighted(self, outputs: Mapping[str, Node]) -> list[tuple[Node, Node]]:
        weights = {name: self._datum(name) for name in outputs if name in self._data}
        return [(~smooth("eq", weight, 0), weight * outputs[name]) for name, weight in weights.items()]

    def _data_in(self, formula: Node) -> list[Node]:
        """With those that it reads through `previous`, which are NaN before the first saved time."""
        found = []
        for node in ordered([formula]):
            if node.op == "element" and node.detail >= self._first:
                found.append(node)
            elif node.op == "input" and node.detail[0] == "previous":
                found += substitute(
                    self._data_in(self.remembered[node.detail[1]]), {self._item: self._item - 1}
                )
        return found

    def _all_known(self, term: Node) -> Node:
        known = term.graph.true
        for datum in dict.fromkeys(self._data_in(term)):
            known &= smooth("eq", datum, datum)
        return known

    def first_remembered(self) -> list[Node]:
        """At the start, where whatever went before is the start too."""
        values: dict[Node, Node] = {}
        for register, formula in zip(self.previous, self.remembered, strict=True):
            [values[register]] = substitute([formula], values)
        return list(values.values())


class Loss(Part):
    """`closing` are the results that only the end has, which a framework may weigh too."""

    def __init__(
        self,
        model: ModelGraph,
        formulas: LossFormulas,
        sensitivities: Sensitivities,
        spec: Spec,
        closing: Mapping[str, Node],
    ) -> None:
        self._graph, self._sensitivities, self._spec = model.graph, sensitivities, spec
        self._previous, self._closing = formulas.previous, formulas.weighted(closing) * self._weighted
        self._counts, total = self._sum(formulas.terms)
        self._values = on_the_instant([total, *formulas.remembered], spec.dtype)
        self._first = on_the_instant(formulas.first_remembered(), spec.dtype)
        self._triangle = math.comb(sensitivities.count + 1, 2) if formulas.curved else 0
        self._slopes = self._weighted_slopes(formulas.squares) if self._triangle else []

    @property
    def _weighted(self) -> bool:
        return bool(self._spec.loss and self._spec.loss.weighted)

    def _sum(self, terms: list[tuple[Node, Node]]) -> tuple[Node, Node]:
        """Whether any term counts, and the sum of those that do."""
        graph = self._graph
        counting = graph.total(where.select(1, 0) for where in dict.fromkeys(where for where, _ in terms))
        return smooth("lt", graph.zero, counting), graph.total(where.select(term, 0) for where, term in terms)

    def _extended(self, values: list[Node]) -> list[Node]:
        count, layers = len(self._previous), self._sensitivities.layers
        seeds = {
            register: [self._graph.input("previous", k + count * d) for d in range(1, layers)]
            for k, register in enumerate(self._previous)
        }
        return self._sensitivities.extend(values, total=True, seeds=seeds)

    def _weighted_slopes(self, squares: list[tuple[Node, Node, Node]]) -> list[list[Node]]:
        """The rows of J, where a saved time adds J^T J to the matrix."""
        nodes = on_the_instant([node for _, *pair in squares for node in pair], self._spec.dtype)
        found, rows = self._extended(nodes[1::2]), []
        for k, ((counts, _, _), weight) in enumerate(zip(squares, nodes[::2], strict=True)):
            root, *slopes = found[k :: len(squares)]
            counts &= smooth("lt", self._graph.zero, weight) & smooth("lt", weight, math.inf)
            counts &= smooth("eq", root, root)
            rows.append([counts.select(weight ** Fraction(1, 2) * slope, 0) for slope in slopes])
        return [row for row in rows if not all(slope.equals(0) for slope in row)]

    def _terms(self) -> Members:
        count, found = len(self._previous), self._extended(self._values)
        remembered = [node for k, node in enumerate(found) if k % (1 + count)]
        slopes = [slope for row in self._slopes for slope in row]
        return {"counts": self._counts, "sum": found[:: 1 + count], "previous": remembered, "slopes": slopes}

    def templates(self, has: Features) -> list[str]:
        return ["parts/loss"]

    def variables(self, has: Features) -> dict[str, Any]:
        layers = self._sensitivities.layers
        return {
            "layers": layers,
            "shown": 1 + len(self._spec.sensitivities),
            "remembered": len(self._previous) * layers,
            "weighted": self._weighted,
            "closes": bool(self._closing),
            "triangle": self._triangle,
            "squares": len(self._slopes),
        }

    def fields(self, has: Features) -> list[Field]:
        layers = self._sensitivities.layers
        return [
            Field("run", "real", "loss", "the loss so far, and its tangents", (layers,)),
            Field("run", "real", "loss_low", "what rounding dropped from it"),
            Field("run", "real", CURVATURE, "its Gauss-Newton matrix: the lower triangle", (self._triangle,)),
            Field(
                "run",
                "real",
                "previous",
                "what it reads of the saved time before",
                (len(self._previous) * layers,),
            ),
        ]

    def routines(self) -> list[Routine]:
        terms = "At the saved time `item`: whether any term counts, their sum, and what the next time reads."
        closing = "Whether any result of the end has a weight, and their weighted sum."
        item: dict[str, int | None] = {"item": None}
        return [
            Routine("loss_terms", terms, self._terms, item, "terms_t"),
            Routine(
                "first_previous",
                "What the first saved time reads of the start.",
                lambda: self._sensitivities.extend(self._first),
                item,
            ),
            Routine(
                "closing_terms",
                closing,
                lambda: dict(zip(("counts", "sum"), self._sum(self._closing), strict=True)),
                item,
                "closing_t",
            ),
        ]

    def blocks(self) -> list[Block]:
        curvature = [Block(CURVATURE, (self._triangle,))] if self._triangle else []
        return [Block(LOSS, (1 + len(self._spec.sensitivities),)), *curvature]

    def assignments(self, has: Features) -> list[Assignment]:
        loss, (total, *remembered) = self._graph.input(LOSS, 0), self._values
        values = {loss: loss + total, **dict(zip(self._previous, remembered, strict=True))}
        first = dict(zip(self._previous, self._first, strict=True))
        closing = {loss: loss + self._sum(self._closing)[1]}
        return [
            Assignment("loss", "the loss at a saved time", values, moving=True, sampled=True, projected=True),
            *[Assignment("previous", "what the loss remembers of the start", first)] * bool(first),
            *[Assignment("closing", "the weighted results of the end", closing, moving=True)]
            * bool(self._closing),
        ]
