"""Runs chunks on a Dask client or a concurrent.futures.Executor. The caller needs no device or compiler."""

import functools
import math
import pickle
import threading
import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from kerngen.errors import InputError, KerngenError, SolveError
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch, Chunk
from kerngen.inputs.controls import Controls
from kerngen.kernel.spec import Spec
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.run.placement import dask_seats, own_device
from kerngen.run.progress import ProgressBar
from kerngen.run.task import Piece, Task
from kerngen.run.workers import FULL_GPU, Abandoned, Workers
from kerngen.runtime import forks
from kerngen.runtime.host import usable_cores
from kerngen.version import __version__

_CHUNKS_PER_WORKER = 32
_PIECE_BYTES = 2**25
_LANES = 32
_RECOUNT_SECONDS = 2.0

_unpickling = threading.Lock()
# The runs that were given up. Only workers that are threads of the caller's process see them.
_abandoned: set[str] = set()


@dataclass(frozen=True)
class _Order:
    """A Task on its way to a worker."""

    run: str
    version: str
    model: bytes
    spec: Spec
    controls: Controls
    tables: Array | None
    threads: int
    moments: bool
    target: str | None
    device: Any
    seats: dict[str, int] = field(default_factory=dict)


@ModelCache
def _pickled(model: Model) -> bytes:
    return pickle.dumps(model)


@functools.lru_cache(maxsize=64)
def _unpickled(model: bytes) -> Model:
    """Kernels are cached by a Model's identity, so the same bytes must give the same object."""
    found: Model = pickle.loads(model)
    return found


def _unlock_after_fork() -> None:
    global _unpickling
    _unpickling = threading.Lock()


forks.in_children(_unlock_after_fork)


def solve_chunk(order: _Order, chunk: Chunk) -> Piece:
    """What a worker runs."""
    if order.version != __version__:
        raise SolveError(
            f"A worker has kerngen {__version__}, and the caller {order.version}. They must match."
        )
    with _unpickling:
        model = _unpickled(order.model)

    def heartbeat(_: int) -> None:
        if order.run in _abandoned:
            raise Abandoned

    task = Task(model, order.spec, order.controls, order.tables, order.threads, order.moments)
    return task.piece(chunk, own_device(order.target, order.device, order.spec.dtype, order.seats), heartbeat)


class ExecutorWorkers(Workers):
    """The executor stays the user's: it is never shut down."""

    def __init__(
        self, task: Task, batch: Batch, bar: ProgressBar, executor: Any, target: str | None, device: Any
    ) -> None:
        super().__init__(task, batch, bar)
        if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
            raise InputError(
                f"executor must be a Dask client or a concurrent.futures.Executor, not {executor!r:.60}."
            )
        if hasattr(executor, "get_executor"):
            # Not pure, or Dask would hash every chunk to name it.
            self._client, self._executor = executor, executor.get_executor(pure=False)
        else:
            self._client, self._executor = getattr(executor, "_client", None), executor
        self._order = _Order(
            uuid.uuid4().hex,
            __version__,
            _pickled(task.model),
            task.spec,
            task.controls,
            task.tables,
            task.threads or 1,
            task.moments,
            target,
            device,
        )
        self._count, self._counted = 0, -math.inf
        self._on_gpus = target not in (None, "cpu")
        if self._on_gpus:
            self.least_size = FULL_GPU

    def _workers(self) -> int:
        """Asked again now and then, since a Dask cluster can grow. It may well start empty."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            if hasattr(self._client, "nthreads"):
                try:
                    count = self._count_dask_threads()
                except Exception as error:
                    raise _failure(error) from error
            else:
                count = getattr(self._executor, "num_workers", 0) or getattr(
                    self._executor, "_max_workers", 0
                )
            self._count, self._counted = count or usable_cores(), time.monotonic()
        return self._count

    def _count_dask_threads(self) -> int:
        threads: dict[str, int] = self._client.nthreads()
        # Workers that were started one by one cannot tell their place on a node, but the scheduler can.
        if self._order.target != "cpu" and threads.keys() != self._order.seats.keys():
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            self._order = replace(self._order, seats=dask_seats(workers))
        return sum(threads.values())

    def usual_size(self) -> int:
        groups = max(1, -(-self.batch.size // (_LANES * _CHUNKS_PER_WORKER * self._workers())))
        filling = min(FULL_GPU, -(-self.batch.size // self._workers())) if self._on_gpus else 0
        return min(max(groups * _LANES, filling), self.holding(_PIECE_BYTES))

    def _window(self) -> int:
        return 2 * self._workers() + 1

    def _submit(self, start: int, stop: int) -> Future[Piece]:
        chunk = self.batch.chunk(start, stop)
        try:
            future: Future[Piece] = self._executor.submit(solve_chunk, self._order, chunk)
        except Exception as error:
            raise _failure(error) from error
        return future

    def _result(self, future: Future[Piece]) -> Piece:
        try:
            piece = future.result()
        except KerngenError:
            raise
        except Exception as error:  # Each executor has its own errors for a lost worker.
            raise _failure(error) from error
        self.bar.update(piece.stop - piece.start)
        return piece

    def _close(self, finished: bool) -> None:
        if not finished:
            _abandoned.add(self._order.run)


def _failure(error: Exception) -> SolveError:
    return SolveError(
        f"The executor could not solve a chunk ({type(error).__name__}: {error!s:.300}). Check that its "
        "workers are running and have this version of kerngen. A run with out= resumes when it is repeated."
    )
