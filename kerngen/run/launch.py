"""Runs one chunk on one device: sends its inputs, launches until every trajectory has ended, and fetches."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import TargetError
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Chunk
from kerngen.inputs.controls import Controls
from kerngen.kernel.layout import COUNT_ROWS, PROGRESS, SLOT_FIELDS
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs
from kerngen.run.kernels import Kernel
from kerngen.run.pace import Pace
from kerngen.runtime import anywhere
from kerngen.runtime.device_array import DeviceArray
from kerngen.status import STIFF, Status

# Told between launches how many of the chunk's trajectories have been started. May raise to end the run.
Heartbeat = Callable[[int], None]
Allocate = Callable[[int], Any]
_UNFINISHED, _NEXT = PROGRESS.index("unfinished"), PROGRESS.index("next")
_BRIEF_OPERATIONS, _FEWEST_STEPS = 400_000, 16
_LARGE_COLUMN = 2**15
_ITEM_OPERATIONS, _FEW_ITEMS = 64, 64  # To look at one time of an event; and how many hardly count.


@dataclass(frozen=True)
class Ending:
    """How a chunk's trajectories ended."""

    failures: Failures
    left_as_stiff: int


class Launch:
    """The launches of one chunk."""

    def __init__(self, kernel: Kernel, chunk: Chunk, controls: Controls, threads: int | None) -> None:
        self._kernel, self._chunk, self._controls = kernel, chunk, controls
        workers = threads if threads and kernel.launcher.shares_memory else kernel.workers()
        self._items = min(workers, -(-chunk.count // kernel.lanes.count))
        self._pace, self._agenda = kernel.pace(chunk.saves), kernel.code.plan.events.agenda
        lists = (chunk.columns[kernel.code.layout.slots["array"] + array] for array in self._agenda.arrays)
        longest = max([self._agenda.listed, *(len(column) for column in lists if column is not None)])
        self._leaves = self._agenda.leaves(longest, chunk.count)
        if longest > _FEW_ITEMS:
            # An attempt may have to look through all the times. How often depends on the data, so this chunk
            # starts from the worst case, and learns a pace of its own.
            each = self._pace.budget(self._items) / (1 + longest * _ITEM_OPERATIONS / kernel.code.cost)
            launcher = kernel.launcher
            self._pace = Pace(launcher.launch_seconds, each * self._items, each, launcher.most_attempts)

    def run(self, tables: Array | None, outputs: Outputs, start: int, heartbeat: Heartbeat) -> Ending:
        """Fill the columns of `outputs` from `start` on."""
        launcher = self._kernel.launcher
        if launcher.shares_memory:
            return self._run(launcher.allocate, tables, outputs, start, heartbeat)
        with launcher.pool.lease(launcher.allocate) as take:
            return self._run(take, tables, outputs, start, heartbeat)

    def _run(
        self, take: Allocate, tables: Array | None, outputs: Outputs, start: int, beat: Heartbeat
    ) -> Ending:
        kernel, launcher, count = self._kernel, self._kernel.launcher, self._chunk.count
        notes, columns = kernel.code.layout.notes, (start, start + count)
        progress = np.zeros(len(PROGRESS) + len(notes) + len(Status), np.int32)
        in_place = outputs.as_buffers(launcher, start)
        buffers = in_place or {
            name: take(len(rows) * count * rows.dtype.itemsize)
            for name, rows in (("values", outputs.values), ("counts", outputs.counts))
        }
        buffers |= self._send_inputs(take, tables, progress)
        buffers["paused"] = take(self._items * kernel.code.paused_bytes(kernel.lanes))
        if self._agenda.events:
            numbers = max(1, 2 * self._leaves * self._agenda.events * count)
            buffers["agenda"] = take(numbers * outputs.values.dtype.itemsize)
        buffers["settings"] = self._settings(outputs.values.shape[1] if in_place else count)
        self._launch_until_ended(buffers, progress, beat)

        tally = (
            dict(zip(PROGRESS, progress[: len(PROGRESS)].tolist(), strict=True)) if kernel.tallies else None
        )
        if not in_place:
            # The counts of a trajectory that left as stiff do not fit either, as its status is negative.
            outputs.fetch(launcher, buffers, columns, packed=tally is not None and not tally["unpacked"])
        if tally is not None:
            by_note, by_status = progress[len(PROGRESS) : -len(Status)], progress[-len(Status) :]
            return Ending(Failures.tallied(by_status, by_note, notes), tally["left_as_stiff"])
        counts = np.asarray(outputs.counts[: len(COUNT_ROWS), slice(*columns)])
        left = np.count_nonzero(counts[0] == STIFF) if self._controls.switch_if_stiff else 0
        return Ending(Failures.of(counts, notes), int(left))

    def _send_inputs(self, take: Allocate, tables: Array | None, progress: Array) -> dict[str, Any]:
        """Small columns travel together. Each large one, and each on the device, goes straight to its place."""
        launcher, chunk, layout = self._kernel.launcher, self._chunk, self._kernel.code.layout
        apart = {
            slot: column
            for slot, column in enumerate(() if launcher.shares_memory else chunk.columns)
            if column is not None and (isinstance(column, DeviceArray) or column.size >= _LARGE_COLUMN)
        }
        together = (
            [None if k in apart else c for k, c in enumerate(chunk.columns)] if apart else chunk.columns
        )
        padding = self._kernel.lanes.count
        packed, slots = _pack(together, self._controls.atol, layout.dtype, padding)
        arrays: dict[str, Any] = {"slots": slots, "progress": progress, "tables": tables}
        if layout.noise:
            seeds = chunk.seed
            arrays["seeds"] = seeds if isinstance(seeds, DeviceArray) else np.array(seeds, np.uint64, ndmin=1)
        if launcher.shares_memory:
            return arrays | {"inputs": packed}

        offset, size = packed.size, packed.itemsize
        buffers = {"inputs": take(size * (offset + sum(c.size for c in apart.values()) + padding))}
        launcher.upload(buffers["inputs"], packed)
        for slot, column in apart.items():
            slots[slot] = _slot(column, offset)
            anywhere.send(launcher, buffers["inputs"], column, size * offset, packed.dtype)
            offset += column.size
        if apart and padding > 1:
            launcher.upload(buffers["inputs"], packed[-padding:], size * offset)
        for name, array in arrays.items():
            if array is not None:
                dtype = np.dtype(np.uint64 if name == "seeds" else array.dtype)
                buffers[name] = take(array.size * dtype.itemsize)
                anywhere.send(launcher, buffers[name], array, 0, dtype)
        return buffers

    def _settings(self, stride: int) -> Array:
        chunk, controls, lanes = self._chunk, self._controls, self._kernel.lanes.count
        seed = chunk.seed if isinstance(chunk.seed, int) else 0
        layout = self._kernel.code.layout
        dt = -controls.dt if chunk.backward and self._kernel.code.has.fixed else controls.dt
        fields = {
            "rtol": controls.rtol,
            "dt": dt,
            "max_dt": controls.max_dt,
            "count": chunk.count,
            "stride": stride,
            "saves": chunk.saves,
            "max_steps": controls.max_steps,
            "budget": self._pace.budget(self._items),
            "resume": 0,
            "leave_if_stiff": controls.switch_if_stiff,
            "workers": self._items,
            # Small enough to even out the threads' loads, large enough to keep them off each other's cache lines.
            "share": lanes * max(1, min(64, chunk.count // (lanes * self._items * 32))),
            "leaves": self._leaves,
            "own_seeds": not isinstance(chunk.seed, int),
            "seed_low": seed % 2**32,
            "seed_high": seed >> 32,
            "first_member": chunk.start // chunk.samples % 2**32,
            "first_sample": chunk.start % chunk.samples,
            "samples": chunk.samples,
        }
        # In the kernel's precision, as a step that is cut short computes them.
        weights = np.multiply(dt, layout.weights, dtype=layout.dtype) if layout.weights else ()
        return np.array((weights, *(fields[member.name] for member in layout.members)), layout.settings)

    def _ends_briefly(self, settings: Array, progress: Array, arguments: list[Any]) -> bool:
        """Try a small chunk on this thread alone, for about as long as it takes to wake another."""
        kernel, usual = self._kernel, int(settings["budget"])
        budget = _BRIEF_OPERATIONS // (kernel.code.cost * kernel.lanes.vectors)
        if self._chunk.count * _FEWEST_STEPS > budget * kernel.lanes.count:
            return False
        settings["budget"] = min(budget, usual)
        kernel.launcher.launch(kernel.handle, 1, arguments)
        ended = not progress[_UNFINISHED]
        settings["budget"], progress[:] = usual, 0
        return ended

    def _launch_until_ended(self, buffers: dict[str, Any], progress: Array, heartbeat: Heartbeat) -> None:
        kernel, launcher, count = self._kernel, self._kernel.launcher, self._chunk.count
        settings, items = buffers["settings"], self._items
        arguments = [buffers[argument.name] for argument in kernel.code.layout.arguments]
        if launcher.shares_memory and items > 1 and self._ends_briefly(settings, progress, arguments):
            return
        while True:
            started = time.perf_counter()
            launcher.launch(kernel.handle, items, arguments)
            if not launcher.shares_memory:
                launcher.download(progress, buffers["progress"])
            unfinished, taken = int(progress[_UNFINISHED]), min(int(progress[_NEXT]), count)
            if unfinished < 0:
                raise TargetError(
                    f"{launcher.device.name} cut the kernel's loops short, so its results would be wrong. "
                    f"Pass target='cpu', or set KERNGEN_LAUNCH_STEPS below {settings['budget']}."
                )
            if not unfinished and taken == count:
                return
            busy = items if taken < count or not kernel.tallies else unfinished
            self._pace.learn(busy, int(settings["budget"]), time.perf_counter() - started)
            heartbeat(max(0, taken - busy * kernel.lanes.count))
            settings["budget"], settings["resume"] = self._pace.budget(busy), 1
            progress[_UNFINISHED], progress[_NEXT] = 0, taken
            if not launcher.shares_memory:
                launcher.upload(buffers["progress"], progress)


def _slot(column: Array, offset: int) -> tuple[int, int, int, int]:
    length, width = column.shape
    return offset, width > 1, width, length


def _pack(
    columns: list[Array | None], atol: tuple[float, ...], dtype: str, padding: int
) -> tuple[Array, Array]:
    """The buffers `inputs` and `slots`. SIMD lanes read up to `padding` numbers past the last."""
    inputs = np.empty(len(atol) + sum(c.size for c in columns if c is not None) + padding, dtype)
    inputs[: len(atol)] = atol
    slots: list[int] = []
    offset = len(atol)
    for column in columns:
        if column is None:
            slots += [0] * len(SLOT_FIELDS)
            continue
        slots += _slot(column, offset)
        inputs[offset : offset + column.size].reshape(column.shape)[...] = column
        offset += column.size
    inputs[offset:] = 0
    return inputs, np.array(slots, np.int32).reshape(-1, len(SLOT_FIELDS))
