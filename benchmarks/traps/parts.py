"""What an ingredient adds to a model, and the dice that it is drawn with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]


class Answer(NamedTuple):
    """A state's value at the end of the span, and the size of that state along the way."""

    value: float
    scale: float


class Source(NamedTuple):
    """A term to add to some state's slope. `rate` is its exact value in time, and is smooth between `knots`."""

    formula: str
    rate: Curve
    knots: np.ndarray


@dataclass(frozen=True)
class Part:
    """One draw of an ingredient. Formulas are text in the part's own names, and the same for every draw.

    Attributes:
        states: For each, its slope and its initial value.
        answers: For the states that are judged. Those that only drive others are left out.
        events: The arguments of each `kg.Event`.
    """

    params: dict[str, float]
    states: dict[str, tuple[str, str]] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    source: Source | None = None
    events: tuple[dict, ...] = ()


@dataclass(frozen=True)
class Dice:
    """Random numbers for a model on the span (0, `end`), whose states are of about the size `scale`."""

    generator: np.random.Generator
    end: float
    scale: float

    def uniform(self, low: float, high: float) -> float:
        return float(self.generator.uniform(low, high))

    def spread(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def whole(self, low: int, high: int) -> int:
        return int(self.generator.integers(low, high, endpoint=True))

    def position(self) -> float:
        return self.end * self.uniform(0.1, 0.9)

    def width(self) -> float:
        return self.end * self.spread(1e-4, 1e-2)

    def size(self) -> float:
        """Enough that losing it shows."""
        return self.scale * self.spread(0.2, 2)


Spelling = Callable[[Dice], Part]
