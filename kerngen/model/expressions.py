"""Naming, walking and checking SymPy expressions, without recursion or printing."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import Boolean

from kerngen.errors import ModelError
from kerngen.model.arrays import Item, Numbers
from kerngen.model.calls import Call
from kerngen.model.functions import FUNCTION_NAMES
from kerngen.model.table import Lookup

MAX_DEPTH = 10_000
MAX_SUM_TERMS = 10_000

Operands = tuple[sp.Basic, ...]
Loop: TypeAlias = sp.Sum | sp.Product


def name_of(key: Any) -> str:
    """The name of a state, parameter, observable or table, given as itself or as text."""
    if isinstance(key, str):
        return key
    if isinstance(key, sp.Indexed):
        indices = (str(index.p if index.is_Integer else index) for index in key.indices)
        return f"{key.base.name}[{', '.join(indices)}]"
    if isinstance(key, sp.Derivative) and isinstance(key.expr, AppliedUndef):
        return f"{key.expr.name}_{''.join(map(name_of, key.variables))}"
    name = getattr(key, "name", None)
    return name if isinstance(name, str) else str(key)


def is_one_name(given: Any) -> bool:
    """Rather than a list of them. A pandas Index or Series has a `name` too."""
    return isinstance(given, str) or (hasattr(given, "name") and not hasattr(given, "tolist"))


def is_variable(node: Any) -> bool:
    """Whether `node` could be a state: a symbol, x(t), or u[3]."""
    if isinstance(node, sp.Indexed):
        return all(index.is_Integer for index in node.indices)
    return isinstance(node, sp.Symbol | AppliedUndef)


def is_condition(node: Any) -> bool:
    return isinstance(node, Boolean) and not isinstance(node, sp.Symbol)


def as_expression(value: Any, where: str) -> sp.Basic:
    """`value` as SymPy's, if it is a number or an expression already."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    try:
        expression = sp.sympify(value, strict=True)
    except sp.SympifyError:
        expression = None
    if not isinstance(expression, sp.Expr | Boolean) or expression.is_Matrix:
        raise ModelError(f"{where} must be a number or a SymPy expression, not a {type(value).__name__}.")
    return expression


def operands(node: sp.Basic) -> Operands:
    """The subexpressions that the value of `node` is computed from. What no kernel computes has none."""
    return terms_of(node) if isinstance(node, Loop) else unexpanded(node)


def unexpanded(node: sp.Basic) -> Operands:
    """As `operands`, but a Sum or a Product has none."""
    if type(node) is sp.Piecewise:
        return tuple(part for pair in node.args for part in pair.args)
    if type(node) in FUNCTION_NAMES or isinstance(node, Call):
        return tuple(node.args)
    if isinstance(node, sp.Indexed):
        _require_named(node)
        return () if is_variable(node) else tuple(node.indices)
    if isinstance(node, Item):
        return (node.args[1], *(() if isinstance(node.args[0], Numbers) else node.args[0].args))
    return tuple(node.args[1:]) if isinstance(node, Lookup) else ()


def within(node: sp.Basic) -> Operands:
    """As `operands`, but a Sum or a Product has its body, and an Item has its row as one."""
    if isinstance(node, Loop):
        return (node.function,)
    return tuple(node.args) if isinstance(node, Item | sp.Tuple) else unexpanded(node)


def parts_of(node: sp.Basic) -> Operands:
    """All that `node` is built from, whether a kernel computes it or not."""
    if isinstance(node, sp.Indexed):
        _require_named(node)
    return () if isinstance(node, sp.IndexedBase) else tuple(node.args)


def _require_named(element: sp.Indexed) -> None:
    if not isinstance(element.base, sp.IndexedBase):
        raise ModelError(
            f"A sympy.Array cannot take a symbol as its index, as in {element!s:.60}. Make it an indexed "
            "parameter (a sympy.IndexedBase in params), or within a Sum write sympy.Matrix(...)[j, 0]."
        )


def sum_range(first: sp.Basic, last: sp.Basic) -> range:
    """The values of a Sum's index."""
    if not (first.is_Integer and last.is_Integer and int(first) <= int(last) + 1):
        raise ModelError(f"A Sum needs rising whole-number limits, not {first!s:.40} and {last!s:.40}.")
    if int(last) - int(first) >= MAX_SUM_TERMS:
        raise ModelError(f"A Sum has more than the limit of {MAX_SUM_TERMS:,} terms.")
    return range(first, last + 1)


def terms_of(loop: Loop) -> Operands:
    """A Sum's terms or a Product's factors, over its outermost index, as SymPy works them out."""
    *inner, (index, first, last) = loop.limits
    term = type(loop)(loop.function, *inner) if inner else loop.function
    return tuple(term.subs(index, k) for k in sum_range(first, last))


def walk(
    roots: Iterable[Any], seen: dict[int, Any], operands: Callable[[Any], tuple[Any, ...]] = operands
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each node that is not in `seen`, with its operands, after those operands.

    Nodes are told apart by identity: comparing them would walk shared subtrees again and again.
    """
    for root in roots:
        if id(root) in seen:
            continue
        below = operands(root)
        stack = [(root, below, iter(below))]
        while stack:
            node, parts, rest = stack[-1]
            for child in rest:
                if id(child) not in seen:
                    if len(stack) >= MAX_DEPTH:
                        raise ModelError(f"An expression is nested more than {MAX_DEPTH:,} deep.")
                    below = operands(child)
                    if below:
                        stack.append((child, below, iter(below)))
                        break
                    seen[id(child)] = child
                    yield child, below
            else:
                stack.pop()
                seen[id(node)] = node  # Keeps the node alive, and so its id unique.
                yield node, parts
