"""The names in a model, and the check that every expression uses only those."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from sympy.core.function import AppliedUndef

from kerngen.errors import ModelError, suggest
from kerngen.model.expressions import is_variable, leaves, name_of, walk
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

    def declare(self, symbol: sp.Basic, group: dict[str, Any]) -> None:
        name = name_of(symbol)
        taken = self.find(name)
        if taken is not None:
            _require_same(symbol, taken)
            raise ModelError(f"{name!r} is declared twice among the time, the states and the parameters.")
        if symbol.is_imaginary:
            raise ModelError(f"{name!r} is declared imaginary, but states and parameters are real numbers.")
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
        seen: dict[int, Any] | None = None,
    ) -> None:
        """Refuse undeclared names, and with `constant` the states and the time too. Notes the tables."""
        for leaf in leaves(expression, where, seen):
            if isinstance(leaf, Lookup):
                self._note_table(leaf.table)
            elif leaf != index:
                self._check_leaf(leaf, where)
                if constant and (name_of(leaf) in self.states or leaf == self.time):
                    raise ModelError(f"{where} may depend on parameters only, not on {name_of(leaf)!r}.")

    def _check_leaf(self, leaf: sp.Basic, where: str) -> None:
        name = name_of(leaf)
        declared = self.find(name)
        if isinstance(leaf, AppliedUndef) and leaf != declared:
            if isinstance(declared, AppliedUndef) and leaf.args != declared.args:
                raise ModelError(f"{where} uses {leaf}: delays are not supported, only {declared}.")
            if declared is None:
                raise ModelError(f"{where} uses the unknown function {name!r}. For data, use kg.Table.")
        if declared is not None:
            _require_same(leaf, declared)
        elif isinstance(leaf, sp.Indexed) and leaf.base.name in self.arrays:
            if len(leaf.indices) != 1 or leaf.indices[0].is_negative:
                raise ModelError(f"{where} uses {name}: an indexed parameter takes one index, from 0 up.")
        elif name in self.observables:
            raise ModelError(
                f"{where} uses the observable {name!r}, which is only saved. Write out its formula."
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
        elements = [leaf for time in times for leaf in leaves(time, where) if isinstance(leaf, sp.Indexed)]
        found = {
            leaf
            for element in elements
            if element.base.name in self.arrays
            for leaf in leaves(element.indices[0], where)
            if isinstance(leaf, sp.Symbol | sp.Idx) and self.find(name_of(leaf)) is None
        }
        if len(found) > 1:
            raise ModelError(f"{where} has several free indices: {', '.join(sorted(map(name_of, found)))}.")
        return found.pop() if found else None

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
            for leaf, _ in walk([expression], seen):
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
