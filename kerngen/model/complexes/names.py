"""The names of real and imaginary parts: z.re and z.im, or psi.re[3] for an element."""

import itertools
from collections.abc import Collection, Iterable

from kerngen.model.ranges import split_name

SUFFIXES = ".re", ".im"


def stem(name: str) -> str:
    """That of an element is its array's name. All of an array is complex, or none of it."""
    return split_name(name)[0]


def part_names(name: str) -> tuple[str, str]:
    base = stem(name)
    real, imaginary = (base + suffix + name[len(base) :] for suffix in SUFFIXES)
    return real, imaginary


def whole_name(name: str) -> str:
    """The way back. What is no part keeps its name."""
    base = stem(name)
    return base[: -len(SUFFIXES[0])] + name[len(base) :] if base.endswith(SUFFIXES) else name


def in_parts(names: Iterable[str], complex_names: Collection[str]) -> list[str]:
    """With both parts in the place of each complex one. An array's real parts come before its imaginary ones."""
    found: list[str] = []
    for base, group in itertools.groupby(names, stem):
        run = list(group)
        found += itertools.chain(*zip(*map(part_names, run), strict=True)) if base in complex_names else run
    return found


def in_wholes(names: Iterable[str]) -> list[str]:
    """With one name in the place of each pair of parts."""
    listed = dict.fromkeys(names)
    wholes = (whole_name(n) if all(p in listed for p in part_names(whole_name(n))) else n for n in listed)
    return list(dict.fromkeys(wholes))
