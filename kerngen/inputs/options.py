"""Checks the options of solve that are single numbers."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest, warn
from kerngen.kernel.families.catalogue import method_named
from kerngen.kernel.spec import DEFAULT_TOLERANCES, Spec
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model

OPTIONS = frozenset(
    """
    params initial samples method dt rtol atol max_dt first_dt max_steps saveat save summaries sensitivities
    seed dtype target device threads on_failure progress chunk executor out reduce
    """.split()
)
_OTHER_SOLVERS_NAMES = {
    "y0": "initial",
    "u0": "initial",
    "args": "params",
    "t_eval": "saveat",
    "max_step": "max_dt",
    "first_step": "first_dt",
    "reltol": "rtol",
    "abstol": "atol",
}
MOST_STEPS = 2**31 - 2**20  # Counters are 32-bit.
# Each dtype's epsilon, and its least and greatest normal number.
LIMITS = {
    name: (float(f.eps), float(f.tiny), float(f.max)) for name in DEFAULT_TOLERANCES for f in [np.finfo(name)]
}


@dataclass(frozen=True)
class Controls:
    """The numbers that steer the steps."""

    rtol: float
    atol: tuple[float, ...]
    dt: float  # The fixed step, or the first adaptive one; 0 has that chosen.
    max_dt: float
    max_steps: int
    switch_if_stiff: bool

    def for_implicit(self, dtype: str) -> "Controls":
        return replace(self, rtol=max(self.rtol, least_rtol(dtype, implicit=True)))


def least_rtol(dtype: str, implicit: bool) -> float:
    """Below this the error estimate is rounding noise that no step is short enough to meet.

    Rounding in linear solves does not shrink with the step, so implicit methods have a higher floor.
    """
    return LIMITS[dtype][0] * (4 if implicit else 1 / 16)


def check_names(options: Mapping[str, Any]) -> None:
    for name in options.keys() - OPTIONS:
        meant = _OTHER_SOLVERS_NAMES.get(name, name)
        raise InputError(f"Unknown option {name!r}. {suggest(meant, sorted(OPTIONS))}")
    if options.get("on_failure") not in (None, "warn", "raise", "ignore"):
        raise InputError(f"on_failure must be 'warn', 'raise' or 'ignore', not {options['on_failure']!r}.")
    if options.get("reduce") is not None and options["reduce"] != "moments":
        raise InputError(f"reduce must be 'moments', not {options['reduce']!r}.")


def count(options: Mapping[str, Any], name: str) -> int | None:
    """A whole number from 1 up, or None. 1e6 counts as whole."""
    value = options.get(name)
    if value is None:
        return None
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        number = 0
    if number < 1 or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return number


def _size(value: Any, name: str, default: float, dtype: str, zero: bool = False) -> float:
    if value is None:
        return default
    try:
        number = math.nan if isinstance(value, str | bool) or np.ndim(value) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    _, least, greatest = LIMITS[dtype]
    if not (0 <= number <= greatest if zero else least <= number <= greatest) and number != default:
        rule = "0 or more" if zero else "positive, also on a backward span"
        raise InputError(f"{name} must be one finite {dtype} number, {rule}; got {value!r}.")
    return number


def read_controls(model: Model, spec: Spec, options: Mapping[str, Any]) -> Controls:
    dtype = spec.dtype
    (rtol, atol), (epsilon, least, _) = DEFAULT_TOLERANCES[dtype], LIMITS[dtype]
    rtol = _size(options.get("rtol"), "rtol", rtol, dtype, zero=True)
    if rtol < 4 * epsilon and not spec.fixed:
        remedy = "Use dtype='float64' for that accuracy." if dtype == "float32" else "Ask for 1e-14 or more."
        warn(
            f"rtol={rtol:g} is below what {dtype} can deliver, so rounding will limit the accuracy. {remedy}"
        )
    rtol = max(rtol, least_rtol(dtype, method_named(spec.method).implicit))
    states = inventory(model).states
    given = options.get("atol")
    each = {name: atol * inventory(model).scales.get(name, 1) for name in states}
    if given is None:
        atols = list(each.values()) or [atol]
    elif isinstance(given, Mapping):
        arrays = inventory(model).state_arrays
        for key, value in given.items():
            name = name_of(key)
            if name not in states and name not in arrays:
                raise InputError(f"atol names {name!r}, which is not a state. {suggest(name, states)}")
            size = _size(value, f"atol of {name!r}", atol, dtype, zero=True)
            each |= dict.fromkeys(arrays[name].flat if name in arrays else [name], size)
        atols = list(each.values()) or [atol]
    else:
        atols = [_size(given, "atol", atol, dtype, zero=True)] * max(len(states), 1)
    dt = _size(options.get("dt"), "dt", math.nan, dtype)
    max_dt = _size(options.get("max_dt"), "max_dt", math.inf, dtype)
    if dt > max_dt:
        raise InputError(f"dt={dt:g} fixes the steps, and contradicts max_dt={max_dt:g}. Leave one out.")
    return Controls(
        rtol,
        tuple(min(max(size, least), 1e-8 / least) for size in atols),
        dt if spec.fixed else _size(options.get("first_dt"), "first_dt", 0, dtype),
        max_dt,
        min(count(options, "max_steps") or 1_000_000, MOST_STEPS),
        switch_if_stiff=options.get("method") is None and spec.method == "tsit5" and not spec.fixed,
    )
