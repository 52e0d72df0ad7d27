"""Users' numbers and arrays, checked and named, but never broadcast whole."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, cast

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from kerngen.errors import InputError, warn
from kerngen.model.expressions import name_of
from kerngen.runtime.device_array import DeviceArray, broadcast_rows
from kerngen.runtime.staging import pieces

Array = NDArray[Any]
_CACHED_NUMBERS = 2**15
_NOT_REAL = str | complex | np.complexfloating | None


class DataFrame(Protocol):
    """That of pandas, Polars or Arrow."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


# Numbers or arrays, by name or by symbol; or the path of a table.
Values = Mapping[Any, Any] | DataFrame | str | PathLike[str]
# A name or a symbol, or a list of them.
Names = str | sp.Basic | Iterable[Any]


@dataclass(frozen=True)
class Input:
    """Numbers whose leading axes broadcast to the batch shape. An indexed one has a last axis of its own."""

    name: str
    values: Array
    indexed: bool = False
    sampled: bool = False  # Whether it has an axis of the noise's samples: the last, or that before its own.

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """That of the members."""
        return self.values.shape[: self.values.ndim - self.indexed - self.sampled]

    @property
    def length(self) -> int:
        return self.values.shape[-1] if self.indexed else 1


def unmasked(value: Any) -> Any:
    """With NaN for what is masked, in a list of rows too."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple | np.ndarray):
        return [unmasked(row) for row in value]
    is_masked = hasattr(value, "filled") and value.dtype.kind != "c"
    return value.astype(float).filled(np.nan) if is_masked else value


def numbers(value: Any, name: str, dtype: str) -> Array:
    """`value` as an array of real numbers that `dtype` can hold. It is converted only chunk by chunk."""
    if isinstance(value, DeviceArray):
        return cast(Array, value)
    try:
        array = np.asarray(unmasked(value))
        if array.dtype == object and not any(isinstance(item, _NOT_REAL) for item in array.flat):
            array = array.astype(np.float64)
    except OverflowError:
        raise InputError(f"{name} has a value too large for float64.") from None
    except (TypeError, ValueError, RuntimeError) as error:
        hint = " Pad the shorter rows with NaN." if "with a sequence" in str(error) else ""
        raise InputError(f"{name} must be a number or a rectangular array of numbers.{hint}") from error
    if array.dtype.kind not in "fiub":
        odd = next((item for item in array.flat if not isinstance(item, int | float)), array.dtype)
        hint = " Only the model's complex names take complex ones." * (array.dtype.kind == "c")
        shown = odd.item() if isinstance(odd, np.str_ | np.complexfloating) else odd
        raise InputError(f"{name} must hold real numbers, not {shown!r:.60}.{hint}")
    if dtype == "float32" and array.dtype.itemsize > 4:
        faults: list[str] = []
        with np.errstate(over="call", under="call", call=lambda fault, _: faults.append(fault)):
            # In pieces that stay in the cache, since new memory costs more than the conversion.
            for piece in pieces(distinct(array), _CACHED_NUMBERS):
                piece.astype(np.float32)
        if "overflow" in faults:
            raise InputError(f"{name} has a value too large for float32. Rescale it, or use float64.")
        if faults:
            warn(f"{name} has a value too small for float32, which loses its digits or becomes 0.")
    return array


def distinct(array: Array) -> Array:
    """Only the distinct numbers of a broadcast view: each axis that repeats them has length 1."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


def shared(values: Array) -> Any:
    """A float, if they are all the same."""
    return float(values.flat[0]) if values.size and (values == values.flat[0]).all() else values


def by_name(given: Any, what: str) -> dict[str, Any]:
    """A dict with symbols or text as keys, a data frame or a structured array, as a dict with text as keys."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif hasattr(given, "columns"):
        pairs = [(name, given[name]) for name in getattr(given, "column_names", given.columns)]
    elif isinstance(given, np.ndarray) and given.dtype.names:
        pairs = [(name, given[name]) for name in given.dtype.names]
    else:
        hint = f" Name a matrix's columns with {what}=dict(zip(names, matrix.T))." * hasattr(given, "ndim")
        raise InputError(
            f"{what} must be a dict, a data frame or a table's path, not a {type(given).__name__}.{hint}"
        )
    named = {name_of(key): value for key, value in pairs}
    if len(named) < len(pairs):
        names = [name_of(key) for key, _ in pairs]
        raise InputError(f"{what} gives {next(name for name in names if names.count(name) > 1)!r} twice.")
    return named


def broadcasts_to(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    return len(shape) <= len(wanted) and all(length in (1, full) for length, full in pairs)


def flat_range(array: Array, shape: tuple[int, ...], start: int, stop: int) -> Array:
    """Items start to stop, in C order, of `array` broadcast over `shape`. Its last axis is kept, and comes first.

    An array that every item shares gives one column.
    """
    length = array.shape[-1]
    if math.prod(array.shape[:-1]) == 1:
        return array.reshape(length, 1)
    if isinstance(array, DeviceArray):
        return broadcast_rows(array, shape, start, stop).transpose()
    if array.shape[:-1] == shape and (len(shape) == 1 or array.flags.c_contiguous):
        return array.reshape(math.prod(shape), length)[start:stop].T
    out = np.empty((stop - start, length), array.dtype)
    _copy_range(np.broadcast_to(array, (*shape, length)), start, out)
    return out.T


def _copy_range(source: Array, start: int, out: Array) -> None:
    """In at most two partial slabs and one block of whole ones for each axis."""
    if source.ndim == 2:
        out[:] = source[start : start + len(out)]
        return
    slab = math.prod(source.shape[1:-1])
    while len(out):
        index, inside = divmod(start, slab)
        whole = 0 if inside else len(out) // slab
        taken = whole * slab or min(len(out), slab - inside)
        if whole:
            out[:taken].reshape(whole, *source.shape[1:])[...] = source[index : index + whole]
        else:
            _copy_range(source[index], inside, out[:taken])
        start, out = start + taken, out[taken:]
