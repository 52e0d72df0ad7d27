"""The arrays that kernels fill, on the host or on a GPU: a column for each trajectory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.kernel.layout import COUNT_ROWS, PACKING, Layout
from kerngen.runtime import anywhere, device_array
from kerngen.runtime.device_array import DeviceArray
from kerngen.runtime.launcher import Launcher

Range = tuple[int, int]


@dataclass
class Outputs:
    """`values` and `counts`, whose rows the layout names. The last row of `counts` is for packed ones.

    Of a GPU's counts only that row travels, and each of the others is unpacked when it is first read.
    """

    values: Any
    counts: Any
    # For each of COUNT_ROWS, the columns that have yet to be unpacked.
    _packed: list[list[Range]] = field(default_factory=lambda: [[] for _ in COUNT_ROWS])

    @classmethod
    def empty(cls, layout: Layout, count: int, saves: int, gpu: Launcher | None = None) -> "Outputs":
        values, counts = (layout.value_rows(saves), count), (layout.count_rows + 1, count)
        if gpu is None:
            return cls(np.empty(values, layout.dtype), np.empty(counts, np.int32))
        return cls(device_array.empty(gpu, values, layout.dtype), device_array.empty(gpu, counts, np.int32))

    @property
    def gpu(self) -> Launcher | None:
        """The launcher of the device that holds them."""
        return device_array.launcher_of(self.values) if isinstance(self.values, DeviceArray) else None

    def as_buffers(self, launcher: Launcher, start: int) -> dict[str, Any] | None:
        """The columns from `start` on, if this launcher's kernels can write there."""
        if self.values.shape[1] >= 2**31 or not (launcher.shares_memory or launcher is self.gpu):
            return None
        arrays = {"values": self.values[:, start:], "counts": self.counts[:, start:]}
        return arrays if launcher.shares_memory else {k: device_array.buffer_of(a) for k, a in arrays.items()}

    def fetch(self, launcher: Launcher, buffers: dict[str, Any], columns: Range, packed: bool) -> None:
        """Fill these columns from a chunk's own buffers."""
        part, own, packed = slice(*columns), len(COUNT_ROWS), packed and not self.gpu
        first, rows = (own, self.counts[own:, part]) if packed else (0, self.counts[:-1, part])
        anywhere.fill(rows, launcher, buffers["counts"], first * rows.shape[1] * rows.dtype.itemsize)
        anywhere.fill(self.values[:, part], launcher, buffers["values"])
        for waiting in self._packed if packed else ():
            waiting.append(columns)

    def is_packed(self, row: int) -> bool:
        return row < len(COUNT_ROWS) and bool(self._packed[row])

    def count(self, row: int) -> Any:
        """A row of `counts`."""
        if self.is_packed(row):
            shift, width = PACKING[COUNT_ROWS[row]]
            for start, stop in self._packed[row]:
                self.counts[row, start:stop] = self.counts[-1, start:stop] >> shift & 2**width - 1
            self._packed[row] = []
        return self.counts[row]

    def unpacked_counts(self) -> Array:
        """Every row but the packed one."""
        for row in range(len(COUNT_ROWS)):
            self.count(row)
        counts: Array = self.counts[:-1]
        return counts

    def put(self, columns: Range, indices: Any, other: "Outputs") -> None:
        """Replace some of these columns, which are not packed, by all of `other`'s."""
        part = slice(*columns)
        anywhere.put_columns(self.values[:, part], indices, other.values)
        anywhere.put_columns(self.counts[:-1, part], indices, other.unpacked_counts())
