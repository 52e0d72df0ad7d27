"""The launcher for OpenCL devices: Intel's GPUs, other vendors' too, and CPUs."""

import contextlib
import functools
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.cache import cached
from kerngen.emit.source import Lanes, Source
from kerngen.errors import TargetError
from kerngen.runtime import forks
from kerngen.runtime.launcher import Device, threads_within
from kerngen.runtime.libraries import load_first
from kerngen.runtime.staging import StagedLauncher, Stream

_POCL = "Portable Computing Language"
_VECTOR_BYTES = 64
_GROUP_SIZE = 64
# OpenCL does not tell how many work-items a GPU's compute unit holds. NVIDIA's and AMD's hold about this many.
_UNIT_THREADS = 2048
_TABLE = re.compile(r"__constant (short|int|scalar) \w+\[(\d+)\]")
# A CPU runtime keeps a whole work-group's private memory on one thread's stack, and crashes if it overflows.
_CPU_GROUP_BYTES = 256 * 1024
_MEMORY_REMEDY = "Pass a smaller chunk, or save fewer values."
_REMEDIES = {
    "MEM_OBJECT_ALLOCATION_FAILURE": _MEMORY_REMEDY,
    "OUT_OF_HOST_MEMORY": _MEMORY_REMEDY,
    "INVALID_BUFFER_SIZE": _MEMORY_REMEDY,
    "OUT_OF_RESOURCES": "The kernel may be too large for this device: pass a smaller chunk, or target='cpu'.",
    "DEVICE_NOT_AVAILABLE": "Another program may have the device to itself.",
}


def _pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        raise TargetError(
            f"The opencl target needs PyOpenCL ({error}): "
            "install kerngen's 'opencl' extra, or pip install pyopencl."
        ) from error
    return pyopencl


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except _pyopencl().Error as error:
        remedy = next(
            (text for name, text in _REMEDIES.items() if name in str(error)),
            "Update the device's OpenCL driver, or pass target='cpu'.",
        )
        raise TargetError(f"OpenCL: {str(error).strip()}\n{remedy}") from error


@functools.cache
def _usable_devices() -> tuple[Any, ...]:
    """PyOpenCL's devices, GPUs first. A CPU that two releases of one runtime offer is listed once."""
    cl = _pyopencl()
    found = []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            # One vendor's broken driver must not hide the others' devices.
            with contextlib.suppress(cl.Error):
                found += [d for d in platform.get_devices() if d.available and d.compiler_available]
    cpus = [d for d in found if _is_cpu(d)]
    newest = {d.platform.name: d.platform for d in sorted(cpus, key=_driver_release)}
    others = sorted((d for d in found if not _is_cpu(d)), key=lambda d: not d.type & cl.device_type.GPU)
    return (*others, *(d for d in cpus if d.platform == newest[d.platform.name]))


def _is_cpu(device: Any) -> bool:
    # A simulator claims every type at once.
    kinds = _pyopencl().device_type
    return bool(device.type & kinds.CPU and not device.type & kinds.GPU)


def _driver_release(device: Any) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", device.driver_version)]


def _thread_stack_bytes() -> int:
    """The stack that a CPU runtime's threads can count on."""
    if sys.platform != "linux":
        return 512 * 1024
    import resource

    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 2 * 2**20 if limit == resource.RLIM_INFINITY else min(limit, 8 * 2**20)


def intel_driver_fault() -> str:
    """Why PyOpenCL, if it is there, finds no Intel GPU. The loader silently skips a driver that does not load."""
    if not sys.modules.get("pyopencl"):
        return ""
    for entry in sorted(Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors").glob("intel*.icd")):
        try:
            load_first(entry.read_text().split()[:1])
        except (OSError, TargetError) as error:
            return str(error)
    return "OpenCL has no driver for it. Install Intel's graphics driver; on Linux, the package intel-opencl-icd."


@dataclass(frozen=True, eq=False)
class _Kernel:
    handle: Any
    group_size: int
    resident_threads: int
    lock: threading.Lock  # Arguments are set on the kernel object, which threads share.


class OpenCLLauncher(StagedLauncher):
    """Runs kernels through PyOpenCL, with a queue for each thread."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._cl = _pyopencl()
        self._device = _usable_devices()[device.index]
        self._on_cpu = _is_cpu(self._device)
        self._building = threading.Lock()
        with _reporting():
            self._context = self._cl.Context([self._device])
        # Mesa's software device silently ends a work-item's loops after 65,535 rounds in all.
        self._limits_loops = "llvmpipe" in self._device.name
        if self._limits_loops:
            self.most_attempts = 200
        if self._on_cpu:
            self.operations_per_second = 1e9 * self.workers()

    @classmethod
    def versions(cls) -> list[str]:
        cl, lines = _pyopencl(), []
        for vendor in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                drivers = ", ".join(sorted({device.driver_version for device in vendor.get_devices()}))
                lines.append(f"{vendor.name}: {vendor.version}; driver {drivers}")
        return lines

    @classmethod
    def devices(cls) -> list[Device]:
        gpu = _pyopencl().device_type.GPU
        found = [
            Device(
                "opencl",
                index,
                device.name.strip(),
                bool(device.type & gpu),
                ("float32", "float64") if "cl_khr_fp64" in device.extensions.split() else ("float32",),
                device.global_mem_size,
            )
            for index, device in enumerate(_usable_devices())
        ]
        if not found:
            raise TargetError(
                "No OpenCL device was found. Install the GPU's OpenCL driver; or, to run OpenCL on the CPU, "
                "install kerngen's 'pocl' extra, or pip install 'pyopencl[pocl]'."
            )
        return found

    def lanes(self, dtype: str, live_values: int, private_values: int, tight: bool = False) -> Lanes:
        # CPU runtimes do not vectorise a loop of varying length across work-items, so the kernel must.
        wanted = self._on_cpu and os.environ.get("KERNGEN_OPENCL_LANES") != "1"
        if wanted and private_values * _VECTOR_BYTES <= _CPU_GROUP_BYTES:
            return Lanes(width=_VECTOR_BYTES // np.dtype(dtype).itemsize)
        lanes = super().lanes(dtype, live_values, private_values)
        # A processor's work-items take turns, and each would waste most of every cache line.
        return Lanes(neighbours=1) if lanes.neighbours and self._on_cpu else lanes

    def workers(self) -> int:
        return int(self._device.max_compute_units)

    def free_memory(self) -> int:
        # OpenCL cannot tell what is free, and a CPU device shares its memory with the results.
        share = self._device.global_mem_size // (8 if self._on_cpu else 2)
        return int(min(share, self._device.max_mem_alloc_size))

    def compile(self, source: Source) -> _Kernel:
        if self._on_cpu and source.private_bytes > (allowed := _thread_stack_bytes() // 2):
            raise TargetError(
                f"One trajectory needs about {source.private_bytes:,} bytes of private memory, and "
                f"{self.device.name} allows {allowed:,}. Pass target='cpu', or use an explicit method."
            )
        sizes = {"short": 2, "int": 4, "scalar": np.dtype(source.dtype).itemsize}
        tables = sum(sizes[type] * int(count) for type, count in _TABLE.findall(source.text))
        if not self._on_cpu and tables > (room := self._device.max_constant_buffer_size):
            raise TargetError(
                f"The model's index tables take {tables:,} bytes of constant memory, and {self.device.name} "
                f"has {room:,} under OpenCL. Choose the vendor's own target, or target='cpu'."
            )
        with _reporting():
            handle = self._cl.Kernel(self._program(source.text), source.entry)
            largest = handle.get_work_group_info(
                self._cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device
            )
        size = 1 if source.lanes.count > 1 else min(_GROUP_SIZE, largest)
        while self._on_cpu and size > 1 and size * source.private_bytes > _CPU_GROUP_BYTES:
            size //= 2
        threads = self.workers() * (size if self._on_cpu else _UNIT_THREADS)
        kernel = _Kernel(handle, size, threads_within(threads, source), threading.Lock())
        forks.keep_in_children(kernel)
        return kernel

    def resident_threads(self, kernel: _Kernel) -> int:
        return kernel.resident_threads

    def _program(self, text: str) -> Any:
        cl, device = self._cl, self._device
        options = ["-w"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        # Some compilers define the macro of every extension, whatever the device has.
        if "cl_intel_subgroups" in device.extensions.split():
            options.append("-DHAS_SUB_GROUPS")
        if self._limits_loops:
            options.append("-DLIMITS_LOOPS")

        def build(*contents: Any) -> Any:
            # Some drivers chat in the log of every build, and PyOpenCL turns that into a warning.
            with self._building, warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                return cl.Program(self._context, *contents).build(options, cache_dir=False)

        if device.platform.name == _POCL:
            # It has a disk cache of its own, and asking for the binary makes it compile everything twice.
            return build(text)
        key = ["opencl", device.platform.version, device.name, device.version, device.driver_version]
        binary = cached([*key, *options, text], lambda: bytes(build(text).binaries[0]))
        try:
            return build([device], [binary])
        except cl.Error:
            # A driver may change its format without changing its version.
            return build(text)

    def allocate(self, size: int) -> Any:
        with _reporting():
            return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, max(size, 1))

    def _open_stream(self, staging_bytes: int) -> Stream:
        cl = self._cl
        with _reporting():
            queue = cl.CommandQueue(self._context)
            # The vendors pin what such a buffer is mapped to. The array keeps the mapping, and so the buffer.
            pinned = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, staging_bytes)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            return Stream(queue, cl.enqueue_map_buffer(queue, pinned, access, 0, staging_bytes, np.uint8)[0])

    def _start_upload(self, stream: Stream, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        with _reporting():
            copy = self._cl.enqueue_copy(stream.handle, buffer, data, dst_offset=offset, is_blocking=False)
        stream.in_use.append(copy)

    def _start_download(self, stream: Stream, data: NDArray[np.uint8], buffer: Any, offset: int) -> None:
        with _reporting():
            copy = self._cl.enqueue_copy(stream.handle, data, buffer, src_offset=offset, is_blocking=False)
            stream.in_use.append(copy)
            stream.handle.flush()

    def launch(self, kernel: _Kernel, items: int, arguments: Sequence[Any]) -> None:
        if items == 0:
            return
        stream, total = self._stream, -(-items // kernel.group_size) * kernel.group_size
        with _reporting(), kernel.lock:
            for index, value in enumerate(arguments):
                kernel.handle.set_arg(index, value.tobytes() if isinstance(value, np.ndarray) else value)
            stream.in_use.append(
                self._cl.enqueue_nd_range_kernel(stream.handle, kernel.handle, (total,), (kernel.group_size,))
            )
            stream.handle.flush()

    def _synchronize(self, stream: Stream) -> None:
        # Unlike clFinish, this reports a kernel that ended abnormally.
        if events := [item for item in stream.in_use if isinstance(item, self._cl.Event)]:
            with _reporting():
                self._cl.wait_for_events(events)
