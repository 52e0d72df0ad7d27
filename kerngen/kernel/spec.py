"""From users' options to the Spec of a kernel, refusing what does not suit the model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.kernel.families.catalogue import method_named
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.summary import Summary

DEFAULT_TOLERANCES = {"float64": (1e-6, 1e-9), "float32": (1e-4, 1e-6)}


@dataclass(frozen=True)
class Spec:
    """The options that shape a kernel. All others are its arguments."""

    method: str
    dtype: str
    fixed: bool
    saveat: bool
    save: tuple[str, ...]
    summaries: tuple[tuple[str, Summary], ...] = ()
    sensitivities: tuple[str, ...] = ()
    # The names in initial=, where the model works out other initial values from them.
    given: frozenset[str] = frozenset()
    # Whether the states' end values may be written once, as both the saved and the final ones.
    compact: bool = True


def dtype_named(dtype: Any) -> str:
    if dtype is None or (isinstance(dtype, str) and dtype in DEFAULT_TOLERANCES):
        return dtype or "float64"
    try:
        name = str(np.dtype(dtype).name)
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in DEFAULT_TOLERANCES:
        raise InputError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    return name


def make_spec(model: Model, options: Mapping[str, Any], lengths: Mapping[str, int] | None = None) -> Spec:
    """`lengths` are those of the indexed parameters, where they differ from the defaults'."""
    if not isinstance(model, Model):
        raise InputError(f"Expected a kg.Model, not a {type(model).__name__}. kg.load reads one from a file.")
    fixed = options.get("dt") is not None
    return Spec(
        _method(model, options.get("method"), fixed),
        dtype_named(options.get("dtype")),
        fixed,
        options.get("saveat") is not None,
        _saved(model, options.get("save")),
        _summaries(model, options.get("summaries")),
        _directions(model, options.get("sensitivities"), lengths or {}),
        _given(model, options.get("initial"), options.get("sensitivities") is not None),
    )


def _given(model: Model, initial: Any, differentiated: bool) -> frozenset[str]:
    """Empty unless it matters, so that most models have one kernel whatever is given."""
    keys = getattr(initial, "column_names", getattr(initial, "columns", initial))
    names = frozenset(map(name_of, keys if isinstance(keys, Iterable) else ()))
    is_linked = differentiated and inventory(model).initial_given(names) is not model.initial
    return names if is_linked or inventory(model).others_follow(names) else frozenset()


def _method(model: Model, name: Any, fixed: bool) -> str:
    implicit = bool(model.algebraic) or model.mass is not None
    method = method_named(
        name if name is not None else "em" if model.noise else "rodas5p" if implicit else "tsit5"
    )
    if model.noise and not method.stochastic:
        raise InputError(f"{method.name} cannot solve a model with noise. Use em, siea, sriw1 or sra1.")
    if method.stochastic and not model.noise:
        raise InputError(f"{method.name} is for models with noise, and this has none. Use tsit5.")
    if implicit and not method.implicit:
        raise InputError(
            f"{method.name} is explicit, and cannot solve a model with a mass matrix or algebraic states. "
            "Use rodas5p, rodas4, rosenbrock23, kvaerno3 or kvaerno5."
        )
    if not fixed and not method.error_order:
        reason = "A model with noise" if method.stochastic else method.name
        raise InputError(f"{reason} takes fixed steps: pass dt.")
    return method.name


def _names(given: Any, what: str) -> list[str]:
    if isinstance(given, str) or hasattr(given, "name"):
        return [name_of(given)]
    if not isinstance(given, Iterable) or isinstance(given, set):
        raise InputError(f"{what} must be a list of names or symbols, not {given!r}.")
    return [name_of(item) for item in given]


def _saved(model: Model, save: Any) -> tuple[str, ...]:
    known = [*inventory(model).states, *model.observables]
    if save is None:
        return tuple(known)
    arrays, names = inventory(model).state_arrays, []
    for name in _names(save, "save"):
        if name not in known and name not in arrays:
            raise InputError(f"save names {name!r}, which is no state or observable. {suggest(name, known)}")
        names += arrays[name].ravel().tolist() if name in arrays else [name]
    return tuple(dict.fromkeys(names))


def _summaries(model: Model, summaries: Any) -> tuple[tuple[str, Summary], ...]:
    if summaries is None:
        return ()
    if not isinstance(summaries, Mapping) or not all(isinstance(s, Summary) for s in summaries.values()):
        raise InputError("summaries must be a dict such as {'peak': kg.summary.max(x)}.")
    taken = {*inventory(model).states, *inventory(model).state_arrays, *model.observables, "t_end"}
    for name in map(name_of, summaries):
        if name in taken:
            raise InputError(
                f"The summary {name!r} needs another name: a state, an observable or t_end has it."
            )
    return tuple((name_of(key), summary) for key, summary in summaries.items())


def _directions(model: Model, sensitivities: Any, lengths: Mapping[str, int]) -> tuple[str, ...]:
    if sensitivities is None:
        return ()
    declared, names = inventory(model), []
    state_arrays = declared.state_arrays
    for name in _names(sensitivities, "sensitivities"):
        if name in declared.arrays:
            default = model.params[declared.arrays[name]]
            if default is None and name not in lengths:
                raise InputError(f"sensitivities names {name!r}, whose length is unknown: give it in params.")
            names += [f"{name}[{k}]" for k in range(lengths[name] if name in lengths else len(default))]
        else:
            names += state_arrays[name].ravel().tolist() if name in state_arrays else [name]
    return tuple(dict.fromkeys(names))
