"""A NumPy index into the batch axes of a solution's arrays, wherever those are."""

import functools
import math
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array
from kerngen.results.deferred import Deferred, loaded
from kerngen.results.formats.zarr_array import StoredArray
from kerngen.runtime import device_array
from kerngen.runtime.device_array import DeviceArray


class BadIndex(InputError, IndexError):
    """An IndexError too, as NumPy's is."""


class Selection:
    """The trajectories that `index` picks from a batch, in the shape `shape`."""

    def __init__(self, batch: tuple[int, ...], index: Any) -> None:
        self._batch = batch
        try:
            parts = tuple(map(_own_copy, index if isinstance(index, tuple) else (index,)))
            self.shape: tuple[int, ...] = np.broadcast_to(False, batch)[parts].shape
        except (IndexError, TypeError, ValueError) as error:
            raise BadIndex(f"member takes a NumPy index into the batch shape {batch}: {error}") from None
        # With an ellipsis NumPy gives an array even of one element.
        self._index = parts if any(part is ... for part in parts) else (*parts, ...)
        self.gives_views = not any(isinstance(part, np.ndarray) for part in parts)
        # Where each one lay on each axis of the batch, with a length of 1 along the axes where that is the same.
        self.positions = tuple(
            _compact(np.broadcast_to(counter, batch)[self._index])
            for counter in np.indices(batch, sparse=True)
        )

    def of_output(self, array: Any) -> Any:
        """From an array with the batch's shape, and then axes of its own. It stays on disk or on the GPU."""
        own = array.shape[len(self._batch) :]
        if isinstance(array, StoredArray):
            if self._batch and not array.is_loaded:
                return array.part(tuple(np.broadcast_to(at, self.shape) for at in self.positions))
        elif isinstance(array, Deferred) and not array.is_loaded:
            return Deferred(self.shape + own, array.dtype, functools.partial(self._indexed, array))
        elif isinstance(array, DeviceArray) and not self.gives_views:
            return self._taken(array, own)
        return self._indexed(array)

    def of_input(self, array: Any) -> Any:
        """From an array that has a length of 1 where it does not vary. So has the result."""
        first = np.zeros((1,) * len(self.shape), np.intp)
        lengths, own = array.shape[: len(self._batch)], array.shape[len(self._batch) :]
        places = [first if n == 1 else at for n, at in zip(lengths, self.positions, strict=True)]
        shape = np.broadcast_shapes(first.shape, *(at.shape for at in places)) + own
        read = functools.partial(_gathered, array, places, shape)
        return read() if isinstance(array, np.ndarray) else Deferred(shape, array.dtype, read)

    def _indexed(self, array: Any) -> Any:
        return loaded(array)[(*self._index, *[slice(None)] * (array.ndim - len(self._batch)))]

    def _taken(self, array: DeviceArray, own: tuple[int, ...]) -> DeviceArray:
        launcher = device_array.launcher_of(array)
        taken = device_array.empty(launcher, (math.prod(self.shape), *own), array.dtype)
        if taken.size:
            rows = np.broadcast_to(flat_indices(self.positions, self._batch), self.shape).astype(np.int64)
            listed = device_array.upload(launcher, rows.ravel())
            device_array.take(taken, array, listed)
            launcher.wait()
        return taken.reshape(self.shape + own)


def flat_indices(positions: tuple[Array, ...], shape: tuple[int, ...]) -> Any:
    """In C order, over as many of the first axes of `shape` as there are `positions`."""
    return np.ravel_multi_index(positions, shape[: len(positions)]) if positions and all(shape) else 0


def _own_copy(part: Any) -> Any:
    """Some arrays are read later, by which time the user may have changed the index."""
    if part is None or part is ... or isinstance(part, slice):
        return part
    array = np.asarray(part).copy()
    if array.dtype.kind in "iu" and not array.ndim:
        return int(array)
    return array.astype(np.intp) if isinstance(part, list | tuple | range) and not array.size else array


def _compact(positions: Array) -> Array:
    for axis in range(positions.ndim):
        first = positions[(*[slice(None)] * axis, slice(1))]
        if not positions.strides[axis] or (positions == first).all():
            positions = first
    return positions


def _gathered(array: Any, places: list[Any], shape: tuple[int, ...]) -> Array:
    index: Any = (*places, ...)
    found: Array = np.asarray(loaded(array))[index]
    return found.reshape(shape)
