"""The launcher for the host's own cores: SIMD lanes within each, and a thread for each."""

import contextlib
import ctypes
import functools
import os
import platform
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen import cache
from kerngen.emit.context import LIBRARY_FUNCTIONS
from kerngen.emit.source import Lanes, Source
from kerngen.errors import TargetError
from kerngen.runtime.compiler import (
    INSTRUCTION_SETS,
    build_library,
    find_compilers,
    has_vector_function,
    instruction_set,
)
from kerngen.runtime.launcher import Device, Launcher

# A kernel keeps a trajectory's memory on its thread's stack. The caller's own is used only for small ones.
_PRIVATE_BYTES = 128 * 2**20
_BORROWED_STACK_BYTES = 192 * 2**10
_ALIGNMENT = 64
_starting_threads = threading.Lock()


def usable_cores() -> int:
    """Those that the process may run on, within its control group's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


@functools.cache
def _quota() -> int | None:
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return -(-quota // period)
    return None


@functools.cache
def host_memory() -> int:
    """The bytes that the process can hope for."""
    if sys.platform == "win32":
        # A MEMORYSTATUSEX: its own size, then the physical memory.
        status = (ctypes.c_uint64 * 8)(64)
        return int(status[1]) if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else 2**63
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (ValueError, OSError):
        return 2**63
    with contextlib.suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def _stack_bytes(private_bytes: int) -> int:
    """Windows commits a thread's whole stack at once, and CPython there refuses one of 256 MiB."""
    if sys.platform != "win32":
        return 2 * _PRIVATE_BYTES
    return next((size for size in (16 * 2**20, 64 * 2**20) if 8 * private_bytes <= size), 255 * 2**20)


@functools.cache
def _pool(process: int, stack_bytes: int) -> ThreadPoolExecutor:
    """One for each size of stack, and for each process, since a fork leaves its threads behind."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="kerngen")


@dataclass(frozen=True)
class _Kernel:
    function: Any  # ctypes releases the GIL during each call.
    small: bool
    stack_bytes: int


class CpuLauncher(Launcher):
    """Calls the kernel once for each work-item, on as many threads. Buffers are NumPy arrays."""

    shares_memory = True
    operations_per_second = 1e9 * (os.cpu_count() or 1)

    @classmethod
    def versions(cls) -> list[str]:
        command = [*find_compilers()[0], "--version"]
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.splitlines()[
            :1
        ]

    @classmethod
    def devices(cls) -> list[Device]:
        find_compilers()
        name = platform.machine()
        with contextlib.suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
            name = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
        return [
            Device("cpu", 0, f"{name} ({instruction_set()})", False, ("float32", "float64"), host_memory())
        ]

    def lanes(self, dtype: str, live_values: int, private_values: int, tight: bool = False) -> Lanes:
        isa = instruction_set()
        size, registers, _ = INSTRUCTION_SETS[isa]
        width, suffix = size // np.dtype(dtype).itemsize, "f" if dtype == "float32" else ""
        letter = {"avx512": "e", "avx2": "d"}.get(isa)
        library = frozenset(
            name + suffix
            for name, arity in LIBRARY_FUNCTIONS.items()
            if letter and has_vector_function(f"_ZGV{letter}N{width}{'v' * arity}_{name}{suffix}")
        )
        # A small model has too little independent work to hide latency; a large one would only spill more.
        vectors = 3 if tight and isa == "avx2" else 2 if live_values <= 4 * registers else 1
        return Lanes(width, int(os.environ.get("KERNGEN_VECTORS", 0)) or vectors, isa, library)

    def workers(self) -> int:
        return usable_cores()

    def free_memory(self) -> int:
        return 128 * 2**20

    def compile(self, source: Source) -> _Kernel:
        if source.private_bytes > _PRIVATE_BYTES:
            raise TargetError(
                f"Each thread would need {source.private_bytes:,} bytes of stack, and {_PRIVATE_BYTES:,} are "
                "allowed. Use fewer sensitivities, or an explicit method."
            )
        library = _load(build_library(source.text, source.lanes.isa, source.lanes.vectors, _load))
        function = getattr(library, source.entry)
        function.argtypes, function.restype = [ctypes.c_int, *[ctypes.c_void_p] * len(source.arguments)], None
        return _Kernel(
            function, source.private_bytes <= _BORROWED_STACK_BYTES, _stack_bytes(source.private_bytes)
        )

    def allocate(self, size: int) -> NDArray[np.uint8]:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % _ALIGNMENT :]

    def upload(
        self, buffer: Any, array: NDArray[Any], offset: int = 0, dtype: DTypeLike | None = None
    ) -> None:
        np.ndarray(array.shape, dtype or array.dtype, buffer, offset)[...] = array

    def download(self, array: NDArray[Any], buffer: Any, offset: int = 0) -> None:
        array[...] = np.ndarray(array.shape, array.dtype, buffer, offset)

    def launch(self, kernel: _Kernel, items: int, arguments: Sequence[Any]) -> None:
        pointers = [argument.ctypes.data for argument in arguments]
        if items == 1 and kernel.small:
            kernel.function(0, *pointers)
            return

        def work(item: int, keep_alive: Sequence[Any]) -> None:
            # After Ctrl-C the caller lets go of the buffers while this still runs.
            kernel.function(item, *pointers)

        with _starting_threads:
            pool = _pool(os.getpid(), kernel.stack_bytes)
            usual = threading.stack_size(kernel.stack_bytes)
            try:
                running = [pool.submit(work, item, arguments) for item in range(kernel.small, items)]
            finally:
                threading.stack_size(usual)
        if kernel.small:
            kernel.function(0, *pointers)
        wait(running)

    def wait(self) -> None:
        """Launches have ended when they return."""


def _load(binary: bytes) -> ctypes.CDLL:
    """From the temporary folder or the cache's, since a system may forbid running code from either."""
    failure: Exception | None = None
    for parent in (cache.directory, None) if sys.platform == "win32" else (None, cache.directory):
        try:
            return _load_from(parent() if parent else None, binary)
        except (OSError, RuntimeError) as error:
            failure = failure or error
    raise TargetError(
        f"The compiled kernel cannot be loaded: {failure}. Set TMPDIR to a folder that allows programs."
    )


def _load_from(parent: Path | None, binary: bytes) -> ctypes.CDLL:
    if sys.platform == "win32":
        # A loaded library cannot be deleted, so a copy for each process would pile up.
        return ctypes.CDLL(
            str(cache.file_with(binary, parent or Path(tempfile.gettempdir(), "kerngen"), ".dll"))
        )
    # A private copy, which no other process can replace.
    with tempfile.TemporaryDirectory(prefix="kerngen-", dir=parent) as folder:
        Path(folder, "kernel.so").write_bytes(binary)
        return ctypes.CDLL(str(Path(folder, "kernel.so")))


def _unlock_after_fork() -> None:
    global _starting_threads
    _starting_threads = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)
