"""Which input of the model each column names, and which row is the header."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kerngen.errors import InputError
from kerngen.model.inventory import inventory
from kerngen.model.model import Model

_ELEMENT = re.compile(r"(.+)\[([0-9]{1,9})\]")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_UNIT = re.compile(r"\s*[(\[{/].*", re.DOTALL)
# So common as labels that they are never taken for misspellings.
_LABELS = {"id", "no", "nr", "row", "run", "name", "note", "date", "case", "time", "index", "label"}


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
        declared = inventory(model)
        self._exact = {
            **{name: Input(name) for name in declared.params},
            **{name: Input(name, index=0) for name in declared.arrays},
            **{name: Input(name, is_state=True) for name in (*declared.states, *inventory(model).aliases)},
        }
        self._folded: dict[str, list[Input]] = {}
        for name, found in self._exact.items():
            self._folded.setdefault(_fold(name), []).append(found)
        self._tables = {table.name for table in declared.tables if table.name}

    def candidates(self, header: str) -> list[Input]:
        """What `header` may mean: that exact name, else those equal but for case and spaces."""
        # NumPy's savetxt puts # before the header.
        bare = header.strip().removeprefix("#").strip()
        for name in (header, bare):
            if name in self._exact:
                return [self._exact[name]]
        if _fold(bare) in self._folded:
            return self._folded[_fold(bare)]
        if element := _ELEMENT.fullmatch("".join(bare.split())):
            bases = [self._exact[element[1]]] if element[1] in self._exact else []
            bases = bases or self._folded.get(_fold(element[1]), [])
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
        others = [name for name in self._exact if name not in whole]
        for position, header in enumerate(headers):
            if position not in bound and (meant := _nearest(header, others)):
                raise InputError(
                    f"column {header!r} names nothing in the model. Did you mean {meant!r}? "
                    "If it is only a label, give it a name less like that one."
                )
        if not bound:
            raise self.none_named(headers)
        return bound

    def header_score(self, row: Sequence[str]) -> tuple[bool, int, int] | None:
        """How much `row` looks like the header; None if not at all."""
        filled = [cell.strip() for cell in row if cell.strip()]
        named = sum(bool(self.candidates(cell)) for cell in filled)
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
        # A name beside nothing but numbers is a setting ("rho, 28") or a row of data.
        if not named or (numbers and named + numbers == len(filled)):
            return None
        return not numbers, named, len(filled)

    def find_header(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The index of the first among the rows most like a header."""
        scored = [(score, -index) for index, row in enumerate(rows) if (score := self.header_score(row))]
        return -max(scored)[1] if scored else None

    def no_header(self, rows: Iterable[Sequence[str]]) -> InputError:
        """The error for a file in which no row names an input."""
        filled = [[cell.strip() for cell in row] for row in rows if any(cell.strip() for cell in row)]
        if not filled:
            return InputError("the file is empty.")
        words = [cell for row in filled[:10] for cell in row[:50] if not _NUMBER.fullmatch(cell)]
        for word in words:
            if not self.candidates(word) and (meant := _nearest(word, self._exact)):
                return InputError(f"column {word!r} names nothing in the model. Did you mean {meant!r}?")
        return self.none_named(filled[0])

    def none_named(self, headers: Sequence[str]) -> InputError:
        return InputError(
            f"no header names a parameter or a state of the model ({listed(self._exact)}). The table "
            f"begins with {listed(headers)}; it needs a column for each input and a row for each trajectory."
        )


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def _fold(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")


def _words(name: str) -> list[str]:
    """The letters and digits of a name, Greek letters spelt out."""
    spelt = re.sub(
        "[\u03b1-\u03c9]",
        lambda letter: unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda"),
        unicodedata.normalize("NFKC", name).casefold(),
    )
    return re.findall(r"[^\W_]+", spelt)


def _nearest(header: str, names: Iterable[str]) -> str | None:
    """The name of which `header` is a misspelling, or that it wraps in a unit or a word such as "initial"."""
    words = _words(header[:200])
    letters = "".join(words)
    if not letters or letters in _LABELS:
        return None
    without_unit = "".join(_words(_UNIT.sub("", header[:200])))
    without_role = re.sub(r"^(initial|init|param)|(initial|init|0)$", "", letters)
    misspelt = None
    for name in names:
        meant = "".join(_words(name))
        if not meant:
            continue
        if meant in (letters, without_unit, without_role) or (len(meant) > 2 and meant == words[0]):
            return name
        if letters == _fold(name).partition("[")[0] or _one_slip(letters, meant):
            misspelt = misspelt or name
    return misspelt


def _one_slip(typed: str, meant: str) -> bool:
    """Whether one letter added, dropped, changed or swapped (two in a long name) turns one into the other."""
    if min(len(typed), len(meant)) < 3 and typed[0] != meant[0]:
        return len(meant) == 2 and typed == meant[::-1]
    return _within(typed, meant, 2 if len(meant) > 6 else 1)


def _within(a: str, b: str, slips: int) -> bool:
    if a == b or not slips or abs(len(a) - len(b)) > slips:
        return a == b
    same = next((k for k, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    repairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1::-1] + a[2:], b)]
    return any(_within(x, y, slips - 1) for x, y in repairs)
