"""Finds what emitted C, C++ or Objective-C declares outside its functions and structs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# Comments and quoted text.
PROSE = r"""/\*(?s:.*?)\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_NOT_DECLARING = re.compile(rf"^[ \t]*#(?:{PROSE}|\\\n|[^\n])*|{PROSE}", re.MULTILINE)
_TOKEN = re.compile(r"\w+|\S")
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_TAGGED = frozenset(("struct", "class", "union", "enum"))
# Words that take parentheses and declare nothing. So do the compilers' own, which begin with an underscore.
_OPERATORS = frozenset(("decltype", "alignas", "static_assert", "sizeof", "noexcept", "asm"))


@dataclass
class Declared:
    functions: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)  # Types, variables and enumerators.


def declared_in(text: str) -> Declared:
    """Every branch of an #if counts. A prototype of another file's function does not."""
    found, words = Declared(), list[str]()
    tokens = iter(_TOKEN.findall(_NOT_DECLARING.sub(" ", text)))
    for token in tokens:
        if token == "{" and (words[:1] == ["namespace"] or words == ["extern"]):
            found.namespaces.update(filter(str.isidentifier, words[1:]))
            words = []
        elif token in _OPENING:
            inner = _enclosed(tokens)
            if token == "(" and words and (words[-1] in _OPERATORS or words[-1].startswith("_")):
                words[-1:] = (
                    ["static"] if "asm" in words[-1] else []
                )  # A label makes the name the file's own.
            elif token == "(" and inner[:1] == ["*"]:
                words += [*filter(str.isidentifier, inner), "["]  # A pointer to a function.
            elif token == "{" and "(" in words and ("=" not in words or "operator" in words):
                found.functions.update(_function(words))
                words = []
            else:
                if token == "{" and _TAGGED & set(words):
                    found.others.update(_tag_and_enumerators(words, inner))
                words.append(token)
        elif token in ";}":
            if "(" in words and not {"=", "["} & set(words[: words.index("(")]):
                found.functions.update(_function(words) if "static" in words else ())
            elif words[:1] != ["using"] or "=" in words:
                found.others.update(() if words[:1] == ["extern"] else _declarators(words))
            words = []
        else:
            words.append(token)
    return found


def _enclosed(tokens: Iterator[str]) -> list[str]:
    """Reads to the end of a bracket, and gives the tokens that are in no further one."""
    depth, outermost = 0, []
    for token in tokens:
        if token in _OPENING:
            depth += 1
        elif token in _CLOSING:
            if not depth:
                break
            depth -= 1
        elif not depth:
            outermost.append(token)
    return outermost


def _function(words: list[str]) -> list[str]:
    return [] if "operator" in words else words[: words.index("(")][-1:]


def _tag_and_enumerators(words: list[str], inner: list[str]) -> list[str]:
    last = max(place for place, word in enumerate(words) if word in _TAGGED)
    firsts = [word for before, word in zip([",", *inner], inner, strict=False) if before == ","]
    return [*filter(str.isidentifier, words[last + 1 : last + 2]), *firsts * ("enum" in words)]


def _declarators(words: list[str]) -> list[str]:
    flat = re.sub(r"<[^<>=]*>", "", " ".join(words))
    return [name for part in flat.split(",") for name in re.findall(r"^[^=[]*?(\w+) *(?:[=[]|$)", part)]
