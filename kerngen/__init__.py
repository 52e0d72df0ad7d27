"""Solve one small differential equation millions of times, in one generated kernel."""

from kerngen.dosing.study import Study
from kerngen.errors import InputError, KerngenError, KerngenWarning, ModelError, SolveError, TargetError
from kerngen.fitting.fit import fit
from kerngen.fitting.result import Fit
from kerngen.fused.function import Elementwise, elementwise
from kerngen.model import loss, summary
from kerngen.model.c_function import c_function
from kerngen.model.event import Event
from kerngen.model.functions import delay, exprel, logistic
from kerngen.model.model import Model
from kerngen.model.previous import previous
from kerngen.model.reaction import Reaction
from kerngen.model.summary import Summary
from kerngen.model.table import Table
from kerngen.readers.load import load
from kerngen.results.events import EventLog
from kerngen.results.reopen import open as open  # Not in __all__, where it would hide the built-in.
from kerngen.results.solution import Solution
from kerngen.run.differentiable import DifferentiableSolution
from kerngen.run.simulation import Simulation
from kerngen.run.solver import Solver, solve
from kerngen.run.steady import steady_state
from kerngen.runtime.device_array import DeviceArray
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import devices
from kerngen.status import Status
from kerngen.vendoring.bundle import Bundle, generate
from kerngen.version import __version__

__all__ = [
    "Bundle",
    "Device",
    "DeviceArray",
    "DifferentiableSolution",
    "Elementwise",
    "Event",
    "EventLog",
    "Fit",
    "InputError",
    "KerngenError",
    "KerngenWarning",
    "Model",
    "ModelError",
    "Reaction",
    "Simulation",
    "Solution",
    "SolveError",
    "Solver",
    "Status",
    "Study",
    "Summary",
    "Table",
    "TargetError",
    "__version__",
    "c_function",
    "delay",
    "devices",
    "elementwise",
    "exprel",
    "fit",
    "generate",
    "load",
    "logistic",
    "loss",
    "previous",
    "solve",
    "steady_state",
    "summary",
]
