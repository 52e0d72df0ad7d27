"""Spreads an executor's workers over the GPUs of their node, which they share without talking to each other."""

import collections
import contextlib
import itertools
import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import choose
from kerngen.targets.catalogue import RUNTIMES

# A process's place on its node, and the number of places, as Open MPI, MPICH, MVAPICH and PALS tell them.
_LOCAL_RANKS = {
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID": "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_RANK": "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_RANKID": "PALS_LOCAL_SIZE",
}

_thread = threading.local()
# One for each Dask worker, since several can share a process.
_thread_numbers: dict[str, Iterator[int]] = {}


def dask_seats(workers: Mapping[str, Mapping[str, Any]]) -> dict[str, int]:
    """For each address in a scheduler's table of workers, the threads that come before it on its host."""
    seats, taken = {}, collections.Counter[str]()
    # Workers of one batch job see the same GPUs, and have neighbouring names.
    for address, worker in sorted(workers.items(), key=lambda item: str(item[1]["name"])):
        seats[address] = taken[worker["host"]]
        taken[worker["host"]] += worker["nthreads"]
    return seats


def own_device(target: str | None, device: Any, dtype: str, seats: Mapping[str, int]) -> Device:
    """The calling thread's device. Only that one is started, as each context takes memory."""

    def own_first(devices: list[Device]) -> list[Device]:
        worker = _dask_worker()
        # Dask-CUDA has put the worker's own GPU first, and keeps the worker's memory there.
        if worker and any(type(p).__module__.startswith("dask_cuda.") for p in worker.plugins.values()):
            return devices
        devices = sorted(devices, key=_place_on_node)
        turn = _turn(len(devices), worker, seats) % len(devices)
        return devices[turn:] + devices[:turn]

    if device is None or (isinstance(device, str) and device == "all"):
        return choose(target, None, dtype, own_first)[0]
    return own_first(choose(target, device, dtype))[0]


def _dask_worker() -> Any:
    with contextlib.suppress(KeyError, AttributeError, ValueError):
        return sys.modules["distributed"].get_worker()
    return None


def _place_on_node(device: Device) -> tuple[int, str]:
    """An order on which processes agree, even if each was given the list of visible devices rotated."""
    name = str(device.index)
    for variables in RUNTIMES[device.target].visible_devices:
        if listed := next(filter(None, map(os.environ.get, variables)), None):
            with contextlib.suppress(IndexError, ValueError):
                name = listed.split(",")[int(name)].strip()
    return len(name), name


def _turn(devices: int, worker: Any, seats: Mapping[str, int]) -> int:
    """Each rank has a run of devices, within which its child processes and their threads count on."""
    address = worker.address if worker else ""
    if not hasattr(_thread, "number"):
        _thread.number = next(_thread_numbers.setdefault(address, itertools.count()))
    thread: int = _thread.number
    rank, ranks = _local_rank()
    if ranks <= 1 and address in seats:
        return seats[address] + thread
    child: int = sum(getattr(multiprocessing.current_process(), "_identity", ()))
    threads: int = worker.state.nthreads if worker else 1
    return rank * (max(devices // ranks, 1) if ranks else 1) + child * threads + thread


def _local_rank() -> tuple[int, int]:
    """This process's rank on its node, and the number of ranks there, or 0 if that is not known."""

    def number(name: str) -> int:
        return int(os.environ[name]) if os.environ.get(name, "").isdigit() else 0

    for rank, size in _LOCAL_RANKS.items():
        if rank in os.environ:
            return number(rank), number(size)
    # Such as "5,4(x3)".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    tasks = dict(enumerate(int(count) for count, nodes in runs for _ in range(int(nodes or 1))))
    return number("SLURM_LOCALID"), tasks.get(number("SLURM_NODEID"), 0)
