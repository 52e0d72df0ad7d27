"""The errors and the warning that kerngen raises, and help in wording them."""

import difflib
import sys
import warnings
from collections.abc import Iterable


class KerngenError(Exception):
    """The base of every error that kerngen raises on purpose."""


class ModelError(KerngenError, ValueError):
    """The model is incomplete, contradictory, or beyond a stated limit."""


class InputError(KerngenError, ValueError):
    """An option, a value or a file does not fit the model."""


class MissingName(InputError, KeyError):
    """A KeyError too, so that `in` and `get` work."""

    __str__ = InputError.__str__


class TargetError(KerngenError):
    """A device, driver or compiler is missing or failed."""


class SolveError(KerngenError):
    """Trajectories failed under ``on_failure="raise"``, or a run could not be finished."""


class KerngenWarning(RuntimeWarning):
    """A result came back, but deserves a second look."""


def warn(message: str) -> None:
    """Issue a warning that points at the caller's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "kerngen":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, KerngenWarning, stacklevel=level)


def reason(error: BaseException) -> str:
    """The system's or a library's own words, to go inside a sentence."""
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__)[:200].rstrip(".")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest of `known`, or listing them if none is near."""
    names = list(known)
    by_lower_case = {other.lower(): other for other in names}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:16])}{', ...' if len(names) > 16 else '.'}"
