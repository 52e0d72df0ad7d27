"""The small languages of the commands' flags: numbers, sweeps and lists of names."""

import cmath
import contextlib
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.cli.spacing import log_spaced
from kerngen.errors import InputError, suggest
from kerngen.inputs.times import check_saves
from kerngen.model import summary

# The comma in u[0, 1] belongs to the name.
_COMMA = re.compile(r",(?![^\[]*\])")
_SUMMARY = re.compile(r"(\w+)\s*=\s*(\w+)\((.+?)(?:,\s*after\s*=(.+))?\)", re.DOTALL)


def number(text: str, flag: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"{flag}: {text[:60]!r} is not a number.")
    return value


def _value(text: str, flag: str) -> Any:
    """A parameter or an initial value may be complex, as in 1+2j. A datum may be missing."""
    if flag.startswith("--data") and text.strip().lower() == "nan":
        return math.nan
    if flag.startswith(("--param", "--initial")) and "j" in text.lower():
        with contextlib.suppress(ValueError):
            if not cmath.isnan(value := complex(text)):
                return value
    return number(text, flag)


def numbers(text: str, flag: str) -> float | NDArray[np.float64]:
    """A number, ``a,b,c``, ``start:stop:count`` or ``start:stop:count:log``; or a matrix, ``a,b;c,d``."""
    if ";" in text:
        rows = [np.atleast_1d(numbers(row, flag)) for row in text.removesuffix(";").split(";")]
        if len({len(row) for row in rows}) > 1:
            raise InputError(f"{flag}: the rows between the semicolons differ in length.")
        return np.array(rows)
    if ":" in text:
        return _sweep(text, flag)
    if "," in text:
        return np.array([_value(part, flag) for part in text.removesuffix(",").split(",")])
    value: float = _value(text, flag)
    return value


def _sweep(text: str, flag: str) -> NDArray[np.float64]:
    fields = text.split(":")
    logarithmic = fields[-1].strip().lower() == "log"
    malformed = InputError(
        f"{flag}: {text!r} is not start:stop:count or start:stop:count:log, with a whole count of 1 or more."
    )
    if len(fields) != 3 + logarithmic:
        raise malformed
    start, stop, count = (number(field, flag) for field in fields[:3])
    if not math.isfinite(stop - start) or not count.is_integer() or count < 1:
        raise malformed
    if logarithmic and not (min(start, stop) > 0 or max(start, stop) < 0):
        raise InputError(
            f"{flag}: {text!r} is logarithmic, so it cannot reach or cross 0. Give ends of the same sign."
        )
    try:
        return log_spaced(start, stop, int(count)) if logarithmic else np.linspace(start, stop, int(count))
    except (MemoryError, ValueError, IndexError):
        raise InputError(f"{flag}: {count:g} values do not fit in memory.") from None


def assignments(texts: Sequence[str], flag: str) -> dict[str, float | NDArray[np.float64]]:
    """``name=numbers``, for each use of a flag."""
    found: dict[str, float | NDArray[np.float64]] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            hint = " A table goes in --params." if os.path.isfile(text) else ""
            raise InputError(
                f"{flag} {text}: expected NAME=NUMBER, NAME=A,B,C or NAME=START:STOP:COUNT[:log].{hint}"
            )
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice. For several values write {name}=A,B,C.")
        found[name] = numbers(value, f"{flag} {name}")
    return found


def data(texts: Sequence[str]) -> dict[str, Any]:
    """``name=numbers``, or a name alone, which has None."""
    found: dict[str, Any] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name:
            raise InputError(f"--data {text}: expected NAME=A,B,C.")
        if name in found:
            raise InputError(f"--data gives {name!r} twice.")
        found[name] = numbers(value, f"--data {name}") if equals else None
    return found


def names(texts: Sequence[str]) -> list[str]:
    return [name.strip() for text in texts for name in _COMMA.split(text) if name.strip()]


def formulas(texts: Sequence[str], flag: str) -> dict[str, str]:
    """``state=formula``, for each use of a flag."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, formula = (part.strip() for part in text.partition("="))
        if not (name and formula):
            raise InputError(f"{flag} {text}: expected STATE=FORMULA.")
        if name in found:
            raise InputError(f"{flag} gives {name!r} twice.")
        found[name] = formula
    return found


def summaries(texts: Sequence[str]) -> dict[str, summary.Summary]:
    """``name=kind(formula)`` or ``name=kind(formula, after=time)``, for each use of the flag."""
    found: dict[str, summary.Summary] = {}
    for text in texts:
        if not (match := _SUMMARY.fullmatch(text.strip())):
            raise InputError(f"--summary {text}: expected the form 'peak=max(x)' or 'm=mean(x, after=10)'.")
        name, kind, formula, after = match.groups()
        if kind not in summary.__all__:
            raise InputError(f"--summary {text}: unknown kind {kind!r}. {suggest(kind, summary.__all__)}")
        if name in found:
            raise InputError(f"--summary gives {name!r} twice.")
        found[name] = summary.Summary(kind, formula.strip(), after)
    return found


def save_times(text: str) -> int | NDArray[np.float64]:
    """A count of even points, or the times themselves."""
    if re.fullmatch(r"\s*[-+]?[0-9]{1,1000}\s*", text):
        return int(text)
    if len(fields := text.split(":")) > 2 and not fields[2].isalpha():
        check_saves(number(fields[2], "--saveat"))
    times = numbers(text, "--saveat")
    if isinstance(times, float):
        raise InputError(
            f"--saveat {text} is ambiguous. Give a whole number of even points, START:STOP:COUNT, or a list "
            f"of times (a list of one ends in a comma: --saveat {text},)."
        )
    return times


def tolerances(texts: Sequence[str]) -> Any:
    """One number, or ``state=number`` for some states."""
    parts = names(texts)
    if len(parts) == 1 and "=" not in parts[0]:
        return number(parts[0], "--atol")
    if not all("=" in part for part in parts):
        raise InputError("--atol takes one number, or STATE=NUMBER,STATE=NUMBER,...")
    return assignments(parts, "--atol")


def device_choice(text: str) -> str | int | list[int]:
    if text == "all":
        return text
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
        raise InputError(f"--device takes an index, a list such as 0,1, or 'all', not {text!r}.")
    indices = [int(part) for part in text.split(",")]
    return indices if len(indices) > 1 else indices[0]


_READERS: dict[str, Callable[[Any], Any]] = {
    "saveat": save_times,
    "save": names,
    "sensitivities": names,
    "summaries": summaries,
    "loss": list,
    "data": data,
    "atol": tolerances,
    "device": device_choice,
    "params": lambda texts: assignments(texts, "--param"),
    "initial": lambda texts: assignments(texts, "--initial"),
}


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as `solve` and `generate` take them."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    return {name: _READERS[name](value) if name in _READERS else value for name, value in given.items()}
