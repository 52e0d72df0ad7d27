"""Nodes as SymPy expressions: each built once, without evaluation, with sums and products flat."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from kerngen.model.arrays import Item, Numbers
from kerngen.model.tracing.nodes import CONDITIONS, Node, is_constant
from kerngen.model.tracing.operations import OPERATIONS
from kerngen.model.tracing.sums import ADDITIVE, PRODUCTS, Sums
from kerngen.model.verbatim import as_written, piecewise

# Products that share their factors could unfold to exponentially many.
_MOST_FACTORS = 16
Factor = tuple[Node, bool]  # Whether it divides.


def _number(value: float | complex) -> sp.Basic:
    if isinstance(value, complex):
        return _number(value.real) + _number(value.imag) * sp.I
    return sp.Integer(int(value)) if abs(value) < 2**24 and value % 1 == 0 else sp.Float(value)


def _joined(kind: Any, parts: Sequence[sp.Basic]) -> sp.Basic:
    return kind._from_args(tuple(parts), is_commutative=True)


def _negative(value: sp.Basic) -> sp.Basic:
    if value.is_Number:
        return -value
    first, *rest = value.args if value.is_Mul else (sp.S.One, value)
    factors = [-first, *rest] if first.is_Number else [sp.S.NegativeOne, first, *rest]
    return _joined(sp.Mul, factors[factors[0] is sp.S.One :])


def _factors(product: Node) -> tuple[bool, list[Factor]]:
    """Whether it is negated, and its factors."""
    negated, factors, stack = False, list[Factor](), [(product, False)]
    while stack:
        node, divides = stack.pop()
        if node.op not in PRODUCTS or len(factors) + len(stack) >= _MOST_FACTORS:
            factors.append((node, divides))
        elif node.op == "neg":
            negated = not negated
            stack.append((node.args[0], divides))
        else:
            stack += [(node.args[1], divides != (node.op == "div")), (node.args[0], divides)]
    return negated, factors


class Formulas:
    def __init__(self, roots: Sequence[Node], symbols: Mapping[str, Any]) -> None:
        self._symbols, self._sums = symbols, Sums(roots)
        self._numbers = Numbers(self._sums.pool)
        self._built: dict[int, sp.Basic] = {}
        # How deep the sums within each node are nested. Each level has an index of its own.
        self._levels: dict[int, int] = {}
        self._bodies: dict[tuple[int, int], sp.Basic] = {}
        self._in_body: set[int] = set()
        self._rows: dict[int, sp.Tuple] = {}

    def __call__(self, root: Node) -> sp.Basic:
        """As a number."""
        stack = [root]
        while stack:
            node = stack[-1]
            operands = [] if node.number in self._levels else self._operands(node)
            if missing := [operand for operand in operands if operand.number not in self._levels]:
                stack += missing
            elif stack.pop().number not in self._levels:
                self._visit(node, operands)
        return self._value(root, 0)

    def _operands(self, node: Node) -> Sequence[Node]:
        if node.op in ADDITIVE:
            return [term for _, term in self._sums.of(node)]
        return [factor for factor, _ in _factors(node)[1]] if node.op in PRODUCTS else node.args

    def _visit(self, node: Node, operands: Sequence[Node]) -> None:
        level = max((self._levels[operand.number] for operand in operands), default=0) + (node.op == "sum")
        self._levels[node.number] = level
        reads_index = node.op != "sum" and any(operand.number in self._in_body for operand in operands)
        if reads_index or node.op in ("numbers", "run", "item"):
            self._in_body.add(node.number)
        else:
            self._built[node.number] = self._build(node, level)
            hash(self._built[node.number])  # SymPy keeps it, and so never recurses for it.

    def _formula(self, node: Node, level: int) -> sp.Basic:
        """Within a sum of this `level`."""
        if node.number not in self._in_body:
            return self._built[node.number]
        if (node.number, level) not in self._bodies:
            self._bodies[node.number, level] = self._build(node, level)
        return self._bodies[node.number, level]

    def _value(self, node: Node, level: int) -> sp.Basic:
        formula = self._formula(node, level)
        return piecewise((sp.S.One, formula), (sp.S.Zero, sp.true)) if node.op in CONDITIONS else formula

    def _build(self, node: Node, level: int) -> sp.Basic:
        op, detail = node.op, node.detail
        if op == "const":
            return _number(detail)
        if op == "input":
            return self._symbols[detail[0]][detail[1]] if detail[1] else self._symbols[detail[0]]
        if op in ADDITIVE:
            terms = [(minus, self._value(term, level)) for minus, term in self._sums.of(node)]
            return _joined(sp.Add, [_negative(term) if minus else term for minus, term in terms])
        if op in PRODUCTS:
            return self._product(node, level)
        if op in ("sum", "numbers", "run", "item"):
            return self._over_index(node, level)
        if op in ("and", "or", "not"):
            return as_written(OPERATIONS[op].formula, *(self._formula(arg, level) for arg in node.args))
        if op == "select":
            condition, yes, no = node.args
            otherwise = self._value(no, level)
            rest = [pair.args for pair in otherwise.args] if no.op == "select" else [(otherwise, sp.true)]
            return piecewise((self._value(yes, level), self._formula(condition, level)), *rest)
        operands = [self._value(arg, level) for arg in node.args]
        if op == "pow" and is_constant(node.args[1], 0.5):
            operands[1] = sp.S.Half
        return detail.formula(*operands) if op == "call" else as_written(OPERATIONS[op].formula, *operands)

    def _product(self, node: Node, level: int) -> sp.Basic:
        negated, factors = _factors(node)
        coefficient, parts = sp.S.NegativeOne if negated else sp.S.One, []
        for factor, divides in factors:
            value = self._value(factor, level)
            is_number = factor.op == "const" and not factor.is_complex and math.isfinite(factor.detail)
            if is_number and (not divides or (value.is_Integer and value != 0)):
                coefficient = coefficient / value if divides else coefficient * value
            elif divides and value.is_Pow and value.exp.is_Number:
                parts.append(as_written(sp.Pow, value.base, -value.exp))
            else:
                parts.append(as_written(sp.Pow, value, sp.S.NegativeOne) if divides else value)
        return _joined(sp.Mul, parts if coefficient is sp.S.One else [coefficient, *parts])

    def _over_index(self, node: Node, level: int) -> sp.Basic:
        index = sp.Symbol(f"_j{level}", integer=True)
        if node.op == "numbers":
            return as_written(Item, self._numbers, node.detail + index)
        if node.op == "run":
            name, firsts, steps = node.detail
            return self._symbols[name][tuple(a + b * index for a, b in zip(firsts, steps, strict=True))]
        if node.op == "item":
            if node.number not in self._rows:
                self._rows[node.number] = sp.Tuple(*(self._value(arg, level) for arg in node.args))
            return as_written(Item, self._rows[node.number], index)
        return as_written(sp.Sum, self._value(node.args[0], level), sp.Tuple(index, 0, node.detail - 1))
