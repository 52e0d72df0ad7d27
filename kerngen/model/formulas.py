"""Expressions of named arguments, with no time and no states."""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.expressions import as_expression, is_variable, name_of
from kerngen.model.size import check_size
from kerngen.model.survey import Elements, Survey
from kerngen.model.table import Lookup, Table

# Each array is an argument of the kernel, and OpenCL promises only 1,024 bytes for those.
MAX_ARRAYS = 64


class Formulas:
    """One expression, or a list of them, in `arguments` alone."""

    def __init__(self, arguments: Any, expressions: Any, name: str = "elementwise") -> None:
        if not isinstance(name, str) or not name:
            raise ModelError(f"The name must be text, not {name!r}.")
        self.name = name
        self.arguments = _read_arguments(arguments)
        self._several = isinstance(expressions, list | tuple | sp.Tuple)
        listed = list(expressions) if self._several else [expressions]
        if not listed:
            raise ModelError("The list of expressions is empty.")
        if len(self.arguments) + len(listed) > MAX_ARRAYS:
            raise ModelError(
                f"There are {len(self.arguments) + len(listed)} arguments and expressions; the limit is "
                f"{MAX_ARRAYS}. Split the expressions over several functions."
            )
        self._titles = [f"Expression {k}" if self._several else "The expression" for k in range(len(listed))]
        self.expressions = tuple(map(as_expression, listed, self._titles))
        check_size(self.expressions)
        self._tables = self._check_leaves()

    def _check_leaves(self) -> tuple[Table, ...]:
        """Refuse what is no argument, and give the tables."""
        declared = {name_of(argument): argument for argument in self.arguments}
        tables: dict[Table, None] = {}
        survey = Survey()
        for expression, where in zip(self.expressions, self._titles, strict=True):
            for leaf in _one_by_one(survey.leaves(expression, where)):
                name = "" if isinstance(leaf, Lookup) else name_of(leaf)
                if isinstance(leaf, Lookup):
                    tables[leaf.table] = None
                elif name not in declared:
                    raise ModelError(
                        f"{where} uses {name!r}, which is not among the arguments: {', '.join(declared)}."
                    )
                elif leaf != declared[name]:
                    raise ModelError(
                        f"{where} uses {sp.srepr(leaf)}, but the argument is {sp.srepr(declared[name])}."
                    )
        return tuple(tables)

    def __repr__(self) -> str:
        count = len(self.expressions)
        return f"<{self.name}({', '.join(map(name_of, self.arguments))}): {count} output{'s' * (count > 1)}>"


def _one_by_one(leaves: list[Any]) -> Iterator[sp.Basic]:
    for leaf in leaves:
        yield from (leaf.base[at] for at in leaf.distinct()) if isinstance(leaf, Elements) else [leaf]


def _read_arguments(given: Any) -> tuple[sp.Basic, ...]:
    arguments = tuple(given) if isinstance(given, list | tuple | sp.Tuple | sp.MatrixBase) else (given,)
    if not arguments or not all(map(is_variable, arguments)):
        raise ModelError(f"The arguments must be a list of one or more SymPy symbols, not {given!r:.60}.")
    names = [name_of(argument) for argument in arguments]
    for name in names:
        if names.count(name) > 1:
            raise ModelError(f"Two arguments are named {name!r}.")
    return arguments
