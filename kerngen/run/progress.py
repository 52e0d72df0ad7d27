"""A progress bar that costs nothing until a run proves long."""

import importlib.util
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Self

QUIET_SECONDS = 2.0


class ProgressBar:
    """Counts finished trajectories. Any thread may call `update`."""

    def __init__(self, total: float, wanted: bool | None) -> None:
        self._total, self._wanted = total, wanted
        self._done: float = 0
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.update(0)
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
            self._done += count
            elapsed = time.monotonic() - self._started
            if self._wanted is None and elapsed >= QUIET_SECONDS:
                self._wanted = _in_notebook() or _on_terminal()
            if self._wanted:
                if self._bar is None:
                    self._bar = _open_bar(self._total, elapsed)
                self._bar.update(min(self._done, self._total) - self._bar.n)


def progress_bar(total: float, wanted: bool | None) -> ProgressBar:
    """A bar for a ``with`` block. None shows it only to a person, and only once the run proves long."""
    return ProgressBar(total, wanted)


def _on_terminal() -> bool:
    try:
        return bool(sys.stderr.isatty())
    except (AttributeError, ValueError):  # No stream, or a closed one.
        return False


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _open_bar(total: float, elapsed: float) -> Any:
    widgets = _in_notebook() and importlib.util.find_spec("ipywidgets") is not None
    tqdm = importlib.import_module("tqdm.notebook" if widgets else "tqdm").tqdm
    # miniters=0 lets a heartbeat redraw. smoothing=0 averages the whole run, since chunks end in bursts.
    bar = tqdm(total=total, unit=" trajectories", unit_scale=True, miniters=0, smoothing=0, leave=False)
    # The run began before the bar did.
    bar.start_t -= elapsed
    bar.last_print_t -= elapsed
    return bar
