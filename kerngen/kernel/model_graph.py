"""A model's names as inputs of one graph, and its formulas as nodes of that.

The inputs are the time t, the state y with its tangents, a routine's own arguments x, and fields of run_t.
Their names order the operands of sums, and so the roundings: they must never change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp

from kerngen.emit.printer import describe
from kerngen.errors import ModelError
from kerngen.graph.convert import Converter
from kerngen.graph.nodes import Graph, Node, ordered
from kerngen.graph.past import Past
from kerngen.graph.sums import Arrays
from kerngen.graph.tables import TableData
from kerngen.model.arguments import formulas_in
from kerngen.model.arrays import LONG
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model

# From this size on, tables drive the like-shaped terms of any model. Written out, they would compile slowly.
_ROLLED_STATES = 200
_LARGEST_PRODUCT = 16  # Covers Hill exponents, at an error far below any tolerance.


class ModelGraph:
    """What every part builds its graphs on."""

    def __init__(self, model: Model, dtype: str, differentiated: bool = False) -> None:
        self.model, self.declared, self.dtype = model, inventory(model), dtype
        self.graph = graph = Graph()
        self.states, self.params = list(self.declared.states), list(self.declared.params)
        self.arrays = list(self.declared.arrays)
        # A model of observables alone gets one idle state, since C has no empty arrays.
        self.size = max(len(self.states), 1)
        self.y = graph.inputs("y", self.size)
        self.variables = dict(zip(self.states, self.y, strict=False)) | {model.time.name: graph.time}
        self.variables |= zip(self.params, graph.inputs("p", len(self.params)), strict=True)
        self.tables = TableData(self.declared.tables, dtype)
        arrays = Arrays(self.arrays, self.declared.matrices, lambda: formulas_in(vars(model)))
        sizes = (
            names.size for name, names in self.declared.state_arrays.items() if name in self.declared.axes
        )
        graph.has_loops = bool(self.declared.axes) and max(sizes, default=len(model.observables)) >= LONG
        graph.has_loops |= len(self.states) >= _ROLLED_STATES
        graph.largest_product = _LARGEST_PRODUCT
        self.past = Past(graph, self._history, differentiated)
        self.convert = Converter(graph, self.variables, dtype, arrays, self.tables, self.past)
        # What makes observables and summaries agree with the equations, on an edge or a slide.
        self.amendments: list[Callable[[Node], Node]] = []
        self.reported: list[Node] = []  # Those that have been read, as they were written.
        self._find_delays()

    def _history(self, index: int) -> Node | None:
        name = self.states[index]
        formula = self.model.history.get(self.declared.states[name])
        return None if formula is None else self.convert(formula, f"The history of {name!r}")

    def _find_delays(self) -> None:
        """All of the model's, so that what is saved changes no step."""
        self.past.edited = {
            self.variables[name]: name for name in self.params if name in self.declared.edited
        }
        known = {*self.variables, *self.arrays, *self.declared.state_arrays}
        for formula in self.declared.delayed:
            names = {name_of(s) for s in formula.free_symbols if not isinstance(s, sp.Indexed)}
            # An event's free index.
            free = dict.fromkeys(names - known, self.graph.input("x", 0))
            (self.convert.with_variables(free) if free else self.convert)(formula, "A delay")
        self.past.closed = True
        if any(n.op == "input" and n.detail[0] == "x" for n in ordered(lag.length for lag in self.past.lags)):
            raise ModelError("A delay cannot depend on the free index of an event.")

    def of_event(self, event: Event) -> Converter:
        """For that event's formulas, in which x[0] is any free index."""
        index = self.declared.free_index(event.at or (), f"Event {event.name!r}")
        return (
            self.convert if index is None else self.convert.with_variables({index: self.graph.input("x", 0)})
        )

    def named(self, name: str) -> Node:
        """A state or an observable."""
        if name in self.model.observables:
            return self._amended(self.convert(self.model.observables[name], f"The observable {name!r}"))
        return self.variables[name]

    def option(self, expression: Any, where: str, constant: bool = False) -> Node:
        """An expression given to `solve`, which may be text and may name observables."""
        return self.reader({})(expression, where, constant)

    def reader(self, more: Mapping[Any, Node]) -> Callable[[Any, str, bool], Node]:
        """As `option`, where these further symbols are known."""
        declared = self.declared.with_symbols({name_of(s): s for s in more}) if more else self.declared
        convert = (
            self.convert.with_variables({name_of(s): n for s, n in more.items()}) if more else self.convert
        )

        def read(expression: Any, where: str, constant: bool) -> Node:
            expression, tables = declared.formula(expression, where, constant)
            self.tables.include(tables)
            return self._amended(convert(expression, where).as_number())

        return read

    def _amended(self, node: Node) -> Node:
        self.reported.append(node)
        for amend in self.amendments:
            node = amend(node)
        return node

    def box(self, first: int = 0) -> dict[Node, tuple[Node, Node]]:
        """The ranges of the states and the time, from a routine's arguments `low` and `high`."""
        low, high = (self.graph.inputs("x", self.size + 1, first + k * (self.size + 1)) for k in (0, 1))
        return dict(zip([*self.y, self.graph.time], zip(low, high, strict=True), strict=True))

    def describe(self, root: Node) -> str:
        """For a message."""
        names = {node: name for name, node in self.variables.items()}
        return describe(
            [root], lambda n: self.arrays[n.detail] if n.op == "element" else names.get(n, "..."), 80
        )[0]
