"""Arrays that a model defines as a whole. A kernel has a row for each element, and a solution one array for all."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.model.ranges import split_name

# The fact that lists them, by the kind of name and then by name. The kinds are "saved" (summaries too), "state",
# "event", "by" (directions of gradients) and "matrix".
ARRAYS = "arrays"


@dataclass(frozen=True)
class Grid:
    """An array's axes: their names, and the values of the index along each.

    A sparse matrix has one axis, of its entries. Its `indices` are the row and the column of each.
    """

    name: str
    axes: Sequence[str]
    indices: Sequence[Sequence[int]]
    sparse_shape: Sequence[int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.indices[:1] if self.sparse_shape else self.indices))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def elements(self) -> list[str]:
        """Their names, in C order."""
        texts = [list(map(str, along)) for along in self.indices]
        each = zip(*texts, strict=True) if self.sparse_shape else itertools.product(*texts)
        return [f"{self.name}[{', '.join(index)}]" for index in each]

    def spread(self, entries: Any) -> Any:
        """From a last axis with all the elements, to the array's own axes."""
        if not self.sparse_shape:
            return entries.reshape(entries.shape[:-1] + self.shape)
        whole = np.zeros((*entries.shape[:-1], *self.sparse_shape), entries.dtype)
        whole[..., self.indices[0], self.indices[1]] = np.asarray(entries)
        return whole


Grids = Mapping[str, Grid]


def grids_in(facts: Mapping[str, Any], kind: str) -> dict[str, Grid]:
    return {name: Grid(name, **fields) for name, fields in facts.get(ARRAYS, {}).get(kind, {}).items()}


def locate(name: str, grids: Grids) -> tuple[str, tuple[int, ...]] | None:
    """The dense array that has this element, and its position there."""
    base, index = split_name(name)
    if base not in grids or len(index) != len(grids[base].indices):
        return None
    pairs = list(zip(index, grids[base].indices, strict=True))
    return (base, tuple(along.index(k) for k, along in pairs)) if all(k in a for k, a in pairs) else None


def places(names: Sequence[str], grids: Grids) -> Iterable[tuple[str, int | Array]]:
    """Each whole array among `names` with its elements' places in its shape, and each other name with its place."""
    if not grids:
        return ((name, k) for k, name in enumerate(names))
    frozen = (
        Grid(name, (), tuple(map(tuple, g.indices)), g.sparse_shape and tuple(g.sparse_shape))
        for name, g in grids.items()
    )
    return _places(tuple(names), tuple(frozen))


# Spelling out a network's weights would take as long as their gradient does.
@functools.lru_cache(16)
def _places(names: tuple[str, ...], grids: tuple[Grid, ...]) -> tuple[tuple[str, int | Array], ...]:
    rest: dict[str, Any] = {name: k for k, name in enumerate(names)}
    whole = {
        grid.name: np.reshape([rest.pop(element) for element in elements], grid.shape)
        for grid in grids
        if (elements := grid.elements())[0] in rest
    }
    return tuple(sorted((rest | whole).items(), key=lambda item: np.min(item[1])))


def picked(array: Any, at: int | Array, later: int = 0) -> Any:
    """``array[..., at]``, before `later` more axes. It is a view if the places are evenly spaced."""
    if isinstance(at, int):
        return array[(..., at, *[slice(None)] * later)]
    array, flat = moved_last(array, 1, later), at.ravel()
    step = int(flat[1] - flat[0]) if flat.size > 1 else 1
    is_even = step > 0 and bool(np.all(np.diff(flat) == step))
    taken = array[..., int(flat[0]) : int(flat[-1]) + 1 : step] if is_even else array[..., flat]
    return moved_last(taken.reshape(taken.shape[:-1] + at.shape), later, at.ndim)


def moved_last(array: Any, count: int, later: int) -> Any:
    """With the `count` axes before the last `later` moved to the end."""
    axes, end = list(range(array.ndim)), array.ndim - later
    return (
        array.transpose(*axes[: end - count], *axes[end:], *axes[end - count : end])
        if count * later
        else array
    )
