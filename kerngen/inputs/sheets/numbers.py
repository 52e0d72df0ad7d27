"""Turning cells into numbers, without guessing whether 1,234 is about one or about a thousand."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.inputs.sheets.sheet import IN_PARTS, Column, Sheet, is_number, mask

_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}
_COMPLEX = re.compile(r"\(?[-+0-9.,eE ]*[0-9][ij]\)?")
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u200b": None, "\ufeff": None})


def read_numbers(sheet: Sheet, columns: Sequence[Column], decimal: str | None) -> list[NDArray[np.float64]]:
    """Each column's numbers, NaN where a cell is empty. Without `decimal`, the cells must settle the mark."""
    for column in columns:
        if column.holds:
            raise InputError(
                f"{sheet.place(column, 0)}: {column.cell(0)[:60]!r} is not a number: the column holds "
                f"{column.holds}. Convert it to numbers in the model's unit."
            )
    typed = [_typed_cells(column) for column in columns]
    values = _plain_numbers(typed) if (decimal or sheet.usual_decimal) == "." else None
    if values is None:
        readings = [_Reading(sheet, column, cells) for column, cells in zip(columns, typed, strict=True)]
        values = [reading.numbers(decimal or reading.decimal(readings)) for reading in readings]
    merged = []
    for column, cells, numbers in zip(columns, typed, values, strict=True):
        if column.stored is not None:
            numbers = np.where(np.isnan(column.stored), numbers, column.stored.astype(np.float64))
        for index in np.flatnonzero(np.isinf(numbers) | (np.isnan(numbers) & mask(cells.is_valid())))[:1]:
            raise InputError(f"{sheet.place(column, index)}: {column.cell(index)!r} is not a finite number.")
        merged.append(numbers)
    return merged


def _typed_cells(column: Column) -> Any:
    """The cells that hold text; null for those that are empty or stored as numbers."""
    if column.text is None:
        assert column.stored is not None
        return pa.nulls(len(column.stored), pa.string())
    absent = column.empty() if column.stored is None else column.empty() | ~np.isnan(column.stored)
    return pc.if_else(absent, None, column.text) if absent.any() else column.text


def _floats(cells: Any) -> NDArray[np.float64]:
    # Arrow rounds correctly, so a float written in full comes back bit for bit.
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _plain_numbers(columns: Sequence[Any]) -> list[NDArray[np.float64]] | None:
    try:
        # A cast that fails is slow, so try a few cells first.
        for cells in columns:
            _floats(cells[:1000])
        return [_floats(cells) for cells in columns]
    except pa.ArrowInvalid:
        return None


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{_OTHER[decimal]}]\d{{3}})+|( \d{{3}})+|('\d{{3}})+))"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


def _in_ascii(cells: Any) -> Any:
    """The cells with typographic signs, spaces and full-width digits made plain."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells

    def plain(cell: str) -> str:
        # NFKC would also turn the superscript of a power into one more digit.
        keep = any(unicodedata.category(c) == "No" for c in cell)
        return cell if keep else unicodedata.normalize("NFKC", cell).translate(_SIGNS)

    return pa.array([c if c is None or c.isascii() else plain(c) for c in cells.to_pylist()], pa.string())


class _Reading:
    """Which cells of a column are numbers under each decimal mark."""

    def __init__(self, sheet: Sheet, column: Column, cells: Any) -> None:
        self.sheet, self.column, self.cells = sheet, column, _in_ascii(cells)
        self.fits = {
            mark: mask(pc.match_substring_regex(self.cells, _pattern(mark)).fill_null(True)) for mark in ".,"
        }
        for index in np.flatnonzero(~self.fits["."] & ~self.fits[","])[:1]:
            is_units = not index and not any(is_number(other.cell(0)) for other in sheet.columns)
            hint = " If this row gives units, delete it." * is_units
            if _COMPLEX.fullmatch(column.cell(index)[:200]):
                hint = f" {IN_PARTS}"
            raise InputError(f"{self.describe(index)} is not a number.{hint}")
        # For each mark that some cell needs as its decimal mark, the first such cell.
        self.proofs = {
            mark: int(self.fits[other].argmin())
            for mark, other in _OTHER.items()
            if not self.fits[other].all()
        }

    def describe(self, index: int) -> str:
        return f"{self.sheet.place(self.column, index)}: {self.column.cell(index)[:60]!r}"

    def holding(self, mark: str) -> NDArray[np.bool_]:
        return mask(pc.match_substring(self.cells, mark).fill_null(False))

    def groups_with(self, mark: str) -> bool:
        """Whether some cell, such as 1,234.5, can only have `mark` between thousands."""
        return bool((self.holding(mark) & ~self.fits[mark]).any())

    def decimal(self, table: Sequence["_Reading"]) -> str:
        """The column's decimal mark: from its own cells, else the other columns', else the kind of file."""
        if len(self.proofs) == 2:
            point, comma = self.describe(self.proofs["."]), self.describe(self.proofs[","])
            raise InputError(f"decimal marks are mixed. A point in {point}; a comma in {comma}. Use one.")
        proven = set(self.proofs) or {mark for reading in table for mark in reading.proofs}
        decimal = next(iter(proven)) if len(proven) == 1 else self.sheet.usual_decimal
        for mark in ".," if len(proven) == 2 else _OTHER[decimal]:
            doubtful = np.flatnonzero(self.holding(mark) & self.fits[mark])
            if doubtful.size and (len(proven) == 2 or not any(other.groups_with(mark) for other in table)):
                raise InputError(
                    f"{self.describe(doubtful[0])} is ambiguous: its {_NAMES[mark]} could be a decimal mark "
                    "or a thousands separator. Pass --decimal point or --decimal comma; in Python, pass a "
                    "frame from pandas.read_csv(decimal=..., thousands=...)."
                )
        return decimal

    def numbers(self, decimal: str) -> NDArray[np.float64]:
        for index in np.flatnonzero(~self.fits[decimal])[:1]:
            raise InputError(f"{self.describe(index)} is not a number with a decimal {_NAMES[decimal]}.")
        cells = self.cells
        text = bytes(cells.buffers()[2] or b"")
        for old, new in ((_OTHER[decimal], ""), (" ", ""), ("'", ""), (",", ".")):
            if old.encode() in text:
                cells = pc.replace_substring(cells, old, new)
        return _floats(cells)
