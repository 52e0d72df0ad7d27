"""Keeps a bounded number of chunks in flight, and runs them on this process's devices."""

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace

from kerngen.inputs.batch import Batch
from kerngen.results.failures import Failures
from kerngen.results.moments import block_length
from kerngen.results.outputs import Outputs, Range
from kerngen.run.progress import ProgressBar
from kerngen.run.task import MOST_TRAJECTORIES, Piece, Task
from kerngen.runtime.host import too_many_threads, usable_cores
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import launcher_for

_POLL_SECONDS = 0.2
FULL_GPU = 2**18  # Trajectories that keep the largest GPUs busy.
# Chunks for each thread that feeds a GPU. More would shorten the last download, but each costs a millisecond or two.
_ROUNDS = 2
_LARGEST_PIECE_BYTES = 2**30
_GPU_PIECE_BYTES = 2**28
_CPU_PIECE_BYTES = 2**26
_ONE_CORE_PIECE_BYTES = 2**22

_seat = threading.local()


class Abandoned(Exception):
    """Ends a chunk whose result nobody waits for."""


class Workers(ABC):
    """Whatever solves the chunks of one batch."""

    # Fewer trajectories than this waste much of a worker's time.
    least_size = 2**12
    on_host = False  # Whether their kernels write straight into the results.

    def __init__(self, task: Task, batch: Batch, bar: ProgressBar) -> None:
        self.task, self.batch, self.bar = task, batch, bar
        self._bytes_each = task.output_bytes(batch.times.saves) + 8 * batch.varying_numbers

    def holding(self, size: int) -> int:
        """How many trajectories' inputs and outputs take `size` bytes; at least one."""
        return max(1, size // self._bytes_each)

    def piece_size(self, wanted: int | None) -> int:
        """The trajectories in a chunk whose outputs have arrays of their own."""
        return min(wanted or self.usual_size(), self.holding(_LARGEST_PIECE_BYTES), MOST_TRAJECTORIES)

    def ranges(self, size: int) -> Iterator[Range]:
        return ((start, min(start + size, self.batch.size)) for start in range(0, self.batch.size, size))

    def fill(self, outputs: Outputs, wanted: int | None) -> Failures:
        """Solve the whole batch into `outputs`."""
        return self._gather(outputs, self.piece_size(wanted))

    def _gather(self, outputs: Outputs, size: int) -> Failures:
        failures = Failures()

        def collect(piece: Piece) -> None:
            nonlocal failures
            failures += piece.failures
            if piece.result is not None:
                part = slice(piece.start, piece.stop)
                outputs.values[:, part], outputs.counts[:-1, part] = piece.result

        self.run(self.ranges(size), collect)
        return failures

    @abstractmethod
    def usual_size(self) -> int:
        """The trajectories in a chunk, unless the user says."""

    @abstractmethod
    def _window(self) -> int:
        """How many chunks may be in flight now."""

    @abstractmethod
    def _submit(self, start: int, stop: int) -> Future[Piece]: ...

    @abstractmethod
    def _result(self, future: Future[Piece]) -> Piece: ...

    @abstractmethod
    def _close(self, finished: bool) -> None:
        """Must not wait for long."""

    def run(self, ranges: Iterable[Range], collect: Callable[[Piece], None], ordered: bool = False) -> None:
        """Solve the ranges, and `collect` each on this thread. After Ctrl-C it may get a piece once more."""
        waiting = iter(ranges)
        flying: list[Future[Piece]] = []

        def collect_finished() -> None:
            for future in list(flying):
                if future.done():
                    collect(self._result(future))
                    flying.remove(future)
                elif ordered:
                    return

        finished = False
        try:
            while True:
                while len(flying) < self._window() and (span := next(waiting, None)):
                    flying.append(self._submit(*span))
                if not flying:
                    finished = True
                    return
                wait(flying[:1] if ordered else flying, _POLL_SECONDS, FIRST_COMPLETED)
                collect_finished()
                self.bar.update(0)
        except KeyboardInterrupt:
            for future in flying:
                if future.done() and not future.cancelled() and future.exception() is None:
                    collect(future.result())
                elif ordered:
                    break
            raise
        finally:
            for future in flying:
                future.cancel()
            self._close(finished)


class DeviceWorkers(Workers):
    """Several host threads for each GPU, so that one's chunk is computed while the others' are transferred."""

    def __init__(self, task: Task, batch: Batch, bar: ProgressBar, devices: list[Device]) -> None:
        super().__init__(task, batch, bar)
        self._devices, self.on_host = devices, launcher_for(devices[0]).shares_memory
        self._share = share = max(1, -(-batch.size // len(devices)))
        if self.on_host:
            self._under_way, self._size = 1, min(share, self.holding(_CPU_PIECE_BYTES))
        else:
            # One core cannot write new memory as fast as a GPU's bus delivers it.
            self._under_way, self.least_size = max(2, min(4, usable_cores() // len(devices))), FULL_GPU
            even = -(-share // (_ROUNDS * self._under_way))
            self._size = min(share, max(FULL_GPU, even), self.holding(_GPU_PIECE_BYTES))
        self._seats = devices * self._under_way
        self._outputs: Outputs | None = None
        if self.on_host and task.moments:
            cores, small = task.threads or usable_cores(), self.holding(_ONE_CORE_PIECE_BYTES)
            if batch.size >= 8 * cores * max(small, block_length(task.layout, batch.times.saves)):
                # Each core reduces what it has just solved, while that is still in its cache.
                self.task, self._seats, self._size = replace(task, threads=1), devices[:1] * cores, small
        self._abandoned = False
        self._pool: ThreadPoolExecutor | None = None

    def fill(self, outputs: Outputs, wanted: int | None) -> Failures:
        """Each chunk goes straight to its columns."""
        batch, self._outputs = self.batch, outputs
        # Without transfers, nothing could overlap.
        alone = len(self._devices) == 1 and (self.on_host or outputs.gpu is not None)
        if alone:
            wanted = wanted or batch.size
        elif not self.on_host:
            # However large the outputs, the chunks under way must together fill the GPU.
            wanted = wanted or min(self._share, max(self._size, FULL_GPU // self._under_way))
        shape = (
            batch.times.saves,
            batch.varying_numbers,
            wanted or self._size,
            1 if alone else self._under_way,
        )
        size = min(self.task.fitting(device, *shape) for device in self._devices)
        if not alone and size < batch.size:
            return self._gather(outputs, size)
        pieces = (self._solve_on(self._devices[0], *span) for span in self.ranges(size))
        return sum((piece.failures for piece in pieces), Failures())

    def usual_size(self) -> int:
        return self._size

    def _window(self) -> int:
        return len(self._seats) + max(2, len(self._seats) // 2)

    def _submit(self, start: int, stop: int) -> Future[Piece]:
        if self._pool is None:
            self._free: queue.SimpleQueue[Device] = queue.SimpleQueue()
            for device in self._seats:
                self._free.put(device)
            self._pool = ThreadPoolExecutor(len(self._seats), "kerngen-device")
        try:
            return self._pool.submit(self._solve, start, stop)
        except RuntimeError as error:
            raise too_many_threads(len(self._seats), error) from None

    def _solve(self, start: int, stop: int) -> Piece:
        # A thread keeps its device, since launchers lend a stream to each thread.
        if not hasattr(_seat, "device"):
            _seat.device = self._free.get()
        return self._solve_on(_seat.device, start, stop)

    def _solve_on(self, device: Device, start: int, stop: int) -> Piece:
        show, chunk = self.bar.part(), self.batch.chunk(start, stop)

        def heartbeat(done: int) -> None:
            if self._abandoned:
                raise Abandoned
            show(done)

        if self._outputs is None:
            return self.task.piece(chunk, device, heartbeat, self._under_way)
        failures = self.task.solve(chunk, device, self._outputs, start, heartbeat)
        show(chunk.count)
        return Piece(start, stop, None, failures)

    def _result(self, future: Future[Piece]) -> Piece:
        return future.result()

    def _close(self, finished: bool) -> None:
        self._abandoned = True
        if self._pool:
            self._pool.shutdown(wait=finished)
