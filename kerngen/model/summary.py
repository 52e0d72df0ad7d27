"""Numbers that the kernel gathers along each trajectory, for ``solve(summaries=...)``.

Each takes an expression, or the name of a state or observable, and `after`: the time from which it counts,
a number or an expression of parameters.
"""

from dataclasses import dataclass
from typing import Any

from kerngen.model.brief import brief
from kerngen.model.expressions import as_expression

__all__ = ["integral", "max", "mean", "min", "std", "time_of_max", "time_of_min"]


@dataclass(frozen=True)
class Summary:
    """One number for each trajectory. Made by the functions of ``kg.summary``.

    Attributes:
        kind: The name of the function that made it, such as "max".
        expression: What is summarised.
        after: The time from which it counts, or None for the start.
    """

    kind: str
    expression: Any
    after: Any = None

    def __post_init__(self) -> None:
        for field in ("expression", "after"):
            value = getattr(self, field)
            if not isinstance(value, str) and (value is not None or field == "expression"):
                object.__setattr__(self, field, as_expression(value, f"summary.{self.kind}: {field}"))

    def __repr__(self) -> str:
        after = "" if self.after is None else f", after={brief(self.after)}"
        return f"summary.{self.kind}({brief(self.expression)}{after})"


def max(expr: Any, after: Any = None) -> Summary:
    """The largest value, located between steps and on both sides of jumps."""
    return Summary("max", expr, after)


def min(expr: Any, after: Any = None) -> Summary:
    """The smallest value, located between steps and on both sides of jumps."""
    return Summary("min", expr, after)


def time_of_max(expr: Any, after: Any = None) -> Summary:
    """When the largest value is first reached."""
    return Summary("time_of_max", expr, after)


def time_of_min(expr: Any, after: Any = None) -> Summary:
    """When the smallest value is first reached."""
    return Summary("time_of_min", expr, after)


def mean(expr: Any, after: Any = None) -> Summary:
    """The mean, weighted by time."""
    return Summary("mean", expr, after)


def std(expr: Any, after: Any = None) -> Summary:
    """The standard deviation, weighted by time."""
    return Summary("std", expr, after)


def integral(expr: Any, after: Any = None) -> Summary:
    """The integral over time, whose sign follows the direction of the span."""
    return Summary("integral", expr, after)
