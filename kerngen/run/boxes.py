"""Solves a batch box by box, so that results which are only to be summed never exist all at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kerngen.inputs.batch import Batch
from kerngen.inputs.options import Options
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs, Range
from kerngen.run.executors import ExecutorWorkers
from kerngen.run.progress import ProgressBar
from kerngen.run.task import Piece, Task
from kerngen.run.workers import DeviceWorkers, Workers
from kerngen.runtime.driver import DriverLauncher
from kerngen.runtime.launcher import Device, Launcher
from kerngen.runtime.targets import choose, launcher_for

# Of one box's outputs. They fix the order of sums, so they must not follow the free memory or the cores.
_HOST_BYTES, _GPU_BYTES = 2**25, 2**28


@dataclass(frozen=True)
class Box:
    """Trajectories that follow one another in C order, and fill a range of each axis of the batch."""

    start: int
    corner: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stop(self) -> int:
        return self.start + self.size

    def ranges(self, size: int) -> Iterator[Range]:
        return ((start, min(start + size, self.stop)) for start in range(self.start, self.stop, size))


def boxes(shape: tuple[int, ...], most: int) -> Iterator[Box]:
    """That cover a batch in order, with up to `most` trajectories each."""
    if (size := math.prod(shape)) <= most:
        yield from [Box(0, (0,) * len(shape), shape)] * bool(size)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    length, inner = shape[axis], shape[axis + 1 :]
    slab = math.prod(inner)
    for number, outer in enumerate(np.ndindex(shape[:axis])):
        for first in range(0, length, step := most // slab):
            corner, own = (*outer, first, *[0] * len(inner)), (*[1] * axis, min(step, length - first), *inner)
            yield Box((number * length + first) * slab, corner, own)


class BoxSolver:
    """The outputs are on `gpu` if one CUDA or HIP device solves them all, and else on the host."""

    def __init__(self, task: Task, batch: Batch, options: Options) -> None:
        self._task, self._batch, self._options = task, batch, options
        here = options.executor is None
        self._devices = choose(options.target, options.device, options.dtype) if here else []
        launcher = launcher_for(self._devices[0]) if len(self._devices) == 1 else None
        self.gpu: Launcher | None = launcher if isinstance(launcher, DriverLauncher) else None
        self._most = max(1, (_GPU_BYTES if self.gpu else _HOST_BYTES) // task.output_bytes(batch.times.saves))

    def run(self, collect: Callable[[Box, Outputs, Failures], None]) -> None:
        """`collect` gets each box in order, on this thread. Neither `threads` nor `chunk` changes the boxes."""
        task, batch, options = self._task, self._batch, self._options
        with ProgressBar(batch.size, options.progress) as bar:
            if len(self._devices) == 1:
                for box in self._boxes():
                    collect(box, *self._solve(box, self._devices[0], bar))
            elif self._devices:
                self._gather(DeviceWorkers(task, batch, bar, self._devices), collect)
            else:
                place = options.executor, options.target, options.device
                self._gather(ExecutorWorkers(task, batch, bar, *place), collect)

    def _boxes(self) -> Iterator[Box]:
        return boxes(self._batch.shape, self._most)

    def _outputs(self, box: Box) -> Outputs:
        return Outputs.for_kernel(
            self._task.layout, box.size, self._batch.times.saves, not self.gpu, self.gpu
        )

    def _solve(self, box: Box, device: Device, bar: ProgressBar) -> tuple[Outputs, Failures]:
        task, batch, outputs, failures = self._task, self._batch, self._outputs(box), Failures()
        size = task.fitting(device, batch.times.saves, batch.varying_numbers, self._options.chunk or box.size)
        for start, stop in box.ranges(size):
            show = bar.part()
            failures += task.solve(batch.chunk(start, stop), device, outputs, start - box.start, show)
            show(stop - start)
        return outputs, failures

    def _gather(self, workers: Workers, collect: Callable[[Box, Outputs, Failures], None]) -> None:
        size, waiting = workers.piece_size(self._options.chunk), self._boxes()
        box, pieces = next(waiting, None), list[Piece]()

        def take(piece: Piece) -> None:
            nonlocal box
            pieces.append(piece)
            if box is None or piece.stop < box.stop:
                return
            outputs = self._outputs(box)
            for each in pieces:
                outputs.values[:, each.start - box.start : each.stop - box.start] = each.result[0]
            collect(box, outputs, sum((each.failures for each in pieces), Failures()))
            pieces.clear()
            box = next(waiting, None)

        workers.run((span for each in self._boxes() for span in each.ranges(size)), take, ordered=True)
