"""The tolerances and limits on the steps, with the defaults that suit the model and the method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kerngen.errors import InputError, suggest, warn
from kerngen.inputs.options import LIMITS, MOST_STEPS, Options
from kerngen.kernel.families.catalogue import fires_reactions, method_named
from kerngen.kernel.parts.tolerances import DEFAULT_ATOL, DEFAULT_RTOL
from kerngen.kernel.spec import Spec
from kerngen.model.inventory import inventory
from kerngen.model.model import Model

_DEFAULT_MAX_STEPS, _DEFAULT_MAX_FIRINGS = 1_000_000, 100_000_000
_LEAP_RTOL = 0.03  # The share of a count that one leap may turn over.


@dataclass(frozen=True)
class Controls:
    """The numbers that steer the steps."""

    rtol: float
    atol: tuple[float, ...]  # The kernel lowers those of tiny states, for each trajectory.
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


def greatest_atol(dtype: str) -> float:
    """The error norm takes a tolerance's reciprocal, which must stay a normal number."""
    return 1e-8 / LIMITS[dtype][1]


def make_controls(model: Model, spec: Spec, options: Options) -> Controls:
    dtype, dt, max_dt = spec.dtype, options.dt, options.max_dt or math.inf
    epsilon, least, _ = LIMITS[dtype]
    usual_rtol = _LEAP_RTOL if spec.method == "tau_leap" else DEFAULT_RTOL[dtype]
    usual_steps = _DEFAULT_MAX_FIRINGS if fires_reactions(spec.method) else _DEFAULT_MAX_STEPS
    rtol = usual_rtol if options.rtol is None else options.rtol
    if rtol < 4 * epsilon and not spec.fixed:
        remedy = "Use dtype='float64' for that accuracy." if dtype == "float32" else "Ask for 1e-14 or more."
        warn(
            f"rtol={rtol:g} is below what {dtype} can deliver, so rounding will limit the accuracy. {remedy}"
        )
    if dt is not None and dt > max_dt:
        raise InputError(f"dt={dt:g} fixes the steps, and contradicts max_dt={max_dt:g}. Leave one out.")
    return Controls(
        max(rtol, least_rtol(dtype, method_named(spec.method).implicit)),
        tuple(min(max(size, least), greatest_atol(dtype)) for size in _atol_of_each_state(model, options)),
        dt or options.first_dt or 0,
        max_dt,
        min(options.max_steps or usual_steps, MOST_STEPS),
        switch_if_stiff=options.method is None and spec.method in ("tsit5", "bdf") and not spec.fixed,
    )


def _atol_of_each_state(model: Model, options: Options) -> list[float]:
    """A model without states has one all the same, for the kernel's idle state."""
    declared, given, default = inventory(model), options.atol, DEFAULT_ATOL[options.dtype]
    if isinstance(given, float):
        return [given] * max(len(declared.states), 1)
    each = dict.fromkeys(declared.states, default)
    if isinstance(given, Mapping):
        arrays = declared.state_arrays
        for name, size in given.items():
            if name not in each and name not in arrays:
                raise InputError(f"atol names {name!r}, which is not a state. {suggest(name, each)}")
            each |= dict.fromkeys(
                arrays[name].flat if name in arrays else [name], default if size is None else size
            )
    return list(each.values()) or [default]
