"""Which of a model's names are complex."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError, suggest
from kerngen.model.complexes.names import stem
from kerngen.model.complexes.pairs import ZERO
from kerngen.model.complexes.splitter import Splitter
from kerngen.model.expressions import is_one_name, name_of, parts_of, walk
from kerngen.model.matrices import Entries
from kerngen.model.parse import has_imaginary_number
from kerngen.model.scope import Scope


def _stem_of(key: Any) -> str:
    return str(key.base.name) if isinstance(key, sp.Indexed) else stem(name_of(key))


def _members(value: Any) -> Iterable[Any]:
    is_listed = isinstance(value, list | tuple | sp.MatrixBase)
    if is_listed or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        return (member for item in value for member in _members(item))
    return [value.values if isinstance(value, Entries) else value]


def has_complex_type(value: Any) -> bool:
    """Of a number, or an array of any library's. That of 1 + 0j is complex too."""
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))


def _is_complex_number(value: Any) -> bool:
    return isinstance(value, complex) or (not isinstance(value, float | sp.Basic) and has_complex_type(value))


def mentions_i(values: Iterable[Any]) -> bool:
    """Whether any of these numbers, formulas or arrays of them has an imaginary unit."""
    members = [member for value in values for member in _members(value)]
    nodes = walk((member for member in members if isinstance(member, sp.Basic)), {}, parts_of)
    return any(node is sp.I for node, _ in nodes) or any(
        has_imaginary_number(member) if isinstance(member, str) else _is_complex_number(member)
        for member in members
    )


def listed_names(given: Any) -> list[str]:
    """From the argument `complex`."""
    listed = [given] if is_one_name(given) else [] if given is None else given
    if not isinstance(listed, Iterable | sp.MatrixBase):
        raise ModelError(f"complex must be a list of names or symbols, not {given!r:.60}.")
    return [_stem_of(key) for key in listed]


def given_names(arguments: Mapping[str, Any]) -> set[str] | None:
    """Those that show before any formula is read. None for a model that has nothing complex."""
    params, initial = (arguments[key] or {} for key in ("params", "initial"))
    names = set(listed_names(arguments.get("complex")))
    if mentions_i(params.values()):
        names |= {_stem_of(key) for key, default in params.items() if mentions_i([default])}
    if not (names or arguments.get("complex") is not None or mentions_i(initial.values())):
        return None
    return names | {_stem_of(key) for key, v in initial.items() if any(map(_is_complex_number, _members(v)))}


def complete_names(scope: Scope, initial: Mapping[sp.Basic, sp.Basic]) -> None:
    """Add the states whose initial formulas are complex, and check all."""
    assert scope.complex is not None
    splitter = Splitter(frozenset(scope.complex))
    for state, value in initial.items():
        if splitter.split(value, f"The initial value of {name_of(state)!r}").im is not ZERO:
            scope.complex.add(_stem_of(state))
    symbols = {**scope.states, **scope.params, **scope.arrays}
    known = dict.fromkeys(map(stem, [*symbols, *scope.observables]))
    for name in sorted(scope.complex - known.keys()):
        raise ModelError(
            f"complex names {name!r}, which is no state, parameter or observable. {suggest(name, known)}"
        )
    for name, symbol in symbols.items():
        if stem(name) in scope.complex and symbol.is_extended_real:
            raise ModelError(
                f"{name!r} is complex, but SymPy takes its symbol to be real, and so drops its im and conjugate. "
                "Make the symbol without real=True or positive=True."
            )
