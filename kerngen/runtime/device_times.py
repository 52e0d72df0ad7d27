"""Checks and spaces times of which some are on a GPU. Each array has a column for each member, or one for all."""

from typing import Any

import numpy as np

from kerngen.runtime import device_array
from kerngen.runtime.device_array import DeviceArray

# The struct of device_times.cu.
_TIMES = np.dtype(
    [(name, "i8") for name in ("first", "end", "start_step", "end_step", "save_step", "saves")]
    + [(name, "f8") for name in ("longest", "tiny", "too_short", "slack")]
)


def _on_device(*arrays: Any) -> tuple[Any, list[DeviceArray], list[int]]:
    """The launcher; the arrays there, in float64 and member by member; and the steps between members."""
    launcher = next(device_array.launcher_of(array) for array in arrays if isinstance(array, DeviceArray))
    placed = [
        device_array.duplicate(array.transpose(), (array.size,), np.float64)
        if isinstance(array, DeviceArray)
        else device_array.upload(launcher, array.T.astype(np.float64))
        for array in arrays
    ]
    return launcher, placed, [len(array) * (array.shape[1] > 1) for array in arrays]


def unsound_member(t0: Any, t1: Any, saves: Any, members: int, limits: tuple[float, ...]) -> int | None:
    """One whose times break the `limits`, which are the struct's."""
    launcher, arrays, steps = _on_device(t0, t1, saves)
    found, times = device_array.upload(launcher, np.array(-1, np.int64)), (0, 0, *steps, len(saves), *limits)
    device_array.launch_over(
        members, "device_times.cu", "find_unsound", np.array(times, _TIMES), found, *arrays
    )
    member = int(np.asarray(found))
    return None if member < 0 else member


def even_points(t0: Any, t1: Any, count: int) -> DeviceArray:
    launcher, arrays, steps = _on_device(t0, t1)
    points = device_array.empty(launcher, (max(t0.size, t1.size), count), np.float64)
    times = np.array((0, 0, *steps, 0, count, 0, 0, 0, 0), _TIMES)
    device_array.launch_over(points.size, "device_times.cu", "even_points", times, points, *arrays)
    launcher.wait()
    return points.transpose()
