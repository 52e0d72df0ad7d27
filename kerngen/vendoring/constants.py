"""The header's names for rows. A whole array has one, for its start, and others for its shape."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.emit.names import identifiers
from kerngen.results.grids import Grid, grids_in, places


@dataclass(frozen=True)
class Rows:
    """One row, or those of a whole array, one after another."""

    name: str
    start: int
    grid: Grid | None = None

    @property
    def count(self) -> int:
        return self.grid.size if self.grid else 1

    @property
    def lengths(self) -> dict[str, int]:
        """By the endings of their constants."""
        shape = self.grid.shape if self.grid else ()
        return dict(zip(("rows", "columns") if len(shape) == 2 else ("length",), shape, strict=False))

    @property
    def firsts(self) -> list[int]:
        """The least value of each index."""
        return [along[0] for along in self.grid.indices] if self.grid else []


class Constants:
    def __init__(self, facts: Mapping[str, Any]) -> None:
        self._facts = facts

    def rows(self, names: Sequence[str], kind: str) -> list[Rows]:
        """An array whose elements lie apart, or whose indices have gaps, keeps a name for each."""
        grids = grids_in(self._facts, kind)
        together = {
            name: grids[name]
            for name, at in places(names, grids)
            if np.ndim(at) and np.all(np.diff(np.ravel(at)) == 1) and _is_plain(grids[name])
        }
        return [Rows(name, int(np.min(at)), together.get(name)) for name, at in places(names, together)]

    def numbered(self, names: Sequence[str], kind: str) -> Iterator[tuple[str, Rows, dict[str, int]]]:
        """Each one's identifier, its rows, and the constants for its shape."""
        found = self.rows(names, kind)
        shapes = [f"{rows.name}_{ending}" for rows in found for ending in rows.lengths]
        spelt = [name.upper() for name in identifiers([*(rows.name for rows in found), *shapes], "")]
        later = iter(spelt[len(found) :])
        for name, rows in zip(spelt, found, strict=False):
            yield name, rows, {next(later): length for length in rows.lengths.values()}


def _is_plain(grid: Grid) -> bool:
    has_gaps = any(along[-1] - along[0] != len(along) - 1 for along in grid.indices)
    return bool(grid.sparse_shape) or (len(grid.indices) <= 2 and not has_gaps)
