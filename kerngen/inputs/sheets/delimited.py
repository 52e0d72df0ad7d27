"""Reading CSV, TSV and plain columns in whatever separator they were saved with."""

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
from kerngen.inputs.sheets.headers import Inputs, Rows, second_header
from kerngen.inputs.sheets.sheet import (
    HEADER_SEARCH_ROWS,
    Column,
    Sheet,
    check_shape,
    is_number,
    skipped_notices,
    trimmed,
)

# The tab comes first so that a lone column, which every separator fits, may hold decimal commas.
_SEPARATORS = "\t,;|"
_HEAD_CHARACTERS = 2**22
_FENCE = "```"  # Around a table that was copied from Markdown.
_DITTO = "If a quote stands for ditto, write the value out."


def read_delimited(text: str, inputs: Inputs) -> Sheet:
    if len(re.findall("[\x00-\x08\x0e-\x19]", text[:4096])) > 2 + min(len(text), 4096) / 20:
        raise InputError("the file is not CSV, TSV, xlsx, Parquet or npz.")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = (_without_nuls(text) if "\0" in text else text).rstrip("\x1a")
    separator, above, headers, start = _find_header(text[:_HEAD_CHARACTERS], inputs)
    body, first_row = text[start:].rstrip(" \n"), len(above) + 2
    if any(row and row[0].startswith(_FENCE) for row in above):
        body = body.removesuffix(f"\n{_FENCE}")
    if separator == " ":
        body = _single_spaced(body)
    check_shape(body.count("\n") + 1, len(headers))
    cells = _split_regular(body, separator, len(headers))
    if cells is None:
        cells = _split_irregular(body, separator, headers, first_row, inputs)
    columns = [Column(header.strip(), trimmed(column)) for header, column in zip(headers, cells, strict=True)]
    rows = first_row + np.arange(len(cells[0]))
    usual_decimal = "," if separator == ";" else "."
    return Sheet(columns, rows, usual_decimal, skipped_notices(above)).without_empty_rows()


def _without_nuls(text: str) -> str:
    """A few are padding, and so are any after the last line. A block of them is what a crash leaves."""
    unpadded = text.rstrip("\0")
    if gap := re.search(r"\0{32}|\d\0+\d", unpadded if unpadded.endswith("\n") else text):
        row = text.count("\n", 0, gap.start()) + 1
        raise InputError(f"row {row} is damaged: it has NUL bytes where text may have been lost.")
    return text.replace("\0", "")


def _records(stream: Any, separator: str) -> Iterator[list[str]]:
    return csv.reader(stream, delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    """Of one line, so that a stray quote in a title cannot swallow the header."""
    if separator == " ":
        # NumPy's savetxt puts # before the header. The space in "u[0, 1]" parts nothing.
        line = re.sub(r"\[[0-9, ]+\]", lambda index: index[0].replace(" ", ""), line)
        line = _single_spaced(line.strip().removeprefix("#"))
    try:
        return next(_records([line], separator))
    except csv.Error:  # The whole of a long line is one cell under the wrong separator.
        return [line]


def _single_spaced(text: str) -> str:
    """With one space between cells, and none around them. Quoted text keeps its own."""
    if '"' in text:
        text = re.sub(r'("[^"\n]*")|[ \t]+', lambda found: found[1] or " ", text)
    elif "\t" in text or "  " in text:
        text = re.sub("[ \t]+", " ", text)
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _find_header(head: str, inputs: Inputs) -> tuple[str, Rows, list[str], int]:
    """The separator, the rows above the header, the header, and where the text below it starts."""
    # One more than are searched, to see what lies under the last.
    lines = head.split("\n", HEADER_SEARCH_ROWS + 1)[: HEADER_SEARCH_ROWS + 1]
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    readings = {mark: [_cells(line, mark) for line in lines] for mark in _SEPARATORS}
    found = [
        (inputs.header_score(rows, index), -index, mark)
        for mark, rows in readings.items()
        if (index := inputs.find_header(rows)) is not None
    ]
    _, negated, separator = max(found, key=lambda candidate: candidate[:2], default=(None, 0, ""))
    index = -negated
    if not (separator and inputs.heads_numbers(readings[separator], index)):
        spaced = [_cells(line, " ") for line in lines]
        # With tabs in the header, a space is part of its cell.
        if (first := _spaced_header(spaced, inputs)) is not None and "\t" not in lines[first].strip():
            inputs.check_above(spaced, first)
            return " ", spaced[:first], spaced[first], starts[first + 1]
        if not separator:
            likeliest = max(readings.values(), key=lambda rows: (_count_numbers(rows), sum(map(len, rows))))
            raise inputs.no_header(max(likeliest, spaced, key=_count_numbers))
    rows = readings[separator]
    # A line with an odd quote above it may be the second half of a header with a line break in a cell.
    if index and lines[index - 1].count('"') % 2 and lines[index].count('"') % 2:
        index -= 1
    for other in readings.values():
        inputs.check_above([*other[:index], rows[index]], index)
    stream = io.StringIO(head[starts[index] :])
    try:
        headers = next(_records(stream, separator))
    except csv.Error:
        raise InputError(f"row {index + 1}: a quote is never closed, or a cell is too long.") from None
    if any(separator in header and _swallows_rows(header, separator, 1) for header in headers):
        raise InputError(f"row {index + 1}: a quote in the header is not closed there.")
    check_shape(1, len(headers))
    return separator, rows[:index], headers, starts[index] + stream.tell()


def _count_numbers(rows: Rows) -> int:
    return sum(map(is_number, itertools.chain(*rows[:10])))


def _spaced_header(rows: Rows, inputs: Inputs) -> int | None:
    """The first row of names over numbers. Spaces also part a title's words, a unit, or 1 000, so little else is."""
    for index, row in enumerate(rows):
        below = next(filter(None, rows[index + 1 :]), [])
        is_plain = not re.search(r"[,;|]|(^| )[(\[]", re.sub(r"\[[0-9,]+\]", "", " ".join(row)))
        if len(row) > 1 and len(below) >= _needed(row, inputs) and is_plain and inputs.is_data(below, row):
            return index
    return None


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
    needed = _needed(headers, inputs)
    numeric = max(1, sum(bool(inputs.candidates(header)) for header in headers[:needed]))
    cells: list[str] = []
    has_quotes = '"' in body
    try:
        # The text holds no NUL, so this last line is a row of its own unless a quote is still open.
        for row in _records(io.StringIO(f"{body}\n\0"), separator):
            if row == ["\0"]:
                return [cells[position::width] for position in range(width)]
            if row and row[-1].endswith("\0"):
                break
            if has_quotes:
                _check_quotes(row, width, needed, numeric, first_row + len(cells) // width, separator)
            if len(row) != width:
                if inputs.is_header(row) and len(row) > 1:
                    raise second_header(first_row + len(cells) // width, row)
                _check_length(row, headers, needed, first_row + len(cells) // width, separator)
                row = row[:width] + [""] * (width - len(row))
            cells += row
    except csv.Error:
        pass
    raise InputError(
        f"row {first_row + len(cells) // width}: a quote is never closed, or a cell is too long. {_DITTO}"
    )


def _needed(headers: Sequence[str], inputs: Inputs) -> int:
    """A short row may leave out only what is padding anyway: elsewhere its cells may have slipped a column."""
    needed = len(headers)
    while needed > 1 and _may_be_left_out(headers[needed - 1], inputs):
        needed -= 1
    return needed


def _swallows_rows(cell: str, separator: str, numbers: int) -> bool:
    """Whether a quoted cell runs over several lines, and over this many cells that are numbers."""
    return "\n" in cell and sum(map(is_number, cell.replace("\n", separator).split(separator))) >= numbers


def _check_quotes(
    row: Sequence[str], width: int, needed: int, numeric: int, number: int, separator: str
) -> None:
    """Two ditto marks read as the quotes around one cell, which holds all that lies between them."""
    for cell in row:
        spans_a_row = "\n" in cell and cell.count(separator) >= needed - 1
        is_lone_quote = "\n" in cell and cell.lstrip(" ").startswith((separator, "\n"))
        if (is_lone_quote and (spans_a_row or len(row) != width)) or (
            spans_a_row and _swallows_rows(cell, separator, numeric)
        ):
            raise InputError(f"row {number}: a quote closes only in a later row, which merges them. {_DITTO}")
        if len(row) < width and cell.lstrip(" ").startswith(separator):
            raise InputError(f"row {number}: two quotes merge the cells between them. {_DITTO}")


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
