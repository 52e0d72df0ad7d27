"""The parameters' values at the start, as ``sol.params`` gives them."""

import functools
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.results.complexes import COMPLEX, by_whole_name
from kerngen.results.contents import Contents
from kerngen.results.deferred import Deferred
from kerngen.results.grids import Grid, grids_in
from kerngen.results.named import NamedArrays

_UNRECORDED = "This solution is from a file that records only the parameters that vary."


def parameters(contents: Contents) -> NamedArrays:
    """Each has the batch's shape, then its own axes. None is read or broadcast until it is asked for."""
    varying = contents.named("param") | contents.named("array_param")
    listed = dict.fromkeys(varying) if contents.params is None else contents.params
    arrays: dict[str, Any] = {}
    matrices = grids_in(contents.facts, "matrix")
    for name, shared in listed.items():
        values = varying[name] if shared is None else shared
        matrix, own = matrices.get(name), values.shape[len(contents.shape) * (shared is None) :]
        shape = (*contents.shape, *(matrix.sparse_shape or matrix.shape if matrix else own))
        dtype = values.dtype if shared is None and values.dtype.kind == "f" else np.dtype(np.float64)
        arrays[name] = Deferred(shape, dtype, functools.partial(_broadcast, values, matrix, shape, dtype))
    arrays = by_whole_name(arrays) if COMPLEX in contents.facts else arrays
    return NamedArrays(arrays, "parameter", _UNRECORDED if contents.params is None else "")


def _broadcast(values: Any, matrix: Grid | None, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    values = np.asarray(values, dtype)
    return np.broadcast_to(matrix.spread(values) if matrix else values, shape)
