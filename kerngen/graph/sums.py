"""Converts what has an index: elements of arrays, and Sums and Products, of which the long ones become loops."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.logic.boolalg import BooleanAtom

from kerngen.graph.domains import is_root
from kerngen.graph.loops import MOST_WRITTEN_TERMS, Strip, row, strip
from kerngen.graph.nodes import COMPARISONS, TIME, Graph, Node, ordered
from kerngen.graph.repairs import sum_of
from kerngen.graph.shapes import KINKS
from kerngen.graph.tables import TableData
from kerngen.graph.turns import Turns, Values
from kerngen.model.arrays import LONG, Item, Matrix, Numbers, Place
from kerngen.model.expressions import Loop, is_variable, name_of, parts_of, unexpanded, walk
from kerngen.model.functions import delay
from kerngen.model.indices import NotAnIndexError, index_values
from kerngen.model.sums import FreeSymbols, Terms

_JUMPS = COMPARISONS | {"floor", "remainder", "cell", "call"}
# Of the time, these hide no pulse.
_GENTLE = frozenset({"add", "sub", "mul", "neg", "plus_zero", "sin", "cos"})
_FEWEST_SPARSE = 3  # Rows of a sparse matrix are loops from this length on, so that most have one shape.
_MOST_SPELT = 2000  # Operations in a loop's term, with what it uses twice counted twice.
Bound = Mapping[sp.Basic, int | Turns]
Given = Callable[[sp.Basic], Node | None]


class Host(Protocol):
    """The converter of everything else."""

    def node(self, expression: sp.Basic) -> Node: ...

    def within(self, given: Given) -> "Host":
        """One that takes from `given` what that has a node for."""

    def require_in_range(self, numbers: NDArray[np.float64]) -> None: ...


@dataclass
class Arrays:
    """A model's indexed parameters. Its `formulas` tell which sums are worth a loop; without them, none is."""

    names: Sequence[str] = ()
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    formulas: Callable[[], Iterable[sp.Basic]] | None = None

    @cached_property
    def survey(self) -> "Survey":
        assert self.formulas is not None
        return Survey(self.formulas())


class Survey:
    """How many `terms` some formulas' sums have in all, and how many of those sums use each part, by its id."""

    def __init__(self, formulas: Iterable[sp.Basic]) -> None:
        self.terms, self.uses, self._seen = 0, Counter[int](), dict[int, Any]()
        free, counted = FreeSymbols(), set()
        for part, _ in walk(formulas, self._seen, parts_of):
            # Two equations over one range each get their own copy of a sum that they share.
            if isinstance(part, Loop) and (key := (id(part.function), part.limits)) not in counted:
                counted.add(key)
                inner = list(walk([part.function], {}, _term_parts))
                self.uses.update(id(node) for node, below in inner if below)
                ends = [end for _, *pair in part.limits for end in pair]
                # Limits that follow an outer index count as short ones.
                known = not any(free.mask(end) & ~free.bits(part.variables) for end in ends)
                count = Terms().within(part).count if known else LONG
                self.terms += count * (1 + LONG * sum(isinstance(node, Loop) for node, _ in inner))


def _term_parts(node: sp.Basic) -> tuple[sp.Basic, ...]:
    return () if isinstance(node, Loop | Item | sp.Indexed | sp.Idx) else parts_of(node)


class Indexing:
    """`variables` has the elements that are states or scalar parameters."""

    def __init__(
        self,
        host: Host,
        graph: Graph,
        variables: Mapping[str, Node],
        arrays: Arrays,
        tables: TableData | None,
    ) -> None:
        self._host, self._graph, self._variables = host, graph, variables
        self._arrays, self._tables = arrays, tables
        self._free = FreeSymbols()
        self._found: dict[tuple[Any, ...], tuple[sp.Basic, Node]] = {}

    def given(self, part: sp.Basic, bound: Bound) -> Node | None:
        """The node of a `part` that is no plain operation, where the indices are `bound`; otherwise None."""
        if isinstance(part, sp.Number | sp.Pow):
            # A product looks into these.
            return None
        own = {
            index: value for index, value in bound.items() if self._free.mask(part) & self._free.bits([index])
        }
        if bound and not own:
            return self._host.node(part)
        turns = next((value for value in own.values() if isinstance(value, Turns)), None)
        if isinstance(part, Place):
            return self._graph.make("count", int(part.args[0]))
        if own and isinstance(part, sp.Symbol | sp.Idx | sp.KroneckerDelta):
            return self._whole_number(part, own, turns)
        if isinstance(part, Item) or (isinstance(part, sp.Indexed) and name_of(part) not in self._variables):
            return self._element(part, own, turns)
        if turns is not None and (
            isinstance(part, Loop | delay) or self._is_shared(part, len(own) < len(bound))
        ):
            return turns.item(self._remembered(part, own, lambda: self._each(part, own, turns)))
        if isinstance(part, Loop):
            return self._remembered(part, own, lambda: self._repeated(part, own))
        return self._guarded(part, own) if own and isinstance(part, sp.Mul) else None

    def _guarded(self, product: sp.Mul, own: Bound) -> Node | None:
        """0 where a factor of indices is, if another may then read an element that does not exist."""
        factors = self._free.index_factors(product, own)
        subscripts = (each for element in product.atoms(sp.Indexed) for each in element.indices)
        if not factors or all(isinstance(each, sp.Atom | sp.Idx) for each in subscripts):
            return None
        nodes = {factor: self._node(factor, own) for factor in product.args}
        gate = math.prod((nodes[factor] for factor in factors), start=self._graph.one)
        return gate.eq(0).select(0, math.prod(nodes.values(), start=self._graph.one))

    def _is_shared(self, part: sp.Basic, by_outer_terms: bool) -> bool:
        """As a layer of a network is by the rows of the next, which must not each work it out."""
        is_negation = isinstance(part, sp.Mul) and len(part.args) == 2 and part.args[0] is sp.S.NegativeOne
        is_work = isinstance(part, sp.Expr) and not is_negation
        return is_work and (by_outer_terms or self._arrays.survey.uses[id(part)] > 1)

    def _node(self, part: sp.Basic, bound: Bound) -> Node:
        return self._host.within(lambda inner: self.given(inner, bound)).node(part).as_number()

    def _remembered(self, part: sp.Basic, own: Bound, find: Callable[[], Node]) -> Node:
        key = (id(part), *((i, v if isinstance(v, int) else v.values.tobytes()) for i, v in own.items()))
        if key not in self._found:
            self._found[key] = part, find()
        return self._found[key][1]

    def _each(self, part: sp.Basic, own: Bound, turns: Turns) -> Node:
        [index] = (index for index, value in own.items() if value is turns)
        return row([self._node(part, {**own, index: k}) for k in turns.values.tolist()])

    def _whole_number(self, part: sp.Basic, own: Bound, turns: Turns | None) -> Node:
        graph = self._graph
        if isinstance(part, sp.KroneckerDelta):
            return self._node(part.args[0], own).eq(self._node(part.args[1], own)).as_number()
        values = _values(part, own)
        if turns is None:
            return graph.node(int(values[0]))
        if _is_evenly_spaced(values):
            return turns.item(self._strip("count", 0, values))
        return turns.item(row(list(map(graph.node, values.tolist()))))

    def _strip(self, kind: Any, source: int, places: Values, numbers: Any = None) -> Node:
        start, stride = int(places[0]), int(places[1] - places[0])
        return strip(self._graph, Strip(kind, source, start, stride, len(places), numbers))

    def _element(self, part: sp.Basic, own: Bound, turns: Turns | None) -> Node:
        """One that does not exist is NaN: the model has checked that a condition leaves it out."""
        subscripts = part.args[1:]
        if any(self._free.mask(subscript) & ~self._free.bits(own) for subscript in subscripts):
            # Only a kernel knows it, as it does the free index of an event.
            [subscript], source = subscripts, self._arrays.names.index(part.base.name)
            return self._graph.make("element", self._node(subscript, own), detail=source)
        indices = [_values(subscript, own) for subscript in subscripts]
        found = (
            self._items(part.args[0], *indices) if isinstance(part, Item) else self._elements(part, indices)
        )
        if isinstance(found, list):
            found = found[0] if turns is None else row(found)
        return found if turns is None else turns.item(found)

    def _items(self, members: sp.Basic, places: Values) -> Node | list[Node]:
        """A strip, or its members."""
        if not isinstance(members, Numbers):
            return [self._host.node(members[k]).as_number() for k in places.tolist()]
        numbers = members.values
        if len(places) == 1:
            return [self._graph.node(numbers[places[0]])]
        self._host.require_in_range(numbers[places])
        if not _is_evenly_spaced(places):
            numbers, places = numbers[places], np.arange(len(places))
        assert self._tables is not None
        return self._strip("entry", self._tables.store(numbers), places, numbers)

    def _elements(self, part: sp.Indexed, indices: Sequence[Values]) -> Node | list[Node]:
        graph, name = self._graph, part.base.name
        if name not in self._arrays.names:
            elements = zip(*(map(str, each.tolist()) for each in indices), strict=True)
            return [self._variables.get(f"{name}[{', '.join(index)}]", graph.nan) for index in elements]
        source, matrix = self._arrays.names.index(name), self._arrays.matrices.get(name)
        places = indices[0] if matrix is None else matrix.places(*indices)
        if places.min() >= 0 and _is_evenly_spaced(places):
            return self._strip("element", source, places)
        absent = graph.nan if matrix is None else graph.zero
        return [graph.make("element", k, detail=source) if k >= 0 else absent for k in places.tolist()]

    def _repeated(self, part: Loop, own: Bound) -> Node:
        *inner, (index, *ends) = part.limits
        term = type(part)(part.function, *inner) if inner else part.function
        first, last = (int(_values(end, own)[0]) for end in ends)
        values, fewest, is_sum = np.arange(first, last + 1), LONG, isinstance(part, sp.Sum)
        if is_sum and (present := self._present(term, {**own, index: Turns(values)})) is not None:
            values, fewest = values[present], _FEWEST_SPARSE
        terms, whole = None, not any(end.free_symbols for end in ends)
        if len(values) >= fewest and not _needs_sympy(term):
            # A subscript need not be whole in a term that a condition leaves out.
            with contextlib.suppress(NotAnIndexError):
                if is_sum and (found := self._loop(term, own, index, values, whole)) is not None:
                    return found
                terms = [self._node(term, {**own, index: k}) for k in values.tolist()]
        terms = terms or [self._node(term.subs(index, k), own) for k in values.tolist()]
        self._graph.has_loops |= len(terms) >= LONG and self._arrays.formulas is not None
        return sum_of(terms, self._graph) if is_sum else math.prod(terms, start=self._graph.one)

    def _present(self, term: sp.Basic, bound: Bound) -> Any:
        """Where a term that is a multiple of a sparse matrix's entries has one; None for any other."""
        if isinstance(term, sp.Indexed):
            matrix = self._arrays.matrices.get(term.base.name)
            if matrix is None or matrix.pattern is None:
                return None
            return matrix.places(*(_values(subscript, bound) for subscript in term.indices)) >= 0
        if not isinstance(term, sp.Add | sp.Mul):
            return None
        known = [found for part in term.args if (found := self._present(part, bound)) is not None]
        if isinstance(term, sp.Mul):
            return np.logical_and.reduce(known) if known else None
        return np.logical_or.reduce(known) if len(known) == len(term.args) else None

    def _loop(self, term: sp.Basic, own: Bound, index: sp.Basic, values: Values, whole: bool) -> Node | None:
        """None where the solver must see each term. A `whole` sum has the same limits for every element."""
        if self._arrays.formulas is None:
            return None
        turns = Turns(values)
        node = self._node(term, {**own, index: turns})
        spelt = dict.fromkeys(turns.vectors.values(), 1)
        for each in ordered([node], stop=lambda each: each.op == "loop"):
            if any(arg in spelt for arg in each.args):
                spelt[each] = 1 + sum(spelt.get(arg, 1) for arg in each.args)
        moving = [each for each in spelt if each.args and each.varies and each.detail != "smooth"]
        if spelt.get(node, 0) > _MOST_SPELT or any(map(_must_be_watched, moving)):
            return None
        edges = any(each.op in KINKS | {"asin", "acos"} or is_root(each) for each in moving)
        if edges and self._arrays.survey.terms <= MOST_WRITTEN_TERMS:
            return None
        self._graph.has_loops = True
        reads = (element for element in term.atoms(sp.Indexed) if element.has(index))
        return turns.total(node, whole and not any(element.has(*own) for element in reads))


def _is_evenly_spaced(places: Values) -> bool:
    steps = np.diff(places)
    return bool(steps.any() and np.all(steps == steps[0]))


def _must_be_watched(node: Node) -> bool:
    """A jump, or what could be a pulse in time."""
    scaled = node.op == "div" and not node.args[1].varies
    return node.op in _JUMPS or bool(node.depends & TIME and node.op not in _GENTLE and not scaled)


def _values(expression: sp.Basic, bound: Bound) -> Values:
    """One for each of a loop's turns, if an index is bound to those."""
    if expression.is_Integer and not bound:
        return np.array([expression.p])
    values = {index: value if isinstance(value, int) else value.values for index, value in bound.items()}
    return np.atleast_1d(index_values(expression, values))


def _needs_sympy(term: sp.Basic) -> bool:
    """Whether it has a function, such as a factorial of the index, that goes only when that is put in."""
    plain = (sp.Atom, BooleanAtom, sp.Idx, sp.Indexed, Item, Place, sp.Sum, sp.Product, sp.KroneckerDelta)
    parts = walk([term], {}, lambda node: () if isinstance(node, plain) else unexpanded(node))
    return any(not below and not isinstance(part, plain) and not is_variable(part) for part, below in parts)
