"""SymPy expressions to graph nodes: once, iteratively, and by the class of each node."""

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.logic.boolalg import BooleanAtom

from kerngen.errors import ModelError
from kerngen.graph.calls import Callee
from kerngen.graph.functions import LOGIC, ODD_POLES, RULES, as_condition, without_negative_zero
from kerngen.graph.ladders import piecewise
from kerngen.graph.nodes import Graph, Node, ordered
from kerngen.graph.past import Past
from kerngen.graph.repairs import FOLD_BEYOND, repair_quotient, sum_of
from kerngen.graph.sums import Arrays, Given, Indexing
from kerngen.graph.tables import TableData
from kerngen.model.calls import Call
from kerngen.model.expressions import is_variable, name_of, unexpanded, walk
from kerngen.model.functions import FUNCTION_NAMES
from kerngen.model.size import MAX_OPERATIONS, TOO_MANY_OPERATIONS
from kerngen.model.table import Lookup


class Converter:
    """Converts expressions whose names are all in `variables` or `arrays`."""

    def __init__(
        self,
        graph: Graph,
        variables: Mapping[str, Node],
        dtype: str,
        arrays: Arrays | None = None,
        tables: TableData | None = None,
        past: Past | None = None,
    ) -> None:
        self._past = past
        self._graph, self._variables, self._dtype = graph, variables, dtype
        self._arrays, self._tables = arrays or Arrays(), tables
        indexing = Indexing(self, graph, variables, self._arrays, tables)
        self._given: Given = lambda part: indexing.given(part, {})
        self._seen: dict[int, Any] = {}
        self._nodes: dict[int, Node] = {}
        self._checked: set[Node] = set()
        self._operations: set[Node] = set()
        # Numbers that a double cannot hold, which are fine if they fold into an exponent.
        self._huge: dict[int, sp.Number] = {}
        # What may come out as -0 where the formula as written gives 0, as 1 - x does once it is -(x - 1).
        self._flipped: dict[int, sp.Basic] = {}

    def with_variables(self, more: Mapping[str, Node]) -> "Converter":
        other = Converter(
            self._graph, {**self._variables, **more}, self._dtype, self._arrays, self._tables, self._past
        )
        other._checked, other._operations = self._checked, self._operations
        return other

    def within(self, given: Given) -> "Converter":
        other = copy.copy(self)
        other._given, other._seen, other._nodes = given, {}, {}
        return other

    def node(self, expression: sp.Basic) -> Node:
        def operands_of(part: sp.Basic) -> tuple[sp.Basic, ...]:
            if (node := self._given(part)) is None:
                return unexpanded(part)
            self._nodes[id(part)] = node
            return ()

        for part, operands in walk([expression], self._seen, operands_of):
            if operands or id(part) not in self._nodes:
                self._nodes[id(part)] = self._convert(part, operands)
            if (
                self._nodes[id(part)].op not in ("add", "sub")
                if isinstance(part, sp.Add | sp.Sum)
                else any(id(operand) in self._flipped for operand in operands)
            ):
                self._flipped[id(part)] = part
        return self._operand(expression)

    def require_in_range(self, numbers: NDArray[np.float64]) -> None:
        limits, sizes = np.finfo(self._dtype), np.abs(numbers)
        outside = ((sizes > 0) & (sizes < limits.tiny)) | ((sizes > limits.max) & (sizes < math.inf))
        if outside.any():
            raise self._out_of_range(numbers[outside][0])

    def __call__(self, expression: sp.Basic, where: str) -> Node:
        """The node for `expression`; `where` names it in errors."""
        self._where = where
        root, numbers = self.node(expression), []
        for node in ordered([root], stop=self._checked.__contains__):
            self._checked.add(node)
            if node.args:
                self._operations.add(node)
            inner = ordered([node.detail.term]) if node.op == "loop" else [node]
            numbers += [each.detail for each in inner if each.op == "const"]
        if numbers:
            self.require_in_range(np.array(numbers))
        if len(self._operations) > MAX_OPERATIONS:
            raise ModelError(f"{TOO_MANY_OPERATIONS}. {where} is the first that does not fit.")
        return root

    def _out_of_range(self, number: Any) -> ModelError:
        return ModelError(
            f"{self._where} has the constant {sp.Float(number, 3)}, outside the range of {self._dtype}. "
            "Rescale the model, or make the scale a parameter."
        )

    def _operand(self, expression: sp.Basic) -> Node:
        if id(expression) in self._huge:
            raise self._out_of_range(expression)
        return self._nodes[id(expression)]

    def _convert(self, part: sp.Basic, operands: Sequence[sp.Basic]) -> Node:
        graph = self._graph
        if is_variable(part) or isinstance(part, sp.Idx):
            return self._variables[name_of(part)]
        if isinstance(part, BooleanAtom):
            return graph.true if part else graph.false
        if isinstance(part, sp.Number | sp.NumberSymbol):
            value = float(part)
            if part.is_finite and not part.is_zero and not 0 < abs(value) < math.inf:
                self._huge[id(part)] = part
            return graph.node(value)
        if isinstance(part, sp.Mul):
            return self._product(operands)
        if isinstance(part, sp.Pow):
            return self._product([part])
        args = [self._operand(operand) for operand in operands]
        if isinstance(part, Lookup):
            assert self._tables is not None
            return self._tables.lookup(part.table, args)
        if isinstance(part, Call):
            graph.has_calls = True
            callee = Callee(type(part), functools.partial(_converted, graph, self._dtype))
            return graph.make("call", *(arg.as_number() for arg in args), detail=callee)
        if isinstance(part, sp.Add):
            return sum_of(args, graph)
        name = FUNCTION_NAMES[type(part)]
        if name in LOGIC:
            return LOGIC[name](*map(as_condition, args))
        if name == "Piecewise":
            return piecewise(list(zip(args[::2], map(as_condition, args[1::2]), strict=True)), self._tables)
        args = [arg.as_number() for arg in args]
        if name == "delay":
            if self._past is None:
                raise ModelError(f"{self._where} has a delay, which only a model's trajectory can give.")
            return self._past.delayed(*args)
        if name in ODD_POLES and id(operands[0]) in self._flipped:
            args = [without_negative_zero(args[0])]
        return RULES[name](*args) if name in RULES else graph.make(name, *args)

    def _product(self, factors: Sequence[sp.Basic]) -> Node:
        coefficient = sp.S.One
        above: list[Node] = []
        below: list[Node] = []
        flipped: set[Node] = set()
        for factor in factors:
            if isinstance(factor, sp.Number) and factor.is_finite:
                coefficient = factor if coefficient is sp.S.One else coefficient * factor
            elif not isinstance(factor, sp.Pow):
                above.append(self._operand(factor))
            else:
                base, exponent = self._operand(factor.base), self._operand(factor.exp)
                if id(factor.base) in self._flipped and exponent.op != "const":
                    base = without_negative_zero(base)
                if exponent.op == "const" and exponent.detail < 0:
                    below.append(_power(base, -exponent))
                    if id(factor.base) in self._flipped and exponent.detail % 2:
                        flipped.add(below[-1])
                else:
                    above.append(
                        base.graph.make("exp", exponent) if factor.base is sp.E else _power(base, exponent)
                    )
        size = _magnitude(coefficient)
        exponential = next((node for node in above if node.op == "exp"), None)
        if abs(size) > FOLD_BEYOND and exponential is not None:
            above[above.index(exponential)] = (exponential.args[0] + size).call("exp")
            coefficient = sp.sign(coefficient)
        elif abs(size) > 709:
            raise self._out_of_range(coefficient)
        repair_quotient(above, below)
        below = [without_negative_zero(node) if node in flipped else node for node in below]
        # Dividing keeps floor(x/49) exact. A modest coefficient goes last, so that k x y and 2 k x y share.
        exact = coefficient.is_Rational and max(abs(coefficient.p), coefficient.q) < 2**24
        top, bottom = (coefficient.p, coefficient.q) if exact else (float(coefficient), 1)
        result = self._graph.node(top if abs(size) > FOLD_BEYOND and not exact else 1)
        last = 1 if not result.equals(1) else top
        result = math.prod(sorted(above, key=lambda node: node.varies), start=result)
        for varying in (True, False):
            result = result / math.prod((n for n in below if n.varies == varying), start=self._graph.one)
        return result * last / bottom


def _converted(
    graph: Graph, dtype: str, expression: sp.Basic, variables: dict[str, Node], where: str
) -> Node:
    return Converter(graph, variables, dtype)(expression, where)


def _magnitude(number: sp.Number) -> float:
    """The logarithm of its size, correctly rounded where it may go into an exponent."""
    if math.exp(1 - FOLD_BEYOND) < (size := abs(float(number))) < math.exp(FOLD_BEYOND - 1):
        return math.log(size)
    return 0.0 if number.is_zero else float(sp.log(abs(number).evalf(30)))


def _power(base: Node, exponent: Node) -> Node:
    if (
        exponent.op == "const"
        and 0 <= exponent.detail <= base.graph.largest_product
        and exponent.detail % 0.5 == 0
    ):
        return base ** Fraction(exponent.detail)
    return base.call("pow", exponent)
