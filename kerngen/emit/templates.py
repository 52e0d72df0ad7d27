"""The Jinja environment of kerngen's templates."""

import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import jinja2
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from kerngen import cache

# In a template's own text, each of these words and its space stands for the variable of that name.
QUALIFIERS = ("THREAD", "DEVICE", "CONSTANT", "INLINE", "OUTLINE", "HOT", "COLD")
_QUALIFIER = re.compile(rf"\b({'|'.join(QUALIFIERS)}) ")


class _Qualifiers(Extension):
    """Lets templates read as C. It acts when one is parsed, so it never sees a user's text."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type != "data":
                yield token
                continue
            for position, text in enumerate(_QUALIFIER.split(token.value)):
                kinds = ("variable_begin", "name", "variable_end") if position % 2 else ("data",)
                yield from (Token(token.lineno, kind, text) for kind in kinds)


class _Bytecode(jinja2.BytecodeCache):
    """Spares each new process from parsing the templates."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(cache.read(self._key(bucket)) or b"")

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        cache.write(self._key(bucket), bucket.bytecode_to_string())

    def _key(self, bucket: jinja2.bccache.Bucket) -> list[str]:
        return ["template", jinja2.__version__, sys.version, *QUALIFIERS, bucket.key, bucket.checksum]


@functools.cache
def environment() -> jinja2.Environment:
    package = Path(__file__).resolve().parent.parent
    # Inside the package when installed from a wheel, beside it in a checkout.
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        extensions=[_Qualifiers],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_Bytecode(),
    )
    environment.filters["enumerate"] = enumerate
    return environment
