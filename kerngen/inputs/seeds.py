"""The option `seed`: one for a whole batch, or an array with one for each member."""

import math
import secrets
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Input
from kerngen.runtime.anywhere import indices_between
from kerngen.runtime.device_array import DeviceArray


def one_seed(seed: int | None) -> int:
    """The seed of a whole batch: a fresh one for None."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, bool) or not 0 <= seed < 2**64:
        raise _bad_seed(seed)
    return int(seed)


def read_seeds(seed: Any) -> int | Input:
    if seed is None or isinstance(seed, int):
        return one_seed(seed)
    values: Any = seed if isinstance(seed, DeviceArray) else np.asarray(seed)
    if values.dtype.kind not in "iu" or len(indices_between(values, -math.inf, -1)):
        raise _bad_seed(seed)
    return Input("seed", values) if values.ndim else int(values)


def _bad_seed(seed: Any) -> InputError:
    return InputError(
        f"seed must be a whole number from 0 to 2**64 - 1, or an array of them, not {seed!r:.60}."
    )
