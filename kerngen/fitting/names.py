"""From the options `estimate` and `scale` to the `Estimates` of a model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.fitting.estimates import Estimates, Whole
from kerngen.inputs.arrays import Array, broadcasts_to, by_name, numbers
from kerngen.inputs.options import Options
from kerngen.inputs.specify import directions_of
from kerngen.model.complexes.names import part_names, stem
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model


def read_estimates(model: Model, options: Options, estimate: Any, scale: Any) -> Estimates:
    """Without their defaults, which only a batch has."""
    if not isinstance(estimate, Mapping) or not estimate:
        raise InputError("estimate must name what to fit, with its bounds: estimate={'k': (0.01, 100)}.")
    names, wholes, bounds = list[str](), dict[str, Whole](), []
    for name, given in by_name(estimate, "estimate").items():
        pair = _pair(name, given)
        shape, places = _shape(model, options, name, pair)
        own = directions_of(model, [name], {name: math.prod(shape)})
        for twice in set(own).intersection(names):
            raise InputError(f"estimate gives {twice!r} twice.")
        if not all(broadcasts_to(bound.shape, shape) for bound in pair):
            raise InputError(
                f"The bounds of {name!r} must be numbers{f', or have its shape {shape}' * bool(shape)}."
            )
        if shape:
            wholes[name] = Whole(shape, len(names) + np.arange(len(own)), places)
        names += own
        bounds.append([np.broadcast_to(bound, shape).ravel()[places] for bound in pair])
    low, high = np.concatenate(bounds, axis=1)
    found = Estimates(names, low, high, (low > 0) & np.isfinite(high), np.full(len(low), np.nan), wholes)
    if not isinstance(scale, Mapping | None):
        raise InputError(f"scale must be a dict such as {{{names[0]!r}: 'log'}}, not {scale!r:.60}.")
    log = found.log.copy()
    for name, kind in by_name(scale, "scale").items():
        if not isinstance(kind, str) or kind not in ("log", "linear"):
            raise InputError(f"The scale of {name!r} must be 'log' or 'linear', not {kind!r:.60}.")
        log[found.part(name, "scale").columns] = kind == "log"
    return replace(found, log=log)


def _pair(name: str, given: Any) -> list[Array]:
    if given is None:
        given = None, None
    if not isinstance(given, tuple | list | np.ndarray) or getattr(given, "ndim", 1) == 0 or len(given) != 2:
        raise InputError(f"The bounds of {name!r} must be a pair (low, high), in which either may be None.")
    return [
        np.asarray(numbers(none if bound is None else bound, f"A bound of {name!r}", "float64"), np.float64)
        for bound, none in zip(given, (-math.inf, math.inf), strict=True)
    ]


def _shape(model: Model, options: Options, name: str, bounds: list[Array]) -> tuple[tuple[int, ...], Array]:
    """That of what the name means, and the flat places in it that are estimated."""
    declared, shape = inventory(model), tuple[int, ...]()
    if name in declared.matrices:
        matrix = declared.matrices[name]
        return matrix.shape, np.arange(matrix.length) if matrix.pattern is None else matrix.pattern
    if name in declared.arrays:
        values: list[Any] = [options.params.get(name), declared.flat_default(name), *bounds]
        if not (shape := next((np.shape(each)[-1:] for each in values if np.ndim(each)), ())):
            raise InputError(f"estimate names {name!r}, whose length is unknown: give it in params.")
    elif name in declared.state_arrays:
        shape = declared.state_arrays[name].shape
    elif stem(name) in declared.wholes:
        parts = " and ".join(map(repr, part_names(name)))
        raise InputError(
            f"estimate names {name!r}, which is complex and so has no bounds. Name its parts, {parts}."
        )
    elif name not in declared.params and name not in declared.states and not _is_element(model, name):
        hint = suggest(name, [*declared.params, *declared.arrays, *declared.states])
        raise InputError(f"estimate names {name!r}, which is no parameter or state. {hint}")
    return shape, np.arange(math.prod(shape))


def _is_element(model: Model, name: str) -> bool:
    return "[" in name and name.partition("[")[0] in inventory(model).arrays


def with_places(model: Model, options: Options, estimates: Estimates) -> Options:
    """With a value for every estimate, which is NaN where neither the options nor the model have one."""
    declared, params, initial = inventory(model), dict(options.params), dict(options.initial)
    for name, whole in estimates.wholes.items():
        if name in declared.arrays and model.params[declared.arrays[name]] is None:
            params.setdefault(name, np.full(whole.shape, np.nan))
    in_arrays = {str(each) for name in initial for each in np.ravel(declared.state_arrays.get(name, []))}
    for name in estimates.names:
        if name in declared.params and model.params[declared.params[name]] is None:
            params.setdefault(name, np.nan)
        elif name in declared.states and name not in in_arrays and name not in initial:
            initial[name] = _initial_value(model, options, name)
    return options._replace(params=params, initial=initial)


def _initial_value(model: Model, options: Options, name: str) -> float:
    formula = model.initial.get(inventory(model).states[name])
    if formula is None:
        return math.nan
    values = {s: options.params.get(name_of(s), model.params.get(s)) for s in formula.free_symbols}
    known = formula.subs({s: value for s, value in values.items() if isinstance(value, int | float)})
    return float(known) if known.is_Number or (known.is_number and known.is_real) else math.nan
