"""Runs functions in a child process, so that a driver which crashes or hangs cannot end the report.

It is a plain subprocess, since multiprocessing would let a dying child write to the user's terminal.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import IO, Any, Self, TypeVar, cast

T = TypeVar("T")

# Far longer than any one kernel should take to compile.
PATIENCE_SECONDS = 180.0
_SERVE = f"from {__name__} import serve; serve()"


class Fault(Exception):
    """The function raised an exception, or its process died."""


class Hang(Fault):
    """The process did not answer in time."""


def serve() -> None:
    """The child: answers each pickled call on standard input with (whether it returned, the result or why not)."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers print.
    while True:
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            reply = True, function(*arguments)
        except Exception as error:
            reply = False, f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


class _Child:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `kill`.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.calls = cast(IO[bytes], self.process.stdin)
        self._replies: queue.SimpleQueue[tuple[bool, Any] | None] = queue.SimpleQueue()
        # Windows cannot wait on a pipe with a timeout.
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with cast(IO[bytes], self.process.stdout) as pipe, contextlib.suppress(Exception):
            while True:
                self._replies.put(pickle.load(pipe))
        self._replies.put(None)

    def reply(self) -> tuple[bool, Any] | None:
        """The next reply, or None once there can be no more."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            # Short waits, because Ctrl-C does not interrupt one on Windows.
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=0.2)
        raise Hang(f"There was no answer in {PATIENCE_SECONDS:g} s, so the process was ended.")

    def status(self) -> int:
        try:
            return self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Hang(f"The process did not exit in {PATIENCE_SECONDS:g} s, so it was ended.") from None

    def crash(self, log_start: int) -> Fault:
        status = self.status()
        how = signal.strsignal(-status) if status < 0 else f"status {status if status < 256 else hex(status)}"
        self.log.seek(log_start)
        return Fault(f"The process died ({how}).\n{self.log.read().decode(errors='replace')}")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self.calls.close()
        # After Ctrl-C it needs a moment to remove its temporary files.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.process.kill()
        # A process that is stuck in a driver may outlast even this.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.log.close()


class Isolated:
    """A child that starts when it is needed. A fault ends it, since a GPU's errors last as long as the process."""

    def __init__(self) -> None:
        self._child: _Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._discard()

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        child = self._child = self._child or _Child()
        log_start = os.fstat(child.log.fileno()).st_size
        with contextlib.suppress(OSError):  # A dead child shows in its reply.
            pickle.dump((function, arguments), child.calls)
            child.calls.flush()
        try:
            if (reply := child.reply()) is None:
                raise child.crash(log_start)
            returned, result = reply
            if not returned:
                raise Fault(result)
        except Fault:
            self._discard()
            raise
        return cast(T, result)

    def finish(self) -> None:
        """Let the child exit as a user's program would. Drivers can crash then, too."""
        if (child := self._child) is None:
            return
        log_start = os.fstat(child.log.fileno()).st_size
        try:
            child.calls.close()
            if child.status():
                raise child.crash(log_start)
        finally:
            self._discard()

    def _discard(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
