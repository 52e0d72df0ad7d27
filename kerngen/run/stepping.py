"""How a Simulation is stepped: its kernels and device, and the launches that one window leaves for the next."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array, flat_range
from kerngen.inputs.batch import Chunk
from kerngen.inputs.controls import make_controls
from kerngen.inputs.options import OPTIONS, Options, read_options
from kerngen.kernel.parts.carrying import Stage
from kerngen.model.model import Model
from kerngen.run.ensemble import require_memory
from kerngen.run.kept import Kept
from kerngen.run.kernels import code_for
from kerngen.run.prepared import Prepared
from kerngen.run.task import Task
from kerngen.runtime.driver import DriverLauncher
from kerngen.runtime.targets import choose, launcher_for

_NOT_IN_WINDOWS = {
    "saveat": "Pass saveat to each advance.",
    "executor": "It stays on one device; start one on each worker.",
    "out": "Save the Solution of each window, or pickle the Simulation.",
    "reduce": "Take the moments of run.y, or of each window's Solution.",
    "loss": "Work it out from each window's Solution.",
}
# What a Simulation has used up once it has started.
_INPUTS = ("params", "initial", "seed", "samples", "data")


def require_steps_only(options: Options) -> None:
    if options.differentiation == "reverse":
        raise InputError("A Simulation takes no loss, and so has no reverse mode. Use forward mode.")
    for name, remedy in _NOT_IN_WINDOWS.items():
        if getattr(options, name) is not None:
            raise InputError(
                f"A Simulation takes no {name}. {remedy} To drop the Solver's, pass {name}=None."
            )


class Stepping:
    """What a Simulation shares with those that are taken from it."""

    def __init__(self, task: Task, options: Options) -> None:
        """`task` is that of a window without save times."""
        self.task, self.layout = task, task.layout
        unset = {name: Options._field_defaults[name] for name in _INPUTS}
        self.options = options._replace(summaries=dict(options.summaries or {}), **unset)
        devices = choose(options.target, options.device, options.dtype)
        if len(devices) > 1:
            raise InputError(
                "A Simulation stays on one device. Pass one index as device, or start one on each."
            )
        self.device, launcher = devices[0], launcher_for(devices[0])
        # Only these have arrays that other libraries can share.
        self.gpu = launcher if isinstance(launcher, DriverLauncher) else None

    def described(self) -> dict[str, Any]:
        """Without the classes of kerngen's insides, which a later release may change."""
        task, spec = self.task, self.task.spec
        keywords = {name: getattr(self.options, name) for name in sorted(OPTIONS) if name not in _INPUTS}
        # Summaries stay as they were given: the Spec's are in elements and parts, which cannot be read back.
        keywords |= {"save": spec.save, "sensitivities": spec.sensitivities}
        keywords = {name: value for name, value in keywords.items() if value is not None}
        return {"model": task.model, "options": keywords, "given": sorted(spec.given), "tables": task.tables}

    @classmethod
    def restored(cls, described: Mapping[str, Any]) -> "Stepping":
        model: Model = described["model"]
        options = read_options(described["options"])
        spec = replace(options.spec(model), given=frozenset(described["given"]), carried=True)
        return cls(
            Task(model, spec, make_controls(model, spec, options), described["tables"], options.threads),
            options,
        )

    @property
    def digest(self) -> str:
        return code_for(self.task.model, self.task.spec).digest

    @cached_property
    def saving_task(self) -> Task:
        return replace(self.task, spec=replace(self.task.spec, saveat=True))

    def prepare(self, chunk: Chunk) -> Prepared:
        task = self.task if len(chunk.columns) == self.layout.slots["after_last"] else self.saving_task
        if self.gpu is None:
            require_memory((chunk.count,), chunk.count * task.output_bytes(chunk.saves))
        return Prepared(task, chunk, self.device, self.options.chunk, self.gpu)

    def window(
        self, kept: Kept, lists: Mapping[str, Array], stage: Stage, end: Any, saves: Array | None
    ) -> Prepared:
        """`end`, and the leading axes of `saves` and of `lists`, broadcast to the batch."""
        slots, size = self.layout.slots, math.prod(kept.shape)
        given = {slots["end"]: np.array(end, np.float64)[..., None]}
        given |= enumerate(lists.values(), start=slots["array"])
        if saves is not None:
            given[slots["save"]] = np.array(saves, np.float64)
        columns: list[Array | None] = [None] * (slots["save"] + (saves is not None))
        for slot, values in given.items():
            columns[slot] = flat_range(values, kept.shape, 0, size)
        count = 1 if saves is None else saves.shape[-1]
        return self.prepare(Chunk(0, size, columns, count, 1, 0, False, kept.matrix, stage))
