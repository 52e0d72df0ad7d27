"""From the bytes of a table to its text."""

import contextlib

from kerngen.errors import InputError
from kerngen.extras import import_extra

# Left to choose among all, the library takes "20 °C" in cp1252 for Big5, and "Hélène" for Japanese.
_GUESSES = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251"]


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and its encoding: the one given, or else a guess."""
    if encoding is not None:
        return _decode_as(data, encoding).removeprefix("\ufeff"), encoding
    # UTF-8 is not left to a guess, which would spoil one small table in twenty, and with it headers such as "ΔT".
    with contextlib.suppress(UnicodeDecodeError):
        if data.count(0) <= len(data) / 16:  # UTF-16 can be valid UTF-8 too, but is full of NULs.
            return data.decode("utf-8-sig"), "utf-8"
    detector = import_extra("charset_normalizer", "tables", "Reading a table that is not UTF-8")
    # The usual threshold is for prose, and would reject labels such as "k₁".
    matches = detector.from_bytes(data, cp_isolation=_GUESSES, threshold=1.0, steps=4, chunk_size=2**16)
    if not matches:
        raise InputError(
            "it is not CSV, or its encoding could not be told. Save it as UTF-8, or give the command --encoding."
        )
    # A lone accent, as in "Zoë", fits both code pages equally: the first listed wins.
    best = min(matches, key=lambda match: (match.chaos, _GUESSES.index(match.encoding)))
    return str(best), best.encoding.replace("_", "-")


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise InputError(
            f"line {line} is not {encoding} text ({error.reason}). Give another --encoding, or leave it out."
        ) from None
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {encoding!r} is no known encoding. Give one of Python's names, such as utf-8, "
            "utf-16, cp1252 or shift_jis."
        ) from None
