"""What the CUDA and HIP launchers share: device memory by address, and a stream for each thread."""

import contextlib
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.codegen.source import Source
from kerngen.errors import TargetError
from kerngen.runtime.launcher import Device, Launcher

NON_BLOCKING = 1  # The flag, in both vendors' interfaces, of a stream that ignores the default stream.
_MEMORY_SHARE = 0.8

# The vendors number these errors alike.
_RESTART = "The device is unusable until Python restarts."
_REMEDIES = {
    2: "The device is out of memory: pass a smaller chunk, save fewer values, or free some of it.",
    3: "A forked process cannot use its parent's GPU: start workers with the 'spawn' method.",
    35: "The GPU's driver is older than its libraries: update the driver.",
    46: "Another process has the device to itself: pass another device.",
    100: "Check that you may use the GPU's driver, and that no *_VISIBLE_DEVICES variable hides the GPU.",
    209: "The compiler does not know this GPU: install a newer one.",
    214: f"The device's memory is faulty. {_RESTART}",
    222: "The compiler is newer than the driver: update the driver.",
    700: f"A kernel touched memory that is not its own: was a GPU array freed during the solve? {_RESTART}",
    701: "The kernel is too large for this device: use an explicit method, or pass target='cpu'.",
    702: f"The display's watchdog ended a launch: pass a smaller chunk, or use another GPU. {_RESTART}",
    803: "The driver's library and its kernel module differ: reboot after a driver update.",
}


def failure(call: str, code: int | None, name: str) -> TargetError:
    """The error for a driver call that returned `code`."""
    remedy = _REMEDIES.get(code or 0, "Update the GPU's driver, or pass target='cpu'.")
    return TargetError(f"{call} failed with {name}. {remedy}")


@dataclass(frozen=True)
class PackedArguments:
    """A kernel's arguments, laid out as the members of a C struct."""

    data: NDArray[np.uint8]
    offsets: tuple[int, ...]


class Driver(ABC):
    """One device, through one binding. Every call but `current` needs the device to be current."""

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Make the device this thread's own for a while, then put back whatever other libraries had set."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def create_stream(self) -> int: ...

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, data: NDArray[np.uint8], stream: int) -> None: ...

    @abstractmethod
    def download(self, data: NDArray[np.uint8], address: int, stream: int) -> None: ...

    @abstractmethod
    def load(self, image: bytes, entry: str) -> tuple[Any, Any]:
        """The module, and its function `entry`."""

    @abstractmethod
    def unload(self, module: Any) -> None: ...

    @abstractmethod
    def launch(
        self, function: Any, blocks: int, threads: int, packed: PackedArguments, stream: int
    ) -> None: ...


@dataclass(frozen=True, eq=False)
class Buffer:
    """A stretch of device memory, which lives as long as this object or its `owner`."""

    address: int
    size: int
    owner: Any = None


@dataclass(eq=False)
class Kernel:
    function: Any
    block_size: int = 64
    resident_threads: int = 0  # How many the device holds at once.
    reserved_bytes: int = 0  # What the driver sets aside, at the first launch, for the threads' own memory.


@dataclass(eq=False)
class _Stream:
    handle: int
    in_use: list[Any] = field(default_factory=list)  # What unfinished launches need kept alive.


def pack(arguments: Sequence[Any]) -> PackedArguments:
    data, offsets = bytearray(), []
    for argument in arguments:
        value = np.array(argument.address, np.uintp) if isinstance(argument, Buffer) else argument
        data += bytes(-len(data) % value.dtype.alignment)
        offsets.append(len(data))
        data += value.tobytes()
    return PackedArguments(np.frombuffer(data, np.uint8), tuple(offsets))


class DriverLauncher(Launcher):
    """Runs kernels through a `Driver`. One thread's copies overlap another's launches."""

    private_limit: int  # The most memory, in bytes, that the vendor gives one thread.

    def __init__(self, device: Device, driver: Driver) -> None:
        super().__init__(device)
        self._driver = driver
        self._thread = threading.local()
        self._reserve_needed = self._reserve_made = 0

    @abstractmethod
    def _build(self, source: Source) -> bytes:
        """The image that the driver loads."""

    def _fit(self, kernel: Kernel) -> None:
        """Suit a loaded kernel's launch to the device, which is current."""

    def _refuse_private(self, needed: int, allowed: int) -> None:
        if needed > allowed:
            raise TargetError(
                f"One trajectory needs about {needed:,} bytes of private memory, and {self.device.name} "
                f"has room for {allowed:,}. Pass target='cpu', or use an explicit method."
            )

    def _release_with(self, holder: object, release: Callable[[Any], None], resource: Any) -> None:
        driver = self._driver

        def finish() -> None:
            # A failed device, or one inherited through fork, has nothing left to release.
            with contextlib.suppress(TargetError), driver.current():
                release(resource)

        weakref.finalize(holder, finish)

    @property
    def _stream(self) -> _Stream:
        stream: _Stream | None = getattr(self._thread, "stream", None)
        if stream is None:
            with self._driver.current():
                stream = self._thread.stream = _Stream(self._driver.create_stream())
            self._release_with(stream, self._close_stream, (stream.handle, stream.in_use))
        return stream

    def _close_stream(self, stream: tuple[int, list[Any]]) -> None:
        self._driver.synchronize(stream[0])
        self._driver.destroy_stream(stream[0])

    @property
    def stream(self) -> int:
        """The handle of this thread's stream, for another library to order its work against."""
        return self._stream.handle

    def current(self) -> AbstractContextManager[None]:
        """Make the device current, for another library that insists on that."""
        return self._driver.current()

    def free_memory(self) -> int:
        with self._driver.current():
            free = self._driver.free_bytes()
        return int(_MEMORY_SHARE * max(free - (self._reserve_needed - self._reserve_made), 0))

    def compile(self, source: Source) -> Kernel:
        self._refuse_private(source.private_bytes, self.private_limit)
        image = self._build(source)
        with self._driver.current():
            module, function = self._driver.load(image, source.entry)
            kernel = Kernel(function)
            self._release_with(kernel, self._driver.unload, module)
            self._fit(kernel)
        self._reserve_needed = max(self._reserve_needed, kernel.reserved_bytes)
        return kernel

    def allocate(self, size: int) -> Buffer:
        with self._driver.current():
            buffer = Buffer(self._driver.allocate(max(size, 1)), size)
        self._release_with(buffer, self._driver.free, buffer.address)
        return buffer

    def upload(self, buffer: Buffer, array: NDArray[Any]) -> None:
        if array.nbytes:
            with self._driver.current():
                self._driver.upload(buffer.address, _bytes_of(array), self.stream)
            self.wait()

    def download(self, array: NDArray[Any], buffer: Buffer) -> None:
        if array.nbytes:
            with self._driver.current():
                self._driver.download(_bytes_of(array), buffer.address, self.stream)
        self.wait()

    def launch(self, kernel: Kernel, items: int, arguments: Sequence[Any]) -> None:
        if items == 0:
            return
        stream, blocks = self._stream, -(-int(items) // kernel.block_size)
        stream.in_use.append((kernel, tuple(arguments)))
        with self._driver.current():
            self._driver.launch(kernel.function, blocks, kernel.block_size, pack(arguments), stream.handle)
        self._reserve_made = max(self._reserve_made, kernel.reserved_bytes)

    def wait(self) -> None:
        stream = self._stream
        try:
            with self._driver.current():
                self._driver.synchronize(stream.handle)
        finally:
            stream.in_use.clear()


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    if not array.flags.c_contiguous:
        raise ValueError("Only a C-contiguous array can be copied to or from a device.")
    return array.reshape(-1).view(np.uint8)
