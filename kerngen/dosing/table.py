"""The columns of dosing records, from a data frame or a file."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.inputs.arrays import Array, by_name

ITEMS = ("ID", "TIME", "EVID", "AMT", "CMT", "RATE", "II", "ADDL", "SS", "MDV")
# A spreadsheet's errors, such as #N/A and #REF!, are no marks.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")
_SUBJECT = re.compile(r"(U?SUBJ(ECT)?|PAT(IENT)?)[ _.]?(ID|NO)?|([#@CSP]|PT|NM)?[ _.]?ID", re.IGNORECASE)


def names_subjects(header: str) -> bool:
    """Whether it is ID, or another usual name of that column."""
    return bool(_SUBJECT.fullmatch(header.strip()))


def without_unit(header: str) -> str:
    return re.split(r"[(\[]", header)[0].strip()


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
            # NONMEM skips a header that begins with one of these marks.
            if (item := header.lstrip("#@").strip().upper()) in ITEMS and self.items.setdefault(
                item, header
            ) != header:
                raise self.error(f"columns {self.items[item]!r} and {header!r} both give {item}. Remove one.")
        if not len(self._rows):
            raise self.error("there are no rows.")
        self._skip_marked_rows()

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

    def _skip_marked_rows(self) -> None:
        """As NONMEM does with those that begin with #, and by custom with C in a first column of that name."""
        if self._is_plain(first := self.headers[0]):
            return
        cells, codes = _reader().coded(self._column(first))
        is_custom = first.strip().upper() == "C"
        marks = [bool(_COMMENT.match(cell)) or (is_custom and cell.startswith(("C", "c"))) for cell in cells]
        keep = ~np.array(marks)[codes]
        if keep.all() or not keep.any():
            return
        row = int(keep.argmin())
        notice = (
            f"{self.origin}Skipped {np.sum(~keep):,} row(s) marked as comments, such as row {self._rows[row]}, which "
            f"begins with {cells[codes[row]]!r:.40}."
        )
        self.notices.append(notice)
        self.doubts += [] if is_custom else [notice]
        self._rows = np.asarray(self._rows)[keep]
        self._cells = {
            name: own.filter(keep) if self._sheet else own[keep] for name, own in self._cells.items()
        }
        if self._sheet:
            self._sheet = replace(self._sheet, columns=list(self._cells.values()), rows=self._rows)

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
