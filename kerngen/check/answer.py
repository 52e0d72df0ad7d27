"""A computed result beside its known answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Answer:
    """How far `what` is from its known value, and how far it may be. `worst` shows the worst entry."""

    what: str
    error: float
    limit: float
    worst: str

    @property
    def ok(self) -> bool:
        return self.error <= self.limit

    @property
    def severity(self) -> tuple[bool, float]:
        return not self.ok, self.error / self.limit if self.limit else self.error


def compare(what: str, found: Any, expected: Any, limit: float = 0, floor: float = 1) -> Answer:
    """The largest error relative to max(`floor`, |expected|). NaN must be where it is expected, and only there."""
    found = np.asarray(found, float)
    expected = np.broadcast_to(np.asarray(expected, float), found.shape)
    with np.errstate(all="ignore"):
        errors = np.abs(found - expected) / np.maximum(floor, np.abs(expected))
    equal = (found == expected) | (np.isnan(found) & np.isnan(expected))
    errors = np.where(equal, 0, np.where(np.isnan(errors), np.inf, errors))
    at = np.unravel_index(errors.argmax(), errors.shape)
    worst = (
        f"{what}{[int(k) for k in at] or ''} is {float(found[at])!r}, not {float(expected[at])!r}; "
        f"{np.count_nonzero(errors > limit):,} of {errors.size:,} are off"
    )
    return Answer(what, float(errors[at]), limit, worst)
