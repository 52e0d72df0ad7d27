"""Reads the declarations of a header that kerngen wrote. Whatever it does not know is an error."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kerngen.emit.formatting import COMMENT

_REMARK = r"/\*(?:(?!\*/).)*\*/"
_SKIPPED = re.compile(
    r"#ifdef __cplusplus\n.*?#endif|#(?:if|else|endif|include)[^\n]*"
    r"|#define (?:\w+_H|\w+_DECLARATIONS|CL_TARGET_OPENCL_VERSION \d+)(?=\n)",
    re.DOTALL,
)
_BRACES = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_CODE = rf"#define [^\n]*|\w(?:[^;{{}}/#]|{_BRACES})*;"
# Code may have comments above it, and one after it on its last line. One before an empty line stands alone.
_STATEMENT = re.compile(
    rf"\s*(?P<above>(?:{_REMARK}\n? *)*)(?:(?P<code>{_CODE}) *(?P<after>{_REMARK})?|(?<=\*/\n)$)",
    re.DOTALL | re.MULTILINE,
)
_VARIABLE = re.compile(
    r"(?P<const>const )?(?P<type>[\w ]*?) ?(?P<stars>\**)\b(?P<name>\w+)(?P<shape>(?:\[\w+\])*)"
)


class UnknownDeclaration(NotImplementedError):
    """A fault of kerngen's: the header has gained something that the Fortran module has not."""

    def __init__(self, text: object) -> None:
        super().__init__(f"The Fortran module has no translation of {str(text).strip()[:200]!r}.")


@dataclass(frozen=True)
class Variable:
    """A member of a struct, or a parameter."""

    type: str
    name: str
    pointers: int = 0
    const: bool = False
    shape: tuple[str, ...] = ()
    comment: str = ""


@dataclass(frozen=True)
class Declaration:
    name: str
    comment: str


@dataclass(frozen=True)
class Alias(Declaration):
    type: str


@dataclass(frozen=True)
class Macro(Declaration):
    value: str


@dataclass(frozen=True)
class Enum(Declaration):
    constants: tuple[tuple[str, int, str], ...]  # Each one's name, value and comment.
    numbers_rows: bool  # Then all but the last are indices, and the last is their count.


@dataclass(frozen=True)
class Struct(Declaration):
    members: tuple[Variable, ...]  # An opaque one has none.


@dataclass(frozen=True)
class Function(Declaration):
    returns: Variable
    parameters: tuple[Variable, ...]


def declarations(header: str) -> Iterator[Declaration]:
    """In the header's order. A comment that stands alone is a plain `Declaration` with no name."""
    text = re.sub(rf"(?:{_SKIPPED.pattern})\n", "", header.replace("\\\n", ""), flags=re.DOTALL)
    for code, comment in _statements(text):
        if not code:
            yield Declaration("", comment)
        elif found := re.fullmatch(r"#define (\w+) (.+)", code):
            yield Macro(found[1], comment, found[2].strip())
        elif found := re.fullmatch(r"enum \{(.*)\};", code, re.DOTALL):
            yield _enum(found[1], comment)
        elif found := re.fullmatch(r"typedef struct \{(.*)\} (\w+);", code, re.DOTALL):
            yield from _structs(found[2], found[1], comment)
        elif found := re.fullmatch(r"typedef struct (\w+) \1;", code):
            yield Struct(found[1], comment, ())
        elif found := re.fullmatch(r"typedef (\w+) (\w+);", code):
            yield Alias(found[2], comment, found[1])
        elif found := re.fullmatch(r"([\w *]+)\(([^()]*)\);", code):
            returns = _variable(found[1])
            parameters = [] if found[2] == "void" else found[2].split(",")
            yield Function(returns.name, comment, returns, tuple(map(_variable, parameters)))
        else:
            raise UnknownDeclaration(code)


def _statements(text: str) -> Iterator[tuple[str, str]]:
    position, end = 0, len(text.rstrip())
    while position < end:
        if not (found := _STATEMENT.match(text, position)):
            raise UnknownDeclaration(text[position:])
        yield (found["code"] or "").strip(), _words(found["above"] + (found["after"] or ""))
        position = found.end()


def _words(text: str) -> str:
    """What the comments in it say, line by line."""
    lines = "\n".join(comment[2:-2].strip(" \n") for comment in COMMENT.findall(text))
    return re.sub(r"^ *\*(?: |$)", "", lines, flags=re.MULTILINE)


def _variable(text: str) -> Variable:
    if not (found := _VARIABLE.fullmatch(text.strip())):
        raise UnknownDeclaration(text)
    shape = tuple(re.findall(r"\w+", found["shape"]))
    return Variable(found["type"], found["name"], len(found["stars"]), bool(found["const"]), shape)


def _enum(body: str, comment: str) -> Enum:
    constants, value = [], -1
    items = list(re.finditer(rf"\s*(\w+)(?: = (-?\d+))?,? *({_REMARK})?\s*", body))
    if sum(len(item[0]) for item in items) != len(body):
        raise UnknownDeclaration(body)
    for item in items:
        value = int(item[2]) if item[2] else value + 1
        constants.append((item[1], value, _words(item[3] or "")))
    return Enum("", comment, tuple(constants), numbers_rows=not items[0][2])


def _structs(name: str, body: str, comment: str) -> Iterator[Struct]:
    """Any that it holds without a name come first, named after their member."""
    members: list[Variable] = []
    for code, remark in _statements(body):
        if inner := re.fullmatch(r"struct \{(.*)\} ((\w+).*)", code, re.DOTALL):
            yield from _structs(f"{name}_{inner[3]}", inner[1], "")
            code = f"{name}_{inner[3]} {inner[2]}"
        first, *others = map(_variable, code.removesuffix(";").split(","))
        for member in (first, *others):
            own = "" if member is not first else remark
            members.append(Variable(first.type, member.name, member.pointers, first.const, member.shape, own))
    yield Struct(name, comment, tuple(members))
