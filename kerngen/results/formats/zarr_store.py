"""A solution as a Zarr store, which xarray opens as it is and kerngen reads piece by piece."""

import functools
import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.results.contents import Contents, Key
from kerngen.results.deferred import Deferred
from kerngen.results.formats import schema
from kerngen.results.formats.schema import Variable

_CHUNK_VALUES = 2**20


def create_store(contents: Contents, path: Path, chunk: tuple[int, ...] | None = None) -> dict[Key, Any]:
    """Start an unfinished store with the inputs. Returns its outputs' arrays, still to be filled.

    The outputs need only a shape and a dtype. `chunk` is the batch shape of one stored piece.
    """
    zarr = import_extra("zarr", "zarr", "Zarr")
    stored = schema.variables(contents, caseless=True)
    found = {**_attributes(contents, stored), schema.COMPLETE_ATTRIBUTE: False}
    group = zarr.create_group(path, zarr_format=3, attributes=found)
    arrays = {variable: _create_array(group, contents, variable, chunk) for variable in stored}
    return {variable.key: array for variable, array in arrays.items() if not variable.is_coordinate}


def _attributes(contents: Contents, stored: list[Variable]) -> dict[str, Any]:
    coordinates = " ".join(v.name for v in stored if v.is_coordinate and v.dims != (v.name,))
    return schema.attributes(contents, stored) | ({"coordinates": coordinates} if coordinates else {})


def _create_array(group: Any, contents: Contents, variable: Variable, chunk: tuple[int, ...] | None) -> Any:
    """The stored array: filled if it is an input, else empty."""
    dtype = contents.arrays[variable.key].dtype
    array = group.create_array(
        variable.name,
        shape=variable.shape,
        dtype=str if dtype.kind in "OUT" else dtype,
        chunks=_chunks(variable, None if variable.is_coordinate else chunk),
        fill_value=np.nan if dtype.kind == "f" else None,
        compressors=[{"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
        dimension_names=variable.dims,
        attributes=variable.attributes,
        # Every piece is written, so that a missing one is known to be lost.
        config={"write_empty_chunks": True},
    )
    if variable.is_coordinate and array.size:
        array[...] = schema.values(contents, variable)
    return array


def finish_store(path: Path) -> None:
    """Mark a store as complete."""
    zarr = import_extra("zarr", "zarr", "Zarr")
    zarr.open_group(path, mode="r+", use_consolidated=False).attrs[schema.COMPLETE_ATTRIBUTE] = True
    with warnings.catch_warnings():
        # xarray warns of a store without this summary, and zarr that it is not yet in the specification.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(path)


def _chunks(variable: Variable, batch: tuple[int, ...] | None) -> tuple[int, ...]:
    if batch is not None:
        return tuple(max(1, size) for size in (*batch, *variable.shape[len(batch) :]))
    return tuple(
        max(1, min(size, _CHUNK_VALUES // max(1, math.prod(variable.shape[axis + 1 :]))))
        for axis, size in enumerate(variable.shape)
    )


def write_zarr(contents: Contents, path: Path) -> None:
    for key, array in create_store(contents, path).items():
        if array.size:
            array[...] = np.asarray(contents.arrays[key])
    finish_store(path)


def store_attributes(path: Path) -> dict[str, Any]:
    """A store's attributes; none if the folder is no store."""
    try:
        return dict(json.loads((path / "zarr.json").read_bytes())["attributes"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def read_zarr(path: Path) -> Contents:
    zarr = import_extra("zarr", "zarr", "Zarr")
    # An absolute path outlives a change of directory.
    group = zarr.open_group(path.resolve(), mode="r", use_consolidated=False)
    return schema.restore(group.attrs, lambda name: _deferred(group[name], path))


def _deferred(array: Any, path: Path) -> Deferred:
    # Zarr would fill in a lost piece without a word, and a status of 0 means success.
    if array.size and array.nchunks_initialized < array.nchunks:
        raise InputError(f"it is damaged: pieces of {array.basename!r} are missing.")
    return Deferred(array.shape, array.dtype, functools.partial(_read, array, path))


def _read(array: Any, path: Path) -> Any:
    try:
        return array[...]
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path} is damaged: {array.basename!r}: {error}") from None
