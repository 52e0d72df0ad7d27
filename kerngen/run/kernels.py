"""The solvers that this process has compiled lately, each until its Model goes."""

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.emit.bodies import compiled
from kerngen.emit.source import Lanes
from kerngen.errors import TargetError
from kerngen.kernel.code import SolverCode
from kerngen.kernel.spec import Spec
from kerngen.model.lifetime import ModelCache, detached
from kerngen.model.model import Model
from kerngen.run.pace import Pace
from kerngen.runtime import forks
from kerngen.runtime.launcher import Device, Launcher
from kerngen.runtime.targets import launcher_for

_compiling = threading.RLock()
# Of the free memory, for one chunk. Several are under way at once, beside their inputs and results.
_WORKSPACE_SHARE = 1 / 8


@dataclass(frozen=True)
class Kernel:
    """A solver that is loaded on one device."""

    code: SolverCode
    launcher: Launcher
    lanes: Lanes
    handle: Any
    workspace_bytes: int = 0  # Of one work-item, if its trajectory is too large for its stack.
    tape_bytes: int = 0  # Of one work-item, in reverse mode.
    _paces: dict[int, Pace] = field(default_factory=dict)

    @property
    def tallies(self) -> bool:
        """Whether it is a GPU's scalar kernel, which packs its counts and tallies its failures."""
        return self.lanes.count == 1

    def workers(self) -> int:
        """The work-items that keep the device busy."""
        if self.lanes.count > 1:
            return self.launcher.workers()
        threads, group = self.launcher.resident_threads(self.handle), self.lanes.neighbours or 1
        if not (each := self.workspace_bytes + self.tape_bytes):
            return threads
        fitting = int(_WORKSPACE_SHARE * self.launcher.free_memory()) // (group * each)
        return min(threads, group * max(fitting, 1))

    def paused_bytes(self, items: int) -> int:
        """The memory in which so many work-items keep their trajectories."""
        if group := self.lanes.neighbours:
            return -(-items // group) * group * self.workspace_bytes
        return items * self.code.paused_bytes(self.lanes)

    def pace(self, saves: int) -> Pace:
        """One for each magnitude of `saves`, since many can cost more than the steps between them."""
        if (key := saves.bit_length()) not in self._paces:
            seconds, cost = self.launcher.launch_seconds, self.code.cost * self.lanes.vectors
            total, each = self.launcher.least_speeds(self.code.layout.dtype)
            self._paces[key] = Pace(
                seconds, total * seconds / cost, each * seconds / cost, self.launcher.most_attempts
            )
        return self._paces[key]


@ModelCache
def _code(model: Model, spec: Spec) -> SolverCode:
    return SolverCode(detached(model), spec)


@ModelCache
def _kernel(model: Model, spec: Spec, device: Device) -> Kernel:
    code, launcher = _code(model, spec), launcher_for(device)
    lanes = launcher.lanes(spec.dtype, code.live_values, code.private_values, code.tight)
    source = code.source(device.target, lanes)
    private_values = source.private_bytes // (np.dtype(spec.dtype).itemsize * lanes.count)
    fitting = launcher.lanes(spec.dtype, code.live_values, private_values, code.tight)
    if fitting != lanes and not lanes.neighbours:
        lanes, source = fitting, code.source(device.target, fitting)
    if (least := lanes.neighbours * source.workspace_bytes) and least > launcher.free_memory():
        launcher.pool.clear()
        if least > (free := launcher.free_memory()):
            raise TargetError(
                f"The model needs a workspace of at least {least:,} bytes, and {device.name} has {free:,} "
                "free. Use fewer states or sensitivities, dtype='float32', or target='cpu'."
            )
    return Kernel(
        code, launcher, lanes, compiled(launcher.compile, source), source.workspace_bytes, source.tape_bytes
    )


def code_for(model: Model, spec: Spec) -> SolverCode:
    with _compiling:
        return _code(model, spec)


def kernel_for(model: Model, spec: Spec, device: Device) -> Kernel:
    with _compiling:
        return _kernel(model, spec, device)


def _unlock_after_fork() -> None:
    global _compiling
    _compiling = threading.RLock()


forks.in_children(_unlock_after_fork)
