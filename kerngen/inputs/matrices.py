"""Users' values of a matrix, as the list of entries that a kernel reads."""

from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array, numbers
from kerngen.model.arrays import Matrix
from kerngen.model.matrices import Entries, is_sparse


def entries(value: Any, name: str, matrix: Matrix, dtype: str) -> Array:
    """From shape B + (K, L), or a SciPy sparse matrix, to B + (the list's length,)."""
    title = f"The parameter {name!r}"
    if isinstance(value, Entries) and value.shape == matrix.shape and value.matrix.pattern is matrix.pattern:
        return numbers(value.values, title, dtype)
    if is_sparse(value):
        _require_shape(value.shape, name, matrix, batched=False)
        given = value.tocoo(copy=True)
        given.sum_duplicates()
        data, at = numbers(given.data, title, dtype), matrix.places(given.row, given.col)
        for k in np.flatnonzero((at < 0) & (data != 0))[:1]:
            raise _outside(name, (given.row[k], given.col[k]), data[k])
        listed = np.zeros(matrix.length, data.dtype)
        listed[at[at >= 0]] = data[at >= 0]
        return listed
    values = numbers(value, title, dtype)
    _require_shape(values.shape, name, matrix)
    flat = values.reshape((*values.shape[:-2], matrix.shape[0] * matrix.shape[1]))
    if matrix.pattern is None:
        return flat
    flat = np.asarray(flat)
    listed = flat[..., matrix.pattern]
    if np.count_nonzero(listed) != np.count_nonzero(flat):
        stray = flat != 0
        stray[..., matrix.pattern] = False
        first = int(stray.argmax())
        raise _outside(name, np.unravel_index(first, values.shape), flat.flat[first])
    return listed


def whole(listed: Array, matrix: Matrix) -> Array:
    """The way back from `entries`."""
    if matrix.pattern is not None:
        full = np.zeros((*listed.shape[:-1], matrix.shape[0] * matrix.shape[1]), listed.dtype)
        full[..., matrix.pattern] = listed
        listed = full
    return listed.reshape(listed.shape[:-1] + matrix.shape)


def _require_shape(shape: tuple[int, ...], name: str, matrix: Matrix, batched: bool = True) -> None:
    if (shape[-2:] if batched else shape) != matrix.shape:
        raise InputError(
            f"The matrix {name!r} has shape {matrix.shape}, and cannot take values of shape {shape}. "
            "For a sweep, put the batch's axes before those two, in a dense array."
        )


def _outside(name: str, index: tuple[Any, ...], value: Any) -> InputError:
    *member, row, column = map(int, index)
    return InputError(
        f"{name}[{row}, {column}] is {value:g}{f' in member {member}' * bool(member)}, but lies outside the pattern "
        f"of the sparse default of {name!r}. Give that default an entry there, or make it dense."
    )
