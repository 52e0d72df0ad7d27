"""Lists of unequal length, one for each subject, as the rows of a matrix."""

import numpy as np

from kerngen.inputs.arrays import Array


def places(counts: Array) -> tuple[Array, Array]:
    """For each item of lists with these lengths: which list it is in, and its number there."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Ragged:
    """Items come subject by subject, `counts` for each. A matrix has at least one column."""

    def __init__(self, counts: Array) -> None:
        self.counts, self.shape = counts, (len(counts), max(1, int(counts.max())))
        is_full = counts.min() == self.shape[1]
        self._filled = None if is_full else np.arange(self.shape[1]) < counts[:, None]

    @classmethod
    def of(cls, subjects: Array, count: int) -> "Ragged":
        return cls(np.bincount(subjects, minlength=count))

    def padded(self, items: Array) -> Array:
        """With NaN after each subject's own. Items may have axes before theirs, which stay first."""
        if self._filled is None:
            return items.reshape(*items.shape[:-1], *self.shape)
        matrix = np.full((*items.shape[:-1], *self.shape), np.nan)
        matrix[..., self._filled] = items
        return matrix

    def compact(self, items: Array) -> Array:
        """As `padded`, but a single row if all subjects have the same. Kernels read that faster."""
        matrix = self.padded(items)
        is_shared = np.array_equal(matrix[0], matrix[-1]) and (matrix == matrix[0]).all()
        return matrix[0] if is_shared else matrix

    def items(self, matrix: Array) -> Array:
        """The reverse of `padded`, in new memory."""
        if self._filled is None:
            return matrix.copy().reshape(*matrix.shape[:-2], self.shape[0] * self.shape[1])
        return np.asarray(matrix[..., self._filled])
