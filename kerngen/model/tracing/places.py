"""Which code is the user's, and messages that point into it."""

import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

from kerngen.errors import ModelError

_LIBRARIES = sys.stdlib_module_names - {"__main__"} | frozenset(
    "kerngen numpy scipy sympy mpmath numba pandas xarray matplotlib jax jaxlib torch tqdm".split()
)
Place = tuple[str, int]  # A file and a line.


def package_of(value: Any) -> str:
    module = getattr(value, "__module__", None)
    return (module if isinstance(module, str) else type(value).__module__).partition(".")[0]


def is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _first_of_users(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    places = (
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if not is_library(frame.f_globals.get("__name__"))
    )
    return next(places, None)


def here() -> Place | None:
    """The user's line that is running."""
    return _first_of_users(traceback.walk_stack(sys._getframe()))


def origin(error: BaseException) -> Place | None:
    """The user's line that led to `error`."""
    return _first_of_users(reversed(list(traceback.walk_tb(error.__traceback__))))


def refusal(place: Place | None, message: str) -> ModelError:
    if place is None:
        return ModelError(message)
    text = linecache.getline(*place).strip()
    return ModelError(f"{place[0]}, line {place[1]}: {message}" + (f"\n    {text:.200}" if text else ""))
