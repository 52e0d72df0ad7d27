"""Checks a file before libSBML sees it: libSBML crashes on deep nesting, and misreads some faults."""

import json
import re
from dataclasses import dataclass, field
from typing import BinaryIO
from xml.parsers import expat

from kerngen.errors import ModelError

MAX_BYTES = 32 * 2**20
MAX_ELEMENTS = 500_000
MAX_NESTING = 250
MAX_OPERANDS = 2000

_MATHML = "http://www.w3.org/1998/Math/MathML"
_PACKAGE = re.compile(r"https?://www\.sbml\.org/sbml/level3/version\d+/(\w+)/version\d+")
_HARMLESS_PACKAGES = {"layout", "render", "groups", "l3v2extendedmath"}
_WHOLE, _DECIMAL = r"\s*[+-]?\d+\s*", r"\s*[+-]?(\d+(\.\d*)?|\.\d+)"
_REAL = rf"{_DECIMAL}([eE][+-]?\d+)?\s*"
_NUMBER_FORMS = {
    "real": _REAL,
    "integer": _WHOLE,
    "rational": f"{_WHOLE}<sep/>{_WHOLE}",
    "e-notation": f"{_REAL}<sep/>{_WHOLE}",
}


def screened_text(stream: BinaryIO) -> str:
    """The file as text that is safe to give to libSBML, line for line."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ModelError(f"The file is larger than {MAX_BYTES >> 20} MiB, the limit for SBML.")
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise ModelError("This is an archive. Unpack it, and load the SBML file inside.")
    # XML starts with ASCII as JSON does, so the same rule tells UTF-8 from UTF-16. Ids and numbers are ASCII too,
    # so a code page can only garble notes and names.
    text = data.decode(json.detect_encoding(data), "replace")
    if not text.strip():
        raise ModelError("The file is empty.")
    if not text.lstrip().startswith("<"):
        raise ModelError("This is no SBML file, and its name does not end in .py.")
    old_head = re.match(r"\s*(<\?xml\s[^>]*>)?", text)
    assert old_head
    text = '<?xml version="1.0" encoding="UTF-8"?>' + "\n" * old_head[0].count("\n") + text[old_head.end() :]
    _Screen().run(text)
    return text


@dataclass
class _Element:
    tag: str
    attributes: dict[str, str]
    children: int = 0
    last_child: str = ""
    text: list[str] = field(default_factory=list)
    # libSBML turns a long sum into a chain of pairs, so operands add to the depth of its tree.
    tallest_child: int = 0


class _Screen:
    def __init__(self) -> None:
        self._open: list[_Element] = []
        self._count = 0
        self._parser = expat.ParserCreate(namespace_separator=" ")

    def run(self, text: str) -> None:
        parser = self._parser
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            raise ModelError(f"This is not well-formed XML: {error}.") from None

    def _fault(self, message: str) -> ModelError:
        return ModelError(f"Line {self._parser.CurrentLineNumber}: {message}")

    def _doctype(self, *declaration: object) -> None:
        raise self._fault("SBML has no DOCTYPE, and entities are not expanded. Remove the declaration.")

    def _check_package(self, name: str) -> None:
        """Of an element or attribute. Editors declare packages that a model never uses."""
        space, _, local = name.rpartition(" ")
        package = _PACKAGE.fullmatch(space)
        if not package or package[1] in _HARMLESS_PACKAGES or local == "required":
            return
        if not any(element.tag == "annotation" for element in self._open):
            raise self._fault(f"The SBML package {package[1]!r} is not supported.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        space, _, tag = name.rpartition(" ")
        self._count += 1
        if self._count > MAX_ELEMENTS:
            raise self._fault(f"The file has more than {MAX_ELEMENTS:,} elements, the limit for SBML.")
        if len(self._open) >= MAX_NESTING:
            raise self._fault(f"Elements are nested more than {MAX_NESTING} deep.")
        for used in (name, *attributes):
            self._check_package(used)
        if self._open:
            self._add_child(self._open[-1], f"math:{tag}" if space == _MATHML else tag)
        elif tag != "sbml":
            raise self._fault(f"This is no SBML file: it starts with <{tag:.60}>, not <sbml>.")
        self._open.append(_Element(f"math:{tag}" if space == _MATHML else tag, attributes))

    def _add_child(self, parent: _Element, tag: str) -> None:
        if parent.last_child == "math:otherwise":
            raise self._fault("<otherwise> must come last in its <piecewise>.")
        parent.children += 1
        parent.last_child = tag
        if tag == "math:sep":
            parent.text.append("<sep/>")

    def _characters(self, text: str) -> None:
        if self._open[-1].tag == "math:cn":
            self._open[-1].text.append(text)

    def _end(self, name: str) -> None:
        element = self._open.pop()
        if element.tag.startswith("math:") and self._open:
            height = element.children + element.tallest_child
            if height > MAX_OPERANDS:
                raise self._fault(f"A formula has more than {MAX_OPERANDS:,} operands along one branch.")
            self._open[-1].tallest_child = max(self._open[-1].tallest_child, height)
        if element.tag == "math:cn":
            text, kind = "".join(element.text), element.attributes.get("type", "real")
            if element.attributes.get("base", "10").strip() != "10":
                raise self._fault("Numbers in a base other than 10 are not supported.")
            if not re.fullmatch(_NUMBER_FORMS.get(kind, _REAL), text, re.ASCII):
                raise self._fault(f"{text.strip()[:40]!r} is no number of the type {kind[:20]!r}.")
