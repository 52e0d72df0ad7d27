"""Literals, and Fortran's limits on names and lines."""

import math
import re
import textwrap
import zlib
from collections.abc import Iterator

import numpy as np

_LONGEST_NAME = 63
_LONGEST_LINE = 132
_WIDTH = 120
_STRING = r'"[^"]*"'


def real_literal(value: float, dtype: str, kind: str) -> str:
    """As its bits where Fortran has no literal."""
    if math.isfinite(value):
        return f"{value!r}_{kind}"
    return f"real(z'{np.array(value, np.dtype(dtype).newbyteorder('>')).tobytes().hex().upper()}', {kind})"


def unsigned_literal(value: int, bits: int, kind: str) -> str:
    """The signed integer with the same bits."""
    top = 1 << bits - 1
    return f"{value}_{kind}" if value < top else f"ibset({value - top}_{kind}, {bits - 1})"


def string_literal(text: str) -> str:
    """Any text, as its UTF-8 bytes, with nothing left in it that a compiler or its preprocessor would act on."""
    pieces = re.findall(rb"([ !#-.0->@-\[\]-~]{1,40})|(.)", text.encode(errors="replace"), re.DOTALL)
    return " // ".join(f'"{plain.decode()}"' if plain else f"char({odd[0]})" for plain, odd in pieces) or '""'


def short_name(name: str) -> str:
    """Cut to Fortran's limit. Its end is then a digest, so that it depends on no other name."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 7]}_{zlib.crc32(name.upper().encode()) % 16**6:06X}"


def fitted(text: str) -> str:
    """Free-form source with its long names cut and its long lines continued."""
    lines = (fit for line in text.strip().splitlines() for fit in _fitted_line(line))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)) + "\n"


def _fitted_line(line: str) -> Iterator[str]:
    if line.lstrip().startswith("!$omp"):
        yield line
        return
    indent, code, comment = re.findall(rf'^( *)((?:{_STRING}|[^"!])*)(?:! ?(.*))?$', line)[0]
    code = re.sub(
        rf"{_STRING}|\b([A-Za-z]\w*)", lambda found: short_name(found[1]) if found[1] else found[0], code
    ).strip()
    whole = (
        f"{indent}{code}{' ' if code else ''}! {comment}" if comment or line.strip() == "!" else indent + code
    )
    if len(whole) <= _LONGEST_LINE:
        yield whole.rstrip()
        return
    yield from textwrap.wrap(comment, _WIDTH, initial_indent=f"{indent}! ", subsequent_indent=f"{indent}! ")
    words = re.findall(rf'(?:{_STRING}|[^ "])+', code)
    current = indent + "".join(words[:1])
    for word in words[1:]:
        if len(current) + len(word) >= _WIDTH:
            yield f"{current} &"
            current = f"{indent}   "
        current += f" {word}"
    if words:
        yield current
