"""Formulas given as text, read with an explicit symbol table and without `eval`.

The syntax is Python's. Its own parser would change names (to NFKC), and recurses once for each term of a sum.
"""

import ast
import difflib
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean, BooleanFunction

from kerngen.errors import ModelError
from kerngen.model.arithmetic import MAX_DIGITS, OUT_OF_RANGE, Arithmetic
from kerngen.model.expressions import is_condition, name_of
from kerngen.model.functions import FUNCTION_NAMES, REMEDIES

MAX_CHARACTERS = 1_000_000
MAX_BRACKETS = 200

_DIGITS = r"[0-9](?:_?[0-9])*"
_TOKEN = re.compile(
    rf"""\s+ | \\\r?\n | \#.*
    | (?P<number> 0[xXoObB]\w+ | (?:{_DIGITS}\.?(?:{_DIGITS})? | \.{_DIGITS}) (?:[eE][-+]?{_DIGITS})? (?:[jJ](?!\w))? )
    | (?P<name> (?:\w | [^\x00-\x7f\s])+ )
    | (?P<sign> \*\* | // | [<>=!]= | . )""",
    re.VERBOSE,
)
# As SBML's names: [S], or reaction.k. The bracket of an index follows a name.
_COMPOUND_TOKEN = re.compile(
    rf"(?P<compound> (?<![\w\]]) \[ [^\W\d]\w* \] | [^\W\d]\w* (?:\.\w+)+ ) | {_TOKEN.pattern}", re.VERBOSE
)
# As they are pasted from a paper.
_TYPESET = str.maketrans("\u2212\u00d7", "-*")
_COMPARISONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
# The binary operators but **, from the loosest.
_LEVELS = (set(_COMPARISONS), {"|"}, {"&"}, {"+", "-"}, {"*", "/", "%"})
_LEVEL_OF = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_OPERATORS = {*_LEVEL_OF, "**", "~"}
_CLOSING = {"(": ")", "[": "]"}
_JOIN = "join conditions as in (x < 0) & (v < 0), or with |, and negate one with ~"
_LIMITS = "write a Sum or a Product as in Sum(u[j], (j, 0, 9))"
_FOREIGN = {
    "^": "write powers with **",
    "//": "write floor(a/b) for a//b",
    "=": "a formula has no '='; to compare, write ==",
    **dict.fromkeys(("and", "or", "not"), _JOIN),
    **dict.fromkeys(("if", "else"), "write a choice as Piecewise((a, x < 0), (b, True))"),
}
_FUNCTIONS: dict[str, Any] = {name: function for function, name in FUNCTION_NAMES.items()}
_FUNCTIONS |= {"sqrt": sp.sqrt, "abs": sp.Abs, "min": sp.Min, "max": sp.Max, "Eq": sp.Eq, "Ne": sp.Ne}
_FUNCTIONS |= {"Sum": sp.Sum, "Product": sp.Product}

# An operator as text, an expression, or a tuple of expressions.
_Item = Any
# Gives the model's own functions, which come before SymPy's.
Functions = Callable[[], Collection[Any]]


class _UnreadableError(Exception):
    """Says what is wrong with a formula."""


@dataclass
class _Group:
    """What has been read since a bracket opened: a row of items between each two commas."""

    bracket: str
    name: str  # Of the function or the array.
    rows: list[list[_Item]] = field(default_factory=lambda: [[]])


def parse(
    text: str,
    lookup: Callable[[str], Any],
    compound: bool = False,
    functions: Functions = tuple,
    indices: Callable[[], Collection[sp.Idx]] = tuple,
    imaginary: bool = False,
) -> sp.Basic:
    """The expression in `text`; `lookup` gives the symbol for each name, which may be `compound`.

    `indices` gives those from which a Sum without limits takes them. With `imaginary`, numbers may be complex.
    """
    try:
        return _Parser(lookup, functions, indices, imaginary).read(
            _tokens(text, _COMPOUND_TOKEN if compound else _TOKEN)
        )
    except ModelError:
        raise
    except _UnreadableError as error:
        cause = str(error)
    except OverflowError:
        cause = f"it has or computes a number {OUT_OF_RANGE}"
    except RecursionError:
        cause = "it is nested too deeply"
    except Exception as error:  # SymPy has many kinds of error for operands that do not suit a function.
        cause = (
            " ".join(str(error).split())[:200].rstrip(".") or f"SymPy gave up on it ({type(error).__name__})"
        )
    raise ModelError(f"Cannot read the formula {text[:80]!r}{'...' * (len(text) > 80)}: {cause}.")


def has_imaginary_number(text: str) -> bool:
    tokens = _TOKEN.finditer(text, 0, MAX_CHARACTERS) if "j" in text.lower() else ()
    return any(token.lastgroup == "number" and token[0][-1] in "jJ" for token in tokens)


def _tokens(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Each one's kind and text."""
    if len(text) > MAX_CHARACTERS:
        raise _UnreadableError(f"it has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
    for match in pattern.finditer(text.translate(_TYPESET)):
        if match.lastgroup:
            yield match.lastgroup, match[0]


def _number(text: str) -> sp.Basic:
    if len(text) > MAX_DIGITS:
        raise _UnreadableError(f"a number has more than the limit of {MAX_DIGITS:,} digits")
    if text[:2].lower() in ("0x", "0o", "0b"):
        return sp.Integer(ast.literal_eval(text))
    if not re.search("[.eE]", text):
        return sp.Integer(int(text))
    if sys.float_info.min <= float(text) <= sys.float_info.max:
        return sp.Float(float(text))
    # As a double it would silently be 0 or infinite.
    if len(text.lower().partition("e")[2]) > 9 or abs(Decimal(text).adjusted()) > MAX_DIGITS:
        raise OverflowError
    return sp.Float(str(Decimal(text)), 15)


def _check_letters(name: str) -> None:
    for letter in name:
        if not (letter.isalnum() or f"a{letter}".isidentifier()):
            raise _misplaced(letter)


def _misplaced(sign: str) -> _UnreadableError:
    called = "" if sign.isascii() else f" ({unicodedata.name(sign, 'unnamed').lower()})"
    return _UnreadableError(_FOREIGN.get(sign, f"{sign!r}{called} is not arithmetic"))


class _Parser:
    """Brackets are kept on a stack, and each row is split by its operators, so neither recurses."""

    def __init__(
        self,
        lookup: Callable[[str], Any],
        functions: Functions,
        indices: Callable[[], Collection[sp.Idx]],
        imaginary: bool,
    ) -> None:
        self._indices, self._imaginary = indices, imaginary
        self._lookup, self._functions, self._arithmetic = lookup, functions, Arithmetic(imaginary)

    def _own_function(self, name: str) -> Any:
        found = [function for function in self._functions() if function.name == name]
        if len(found) > 1:
            raise _UnreadableError(f"the model has {len(found)} different functions named {name!r}")
        return found[0] if found else None

    def read(self, tokens: Iterator[tuple[str, str]]) -> sp.Basic:
        groups, name, before = [_Group("", "")], "", ""
        for (kind, token), (_, after) in itertools.pairwise(itertools.chain(tokens, [("", "")])):
            row = groups[-1].rows[-1]
            follows_operand = bool(row) and not isinstance(row[-1], str)
            if token in _FOREIGN:
                raise _misplaced(token)
            if kind == "name":
                _check_letters(token)
            if follows_operand and (kind != "sign" or token in "([~"):
                raise _UnreadableError(f"an operator such as * is missing between {before!r} and {token!r}")
            if kind in ("name", "compound") and after in _CLOSING:
                name = token
            elif kind != "sign":
                row.append(self._number(token) if kind == "number" else self._named(token))
            elif token == "(" or (token == "[" and name):
                if len(groups) > MAX_BRACKETS:
                    raise _UnreadableError(f"brackets are nested deeper than the limit of {MAX_BRACKETS}")
                if name and token == "(" and not self._own_function(name):
                    _check_function(name)
                groups.append(_Group(token, name))
                name = ""
            elif token == _CLOSING.get(groups[-1].bracket):
                closed = self._close(groups.pop())
                groups[-1].rows[-1].append(closed)
            elif token in (")", "]"):
                raise _UnreadableError(f"the {token!r} after {before!r} closes no such bracket")
            elif token == ",":
                groups[-1].rows.append([])
            elif token not in _OPERATORS:
                raise _misplaced(token)
            elif follows_operand or token in "+-~":
                row.append(token)
            else:
                raise _UnreadableError(f"{token!r} needs a value before it")
            before = token
        if len(groups) > 1:
            raise _UnreadableError(f"{groups[-1].name + groups[-1].bracket!r} is never closed")
        return _single(self._close(groups[0]))

    def _number(self, token: str) -> sp.Basic:
        if token[-1] not in "jJ":
            return _number(token)
        if not self._imaginary:
            raise _UnreadableError(
                f"{token} is not a real number. For a complex model, list its complex states in complex=; for "
                f"a product, an operator such as * is missing before {token[-1]!r}"
            )
        return _number(token[:-1]) * sp.I

    def _named(self, name: str) -> sp.Basic:
        if name in ("True", "False"):
            return sp.true if name == "True" else sp.false
        return self._lookup(name)

    def _close(self, group: _Group) -> _Item:
        rows = group.rows[:-1] if len(group.rows) > 1 and not group.rows[-1] else group.rows
        values = [self._reduce(row) for row in rows]
        if group.bracket == "[":
            base, indices = self._lookup(group.name), tuple(map(_numeric, values))
            if isinstance(base, sp.IndexedBase):
                return base[indices]
            return self._lookup(f"{group.name}[{', '.join(map(str, indices))}]")
        if group.name and (function := self._own_function(group.name)):
            return function(*map(_numeric, values))
        if group.name:
            return self._call(_FUNCTIONS[group.name], values)
        return tuple(map(_single, values)) if len(group.rows) > 1 else values[0]

    def _call(self, function: Any, values: Sequence[_Item]) -> sp.Basic:
        if function is sp.Piecewise:
            if not all(isinstance(v, tuple) and len(v) == 2 and _is_truth(v[1]) for v in values):
                raise _UnreadableError("Piecewise takes pairs (value, condition)")
            return self._arithmetic.piecewise(values)
        if function in (sp.Sum, sp.Product):
            if len(values) < 2:
                raise _UnreadableError(_LIMITS)
            return self._arithmetic.loop(function, _numeric(values[0]), list(map(self._limits, values[1:])))
        if function is sp.sqrt:
            if len(values) != 1:
                raise _UnreadableError("sqrt takes exactly 1 argument")
            function, values = sp.Pow, [*values, sp.S.Half]
        if issubclass(function, BooleanFunction) and not all(map(_is_truth, values)):
            raise _UnreadableError(_JOIN)
        takes_conditions = issubclass(function, BooleanFunction | sp.Eq | sp.Ne)
        return self._arithmetic.apply(function, *map(_single if takes_conditions else _numeric, values))

    def _limits(self, value: _Item) -> sp.Tuple:
        if isinstance(value, sp.Symbol | sp.Idx):
            for index in [value] if isinstance(value, sp.Idx) else self._indices():
                if index.name == name_of(value) and index.lower is not None:
                    return sp.Tuple(value, index.lower, index.upper)
            raise _UnreadableError(f"the index {name_of(value)!r} has no range here; {_LIMITS}")
        if not (isinstance(value, tuple) and len(value) == 3 and isinstance(value[0], sp.Symbol | sp.Idx)):
            raise _UnreadableError(_LIMITS)
        return sp.Tuple(*map(_numeric, value))

    def _reduce(self, row: list[_Item]) -> _Item:
        """The value of operands and operators with no brackets between them."""
        if not row or isinstance(row[-1], str):
            raise _UnreadableError(f"{row[-1]!r} needs a value after it" if row else "a value is missing")
        binary = [
            (k, _LEVEL_OF[sign])
            for k, (left, sign) in enumerate(itertools.pairwise(row), start=1)
            if isinstance(sign, str) and sign in _LEVEL_OF and not isinstance(left, str)
        ]
        if not binary:
            return self._power(row)
        loosest = min(level for _, level in binary)
        cuts = [k for k, level in binary if level == loosest]
        values = [self._reduce(row[a + 1 : b]) for a, b in itertools.pairwise([-1, *cuts, len(row)])]
        return self._join([row[k] for k in cuts], values)

    def _join(self, signs: list[str], values: list[_Item]) -> sp.Basic:
        """Operands between operators of one level."""
        arithmetic = self._arithmetic
        if signs[0] in _COMPARISONS:
            if len(signs) > 1 and any(map(is_condition, values)):
                raise _UnreadableError(_JOIN)
            pairs = zip(signs, itertools.pairwise(values), strict=True)
            links = [self._call(_COMPARISONS[sign], pair) for sign, pair in pairs]
            return links[0] if len(links) == 1 else self._call(sp.And, links)
        if signs[0] in "&|":
            return self._call(sp.And if signs[0] == "&" else sp.Or, values)
        signed = list(zip(["", *signs], map(_numeric, values), strict=True))
        if signs[0] in "+-":
            return arithmetic.total([arithmetic.negative(v) if sign == "-" else v for sign, v in signed])
        factors: list[tuple[sp.Basic, bool]] = []
        for sign, value in signed:
            if sign == "%":
                factors = [(arithmetic.apply(sp.Mod, arithmetic.product(factors), value), False)]
            else:
                factors.append((value, sign == "/"))
        return arithmetic.product(factors)

    def _power(self, row: list[_Item]) -> _Item:
        """Signs and powers, which both bind from the right."""
        *rest, value = row
        while rest:
            match rest.pop():
                case "**":
                    value = self._call(sp.Pow, [rest.pop(), value])
                case "-":
                    value = self._arithmetic.negative(_numeric(value))
                case "~":
                    value = self._call(sp.Not, [value])
        return value


def _check_function(name: str) -> None:
    if name in REMEDIES:
        raise _UnreadableError(f"kerngen cannot compute {name}. {REMEDIES[name].rstrip('.')}")
    if name not in _FUNCTIONS:
        nearest = "".join(f" (did you mean {n!r}?)" for n in difflib.get_close_matches(name, _FUNCTIONS, 1))
        raise _UnreadableError(f"{name!r} is no known function{nearest}. For a product, write {name}*(...)")


def _is_truth(value: _Item) -> bool:
    return isinstance(value, Boolean) or value is sp.S.Zero or value is sp.S.One


def _single(value: _Item) -> sp.Basic:
    if isinstance(value, tuple):
        raise _UnreadableError("a comma only parts a function's arguments. The decimal mark is a point")
    return value


def _numeric(value: _Item) -> sp.Basic:
    if is_condition(_single(value)):
        raise _UnreadableError(
            "a condition is no number. Give it values as in Piecewise((1, x < 0), (0, True))"
        )
    if isinstance(value, sp.IndexedBase):
        raise _UnreadableError(f"it uses the array {value.name!r} without an index")
    return value
