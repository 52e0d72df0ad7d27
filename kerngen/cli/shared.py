"""The flags that ``kerngen run`` and ``kerngen fit`` have in common."""

import contextlib
from pathlib import Path
from typing import Any

import click

from kerngen.errors import InputError
from kerngen.targets.catalogue import RUNTIMES

PATH = click.Path(path_type=Path, readable=False)
STANDARD_OUTPUT = Path("-")

rtol = click.option("--rtol", type=float, help="The relative tolerance.")
atol = click.option(
    "--atol", multiple=True, metavar="FLOAT", help="The absolute tolerance, or STATE=FLOAT,..."
)
max_steps = click.option("--max-steps", type=int, help="The most attempts at a step for one trajectory.")
dtype = click.option("--dtype", metavar="NAME", help="float64 (default) or float32.")
target = click.option(
    "--target", metavar="NAME", help=f"One of {', '.join(RUNTIMES)}. Default: the best here."
)
device = click.option(
    "--device", metavar="INDEX", help="An index from `kerngen devices`, a list of them, or all."
)
threads = click.option("--threads", type=int, help="Threads of the cpu target. Default: every core.")
progress = click.option(
    "--progress/--no-progress", default=None, help="Default: on a terminal, after two seconds."
)


def cluster(scheduler: str | None, mpi: bool) -> contextlib.AbstractContextManager[Any]:
    if scheduler is None and not mpi:
        return contextlib.nullcontext()
    if scheduler is not None and mpi:
        raise InputError("Give either --scheduler or --mpi, not both.")
    from kerngen.run.clusters import dask_executor, mpi_executor

    return mpi_executor() if scheduler is None else dask_executor(scheduler)
