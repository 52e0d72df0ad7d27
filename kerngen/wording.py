"""Short text for reprs."""

from collections.abc import Callable, Iterable
from typing import Any

MOST_ITEMS = 8


def listing(items: Iterable[Any], show: Callable[[Any], str] = str) -> str:
    """The first few, and how many more there are."""
    listed = list(items)
    more = len(listed) - MOST_ITEMS
    return ", ".join(map(show, listed[:MOST_ITEMS])) + f" and {more:,} more" * (more > 0)
