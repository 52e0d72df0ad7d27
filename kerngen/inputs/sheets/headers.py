"""Which input of the model each column names, and which row is the header."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kerngen.errors import InputError
from kerngen.inputs.complexes import real_form
from kerngen.inputs.sheets.misspelling import NearMisses
from kerngen.inputs.sheets.sheet import is_number
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.spelling import plain

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})(,[0-9]{1,9})?\]")
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Input:
    """A parameter, the initial value of a state, or one element of an indexed parameter."""

    name: str
    is_state: bool = False
    index: int | None = None

    def __str__(self) -> str:
        return self.name if self.index is None else f"{self.name}[{self.index}]"


class Inputs:
    """The names that a table for one model may use."""

    def __init__(self, model: Model) -> None:
        self._exact: dict[str, Input] = {}
        self._state_arrays: dict[str, list[str]] = {}
        # A complex name takes real numbers, or has a column for each part.
        for declared in map(inventory, (model, real_form(model))):
            self._exact |= {name: Input(name) for name in declared.params}
            self._exact |= {name: Input(name, index=0) for name in declared.arrays}
            self._exact |= {
                name: Input(name, is_state=True) for name in (*declared.states, *declared.aliases)
            }
        self._folded: dict[str, list[Input]] = {}
        for name, found in self._exact.items():
            self._folded.setdefault(_fold(name), []).append(found)
            if found.is_state and (element := _ELEMENT.fullmatch(_fold(name))):
                self._state_arrays.setdefault(element[1], []).append(name)
        self._tables = {table.name for table in declared.tables if table.name}
        self._matrices = {**inventory(model).matrices, **declared.matrices}

    def candidates(self, header: str) -> list[Input]:
        """What `header` may mean: that exact name, else those equal but for case and spaces."""
        # NumPy's savetxt puts # before the header.
        bare = header.strip().removeprefix("#").strip()
        for name in (header, bare):
            if name in self._exact:
                return [self._exact[name]]
        if (folded := _fold(bare)) in self._folded:
            return self._folded[folded]
        if element := _ELEMENT.fullmatch("".join(bare.split())):
            bases = [self._exact[element[1]]] if element[1] in self._exact else []
            bases = bases or self._folded.get(_fold(element[1]), [])
            bases = [base for base in bases if not element[3] or base.name in self._matrices]
            return [Input(base.name, index=int(element[2])) for base in bases if base.index is not None]
        return []

    def bind(self, headers: Sequence[str]) -> dict[int, Input]:
        """The input that each column gives, by position. Refuses repeats, near misses and a table of none."""
        positions: dict[Input, int] = {}
        for position, header in enumerate(headers):
            found = self.candidates(header)
            if len(found) > 1:
                choices = " or ".join(repr(str(choice)) for choice in found)
                raise InputError(f"column {header!r} could mean {choices}. Spell it as the model does.")
            if found and found[0].name in self._matrices:
                raise InputError(
                    f"column {header!r} names the matrix {found[0].name!r}, which a table cannot give. Pass it in "
                    "params, or as --param 'NAME=1,2;3,4'."
                )
            element = None if found else _ELEMENT.fullmatch(_fold(header))
            if element and (names := self._state_arrays.get(element[1])):
                raise InputError(
                    f"column {header!r} names no element of its array, which runs from {names[0]!r} to "
                    f"{names[-1]!r}. Number the columns so."
                )
            if header in self._tables:
                raise InputError(
                    f"column {header!r} names a data table, which cannot differ from row to row."
                )
            if found and positions.setdefault(found[0], position) != position:
                first = positions[found[0]]
                raise InputError(
                    f"columns {first + 1} ({headers[first]!r}) and {position + 1} ({header!r}) both give "
                    f"{str(found[0])!r}. Remove the duplicate."
                )
        bound = {position: found for found, position in positions.items()}
        whole = {found.name for found in positions if found.index is None}
        others = NearMisses(name for name in self._exact if name not in whole)
        for position, header in enumerate(headers):
            if position not in bound and (meant := others.nearest(header)):
                raise InputError(
                    f"column {header!r} names nothing in the model. Did you mean {meant!r}? "
                    "If it is only a label, give it a name less like that one."
                )
        if not bound:
            raise self.none_named(headers)
        return bound

    def header_score(self, rows: Rows, index: int) -> tuple[bool, int, bool, int] | None:
        """How much one of `rows` looks like the header; None if not at all."""
        filled = _filled(rows[index])
        words = [cell for cell in filled if not is_number(cell)]
        named, only_words = sum(bool(self.candidates(word)) for word in words), len(words) == len(filled)
        if not named:
            return None
        # A name beside numbers is a setting ("rho, 28") or a row of data, unless it heads numbers.
        fits = only_words or (self.heads_numbers(rows, index) and not _is_under_words(rows, index))
        return (fits, named, only_words, len(filled)) if fits or named < len(words) else None

    def find_header(self, rows: Rows) -> int | None:
        """The index of the first among the rows most like a header."""
        scored = [(score, -index) for index in range(len(rows)) if (score := self.header_score(rows, index))]
        return -max(scored)[1] if scored else None

    def heads_numbers(self, rows: Rows, index: int) -> bool:
        """Whether the next row that is not empty has numbers under this one's names."""
        return self.is_data(_below(rows, index), rows[index])

    def is_data(self, row: Sequence[str], header: Sequence[str]) -> bool:
        given = [
            cell for cell, name in zip(row, header, strict=False) if cell.strip() and self.candidates(name)
        ]
        return bool(given) and all(map(is_number, given))

    def is_header(self, row: Sequence[str]) -> bool:
        """Whether a row below the header names inputs, and holds no number."""
        filled = _filled(row)
        return any(map(self.candidates, filled)) and not any(map(is_number, filled))

    def check_above(self, rows: Rows, index: int) -> None:
        """Refuse rows of data among the titles above the header at `index`."""
        header, above = rows[index], rows[:index]
        for number, row in enumerate(above, start=1):
            below = _below(above, number - 1)
            if self.is_data(below, row) and not any(map(self.candidates, below)):
                raise second_header(index + 1, header, f"the first is row {number}")
            filled = _filled(row)
            numbers = sum(map(is_number, filled))
            # "Study, 12" is a title, even above "id, dose".
            is_whole = len(filled) == len(_filled(header)) and self.is_data(row, header)
            is_row = is_whole and (numbers > 1 or all(re.search(r"\d", cell) for cell in filled))
            if is_row or numbers == len(filled) > 1:
                raise InputError(
                    f"row {number} ({listed(filled)}) looks like data, but lies above the header in row "
                    f"{index + 1}. Move it below that, or delete it."
                )

    def no_header(self, rows: Iterable[Sequence[str]]) -> InputError:
        """The error for a file in which no row names an input."""
        filled = [[cell.strip() for cell in row] for row in rows if any(cell.strip() for cell in row)]
        if not filled:
            return InputError("the file is empty.")
        words = [cell for row in filled[:10] for cell in row[:50] if not is_number(cell)]
        names = NearMisses(self._exact)
        for word in words:
            if not self.candidates(word) and (meant := names.nearest(word)):
                return InputError(f"column {word!r} names nothing in the model. Did you mean {meant!r}?")
        return self.none_named(filled[0])

    def none_named(self, headers: Sequence[str]) -> InputError:
        return InputError(
            f"no header names a parameter or a state of the model ({listed(self._exact)}). The table "
            f"begins with {listed(headers)}; it needs a column for each input and a row for each trajectory."
        )


def second_header(number: int, row: Sequence[str], first: str = "") -> InputError:
    return InputError(
        f"row {number} is a second header ({listed(_filled(row))}){f'; {first}' * bool(first)}. "
        "Put all rows under one header, or each table in a file of its own."
    )


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _below(rows: Rows, index: int) -> Sequence[str]:
    return next(filter(_filled, rows[index + 1 :]), ())


def _is_under_words(rows: Rows, index: int) -> bool:
    """Whether the row above may be its header, misspelt."""
    above = _filled(rows[index - 1]) if index else []
    return len(above) == len(_filled(rows[index])) and not any(map(is_number, above))


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def _fold(name: str) -> str:
    if name.isascii():
        return "".join(name.lower().split())
    text = plain(name).casefold()
    return "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")
