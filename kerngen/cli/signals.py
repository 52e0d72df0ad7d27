"""Lets a command that is told to end clear up first, as it does after Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Iterator

# From kill, timeout and batch schedulers; and from a terminal that closes.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def tidy_termination() -> Iterator[None]:
    """Within the block these signals act as Ctrl-C. After it they end the process, as their sender expects."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        # timeout sends its signal twice, and the second must not cut the clearing up short.
        if len(received) == 1:
            raise KeyboardInterrupt

    # One that is ignored, as under nohup, stays so.
    is_main = threading.current_thread() is threading.main_thread()
    handled = [number for number in _ENDINGS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
