"""The named arrays of a solution, as views of the kernel's rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.kernel.layout import Layout
from kerngen.results.deferred import DeferredCounts
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs
from kerngen.runtime import anywhere
from kerngen.status import Status


@dataclass
class LogRecord:
    """`count` has the batch shape B; the others have B + (k,), oldest first."""

    count: Array
    t: Array
    states: dict[str, Array]


@dataclass
class MomentsRecord:
    """Over the samples of each member. `mean` and `var` hold the saved values, then the summaries."""

    samples: int
    n: Array
    mean: dict[str, Array]
    var: dict[str, Array]
    summaries: tuple[str, ...]


@dataclass
class Record:
    """Everything that a Solution shows. Each array starts with the batch shape B."""

    shape: tuple[int, ...]
    dtype: str
    saves: int | None  # None without saveat: the arrays of `saved` then have no time axis.
    saved: dict[str, Array]
    status: Array
    t_end: Array
    final: dict[str, Array]
    stats: dict[str, Array]
    summaries: dict[str, Array]
    events: dict[str, LogRecord]
    directions: tuple[str, ...]
    # For saved names, summaries and "t_end": their shape, and a last axis of directions.
    gradients: dict[str, Array]
    # All of `saved` with a last axis of names, where that costs no copy.
    stacked: Array | None = None
    # These do not come from the kernel. `times` may be a function, since they can be as large as a result.
    times: Array | Callable[[], Array] | None = None
    seed: int | Array | None = None
    samples: int | None = None
    # The inputs that vary, unbroadcast and without the samples' axis, and which have a last axis of their own.
    varied: dict[str, Array] = field(default_factory=dict)
    indexed: tuple[str, ...] = ()
    # What names the members along their last axis.
    labels: dict[str, Array] = field(default_factory=dict)
    # The model's name and the options, as JSON values.
    about: Mapping[str, Any] = field(default_factory=dict)
    # With these, B has no axis of samples, and the arrays of single trajectories are empty.
    moments: MomentsRecord | None = None

    @classmethod
    def reduced(cls, moments: MomentsRecord, dtype: str, saves: int | None) -> "Record":
        nothing = np.empty(0)
        return cls(
            moments.n.shape, dtype, saves, {}, nothing, nothing, {}, {}, {}, {}, (), {}, moments=moments
        )


def unpack(
    layout: Layout, shape: tuple[int, ...], saves: int, outputs: Outputs, failures: Failures
) -> Record:
    """Name the rows of `outputs`, whose columns are the batch in C order."""
    values = outputs.values
    batch = tuple(range(-len(shape), 0))

    def shaped(rows: Array, *sizes: int) -> Array:
        """With shape B + reversed(sizes)."""
        return rows.reshape((*sizes, *shape)).transpose(*batch, *reversed(range(len(sizes))))

    def block(name: str) -> Array:
        return shaped(values[layout.rows(name, saves)], *layout.shape(name, saves))

    def counted(row: int, dtype: type = np.int32) -> Any:
        """A row of counts. One that is packed, or on the GPU, stays so until it is asked for."""

        def read() -> Any:
            return outputs.count(row).reshape(shape)

        if outputs.gpu or outputs.is_packed(row):
            return DeferredCounts(shape, dtype, read, read() if outputs.gpu else None)
        return read().astype(dtype, copy=False)

    saved_rows = values[layout.rows("saved", saves)]
    if layout.compact and failures.by_status:
        failed = anywhere.indices_between(outputs.count(0), Status.TERMINATED + 1, math.inf)
        saved_rows = anywhere.converted(saved_rows, layout.dtype)
        anywhere.put_columns(saved_rows[: len(layout.states)], failed, np.nan)
    t_end, summary = block("t_end"), block("summary") if layout.summaries else np.empty(0)
    final = block("final")
    saved = shaped(saved_rows, *layout.shape("saved", saves))
    gradients = {}
    if layout.directions:
        gradients = {"t_end": t_end[..., 1:]} | {
            name: summary[..., k, 1:] for k, name in enumerate(layout.summaries)
        }
        gradients |= {name: saved[..., k, 1:] for k, name in enumerate(layout.saved)}
    events = {}
    for k, log in enumerate(layout.logs):
        row, entries = layout.row("fired") + k, block(log.block)
        if log.last:
            entries = anywhere.oldest_first(entries, outputs.count(row).reshape(shape))
        events[log.name] = LogRecord(
            counted(row), entries[..., 0], {n: entries[..., 1 + i] for i, n in enumerate(layout.states)}
        )
    return Record(
        shape,
        layout.dtype,
        saves if layout.saveat else None,
        saved={name: saved[..., k, 0] for k, name in enumerate(layout.saved)},
        status=counted(0),
        t_end=t_end[..., 0],
        final={name: final[..., k] for k, name in enumerate(layout.states)},
        stats={"accepted": counted(1), "rejected": counted(2), "stiff": counted(3, np.bool_)},
        summaries={name: summary[..., k, 0] for k, name in enumerate(layout.summaries)},
        events=events,
        directions=layout.directions,
        gradients=gradients,
        stacked=saved[..., 0],
    )
