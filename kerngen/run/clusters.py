"""Connects the command line to a Dask scheduler or to the ranks of an MPI job."""

import contextlib
from collections.abc import Iterator
from typing import Any

from kerngen.errors import InputError, KerngenError
from kerngen.extras import import_extra

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    distributed = import_extra("distributed", "dask", "A Dask scheduler")
    if not address.strip():
        raise InputError("The Dask scheduler's address is empty.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield client


@contextlib.contextmanager
def mpi_executor() -> Iterator[Any]:
    """On rank 0, an executor over the other ranks. They serve it until it ends, and then get None."""
    futures = import_extra("mpi4py.futures", "mpi", "MPI")
    try:
        world = import_extra("mpi4py.MPI", "mpi", "MPI").COMM_WORLD
    except RuntimeError as error:
        raise KerngenError(
            f"mpi4py found no MPI library: load one, or pip install mpich. ({error})"
        ) from None
    if world.Get_size() < 2:
        raise InputError(
            "MPI needs a rank to hand out work and another to do it: start with mpiexec -n 2 or more."
        )
    with futures.MPICommExecutor(world) as executor:
        yield executor
