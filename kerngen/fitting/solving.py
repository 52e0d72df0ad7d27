"""A loss, its gradient and its Gauss-Newton matrix, from the kernel."""

import functools

import numpy as np

from kerngen.fitting.objective import Evaluation
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch
from kerngen.inputs.losses import Curved
from kerngen.inputs.options import Options
from kerngen.kernel.spec import CURVATURE, LOSS
from kerngen.results.outputs import Outputs
from kerngen.run.ensemble import require_memory, workers_for
from kerngen.run.progress import ProgressBar
from kerngen.run.task import Task


def curved(options: Options) -> Options:
    """Those of a solve that saves nothing, and that sums the matrix unless it is in reverse mode."""
    loss = options.loss if options.differentiation == "reverse" else Curved(options.loss)
    return options._replace(loss=loss, save=[])


def evaluate_batch(task: Task, batch: Batch, options: Options, points: int) -> Evaluation:
    """Each of the `points` is the sum of a run of neighbouring trajectories."""
    layout, saves = task.layout, batch.times.saves
    require_memory(batch.shape, batch.size * task.output_bytes(saves))
    outputs = Outputs.empty(layout, batch.size, saves)
    failures = workers_for(task, batch, options, ProgressBar(batch.size, False)).fill(outputs, options.chunk)

    def total(block: str) -> Array:
        rows = outputs.values[layout.rows(block)].astype(np.float64, copy=False)
        with np.errstate(invalid="ignore", over="ignore"):
            found: Array = rows if points == batch.size else rows.reshape(len(rows), points, -1).sum(axis=-1)
        return found

    loss = total(LOSS)
    matrix = total(CURVATURE)[_triangle(len(loss) - 1)].T if CURVATURE in layout else None
    return Evaluation(loss[0], loss[1:].T, matrix, outputs.count(0).reshape(points, -1).max(axis=1), failures)


@functools.cache
def _triangle(size: int) -> Array:
    """For each entry of a symmetric matrix, its place in the lower triangle."""
    lesser, greater = np.sort(np.indices((size, size)), axis=0)
    places: Array = greater * (greater + 1) // 2 + lesser
    return places
