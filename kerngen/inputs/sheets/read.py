"""From a file to the inputs of `solve`."""

import io
import itertools
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kerngen.errors import InputError, KerngenError
from kerngen.inputs.sheets.delimited import read_delimited
from kerngen.inputs.sheets.footers import Footers
from kerngen.inputs.sheets.headers import Input, Inputs, listed, second_header
from kerngen.inputs.sheets.numbers import read_numbers
from kerngen.inputs.sheets.sheet import (
    MAX_BYTES,
    MAX_WORKBOOK_BYTES,
    Column,
    Doubt,
    Sheet,
    check_bytes,
    mask,
    named_twice,
)
from kerngen.inputs.sheets.text import decode
from kerngen.inputs.sheets.typed import read_npz, read_parquet
from kerngen.inputs.sheets.workbook import read_workbook
from kerngen.model.model import Model


@dataclass
class ParamTable:
    """A table's columns, each with one row for each trajectory."""

    rows: int
    params: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    initial: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    # Columns that name nothing in the model.
    labels: dict[str, NDArray[Any]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def read_table(
    path: Path, model: Model, decimal: str | None = None, encoding: str | None = None
) -> ParamTable:
    """Read CSV, TSV, xlsx, Parquet or npz, known by its content.

    `decimal` is ".", "," or None. `encoding` is that of CSV or TSV, and None has it guessed.
    """
    inputs = Inputs(model)
    try:
        table = _interpret(read_sheet(path, inputs, encoding), inputs, decimal)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    table.notices = [type(notice)(f"{path}: {notice}") for notice in table.notices]
    return table


def _read_bytes(path: Path) -> bytes:
    if "\0" in str(path):
        raise InputError("cannot be read: a file's name holds no NUL.")
    try:
        size = path.stat().st_size
        check_bytes(size, "the file is")
        with path.open("rb") as file:
            # A pipe has no size until it ends.
            data = file.read(size or MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    check_bytes(len(data), "the file is")
    return data


def read_sheet(path: Path, inputs: Inputs, encoding: str | None) -> Sheet:
    data = _read_bytes(path)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old .xls workbook, or one with a password. Save it as plain .xlsx.")
    if data.startswith(b"\x1f\x8b"):
        raise InputError("the file is compressed with gzip. Unpack it first.")
    is_zip = data.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if not is_zip and not data.startswith((b"PAR1\x15", b"PAR1\x00")):
        return _read_text(data, inputs, encoding)
    try:
        return _read_archive(data, inputs) if is_zip else read_parquet(data)
    except KerngenError:
        raise
    except Exception as error:  # Each library has many kinds of error for a broken file.
        raise InputError(f"the file is damaged or cut short: {error!s:.200}") from None


def _read_text(data: bytes, inputs: Inputs, given: str | None) -> Sheet:
    text, encoding = decode(data, given)
    usual = given is None and encoding == "utf-8"
    try:
        sheet = read_delimited(text, inputs)
    except InputError as error:
        if usual:
            raise
        raise InputError(f"{error} The file was read as {encoding}; --encoding names another.") from None
    if given is None and not usual:
        remedy = "If labels look wrong, save it as UTF-8, or give the command --encoding."
        sheet.notices.insert(0, Doubt(f"not UTF-8, so read as {encoding}. {remedy}"))
    return sheet


def _read_archive(data: bytes, inputs: Inputs) -> Sheet:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # zipfile never unpacks more than an entry declares.
        names, unpacked = archive.namelist(), sum(entry.file_size for entry in archive.infolist())
    if "[Content_Types].xml" in names:
        check_bytes(unpacked, "the workbook unpacks to", MAX_WORKBOOK_BYTES)
        return read_workbook(data, inputs)
    if not all(name.endswith(".npy") for name in names):
        raise InputError("this zip archive is neither xlsx nor npz. Save the table as CSV or xlsx.")
    check_bytes(unpacked, "the file unpacks to")
    return read_npz(data)


def _interpret(sheet: Sheet, inputs: Inputs, decimal: str | None) -> ParamTable:
    bound = inputs.bind([column.header for column in sheet.columns])
    if not len(sheet.rows):
        raise InputError("the table has a header but no rows.")
    table = ParamTable(len(sheet.rows), notices=sheet.notices)
    columns = [sheet.columns[position] for position in bound]
    _refuse_second_header(sheet, columns, inputs)
    _take_labels(sheet, bound, table)
    footers = Footers(
        sheet, [column for position, column in enumerate(sheet.columns) if position not in bound]
    )
    footers.check_labels()
    numbers = read_numbers(sheet, columns, decimal)
    footers.check_numbers(numbers)
    elements: dict[str, dict[int, tuple[Column, NDArray[np.float64]]]] = {}
    for found, column, values in zip(bound.values(), columns, numbers, strict=True):
        if found.index is not None:
            elements.setdefault(found.name, {})[found.index] = column, values
            continue
        for index in np.flatnonzero(np.isnan(values))[:1]:
            cause = "empty or NaN" if column.text is None else "empty"
            if column.text is not None and column.stored is not None:
                cause += ", or holds a formula whose value was never saved"
            raise InputError(f"{sheet.place(column, index)}: the cell is {cause}. It needs a number.")
        (table.initial if found.is_state else table.params)[found.name] = values
    for name, parts in elements.items():
        table.params[name] = _stack(sheet, name, parts)
    respelt = [
        f"{c.header!r} as {str(f)!r}"
        for f, c in zip(bound.values(), columns, strict=True)
        if c.header != str(f)
    ]
    if respelt:
        table.notices.append(f"read {', '.join(respelt)}.")
    return table


def _refuse_second_header(sheet: Sheet, columns: list[Column], inputs: Inputs) -> None:
    """Only the first row of words under the inputs is looked at: if it is no header, it is refused as well."""
    texts = [column.text for column in columns[:2] if column.text is not None]
    words = [np.flatnonzero(mask(pc.match_substring_regex(text, r"^[^-+.,\d]")))[:1] for text in texts]
    for index in sorted(itertools.chain(*words))[:1]:
        row = [column.cell(index) for column in sheet.columns]
        if inputs.is_header(row):
            raise second_header(sheet.rows[index], row)


def _stack(
    sheet: Sheet, name: str, parts: dict[int, tuple[Column, NDArray[np.float64]]]
) -> NDArray[np.float64]:
    """An indexed parameter from its columns. Empty cells may only end a row."""
    for index in range(len(parts)):
        if index not in parts:
            raise InputError(f"column '{name}[{index}]' is missing: elements count from 0, without gaps.")
    values = np.stack([parts[index][1] for index in range(len(parts))], axis=-1)
    for row, index in np.argwhere(np.isnan(values[:, :-1]) & ~np.isnan(values[:, 1:]))[:1]:
        raise InputError(
            f"{sheet.place(parts[index][0], row)}: the cell is empty, but the next element is not. "
            "Only the end of a row may be left empty."
        )
    return values


def _take_labels(sheet: Sheet, bound: dict[int, Input], table: ParamTable) -> None:
    for position, column in enumerate(sheet.columns):
        if position in bound or (not column.header and column.empty().all()):
            continue
        # A data frame's index comes first, without a name. Elsewhere it may be half of a split number.
        if not column.header and position > min(bound):
            raise sheet.headless(position)
        name = column.header or f"column {position + 1}"
        if name in table.labels:
            raise named_twice(name)
        table.labels[name] = label_values(column)
    if table.labels:
        table.notices.append(f"not in the model, so only carried to the output: {listed(table.labels)}.")


def label_values(column: Column) -> NDArray[Any]:
    """Numbers if they would be written back exactly as they came; otherwise text, so that 007 stays 007."""
    if column.text is None:
        assert column.stored is not None
        return column.stored
    for kind in (pa.int64(), pa.float64()):
        try:
            column.text[:1000].cast(kind)
            numbers = column.text.cast(kind)
        except pa.ArrowInvalid:
            continue
        if numbers.cast(pa.string()).equals(column.text):
            return np.asarray(numbers.to_numpy())
    return np.asarray(column.text.to_numpy(zero_copy_only=False))
