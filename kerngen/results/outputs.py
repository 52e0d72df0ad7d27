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
_MANY_SAVED = 32  # Names, beyond which one save overflows the ways of a cache's sets.
_CACHE_LINE, _BLOCK_BYTES = 64, 2**17


@dataclass
class Outputs:
    """`values` and `counts`, whose rows the layout names. The last row of `counts` is for packed ones.

    Of a GPU's counts only that row travels, and each of the others is unpacked when it is first read.
    """

    values: Any
    counts: Any
    keeping: Any = None  # What a Simulation's next window starts from.
    # By the number of one of COUNT_ROWS, the columns that have yet to be unpacked.
    _packed: dict[int, list[Range]] = field(default_factory=dict)

    @classmethod
    def empty(cls, layout: Layout, count: int, saves: int, gpu: Launcher | None = None) -> "Outputs":
        return cls(
            anywhere.empty(gpu, (layout.value_rows(saves), count), layout.dtype),
            anywhere.empty(gpu, (layout.count_rows + 1, count), np.int32),
            anywhere.empty(gpu, (layout.kept_rows, count), layout.dtype) if layout.kept_rows else None,
        )

    @classmethod
    def for_kernel(
        cls, layout: Layout, count: int, saves: int, on_host: bool, gpu: Launcher | None
    ) -> "Outputs":
        """As `empty`. A processor saves down a column, and rows a power of two apart would share a few cache sets."""
        collide = count > 0 and count % 64 == 0 and layout.value_rows(saves) >= _MANY_SAVED * saves > 0
        if not (on_host and collide) or layout.kept_rows:
            return cls.empty(layout, count, saves, gpu)
        spaced = cls.empty(layout, count + _CACHE_LINE // np.dtype(layout.dtype).itemsize, saves)
        return cls(spaced.values[:, :count], spaced.counts[:, :count])

    def close_gaps(self) -> None:
        """Moves the values of `for_kernel` together in place, since some libraries take only compact arrays."""
        spaced = self.values
        if self.stride > spaced.shape[1] > 0:
            rows, count = spaced.shape
            self.values = np.lib.stride_tricks.as_strided(
                spaced, strides=(count * spaced.itemsize, spaced.itemsize)
            )
            for row in range(0, rows, block := max(1, _BLOCK_BYTES // spaced[0].nbytes)):
                self.values[row : row + block] = spaced[row : row + block]
            self.counts = self.counts.copy()

    @property
    def stride(self) -> int:
        """The numbers from one row to the next."""
        values = self.values
        return int(
            values.shape[1] if self.gpu else max(values.strides[0] // values.itemsize, values.shape[1])
        )

    @property
    def matrices(self) -> dict[str, Any]:
        """By the names of the kernel's arguments."""
        found = {"values": self.values, "counts": self.counts}
        return found if self.keeping is None else found | {"keeping": self.keeping}

    @property
    def gpu(self) -> Launcher | None:
        """The launcher of the device that holds them."""
        return device_array.launcher_of(self.values) if isinstance(self.values, DeviceArray) else None

    def as_buffers(self, launcher: Launcher, start: int) -> dict[str, Any] | None:
        """The columns from `start` on, if this launcher's kernels can write there."""
        if self.stride >= 2**31 or not (launcher.shares_memory or launcher is self.gpu):
            return None
        arrays = {name: matrix[:, start:] for name, matrix in self.matrices.items()}
        return arrays if launcher.shares_memory else {k: device_array.buffer_of(a) for k, a in arrays.items()}

    def fetch(self, launcher: Launcher, buffers: dict[str, Any], columns: Range, packed: bool) -> None:
        """Fill these columns from a chunk's own buffers."""
        part, own, packed = slice(*columns), len(COUNT_ROWS), packed and not self.gpu
        first, rows = (own, self.counts[own:, part]) if packed else (0, self.counts[:-1, part])
        anywhere.fill(rows, launcher, buffers["counts"], first * rows.shape[1] * rows.dtype.itemsize)
        anywhere.fill(self.values[:, part], launcher, buffers["values"])
        if self.keeping is not None:
            anywhere.fill(self.keeping[:, part], launcher, buffers["keeping"])
        for row in range(own * packed):
            self._packed.setdefault(row, []).append(columns)

    def is_packed(self, row: int) -> bool:
        return row in self._packed

    def count(self, row: int) -> Any:
        """A row of `counts`."""
        if self.is_packed(row):
            shift, width = PACKING[COUNT_ROWS[row]]
            for start, stop in self._packed.get(row, ()):
                self.counts[row, start:stop] = self.counts[-1, start:stop] >> shift & 2**width - 1
            self._packed.pop(row, None)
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
        if other.keeping is not None:
            # The stiff method keeps fewer rows.
            anywhere.put_columns(self.keeping[: len(other.keeping), part], indices, other.keeping)
