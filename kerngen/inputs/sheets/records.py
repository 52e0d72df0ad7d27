"""Tables with a row for each dose and observation, in which a dot stands for nothing."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.inputs.sheets.footers import Footers
from kerngen.inputs.sheets.headers import Input, Inputs, listed, second_header
from kerngen.inputs.sheets.numbers import read_numbers
from kerngen.inputs.sheets.read import label_values, read_sheet
from kerngen.inputs.sheets.sheet import Column, Sheet, is_number, mask, named_twice
from kerngen.inputs.sheets.sheet import Doubt as Doubt
from kerngen.inputs.sheets.typed import from_arrow

# As NONMEM, R and pandas write it.
_NOTHING = pa.array([".", "NA", "NaN", "nan", "None", "<NA>"])


class _Items(Inputs):
    """The headers by which such a table is known. Of their cells, only the time must be a number."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name: Input(name) for name in names}
        self._folded = {name.lower(): [found] for name, found in self._exact.items()}

    def is_data(self, row: Sequence[str], header: Sequence[str]) -> bool:
        cells = zip(row, header, strict=False)
        return any(is_number(cell) for cell, name in cells if self.candidates(name) == [Input("TIME")])

    def none_named(self, headers: Sequence[str]) -> InputError:
        return InputError(
            f"no header names a column of dosing records ({listed(self._exact)}). The table begins with "
            f"{listed(headers)}."
        )


@dataclass
class _Placed(Sheet):
    name_row: Callable[[int], str] = str

    def place(self, column: Column, index: int) -> str:
        return f"{self.name_row(index)}, column {column.header!r}"


def read_records(path: Path, items: Iterable[str], encoding: str | None) -> Sheet:
    """`items` are the headers to look for. Each column of the result has a name of its own."""
    known = _Items(items)
    sheet = read_sheet(path, known, encoding)
    columns: dict[str, Column] = {}
    for position, column in enumerate(sheet.columns):
        # NONMEM skips a header that begins with #.
        name = column.header.removeprefix("#").strip() if not position else column.header
        if not name and column.empty().all():
            continue
        if not name and position:
            raise sheet.headless(position)
        if name in columns:
            raise named_twice(name)
        columns[name or "column 1"] = _without_dots(replace(column, header=name or "column 1"))
    for name, column in columns.items():
        if column.text is not None and known.candidates(name) == [Input("TIME")]:
            for index in np.flatnonzero(mask(pc.equal(column.text, name)))[:1]:
                raise second_header(sheet.rows[index], [each.cell(index) for each in sheet.columns])
        if column.text is not None and known.candidates(name) == [Input("ID")] and len(sheet.rows):
            Footers(sheet, [column]).check_labels()
            # As a column of floats is written. Three zeros may be thousands.
            column.text = pc.replace_substring_regex(column.text, r"^(\d+)[.,]00?$", r"\1")
    return replace(sheet, columns=list(columns.values()))


def column_of(name: str, cells: Any) -> Column:
    """That of a data frame, whose cells may be text and numbers mixed."""
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array(np.asarray(cells).astype(str))
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    return _without_dots(next(from_arrow(name, array)))


def _without_dots(column: Column) -> Column:
    if column.text is None:
        return column
    return replace(column, text=pc.if_else(pc.is_in(column.text, _NOTHING), "", column.text))


def numbers_in(
    columns: Sequence[Column], name_row: Callable[[int], str], usual_decimal: str, decimal: str | None
) -> list[NDArray[np.float64]]:
    """NaN where there is nothing. The columns are read together, since one may settle another's decimal mark."""
    return read_numbers(_Placed(list(columns), np.arange(0), usual_decimal, [], name_row), columns, decimal)


def coded(column: Column) -> tuple[list[str], NDArray[Any]]:
    """A column's distinct cells, and each row's place among those."""
    encoded = (pa.array(column.stored) if column.text is None else column.text).dictionary_encode()
    cells = ["" if cell != cell else str(cell) for cell in encoded.dictionary.to_pylist()]
    return cells, encoded.indices.to_numpy()


def shown(sheet: Sheet, numbers: Mapping[str, NDArray[Any]], subject: str, decimal: str | None) -> list[Any]:
    """Each column as results hold it, whatever kind of file it came in. Some have been read as `numbers`."""
    found = []
    for column in sheet.columns:
        values = numbers.get(column.header)
        is_label = column.header == subject or (
            column.text is not None and pc.any(pc.match_substring_regex(column.text, r"^0\d+$")).as_py()
        )
        if values is None and not is_label:
            with contextlib.suppress(InputError):
                (values,) = read_numbers(sheet, [column], decimal)
        if values is None or np.any(np.abs(values) > 2**53):
            values = label_values(column)
        is_whole = values.dtype.kind == "f" and np.all((values == np.trunc(values)) & (abs(values) <= 2**53))
        found.append(values.astype(np.int64) if is_whole else values)
    return found
