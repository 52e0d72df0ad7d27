"""The progress bar of a solve: tqdm's, shared by the threads that solve."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, Self

QUIET_SECONDS = 2.0


class ProgressBar:
    """Counts finished trajectories, in a ``with`` block. Any thread may call `update`."""

    def __init__(self, total: float, wanted: bool | None, unit: str = "trajectories") -> None:
        """If `wanted` is None, it shows only to a person, and only once the run proves long."""
        self._total, self._wanted, self._unit = total, wanted, unit
        self._done: float = 0
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._wanted:
            self._bar = self._open()
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._wanted = False
            if self._bar is not None:
                self._bar.close()

    def part(self) -> Callable[[int], None]:
        """A function that is told how many trajectories of one chunk are done so far."""
        shown = 0

        def show(done: int) -> None:
            nonlocal shown
            self.update(max(0, done - shown))
            shown = max(shown, done)

        return show

    def update(self, count: float) -> None:
        """Add `count` trajectories. With 0, only the clock moves."""
        with self._lock:
            self._done = min(self._done + count, self._total)
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)
            # A small solve reports only its end, and so pays neither for importing tqdm nor for a bar.
            elif self._wanted is None and self._done < self._total and _has_stderr():
                self._bar = self._open()

    def remark(self, text: str) -> None:
        """Shown after the counts, from the next update on."""
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def _open(self) -> Any:
        return _tqdm()(
            total=self._total,
            initial=self._done,
            delay=0 if self._wanted else QUIET_SECONDS,
            # None means only on a terminal, which a notebook's output is not.
            disable=False if self._wanted or "ipykernel" in sys.modules else None,
            unit=f" {self._unit}",
            unit_scale=True,
            # Lets a heartbeat redraw.
            miniters=0,
            # Averages the whole run, since chunks end in bursts.
            smoothing=0,
            leave=False,
        )


def _has_stderr() -> bool:
    """tqdm fails on a stream that is absent or closed, and takes one without `isatty` for a terminal."""
    return hasattr(sys.stderr, "isatty") and not getattr(sys.stderr, "closed", False)


@functools.cache
def _tqdm() -> Any:
    from tqdm.auto import tqdm

    class Bar(tqdm):
        # A bar that nobody sees must not leave a thread behind, nor fix multiprocessing's start method.
        monitor_interval = 0
        _lock = threading.RLock()

    return Bar
