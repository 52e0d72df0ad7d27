"""A solution as one table, with a row for each trajectory and saved time: data frames, CSV and Parquet."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.results.contents import ENDED_BY, ROLES, Contents, title
from kerngen.results.endings import endings
from kerngen.results.formats.schema import FLAT_VERSION, VERSION_ATTRIBUTE, Names
from kerngen.results.grids import grids_in
from kerngen.status import Status

_INPUTS = ("label", "param", "array_param", "initial", "array_initial", "span", "seed")
_OUTPUTS = (
    *("value", "summary", "value_grad", "summary_grad"),
    *("value_mean", "value_var", "summary_mean", "summary_var", "n", "status"),
)
_STATUS_NAMES = np.array([status.name for status in Status], dtype=object)
_BLOCK_CELLS = 2**19
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Spreadsheets in many countries split at semicolons and tabs too.
_NEEDS_QUOTES = re.compile(r'[,";\t\r\n]')

Block = dict[str, NDArray[Any]]


def columns_of(contents: Contents, events: bool) -> Block:
    """Each column, as a view of shape B + (T,). T is 1 without saved times."""
    pieces = contents.by_element(*_INPUTS, *_OUTPUTS)
    arrays = {key: array for key, array in contents.arrays.items() if key[0] not in _INPUTS + _OUTPUTS}
    contents, matrices = replace(contents, arrays=arrays | pieces), grids_in(contents.facts, "matrix")
    names = Names()
    names.claim("t")
    named = {key: names.claim(title(key)) for key in contents.having("status", *_OUTPUTS, *_INPUTS[::-1])}
    columns = {}
    for key in contents.having(*_INPUTS):
        array = np.asarray(contents.arrays[key])
        if ROLES[key[0]].last_axis:
            listed = (f"{key[1]}[{index}]" for index in range(array.shape[-1]))
            for index, name in enumerate(matrices[key[1]].elements() if key[1] in matrices else listed):
                columns[names.claim(name)] = array[..., index, None]
        else:
            columns[named[key]] = array[..., None]
    if contents.sampled:
        columns[names.claim("sample")] = np.arange(contents.shape[-1])[:, None]
    if contents.timed:
        columns["t"] = np.asarray(contents.arrays["t",])
    elif ("t_end",) in contents.arrays:
        columns["t"] = np.asarray(contents.arrays["t_end",])[..., None]
    for key, array in contents.having(*_OUTPUTS).items():
        timed = contents.timed and ROLES[key[0]].timed
        columns[named[key]] = np.asarray(array) if timed else np.asarray(array)[..., None]
    if events:
        # These claim their names last, so that they rename nothing.
        columns |= {names.claim(name): column for name, column in _event_columns(contents)}
    shape = (*contents.shape, contents.arrays["t",].shape[-1] if contents.timed else 1)
    return {name: np.broadcast_to(column, shape) for name, column in columns.items()}


def _event_columns(contents: Contents) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each has shape B + (1,). Their names may clash."""
    if ("status",) not in contents.arrays:
        raise InputError("reduce='moments' keeps no single trajectories, so a table can have no events.")
    terminal, codes = endings(contents)
    yield title(ENDED_BY), np.array(terminal, object)[codes[..., None]]
    logs = contents.by_element("event_t")
    for key, count in contents.by_element("event_count").items():
        yield title(key), np.asarray(count)[..., None]
        times = np.asarray(logs[log := ("event_t", key[1])])
        for index in range(times.shape[-1]):
            yield f"{title(log)}[{index}]", times[..., index, None]


def _blocks(contents: Contents, events: bool, cells: int | None = None) -> Iterator[Block]:
    """The table, some rows at a time. There is always a first block, even if it is empty."""
    columns = columns_of(contents, events)
    shape = next(iter(columns.values())).shape
    count = math.prod(shape)
    step = max(1, count if cells is None else cells // len(columns))
    for start in range(0, max(count, 1), step):
        index = np.unravel_index(np.arange(start, min(start + step, count)), shape) if count else None
        block = {name: column.ravel() if index is None else column[index] for name, column in columns.items()}
        if contents.timed and (padding := np.isnan(block["t"])).any():
            block = {name: column[~padding] for name, column in block.items()}
        if ("status",) in contents.arrays:
            block["status"] = _STATUS_NAMES[block["status"]]
        yield block


def to_dataframe(contents: Contents, events: bool = False) -> Any:
    pandas = import_extra("pandas", "tables", "to_dataframe")
    return pandas.DataFrame(next(_blocks(contents, events)), copy=False)


def write_parquet(contents: Contents, path: Path, events: bool = False) -> None:
    arrow, parquet = (import_extra(name, "tables", "Parquet") for name in ("pyarrow", "pyarrow.parquet"))
    blocks = _blocks(contents, events, 8 * _BLOCK_CELLS)
    first = next(blocks)
    kinds = {
        name: arrow.string() if column.dtype.kind in "OUT" else arrow.from_numpy_dtype(column.dtype)
        for name, column in first.items()
    }
    schema = arrow.schema(kinds, metadata={VERSION_ATTRIBUTE: str(FLAT_VERSION)})
    with path.open("wb") as file, parquet.ParquetWriter(file, schema) as writer:
        writer.write_table(arrow.table(first, schema))
        for block in blocks:
            writer.write_table(arrow.table(block, schema))


def write_csv(contents: Contents, path: Path, events: bool = False) -> None:
    with path.open("wb") as file:
        stream_csv(contents, file, events)


def stream_csv(contents: Contents, stream: IO[bytes], events: bool = False) -> None:
    """Write UTF-8 CSV, each number with the fewest digits that give it back exactly."""
    for number, block in enumerate(_blocks(contents, events, _BLOCK_CELLS)):
        lines = [",".join(map(_text_cell, block))] * (number == 0)
        lines += map(",".join, zip(*map(_cells, block.values()), strict=True))
        data = memoryview("\n".join([*lines, ""]).encode(errors="backslashreplace"))
        # An unbuffered standard output may take only a part.
        while data:
            data = data[stream.write(data) :]


def _cells(column: NDArray[Any]) -> list[str]:
    if column.dtype.kind in "OUT":
        texts = column.tolist()
        written = {text: _text_cell(str(text)) for text in set(texts)}
        return [written[text] for text in texts]
    return list(map(repr, column.tolist()))


def _text_cell(text: str) -> str:
    """Text as a cell that no spreadsheet takes for a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
