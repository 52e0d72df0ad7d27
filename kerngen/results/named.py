"""Arrays that are looked up by a name, a symbol, or the name of a whole array of states."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kerngen.errors import MissingName, suggest
from kerngen.inputs.arrays import Array
from kerngen.model.expressions import name_of
from kerngen.model.scope import name_grid
from kerngen.results.contents import Contents
from kerngen.results.deferred import loaded
from kerngen.results.grids import Grids, grids_in, locate, moved_last
from kerngen.runtime.anywhere import stack_last
from kerngen.wording import listing


def elements_of(base: str, names: Iterable[str]) -> Array | None:
    """The names base[i, j], in the shape of the grid that they fill; None if they fill none."""
    pattern = re.compile(re.escape(base) + r"\[(-?\d+(?:, -?\d+)*)\]")
    found = {tuple(map(int, m[1].split(", "))): m[0] for m in map(pattern.fullmatch, names) if m}
    return name_grid(found)


class NamedArrays(Mapping[Any, Array]):
    """A read-only dict. "u" gives u[0], u[1], ... on trailing axes."""

    def __init__(
        self,
        arrays: Mapping[str, Array],
        what: str,
        caveat: str = "",
        grids: Grids | None = None,
        later: int = 0,
    ) -> None:
        """`caveat` says why a name may be missing. Those with `grids` are whole, but listed by their elements.

        Each has `later` axes that follow those of an array.
        """
        self._arrays, self._what, self._caveat, self._later = arrays, what, caveat, later
        self._grids = {name: grid for name, grid in (grids or {}).items() if name in arrays}

    def __getitem__(self, key: Any) -> Array:
        name = name_of(key)
        if name in self._arrays:
            return loaded(self._arrays[name])
        if element := locate(name, self._grids):
            index: Any = (..., *element[1], *[slice(None)] * self._later)
            part: Array = loaded(self._arrays[element[0]])[index]
            return part
        names = elements_of(name, self._arrays)
        if names is None:
            hint = f"{self._caveat} {suggest(name, self._arrays)}".lstrip()
            raise MissingName(f"There is no {self._what} named {name!r}. {hint}")
        stacked = stack_last([self._arrays[str(element)] for element in names.flat])
        found: Array = moved_last(stacked.reshape(stacked.shape[:-1] + names.shape), self._later, names.ndim)
        return found

    def __iter__(self) -> Iterator[str]:
        for name in self._arrays:
            yield from self._grids[name].elements() if name in self._grids else [name]

    def __len__(self) -> int:
        return len(self._arrays) + sum(grid.size - 1 for grid in self._grids.values())

    def __repr__(self) -> str:
        by_shape: dict[tuple[int, ...], list[str]] = {}
        for name, array in self._arrays.items():
            by_shape.setdefault(array.shape, []).append(name)
        groups = [f"{listing(names)} with shape {shape}" for shape, names in by_shape.items()]
        return f"<Arrays by name: {'; '.join(groups[:4]) or 'none'}{'; ...' * (len(groups) > 4)}>"


class FinalStates(NamedArrays):
    """``sol.final``. A solve that starts from it can see where it came from."""

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents.named("final"), "state", grids=grids_in(contents.facts, "state"))
        self.contents = contents
