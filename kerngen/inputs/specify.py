"""From users' options to the Spec of a kernel, refusing what does not suit the model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.inputs.reactions import require_jump_process
from kerngen.kernel.families.catalogue import family_of, fires_reactions, method_named
from kerngen.kernel.spec import LOSS, Loss, Spec
from kerngen.model.complexes.names import in_parts, part_names, stem
from kerngen.model.complexes.pairs import ZERO
from kerngen.model.complexes.splitter import REMEDY, Splitter
from kerngen.model.expressions import is_one_name, name_of
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.ranges import Axes, Pairs, Ranges, is_range, require_distinct
from kerngen.model.summary import Summary

DTYPES = ("float64", "float32")


def dtype_named(dtype: Any) -> str:
    if dtype is None or (isinstance(dtype, str) and dtype in DTYPES):
        return dtype or "float64"
    try:
        name = str(np.dtype(dtype).name)
    except TypeError:
        name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise InputError(f"dtype must be 'float64' or 'float32', not {dtype!r}.")
    return name


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise InputError(f"Expected a kg.Model, not a {type(model).__name__}. kg.load reads one from a file.")


def make_spec(
    model: Model,
    *,
    method: Any,
    dtype: str,
    fixed: bool,
    saveat: bool,
    save: Any,
    summaries: Any,
    sensitivities: Any,
    given: frozenset[str],
    lengths: Mapping[str, int],
    loss: Loss | None,
    reverse: bool,
) -> Spec:
    """`given` are the names in initial=, and `lengths` those of indexed parameters that have new values."""
    named, axes = _summaries(model, summaries)
    spec = Spec(
        _method(model, method, fixed),
        dtype,
        fixed,
        saveat,
        saved_names(model, save),
        named,
        directions_of(model, sensitivities, lengths),
        _given(model, given, sensitivities is not None),
        axes=tuple(axes.items()),
        loss=loss,
    )
    if fires_reactions(spec.method) and spec.sensitivities:
        raise InputError(
            f"sensitivities cannot be combined with {spec.method}, whose counts change in whole steps. "
            "Differentiate the rate equations, or the Langevin equation."
        )
    if loss and not loss.weighted and LOSS in (*spec.save, *dict(named), *axes):
        raise InputError(
            f"The result {LOSS!r} would clash with the saved value or summary of that name. Rename that."
        )
    if reverse and not family_of(spec.method).reverse_templates:
        raise InputError(
            f"differentiation='reverse' is not available with {spec.method}. Use rodas5p, rodas4 or rosenbrock23, "
            "or forward mode."
        )
    if reverse and spec.sensitivities and not loss:
        raise InputError("differentiation='reverse' gives the gradient of a loss alone: pass loss=.")
    return replace(spec, reverse=True) if reverse and spec.sensitivities else spec


def _given(model: Model, names: frozenset[str], differentiated: bool) -> frozenset[str]:
    """Empty unless it matters, so that most models have one kernel whatever is given."""
    is_linked = differentiated and inventory(model).initial_given(names) is not model.initial
    return names if is_linked or inventory(model).others_follow(names) else frozenset()


def _method(model: Model, name: Any, fixed: bool) -> str:
    implicit = bool(model.algebraic) or model.mass is not None
    method = method_named(
        name if name is not None else "em" if model.noise else "rodas5p" if implicit else "tsit5"
    )
    if fires_reactions(method.name):
        require_jump_process(model, method.name, fixed)
        return method.name
    if model.noise and not method.stochastic:
        raise InputError(f"{method.name} cannot solve a model with noise. Use em, siea, sriw1 or sra1.")
    if method.stochastic and not model.noise:
        other = "gillespie, or model.langevin()" if model.reactions else "tsit5"
        raise InputError(f"{method.name} is for models with noise, and this has none. Use {other}.")
    if implicit and not method.implicit:
        raise InputError(
            f"{method.name} is explicit, and cannot solve a model with a mass matrix or algebraic states. "
            "Use rodas5p, rodas4, rosenbrock23, bdf, kvaerno3 or kvaerno5."
        )
    if not fixed and not method.error_order:
        reason = "A model with noise" if method.stochastic else method.name
        raise InputError(f"{reason} takes fixed steps: pass dt.")
    return method.name


def listed_names(given: Any, what: str) -> list[str]:
    if is_one_name(given):
        return [name_of(given)]
    if not isinstance(given, Iterable) or isinstance(given, set):
        raise InputError(f"{what} must be a list of names or symbols, not {given!r}.")
    return [name_of(item) for item in given]


def saved_names(model: Model, save: Any) -> tuple[str, ...]:
    known = [*inventory(model).states, *model.observables]
    if save is None:
        return tuple(known)
    arrays, names = {**inventory(model).observable_arrays, **inventory(model).state_arrays}, []
    for name in listed_names(save, "save"):
        if name not in known and name not in arrays:
            raise InputError(f"save names {name!r}, which is no state or observable. {suggest(name, known)}")
        names += arrays[name].ravel().tolist() if name in arrays else [name]
    return tuple(dict.fromkeys(names))


def _summaries(model: Model, summaries: Any) -> tuple[tuple[tuple[str, Summary], ...], Axes]:
    if summaries is None:
        return (), {}
    if not isinstance(summaries, Mapping) or not all(isinstance(s, Summary) for s in summaries.values()):
        raise InputError("summaries must be a dict such as {'peak': kg.summary.max(x)}.")
    declared, ranges = inventory(model), Ranges()
    if declared.written is not None:
        return _real_summaries(declared.written, *_summaries(declared.written, summaries))
    named = _each_element(model, summaries, ranges)
    taken = {*declared.states, *declared.state_arrays, *model.observables, *declared.axes, "t_end"}
    for name in (*ranges.axes, *(name for name, _ in named)):
        if name in taken:
            raise InputError(
                f"The summary {name!r} needs another name: a state, an observable or t_end has it."
            )
    return tuple(named), ranges.axes


def _real_summaries(
    written: Model, named: Iterable[tuple[str, Summary]], axes: Axes
) -> tuple[tuple[tuple[str, Summary], ...], Axes]:
    """Those of a complex model, in terms of its parts. A mean or an integral has two parts of its own."""
    splitter, formula, split = Splitter(written.complex), inventory(written).formula, {}
    for name, summary in named:
        where, after = f"The summary {name!r}", summary.after
        pair = splitter.split(formula(summary.expression, where, False)[0], where)
        if pair.im is not ZERO and summary.kind not in ("mean", "integral"):
            raise InputError(f"{where} is the {summary.kind} of a complex value. {REMEDY}")
        if after is not None:
            after = splitter.real(formula(after, where, True)[0], f"The start of the summary {name!r}")
        split[name] = [Summary(summary.kind, part, after) for part in pair]
    wholes = {stem(name) for name, parts in split.items() if parts[1].expression is not ZERO}
    found = {name: parts[0] for name, parts in split.items()}
    for name, parts in split.items():
        found |= zip(part_names(name), parts, strict=True) if stem(name) in wholes else ()
    return (
        tuple((name, found[name]) for name in in_parts(split, wholes)),
        {part: own for name, own in axes.items() for part in in_parts([name], wholes)},
    )


def _each_element(model: Model, summaries: Mapping[Any, Summary], ranges: Ranges) -> Pairs:
    read, named = inventory(model).parsed, []
    for key, summary in summaries.items():
        if not is_range(key):
            named.append((key, summary))
            continue
        keys = list(ranges.keys(key, "The summary"))
        parts = [part for part in (summary.expression, summary.after) if part is not None]
        shared = [ranges.shared(part, list(keys[0][1]), len(keys), "A summary") for part in parts]
        named += [(made, Summary(summary.kind, *(s.at(point, read) for s in shared))) for made, point in keys]
    if ranges.formulas:
        require_distinct(named, "summaries")
        ranges.note_axes(list(filter(is_range, summaries)))
        ranges.require_whole((name_of(key) for key, _ in named), "summary")
        named = ranges.in_order(named)
    return [(name_of(key), summary) for key, summary in named]


@ModelCache
def _entries(model: Model, name: str) -> tuple[str, ...]:
    """A matrix's directions. Naming a network's anew would be much of each training step."""
    matrix = inventory(model).matrices[name]
    places = np.arange(matrix.length) if matrix.pattern is None else matrix.pattern
    return tuple(f"{name}{list(divmod(place, matrix.shape[1]))}" for place in places.tolist())


def directions_of(model: Model, sensitivities: Any, lengths: Mapping[str, int]) -> tuple[str, ...]:
    if sensitivities is None:
        return ()
    declared, names = inventory(model), list[str]()
    state_arrays = declared.state_arrays
    for name in listed_names(sensitivities, "sensitivities"):
        if name in declared.matrices:
            names += _entries(model, name)
        elif name in declared.arrays:
            default = model.params[declared.arrays[name]]
            if default is None and name not in lengths:
                raise InputError(f"sensitivities names {name!r}, whose length is unknown: give it in params.")
            names += [f"{name}[{k}]" for k in range(lengths[name] if name in lengths else len(default))]
        else:
            names += state_arrays[name].ravel().tolist() if name in state_arrays else [name]
    return tuple(dict.fromkeys(names))
