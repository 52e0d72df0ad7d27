"""Arrays of a solution that stay on disk, on the GPU or packed until they are asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.runtime.anywhere import converted


class Deferred:
    """An array's shape and dtype, and the way to read it."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], read: Callable[[], Any]) -> None:
        self.shape, self.dtype, self.ndim, self._read = shape, dtype, len(shape), read

    @cached_property
    def values(self) -> NDArray[Any]:
        return np.asarray(self._read())

    @property
    def is_loaded(self) -> bool:
        return "values" in vars(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # Not kept, so that copying a large store holds one array at a time.
        array = self.values if self.is_loaded else self._read()
        return np.array(array, dtype) if copy else np.asarray(array, dtype)


class DeferredCounts(Deferred):
    """A row of counts that is still packed, or `on_device`. Users get it as a NumPy array."""

    def __init__(
        self, shape: tuple[int, ...], dtype: type, read: Callable[[], Any], on_device: Any = None
    ) -> None:
        super().__init__(shape, np.dtype(dtype), lambda: np.asarray(read(), dtype))
        self._on_device = on_device

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.values,)

    def in_place(self) -> Any:
        """For a framework: without a trip through the host, if it is on a GPU."""
        return self.values if self._on_device is None else converted(self._on_device, self.dtype)


def loaded(array: Any) -> NDArray[Any]:
    """The values of a Deferred; any other array as it is."""
    found: NDArray[Any] = array.values if isinstance(array, Deferred) else array
    return found
