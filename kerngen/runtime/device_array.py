"""Arrays that stay on a CUDA or HIP device."""

import functools
import math
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.emit.source import Source
from kerngen.errors import InputError
from kerngen.runtime import dlpack
from kerngen.runtime.driver import Buffer, DriverLauncher, Kernel
from kerngen.runtime.launcher import Launcher
from kerngen.targets.catalogue import RUNTIMES

# The structs of device_copy.cu.
_MAX_AXES = 16
_SIDE = np.dtype(
    [("start", "i8"), ("shape", "i8", _MAX_AXES), ("strides", "i8", _MAX_AXES)]
    + [(name, "i4") for name in ("axes", "element", "listed", "unused")],
    align=True,
)
_COPY = np.dtype(
    [("first", "i8"), ("end", "i8"), ("columns", "i8"), ("to", _SIDE), ("from", _SIDE)], align=True
)
_LAUNCH_ITEMS = 2**30  # HIP counts a launch's threads in 32 bits.


@functools.cache
def _kernel(launcher: DriverLauncher, file: str, entry: str) -> Kernel:
    return launcher.compile(
        Source(entry, resources.files(__package__).joinpath(file).read_text(), (), "float64")
    )


def launch_over(count: int, file: str, entry: str, settings: NDArray[Any], *arrays: "DeviceArray") -> None:
    """Start a kernel of this package with a thread for each item. `settings` has a `first` and an `end`."""
    launcher, buffers = arrays[0]._launcher, [buffer_of(array) for array in arrays]
    for first in range(0, count, _LAUNCH_ITEMS):
        settings["first"], settings["end"] = first, min(first + _LAUNCH_ITEMS, count)
        launcher.launch(
            _kernel(launcher, file, entry), min(_LAUNCH_ITEMS, count - first), [settings, *buffers]
        )


class DeviceArray:
    """A result on the GPU. Give it to any library's ``from_dlpack``, or to ``np.asarray`` for a host copy.

    Indexing by integers and slices, `reshape` and `transpose` work as in NumPy.
    """

    def __init__(self, launcher: DriverLauncher, view: dlpack.View) -> None:
        self._launcher, self._view = launcher, view
        self.shape, self.dtype = view.shape, view.dtype
        self.ndim, self.size = len(view.shape), math.prod(view.shape)

    def __repr__(self) -> str:
        device = self._launcher.device
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={device.target}:{device.index})"

    def __len__(self) -> int:
        """The length of the first axis."""
        return len(self._view.outline())

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __eq__(self, other: object) -> bool:
        # Comparing identities instead would be silently wrong.
        raise TypeError("A GPU result does no arithmetic: pass it to from_dlpack or np.asarray first.")

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process, so a copy or a pickle is a NumPy array."""
        return np.asarray, (np.asarray(self),)

    def __getitem__(self, key: Any) -> "DeviceArray":
        """Part of the array, by integers and slices. It stays on the device."""
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == 2 and isinstance(parts[1], np.ndarray) and parts[1].dtype.kind == "i":
            if parts[0] is ...:
                return _take_last(self, parts[1])
            if self.ndim == 2 and isinstance(parts[0], slice):
                return _take_last(self[parts[0]], parts[1])
        if not is_basic(key):
            raise IndexError("A GPU result takes only integers and slices: pass it to from_dlpack first.")
        # With an ellipsis NumPy gives a view even of one element, and reads nothing.
        whole = parts if ... in parts else (*parts, ...)
        return rearranged(self, lambda outline: outline[whole])

    def transpose(self, *axes: Any) -> "DeviceArray":
        """A view with its axes in another order."""
        return rearranged(self, lambda outline: outline.transpose(*axes))

    def reshape(self, *shape: Any) -> "DeviceArray":
        """The same elements in another shape: a view if possible, else a copy on the device."""
        wanted = np.broadcast_to(0, self.size).reshape(*shape).shape
        if self.size and (strides := _reshaped_strides(self._view.outline(), wanted)) is not None:
            view = self._view
            return DeviceArray(
                self._launcher, dlpack.View(view.address, wanted, strides, self.dtype, view.owner)
            )
        return duplicate(self, wanted)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy on the host, for ``np.asarray``."""
        if copy is False:
            raise ValueError("An array on the GPU cannot become a NumPy array without a copy.")
        packed = self if self._view.outline().flags.c_contiguous else duplicate(self, self.shape)
        result = np.empty(self.shape, self.dtype)
        self._launcher.download(result, buffer_of(packed))
        return result if dtype is None else result.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._launcher.device
        return dlpack.DEVICE_TYPES[device.target], device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """For ``from_dlpack``. The values are already complete, so no `stream` needs to wait."""
        here = self.__dlpack_device__()
        if dl_device is not None and dl_device[0] == dlpack.HOST and copy is not False:
            return np.asarray(self).__dlpack__()
        if dl_device is not None and tuple(dl_device) != here:
            raise BufferError(f"{self!r} cannot be lent to the DLPack device {tuple(dl_device)}.")
        # PyTorch aborts on a negative stride.
        backward = any(stride < 0 for stride in self._view.strides or ())
        if backward and copy is False:
            raise BufferError("A reversed GPU result cannot be lent without a copy.")
        lent = duplicate(self, self.shape) if copy or backward else self
        return dlpack.lend(lent._view, here, max_version)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not RUNTIMES[self._launcher.device.target].cuda_array_interface:
            raise AttributeError("Only an array on a CUDA device has __cuda_array_interface__.")
        interface = self._view.outline().__array_interface__
        return interface | {"data": (self._view.address if self.size else 0, False), "stream": None}


def is_basic(key: Any) -> bool:
    """Whether NumPy gives a view for this index."""
    return all(
        part is None
        or part is ...
        or (isinstance(part, slice | int | np.integer) and not isinstance(part, bool))
        for part in (key if isinstance(key, tuple) else (key,))
    )


def _reshaped_strides(outline: NDArray[Any], shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The strides that show `outline` in `shape`, if there are any. NumPy would copy, and so read, if not."""
    runs, strides = _runs(outline), []
    for length in reversed(shape):
        left, stride = runs.pop() if runs else (1, outline.itemsize)
        if left % length:
            return None
        strides.append(stride)
        if left > length:
            runs.append((left // length, stride * length))
    return tuple(reversed(strides))


def _runs(outline: NDArray[Any]) -> list[tuple[int, int]]:
    """The length and stride of each axis, with neighbours merged where they are evenly spaced."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(outline.shape, outline.strides, strict=True):
        if runs and runs[-1][1] == length * stride:
            runs[-1] = (runs[-1][0] * length, stride)
        elif length != 1:
            runs.append((length, stride))
    return runs or [(1, outline.itemsize)]


def empty(launcher: Launcher, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    buffer = launcher.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
    return over(launcher, buffer, shape, dtype)


def over(
    launcher: Launcher, buffer: Buffer, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0
) -> DeviceArray:
    """A buffer from `offset` bytes on, as an array in C order."""
    assert isinstance(launcher, DriverLauncher)
    return DeviceArray(launcher, dlpack.View(buffer.address + offset, shape, None, np.dtype(dtype), buffer))


def upload(launcher: Launcher, array: NDArray[Any]) -> DeviceArray:
    return over(launcher, launcher.to_device(array), array.shape, array.dtype)


def launcher_of(array: DeviceArray) -> DriverLauncher:
    return array._launcher


def outline_of(array: DeviceArray) -> NDArray[Any]:
    """A NumPy array of the same layout, whose elements must not be read."""
    return array._view.outline()


def borrow(launcher: DriverLauncher, value: Any) -> DeviceArray:
    """Another library's array on the launcher's device, ready for any thread to read."""
    with launcher.current():
        array = DeviceArray(launcher, dlpack.borrow(value, launcher.stream))
    launcher.wait()
    return array


def buffer_of(array: DeviceArray) -> Buffer:
    """The memory from the array's first element on, as an argument for a launch."""
    return Buffer(array._view.address, array.size * array.dtype.itemsize, array._view.owner)


def rearranged(array: DeviceArray, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> DeviceArray:
    """The view that `arrange` takes of a NumPy array. It must not read an element, nor make a copy."""
    before = array._view.outline()
    after = arrange(before)
    address = array._view.address + after.ctypes.data - before.ctypes.data
    view = dlpack.View(address, after.shape, after.strides, array.dtype, array._view.owner)
    return DeviceArray(array._launcher, view)


def duplicate(array: DeviceArray, shape: tuple[int, ...], dtype: DTypeLike | None = None) -> DeviceArray:
    """A complete copy in C order, in this shape."""
    result = empty(array._launcher, shape, dtype or array.dtype)
    copy(result, array)
    array._launcher.wait()
    return result


def copy(to: DeviceArray, source: DeviceArray) -> None:
    """Start to copy all elements, in C order, converting their type. The two shapes may differ."""
    assert to.size == source.size
    _transfer(to, source, 1, to.size)


def take(to: DeviceArray, source: DeviceArray, rows: DeviceArray) -> None:
    """Start ``to[i] = source[rows[i]]``, with `source` seen as rows as long as those of `to`."""
    _transfer(to, source, math.prod(to.shape[1:]), to.size, rows, "from")


def put(to: DeviceArray, source: DeviceArray, rows: DeviceArray) -> None:
    """Start ``to[rows[i]] = source[i]``, with `to` seen as rows as long as those of `source`."""
    _transfer(to, source, math.prod(source.shape[1:]), source.size, rows, "to")


def broadcast_rows(array: DeviceArray, shape: tuple[int, ...], start: int, stop: int) -> DeviceArray:
    """Rows `start` to `stop`, in C order, of `array` with all axes but its last broadcast over `shape`."""
    length = array.shape[-1]
    whole = rearranged(array, lambda outline: np.broadcast_to(outline, (*shape, length)))
    if array.size == whole.size > 0 and _reshaped_strides(whole._view.outline(), (math.prod(shape), length)):
        return whole.reshape(math.prod(shape), length)[start:stop]
    rows = empty(array._launcher, (stop - start, length), array.dtype)
    _transfer(rows, whole, 1, rows.size, start=start * length)
    array._launcher.wait()
    return rows


def _take_last(array: DeviceArray, indices: NDArray[Any]) -> DeviceArray:
    launcher, listed = array._launcher, np.arange(array.shape[-1], dtype=np.int64)[indices].ravel()
    taken = empty(launcher, (*array.shape[:-1], listed.size), array.dtype)
    take(taken.transpose(), array.transpose(), upload(launcher, listed))
    launcher.wait()
    return taken.reshape((*array.shape[:-1], *indices.shape))


def _transfer(
    to: DeviceArray,
    source: DeviceArray,
    columns: int,
    count: int,
    rows: DeviceArray | None = None,
    listed: str = "",
    start: int = 0,
) -> None:
    if count == 0:
        return
    settings = np.zeros((), _COPY)
    settings["columns"], settings["from"]["start"] = columns, start
    for name, array in (("to", to), ("from", source)):
        runs, side = _runs(array._view.outline()), settings[name]
        if len(runs) > _MAX_AXES:
            raise InputError(f"A GPU array may have {_MAX_AXES} strided axes, not {len(runs)}.")
        side["shape"][: len(runs)], side["strides"][: len(runs)] = zip(*runs, strict=True)
        side["axes"], side["element"], side["listed"] = (
            len(runs),
            dlpack.ELEMENTS.index(array.dtype),
            name == listed,
        )
    launch_over(
        count, "device_copy.cu", "device_copy", settings, to, source, source if rows is None else rows
    )
