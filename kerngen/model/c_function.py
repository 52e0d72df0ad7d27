"""Checks a function that a user defines in C."""

import hashlib
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from kerngen.errors import ModelError
from kerngen.model.calls import Body, Definition, function_of
from kerngen.model.expressions import as_expression, is_condition, name_of
from kerngen.model.parse import parse
from kerngen.model.survey import Survey

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = frozenset(
    """auto break case char const continue default do double else enum extern float for goto if inline int long
    real register restrict return short signed sizeof static struct switch typedef union unsigned void volatile
    while""".split()
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def c_function(name: str, arguments: Any, body: str, derivatives: Any = None) -> Any:
    """A SymPy function that is defined by C statements. They run unchecked: use only code that you trust.

    Args:
        name: A C identifier, for messages and for text formulas.
        arguments: SymPy symbols. The body has a ``real`` of each one's name.
        body: Statements that return a ``real``, the kernel's float or double. They must end for any arguments.
        derivatives: An expression or text for each argument, or None where there is none. In an expression,
            ``sympy.Function(name)`` is the function itself. What needs a missing derivative is refused.
    """
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        raise ModelError(f"A c_function's name must be a C identifier, not {name!r:.60}.")
    title = f"The c_function {name!r}"
    names, statements = _argument_names(arguments, title), _statements(body, title)
    code = Body(name, names, statements, _digest(name, names, statements))
    given = [None] * len(names) if derivatives is None else _listed(derivatives)
    if len(given) != len(names):
        raise ModelError(f"{title} has {len(names)} argument(s), but {len(given)} derivative(s).")
    slopes = tuple(
        None if value is None else _derivative(value, code, f"The derivative of {name!r} by {by!r}")
        for by, value in zip(names, given, strict=True)
    )
    return function_of(Definition(code, slopes, _digest(code.digest, *map(sp.srepr, slopes))))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _listed(given: Any) -> Sequence[Any]:
    return list(given) if isinstance(given, list | tuple | sp.Tuple | sp.MatrixBase) else [given]


def _argument_names(given: Any, title: str) -> tuple[str, ...]:
    arguments = _listed(given)
    if not arguments or not all(isinstance(argument, sp.Symbol | str) for argument in arguments):
        raise ModelError(f"{title} needs a list of one or more symbols as arguments, not {given!r:.60}.")
    names = tuple(map(name_of, arguments))
    for name in names:
        if not _IDENTIFIER.fullmatch(name) or name in _KEYWORDS:
            raise ModelError(f"{title} has the argument {name!r:.60}, which cannot name a variable in C.")
        if names.count(name) > 1:
            raise ModelError(f"{title} has two arguments named {name!r}.")
    return names


def _statements(body: Any, title: str) -> str:
    """Line for line, so that a compiler's numbers are the user's. A fault must stay within the function."""
    if not isinstance(body, str):
        raise ModelError(f"{title} needs C statements as its body, not a {type(body).__name__}.")
    text = textwrap.dedent("\n".join(body.splitlines()))
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n") or " ", text)
    text = "\n".join(line.rstrip() for line in text.rstrip().splitlines())
    if stray := re.search(r'[^\t\n -~]|"|/\*|\\\Z', text):
        raise ModelError(f"{title} has a stray {stray[0]!r} in its body.")
    if directive := re.search(r"^\s*#\s*(?!define|undef|if|el|endif|pragma)\w*", text, re.MULTILINE):
        raise ModelError(
            f"{title} has {directive[0].strip()} in its body. It has C's math functions already."
        )
    depth = 0
    for brace in re.findall("[{}]", text):
        if (depth := depth + (1 if brace == "{" else -1)) < 0:
            break
    if depth:
        raise ModelError(f"{title} has braces that do not match in its body.")
    if not re.search(r"\breturn\b", text):
        raise ModelError(f"{title} returns nothing. Its body needs a statement such as 'return 2 * x;'.")
    # Constant tables cannot be static in OpenCL or Metal.
    text = re.sub(r"\b(?:static[ \t]+const|const[ \t]+static)\b", "const", text)
    if re.search(r"\bstatic\b", text):
        raise ModelError(f"{title} has a static variable, which all trajectories would share.")
    return text


def _derivative(value: Any, body: Body, where: str) -> sp.Expr:
    itself = sp.Function(body.name)
    if isinstance(value, str):
        value = parse(
            value,
            lambda name: sp.pi if name == "pi" and name not in body.arguments else sp.Symbol(name),
            functions=lambda: [itself],
        )
    expression = as_expression(value, where)
    if is_condition(expression):
        raise ModelError(f"{where} is a condition, not a number.")
    expression = expression.xreplace({symbol: sp.Symbol(symbol.name) for symbol in expression.free_symbols})
    own = [call for call in expression.atoms(AppliedUndef) if call.name == body.name]
    for call in own:
        if len(call.args) != len(body.arguments):
            raise ModelError(f"{where} uses {call!s:.60}, but it takes {len(body.arguments)} argument(s).")
    for part in (expression, *(argument for call in own for argument in call.args)):
        for leaf in Survey().leaves(part, where):
            if leaf not in own and not (leaf.is_Symbol and name_of(leaf) in body.arguments):
                raise ModelError(
                    f"{where} uses {leaf!s:.60}, which is not among its arguments: {', '.join(body.arguments)}."
                )
    return (
        expression.replace(lambda node: node in own, lambda call: itself(*call.args)) if own else expression
    )
