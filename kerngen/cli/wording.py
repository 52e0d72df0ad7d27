"""Puts the library's messages in terms of flags, and leaves users' own text as it is."""

import contextlib
import functools
import os
import re
import shlex
import string
from collections.abc import Collection, Iterable

from kerngen.cli.phrases import PHRASES
from kerngen.inputs.options import OPTIONS
from kerngen.kernel.families.catalogue import method_names

FLAGS = {option: f"--{option.replace('_', '-')}" for option in (*sorted(OPTIONS), "t_span")} | {
    "params": "--param",
    "summaries": "--summary",
    "out": "-o",
    "t_span[0]": "--t-span START",
    "t_span[1]": "--t-span END",
}
# Messages show users' names, cells and headers with repr.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
_HOLES = {
    "option": rf"(?:{'|'.join(map(re.escape, FLAGS))})(?![\w\[])",  # Comes back as its flag.
    "name": _QUOTED,  # Comes back as it is, or as the {assignment} NAME=VALUE.
    "value": r"[\w.+-]+",
    "method": "|".join(method_names()),
    "stop": r"(?=[.,;:](?:\s|$)|$)",  # The end of a clause.
}


def reword(message: str, flags: Collection[str], arguments: Iterable[str] = ()) -> str:
    """`message` for a command that has these `flags`, and was given these `arguments`."""
    users = _users_spans(message, arguments)
    matches = [(found, phrase) for phrase in PHRASES for found in _pattern(phrase).finditer(message)]
    parts, done = [], 0
    for found, phrase in sorted(matches, key=lambda match: (match[0].start(), -match[0].end())):
        start, end = found.span()
        if start >= done and not any(first <= start and end <= last for first, last in users):
            parts += [message[done:start], _replacement(found, phrase, flags)]
            done = end
    return "".join([*parts, message[done:]])


def _users_spans(message: str, arguments: Iterable[str]) -> list[tuple[int, int]]:
    """What is quoted, and what was typed: paths and formulas are shown bare, and paths may become absolute."""
    texts = [*arguments, os.path.expanduser("~")]
    with contextlib.suppress(OSError):
        texts.append(os.getcwd())
    typed = {piece for text in texts for piece in re.split(r"[/\\]|^--[\w-]+=|^-o", text) if piece}
    patterns = (_QUOTED, *(re.escape(piece) for piece in typed if piece in message))
    return [found.span() for pattern in patterns for found in re.finditer(pattern, message)]


@functools.cache
def _pattern(phrase: str) -> re.Pattern[str]:
    """Whole words only. The first may have a capital, unless it is an option's name."""
    body = "".join(
        re.escape(words) + (f"(?P<{hole}>{_HOLES[hole]})" if hole else "")
        for words, hole, _, _ in string.Formatter().parse(phrase)
    )
    if phrase[0].islower() and re.split(r"\W", phrase)[0] not in FLAGS:
        body = f"[{phrase[0]}{phrase[0].upper()}]{body[1:]}"
    return re.compile(r"(?<![\w/-])" * (phrase[0] not in ",;") + body + r"\b" * phrase[-1].isalnum())


def _replacement(found: re.Match[str], phrase: str, flags: Collection[str]) -> str:
    holes = found.groupdict()
    if "option" in holes:
        holes["option"] = FLAGS[holes["option"]]
    if "name" in holes:
        holes["assignment"] = shlex.quote(f"{holes['name'][1:-1]}=VALUE")
    choices = PHRASES[phrase]
    *preferred, last = (choices,) if isinstance(choices, str) else choices
    fitting = (text for text in preferred if all(flag in flags for flag in re.findall(r"--[\w-]+", text)))
    text = next(fitting, last).format(**holes)
    return text[:1].upper() + text[1:] if found[0][0].isupper() else text
