"""Solve one small differential equation millions of times, in one generated kernel."""

from kerngen.errors import InputError, KerngenError, KerngenWarning, ModelError, SolveError, TargetError
from kerngen.fused.function import elementwise
from kerngen.model import summary
from kerngen.model.event import Event
from kerngen.model.functions import exprel, logistic
from kerngen.model.model import Model
from kerngen.model.table import Table
from kerngen.readers.load import load
from kerngen.results.reopen import open as open  # Not in __all__, where it would hide the built-in.
from kerngen.results.solution import Solution
from kerngen.run.solver import Solver, solve
from kerngen.runtime.targets import devices
from kerngen.status import Status
from kerngen.vendoring.bundle import generate
from kerngen.version import __version__

__all__ = [
    "Event",
    "InputError",
    "KerngenError",
    "KerngenWarning",
    "Model",
    "ModelError",
    "Solution",
    "SolveError",
    "Solver",
    "Status",
    "Table",
    "TargetError",
    "__version__",
    "devices",
    "elementwise",
    "exprel",
    "generate",
    "load",
    "logistic",
    "solve",
    "summary",
]
