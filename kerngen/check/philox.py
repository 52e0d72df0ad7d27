"""The kernels' noise streams, computed on the host from their definition."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def philox(counter: list[Any], key: int) -> NDArray[np.uint64]:
    """Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), with the four words on a new last axis."""
    words: Any = np.array(np.broadcast_arrays(*map(np.atleast_1d, counter)), np.uint64)
    a, b, c, d = words
    high, low = divmod(key, 2**32)
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return np.stack([a, b, c, d], axis=-1)


def normals(seed: int, process: int, members: int, samples: int, steps: int) -> NDArray[np.float64]:
    """One process's normal numbers, of shape (members, samples, steps). `steps` is a multiple of 4."""
    member, sample, block = np.indices((members, samples, steps // 4))
    uniform = (philox([block, process, sample, member], seed) + 0.5) / 2**32
    pairs = np.sqrt(-2 * np.log(uniform[..., ::2])) * np.exp(2j * np.pi * (uniform[..., 1::2] - 0.5))
    return np.stack([pairs.real, pairs.imag], axis=-1).reshape(members, samples, steps)
