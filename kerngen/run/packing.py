"""A chunk's inputs as the buffers that its kernel reads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Chunk
from kerngen.kernel.layout import SLOT_FIELDS
from kerngen.run.kernels import Kernel
from kerngen.runtime import anywhere
from kerngen.runtime.device_array import DeviceArray

Allocate = Callable[[int], Any]
LARGE_COLUMN = 2**15


class Packed:
    """Small columns lie together in `inputs`. Each large one for a GPU, and each on it, goes straight to its place."""

    def __init__(self, kernel: Kernel, chunk: Chunk, atol: tuple[float, ...]) -> None:
        self._launcher, self._padding = kernel.launcher, kernel.lanes.count  # SIMD lanes read past the last.
        self._apart = {
            slot: column
            for slot, column in enumerate(() if self._launcher.shares_memory else chunk.columns)
            if column is not None and (isinstance(column, DeviceArray) or column.size >= LARGE_COLUMN)
        }
        together = {k: c for k, c in enumerate(chunk.columns) if c is not None and k not in self._apart}
        size = len(atol) + sum(column.size for column in together.values())
        self.inputs = np.empty(size + self._padding, kernel.code.layout.dtype)
        self.inputs[: len(atol)], self.inputs[size:] = atol, 0
        slots = [(0,) * len(SLOT_FIELDS)] * len(chunk.columns)
        self.columns = dict(self._apart)  # By slot: what the next launch will read.
        offset = len(atol)
        for slot, column in together.items():
            self.columns[slot] = self.inputs[offset : offset + column.size].reshape(column.shape)
            self.columns[slot][...] = column
            slots[slot], offset = _slot(column, offset), offset + column.size
        offset = self.inputs.size
        for slot, column in self._apart.items():
            slots[slot], offset = _slot(column, offset), offset + column.size
        self.slots = np.array(slots, np.int32)

    def send(self, take: Allocate) -> Any:
        """The buffer `inputs`."""
        launcher, inputs, padding = self._launcher, self.inputs, self._padding
        if launcher.shares_memory:
            return inputs
        offset, size = inputs.size, inputs.itemsize
        buffer = take(size * (offset + sum(column.size for column in self._apart.values()) + padding))
        launcher.upload(buffer, inputs)
        for column in self._apart.values():
            anywhere.send(launcher, buffer, column, size * offset, inputs.dtype)
            offset += column.size
        if self._apart and padding > 1:
            launcher.upload(buffer, inputs[-padding:], size * offset)
        return buffer


def _slot(column: Array, offset: int) -> tuple[int, ...]:
    length, width = column.shape
    return offset, width > 1, width, length
