"""Reading CSV and TSV in whatever separator they were saved with."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kerngen.errors import InputError
from kerngen.inputs.sheets.headers import Inputs
from kerngen.inputs.sheets.sheet import (
    HEADER_SEARCH_ROWS,
    Column,
    Sheet,
    check_shape,
    skipped_notices,
    trimmed,
)

# The tab comes first so that a lone column, which every separator fits, may hold decimal commas.
_SEPARATORS = "\t,;|"
_HEAD_CHARACTERS = 2**20


def read_delimited(text: str, inputs: Inputs) -> Sheet:
    if len(re.findall("[\x00-\x08\x0e-\x19]", text[:4096])) > 2 + min(len(text), 4096) / 20:
        raise InputError("the file is not CSV, TSV, xlsx, Parquet or npz.")
    text = text.replace("\0", "").rstrip("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator, above, headers, start = _find_header(text[:_HEAD_CHARACTERS], inputs)
    body, first_row = text[start:].rstrip(" \n"), len(above) + 2
    check_shape(body.count("\n") + 1, len(headers))
    cells = _split_regular(body, separator, len(headers))
    if cells is None:
        cells = _split_irregular(body, separator, headers, first_row, inputs)
    columns = [Column(header.strip(), trimmed(column)) for header, column in zip(headers, cells, strict=True)]
    rows = first_row + np.arange(len(cells[0]))
    usual_decimal = "," if separator == ";" else "."
    return Sheet(columns, rows, usual_decimal, skipped_notices(above)).without_empty_rows()


def _records(stream: Any, separator: str) -> Iterator[list[str]]:
    return csv.reader(stream, delimiter=separator, skipinitialspace=True)


def _find_header(head: str, inputs: Inputs) -> tuple[str, list[list[str]], list[str], int]:
    """The separator, the rows above the header, the header, and where the text below it starts."""
    # Line by line, so that a stray quote in a title cannot swallow the header.
    lines = head.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    try:
        readings = {mark: [next(_records([line], mark)) for line in lines] for mark in _SEPARATORS}
        found = [
            (inputs.header_score(rows[index]), -index, mark)
            for mark, rows in readings.items()
            if (index := inputs.find_header(rows)) is not None
        ]
        if not found:
            raise inputs.no_header(max(readings.values(), key=lambda rows: sum(map(len, rows))))
        _, negated, separator = max(found, key=lambda candidate: candidate[:2])
        index = -negated
        # A line with an odd quote above it may be the second half of a header with a line break in a cell.
        if index and lines[index - 1].count('"') % 2 and lines[index].count('"') % 2:
            index -= 1
        stream = io.StringIO(head[starts[index] :])
        headers = next(_records(stream, separator))
    except csv.Error as error:
        raise InputError(f"the first rows cannot be read as CSV: {error}.") from None
    check_shape(1, len(headers))
    return separator, readings[separator][:index], headers, starts[index] + stream.tell()


def _split_regular(body: str, separator: str, width: int) -> list[Any] | None:
    """The columns, quickly, if each line is one whole row."""
    if '"' in body and (f'{separator} "' in body or body.rpartition("\n")[2].count('"') % 2):
        return None
    if " \n" in body:
        body = re.sub(r"\n +(?=\n)", "\n", body)
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns) if table.num_rows == body.count("\n") + 1 else None


def _split_irregular(
    body: str, separator: str, headers: Sequence[str], first_row: int, inputs: Inputs
) -> list[Any]:
    """The columns of text with blank lines, short rows or line breaks in cells; or what is wrong with it."""
    width = len(headers)
    # A short row may leave out only what is padding anyway: elsewhere its cells may have slipped a column.
    needed = width
    while needed > 1 and _may_be_left_out(headers[needed - 1], inputs):
        needed -= 1
    cells: list[str] = []
    try:
        # The text holds no NUL, so this last line is a row of its own unless a quote is still open.
        for row in _records(io.StringIO(f"{body}\n\0"), separator):
            if row == ["\0"]:
                return [cells[position::width] for position in range(width)]
            if row and row[-1].endswith("\0"):
                break
            if len(row) != width:
                _check_length(row, headers, needed, first_row + len(cells) // width, separator)
                row = row[:width] + [""] * (width - len(row))
            cells += row
    except csv.Error:
        pass
    raise InputError(
        f"row {first_row + len(cells) // width}: a quote is never closed, or a cell is too long."
    )


def _may_be_left_out(header: str, inputs: Inputs) -> bool:
    return not header.strip() or any(found.index is not None for found in inputs.candidates(header))


def _check_length(
    row: Sequence[str], headers: Sequence[str], needed: int, number: int, separator: str
) -> None:
    counts = f"row {number} has {len(row)} cell{'s' * (len(row) != 1)}, but the header has {len(headers)}"
    if any(cell.strip() for cell in row[len(headers) :]):
        hint = " Numbers with commas need quotes, or semicolons between the cells." * (separator == ",")
        raise InputError(f"{counts}.{hint}")
    if len(row) < needed and any(cell.strip() for cell in row):
        raise InputError(f"{counts}: column {headers[len(row)].strip()!r} is missing after {row[-1][:40]!r}.")
