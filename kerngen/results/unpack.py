"""Names the kernel's rows: the arrays of a solution are views of them."""

import functools
import math
import operator
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.kernel.layout import Layout
from kerngen.results.contents import DOUBTFUL, Contents, Key
from kerngen.results.deferred import Deferred, DeferredCounts
from kerngen.results.failures import NOTE_ROW, Failures
from kerngen.results.outputs import Outputs
from kerngen.runtime import anywhere
from kerngen.status import Status


def unpack(
    layout: Layout, shape: tuple[int, ...], saves: int, outputs: Outputs, failures: Failures
) -> Contents:
    """A solution without its inputs. The columns of `outputs` are the batch in C order."""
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
        saved_rows = anywhere.converted(saved_rows, layout.dtype)
        anywhere.put_columns(saved_rows[: len(layout.states)], _failed(outputs), np.nan)
    t_end, final = block("t_end"), block("final")
    summary = block("summary") if layout.summaries else np.empty(0)
    saved = shaped(saved_rows, *layout.shape("saved", saves))

    arrays: dict[Key, Any] = {("status",): counted(0), ("t_end",): t_end[..., 0]}
    for k, name in enumerate(layout.saved):
        arrays["value", name] = saved[..., k, 0]
    for k, name in enumerate(layout.summaries):
        arrays["summary", name] = summary[..., k, 0]
    for k, name in enumerate(layout.states):
        arrays["final", name] = final[..., k]
    arrays["stats", "accepted"], arrays["stats", "rejected"] = counted(1), counted(2)
    arrays["stats", "stiff"] = counted(3, np.bool_)
    arrays[DOUBTFUL] = _doubtful(shape, outputs, failures)
    for row, log in enumerate(layout.logs, start=layout.row("fired") if layout.logs else 0):
        entries = block(log.block)
        if log.last:
            entries = anywhere.oldest_first(entries, outputs.count(row).reshape(shape))
        arrays["event_count", log.name], arrays["event_t", log.name] = counted(row), entries[..., 0]
        for k, name in enumerate(layout.states, start=1):
            arrays["event_value", log.name, name] = entries[..., k]

    if "fired_in_all" in layout:
        for row, log in enumerate(layout.logs, start=layout.row("fired_in_all")):
            if log.last_firing:
                arrays["event_total", log.name] = counted(row)

    views: dict[Key, Any] = {("value",): saved[..., 0]}
    if layout.directions:
        gradients = {"t_end": ("end_grad", t_end[..., 1:])}
        gradients |= {n: ("summary_grad", summary[..., k, 1:]) for k, n in enumerate(layout.summaries)}
        gradients |= {n: ("value_grad", saved[..., k, 1:]) for k, n in enumerate(layout.saved)}
        for name, (role, gradient) in gradients.items():
            views[role, name] = gradient
            for k, by in enumerate(layout.directions):
                arrays[role, name, by] = _derivative(gradient, k)
    return Contents(shape, arrays, views=views)


def _doubtful(shape: tuple[int, ...], outputs: Outputs, failures: Failures) -> Any:
    """Whether each trajectory succeeded with a note. Without any such, the host reads no counts."""
    if not outputs.gpu:
        if not failures.doubts:
            return np.zeros(shape, np.bool_)
        return ((outputs.count(NOTE_ROW) > 0) & (outputs.count(0) <= Status.TERMINATED)).reshape(shape)
    notes = outputs.counts[NOTE_ROW : NOTE_ROW + 1]
    if failures.by_status:
        notes = anywhere.converted(notes, np.bool_)
        anywhere.put_columns(notes, _failed(outputs), False)
    notes = notes[0].reshape(shape)
    return DeferredCounts(shape, np.bool_, lambda: notes, notes)


def _failed(outputs: Outputs) -> Any:
    return anywhere.indices_between(outputs.count(0), Status.TERMINATED + 1, math.inf)


def _derivative(gradient: Any, direction: int) -> Any:
    """A view of a GPU's array is slow to make, and only files and tables need these."""
    if isinstance(gradient, np.ndarray):
        return gradient[..., direction]
    read = functools.partial(operator.getitem, gradient, (..., direction))
    return Deferred(gradient.shape[:-1], gradient.dtype, read)
