"""Which of the model's names a header nearly is."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_UNIT = re.compile(r"\s*[(\[{/].*", re.DOTALL)
# So common as labels that they are never taken for misspellings.
_LABELS = {"id", "no", "nr", "row", "run", "name", "note", "date", "case", "time", "index", "label"}
_PARTS = {"re": "re", "real": "re", "im": "im", "imag": "im", "imaginary": "im"}
_BINS = 75  # From 0 to z.


class NearMisses:
    """Names, indexed so that a header is compared in full only with those that have nearly its letters."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = [name for name in names if _words(name)]
        self._letters = ["".join(_words(name)) for name in self._names]
        self._by_letters: dict[str, int] = {}
        self._by_array: dict[str, int] = {}
        for position, name in enumerate(self._names):
            self._by_letters.setdefault(self._letters[position], position)
            self._by_array.setdefault("".join(_words(name.partition("[")[0])), position)
        self._counts = np.array([_counts(letters) for letters in self._letters], np.int16).reshape(-1, _BINS)
        self._slips = np.array([_slips(letters) for letters in self._letters])

    def nearest(self, header: str) -> str | None:
        """The name of which `header` is a misspelling, or that it wraps in a unit or a word such as "initial"."""
        words = _words(header[:200])
        letters = "".join(words)
        if not letters or letters in _LABELS:
            return None
        without_unit = "".join(_words(_UNIT.sub("", header[:200])))
        unprefixed = re.sub(r"^(initial|init|param)", "", letters)
        without_role = re.sub(r"(initial|init|0)$", "", unprefixed)
        forms = [letters, without_unit, unprefixed, without_role, *_as_part(words)]
        forms += words[:1] * (len(words[0]) > 2)
        if wrapped := [self._by_letters[form] for form in forms if form in self._by_letters]:
            return self._names[min(wrapped)]
        if letters in self._by_array:
            return self._names[self._by_array[letters]]
        # A slip changes the counts of two letters at most.
        close = np.flatnonzero(np.abs(self._counts - _counts(letters)).sum(axis=1) <= 2 * self._slips)
        return next((self._names[k] for k in close if _one_slip(letters, self._letters[k])), None)


def _as_part(words: list[str]) -> list[str]:
    """The letters of g.im or psi.im[1] for a header such as Im(g), g_imag or psi[1].im."""
    parts, rest = [_PARTS[w] for w in words if w in _PARTS], [w for w in words if w not in _PARTS]
    if len(parts) != 1:
        return []
    name = len(list(itertools.takewhile(lambda word: not word.isdigit(), rest)))
    return ["".join([*rest[:name], *parts, *rest[name:]]), "".join([*rest, *parts])]


def _counts(letters: str) -> NDArray[np.int16]:
    return np.bincount([ord(letter) % _BINS for letter in letters], minlength=_BINS).astype(np.int16)


def _slips(meant: str) -> int:
    return 2 if len(meant) > 6 else 1


def _words(name: str) -> list[str]:
    """The letters and digits of a name, Greek letters spelt out."""
    spelt = re.sub(
        "[\u03b1-\u03c9]",
        lambda letter: unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda"),
        unicodedata.normalize("NFKC", name).casefold(),
    )
    return re.findall(r"[^\W_]+", spelt)


def _one_slip(typed: str, meant: str) -> bool:
    """Whether one letter added, dropped, changed or swapped (two in a long name) turns one into the other."""
    if min(len(typed), len(meant)) < 3 and typed[0] != meant[0]:
        return len(meant) == 2 and typed == meant[::-1]
    return _within(typed, meant, _slips(meant))


def _within(a: str, b: str, slips: int) -> bool:
    if a == b or not slips or abs(len(a) - len(b)) > slips:
        return a == b
    same = next((k for k, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    repairs = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1::-1] + a[2:], b)]
    return any(_within(x, y, slips - 1) for x, y in repairs)
