"""The names in a model, and the check that every expression uses only those."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.core.function import AppliedUndef

from kerngen.errors import ModelError, suggest
from kerngen.model.arrays import Matrix
from kerngen.model.expressions import is_variable, name_of, walk, within
from kerngen.model.functions import delay
from kerngen.model.ranges import elements_by_array, extent
from kerngen.model.survey import Elements, Survey
from kerngen.model.table import Lookup, Table


@dataclass
class Scope:
    """What each name of a model stands for. The dicts keep the user's order."""

    time: sp.Symbol
    states: dict[str, sp.Basic] = field(default_factory=dict)
    params: dict[str, sp.Basic] = field(default_factory=dict)
    arrays: dict[str, sp.IndexedBase] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    observables: list[str] = field(default_factory=list)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    # The complex states, parameters and arrays. None where formulas may not have the imaginary unit either.
    complex: set[str] | None = None
    has_delays: bool = False
    # While a model is read: the arrays whose shape only their use can tell, and the least that fits so far.
    open_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The indices of the elements that Sums have read and that are declared, by array.
    _found: dict[sp.Basic, set[tuple[int, ...]]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks some fields."""
        vars(self).update(vars(Scope(state["time"])) | state)

    def declare(self, symbol: sp.Basic, group: dict[str, Any]) -> None:
        name = name_of(symbol)
        taken = self.find(name)
        if taken is not None:
            _require_same(symbol, taken)
            raise ModelError(f"{name!r} is declared twice among the time, the states and the parameters.")
        if symbol.is_imaginary:
            raise ModelError(f"{name!r} is declared imaginary. Use a plain symbol, and list it in complex=.")
        group[name] = symbol

    def names(self) -> list[str]:
        return [self.time.name, *self.states, *self.params, *self.arrays]

    def has_compound_names(self) -> bool:
        """Whether some are written as SBML's are: [S], or reaction.k."""
        return any(name.startswith("[") or "." in name for name in (*self.names(), *self.observables))

    def find(self, name: str) -> sp.Basic | None:
        if name == self.time.name:
            return self.time
        return self.states.get(name, self.params.get(name, self.arrays.get(name)))

    def check(
        self,
        expression: sp.Basic,
        where: str,
        *,
        index: sp.Basic | None = None,
        constant: bool = False,
        survey: Survey | None = None,
    ) -> None:
        """Refuse undeclared names, and with `constant` the states and the time too. Notes the tables."""
        for leaf in (survey or Survey(self.complex is not None)).leaves(expression, where):
            if isinstance(leaf, Lookup):
                self._note_table(leaf.table)
            elif isinstance(leaf, delay):
                if constant:
                    raise ModelError(f"{where} may depend on parameters only, and so cannot have a delay.")
                if (length := leaf.args[1]).is_number and not (length.is_real and length >= 0):
                    raise ModelError(
                        f"{where} has the delay {length!s:.30}; it must be finite, and 0 or more."
                    )
                self.has_delays = True
            elif leaf != index:
                if isinstance(leaf, Elements):
                    names = self._check_elements(leaf, where, constant)
                else:
                    self._check_leaf(leaf, where)
                    names = [name_of(leaf)] if constant else []
                for name in names:
                    if name in self.states or name == self.time.name:
                        raise ModelError(f"{where} may depend on parameters only, not on {name!r}.")

    def _check_elements(self, elements: Elements, where: str, named: bool) -> list[str]:
        """Gives their names if they are to be `named`."""
        base = elements.base
        if base.name in self.arrays:
            # The extremes of each axis stand for all.
            for k in {int(pick(axis)) for axis in elements.indices for pick in (np.argmin, np.argmax)}:
                self._check_subscripts(base.name, [sp.Integer(axis[k]) for axis in elements.indices], where)
            return []
        found, distinct = self._found.setdefault(base, set()), elements.distinct()
        for indices in sorted(set(distinct) - found):
            self._check_leaf(sp.Indexed(base, *indices), where)
            found.add(indices)
        return [f"{base.name}{list(indices)}" for indices in distinct] if named else []

    def _check_subscripts(self, array: str, indices: Sequence[sp.Basic], where: str) -> None:
        """Of an indexed parameter. The length of a list is known only to `solve`."""
        shape = self.matrices[array].shape if array in self.matrices else self.open_shapes.get(array, (0,))
        shape, cause = shape or (0,) * len(indices), ""
        if len(indices) > 2:
            cause = "an indexed parameter takes one or two indices"
        elif len(indices) != len(shape):
            cause = f"{array!r} takes {'two indices' if len(shape) == 2 else 'one index, from 0 up'}"
        elif len(shape) == 1:
            cause = "an indexed parameter takes one index, from 0 up" if indices[0].is_negative else ""
        elif not all(index.is_Integer for index in indices):
            cause = "the indices of a matrix are made of whole numbers, and of those of ranges and Sums"
        elif array in self.matrices:
            if not all(0 <= index.p < length for index, length in zip(indices, shape, strict=True)):
                corners = [(0, 0), (shape[0] - 1, shape[1] - 1)]
                cause = f"out of range, since {array!r} has shape {shape} and runs {extent(array, corners)}"
        elif min(index.p for index in indices) < 0:
            cause = "the indices of a matrix go from 0 up"
        if cause:
            raise ModelError(f"{where} uses {array}{list(indices)}: {cause}.")
        if array in self.open_shapes:
            needed = [index.p + 1 if index.is_Integer else 0 for index in indices]
            self.open_shapes[array] = tuple(map(max, shape, needed))

    def close_shapes(self) -> None:
        """Once all formulas are checked."""
        for name, shape in self.open_shapes.items():
            if len(shape) == 2:
                self.matrices[name] = Matrix((shape[0], shape[1]))
        self.open_shapes, self._found = {}, {}

    def _check_leaf(self, leaf: sp.Basic, where: str) -> None:
        name = name_of(leaf)
        declared = self.find(name)
        if isinstance(leaf, AppliedUndef) and leaf != declared:
            if isinstance(declared, AppliedUndef) and leaf.args != declared.args:
                raise ModelError(f"{where} uses {leaf}: for its past, write delay({declared}, tau).")
            if declared is None:
                raise ModelError(f"{where} uses the unknown function {name!r}. For data, use kg.Table.")
        if declared is not None:
            _require_same(leaf, declared)
        elif isinstance(leaf, sp.Indexed) and leaf.base.name in self.arrays:
            self._check_subscripts(leaf.base.name, leaf.indices, where)
        elif isinstance(leaf, sp.Idx):
            raise ModelError(
                f"{where} leaves the index {name!r} free. Use that very Idx in the key, as in u[{name}], "
                "or in a Sum."
            )
        elif name in self.observables:
            raise ModelError(
                f"{where} uses the observable {name!r}, which is only saved. Write out its formula."
            )
        elif isinstance(leaf, sp.Indexed) and leaf.base.name in (arrays := self.elements()):
            span = f"{leaf.base.name!r} runs {extent(leaf.base.name, arrays[leaf.base.name])}"
            if not is_variable(leaf):
                raise ModelError(
                    f"{where} uses {name}, but only an indexed parameter can have an index that is no whole "
                    f"number when the model is made. {span}."
                )
            raise ModelError(f"{where} uses the unknown symbol {name!r}, which is out of range: {span}.")
        elif ", " in name and (tight := name.replace(", ", ",")) in self.names():
            raise ModelError(
                f"{where} uses an element, whose name has a space after each comma. "
                f"Declare it as {name!r}, not as {tight!r}."
            )
        else:
            raise ModelError(
                f"{where} uses the unknown symbol {name!r}: it is no state, parameter or time. "
                f"Declare it in params. {suggest(name, dict.fromkeys([*self.names(), *self.observables]))}"
            )

    def _note_table(self, table: Table) -> None:
        if table in self.tables:
            return
        if table.name and (self.find(table.name) is not None or table.name in [t.name for t in self.tables]):
            raise ModelError(f"The name of the table {table.name!r} is already taken in this model.")
        self.tables.append(table)

    def free_index(self, times: Iterable[sp.Basic], where: str) -> sp.Basic | None:
        """The k of times such as td[k]: an undeclared symbol that indexes an array parameter."""
        leaves = (leaf for time in times for leaf in Survey(self.complex is not None).leaves(time, where))
        found = {
            leaf
            for element in leaves
            if isinstance(element, sp.Indexed) and element.base.name in self.arrays
            for leaf in Survey().leaves(element.indices[0], where)
            if isinstance(leaf, sp.Symbol | sp.Idx) and self.find(name_of(leaf)) is None
        }
        if len(found) > 1:
            raise ModelError(f"{where} has several free indices: {', '.join(sorted(map(name_of, found)))}.")
        return found.pop() if found else None

    def elements(self) -> dict[str, dict[tuple[int, ...], str]]:
        """The states, parameters and observables with names such as u[3], by array and indices."""
        return elements_by_array([*self.states, *self.params, *self.observables])

    def bases(self) -> dict[str, sp.IndexedBase]:
        """Of the arrays whose elements are states, parameters or observables."""
        declared = (*self.states.values(), *self.params.values())
        bases = {name: sp.IndexedBase(name) for name in self.observable_arrays()}
        return bases | {
            symbol.base.name: symbol.base for symbol in declared if isinstance(symbol, sp.Indexed)
        }

    def observable_arrays(self) -> dict[str, NDArray[np.str_]]:
        """As `state_arrays`."""
        arrays, taken = elements_by_array(self.observables), elements_by_array([*self.states, *self.params])
        return {
            base: grid
            for base, names in arrays.items()
            if not (base in taken or base in self.observables or self.find(base) is not None)
            and (grid := name_grid(names)) is not None
        }

    def state_arrays(self) -> dict[str, NDArray[np.str_]]:
        """For states u[0], u[1], ... that fill a grid: "u", and their names in that grid's shape."""
        elements: dict[str, dict[tuple[int, ...], str]] = {}
        for name, state in self.states.items():
            if isinstance(state, sp.Indexed):
                elements.setdefault(state.base.name, {})[tuple(map(int, state.indices))] = name
        return {base: grid for base, names in elements.items() if (grid := name_grid(names)) is not None}


def name_grid(names: Mapping[tuple[int, ...], str]) -> NDArray[np.str_] | None:
    """The names, in the shape of the grid that their indices fill; None if they fill none."""
    axes = [sorted(set(axis)) for axis in zip(*names, strict=False)]
    grid = list(itertools.product(*axes))
    if set(grid) != set(names):
        return None
    return np.array([names[index] for index in grid]).reshape([len(axis) for axis in axes])


def symbols_by_name(expressions: Iterable[Any]) -> dict[str, sp.Basic]:
    """The symbols that SymPy objects bring along, so that text can refer to them."""
    found: dict[str, sp.Basic] = {}
    seen: dict[int, Any] = {}
    for expression in expressions:
        if isinstance(expression, sp.Basic) and not isinstance(expression, sp.IndexedBase):
            for leaf, _ in walk([expression], seen, within):
                if is_variable(leaf):
                    found.setdefault(name_of(leaf), leaf)
                if isinstance(leaf, sp.Indexed):
                    found.setdefault(leaf.base.name, leaf.base)
                if isinstance(leaf, AppliedUndef):
                    for argument in leaf.args:
                        if isinstance(argument, sp.Symbol):
                            found.setdefault(argument.name, argument)
    return found


def _require_same(symbol: sp.Basic, declared: sp.Basic) -> None:
    if symbol != declared:
        raise ModelError(
            f"Two different symbols are named {name_of(symbol)!r}: {sp.srepr(declared)} and "
            f"{sp.srepr(symbol)}. Use one of them throughout; model.symbols has a model's own."
        )
