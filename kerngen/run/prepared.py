"""A chunk that is solved again and again, with all that depends on neither its numbers nor its seed done once."""

from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Chunk
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs
from kerngen.run.launch import ALL_WELL, Ending
from kerngen.run.progress import ProgressBar
from kerngen.run.task import Task
from kerngen.runtime import forks
from kerngen.runtime.launcher import Device, Launcher
from kerngen.runtime.targets import launcher_for

_BRIEF_BYTES = 2**20  # Of outputs, which a brief call writes to one place and then copies.
_REST = 16  # Calls without a brief attempt, after one was in vain.


class Prepared:
    """For one thread at a time. Its inputs are written into its `launches`, which cut it to fit the device."""

    def __init__(
        self, task: Task, chunk: Chunk, device: Device, wanted: int | None = None, gpu: Launcher | None = None
    ) -> None:
        """`wanted` is the most trajectories in a launch. The outputs stay on `gpu`, if there is one."""
        self._task, self._device, self._gpu = task, device, gpu
        self._count, self._saves = count, saves = chunk.count, chunk.saves
        size = task.fitting(device, saves, chunk.varying_numbers, wanted or count)
        self._starts = range(0, count, size)
        self.launches = [task.launch(chunk.part(k, min(k + size, count)), device) for k in self._starts]
        self._brief, self._resting = None, 0
        is_small = len(self.launches) == 1 and count * task.output_bytes(saves) <= _BRIEF_BYTES
        if is_small and launcher_for(device).shares_memory:
            self._scratch = Outputs.empty(task.layout, count, saves)
            self._brief = self.launches[0].brief(self._scratch)

    def columns(self, slot: int) -> list[Array]:
        """Where each launch reads this input from, if it has one."""
        return [launch.packed.columns[slot] for launch in self.launches if slot in launch.packed.columns]

    def solve(self, progress: bool | None) -> tuple[Outputs, Failures]:
        """The outputs are the caller's own, except for `keeping`, which the next call may overwrite."""
        if self._resting:
            self._resting -= 1
        elif self._brief and not progress:
            ending, scratch = self._brief(), self._scratch
            if ending is not None:
                outputs = Outputs(scratch.values.copy(), scratch.counts.copy(), scratch.keeping)
                if ending is ALL_WELL:
                    return outputs, ending.failures
                return outputs, self._complete(outputs, progress, ending)
            self._resting = _REST
        forks.check(self._device.target)
        on_host = launcher_for(self._device).shares_memory
        outputs = Outputs.for_kernel(self._task.layout, self._count, self._saves, on_host, self._gpu)
        failures = self._complete(outputs, progress, None)
        outputs.close_gaps()
        return outputs, failures

    def _complete(self, outputs: Outputs, progress: bool | None, ending: Ending | None) -> Failures:
        """`ending` is that of the only launch, if it has been run."""
        failures = Failures()
        with ProgressBar(self._count, progress) as bar:
            for start, launch in zip(self._starts, self.launches, strict=True):
                show = bar.part()
                failures += self._task.finish(
                    launch, ending or launch.run(outputs, start, show), outputs, start, show
                )
                show(min(self._starts.step, self._count - start))
        return failures
