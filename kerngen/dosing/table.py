"""The columns of dosing records, from a data frame or a file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.inputs.arrays import Array, by_name

ITEMS = ("ID", "TIME", "EVID", "AMT", "CMT", "RATE", "II", "ADDL", "SS", "MDV")


def _reader() -> Any:
    import_extra("pyarrow", "tables", "Reading records")
    from kerngen.inputs.sheets import records

    return records


class Table:
    """Rows count from 0, in the table's order. `items` has the header of each of NONMEM's columns that is there."""

    def __init__(self, source: Any, decimal: str | None = None, encoding: str | None = None) -> None:
        self._decimal, self._sheet, self._numbers = decimal, None, dict[str, Array]()
        self.origin, self.notices, self.doubts = "", list[str](), list[str]()
        if isinstance(source, str | os.PathLike):
            self._read_file(Path(os.path.expanduser(os.fsdecode(source))), encoding)
        else:
            self._read_frame(source)
        self.headers, self.items = list(self._cells), dict[str, str]()
        for header in self.headers:
            if (item := header.strip().upper()) in ITEMS and self.items.setdefault(item, header) != header:
                raise self.error(f"columns {self.items[item]!r} and {header!r} both give {item}. Remove one.")
        if not len(self._rows):
            raise self.error("there are no rows.")

    def _read_file(self, path: Path, encoding: str | None) -> None:
        self.origin = f"{path}: "
        try:
            self._sheet = sheet = _reader().read_records(path, ITEMS, encoding)
        except InputError as error:
            raise self.error(str(error)) from None
        self._cells, self._rows = {column.header: column for column in sheet.columns}, sheet.rows
        self.notices = [f"{path}: {notice}" for notice in sheet.notices]
        self.doubts = [f"{path}: {notice}" for notice in sheet.notices if isinstance(notice, _reader().Doubt)]

    def _read_frame(self, frame: Any) -> None:
        if not (hasattr(frame, "columns") or isinstance(frame, Mapping)):
            raise InputError(f"records must be a data frame or a table's path, not a {type(frame).__name__}.")
        if hasattr(frame, "iloc"):
            # While this lives, pandas copies a column before the user's edit reaches it.
            named = [name for name in frame.index.names if name is not None and name not in frame.columns]
            self._frame = frame = frame.reset_index(named) if named else frame.copy(deep=False)
        self._cells = {name: _array(cells) for name, cells in by_name(frame, "records").items()}
        shapes = {cells.shape for cells in self._cells.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError("records must have columns of one length, with a cell for each row.")
        self._rows = frame.index if hasattr(frame, "iloc") else range(shape[0])

    def __len__(self) -> int:
        return len(self._rows)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin or 'The records: '}{message}")

    def place(self, row: int) -> str:
        """A file's row as a spreadsheet numbers it, or a frame's by its index; and its subject."""
        subject = ""
        if "ID" in self.items:
            cells = self._cells[self.items["ID"]]
            subject = cells.cell(row) if self._sheet else str(cells[row])
        return f"row {self._rows[row]}" + f" (subject {subject:.40})" * bool(subject)

    def _is_plain(self, header: str) -> bool:
        return isinstance(cells := self._cells[header], np.ndarray) and cells.dtype.kind in "fiub"

    def _column(self, header: str) -> Any:
        return self._cells[header] if self._sheet else _reader().column_of(header, self._cells[header])

    def read(self, headers: Iterable[str]) -> None:
        """Turns these into numbers together, since one may settle another's decimal mark."""
        if unread := [name for name in headers if name not in self._numbers and not self._is_plain(name)]:
            usual = self._sheet.usual_decimal if self._sheet else "."
            try:
                found = _reader().numbers_in([*map(self._column, unread)], self.place, usual, self._decimal)
            except InputError as error:
                raise self.error(str(error)) from None
            self._numbers |= zip(unread, found, strict=True)

    def numbers(self, header: str) -> Array:
        """Of any real type, with NaN for nothing."""
        self.read([header])
        return self._numbers[header] if header in self._numbers else np.asarray(self._cells[header])

    def coded(self, header: str, rows: Array) -> tuple[list[str], Array]:
        """Cells as text, which is empty for nothing, and the place among those of each of `rows`."""
        if self._is_plain(header):
            values, codes = np.unique(self._cells[header][rows], return_inverse=True)
            return ["" if value != value else str(value) for value in values.tolist()], codes
        cells, codes = _reader().coded(self._column(header))
        return cells, codes[rows]

    def keys(self, header: str) -> Array:
        """Numbers that are equal where the cells are, with NaN for nothing."""
        if self._is_plain(header):
            return self.numbers(header)
        cells, codes = _reader().coded(self._column(header))
        return np.asarray(np.where(codes == cells.index(""), np.nan, codes) if "" in cells else codes)

    def shown(self) -> dict[str, Any]:
        """The columns for results, each an array with a `take`."""
        if self._sheet is None:
            return self._cells | self._numbers
        columns = _reader().shown(self._sheet, self._numbers, self.items.get("ID"), self._decimal)
        return dict(zip(self.headers, columns, strict=True))


def _array(cells: Any) -> Any:
    """A column of pandas keeps a type that NumPy lacks."""
    is_extension = hasattr(cells, "iloc") and not isinstance(cells.dtype, np.dtype)
    return cells.array if is_extension else np.asarray(cells)
