"""Building and pickling SymPy expressions without SymPy rewriting them."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.functions.elementary.piecewise import ExprCondPair

from kerngen.model.arrays import Item, Place
from kerngen.model.calls import Call
from kerngen.model.expressions import Loop, walk
from kerngen.model.functions import FUNCTION_NAMES


def as_written(function: Any, *operands: Any) -> sp.Basic:
    if function in (sp.UnevaluatedExpr, sp.Indexed):
        return function(*operands)
    if function in (sp.Sum, sp.Product):
        loop = sp.Basic.__new__(function, *operands)
        loop.is_commutative = True
        return loop
    if function in (sp.Piecewise, ExprCondPair, sp.Tuple):
        # These expand a Piecewise within a condition even with evaluate=False.
        return sp.Basic.__new__(function, *operands)
    return function(*operands, evaluate=False)


def piecewise(*cases: Sequence[sp.Basic]) -> sp.Basic:
    """As written, of pairs (value, condition)."""
    return as_written(sp.Piecewise, *(as_written(ExprCondPair, *case) for case in cases))


def pickled(value: Any) -> bytes:
    """For `pickle.loads`. SymPy's own pickles are evaluated anew, and recurse as deep as the expression."""
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()


def _is_operation(value: Any) -> bool:
    kinds = ExprCondPair, sp.Tuple, Item, Place
    return type(value) in FUNCTION_NAMES or type(value) in kinds or isinstance(value, Call | Loop)


def _rebuilt(_descendants: list[sp.Basic], function: Any, *operands: sp.Basic) -> sp.Basic:
    return as_written(function, *operands)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._seen: dict[int, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        if not _is_operation(value):
            return NotImplemented
        # The deepest go first, so that each finds its operands in the pickle already.
        nodes = walk([value], self._seen, lambda node: node.args if _is_operation(node) else ())
        return _rebuilt, ([node for node, _ in nodes][:-1], type(value), *value.args)
