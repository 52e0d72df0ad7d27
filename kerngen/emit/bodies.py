"""Users' C functions in emitted code.

A body stands before all of the kernel's own definitions, and so sees none of their names. Neither Jinja nor the
linker reads it. The kernel calls it through a wrapper, which is a definition like any other.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import TypeVar

from kerngen.emit.names import identifiers
from kerngen.emit.source import Source
from kerngen.errors import ModelError, TargetError
from kerngen.graph.operations import OPERATIONS
from kerngen.model.calls import Body

T = TypeVar("T")

# The functions that a body may call, and how many arguments each takes.
_MATH = {op.c_name: op.arity for op in OPERATIONS.values() if op.c_name}
_MATH |= {"ceil": 1, "round": 1, "trunc": 1, "rint": 1, "fmin": 2, "fmax": 2, "fdim": 2, "copysign": 2}
_TESTS = ("isnan", "isinf", "isfinite")
_CONSTANTS = {
    "M_PI": "(real)3.14159265358979323846",
    "M_E": "(real)2.71828182845904523536",
    "NAN": "(real)0 / (real)0",
    "INFINITY": "(real)1 / (real)0",
}
# Names that C99 leaves free, and C++, OpenCL or Metal does not.
_RESERVED = frozenset(
    """class constant delete device explicit export fragment friend generic global half kernel local mutable
    namespace new operator pipe private protected public quad template this thread threadgroup throw try catch
    typename uniform using vertex virtual""".split()
)
_WORD = re.compile(r"\b([A-Za-z_]\w*)(?=(\s*\()?)")
_DOUBLE = re.compile(
    r"(?<![\w.])(?:(?P<number>(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][+-]?\d+)?)|M_PI|M_E)(?![\w.])"
)
# A loop might never end for NaN or infinity, and an index might lie anywhere.
_NEEDS_FINITE = re.compile(r"\b(?:for|while|goto)\b|\[")
_ENDS_IN_RETURN = re.compile(r"(?:\A|[;}])\s*return\b[^;{}]*;\Z")
_OPENING, _CLOSING = "/* The body of the c_function {}. */", "/* The end of that body. */"
_OPENED = re.compile(re.escape(_OPENING).replace(r"\{\}", r"(\w+)"))
_WHOLE = re.compile(f"{_OPENED.pattern}.*?{re.escape(_CLOSING)}", re.DOTALL)
# With the indented lines that show its place. Later ones repeat it, for another compiler, or follow from it.
_FIRST_ERROR = re.compile(r"^(?=.*\berror\b).*?c_function\.(\w+)[:(]\d.*(?:\n[ \t].*)*", re.MULTILINE)


def wrapper_name(body: Body) -> str:
    return f"{identifiers([body.name], 'call_')[0]}_{body.digest[:12]}"


@dataclass(frozen=True)
class Bodies:
    """Writes them for one dialect and precision."""

    scalar: str
    inline: str
    outline: str
    simd: bool
    spelling: str  # A format for the name of a scalar math function.
    defined: Container[str]  # The math functions that the dialect's templates define, further down.
    lanes: (
        str  # The mask of those that hold a trajectory or an element, wherever a routine may call a wrapper.
    )
    narrow: bool = False  # Whether constants are floats, in a body that never says `double`.

    def wrapper(self, body: Body) -> str:
        name, names = wrapper_name(body), [f"a{k}" for k in range(len(body.arguments))]
        listed, declared = ", ".join(names), ", ".join(f"real {a}" for a in names)
        finite = [f"is_finite({a})" for a in names] if _NEEDS_FINITE.search(body.statements) else []
        if not self.simd:
            value = f"{body_name(body)}({listed})"
            value = f"{' && '.join(finite)} ? {value} : NOT_A_NUMBER" if finite else value
            return f"{self.inline}real {name}({declared}) {{\nreturn {value};\n}}"
        items = ", ".join(f"REAL_LANE({a}, lane)" for a in names)
        lines = [
            f"{self.outline}real each_{name}(mask where, {declared}) {{",
            "real result = NOT_A_NUMBER;",
            f"EACH_LANE(lane, {' && '.join(['where', *finite])}) REAL_LANE(result, lane) = {body_name(body)}({items});",
            "return result;",
            "}",
            f"#define {name}({listed}) each_{name}({self.lanes}, {listed})",
        ]
        return "\n".join(lines)

    def prototypes(self, body: Body) -> list[str]:
        return [
            f"{self.inline}{self.scalar} {name}({', '.join([self.scalar] * _MATH[name])});"
            for name in _called(body)
            if name in self.defined
        ]

    def function(self, body: Body) -> str:
        statements = _WORD.sub(_portable, body.statements)
        if self.narrow and not re.search(r"\bdouble\b", statements):
            statements = _DOUBLE.sub(_narrowed, statements)
        names = [_WORD.sub(_portable, name) for name in body.arguments]
        macros = [*map(self._macro, _called(body))]
        words = {word for word, _ in _WORD.findall(body.statements)} - {*body.arguments}
        constants = [
            f"#ifndef {name}\n    const real {name} = {value};\n    (void){name};\n#endif"
            for name, value in _CONSTANTS.items()
            if name in words and not re.search(rf"\b{name}\s*=(?!=)|#\s*define\s+{name}\b", statements)
        ]
        # Without a last return, C++ may do anything at all.
        ends = [] if _ENDS_IN_RETURN.search(statements) else [f"    return {self._not_a_number()};"]
        lines = [
            *self.prototypes(body),
            *macros,
            f"{self.inline}{self.scalar} {body_name(body)}({', '.join(f'{self.scalar} {a}' for a in names)}) {{",
            f"    typedef {self.scalar} real;",
            *constants,
            f"    {' '.join(f'(void){a};' for a in [*names, 'sizeof(real)'])}",
            "    {",
            f"        {_OPENING.format(body.name)}",
            *(f"        {line}".rstrip() for line in statements.split("\n")),
            "    }",
            f"    {_CLOSING}",
            *ends,
            "}",
        ]
        text = "\n".join(lines)
        defined = dict.fromkeys(re.findall(r"^\s*#\s*define\s+(\w+)", text, re.MULTILINE))
        return "\n".join([text, *(f"#undef {name}" for name in defined)])

    def _not_a_number(self) -> str:
        return f"{self.spelling.format('sqrt')}((real)-1)"

    def _macro(self, name: str) -> str:
        """In the precision of `real`. OpenCL and Metal could not choose one for pow(x, 2.0)."""
        if name == "abs":
            return "#define real_abs(a) ((a) < 0 ? -(a) : (a))"
        names = "abc"[: _MATH.get(name, 1)]
        # The tests of math.h serve both precisions.
        function = self.spelling.removesuffix("f" * (name in _TESTS)).format(name)
        return (
            f"#define real_{name}({', '.join(names)}) {function}({', '.join(f'(real)({a})' for a in names)})"
        )


def body_name(body: Body) -> str:
    return wrapper_name(body).replace("call", "body", 1)


def pasting_bodies(text: str) -> list[range]:
    """Where emitted text has a body that builds names with ##."""
    return [range(*found.span()) for found in _WHOLE.finditer(text) if "##" in found[0]]


def _math_name(word: str) -> str | None:
    if word in (*_MATH, *_TESTS, "abs"):
        return word
    return word[:-1] if word.endswith("f") and word[:-1] in _MATH else None


def _called(body: Body) -> list[str]:
    found = (_math_name(word) for word, bracket in _WORD.findall(body.statements) if bracket)
    return [name for name in dict.fromkeys(found) if name]


def _portable(word: re.Match[str]) -> str:
    if function := _math_name(word[1]):
        # A variable may have such a name too, and must not hide the function.
        return f"real_{function}" if word[2] else f"{word[1]}_variable"
    return f"{word[1]}_variable" if word[1] in _RESERVED else word[1]


def _narrowed(found: re.Match[str]) -> str:
    if number := found["number"]:
        # One that no float can hold is left as it is.
        return f"{number}f" if float(number) == 0 or 1.2e-38 < float(number) < 3.4e38 else number
    return (
        found[0]
        if re.search(rf"\b{found[0]}\s*=(?!=)|def\w*\W+{found[0]}\b", found.string)
        else f"((real){found[0]})"
    )


def compiled(build: Callable[[Source], T], source: Source) -> T:
    """``build(source)``, with a compiler's errors in a body laid at that function's door."""
    names = _OPENED.findall(source.text)
    if not names:
        return build(source)
    text = _OPENED.sub(r'#line 1 "c_function.\1"', source.text).replace(_CLOSING, '#line 1 "kernel"')
    try:
        return build(replace(source, text=text))
    except TargetError as error:
        if found := _FIRST_ERROR.search(str(error)):
            raise ModelError(
                f"The body of the c_function {found[1]!r} does not compile:\n{found[0]}"
            ) from None
        suspects = " or ".join(map(repr, dict.fromkeys(names)))
        raise TargetError(f"{error}\nThe cause may lie in the body of the c_function {suspects}.") from error
