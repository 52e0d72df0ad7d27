"""Many formulas of the sources at once, with their partial derivatives, in NumPy."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from kerngen.graph.convert import Converter
from kerngen.graph.derive import tangents
from kerngen.graph.nodes import Graph, Node, ordered
from kerngen.graph.operations import OPERATIONS
from kerngen.inputs.arrays import Array
from kerngen.petab.listing import library
from kerngen.petab.syntax import named, rewritten
from kerngen.readers.sbml.evaluator import Evaluator
from kerngen.readers.sbml.network import Formula

# The operations whose own value is for single numbers.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "select": np.where,
    "weak": lambda a, b: np.where(b == 0, 0, a * b),
    "or_zero": lambda x, where: np.where(where & ~np.isfinite(x), 0, x),
    "bernoulli": lambda x: np.where(x == 0, 1, x / np.expm1(x)),
}


class _Arguments(Evaluator):
    def value(self, name: str) -> sp.Basic:
        return sp.Symbol(name)

    def rate_of(self, name: str) -> sp.Basic:
        raise AssertionError("PEtab's formulas have no rateOf.")

    def earlier(self, value: sp.Expr, length: sp.Expr) -> sp.Basic:
        raise AssertionError("PEtab's formulas have no delay.")


class _Program:
    """A formula of the arguments "0", "1", ..., as operations on arrays."""

    def __init__(self, shape: Formula, count: int) -> None:
        graph = Graph()
        inputs = graph.inputs("y", count)
        convert = Converter(graph, {str(k): node for k, node in enumerate(inputs)}, "float64")
        value = convert(_Arguments({}, sp.Dummy()).number(shape), "A formula")
        slopes = tangents([value], lambda node: {node.detail[1]: graph.one} if node.op == "input" else None)[
            0
        ]
        self._roots = [value, *(slopes.get(k, graph.zero) for k in range(count))]
        self._orders = ordered(self._roots[:1]), ordered(self._roots)

    def __call__(self, arguments: Array, slopes: bool) -> list[Any]:
        """The value, and with `slopes` its derivative by each argument."""
        values: dict[Node, Any] = {}
        for node in self._orders[slopes]:
            operands = [values[arg] for arg in node.args]
            if node.op == "input":
                values[node] = arguments[node.detail[1]]
            elif not node.args:
                values[node] = node.detail
            else:
                compute: Any = _ON_ARRAYS.get(node.op) or OPERATIONS[node.op].value
                values[node] = compute(*operands, *[float(node.detail)] if node.op == "power" else ())
        return [values[root] for root in self._roots[: None if slopes else 1]]


_program = functools.lru_cache(maxsize=1024)(_Program)


class _Group(NamedTuple):
    program: _Program
    rows: Array
    # For each argument and row, its source.
    columns: Array


class Formulas:
    """Those that differ only in their sources are computed together.

    Partial derivative k is that of the formula `rows[k]` by the source `columns[k]`.
    """

    def __init__(self, formulas: Sequence[Formula]) -> None:
        shapes: dict[Formula, list[tuple[int, ...]]] = {}
        for row, formula in enumerate(formulas):
            shape, columns = _shape(formula)
            shapes.setdefault(shape, []).append((row, *columns))
        self.count, self._groups = len(formulas), []
        for shape, members in shapes.items():
            table = np.array(members, dtype=int).T
            self._groups.append(_Group(_program(shape, len(table) - 1), table[0], table[1:]))
        none = np.zeros(0, dtype=int)
        self.rows = np.concatenate([none, *(np.tile(g.rows, len(g.columns)) for g in self._groups)])
        self.columns = np.concatenate([none, *(group.columns.ravel() for group in self._groups)])

    def __call__(self, sources: Array, slopes: bool) -> tuple[Array, Array]:
        """The values and, with `slopes`, the partial derivatives. Every array's last axis is that of the batch."""
        size, first = sources.shape[1], 0
        values, partials = np.empty((self.count, size)), np.empty((len(self.rows) * slopes, size))
        for program, rows, columns in self._groups:
            values[rows], *found = program(sources[columns], slopes)
            for partial in found:
                partials[first : first + len(rows)] = partial
                first += len(rows)
        return values, partials


def _shape(formula: Formula) -> tuple[Formula, list[int]]:
    columns = {column: k for k, column in enumerate(dict.fromkeys(sources_in(formula)))}
    return rewritten(
        formula, lambda part: named(str(columns[int(part.number)])) if part.operator == "source" else None
    ), list(columns)


def sources_in(formula: Formula) -> Iterator[int]:
    return (int(part.number) for part in formula.find("source"))


class Sums:
    """Adds up an array's rows: row k goes to `places[k]`, of `count` places."""

    def __init__(self, places: Array, count: int) -> None:
        entries = np.ones(len(places)), (places, np.arange(len(places)))
        self._matrix = library("scipy.sparse").csr_array(entries, shape=(count, len(places)))

    def __call__(self, terms: Array) -> Array:
        flat = terms.reshape(len(terms), int(np.prod(terms.shape[1:])))
        found: Array = (self._matrix @ flat).reshape(self._matrix.shape[0], *terms.shape[1:])
        return found


def chained(outer: Array, inner: Array) -> Array:
    """Their product, and 0 wherever `inner` is: the root of a species that stays at 0 has no infinite slope."""
    found: Array = outer * inner
    return found if np.isfinite(outer).all() else np.where(inner == 0, 0, found)
