"""Which of a kernel's names make up whole arrays: the fact that `results.grids` reads."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.kernel.layout import Layout
from kerngen.kernel.spec import Spec
from kerngen.model.arrays import Matrix
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.ranges import split_name
from kerngen.results.complexes import COMPLEX
from kerngen.results.grids import ARRAYS, Grid

Described = dict[str, dict[str, Any]]  # By an array's name, the other fields of its Grid.


def array_facts(model: Model, spec: Spec, layout: Layout) -> dict[str, Any]:
    """None for a model without such arrays. An array of which only some elements are kept stays in pieces."""
    declared = inventory(model)
    facts = {} if declared.written is None else {COMPLEX: True, "names": tuple(layout.saved)}
    if not (declared.axes or declared.matrices or spec.axes):
        return facts
    axes, matrices = tuple(declared.axes.items()), _matrices(model)
    states = _whole(tuple(layout.states), axes)
    observables = _whole(tuple(model.observables), axes)
    saved = _all_among(states | observables, layout.saved)
    lists = tuple((name, (f"{name}_index",)) for name in declared.arrays if name not in matrices)
    by = _all_among(states | matrices, layout.directions) | _whole(tuple(layout.directions), lists)
    events = _whole(tuple(log.name for log in layout.logs), axes)
    kinds = {
        "saved": saved | _whole(tuple(layout.summaries), spec.axes),
        # A log holds observables as it does states.
        "state": states | (observables if any(log.observed for log in layout.logs) else {}),
        "event": {
            name: fields for name, fields in events.items() if _are_alike(Grid(name, **fields), layout)
        },
        "by": by,
        "matrix": matrices,
    }
    return facts | {ARRAYS: kinds, "names": tuple(layout.saved)}


@functools.lru_cache(64)
def _whole(names: tuple[str, ...], axes: tuple[tuple[str, Sequence[str]], ...]) -> Described:
    """Those of the arrays with `axes` whose elements among `names` fill a grid."""
    elements: dict[str, list[tuple[int, ...]]] = {base: [] for base, _ in axes}
    for base, index in map(split_name, names) if axes else ():
        if base in elements:
            elements[base].append(index)
    found = {}
    for base, own in axes:
        if {len(index) for index in elements[base]} == {len(own)}:
            indices = tuple(tuple(sorted(set(along))) for along in zip(*elements[base], strict=True))
            if math.prod(map(len, indices)) == len(elements[base]):
                found[base] = {"axes": tuple(own), "indices": indices}
    return found


def _all_among(arrays: Described, names: Sequence[str]) -> Described:
    present, grids = set(names), [Grid(name, **fields) for name, fields in arrays.items()]
    return {
        g.name: arrays[g.name] for g in grids if 0 < g.size <= len(present) and present >= {*g.elements()}
    }


def _are_alike(grid: Grid, layout: Layout) -> bool:
    """Whether these events follow one another with one kind of log, so that their rows make one block."""
    elements = grid.elements()
    first = [log.name for log in layout.logs].index(elements[0])
    logs = layout.logs[first : first + len(elements)]
    kinds = {(log.length, log.last, log.last_firing) for log in logs}
    return len(kinds) == 1 and [log.name for log in logs] == elements


@ModelCache
def _matrices(model: Model) -> Described:
    return {name: _matrix(name, matrix) for name, matrix in inventory(model).matrices.items()}


def _matrix(name: str, matrix: Matrix) -> dict[str, Any]:
    axes = f"{name}_row", f"{name}_column"
    if matrix.pattern is None:
        return {"axes": axes, "indices": tuple(tuple(range(length)) for length in matrix.shape)}
    indices = tuple(tuple(along.tolist()) for along in np.unravel_index(matrix.pattern, matrix.shape))
    return {"axes": axes, "indices": indices, "sparse_shape": tuple(map(int, matrix.shape))}
