"""Joins what the two sides of a branch have left behind into one value that depends on the condition."""

import math
from typing import Any

import numpy as np

from kerngen.model.tracing.arrays import each
from kerngen.model.tracing.nodes import NUMBERS, Node, select
from kerngen.model.tracing.state import UNSET, Snapshot, owner_of


class Unlike(Exception):
    """The two sides differ in more than numbers."""


class Join:
    def __init__(self, condition: Node, before: Snapshot) -> None:
        self._condition, self._before = condition, before
        self._taken: set[int] = set()

    def values(self, a: Any, b: Any) -> Any:
        if a is b:
            return a
        if all(isinstance(x, (Node, *NUMBERS)) or x is UNSET for x in (a, b)):
            if type(a) is type(b) is not Node and a == b:
                return a
            return select(self._condition, math.nan if a is UNSET else a, math.nan if b is UNSET else b)
        if a is UNSET or b is UNSET:
            # Reading it on the other side would have been an error.
            return b if a is UNSET else a
        if type(a) is not type(b) or not (type(a) in (list, tuple, dict) or isinstance(a, np.ndarray)):
            raise Unlike
        if not isinstance(a, tuple):
            # The joined one is new, so nothing else may refer to either.
            owners = {id(owner_of(x) if isinstance(x, np.ndarray) else x) for x in (a, b)}
            if owners & self._taken or owners & self._before.known.keys():
                raise Unlike
            self._taken |= owners
        return self.contents(a, b)

    def contents(self, a: Any, b: Any) -> Any:
        if isinstance(a, np.ndarray):
            if a.shape != b.shape or a.dtype != object or b.dtype != object or not a.ndim:
                raise Unlike
            return each(self.values, a, b)
        if len(a) != len(b) or (isinstance(a, dict) and list(a) != list(b)):
            raise Unlike
        if isinstance(a, dict):
            return {key: self.values(a[key], b[key]) for key in a}
        return type(a)(map(self.values, a, b))
