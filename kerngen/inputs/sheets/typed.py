"""Reading Parquet and npz, whose columns have names and types."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.inputs.sheets.sheet import IN_PARTS, Column, Sheet, check_bytes, check_shape, trimmed


def read_parquet(data: bytes) -> Sheet:
    layout = pq.read_metadata(pa.BufferReader(data))
    groups = [layout.row_group(number) for number in range(layout.num_row_groups)]
    check_shape(layout.num_rows, layout.num_columns)
    check_shape(sum(group.column(k).num_values for group in groups for k in range(group.num_columns)), 1)
    check_bytes(sum(group.total_byte_size for group in groups), "the file unpacks to")
    # Text stays in its dictionary until its full size is known.
    texts = [leaf.path for leaf in layout.schema if leaf.physical_type == "BYTE_ARRAY"]
    table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts).read()
    columns = [
        column
        for name, cells in zip(table.column_names, table.columns, strict=True)
        for column in from_arrow(name, cells.combine_chunks())
    ]
    return Sheet(columns, 1 + np.arange(table.num_rows))


def from_arrow(name: str, cells: Any) -> Iterator[Column]:
    if pa.types.is_dictionary(cells.type):
        lengths = pc.binary_length(cells.dictionary.cast(pa.string())).take(cells.indices)
        check_bytes(pc.sum(lengths).as_py() or 0, f"column {name!r} unpacks to")
        cells = cells.dictionary_decode()
    if isinstance(cells.type, pa.BaseExtensionType):
        yield Column(name, trimmed(list(map(str, cells.to_pylist()))), holds=cells.type.extension_name)
    elif pa.types.is_duration(cells.type):
        yield from _from_numpy(name, cells.to_numpy(zero_copy_only=False))
    elif _is_number(cells.type):
        # Whole numbers with gaps keep their digits in the text: a long id does not fit a float.
        text = trimmed(cells.cast(pa.string())) if cells.null_count else None
        numbers = cells.cast(pa.float64(), safe=False) if cells.null_count else cells
        yield Column(name, text, numbers.to_numpy(zero_copy_only=False))
    elif not pa.types.is_nested(cells.type):
        yield Column(name, trimmed(cells.cast(pa.string())))
    elif _is_number(getattr(cells.type, "value_type", pa.null())):
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
        width = max(1, int(lengths.max(initial=0)))
        check_shape(len(cells), width)
        padded = np.full((len(cells), width), np.nan)
        padded[np.arange(width) < lengths[:, None]] = cells.flatten().to_numpy(zero_copy_only=False)
        yield from _from_numpy(name, padded)
    else:
        raise InputError(f"column {name!r} is nested. A cell may hold a number, text, or a list of numbers.")


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def read_npz(data: bytes) -> Sheet:
    arrays = {}
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        for name in archive.files:
            if name in arrays:
                raise InputError(f"two arrays are named {name!r}. Remove the duplicate.")
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                raise InputError(f"array {name!r} is damaged, or holds Python objects: {error}.") from None
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise InputError(f"the arrays need one row for each trajectory, but {sizes}.")
    count = max(lengths.values(), default=1)
    check_shape(count, sum(int(np.prod(array.shape[1:])) for array in arrays.values()))
    filled = {name: array if array.ndim else np.broadcast_to(array, count) for name, array in arrays.items()}
    return Sheet([column for item in filled.items() for column in _from_numpy(*item)], 1 + np.arange(count))


def _from_numpy(name: str, array: NDArray[Any]) -> Iterator[Column]:
    if array.ndim > 1:
        for index in np.ndindex(array.shape[1:]):
            yield from _from_numpy(f"{name}[{', '.join(map(str, index))}]", array[:, *index])
    elif array.dtype.kind in "biuf":
        yield Column(name, stored=array)
    elif array.dtype.kind in "USMm":
        check_bytes(array.nbytes, f"array {name!r} unpacks to")
        # astype would cut a duration's unit short.
        texts = list(map(str, array)) if array.dtype.kind == "m" else array.astype(str).tolist()
        holds = {"m": "durations", "M": "dates"}.get(array.dtype.kind, "")
        yield Column(name, trimmed(texts), holds=holds)
    else:
        hint = f" {IN_PARTS}" * (array.dtype.kind == "c")
        raise InputError(f"array {name!r} holds {array.dtype}, not real numbers or text.{hint}")
