"""The spans and save times of a batch."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array, Input, flat_range, numbers
from kerngen.inputs.options import LIMITS, MOST_STEPS
from kerngen.runtime import device_times
from kerngen.runtime.device_array import DeviceArray
from kerngen.runtime.host import host_memory

MOST_SAVES = 100_000_000
# In float32, a span between these fractions of its ends is neither empty nor long enough to resolve.
_UNRESOLVED = 4 * LIMITS["float64"][0], 256 * LIMITS["float32"][0]


@dataclass(frozen=True)
class Times:
    """`saveat` is None for the end only, a count of even points, or the times themselves."""

    t0: Input
    t1: Input
    saveat: Input | int | None

    @property
    def saves(self) -> int:
        return self.saveat.length if isinstance(self.saveat, Input) else self.saveat or 1

    @property
    def saved_batch_shape(self) -> tuple[int, ...]:
        """The axes along which the saved times vary. It has none if all trajectories share them."""
        if not isinstance(self.saveat, int):
            return (self.saveat or self.t1).batch_shape
        start, end = self.t0.batch_shape, self.t1.batch_shape
        return np.broadcast_shapes(start, end) if start and end else start or end

    @property
    def any_backward(self) -> bool:
        """Once the shapes are known to broadcast."""
        return bool(np.any(np.asarray(self.t1.values) < np.asarray(self.t0.values)))

    def saved(self) -> Array:
        """A copy of the saved times, on a last axis after `saved_batch_shape`."""
        if isinstance(self.saveat, int):
            return even_points(self.t0.values, self.t1.values, self.saveat)
        return np.array(self.saveat.values if self.saveat else self.t1.values[..., None], np.float64)


def even_points(t0: Array, t1: Array, count: int) -> Array:
    """On a last axis. Unlike in np.linspace, an empty span does not change its neighbours' rounding."""
    # NumPy is faster on its scalars than on arrays of one number.
    start, end = (np.asarray(t, np.float64)[..., None] if t.ndim else np.float64(t) for t in (t0, t1))
    points: Array = np.arange(count, dtype=np.float64)
    step = (end - start) / (count - 1)
    # In place, since there may be many.
    points = np.multiply(points, step, out=None if step.ndim else points)
    points += start
    points[..., -1:] = end
    return points


def even_columns(t0: Array, t1: Array, count: int) -> Any:
    """From a chunk's columns of starts and ends, that of its save times: on the GPU if one of those is."""
    if isinstance(t0, DeviceArray) or isinstance(t1, DeviceArray):
        return device_times.even_points(t0, t1, count)
    if t0.size == t1.size == 1:
        return even_points(t0[0, 0], t1[0, 0], count)[:, None]
    return even_points(t0[0], t1[0], count).T


def read_times(t_span: Any, saveat: Any, dtype: str) -> Times:
    try:
        start, end = t_span
    except (TypeError, ValueError):
        raise InputError("t_span must be a pair (start, end). Times in between go in saveat.") from None
    t0, t1 = (Input(name, numbers(t, name, dtype)) for t, name in ((start, "t_span[0]"), (end, "t_span[1]")))
    return Times(t0, t1, None if saveat is None else read_saveat(saveat, dtype))


def read_saveat(saveat: Any, dtype: str) -> Input | int:
    if isinstance(saveat, int | range):
        # These are small until NumPy takes them.
        check_saves(saveat if isinstance(saveat, int) else len(saveat[: MOST_SAVES + 1]))
    values = numbers(max(saveat, 0) if isinstance(saveat, int) else saveat, "saveat", dtype)
    if values.ndim == 0 and values.dtype.kind == "f":
        raise InputError(
            f"saveat={saveat} is ambiguous. Give a count of points as an int, or a list of times."
        )
    if values.size == 0 if values.ndim else values < 2:
        raise InputError(
            "saveat needs at least one time, or a count of 2 or more, since both ends are included."
        )
    check_saves(values.shape[-1] if values.ndim else int(values))
    return Input("saveat", values, indexed=True) if values.ndim else int(values)


def check_saves(count: float) -> None:
    if count > MOST_SAVES:
        raise InputError(
            f"saveat has more than the limit of {MOST_SAVES:,} times. Save fewer, or use summaries."
        )


def check_memory(saves: int, values: int, dtype: str) -> None:
    """Even a streamed run holds one whole trajectory, with its times in float64 and in the kernel's dtype."""
    size = saves * (8 + (1 + values) * (4 if dtype == "float32" else 8))
    if size > 0.9 * host_memory():
        raise InputError(
            f"One trajectory would take {size / 1e9:,.1f} GB at {saves:,} times, and this machine has "
            f"{host_memory() / 1e9:,.1f} GB of memory. Keep less with save, saveat or summaries."
        )


def check_times(times: Times, dt: float | None, dtype: str) -> None:
    """Once the shapes are known to broadcast. NaN is left to fail its own trajectory."""
    if not (times.t0.batch_shape or times.t1.batch_shape or isinstance(times.saveat, Input)):
        # NumPy is slow on single numbers, and this case is most of a small solve's checks.
        start, end = float(times.t0.values), float(times.t1.values)
        if start == 0 and abs(end) < MOST_STEPS * (dt or math.inf):
            return
    sources = [source for source in (times.t0, times.t1, times.saveat) if isinstance(source, Input)]
    if any(isinstance(source.values, DeviceArray) for source in sources):
        slack = _slack(sources, dtype)
        limits = MOST_STEPS * (dt or math.inf), *(_UNRESOLVED if dtype == "float32" else (0, 0)), slack
        if unsound := _unsound_member(sources, limits):
            check_times(unsound, dt, dtype)
        return
    t0, t1 = times.t0.values.astype(np.float64, copy=False), times.t1.values.astype(np.float64, copy=False)
    if np.isinf(t0).any() or np.isinf(t1).any():
        raise InputError("t_span must be finite. To run until an event, give a generous end.")
    length, scale = np.abs(t1 - t0), np.maximum(np.abs(t0), np.abs(t1))
    if dt is not None and (length > MOST_STEPS * dt).any():
        raise InputError(f"dt={dt:g} would take more than {MOST_STEPS:,} steps over the span.")
    if dtype == "float32" and ((length > _UNRESOLVED[0] * scale) & (length < _UNRESOLVED[1] * scale)).any():
        raise InputError(
            "t_span is too short for float32 to resolve so far from 0. Shift the time, or use float64."
        )
    check_save_times(times, dtype)


def _slack(sources: list[Input], dtype: str) -> float:
    """By which a save time may lie outside the span, relative to its ends."""
    coarse = dtype == "float32" and any(source.values.dtype == np.float32 for source in sources)
    return 4 * LIMITS["float32" if coarse else "float64"][0]


def check_save_times(times: Times, dtype: str) -> None:
    """Of times on the host: that they lie within the span, in its order."""
    if not isinstance(times.saveat, Input):
        return
    t0, t1 = times.t0.values.astype(np.float64, copy=False), times.t1.values.astype(np.float64, copy=False)
    saves, scale = times.saveat.values, np.maximum(np.abs(t0), np.abs(t1))
    slack = _slack([times.t0, times.t1, times.saveat], dtype)
    lowest, highest = np.fmin.reduce(saves, axis=-1), np.fmax.reduce(saves, axis=-1)
    for extreme, outside in (
        (lowest, lowest < np.minimum(t0, t1) - slack * scale),
        (highest, highest > np.maximum(t0, t1) + slack * scale),
    ):
        if outside.any():
            time, start, end = (np.broadcast_to(x, outside.shape)[outside].flat[0] for x in (extreme, t0, t1))
            raise InputError(f"saveat has the time {time:.17g}, outside the span ({start:.17g}, {end:.17g}).")
    rises, falls = (
        (saves[..., 1:] > saves[..., :-1]).any(axis=-1),
        (saves[..., 1:] < saves[..., :-1]).any(axis=-1),
    )
    if ((falls & (t1 > t0)) | (rises & (t1 < t0))).any():
        raise InputError("saveat must be ordered along the span: rising, or falling on a backward span.")


def _unsound_member(sources: list[Input], limits: tuple[float, ...]) -> Times | None:
    """The GPU finds one, and only its times come to the host, to be explained."""
    members = np.broadcast_shapes(*(source.batch_shape for source in sources))
    size = math.prod(members)
    columns = [flat_range(s.values if s.indexed else s.values[..., None], members, 0, size) for s in sources]
    saves = columns[2] if len(columns) > 2 else np.empty((0, 1))
    member = device_times.unsound_member(columns[0], columns[1], saves, size, limits)
    if member is None:
        return None
    t0, t1, *saveat = (
        replace(source, values=np.asarray(column[:, member % column.shape[1]]))
        for source, column in zip(sources, columns, strict=True)
    )
    return Times(t0, t1, saveat[0] if saveat else None)
