"""The host's cores, threads and memory, which every target's solves use."""

import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import TargetError

_ALIGNMENT = 64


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


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """At least so many, from the start of a cache line: a vector that straddles two is slow to store."""
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :]


def too_many_threads(count: int, error: RuntimeError) -> TargetError:
    return TargetError(
        f"Cannot start {count} threads ({error}). Pass fewer threads, or raise the process's limits on threads "
        "and on virtual memory."
    )
