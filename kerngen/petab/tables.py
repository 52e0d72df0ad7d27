"""PEtab's tables as rows of text that know where they stand.

The library's own readers would lose the rows' numbers, take an id such as NA for a gap, and fetch URLs.
"""

import csv
import difflib
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kerngen.errors import InputError, reason, suggest
from kerngen.inputs.sheets.text import decode

NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True, eq=False)
class Row:
    file: Path
    line: int
    cells: dict[str, str]

    def fault(self, message: str) -> InputError:
        return InputError(f"{self.file}, row {self.line}: {message}")

    def text(self, column: str) -> str:
        """Empty for a missing column, and for NaN."""
        cell = self.cells.get(column, "")
        return "" if cell.lower() == "nan" else cell

    def required(self, column: str) -> str:
        if not self.text(column):
            raise self.fault(f"{column} is empty.")
        return self.cells[column]

    def identifier(self, column: str) -> str:
        if not IDENTIFIER.fullmatch(cell := self.required(column)):
            raise self.fault(
                f"{column} is {cell!r:.60}. An id has letters, digits and underscores, and starts with no digit."
            )
        return cell

    def number(self, column: str, default: float | None = None) -> float:
        if default is not None and not self.text(column):
            return default
        return self._number(self.required(column), column)

    def finite(self, column: str, default: float | None = None) -> float:
        if math.isinf(number := self.number(column, default)):
            raise self.fault(f"{column} must be finite.")
        return number

    def items(self, column: str) -> list[str]:
        items = [item.strip() for item in self.text(column).split(";")] if self.text(column) else []
        if "" in items:
            raise self.fault(f"{column} has a semicolon too many: {self.text(column)!r:.60}.")
        return items

    def numbers(self, column: str) -> list[float]:
        return [self._number(item, column) for item in self.items(column)]

    def choice(self, column: str, choices: Collection[str], default: str | None = None) -> str:
        cell = self.text(column) or (self.required(column) if default is None else default)
        for choice in (*choices, cell * (cell == default)):
            if choice.lower() == cell.lower():
                return choice
        raise self.fault(f"{column} cannot be {cell!r:.60}. {suggest(cell, choices)}")

    def _number(self, cell: str, column: str) -> float:
        if not NUMBER.fullmatch(cell):
            hint = " Write numbers with a decimal point, and no commas." * ("," in cell)
            raise self.fault(f"{column} is {cell!r:.60}, which is no number.{hint}")
        return float(cell)


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {reason(error)}.") from None
    try:
        return decode(data, None)[0]
    except InputError:
        raise InputError(
            f"{file} is not text, or its encoding could not be told. Save it as UTF-8."
        ) from None


def read_rows(files: Iterable[Path], required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    return [row for file in files for row in _rows(file, required, optional)]


def by_id(rows: Iterable[Row], column: str) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        if (first := found.setdefault(row.identifier(column), row)) is not row:
            raise row.fault(f"{row.text(column)!r} is already in row {first.line} of {first.file.name}.")
    return found


def _records(file: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(read_text(file), newline=""), delimiter="\t")
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, row {line}: check its quotes and tabs ({reason(error)}).") from None


def _rows(file: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    records = _records(file)
    line, written = next(records, (1, []))
    header = _header(Row(file, line, {}), written, required, optional)
    for line, cells in records:
        row = Row(file, line, {name: cell for name, cell in zip(header, cells, strict=False) if name})
        for position, cell in enumerate(cells):
            if cell and (position >= len(header) or (position and not header[position])):
                raise row.fault(f"{cell!r:.60} in column {position + 1} has no header above it.")
            if "\t" in cell:
                raise row.fault(
                    f"a quote in column {position + 1} takes in the cells after it. Check the quotes."
                )
        yield Row(file, line, dict.fromkeys(filter(None, header), "") | row.cells)


def _header(place: Row, written: list[str], required: Sequence[str], optional: Sequence[str]) -> list[str]:
    """Tables may have further columns, so a misspelt optional one would be ignored unless it is looked for."""
    known = {name.lower(): name for name in (*required, *optional) if name not in written}
    header = [known.get(re.sub(r"[\W_]", "", name).lower(), name) for name in written]
    for name in header:
        if name and header.count(name) > 1:
            raise place.fault(f"two columns are named {name!r}.")
    absent = {key: name for key, name in known.items() if name not in header}
    for name in (name for name in header if name not in (*required, *optional)):
        for key in difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.9):
            raise place.fault(f"PEtab has no column {name!r}. Did you mean {absent[key]!r}?")
    for name in (name for name in required if name not in header):
        if not written:
            raise InputError(f"{place.file} is empty.")
        raise place.fault(
            f"there is no column {name!r}. The first row must name the columns, with tabs between them, "
            f"and this one starts with {written[0]!r:.60}."
        )
    return header
