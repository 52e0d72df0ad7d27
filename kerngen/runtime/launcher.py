"""The interface that every vendor's launcher implements."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.emit.source import Lanes, Source
from kerngen.errors import TargetError
from kerngen.runtime.pool import BufferPool

# Between solves, a device's buffers are kept up to this share of its memory, and this many bytes.
_KEPT_SHARE, _MOST_KEPT_BYTES = 1 / 32, 2**29
# A small card does about 4.5e10 float64 operations in a second, and its display allows a launch two seconds.
_FLOAT64_SLOWDOWN = 8
_FEWEST_THREADS, _PRIVATE_BYTES = 2**12, 2**30
# Drivers reserve a stack for every thread that could be resident, so a larger trajectory gets a workspace instead.
MOST_STACK_BYTES, _NEIGHBOURS = 2**15, 32


@dataclass(frozen=True)
class Device:
    """Something that can run kernels: pass its `target`, and its `index` as ``device``, to `solve`.

    Attributes:
        target: "cuda", "hip", "metal", "opencl" or "cpu".
        index: Its number among the devices of that target.
        name: What its driver calls it.
        gpu: Whether it is a GPU.
        dtypes: The precisions that it has, among "float32" and "float64".
        memory: Its memory, in bytes.
    """

    target: str
    index: int
    name: str
    gpu: bool
    dtypes: tuple[str, ...]
    memory: int


def description(device: Device) -> str:
    kind = "GPU" if device.gpu else "CPU"
    return f"{device.name} ({kind}, {device.memory / 2**30:.1f} GiB; {', '.join(device.dtypes)})"


def survey_each(count: int, describe: Callable[[int], Device]) -> tuple[list[Device], list[str]]:
    """A survey of a driver's devices, in which one that is unusable does not hide the others."""
    found, refusals = [], {}
    for index in range(count):
        try:
            found.append(describe(index))
        except TargetError as error:
            refusals[index] = str(error)
    if not found:
        raise TargetError(" ".join(dict.fromkeys(refusals.values())))
    return found, [f"Device {index} is unusable. {reason}" for index, reason in refusals.items()]


def threads_within(threads: int, source: Source) -> int:
    """For a device that does not say how many threads it holds: fewer of a large kernel, to keep launches brief."""
    return min(
        threads, max(_FEWEST_THREADS, _PRIVATE_BYTES // max(source.private_bytes + source.workspace_bytes, 1))
    )


class Launcher(ABC):
    """Runs kernels on one device. Any thread may call it; each thread's calls take effect in order.

    Kernels and buffers are the launcher's own objects. A buffer is freed with its last reference.
    Failures are raised as TargetError.
    """

    # Whether `launch` takes NumPy arrays as buffers, so that nothing need be copied.
    shares_memory = False
    # How long a launch may take, and the float32 arithmetic that the slowest such device does in a second.
    launch_seconds = 0.1
    operations_per_second = 1e11
    most_attempts = 2**30  # By one work-item in one launch.

    def __init__(self, device: Device) -> None:
        self.device = device
        self.pool = BufferPool(min(int(device.memory * _KEPT_SHARE), _MOST_KEPT_BYTES))

    @classmethod
    @abstractmethod
    def devices(cls) -> list[Device]:
        """The usable devices. If there are none, a TargetError says why and what to install."""

    @classmethod
    def survey(cls) -> tuple[list[Device], list[str]]:
        """The usable devices, and why each of the others is not."""
        return cls.devices(), []

    @classmethod
    def versions(cls) -> list[str]:
        """Lines for a bug report on the compiler and the driver, once there is a device."""
        return []

    def lanes(self, dtype: str, live_values: int, private_values: int, tight: bool = False) -> Lanes:
        """The SIMD shape for a kernel with this many values in its hot loop, and in all.

        A `tight` loop is little more than one short chain of dependent operations.
        """
        fits = private_values * np.dtype(dtype).itemsize <= MOST_STACK_BYTES
        return Lanes(neighbours=0 if fits else _NEIGHBOURS)

    def workers(self) -> int:
        """How many work-items keep the device busy with a SIMD kernel."""
        return 1

    def resident_threads(self, kernel: Any) -> int:
        """How many keep it busy with this scalar kernel."""
        return self.workers()

    def least_speeds(self, dtype: str) -> tuple[float, float]:
        """Operations in a second that can be counted on before any is timed: in all, and of one work-item."""
        if not self.device.gpu:
            return self.operations_per_second, 1e9
        slowdown = _FLOAT64_SLOWDOWN if dtype == "float64" else 1
        return self.operations_per_second / slowdown, 1e8 / slowdown

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that the buffers of the chunks under way may take together."""

    @abstractmethod
    def compile(self, source: Source) -> Any:
        """The loaded kernel. Refuses one whose work-items need more memory than the device allows."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """A buffer of `size` bytes, at least 1, with undefined contents."""

    @abstractmethod
    def upload(
        self, buffer: Any, array: NDArray[Any], offset: int = 0, dtype: DTypeLike | None = None
    ) -> None:
        """Start to copy an array of any strides, in C order and as `dtype`, to `offset` bytes into `buffer`.

        The array may be reused on return.
        """

    def to_device(self, array: NDArray[Any]) -> Any:
        """A buffer with the array's values, for any thread: where memory is shared, the array itself."""
        if self.shares_memory:
            return array
        buffer = self.allocate(array.nbytes)
        self.upload(buffer, array)
        self.wait()
        return buffer

    @abstractmethod
    def download(self, array: NDArray[Any], buffer: Any, offset: int = 0) -> None:
        """Fill an array of any strides, in C order, from `offset` bytes into `buffer`. It waits, too."""

    @abstractmethod
    def launch(self, kernel: Any, items: int, arguments: Sequence[Any]) -> None:
        """Start at least `items` work-items. Arguments are buffers, or 0-d structured arrays for values."""

    def bind(self, kernel: Any, arguments: Sequence[Any]) -> Callable[[], Any]:
        """A launch of one work-item, made ready to be repeated."""
        return functools.partial(self.launch, kernel, 1, arguments)

    @abstractmethod
    def wait(self) -> None:
        """Return when this thread's launches and uploads have ended."""
