"""The one way from users' names to identifiers. Nothing else of theirs reaches the source, comments included."""

import re
import unicodedata
from collections.abc import Iterable

_LONGEST = 48


def _ascii(name: str) -> str:
    letters = []
    for letter in unicodedata.normalize("NFKD", name):
        words = unicodedata.name(letter, "").split()
        letters.append(words[-1].lower() if words[:1] == ["GREEK"] else letter)
    return re.sub(r"[^A-Za-z0-9]+", "_", "".join(letters)).strip("_")[:_LONGEST].rstrip("_")


def identifiers(names: Iterable[str], prefix: str) -> list[str]:
    """A distinct identifier for each name, distinct in upper case too. The prefix keeps them off keywords."""
    taken: set[str] = set()
    found = []
    for name in names:
        stem = candidate = prefix + (_ascii(name) or "unnamed")
        copies = 1
        while candidate.upper() in taken:
            copies += 1
            candidate = f"{stem}_{copies}"
        taken.add(candidate.upper())
        found.append(candidate)
    return found


def stem(name: str) -> str:
    """A model's name as the start of file names and symbols. As a symbol it always needs a suffix."""
    text = _ascii(name) or "model"
    return f"model_{text}" if text[0].isdigit() else text
