"""Tells whether a formula's terms cancel, as the imaginary parts of a conj(b) + b conj(a) do, without expanding it.

Sums, products and whole powers are worked out modulo a large prime, and anything else gets an arbitrary number. A
formula that is not 0 comes out as 0 by a chance of about 1e-38 for each of its operations.
"""

import hashlib
import math
from typing import Any

import sympy as sp
from sympy.codegen.cfunctions import hypot

from kerngen.model.expressions import is_variable, walk

_PRIME = 2**128 - 159  # Powers of 2 repeat early modulo a Mersenne prime.
_ODD = frozenset({sp.sin, sp.sinh, sp.tanh, sp.asinh, sp.atan2})  # In the first argument.
_EVEN = frozenset({sp.cos, sp.cosh, sp.sech, sp.Abs, hypot})  # In each.


def _arbitrary(*key: Any) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()) % _PRIME


def _parts(node: sp.Basic) -> tuple[sp.Basic, ...]:
    return () if is_variable(node) or isinstance(node, sp.Idx | sp.IndexedBase) else tuple(node.args)


class Residues:
    """Each node is visited once."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self._values: dict[int, int] = {}
        self._leaves: dict[sp.Basic, int] = {}

    def cancels(self, formula: sp.Basic) -> bool:
        for node, parts in walk([formula], self._seen, _parts):
            values = [self._values[id(part)] for part in parts]
            self._values[id(node)] = (self._operation(node, values) if parts else self._leaf(node)) % _PRIME
        return self._values[id(formula)] == 0

    def _leaf(self, node: sp.Basic) -> int:
        if node.is_Rational and node.q % _PRIME and (node.p % _PRIME or not node.p):
            return int(node.p * pow(node.q, -1, _PRIME))
        if node.is_Float:
            negative, digits, exponent, _ = node._mpf_
            return int((-1) ** negative * digits * pow(2, exponent, _PRIME))
        return self._leaves.setdefault(node, _arbitrary(len(self._leaves)))

    def _operation(self, node: sp.Basic, values: list[int]) -> int:
        kind, sizes = type(node), [min(value, _PRIME - value) for value in values]
        if kind is sp.Add:
            return sum(values)
        if kind is sp.Mul:
            return math.prod(values)
        if kind is sp.Pow and node.exp.is_Integer and values[0]:
            return pow(values[0], node.exp.p, _PRIME)
        if kind in _ODD or kind is sp.Sum:
            # On its cut, atan2(0, x) is not 0.
            sign = -1 if sizes[0] != values[0] else int(values[0] != 0 or kind is sp.atan2)
            return sign * _arbitrary(kind.__name__, sizes[0], values[1:])
        return _arbitrary(kind.__name__, id(kind), sizes if kind in _EVEN else values)
