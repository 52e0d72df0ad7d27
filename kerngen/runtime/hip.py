"""The launcher for AMD GPUs."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
from numpy.typing import NDArray

from kerngen.emit.source import Source
from kerngen.errors import TargetError
from kerngen.runtime.driver import (
    NON_BLOCKING,
    Driver,
    DriverLauncher,
    Kernel,
    PackedArguments,
    bytes_at,
    failure,
)
from kerngen.runtime.launcher import Device, survey_each
from kerngen.runtime.rocm import call, hiprtc, query, runtime

_NAME_BYTES = 256
_MULTIPROCESSOR_COUNT = 63  # A hipDeviceAttribute_t, whose numbers have held since ROCm 5.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3  # HIP_LAUNCH_PARAM_*


def _identify(index: int) -> tuple[str, str]:
    """A device's name and its architecture, such as "gfx90a:sramecc+:xnack-"."""
    # The record's layout changes between releases, but it opens with the name and holds one such string.
    record = ctypes.create_string_buffer(8192)
    newer = "hipGetDevicePropertiesR0600"
    call(newer if hasattr(runtime(), newer) else "hipGetDeviceProperties", record, index)
    name = record.value.decode(errors="replace")
    architecture = re.search(rb"gfx[0-9a-f]+(:\w+[+-])*", record.raw[_NAME_BYTES:])
    if architecture is None:
        raise TargetError(f"HIP names no AMD architecture for {name}. Pass another target.")
    return name or architecture[0].decode(), architecture[0].decode()


class _HipDriver(Driver):
    def __init__(self, index: int) -> None:
        self._index = index

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        previous = query("hipGetDevice", c_int)
        call("hipSetDevice", self._index)
        try:
            yield
        finally:
            runtime().hipSetDevice(previous)

    def free_bytes(self) -> int:
        return query("hipMemGetInfo", c_size_t, byref(c_size_t()))

    def allocate(self, size: int) -> int:
        return query("hipMalloc", c_void_p, c_size_t(size))

    def free(self, address: int) -> None:
        call("hipFree", c_void_p(address))

    def allocate_pinned(self, size: int) -> NDArray[np.uint8]:
        return bytes_at(query("hipHostMalloc", c_void_p, c_size_t(size), 0), size)

    def free_pinned(self, memory: NDArray[np.uint8]) -> None:
        call("hipHostFree", memory.ctypes)

    def create_stream(self) -> int:
        return query("hipStreamCreateWithFlags", c_void_p, NON_BLOCKING)

    def destroy_stream(self, stream: int) -> None:
        call("hipStreamDestroy", c_void_p(stream))

    def synchronize(self, stream: int) -> None:
        call("hipStreamSynchronize", c_void_p(stream))

    def synchronize_device(self) -> None:
        call("hipDeviceSynchronize")

    def upload(self, address: int, data: NDArray[np.uint8], stream: int) -> None:
        call("hipMemcpyHtoDAsync", c_void_p(address), data.ctypes, c_size_t(data.size), c_void_p(stream))

    def download(self, data: NDArray[np.uint8], address: int, stream: int) -> None:
        call("hipMemcpyDtoHAsync", data.ctypes, c_void_p(address), c_size_t(data.size), c_void_p(stream))

    def load(self, image: bytes, entry: str) -> tuple[tuple[int, bytes], int]:
        module = query("hipModuleLoadData", c_void_p, image)
        # The runtime may read the image for as long as the module is loaded.
        return (module, image), query("hipModuleGetFunction", c_void_p, c_void_p(module), entry.encode())

    def unload(self, module: tuple[int, bytes]) -> None:
        call("hipModuleUnload", c_void_p(module[0]))

    def launch(self, function: int, blocks: int, threads: int, packed: PackedArguments, stream: int) -> None:
        size = c_size_t(packed.data.size)
        extra = (c_void_p * 5)(
            _BUFFER_POINTER, packed.data.ctypes.data, _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        shape = (blocks, 1, 1, threads, 1, 1)
        call("hipModuleLaunchKernel", c_void_p(function), *shape, 0, c_void_p(stream), None, extra)


class HipLauncher(DriverLauncher):
    """Compiles with hiprtc. Blocks keep the default size of one wavefront, which already fills an AMD GPU."""

    private_limit = 128 * 1024

    def __init__(self, device: Device) -> None:
        super().__init__(device, _HipDriver(device.index))
        _, self._architecture = _identify(device.index)

    @classmethod
    def devices(cls) -> list[Device]:
        return cls.survey()[0]

    @classmethod
    def survey(cls) -> tuple[list[Device], list[str]]:
        count = query("hipGetDeviceCount", c_int)
        if not count:
            raise failure("hipGetDeviceCount", 100, "hipErrorNoDevice")
        hiprtc()

        def describe(index: int) -> Device:
            size = query("hipDeviceTotalMem", c_size_t, index)
            return Device("hip", index, _identify(index)[0], True, ("float32", "float64"), size)

        return survey_each(count, describe)

    def _build(self, source: Source) -> bytes:
        return hiprtc().build(source.text, self._architecture, query("hipRuntimeGetVersion", c_int))

    def _fit(self, kernel: Kernel) -> None:
        occupancy = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"
        blocks = query(occupancy, c_int, c_void_p(kernel.function), kernel.block_size, c_size_t(0))
        processors = query("hipDeviceGetAttribute", c_int, _MULTIPROCESSOR_COUNT, self.device.index)
        # Releases disagree on whether an RDNA processor is one compute unit or two. Too many threads cost little.
        spare = 1 if self._architecture.startswith("gfx9") else 2
        kernel.resident_threads = spare * processors * max(blocks, 1) * kernel.block_size
