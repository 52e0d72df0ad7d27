"""A method's name and exact coefficients, as its JSON file has them."""

from fractions import Fraction
from typing import Any

_TEXT_FIELDS = ("name", "family", "citation", "precision", "calculus", "noise")


def _exact(value: Any) -> Any:
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return Fraction(value) if isinstance(value, str) else value


class Method:
    """One method. Its coefficients are attributes, named as in its file."""

    name: str
    family: str
    citation: str
    order: int
    implicit = stochastic = False

    def __init__(self, fields: dict[str, Any]) -> None:
        vars(self).update({key: v if key in _TEXT_FIELDS else _exact(v) for key, v in fields.items()})

    @property
    def error_order(self) -> int:
        """The power of h in the error estimate; 0 for a method that has none, and so takes fixed steps."""
        return 0
