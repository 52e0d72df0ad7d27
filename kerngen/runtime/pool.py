"""Device buffers that serve one chunk after another, since allocating and freeing them stalls a GPU."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

_SMALLEST_BYTES = 1024


class BufferPool:
    """The idle buffers of one device. Any thread may call it."""

    def __init__(self, kept_bytes: int) -> None:
        self._kept_bytes = kept_bytes
        self._idle: list[tuple[int, Any]] = []  # Each one's size and itself, the longest idle first.
        self._leases = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def lease(self, allocate: Callable[[int], Any]) -> Iterator[Callable[[int], Any]]:
        """Gives a function from a size to a buffer. The caller must wait for the device before it leaves.

        After an error the buffers may still be in use, so they are not taken back.
        """
        taken: list[tuple[int, Any]] = []

        def take(size: int) -> Any:
            size = max(size, _SMALLEST_BYTES)
            found = self._take_idle(size)
            if found is None:
                # Or buffers of sizes that never come again would pile up during a long solve.
                self._trim()
                found = size, allocate(size)
            taken.append(found)
            return found[1]

        with self._lock:
            self._leases += 1
        try:
            yield take
            with self._lock:
                self._idle += taken
        finally:
            with self._lock:
                self._leases -= 1
            if not self._leases:
                self._trim()

    def _take_idle(self, size: int) -> tuple[int, Any] | None:
        with self._lock:
            fitting = [(have, k) for k, (have, _) in enumerate(self._idle) if size <= have <= 4 * size]
            return self._idle.pop(min(fitting)[1]) if fitting else None

    def _trim(self) -> None:
        """Free the longest idle buffers, until the rest are few enough to keep."""
        with self._lock:
            excess = sum(size for size, _ in self._idle) - self._kept_bytes
            while excess > 0:
                excess -= self._idle.pop(0)[0]

    def clear(self) -> bool:
        """Free all idle buffers, and say whether there were any."""
        with self._lock:
            idle, self._idle = self._idle, []
        return bool(idle)
