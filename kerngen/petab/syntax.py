"""PEtab's formulas as `Formula`, through the library's grammar.

Only its parse tree is used. Its conversion to SymPy takes a sum for true, and cannot multiply by a comparison.
"""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kerngen.errors import suggest
from kerngen.petab.listing import library
from kerngen.petab.tables import IDENTIFIER, NUMBER, Row
from kerngen.readers.sbml.network import Formula

_INFIX = {"+": "plus", "-": "minus", "*": "times", "/": "divide", "^": "power", "&&": "and", "||": "or"}
_INFIX |= {"<": "lt", "<=": "leq", ">": "gt", ">=": "geq", "==": "eq", "!=": "neq"}
_TRIGONOMETRY = [
    f"{arc}{name}{h}" for arc in ("", "arc") for name in "sin cos tan cot sec csc".split() for h in ("", "h")
]
_DEEPEST = 100


def number(value: float) -> Formula:
    return Formula("number", number=value)


def named(name: str) -> Formula:
    return Formula("name", name=name)


def applied(operator: str, *operands: Formula) -> Formula:
    return Formula(operator, operands)


def rewritten(formula: Formula, rule: Callable[[Formula], Formula | None]) -> Formula:
    """With each outermost part replaced for which `rule` gives something."""
    return rule(formula) or replace(
        formula, operands=tuple(rewritten(part, rule) for part in formula.operands)
    )


def _sign(x: Formula) -> Formula:
    return applied("minus", applied("gt", x, number(0)), applied("lt", x, number(0)))


# By name and number of arguments.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Formula]] = {
    **{(name, 1): functools.partial(applied, name) for name in ("exp", "ln", "abs", *_TRIGONOMETRY)},
    **{(name, 2): functools.partial(applied, name) for name in ("min", "max")},
    ("pow", 2): functools.partial(applied, "power"),
    ("sqrt", 1): functools.partial(applied, "root", number(2)),
    ("log", 1): functools.partial(applied, "ln"),
    ("log", 2): lambda x, base: applied("log", base, x),
    ("log2", 1): functools.partial(applied, "log", number(2)),
    ("log10", 1): functools.partial(applied, "log", number(10)),
    ("sign", 1): _sign,
}


def formula_in(row: Row, column: str, text: str | None = None) -> Formula:
    """That of a cell, or of `text`, which is part of it."""
    text = text or row.required(column)
    try:
        return _parsed(text)
    except ValueError as error:
        raise row.fault(f"{column} {text!r:.100} is no PEtab formula. {error!s:.200}") from None
    except RecursionError:
        raise row.fault(f"{column} is nested too deeply.") from None


@functools.lru_cache(maxsize=4096)
def _parsed(text: str) -> Formula:
    if NUMBER.fullmatch(text):
        return number(float(text))
    if IDENTIFIER.fullmatch(text):
        return _word(text)
    grammar = library("petab.v1.math.sympify")
    lexer = grammar.PetabMathExprLexer(grammar.InputStream(_respelt(text)))
    parser = grammar.PetabMathExprParser(grammar.CommonTokenStream(lexer))
    for stage in (lexer, parser):
        stage.removeErrorListeners()
        stage.addErrorListener(grammar.MathErrorListener())
    try:
        tree = parser.petabExpression()
    except ValueError as error:
        raise ValueError(f"{str(error).partition(' expecting ')[0]}.") from None
    return _converted(tree.getChild(0), 0)


def _respelt(text: str) -> str:
    """The grammar lacks .5, which PEtab 2 allows, and ** and 5., which were usual before there was a grammar."""
    text = re.sub(r"(?<![\w.])\.(?=\d)", "0.", re.sub(r"\s", " ", text))
    return re.sub(r"(?<![\w.])(\d+)\.(?![\d.])", r"\1.0", text).replace("**", "^")


def _word(text: str) -> Formula:
    if text.lower() in ("true", "false"):
        return Formula(text.lower())
    return number(math.inf) if text.lower() == "inf" else named(text)


def _converted(tree: Any, depth: int) -> Formula:
    if depth > _DEEPEST:
        raise RecursionError
    while tree.getChildCount() == 1:
        tree = tree.getChild(0)
    if not tree.getChildCount():
        return _word(text) if IDENTIFIER.fullmatch(text := tree.getText()) else number(float(text))
    parts = tree.children
    if len(parts) == 2:
        operand, prefix = _converted(parts[1], depth + 1), parts[0].getText()
        return operand if prefix == "+" else applied("minus" if prefix == "-" else "not", operand)
    if len(parts) == 4:
        return _call(parts[0].getText(), [_converted(part, depth + 1) for part in parts[2].children[::2]])
    if not parts[0].getChildCount():
        return _converted(parts[1], depth + 1)
    if not _is_sum(tree):
        return applied(_INFIX[parts[1].getText()], *(_converted(part, depth + 1) for part in parts[::2]))
    terms = []
    while _is_sum(tree):  # A total over hundreds of species is a tree as deep as that.
        tree, sign, last = tree.children
        term = _converted(last, depth + 1)
        terms.append(term if sign.getText() == "+" else applied("minus", term))
    return applied("plus", _converted(tree, depth + 1), *reversed(terms))


def _is_sum(tree: Any) -> bool:
    return hasattr(tree, "PLUS") and tree.getChildCount() == 3


def _call(name: str, arguments: list[Formula]) -> Formula:
    if name == "piecewise" and len(arguments) % 2:
        return applied(name, *arguments)
    if (name, len(arguments)) in _FUNCTIONS:
        return _FUNCTIONS[name, len(arguments)](*arguments)
    known = dict.fromkeys([*(function for function, _ in _FUNCTIONS), "piecewise"])
    if name in known:
        raise ValueError(f"{name} cannot take {len(arguments)} argument(s).")
    raise ValueError(f"There is no function {name!r}. {suggest(name, known)}")
