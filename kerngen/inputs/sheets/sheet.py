"""A table's cells as a file holds them, and the limits on its size."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kerngen.errors import InputError

IN_PARTS = "A complex value takes two columns, named as in g.re and g.im."
MAX_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**28
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000
HEADER_SEARCH_ROWS = 100
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d(?:[\d.,]|['\u2019 \u00a0\u202f](?=\d{3}))*([eE][-+]?\d+)?")


class Doubt(str):
    """A notice of something that may have been misread. In Python, only these are warnings."""


@dataclass
class Column:
    """Cells as trimmed Arrow strings, as stored numbers, or both: then NaN marks the cells that are text."""

    header: str
    text: Any = None
    stored: NDArray[Any] | None = None
    # What its type says that it holds, where the text of that might pass for a number.
    holds: str = ""

    def empty(self) -> NDArray[np.bool_]:
        if self.text is not None:
            return mask(pc.equal(self.text, ""))
        assert self.stored is not None
        return np.asarray(np.isnan(self.stored))

    def cell(self, index: int) -> str:
        if self.text is not None:
            return str(self.text[int(index)].as_py())
        assert self.stored is not None
        return "" if np.isnan(self.stored[index]) else str(self.stored[index])

    def filter(self, keep: NDArray[np.bool_]) -> "Column":
        text = None if self.text is None else self.text.filter(keep)
        return replace(self, text=text, stored=None if self.stored is None else self.stored[keep])


@dataclass
class Sheet:
    """The columns below a header."""

    columns: list[Column]
    # Each row's number as its author sees it.
    rows: NDArray[np.int64]
    # The decimal mark that this kind of file has unless its cells show otherwise.
    usual_decimal: str = "."
    notices: list[str] = field(default_factory=list)

    def place(self, column: Column, index: int) -> str:
        return f"row {self.rows[index]}, column {column.header!r}"

    def headless(self, position: int) -> InputError:
        """The error for a column that has cells, but no header."""
        column = self.columns[position]
        index = int(column.empty().argmin())
        return InputError(
            f"row {self.rows[index]}, column {position + 1}: {column.cell(index)[:40]!r} has no header "
            "above it. Name the column or remove it."
        )

    def without_empty_rows(self) -> "Sheet":
        keep = np.zeros(len(self.rows), dtype=bool)
        for column in self.columns:
            keep |= ~column.empty()
            if keep.all():
                return self
        return replace(self, columns=[column.filter(keep) for column in self.columns], rows=self.rows[keep])


def named_twice(name: str) -> InputError:
    return InputError(f"two columns are named {name!r}. Rename or remove the duplicate.")


def mask(flags: Any) -> NDArray[np.bool_]:
    return np.asarray(flags.to_numpy(zero_copy_only=False), dtype=bool)


def trimmed(cells: Any) -> Any:
    """Text cells as one Arrow array, without the blanks around them."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    elif not isinstance(cells, pa.Array):
        cells = pa.array(cells, pa.string())
    return pc.utf8_trim_whitespace(cells.fill_null(""))


def skipped_notices(above: Sequence[Sequence[str]]) -> list[str]:
    """A notice of the rows above the header, unless they are empty."""
    filled = [cell for row in above for cell in row if cell.strip()]
    if not filled:
        return []
    kind = Doubt if any(map(is_number, re.split("[,;|=]", ",".join(filled)))) else str
    return [kind(f"the header is row {len(above) + 1}; skipped the text above it ({filled[0][:40]!r}).")]


def is_number(cell: str) -> bool:
    """Whether it looks like one, under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def check_bytes(size: int, what: str, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(f"{what} more than the limit of {limit >> 20:,} MiB. Split the table.")


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns:,} columns are more than the limit of {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are more than the limit of {MAX_CELLS:,} cells. "
            "Split the table."
        )
