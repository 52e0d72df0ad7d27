"""Keys such as u[i], which stand for a range of elements."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.expressions import as_expression, is_variable, name_of
from kerngen.model.sums import FreeSymbols
from kerngen.model.templates import Template, element

MAX_ELEMENTS = 10_000
_ELEMENT = re.compile(r"(.+)\[(-?\d+(?:, -?\d+)*)\]")

Pairs = list[tuple[Any, Any]]
Axes = dict[str, tuple[str, ...]]
# Makes an expression of text or of SymPy's, in which these indices are known by name.
Read = Callable[[Any, Sequence[sp.Idx]], sp.Basic]


def split_name(name: str) -> tuple[str, tuple[int, ...]]:
    """Such as "u" and (3,) for "u[3]". A name that is no element's has no indices."""
    match = _ELEMENT.fullmatch(name)
    return (match[1], tuple(map(int, match[2].split(",")))) if match else (name, ())


def free_indices(expressions: Iterable[sp.Basic]) -> list[sp.Idx]:
    """Those that no Sum binds, in the order of their first appearance."""
    free = FreeSymbols()
    found = (symbol for expression in expressions for symbol in free.symbols(expression))
    return list(dict.fromkeys(symbol for symbol in found if isinstance(symbol, sp.Idx)))


def is_range(key: Any) -> bool:
    return isinstance(key, sp.Indexed) and not is_variable(key)


def points(indices: Sequence[sp.Idx], where: str) -> list[dict[sp.Basic, int]]:
    """The values of the indices in each element, in C order."""
    for index in indices:
        if index.lower is None or not (index.lower.is_Integer and index.upper.is_Integer):
            raise ModelError(
                f"{where} has the index {index}, which needs whole-number limits: "
                f"write sympy.Idx({index.name!r}, (first, last))."
            )
        if index.upper < index.lower:
            raise ModelError(
                f"{where} has the index {index}, from {index.lower} to {index.upper}: it is empty."
            )
    size = math.prod(int(index.upper - index.lower) + 1 for index in indices)
    if size > MAX_ELEMENTS:
        raise ModelError(f"{where} has {size:,} elements; the limit for a range is {MAX_ELEMENTS:,}.")
    spans = [range(index.lower, index.upper + 1) for index in indices]
    return [dict(zip(indices, values, strict=True)) for values in itertools.product(*spans)]


@dataclass(eq=False)
class Shared:
    """What was given for all elements of a range. It is read once, when the model's names are known."""

    formula: Any
    indices: Sequence[sp.Idx]
    size: int
    elements: dict[Any, sp.Indexed]
    _template: Template | None = field(default=None, init=False)

    def at(self, point: Mapping[sp.Basic, int], read: Read) -> sp.Basic:
        if self._template is None:
            self._template = Template(
                read(self.formula, self.indices), self.indices, self.size, self.elements
            )
        return self._template.at(point)


@dataclass(frozen=True, eq=False)
class Share:
    """One element's formula, yet to be made."""

    shared: Shared
    point: Mapping[sp.Basic, int]

    def made(self, read: Read) -> sp.Basic:
        return self.shared.at(self.point, read)


class Ranges:
    """Expands the keys of one model's arguments, and notes the axes of the arrays that they define."""

    def __init__(
        self,
        axes: Mapping[str, tuple[str, ...]] | None = None,
        bases: Mapping[str, sp.IndexedBase] | None = None,
    ) -> None:
        self.axes: Axes = dict(axes or {})
        self.formulas: list[Any] = []  # As they were given.
        self.elements: dict[Any, sp.Indexed] = {}
        self._bases: dict[str, sp.IndexedBase] = dict(bases or {})

    def shared(self, formula: Any, indices: Sequence[sp.Idx], size: int, where: str) -> Shared:
        self.formulas.append(formula if isinstance(formula, str) else as_expression(formula, where))
        return Shared(self.formulas[-1], indices, size, self.elements)

    def keys(
        self, key: sp.Indexed, where: str, outer: Sequence[Mapping[sp.Basic, int]] = ({},)
    ) -> Iterator[tuple[sp.Indexed, dict[sp.Basic, int]]]:
        """Each element, with the values of the indices. Those in `outer` have their values from there."""
        own = [index for index in free_indices(key.indices) if index not in outer[0]]
        where, inner = f"{where} {name_of(key)}", points(own, f"{where} {name_of(key)}")
        if len(inner) * len(outer) > MAX_ELEMENTS:
            raise ModelError(f"{where} has more elements than the limit for a range, {MAX_ELEMENTS:,}.")
        template = Template(key, [*outer[0], *own], 1, self.elements)
        self._bases[key.base.name] = key.base
        self.formulas.append(key)
        for point in ({**first, **second} for first in outer for second in inner):
            if not is_variable(made := template.at(point)):
                raise ModelError(
                    f"{where} gives {name_of(made)}, which is no element. A range is made of whole numbers "
                    "and indices such as sympy.Idx('i', (first, last))."
                )
            yield made, point

    def expanded(self, given: Pairs, what: str, defines: bool = False) -> Pairs:
        """With a pair for each element. With `defines`, each such array is noted, and put in order."""
        if not any(is_range(key) for key, _ in given):
            return given
        pairs: Pairs = []
        for key, value in given:
            if not is_range(key):
                pairs.append((key, value))
                continue
            keys, where = (
                list(self.keys(key, f"In {what}, the key")),
                f"In {what}, the value of {name_of(key)}",
            )
            is_row = what == "noise" and isinstance(value, list | tuple | np.ndarray | sp.MatrixBase)
            row = [self.shared(v, list(keys[0][1]), len(keys), where) for v in (value if is_row else [value])]
            for made, point in keys:
                shares = [Share(shared, point) for shared in row]
                pairs.append((made, shares if is_row else shares[0]))
        require_distinct(pairs, what)
        if defines:
            self.note_axes([key for key, _ in given if is_range(key)])
        return self.in_order(pairs) if defines else pairs

    def note_axes(self, keys: Sequence[sp.Indexed]) -> None:
        """An axis is named after the longest index that runs along it."""
        for base in dict.fromkeys(key.base.name for key in keys):
            names: list[str] = []
            own = (key.indices for key in keys if key.base.name == base)
            for axis, subscripts in enumerate(zip(*own, strict=False)):
                found = [index for index in free_indices(subscripts) if index.name not in names]
                longest = max(found, key=lambda index: int(index.upper - index.lower), default=None)
                names.append(f"{base}_{axis}" if longest is None else longest.name)
            self.axes.setdefault(base, tuple(names))

    def in_order(self, pairs: Pairs) -> Pairs:
        """Each array with axes in C order, where its first element was. Text keys become its elements."""
        groups: dict[Any, list[tuple[tuple[int, ...], Any, Any]]] = {}
        for position, (key, value) in enumerate(pairs):
            base, indices = split_name(name_of(key))
            if isinstance(key, str) and indices and base in self.axes and base in self._bases:
                key = element(self._bases[base], [*map(sp.Integer, indices)], self.elements)
            groups.setdefault(base if base in self.axes else position, []).append((indices, key, value))
        return [(k, v) for group in groups.values() for _, k, v in sorted(group, key=lambda entry: entry[0])]

    def require_whole(self, names: Iterable[str], what: str) -> None:
        """Refuse an array with axes whose elements among `names` leave a gap."""
        for base, found in elements_by_array(names, self.axes).items():
            if len({len(indices) for indices in found}) > 1:
                raise ModelError(f"The elements of {base!r} differ in their number of indices.")
            spans = [range(min(axis), max(axis) + 1) for axis in zip(*found, strict=True)]
            if math.prod(map(len, spans)) > len(found):
                near = (span[: len(found) + 1] for span in spans)
                gap = next(indices for indices in itertools.product(*near) if indices not in found)
                raise ModelError(
                    f"{base}{list(gap)} has no {what}, though {base!r} runs {extent(base, found)}. "
                    "Give it one with another key."
                )


def require_distinct(pairs: Pairs, what: str) -> None:
    names: set[str] = set()
    for name in (name_of(key) for key, _ in pairs):
        if name in names:
            raise ModelError(f"{what} names {name!r} twice.")
        names.add(name)


def elements_by_array(
    names: Iterable[str], arrays: Collection[str] | None = None
) -> dict[str, dict[tuple[int, ...], str]]:
    """For names such as "u[3]": by array and indices."""
    found: dict[str, dict[tuple[int, ...], str]] = {}
    for name in names:
        base, indices = split_name(name)
        if indices and (arrays is None or base in arrays):
            found.setdefault(base, {})[indices] = name
    return found


def extent(base: str, elements: Collection[tuple[int, ...]]) -> str:
    axes = list(zip(*elements, strict=False))
    return f"from {base}{[*map(min, axes)]} to {base}{[*map(max, axes)]}"
