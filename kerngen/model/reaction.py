"""Chemical reactions, as users write them."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.brief import brief
from kerngen.model.expressions import as_expression

Side = Mapping[str, sp.Expr]  # How many of each species.

_ARROW = re.compile(r"--?>|=>|→")
_TERM = re.compile(r"(\d+\.?\d*|\.\d+)?\s*\*?\s*([^\W\d][\w.]*(?:\[\d+(?:, ?\d+)?\])?)")
_NOTHING = ("", "0", "∅")


@dataclass(frozen=True, eq=False)
class Reaction:
    """One reaction, such as ``"A + 2 B -> C"``. Give either `k` or `rate`. Each may be text.

    Args:
        equation: Either side may be empty. A name that is a parameter is held constant; any other is a state.
        k: Mass action: the rate k A B^2, and in a jump process k A B (B - 1).
        rate: The rate, used as it is.
        name: For messages.

    Attributes:
        reactants: ``{species: how many}`` that it uses up.
        products: ``{species: how many}`` that it makes.
        reversible: Whether `rate` is the net rate of both directions. Only files have such reactions.
        fast: Whether it is always at equilibrium. Only files have such reactions.
    """

    equation: str
    _: KW_ONLY
    k: Any = None
    rate: Any = None
    name: str | None = None
    reactants: Side = field(init=False)
    products: Side = field(init=False)
    reversible: bool = field(default=False, init=False)
    fast: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.equation, str):
            raise ModelError(f"A reaction is text, such as 'A + 2 B -> C', not {self.equation!r:.60}.")
        if not isinstance(self.name, str | None):
            raise ModelError(f"The name of the reaction {self.equation!r:.60} must be text.")
        if any(arrow in self.equation for arrow in "<⇌↔←"):
            raise ModelError(
                f"The reaction {self.title} must go one way. Write a Reaction for each direction."
            )
        if len(sides := _ARROW.split(self.equation)) != 2:
            raise ModelError(f"The reaction {self.title} needs one arrow, as in 'A + 2 B -> C'.")
        if (self.k is None) == (self.rate is None):
            raise ModelError(
                f"The reaction {self.title} needs either k= (mass action) or rate=, and not both."
            )
        reactants, products = map(self._side, sides)
        if not (reactants or products):
            raise ModelError(f"The reaction {self.title} has no species.")
        key, law = ("rate", self.rate) if self.k is None else ("k", self.k)
        law = law if isinstance(law, str) else as_expression(law, f"{key} of the reaction {self.title}")
        vars(self).update({"reactants": reactants, "products": products, key: law})

    def _side(self, text: str) -> dict[str, sp.Expr]:
        side: dict[str, sp.Expr] = {}
        for term in () if text.strip() in _NOTHING else map(str.strip, text.split("+")):
            found = _TERM.fullmatch(term)
            if found is None or not (count := sp.Rational(found[1] or 1)):
                raise ModelError(
                    f"The reaction {self.title} has the term {term!r:.60}. Write a name, or a count and a name."
                )
            name = re.sub(", ?", ", ", found[2])
            side[name] = side.get(name, 0) + count
        return side

    @property
    def title(self) -> str:
        """What messages call this reaction."""
        return f"{self.name or self.equation!r:.80}"

    def __repr__(self) -> str:
        law = f"rate={brief(self.rate)}" if self.k is None else f"k={brief(self.k)}"
        equation = textwrap.shorten(self.equation, 200, placeholder=" ...")
        return f"Reaction({equation!r}, {law}{f', name={self.name!r}' * (self.name is not None)})"


def made(fields: Mapping[str, Any]) -> Reaction:
    """One whose fields are checked already."""
    reaction = object.__new__(Reaction)
    vars(reaction).update(fields)
    return reaction


def listed_reactions(reactions: Any) -> list[Reaction]:
    listed = [reactions] if isinstance(reactions, Reaction) else reactions or []
    if not isinstance(listed, list | tuple) or not all(isinstance(each, Reaction) for each in listed):
        raise ModelError("reactions must be a list of kg.Reaction.")
    return list(listed)
