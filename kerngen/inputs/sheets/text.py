"""From the bytes of a table to its text."""

import re

from kerngen.errors import InputError
from kerngen.extras import import_extra

_UNICODE = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_WESTERN = "cp1252"
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "cp950"]
_HEAD_BYTES = 4096
_SAMPLE_BYTES = 2**20


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and its encoding: the one given, or else a guess."""
    if encoding is None:
        encoding = _guess(data)
        # A guess is no reason to refuse a table: numbers are ASCII, so only labels can suffer.
        text = data.decode(encoding, errors="replace")
    else:
        text = _decode_as(data, encoding)
    return text.removeprefix("\ufeff"), encoding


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


def _guess(data: bytes) -> str:
    """The library's choice, among the encodings that such bytes can have.

    Left to choose among all, it takes "20 °C" in cp1252 for Big5, and a few Russian names in UTF-8 for Chinese.
    """
    start = data[:_HEAD_BYTES].rstrip(b"\0")
    # UTF-16 can be valid UTF-8 too, but is then full of NULs.
    if start.count(0) <= len(start) / 4 and _is_utf8(data):
        return "utf-8"
    if 0 in start:
        # The library's usual threshold is for prose, and would reject labels such as "k₁".
        sample, options = data, {"cp_isolation": [*_UNICODE, _WESTERN], "threshold": 1.0}
    # Western accents stand alone among ASCII letters; other scripts come in runs.
    elif re.search(rb"[\x80-\xff]{4}", head := data[:_SAMPLE_BYTES]):
        sample = b" ".join(re.findall(rb"[\x80-\xff][\x40-\xff]*", head))
        options = {"cp_isolation": _OTHER_SCRIPTS}
    else:
        return _WESTERN
    detector = import_extra("charset_normalizer", "tables", "Reading a table that is not UTF-8")
    best = detector.from_bytes(sample, **options).best()
    return str(best.encoding).replace("_", "-") if best else _WESTERN


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
