"""A model's symbols, by name."""

from collections.abc import Iterator, Mapping
from typing import Any

import sympy as sp

from kerngen.errors import MissingName, suggest
from kerngen.model.expressions import name_of
from kerngen.model.ranges import split_name
from kerngen.model.scope import Scope
from kerngen.model.spelling import respelt


class Symbols(Mapping[str, Any]):
    """A read-only dict of the time, the states, the parameters, their IndexedBases and the observables."""

    def __init__(self, scope: Scope) -> None:
        self._symbols = {scope.time.name: scope.time, **scope.states, **scope.params, **scope.arrays}
        for name, base in scope.bases().items():
            self._symbols.setdefault(name, base)
        # SymPy would drop the conjugate of a real symbol.
        assumptions = {"real": True} if scope.complex is None else {}
        for name in scope.observables:
            base, indices = split_name(name)
            is_element = indices and isinstance(self._symbols.get(base), sp.IndexedBase)
            self._symbols.setdefault(
                name,
                sp.Indexed(self._symbols[base], *indices) if is_element else sp.Symbol(name, **assumptions),
            )

    def __getitem__(self, key: Any) -> Any:
        name = name_of(key)
        if name not in self._symbols:
            name = respelt(name, self._symbols)
        if name not in self._symbols:
            raise MissingName(f"The model has no symbol named {name!r}. {suggest(name, self._symbols)}")
        return self._symbols[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)

    def __repr__(self) -> str:
        return repr(self._symbols)
