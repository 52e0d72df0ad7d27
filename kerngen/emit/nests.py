"""Finds the nested loops that visit a set of tuples of indices, and writes those indices in C."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Indices = tuple[int, ...]
COUNTERS = "ijklmn"  # From the outermost loop in.
_DEEPEST = 3


class Nest(NamedTuple):
    """The tuples `first` plus, for each loop from the outermost in, a multiple below its count of its stride."""

    first: Indices
    loops: tuple[tuple[int, Indices], ...] = ()

    def indices(self, counters: str = COUNTERS) -> list[int | str]:
        found: list[int | str] = list(self.first)
        for turn, (_, strides) in zip(counters, self.loops, strict=False):
            found = [plus(index, times(stride, turn)) for index, stride in zip(found, strides, strict=True)]
        return found


def nests_of(points: Sequence[Indices]) -> list[Nest]:
    nests = list(map(Nest, points))
    for _ in range(_DEEPEST):
        alike: dict[tuple[tuple[int, Indices], ...], list[Indices]] = {}
        for nest in nests:
            alike.setdefault(nest.loops, []).append(nest.first)
        nests = [nest for loops, firsts in alike.items() for nest in _runs(firsts, loops)]
    return nests


def _runs(firsts: Sequence[Indices], inner: tuple[tuple[int, Indices], ...]) -> list[Nest]:
    strides = [tuple(b - a for a, b in zip(*pair, strict=True)) for pair in itertools.pairwise(firsts)]
    nests, start = [], 0
    while start < len(firsts):
        end = start + 1
        while end < len(firsts) and strides[end - 1] == strides[start]:
            end += 1
        # Any two make a run, which must not take the first of a longer one.
        if end - start == 2 and end + 1 < len(firsts) and strides[end - 1] == strides[end]:
            end -= 1
        nests.append(
            Nest(firsts[start], ((end - start, strides[start]), *inner) if end - start > 1 else inner)
        )
        start = end
    return nests


def bracketed(text: object) -> str:
    return f"({text})" if " " in str(text) else str(text)


def times(stride: object, turn: str) -> int | str:
    if stride in (0, 1, -1):
        return 0 if stride == 0 else turn if stride == 1 else f"-{turn}"
    return f"{bracketed(stride)} * {turn}"


def plus(first: Any, more: int | str) -> int | str:
    if more == 0 or first == 0:
        total: int | str = first or more
        return total
    is_negative_term = re.fullmatch(r"-\w+( \* \w+)?", str(more))
    return f"{first} - {str(more)[1:]}" if is_negative_term else f"{first} + {more}"
