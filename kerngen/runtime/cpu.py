"""The launcher for the host's own cores: SIMD lanes within each, and a thread for each."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kerngen.emit.context import LIBRARY_FUNCTIONS
from kerngen.emit.source import Lanes, Source
from kerngen.errors import TargetError
from kerngen.runtime import forks
from kerngen.runtime.compiler import (
    INSTRUCTION_SETS,
    build_library,
    find_compilers,
    has_vector_function,
    instruction_set,
)
from kerngen.runtime.host import aligned_bytes, host_memory, too_many_threads, usable_cores
from kerngen.runtime.launcher import Device, Launcher
from kerngen.runtime.loader import function_of, load_library

# A kernel keeps a trajectory's memory on its thread's stack. The caller's own is used only for small ones.
_PRIVATE_BYTES = 128 * 2**20
_BORROWED_STACK_BYTES = 192 * 2**10
# Few sizes, since each has threads of its own. CPython on Windows refuses 256 MiB.
_STACK_BYTES = tuple(mebibytes * 2**20 for mebibytes in (2, 8, 32, 128, 255))
_INTERPRETER_STACK_BYTES = 2**19
_starting_threads = threading.Lock()
# By their source and compilers, so that equal models share one.
_libraries: weakref.WeakValueDictionary[tuple[Any, ...], ctypes.CDLL] = weakref.WeakValueDictionary()


def lanes_for(isa: str, dtype: str, live_values: int, tight: bool) -> Lanes:
    size, registers, _ = INSTRUCTION_SETS[isa]
    # A small model has too little independent work to hide latency; a large one would only spill more.
    vectors = 3 if tight and isa == "avx2" else 2 if live_values <= 4 * registers else 1
    return Lanes(size // np.dtype(dtype).itemsize, vectors, isa)


def _stack_bytes(source: Source) -> int:
    """Several times the kernel's own estimate, and room to spill the value of every statement."""
    spills = source.text.count(";") * source.lanes.count * np.dtype(source.dtype).itemsize
    need = _INTERPRETER_STACK_BYTES + 4 * source.private_bytes + spills
    return next((size for size in _STACK_BYTES if need <= size), _STACK_BYTES[-1])


def _library(source: Source) -> ctypes.CDLL:
    key = (hashlib.sha256(source.text.encode()).digest(), source.lanes, find_compilers())
    library = _libraries.get(key)
    if library is None:
        binary = build_library(source.text, source.lanes.isa, source.straight, load_library)
        library = _libraries[key] = load_library(binary)
    return library


@functools.cache
def _pool(process: int, stack_bytes: int) -> ThreadPoolExecutor:
    """One for each size of stack, and for each process, since a fork leaves its threads behind."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="kerngen")


@dataclass(frozen=True)
class _Kernel:
    function: Any
    library: ctypes.CDLL  # Keeps `function` loaded.
    small: bool
    stack_bytes: int


class CpuLauncher(Launcher):
    """Calls the kernel once for each work-item, on as many threads. Buffers are NumPy arrays."""

    shares_memory = True
    operations_per_second = 1e9 * (os.cpu_count() or 1)

    @classmethod
    def versions(cls) -> list[str]:
        command = [*find_compilers()[0], "--version"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        return done.stdout.splitlines()[:1]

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
        lanes, suffix = lanes_for(isa, dtype, live_values, tight), "f" if dtype == "float32" else ""
        letter = {"avx512": "e", "avx2": "d"}.get(isa)
        library = frozenset(
            name + suffix
            for name, arity in LIBRARY_FUNCTIONS.items()
            if letter and has_vector_function(f"_ZGV{letter}N{lanes.width}{'v' * arity}_{name}{suffix}")
        )
        return Lanes(lanes.width, int(os.environ.get("KERNGEN_VECTORS", 0)) or lanes.vectors, isa, library)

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
        library = _library(source)
        function = function_of(
            library, source.entry, ctypes.c_int, *[ctypes.c_void_p] * len(source.arguments)
        )
        return _Kernel(function, library, source.private_bytes <= _BORROWED_STACK_BYTES, _stack_bytes(source))

    def allocate(self, size: int) -> NDArray[np.uint8]:
        return aligned_bytes(size)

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
            except RuntimeError as error:
                raise too_many_threads(items, error) from None
            finally:
                threading.stack_size(usual)
        if kernel.small:
            kernel.function(0, *pointers)
        wait(running)

    def bind(self, kernel: _Kernel, arguments: Sequence[Any]) -> Callable[[], Any]:
        if not kernel.small:
            return super().bind(kernel, arguments)
        # Each of these pointers keeps its array alive.
        pointers = [argument.ctypes.data_as(ctypes.c_void_p) for argument in arguments]
        return functools.partial(kernel.function, 0, *pointers)

    def wait(self) -> None:
        """Launches have ended when they return."""


def _unlock_after_fork() -> None:
    global _starting_threads
    _starting_threads = threading.Lock()


forks.in_children(_unlock_after_fork)
