"""Expressions with their indices and constants taken out, so that those of one shape can be told.

The graph orders operands, and so places signs, by the names of their inputs. That differs from one element of a
range to the next, and is undone here.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Token = tuple[Any, ...]
# An index or a constant; within a loop's term, an array with one for each turn.
Hole = Any


class Form(NamedTuple):
    """`program` numbers the tokens in postfix order, and those of them that are leaves take `holes` in turn."""

    negative: bool
    program: tuple[int, ...]
    holes: tuple[Hole, ...]
    # The constants whose signs together negate it. If there are any, it is never `negative`.
    signs: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[bool, tuple[int, ...]]:
        return self.negative, self.program

    def negated(self, wanted: bool = True) -> "Form":
        if not (wanted and self.signs):
            return self._replace(negative=self.negative != wanted)
        holes = list(self.holes)
        for k in self.signs:
            holes[k] = -holes[k]
        return self._replace(holes=tuple(holes))

    def unsigned(self) -> tuple[bool, "Form"]:
        """Whether it had to be negated, to have no sign in front or in its first constant."""
        negative = bool(_first(self.holes[self.signs[0]]) < 0) if self.signs else self.negative
        return negative, self.negated(negative)

    def order(self) -> tuple[Any, ...]:
        """Among operands: by shape, then by what they read."""
        firsts = list(map(_first, self.holes))
        return self.program, [h for h in firsts if isinstance(h, int)], list(map(abs, firsts))


def _first(hole: Hole) -> int | float:
    return hole[0].item() if isinstance(hole, np.ndarray) else hole  # type: ignore[no-any-return]


class Forms:
    """Makes the forms of one routine, and numbers their tokens.

    ("read", text)                  what `text` reads, with an index in the place of {}
    ("text", text)                  likewise, with none
    ("number",)                     a constant
    ("op", name, detail, operands, exact)
    ("loop", name, program, modes)  that operation over a term, with a count and then each mode's holes
    """

    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self._numbers: dict[Token, int] = {}
        # Indices and constants that follow no rule, by their type.
        self.tables: dict[type, list[Any]] = {int: [], float: []}
        self._offsets: dict[tuple[Any, ...], int] = {}

    def _token(self, *token: Any) -> tuple[int]:
        if token not in self._numbers:
            self._numbers[token] = len(self.tokens)
            self.tokens.append(token)
        return (self._numbers[token],)

    def read(self, text: str, index: Hole) -> Form:
        return Form(False, self._token("read", text), (index,))

    def text(self, text: str) -> Form:
        return Form(False, self._token("text", text), ())

    def number(self, value: Hole) -> Form:
        return Form(False, self._token("number"), (value,), (0,))

    def signed(self, form: Form) -> tuple[int, ...]:
        """Its program, with its sign."""
        return form.program + self._token("op", "neg", None, 1, False) * form.negative

    def apply(self, op: str, detail: Any, operands: Sequence[Form], exact: bool = False) -> Form:
        if op == "neg":
            return operands[0].negated()
        if op in ("add", "sub"):
            return self._sum(operands[0], operands[1].negated(op == "sub"), exact)
        if op in ("mul", "div"):
            return self._product(op, sorted(operands, key=Form.order) if op == "mul" else operands)
        if op == "abs":
            operands = [operands[0].unsigned()[1]]
        program = sum(map(self.signed, operands), ()) + self._token("op", op, detail, len(operands), exact)
        return Form(False, program, sum((operand.holes for operand in operands), ()))

    def _sum(self, a: Form, b: Form, exact: bool) -> Form:
        a, b = sorted((a, b), key=lambda form: (bool(form.signs), form.order()))
        negative = a.negative
        a, b = a.negated(negative), b.negated(negative)
        program = a.program + b.program + self._token("op", "sub" if b.negative else "add", None, 2, exact)
        signs = (*a.signs, *(len(a.holes) + k for k in b.signs)) if a.signs else ()
        return Form(negative, program, a.holes + b.holes, signs)

    def _product(self, op: str, operands: Sequence[Form]) -> Form:
        (first, a), (second, b) = (operand.unsigned() for operand in operands)
        program = a.program + b.program + self._token("op", op, None, 2, False)
        signs = a.signs or tuple(len(a.holes) + k for k in b.signs)
        return Form(False, program, a.holes + b.holes, signs).negated(first != second)

    def stacked(self, forms: Sequence[Form]) -> Form:
        """Those of one shape as the term of a loop over them."""
        return forms[0]._replace(
            holes=tuple(map(np.array, zip(*(form.holes for form in forms), strict=True)))
        )

    def loop(self, op: str, detail: Any, term: Form, count: int) -> Form:
        negative, term = term.unsigned() if op == "add" else (False, term)
        modes, holes = self.modes(term.holes)
        token = self._token("loop", (op, detail), self.signed(term), modes)
        return Form(negative, token, (count, *holes))

    def modes(self, holes: Sequence[Hole]) -> tuple[tuple[str, ...], tuple[Hole, ...]]:
        """How each hole changes from turn to turn, and the numbers that say so."""
        found = list(map(self._mode, holes))
        return tuple(mode for mode, _ in found), tuple(number for _, numbers in found for number in numbers)

    def _mode(self, hole: Hole) -> tuple[str, tuple[Hole, ...]]:
        first = _first(hole)
        if np.all(hole == first):
            return "same", (first,)
        if isinstance(first, float):
            return "numbers", (self.stored(hole),)
        steps, least = np.diff(hole), int(hole.min())
        if np.all(steps == steps[0]):
            return "step", (first, int(steps[0]))
        modulus = int(hole.max()) - least + 1
        if np.all(steps % modulus == steps[0] % modulus):
            return "wrap", (first - least, int(steps[0] % modulus), modulus, least)
        return "places", (self.stored(hole),)

    def stored(self, column: Any) -> int:
        """Where these numbers start in the table of their type."""
        values = column.tolist()
        table, key = self.tables[type(values[0])], (type(values[0]), *values)
        if key not in self._offsets:
            self._offsets[key] = len(table)
            table += values
        return self._offsets[key]
