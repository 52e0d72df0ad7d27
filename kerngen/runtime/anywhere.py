"""Operations on NumPy arrays and DeviceArrays alike. Each runs where its arrays are, and is complete on return."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kerngen.runtime import device_array
from kerngen.runtime.device_array import DeviceArray, duplicate, launcher_of
from kerngen.runtime.host import aligned_bytes
from kerngen.runtime.launcher import Launcher

_LONG_RUN, _ROWS_IN_CACHE = 16, 8
# The struct of device_search.cu.
_SEARCH = np.dtype(
    [("first", "i8"), ("end", "i8"), ("low", "f8"), ("high", "f8"), ("length", "i4")], align=True
)


def empty(gpu: Launcher | None, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """On that GPU, or on the host."""
    if gpu is not None:
        return device_array.empty(gpu, shape, dtype)
    return np.ndarray(shape, dtype, aligned_bytes(math.prod(shape) * np.dtype(dtype).itemsize))


def rearranged(array: Any, arrange: Callable[[Any], Any]) -> Any:
    """The view that `arrange` takes. It must not read an element, nor make a copy."""
    return device_array.rearranged(array, arrange) if isinstance(array, DeviceArray) else arrange(array)


def as_rows(matrix: Any) -> tuple[Any, int]:
    """A kernel's argument, and the distance between its rows. Only a matrix with gaps within its rows is copied."""
    outline = device_array.outline_of(matrix) if isinstance(matrix, DeviceArray) else matrix
    if outline.shape[1] > 1 and outline.strides[1] != outline.itemsize:
        return as_rows(duplicate(matrix, matrix.shape) if outline is not matrix else matrix.copy())
    buffer = matrix if outline is matrix else device_array.buffer_of(matrix)
    return buffer, outline.strides[0] // outline.itemsize


def send(launcher: Launcher, buffer: Any, array: Any, offset: int, dtype: DTypeLike) -> None:
    """As `launcher.upload`, which only starts the copy."""
    if isinstance(array, DeviceArray):
        device_array.copy(device_array.over(launcher, buffer, array.shape, dtype, offset), array)
    else:
        launcher.upload(buffer, array, offset, dtype)


def fill(array: Any, launcher: Launcher, buffer: Any, offset: int = 0) -> None:
    """As `launcher.download`."""
    if isinstance(array, DeviceArray):
        device_array.copy(array, device_array.over(launcher, buffer, array.shape, array.dtype, offset))
        launcher.wait()
    else:
        launcher.download(array, buffer, offset)


def assign(array: Any, values: Any) -> None:
    """``array[...] = values``, which are on the host, or on the array's GPU and apart from it."""
    if not isinstance(array, DeviceArray):
        array[...] = values
        return
    launcher = launcher_of(array)
    if not (isinstance(values, DeviceArray) and launcher_of(values) is launcher):
        values = device_array.upload(launcher, np.asarray(values, array.dtype))
    device_array.copy(array, rearranged(values, lambda outline: np.broadcast_to(outline, array.shape)))
    launcher.wait()


def converted(array: Any, dtype: DTypeLike) -> Any:
    return duplicate(array, array.shape, dtype) if isinstance(array, DeviceArray) else array.astype(dtype)


def indices_between(array: Any, low: float, high: float) -> Any:
    """The flat indices of the elements from `low` to `high`, in any order."""
    if not isinstance(array, DeviceArray):
        return np.flatnonzero((array >= low) & (array <= high))
    launcher, search = launcher_of(array), np.array((0, 0, low, high, 0), _SEARCH)
    indices, found = (
        empty(launcher, (array.size,), np.int64),
        device_array.upload(launcher, np.zeros(1, np.int64)),
    )
    values = converted(array, np.float64)
    device_array.launch_over(array.size, "device_search.cu", "list_between", search, indices, values, found)
    return indices[: int(np.asarray(found)[0])]


def take_columns(matrix: Any, indices: Any) -> Any:
    """``matrix[:, indices]``, where the indices are."""
    if not isinstance(indices, DeviceArray):
        return matrix[:, indices]
    launcher = launcher_of(indices)
    if not isinstance(matrix, DeviceArray):
        matrix = device_array.upload(launcher, np.asarray(matrix, np.float64))
    taken = empty(launcher, (len(matrix), len(indices)), matrix.dtype)
    device_array.take(taken.transpose(), matrix.transpose(), indices)
    launcher.wait()
    return taken


def _put_on_host(matrix: Any, indices: Any, columns: Any) -> None:
    """NumPy's own indexing goes down each column, which misses the cache at every row."""
    starts = np.flatnonzero(np.diff(indices, prepend=-2) != 1).tolist()
    if len(starts) * _LONG_RUN <= len(indices):
        for start, stop in itertools.pairwise([*starts, len(indices)]):
            matrix[:, indices[start] : indices[start] + stop - start] = columns[:, start:stop]
    else:
        for row in range(0, len(matrix), _ROWS_IN_CACHE):
            matrix[row : row + _ROWS_IN_CACHE, indices] = columns[row : row + _ROWS_IN_CACHE]


def put_columns(matrix: Any, indices: Any, columns: Any) -> None:
    """``matrix[:, indices] = columns``, which may be one number."""
    if not isinstance(matrix, DeviceArray):
        _put_on_host(matrix, indices, np.broadcast_to(columns, (len(matrix), len(indices))))
        return
    launcher, shape = launcher_of(matrix), (len(matrix), len(indices))
    if not isinstance(columns, DeviceArray):
        number = device_array.upload(launcher, np.array(columns, matrix.dtype))
        columns = device_array.rearranged(number, lambda outline: np.broadcast_to(outline, shape))
    device_array.put(matrix.transpose(), columns.transpose(), indices)
    launcher.wait()


def stack_last(arrays: Sequence[Any]) -> Any:
    """``np.stack(arrays, axis=-1)``."""
    first = arrays[0]
    if not isinstance(first, DeviceArray):
        return np.stack(arrays, axis=-1)
    stacked = empty(launcher_of(first), (*first.shape, len(arrays)), first.dtype)
    for index, array in enumerate(arrays):
        device_array.copy(stacked[..., index], array)
    launcher_of(first).wait()
    return stacked


def oldest_first(rings: Any, writes: Any) -> Any:
    """Each matrix on the last two axes is a ring of rows, and was written to `writes` times. Puts them in order."""
    *_, length, columns = rings.shape
    if not isinstance(rings, DeviceArray):
        oldest = np.where(writes > length, writes % length, 0)
        order = (oldest[..., None] + np.arange(length, dtype=np.int32)) % length
        return np.take_along_axis(rings, order[..., None], axis=-2)
    launcher, search = launcher_of(rings), np.array((0, 0, 0, 0, length), _SEARCH)
    listed = empty(launcher, (writes.size * length,), np.int64)
    ordered = empty(launcher, (listed.size, columns), rings.dtype)
    device_array.launch_over(
        listed.size, "device_search.cu", "list_rings", search, listed, converted(writes, np.int32)
    )
    device_array.take(ordered, rings, listed)
    launcher.wait()
    return ordered.reshape(rings.shape)
