"""GPU arrays that can be changed in place, so that NumPy code which edits a Simulation runs on any target."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from kerngen.runtime import anywhere, device_array, dlpack
from kerngen.runtime.device_array import DeviceArray, is_basic


class EditableArray(NDArrayOperatorsMixin, DeviceArray):
    """What ``from_dlpack`` gives shares its memory. NumPy's operations work too, by way of the host."""

    @classmethod
    def of(cls, array: DeviceArray) -> "EditableArray":
        return cls(array._launcher, array._view)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Read-only unless a copy is asked for, since a change to it would be lost."""
        self._launcher.wait_for_others()
        values = super().__array__(dtype, copy)
        values.flags.writeable = bool(copy)
        return values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A GPU array has no attribute {name!r}.")
        return getattr(np.asarray(self), name)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self.of(super().__getitem__(key)) if is_basic(key) else np.asarray(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_basic(key):
            self._launcher.wait_for_others()
            anywhere.assign(self[key], self._readable(value))
        else:
            values = self.__array__(copy=True)
            values[key] = self._on_host(value)
            anywhere.assign(self, values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at":
            return NotImplemented
        out = options.get("out", ())
        copies = tuple(x.__array__(copy=True) if isinstance(x, EditableArray) else x for x in out)
        result = getattr(ufunc, method)(
            *map(self._on_host, inputs), **options | ({"out": copies} if out else {})
        )
        for array, values in zip(out, copies, strict=True):
            if array is not values:
                anywhere.assign(array, values)
        return result if not out else out if len(out) > 1 else out[0]

    def _readable(self, value: Any) -> Any:
        """A copy of an array on this GPU, which may overlap this one; anything else as it is."""
        device = self._launcher.device
        if dlpack.location(value) != (device.target, device.index):
            return value
        array = device_array.borrow(self._launcher, value)
        return device_array.duplicate(array, array.shape)

    def _on_host(self, value: Any) -> Any:
        return (
            np.asarray(value if isinstance(value, DeviceArray) else self._readable(value))
            if dlpack.location(value)
            else value
        )
