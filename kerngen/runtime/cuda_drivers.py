"""The CUDA driver through either Python binding, always in a device's primary context."""

import contextlib
import functools
import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import TargetError
from kerngen.runtime.driver import NON_BLOCKING, Driver, PackedArguments, bytes_at, failure


class CudaDriver(Driver):
    """Making one is cheap: the context, which takes time and device memory, waits for its first use."""

    name: str
    total_bytes: int

    @abstractmethod
    def __init__(self, index: int) -> None: ...

    @classmethod
    @abstractmethod
    def start(cls) -> tuple[int, int]:
        """Initialise the driver. Gives its number of devices and its CUDA version, such as 12040."""

    @abstractmethod
    def attribute(self, name: str) -> int:
        """A device attribute, named as in cuda.h without the prefix."""

    @abstractmethod
    def function_attribute(self, function: Any, name: str) -> int: ...


@functools.cache
def bindings() -> Any:
    from cuda.bindings import driver

    return driver


def _call(name: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(bindings(), name)(*arguments)
    except RuntimeError as error:
        raise TargetError(f"{name} failed: {error}. Update the NVIDIA driver.") from error
    if int(status):
        raise failure(name, int(status), status.name)
    return results[0] if results else None


class BindingsDriver(CudaDriver):
    """Through NVIDIA's cuda-bindings."""

    def __init__(self, index: int) -> None:
        self._device = _call("cuDeviceGet", index)
        self._context: Any = None
        self.name = _call("cuDeviceGetName", 256, self._device).partition(b"\0")[0].decode()
        self.total_bytes = _call("cuDeviceTotalMem", self._device)

    @classmethod
    def start(cls) -> tuple[int, int]:
        _call("cuInit", 0)
        return _call("cuDeviceGetCount"), _call("cuDriverGetVersion")

    def attribute(self, name: str) -> int:
        key = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", key, self._device))

    def function_attribute(self, function: Any, name: str) -> int:
        key = getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(_call("cuFuncGetAttribute", key, function))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        if self._context is None:
            self._context = _call("cuDevicePrimaryCtxRetain", self._device)
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            # Unchecked: after a failed launch this would only hide the first error with its echo.
            bindings().cuCtxPopCurrent()

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo"))

    def allocate(self, size: int) -> int:
        return int(_call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        _call("cuMemFree", address)

    def allocate_pinned(self, size: int) -> NDArray[np.uint8]:
        return bytes_at(int(_call("cuMemHostAlloc", size, 0)), size)

    def free_pinned(self, memory: NDArray[np.uint8]) -> None:
        _call("cuMemFreeHost", memory.ctypes.data)

    def create_stream(self) -> int:
        return int(_call("cuStreamCreate", NON_BLOCKING))

    def destroy_stream(self, stream: int) -> None:
        _call("cuStreamDestroy", stream)

    def synchronize(self, stream: int) -> None:
        _call("cuStreamSynchronize", stream)

    def synchronize_device(self) -> None:
        _call("cuCtxSynchronize")

    def upload(self, address: int, data: NDArray[np.uint8], stream: int) -> None:
        _call("cuMemcpyHtoDAsync", address, data.ctypes.data, data.size, stream)

    def download(self, data: NDArray[np.uint8], address: int, stream: int) -> None:
        _call("cuMemcpyDtoHAsync", data.ctypes.data, address, data.size, stream)

    def load(self, image: bytes, entry: str) -> tuple[Any, Any]:
        module = _call("cuModuleLoadData", image)
        return module, _call("cuModuleGetFunction", module, entry.encode())

    def unload(self, module: Any) -> None:
        _call("cuModuleUnload", module)

    def launch(self, function: Any, blocks: int, threads: int, packed: PackedArguments, stream: int) -> None:
        pointers = np.array([packed.data.ctypes.data + offset for offset in packed.offsets], np.uintp)
        _call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, stream, pointers.ctypes.data, 0)


def pycuda() -> Any:
    from pycuda import driver

    return driver


# PyCUDA's errors carry the driver's description of a code, but not the code.
_CODES = {
    "out of memory": 2,
    "initialization error": 3,
    "busy or unavailable": 46,
    "no CUDA-capable device": 100,
    "no kernel image": 209,
    "uncorrectable ECC": 214,
    "unsupported toolchain": 222,
    "illegal memory access": 700,
    "too many resources": 701,
    "timed out": 702,
    "unsupported display driver": 803,
}


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except pycuda().Error as error:
        parts = re.match(r"(\w+) failed: (.*)", str(error), re.DOTALL)
        call, description = parts.groups() if parts else ("PyCUDA", str(error))
        code = next((code for words, code in _CODES.items() if words in description), None)
        raise failure(call, code, repr(description.strip())) from error


@functools.cache
def _primary_context(index: int) -> Any:
    # Kept for good: when PyCUDA drops this object it detaches the context, which others share.
    return pycuda().Device(index).retain_primary_context()


class PyCudaDriver(CudaDriver):
    """Through PyCUDA. Its objects are held here, as they must be dropped while their context is current."""

    def __init__(self, index: int) -> None:
        self._cuda, self._index = pycuda(), index
        self._allocations: dict[int, Any] = {}
        self._streams: dict[int, Any] = {}
        self._functions: dict[int, Any] = {}
        with _reporting():
            self._device = self._cuda.Device(index)
            self.name, self.total_bytes = self._device.name(), self._device.total_memory()

    @classmethod
    def start(cls) -> tuple[int, int]:
        cuda = pycuda()
        with _reporting():
            cuda.init()
            return cuda.Device.count(), cuda.get_driver_version()

    def attribute(self, name: str) -> int:
        with _reporting():
            return int(self._device.get_attribute(getattr(self._cuda.device_attribute, name)))

    def function_attribute(self, function: int, name: str) -> int:
        return int(self._functions[function].get_attribute(getattr(self._cuda.function_attribute, name)))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        with _reporting():
            _primary_context(self._index).push()
            try:
                yield
            finally:
                self._cuda.Context.pop()

    def free_bytes(self) -> int:
        return int(self._cuda.mem_get_info()[0])

    def allocate(self, size: int) -> int:
        allocation = self._cuda.mem_alloc(int(size))
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address).free()

    def allocate_pinned(self, size: int) -> NDArray[np.uint8]:
        memory: NDArray[np.uint8] = self._cuda.pagelocked_empty(size, np.uint8)
        return memory

    def free_pinned(self, memory: Any) -> None:
        memory.base.free()

    def create_stream(self) -> int:
        stream = self._cuda.Stream(NON_BLOCKING)
        self._streams[stream.handle] = stream
        return int(stream.handle)

    def destroy_stream(self, stream: int) -> None:
        del self._streams[stream]

    def synchronize(self, stream: int) -> None:
        self._streams[stream].synchronize()

    def synchronize_device(self) -> None:
        self._cuda.Context.synchronize()

    def upload(self, address: int, data: NDArray[np.uint8], stream: int) -> None:
        self._cuda.memcpy_htod_async(address, data, self._streams[stream])

    def download(self, data: NDArray[np.uint8], address: int, stream: int) -> None:
        self._cuda.memcpy_dtoh_async(data, address, self._streams[stream])

    def load(self, image: bytes, entry: str) -> tuple[int, int]:
        # The function keeps its module loaded.
        function = self._cuda.module_from_buffer(image).get_function(entry)
        self._functions[id(function)] = function
        return id(function), id(function)

    def unload(self, module: int) -> None:
        del self._functions[module]

    def launch(self, function: int, blocks: int, threads: int, packed: PackedArguments, stream: int) -> None:
        shape = {"grid": (blocks, 1, 1), "block": (threads, 1, 1)}
        self._functions[function](packed.data, stream=self._streams[stream], **shape)
