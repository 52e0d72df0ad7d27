"""What a Simulation keeps of each trajectory between its windows.

A window reads the buffer `kept` and writes `keeping`, which have the same rows. First come those that users see and
edit, then each field of run_t that is `kept`. Comparing the two shows the kernel where there are edits.
"""

import enum
import math
from collections.abc import Sequence
from typing import Any

from kerngen.emit.source import Argument
from kerngen.kernel.layout import Block, Setting
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part, fields_of
from kerngen.kernel.parts.trajectory import ORIGIN


class Stage(enum.IntEnum):
    """What a launch does."""

    OPENING = 0  # Works out the initial state from the inputs.
    SETTLING = 1  # Solves the constraints where there are edits. Only the block "states" comes out right.
    STARTING = 2  # Takes the first window, with the events at its start.
    CARRYING_ON = 3


class Carrying(Part):
    """`others` are the solver's other parts, with the method's family last.

    A stiff trajectory changes its family, whose rows must therefore follow those that all methods share.
    """

    def __init__(self, model: ModelGraph, others: Sequence[Part], has: Features, roots: int) -> None:
        self._states, self._params, self._roots, self._has = len(model.states), len(model.params), roots, has
        self._kept = [ORIGIN, *(f for f in fields_of(others, has, "run") if f.kept and f != ORIGIN)]

    def templates(self, has: Features) -> list[str]:
        return ["parts/carrying"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"states": self._states, "params": self._params, "kept": self._kept, "stages": Stage}

    def fields(self, has: Features) -> list[Field]:
        def passing(type: str, name: str, meaning: str, shape: tuple[int, ...] = ()) -> Field:
            return Field("run", type, name, meaning, shape, kept=False)

        editing = passing("integer", "editing", "1 during the instant that takes in its edits")
        earlier_steps = passing("integer", "earlier_steps", "whole steps of the grid before this window")
        return [
            ORIGIN,
            passing("integer", "over", "1 if it ended in an earlier window"),
            passing("real", "unedited", "each root function's value before the edits", (self._roots,)),
            *[editing] * (has.roots or has.conditions),
            *[earlier_steps] * (has.fixed and (has.instants or has.implicit)),
        ]

    def blocks(self) -> list[Block]:
        sizes = {
            "states": self._states,
            "params": self._params,
            "touched": 1,  # Not 0 where the host knows of an edit, such as one to an indexed parameter.
            "shown": self._states * self._has.constraints,  # The states, with their constraints solved.
            **{f"kept_{f.name}": math.prod(f.shape) * (1 if f.type == "real" else 2) for f in self._kept},
        }
        return [Block(name, (size,), "kept") for name, size in sizes.items()]

    def settings(self) -> list[Setting]:
        return [
            Setting("int", "stage", "OPENING, SETTLING, the first window, or CARRYING_ON"),
            Setting("int", "kept_stride", "distance between rows of kept"),
        ]

    def buffers(self) -> list[Argument]:
        return [Argument("kept", "scalar", "input"), Argument("keeping", "scalar", "output")]
