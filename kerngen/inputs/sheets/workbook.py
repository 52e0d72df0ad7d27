"""Reading the sheet of an xlsx workbook that holds the table."""

import datetime
import io
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.inputs.sheets.headers import Inputs, listed
from kerngen.inputs.sheets.sheet import (
    HEADER_SEARCH_ROWS,
    Column,
    Sheet,
    check_shape,
    skipped_notices,
    trimmed,
)

_MAX_ROWS = 2**20
_Cell = tuple[str, float]
_EMPTY: _Cell = ("", np.nan)


def read_workbook(data: bytes, inputs: Inputs) -> Sheet:
    openpyxl = import_extra("openpyxl", "tables", "Reading xlsx")
    with warnings.catch_warnings():
        # These concern styles and extensions, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        pages = [page for page in book.worksheets if page.sheet_state == "visible"]
        page, head, header = _choose_page(pages, inputs)
        inputs.check_above(head, header)
        blanks: set[int] = set()
        rows = list(itertools.islice(_rows(page, blanks), header + 1, None))
        if blanks := {number for number in blanks if number > header + 1}:
            _refuse_formulas(openpyxl.load_workbook(io.BytesIO(data), read_only=True)[page.title], blanks)
    width = max(len(head[header]), max(map(len, rows), default=0))
    check_shape(len(rows), width)
    columns = []
    for position, name in enumerate(head[header] + [""] * (width - len(head[header]))):
        cells = [row[position] if position < len(row) else _EMPTY for row in rows]
        stored = np.array([number for _, number in cells], dtype=np.float64)
        columns.append(Column(name.strip(), trimmed([text for text, _ in cells]), stored))
    notices = [f"read the sheet {page.title!r}."] * (len(pages) > 1) + skipped_notices(head[:header])
    return Sheet(columns, header + 2 + np.arange(len(rows)), notices=notices).without_empty_rows()


def _choose_page(pages: Sequence[Any], inputs: Inputs) -> tuple[Any, list[list[str]], int]:
    """The one sheet with a table, its first rows as text, and the index of its header."""
    heads = [
        [[text for text, _ in row] for row in itertools.islice(_rows(page), HEADER_SEARCH_ROWS)]
        for page in pages
    ]
    found = [
        (page, head, header)
        for page, head in zip(pages, heads, strict=True)
        if (header := inputs.find_header(head)) is not None
    ]
    if not found:
        raise inputs.no_header(itertools.chain(*heads))
    tables = [(page, head, header) for page, head, header in found if _has_numbers(head[header:], inputs)]
    if len(tables) > 1:
        names = listed(page.title for page, _, _ in tables)
        raise InputError(f"several sheets hold a table for this model: {names}. Hide or delete all but one.")
    return (tables or found)[0]


def _has_numbers(rows: Sequence[Sequence[str]], inputs: Inputs) -> bool:
    """Tells a table from a sheet of notes that mentions the model's names."""
    named = [position for position, header in enumerate(rows[0]) if inputs.candidates(header)]
    return any(re.match(r"\W?\.?\d", row[k]) for row in rows[1:] for k in named if k < len(row))


def _refuse_formulas(page: Any, blanks: set[int]) -> None:
    """A row of formulas whose values were never saved reads as an empty one."""
    page.reset_dimensions()
    for number, row in enumerate(page.iter_rows(max_row=max(blanks)), start=1):
        if number in blanks and any(cell.data_type == "f" for cell in row):
            raise InputError(
                f"row {number} holds formulas whose values were never saved. Open the workbook in a "
                "spreadsheet program, and save it."
            )


def _rows(page: Any, blanks: set[int] | None = None) -> Iterator[list[_Cell]]:
    """`blanks` gains the numbers of the rows that have cells, but no saved value."""
    # Some programs declare a wrong extent, which would cut the table short.
    page.reset_dimensions()
    width = 0
    for number, row in enumerate(page.iter_rows(), start=1):
        if number > _MAX_ROWS:
            raise InputError(f"the sheet has more than the limit of {_MAX_ROWS:,} rows.")
        cells = [_read_cell(cell) for cell in row]
        while cells and not cells[-1][0]:
            cells.pop()
        if blanks is not None and not cells and any(hasattr(c, "row") and c.data_type == "n" for c in row):
            blanks.add(number)
        width = max(width, len(cells))
        check_shape(number, width)
        yield cells


def _read_cell(cell: Any) -> _Cell:
    """A cell's text, and its number if it is stored as one."""
    value = cell.value
    if value is None:
        return _EMPTY
    if isinstance(value, bool):
        return str(value).upper(), float(value)
    if isinstance(value, int | float):
        # A label such as 007 is stored as 7 with the format 000.
        padded = isinstance(value, int) and not cell.number_format.strip("0")
        return str(value).zfill(len(cell.number_format) * padded), float(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value), np.nan
