"""What the chunks of one solve have in common, and how each is solved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError, ModelError, TargetError
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Chunk
from kerngen.inputs.controls import Controls
from kerngen.kernel.layout import COUNT_ROWS, Layout
from kerngen.kernel.spec import Spec
from kerngen.model.model import Model
from kerngen.results.failures import Failures
from kerngen.results.moments import reduce_to_blocks
from kerngen.results.outputs import Outputs
from kerngen.results.whole import array_facts
from kerngen.run.kernels import code_for, kernel_for
from kerngen.run.launch import Ending, Heartbeat, Launch
from kerngen.run.stiff import BDF, ROSENBROCK, stiff_spec
from kerngen.runtime import anywhere
from kerngen.runtime.host import host_memory
from kerngen.runtime.launcher import Device
from kerngen.status import STIFF, Status

MOST_TRAJECTORIES = 2**23
_MOST_NUMBERS = 2**30  # In one chunk's inputs, and rows of its outputs: kernels index those with 32 bits.


@dataclass(frozen=True)
class Piece:
    """What trajectories `start` to `stop` yielded."""

    start: int
    stop: int
    # `values` and `counts`, or for moments their Blocks; None if they went straight to the results.
    result: Any
    failures: Failures


@dataclass(frozen=True)
class Task:
    """Picklable. Kernels are looked up, or compiled, where a chunk runs."""

    model: Model
    spec: Spec
    controls: Controls
    tables: Array | None  # Packed.
    threads: int | None
    moments: bool = False

    @cached_property
    def layout(self) -> Layout:
        return code_for(self.model, self.spec).layout

    @cached_property
    def array_facts(self) -> dict[str, Any]:
        return array_facts(self.model, self.spec, self.layout)

    def output_bytes(self, saves: int) -> int:
        """Of one trajectory."""
        layout = self.layout
        rows = layout.value_rows(saves)
        if rows > _MOST_NUMBERS:
            raise InputError(f"One trajectory would save {rows:,} numbers; the limit is {_MOST_NUMBERS:,}.")
        return (rows + layout.kept_rows) * (4 if layout.dtype == "float32" else 8) + 4 * (
            layout.count_rows + 1
        )

    def fitting(
        self, device: Device, saves: int, varying_numbers: int, wanted: int, under_way: int = 1
    ) -> int:
        """The trajectories to launch together: as `wanted`, but so few that `under_way` chunks fit the device."""
        kernel, layout = kernel_for(self.model, self.spec, device), self.layout
        launcher, inputs = kernel.launcher, 16 * varying_numbers + 8
        if launcher.shares_memory:
            return max(1, min(wanted, MOST_TRAJECTORIES, launcher.free_memory() // 2 // inputs))
        # The host may have to broadcast a chunk's inputs before it sends them.
        wanted = min(wanted, MOST_TRAJECTORIES, _MOST_NUMBERS // inputs * 16, host_memory() // 32 // inputs)
        each = np.dtype(layout.dtype).itemsize * varying_numbers + 8 * layout.noise + self.output_bytes(saves)
        paused = kernel.workspace_bytes or kernel.paused_bytes(1)
        while True:
            # Half, to leave room for the stiff method's own memory.
            room = launcher.free_memory() // (2 * under_way)
            fits = max(room // (each + paused), (room - kernel.paused_bytes(kernel.workers())) // each)
            if fits >= wanted or not launcher.pool.clear():
                return max(1, min(wanted, fits))

    def piece(self, chunk: Chunk, device: Device, heartbeat: Heartbeat, under_way: int = 1) -> Piece:
        """Solve a chunk into arrays of its own, in parts if the device cannot hold it."""
        outputs, failures = Outputs.empty(self.layout, chunk.count, chunk.saves), Failures()
        size = self.fitting(device, chunk.saves, chunk.varying_numbers, chunk.count, under_way)

        def beat(done: int) -> None:
            heartbeat(start + done)

        for start in range(0, chunk.count, size):
            beat(0)
            failures += self.solve(
                chunk.part(start, min(start + size, chunk.count)), device, outputs, start, beat
            )
        heartbeat(chunk.count)
        result = (
            reduce_to_blocks(self.layout, chunk.saves, chunk.samples, outputs.values, outputs.count(0))
            if self.moments
            else (outputs.values, outputs.unpacked_counts())
        )
        return Piece(chunk.start, chunk.start + chunk.count, result, failures)

    def solve(
        self, chunk: Chunk, device: Device, outputs: Outputs, start: int, heartbeat: Heartbeat
    ) -> Failures:
        """Fill the columns of `outputs` from `start` on, on the host or on the device."""
        launch = self.launch(chunk, device)
        return self.finish(launch, launch.run(outputs, start, heartbeat), outputs, start, heartbeat)

    def launch(self, chunk: Chunk, device: Device) -> Launch:
        kernel = kernel_for(self.model, self.spec, device)
        return Launch(kernel, chunk, self.controls, self.tables, self.threads)

    def finish(
        self, launch: Launch, ending: Ending, outputs: Outputs, start: int, heartbeat: Heartbeat
    ) -> Failures:
        """Trajectories that left as stiff, or that got stuck, are solved again from their start.

        One that got stuck counts as stiff only if the stiff method then succeeds.
        """
        if not ending.left_as_stiff:
            return ending.failures
        chunk, launcher = launch.chunk, launch.kernel.launcher
        device = launcher.device
        stop, row = start + chunk.count, COUNT_ROWS.index("stiff")
        stiff, failures = anywhere.indices_between(outputs.counts[0, start:stop], STIFF, STIFF), Failures()
        detected = anywhere.indices_between(outputs.counts[row, start:stop], 1, 1)
        task = self.for_stiff(device)
        size = task.fitting(device, chunk.saves, chunk.varying_numbers, len(stiff))
        for first in range(0, len(stiff), size):
            some = stiff[first : first + size]
            in_place = len(some) == chunk.count and launcher.shares_memory and outputs.keeping is None
            again = (
                Outputs(outputs.values[:, start:stop], outputs.counts[:, start:stop])
                if in_place
                else Outputs.for_kernel(
                    task.layout, len(some), chunk.saves, launcher.shares_memory, outputs.gpu
                )
            )
            failures += task.solve(chunk.select(some), device, again, 0, lambda _: heartbeat(0))
            solved = anywhere.indices_between(again.count(0), Status.SUCCESS, Status.TERMINATED)
            anywhere.put_columns(again.unpacked_counts()[row : row + 1], solved, 1)
            if not in_place:
                outputs.put((start, stop), some, again)
        anywhere.put_columns(outputs.counts[row : row + 1, start:stop], detected, 1)
        return ending.failures + failures

    def for_stiff(self, device: Device) -> "Task":
        """The same with the next method; or, if the model is too large for that, with no way out.

        BDF in turn leaves what it gets stuck on to Rosenbrock's, which can step over faster transients.
        """
        after_bdf = self.spec.method == BDF
        spec = replace(self.spec, method=ROSENBROCK) if after_bdf else stiff_spec(self.model, self.spec)
        try:
            kernel_for(self.model, spec, device)
        except (ModelError, TargetError):
            return replace(self, controls=replace(self.controls, switch_if_stiff=False))
        controls = replace(self.controls, switch_if_stiff=spec.method == BDF)
        return replace(self, spec=spec, controls=controls.for_implicit(spec.dtype))
