"""The one record of a kernel's arguments, and of where each number lies in its buffers.

Buffers are structures of arrays: a row holds one number for every trajectory, so that neighbours' accesses
coalesce. With sensitivities a quantity has `layers` rows: its value, then its derivative in each direction.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.emit.source import Argument
from kerngen.kernel.program import Program

# The struct that is passed by value, after any `weights`: (name, type, meaning). Wide members come first.
SETTINGS = (
    ("rtol", "scalar", "relative tolerance; the absolute ones open the inputs"),
    (
        "dt",
        "scalar",
        "the fixed step, signed as the bulk of the spans; or the first adaptive one (0: automatic)",
    ),
    ("max_dt", "scalar", "the longest adaptive step"),
    ("count", "int", "trajectories in this launch"),
    ("stride", "int", "distance between rows of the outputs"),
    ("saves", "int", "save times for each trajectory"),
    ("max_steps", "int", "attempts that a trajectory may make"),
    ("budget", "int", "attempts that a work-item may make in this launch"),
    ("resume", "int", "0 in the first launch, 1 in those that carry on"),
    ("leave_if_stiff", "int", "whether a trajectory that proves stiff gives up"),
    ("workers", "int", "work-items that share the trajectories, with SIMD lanes"),
    ("share", "int", "trajectories that such a work-item takes at a time"),
    ("own_seeds", "int", "whether each trajectory's seed is in the seeds buffer"),
    ("seed_low", "unsigned", "the seed's low half"),
    ("seed_high", "unsigned", "and its high half"),
    ("first_member", "unsigned", "the first trajectory's member of the ensemble"),
    ("first_sample", "unsigned", "and its sample of that member"),
    ("samples", "unsigned", "samples for each member"),
)
# Each input has a slot of these ints. Item k of trajectory i is inputs[offset + k * row + i * step].
# A step of 0 shares the input; a length of 0 means that it was not given.
SLOT_FIELDS = ("offset", "step", "row", "length")
# Rows of `counts`, before one for each event.
COUNT_ROWS = ("status", "accepted", "rejected", "stiff")
# A GPU's kernel also packs those into one last row: each one's lowest bit, and its number of bits.
PACKING = {"status": (0, 4), "accepted": (4, 15), "rejected": (19, 11), "stiff": (30, 1)}
# Items of `progress`. The first is 0 unless a work-item holds an unfinished trajectory, and the second is the
# next that none has taken. A GPU's kernel tallies the rest: the trajectories whose counts are too large to
# pack, those that left or failed as stiff, and after these items the failures, by their status.
PROGRESS = ("unfinished", "next", "unpacked", "left_as_stiff", "failed_as_stiff")


@dataclass(frozen=True)
class Log:
    """An event's log: `length` rows of times from `row` on, then as many for each state."""

    name: str
    length: int
    last: bool  # Kept as a ring: firing n lies at n % length.
    row: int


@dataclass(frozen=True)
class Layout:
    """Plain data, so that results can be read without the model."""

    dtype: str
    states: tuple[str, ...]
    params: tuple[str, ...]
    arrays: tuple[str, ...]
    saved: tuple[str, ...]
    summaries: tuple[str, ...]
    directions: tuple[str, ...]
    events: tuple[tuple[str, int], ...]  # Each name, and its log= argument.
    saveat: bool
    tables: bool
    noise: bool
    # Whether the saved rows open with the last good states, failed or not, and stand for the final ones too.
    compact: bool
    # Coefficients whose products with dt are passed in the settings: a GPU then needs no register for them.
    weights: tuple[float, ...]

    @classmethod
    def of(cls, program: Program, weights: tuple[float, ...]) -> "Layout":
        spec, states = program.spec, tuple(program.states)
        return cls(
            spec.dtype,
            states,
            tuple(program.params),
            tuple(program.arrays),
            spec.save,
            tuple(program.summaries.names),
            spec.sensitivities,
            tuple((str(event.name), event.log) for event in program.model.events),
            spec.saveat,
            bool(program.tables.size),
            bool(program.processes),
            spec.compact and not spec.saveat and bool(states) and spec.save[: len(states)] == states,
            weights,
        )

    @cached_property
    def arguments(self) -> tuple[Argument, ...]:
        return (
            Argument("settings", "settings_t", "value"),
            Argument("inputs", "scalar", "input"),
            Argument("slots", "int", "input"),
            *([Argument("tables", "scalar", "input")] if self.tables else []),
            *([Argument("seeds", "unsigned", "input")] if self.noise else []),
            Argument("values", "scalar", "output"),
            Argument("counts", "int", "output"),
            Argument("paused", "paused_t", "scratch"),
            Argument("progress", "int", "scratch"),
        )

    @cached_property
    def settings(self) -> np.dtype[Any]:
        types = {"scalar": self.dtype, "int": "int32", "unsigned": "uint32"}
        members: list[Any] = [(name, types[kind]) for name, kind, _ in SETTINGS]
        return np.dtype([("weights", self.dtype, (len(self.weights),)), *members], align=True)

    # Slots: t0, t1, the states, the parameters, the indexed parameters, the save times.

    state_slot = 2

    @property
    def param_slot(self) -> int:
        return self.state_slot + len(self.states)

    @property
    def array_slot(self) -> int:
        return self.param_slot + len(self.params)

    @property
    def save_slot(self) -> int:
        return self.array_slot + len(self.arrays)

    # Rows of `values`: [layer][t_end, *summaries], the last good state, the logs, [layer][saved name][time].

    @property
    def layers(self) -> int:
        return 1 + len(self.directions)

    @property
    def closing_rows(self) -> int:
        return self.layers * (1 + len(self.summaries))

    @property
    def final_row(self) -> int:
        return self.saved_row if self.compact else self.closing_rows

    @property
    def _log_row(self) -> int:
        return self.closing_rows + (0 if self.compact else len(self.states))

    @cached_property
    def logs(self) -> tuple[Log, ...]:
        logs, row = [], self._log_row
        for name, log in self.events:
            logs.append(Log(name, abs(log), log < 0, row))
            row += abs(log) * (1 + len(self.states))
        return tuple(logs)

    @cached_property
    def saved_row(self) -> int:
        return self._log_row + sum(log.length for log in self.logs) * (1 + len(self.states))

    def value_rows(self, saves: int) -> int:
        """`saves` is 1 without saveat."""
        return self.saved_row + self.layers * len(self.saved) * saves

    @property
    def count_rows(self) -> int:
        return len(COUNT_ROWS) + len(self.events)
