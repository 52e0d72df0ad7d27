"""Transfers through pinned host memory, which a GPU reads and writes by itself at the speed of its bus.

Arrays cross in pieces, so the host's one pass over them also gathers, scatters and converts.
"""

import contextlib
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.errors import TargetError
from kerngen.runtime import forks
from kerngen.runtime.launcher import Device, Launcher

# Long enough that a transfer's latency does not count, and short enough to stay in the processor's cache.
_PIECE_BYTES = 2**21
_ALIGNMENT = 64


@dataclass(eq=False)
class Stream:
    """A queue of work for the device, with pinned memory for two pieces."""

    handle: Any
    staging: NDArray[np.uint8]
    staged: int = 0  # The bytes of `staging` that unfinished uploads read.
    in_use: list[Any] = field(default_factory=list)  # What unfinished work needs kept alive.


class _Loan:
    """A thread's hold on a stream, which it gives back when it ends."""

    def __init__(self, stream: Stream, give_back: Callable[[Stream], None]) -> None:
        self.stream, self._give_back = stream, give_back

    def __del__(self) -> None:
        self._give_back(self.stream)


def pieces(array: NDArray[Any], most: int) -> Iterator[NDArray[Any]]:
    """Views of at most `most` elements that cover the array in C order."""
    if array.size <= most:
        yield from [array] if array.size else []
    elif rows := most // (array.size // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in array:
            yield from pieces(row, most)


class StagedLauncher(Launcher):
    """Gives each thread a stream, so that one thread's transfers overlap another's launches."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._thread = threading.local()
        # Pinning memory takes milliseconds, so streams outlive the threads of one solve.
        self._idle_streams: list[Stream] = []

    @abstractmethod
    def _open_stream(self, staging_bytes: int) -> Stream: ...

    @abstractmethod
    def _start_upload(self, stream: Stream, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def _start_download(self, stream: Stream, data: NDArray[np.uint8], buffer: Any, offset: int) -> None: ...

    @abstractmethod
    def _synchronize(self, stream: Stream) -> None: ...

    @property
    def _stream(self) -> Stream:
        loan: _Loan | None = getattr(self._thread, "loan", None)
        if loan is None:
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = self._open_stream(2 * _PIECE_BYTES)
            loan = self._thread.loan = _Loan(stream, self._take_back)
        return loan.stream

    def _take_back(self, stream: Stream) -> None:
        # A stream whose work failed is not used again.
        with contextlib.suppress(TargetError):
            if stream.in_use and not forks.inherited(self.device.target):
                self._drain(stream)
            self._idle_streams.append(stream)

    def _drain(self, stream: Stream) -> None:
        try:
            self._synchronize(stream)
        except TargetError:
            stream.in_use.clear()
            raise
        stream.staged = 0
        stream.in_use.clear()

    def wait(self) -> None:
        self._drain(self._stream)

    def upload(
        self, buffer: Any, array: NDArray[Any], offset: int = 0, dtype: DTypeLike | None = None
    ) -> None:
        stream, element = self._stream, np.dtype(dtype or array.dtype)
        for piece in pieces(array, _PIECE_BYTES // element.itemsize):
            size = piece.size * element.itemsize
            if stream.staged + size > stream.staging.size:
                self._drain(stream)
            data = stream.staging[stream.staged : stream.staged + size]
            data.view(element).reshape(piece.shape)[...] = piece
            stream.staged += size + -size % _ALIGNMENT
            stream.in_use.append(buffer)
            self._start_upload(stream, buffer, offset, data)
            offset += size

    def download(self, array: NDArray[Any], buffer: Any, offset: int = 0) -> None:
        stream = self._stream
        parts = [*pieces(array, _PIECE_BYTES // array.itemsize)]
        landings = [stream.staging[k % 2 * _PIECE_BYTES :][: part.nbytes] for k, part in enumerate(parts)]
        for k in range(len(parts) + 1):
            # The device fills one half of the staging memory while the host empties the other.
            if k < len(parts):
                # Should Ctrl-C leave this piece under way, the next upload waits for it.
                stream.staged = stream.staging.size
                stream.in_use.append(buffer)
                self._start_download(stream, landings[k], buffer, offset)
                offset += parts[k].nbytes
            if k:
                parts[k - 1][...] = landings[k - 1].view(array.dtype).reshape(parts[k - 1].shape)
            if stream.in_use:
                self._drain(stream)
