"""The copies of its inputs that a solution in memory keeps, since users go on to change their arrays."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Input, distinct
from kerngen.inputs.batch import Batch
from kerngen.runtime.anywhere import converted

Keep = Callable[[Input], Input]

# A GPU solves about as fast as one core fills new memory, so copies of this size are made meanwhile.
_WORTH_A_THREAD_BYTES = 2**21


def borrowed(source: Input) -> Input:
    """For inputs that are only on their way to a store."""
    return source


def copied(source: Input) -> Input:
    return replace(source, values=_copy(source.values))


def copying_ahead(batch: Batch) -> Keep:
    """As `copied`, with a thread that starts now on the batch's large arrays."""
    large = [
        source
        for source in batch.inputs
        if source.batch_shape
        and isinstance(source.values, np.ndarray)
        and source.values.nbytes >= _WORTH_A_THREAD_BYTES
    ]
    if not large:
        return copied
    copies: dict[int, Input] = {}

    def copy_all() -> None:
        # What is missing afterwards is tried again by the caller, who then gets the error.
        with contextlib.suppress(MemoryError):
            copies.update((id(source), copied(source)) for source in large)

    thread = threading.Thread(target=copy_all, name="kerngen-copy", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return copied

    def keep(source: Input) -> Input:
        thread.join()
        return copies.get(id(source)) or copied(source)

    return keep


def _copy(values: Any) -> Any:
    """Of only the distinct numbers of a broadcast view. That of a GPU's array stays there."""
    if not isinstance(values, np.ndarray):
        return converted(values, values.dtype)
    if 0 not in values.strides:
        return values.copy("K")
    return np.broadcast_to(distinct(values).copy("K"), values.shape)
