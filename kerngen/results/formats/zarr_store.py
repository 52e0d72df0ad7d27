"""A solution as a Zarr store, which xarray opens as it is and kerngen reads piece by piece."""

import functools
import json
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.results.contents import Contents
from kerngen.results.formats import schema
from kerngen.results.formats.schema import Variable
from kerngen.results.formats.zarr_array import COMPRESSOR, METADATA, StoredArray, fill, open_array, to_the_end

_CHUNK_VALUES = 2**20


def create_store(
    contents: Contents, path: Path, chunk: tuple[int, ...] | None = None, **attributes: str
) -> None:
    """Start an unfinished store with the inputs. Its outputs' arrays are still to be filled.

    The outputs need only a shape and a dtype. `chunk` is the batch shape of one stored piece.
    """
    zarr = import_extra("zarr", "zarr", "Zarr")
    stored = schema.variables(contents, caseless=True)
    found = {**_attributes(contents, stored), schema.COMPLETE_ATTRIBUTE: False, **attributes}
    _write(zarr.create_group, path, zarr_format=3, attributes=found)
    for variable in stored:
        create_array(path, contents, variable, chunk)


def _write(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return to_the_end([functools.partial(call, *arguments, **options)])[0]


def _attributes(contents: Contents, stored: list[Variable]) -> dict[str, Any]:
    coordinates = " ".join(v.name for v in stored if v.is_coordinate and v.dims != (v.name,))
    return schema.attributes(contents, stored) | ({"coordinates": coordinates} if coordinates else {})


def create_array(path: Path, contents: Contents, variable: Variable, chunk: tuple[int, ...] | None) -> None:
    """Filled if it is an input, else empty."""
    dtype = schema.source(contents, variable).dtype
    array = _write(
        import_extra("zarr", "zarr", "Zarr").create_array,
        path / variable.name,
        zarr_format=3,
        shape=variable.shape,
        dtype=str if dtype.kind in "OUT" else dtype,
        chunks=_chunks(variable, None if variable.is_coordinate else chunk),
        fill_value=np.nan if dtype.kind == "f" else None,
        compressors=[COMPRESSOR],
        dimension_names=variable.dims,
        attributes=variable.attributes,
        config={"write_empty_chunks": True},
    )
    if variable.is_coordinate:
        values = schema.values(contents, variable)
        for text in values.flat if values.dtype.kind == "U" else ():
            text.encode()  # Zarr's own error would not say which one it cannot encode.
        fill(array, values)


def finish_store(path: Path, **attributes: str) -> None:
    """Mark a store as complete."""
    zarr = import_extra("zarr", "zarr", "Zarr")
    group = zarr.open_group(path, mode="r+", zarr_format=3, use_consolidated=False)
    _write(group.update_attributes, {**group.attrs, **attributes, schema.COMPLETE_ATTRIBUTE: True})
    with warnings.catch_warnings():
        # xarray warns of a store without this summary, and zarr that it is not yet in the specification.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        # Such as a run's checkpoint, which may go only once the store is complete.
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        _write(zarr.consolidate_metadata, path, zarr_format=3)


def _chunks(variable: Variable, batch: tuple[int, ...] | None) -> tuple[int, ...]:
    if batch is not None:
        return tuple(max(1, size) for size in (*batch, *variable.shape[len(batch) :]))
    return tuple(
        max(1, min(size, _CHUNK_VALUES // max(1, math.prod(variable.shape[axis + 1 :]))))
        for axis, size in enumerate(variable.shape)
    )


def write_zarr(contents: Contents, path: Path) -> None:
    create_store(contents, path)
    for variable in schema.variables(contents, caseless=True):
        if not variable.is_coordinate:
            fill(open_array(path, variable.name, writable=True), np.asarray(contents.arrays[variable.key]))
    finish_store(path)


def _metadata(path: Path) -> dict[str, Any]:
    """Empty if the folder is no store of Zarr 3."""
    try:
        metadata = dict(json.loads((path / METADATA).read_bytes()))
        return metadata | {"attributes": dict(metadata.get("attributes", {}))}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError):
        raise InputError(f"it is damaged: its {METADATA} is not valid.") from None


def store_attributes(path: Path) -> dict[str, Any]:
    """A store's attributes; none if the folder is no store. For a writer, who must leave a damaged one alone."""
    try:
        return dict(_metadata(path).get("attributes", {}))
    except InputError as error:
        raise InputError(f"Will not overwrite {path}: {error} Delete it, or choose another path.") from None


def read_zarr(path: Path) -> Contents:
    # An absolute path outlives a change of directory.
    path = path.resolve()
    metadata = _metadata(path)
    if not metadata and (path / ".zgroup").exists():
        raise InputError(
            "it is a store of Zarr 2, which kerngen has never written, and which could run code."
        )
    summary = (metadata.get("consolidated_metadata") or {}).get("metadata", {})
    return schema.restore(
        metadata.get("attributes", {}),
        lambda name: StoredArray(path, open_array(path, name, summarised=summary.get(name))),
    )
