"""The limit on a model's operations, checked in one quick pass before anything is made of its formulas.

The count errs low: the converter has the exact one.
"""

import re
from collections.abc import Iterable
from typing import Any

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.arrays import Place
from kerngen.model.expressions import is_variable, name_of, walk, within

MAX_OPERATIONS = 500_000
TOO_MANY_OPERATIONS = f"The formulas take more than the limit of {MAX_OPERATIONS:,} operations"
# As a kernel computes them: 2 k x y shares k x y.
_PAIRWISE = frozenset({sp.Add, sp.Mul, sp.Pow})
_BETWEEN_TERMS = re.compile(r"(?<=[\w)\].])(?<![0-9.][eE])\s*[-+]")
_WITHIN_TERM = re.compile(r"\*\*?|/|\w\(")


def check_size(formulas: Iterable[Any]) -> None:
    """Of formulas that are SymPy's or text. Other values count for nothing."""
    listed, count = list(formulas), _Count()
    written = _text_operations({formula for formula in listed if isinstance(formula, str)})
    _require_few(written)
    for node, operands in walk((f for f in listed if isinstance(f, sp.Basic)), {}, _operands):
        if operands:
            count.values[id(node)] = count.operation(type(node), operands)
            _require_few(written + len(count.operations))
        else:
            count.values[id(node)] = count.leaf(node)


def _operands(node: sp.Basic) -> tuple[sp.Basic, ...]:
    """The body of a Sum counts once, and a subscript not at all."""
    return () if isinstance(node, sp.Indexed) else within(node)


def _require_few(operations: int) -> None:
    if operations > MAX_OPERATIONS:
        raise ModelError(f"{TOO_MANY_OPERATIONS}. Equations, observables and events all count.")


def _text_operations(texts: Iterable[str]) -> int:
    additions, terms = 0, set[str]()
    for text in texts:
        parts = _BETWEEN_TERMS.split(" ".join(text.split()))
        additions += len(parts) - 1
        terms.update(part.strip(" -") for part in parts)
    return additions + sum(len(_WITHIN_TERM.findall(term)) for term in terms)


def _constant(*parts: float) -> float:
    """A value's number that is never whole."""
    return hash(parts) % 2**40 + 0.5


_ONE = _constant(1, 1)


class _Count:
    """Numbers the values, so that equal ones count once. Signs, reciprocals and constants cost nothing."""

    def __init__(self) -> None:
        self.operations: dict[tuple[Any, ...], int] = {}
        # By the node's id. Operations count up from 1, and variables down from -1.
        self.values: dict[int, float] = {}
        self._variables: dict[Any, int] = {}

    def leaf(self, node: sp.Basic) -> float:
        if node.is_Rational:
            return _constant(abs(node.p), node.q)
        if node.is_Float:
            return _constant(*node._mpf_[1:])
        if isinstance(node, Place):
            return self.leaf(node.args[0])
        key = name_of(node) if is_variable(node) else id(node)
        return -self._variables.setdefault(key, len(self._variables) + 1)

    def operation(self, kind: type, operands: tuple[sp.Basic, ...]) -> float:
        known, variables, constants = self.operations, [], []
        for operand in operands:
            value = self.values[id(operand)]
            if type(value) is int:
                variables.append(value)
            elif value != _ONE:
                constants.append(value)
        if not variables:
            return _constant(*constants)
        if kind not in _PAIRWISE:
            return known.setdefault((kind, *variables, *constants), len(known) + 1)
        result = variables[0]
        for other in (*variables[1:], *constants[:1]):
            pair = (kind, result, other) if result < other else (kind, other, result)
            result = known.setdefault(pair, len(known) + 1)
        return result
