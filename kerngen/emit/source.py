"""What a launcher needs to know of a kernel: its text and its arguments."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Argument:
    """One argument of a kernel: a buffer, or with the role "value" a struct passed by value."""

    name: str
    element: str  # Its C type; "scalar" is the kernel's float or double.
    role: Literal["value", "input", "output", "scratch"]


@dataclass(frozen=True)
class Lanes:
    """How many trajectories one work-item steps at once. The default is plain scalar code."""

    width: int = 1  # Lanes in one hardware vector.
    vectors: int = 1  # Vectors that are interleaved to hide latency.
    isa: str = ""  # Names the instruction set, for the vector math library.
    library: frozenset[str] = frozenset()  # Functions that this library has for that instruction set.
    # For scalar code with a workspace in device memory: the work-items whose numbers lie side by side there.
    neighbours: int = 0

    @property
    def count(self) -> int:
        return self.width * self.vectors


@dataclass(frozen=True)
class Source:
    """Self-contained source with one entry point. Work-items past those asked for must do nothing."""

    entry: str
    text: str
    arguments: tuple[Argument, ...]
    dtype: str
    private_bytes: int = 0  # An estimate of one work-item's own memory.
    lanes: Lanes = Lanes()  # The SIMD shape that the text was written for.
    live_bytes: int = 0  # An estimate of what its hot loop holds at once, if there is one.
    workspace_bytes: int = 0  # Of one work-item.
    tape_bytes: int = 0  # Likewise, in reverse mode.
    straight: bool = False  # Whether its hot loop is short, and has no step control.
