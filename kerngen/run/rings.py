"""The size of the rings in which a kernel keeps the past of delayed states. It changes no result."""

import weakref

import numpy as np

from kerngen.kernel.code import SolverCode
from kerngen.run.kernels import Kernel
from kerngen.runtime.host import host_memory

FEWEST_PIECES, GROWTH, MOST_PIECES = 64, 4, 2**28
_MOST_REMEMBERED = 2**14  # One trajectory that crawls must not cost every later solve its memory.
_MEMORY_SHARE = 1 / 8
_sufficed: weakref.WeakKeyDictionary[SolverCode, int] = weakref.WeakKeyDictionary()


class Rings:
    """They start as large as an earlier chunk needed."""

    def __init__(self, kernel: Kernel) -> None:
        self._code, launcher = kernel.code, kernel.launcher
        assert self._code.plan.delays is not None
        self._delays = self._code.plan.delays
        self._vector_bytes = np.dtype(self._code.layout.dtype).itemsize * kernel.lanes.count
        self._room = int(
            _MEMORY_SHARE * (host_memory() if launcher.shares_memory else launcher.free_memory())
        )
        self.pieces = _sufficed.get(self._code, FEWEST_PIECES)

    @property
    def bytes_each(self) -> int:
        """For one work-item."""
        return self._delays.ring_numbers(self.pieces) * self._vector_bytes

    @property
    def fitting(self) -> int:
        """The work-items that there is room for."""
        return max(1, self._room // self.bytes_each)

    def grow(self) -> bool:
        """False if there is no room."""
        if GROWTH * self.bytes_each > self._room or self.pieces >= MOST_PIECES:
            return False
        self.pieces *= GROWTH
        _sufficed[self._code] = min(self.pieces, _MOST_REMEMBERED)
        return True
