"""The arguments of a Model, from a Python function in SciPy's style."""

import contextlib
import gc
import inspect
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError, warn
from kerngen.model.complexes.declared import listed_names
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.matrices import is_sparse
from kerngen.model.tracing.check import Check
from kerngen.model.tracing.formulas import Formulas
from kerngen.model.tracing.nodes import RECORDING, Node, Recording
from kerngen.model.tracing.signature import Input, Signature
from kerngen.model.tracing.trace import Tracer
from kerngen.model.verbatim import as_written


@contextlib.contextmanager
def _recording() -> Iterator[Recording]:
    recording, states = Recording(), (np.random.get_state(), random.getstate())
    token, collects = RECORDING.set(recording), gc.isenabled()
    # Nodes form no cycles, and searching them for some again and again would take most of the time.
    gc.disable()
    try:
        with np.errstate(all="ignore"):
            yield recording
    except ModelError:
        # A library may have drawn numbers for the function, which is why it was refused.
        np.random.set_state(states[0])
        random.setstate(states[1])
        raise
    finally:
        RECORDING.reset(token)
        recording.nodes.clear()
        if collects:
            gc.enable()


def _traced(functions: list[tuple[Any, int]], signature: Signature, recording: Recording) -> list[list[Node]]:
    while True:
        fixed = set(recording.fixed)
        tracers = [Tracer(function, signature, size) for function, size in functions]
        results = [tracer.results() for tracer in tracers]
        # One function may have made a constant of what an earlier one took as a parameter.
        if recording.fixed == fixed or len(functions) == 1:
            break
    for (function, _), tracer, nodes in zip(functions, tracers, results, strict=True):
        Check(function, signature, nodes, tracer.conditions).run()
    return results


def _crossings(function: Any, value: sp.Basic, position: int) -> list[Event]:
    """SciPy's event function fires where it passes 0. An Event has one direction, so both take two."""
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else f"event{position}"
    direction, terminal = getattr(function, "direction", 0), getattr(function, "terminal", False)
    rising, falling = (
        as_written(kind, value, sp.S.Zero) for kind in (sp.StrictGreaterThan, sp.StrictLessThan)
    )
    if direction:
        return [Event(rising if direction > 0 else falling, terminal=terminal, name=name)]
    if terminal and terminal > 1:
        raise ModelError(f"The event function {name!r} has terminal={terminal}, which needs a direction too.")
    return [
        Event(rising, terminal=terminal, name=f"{name}_rising"),
        Event(falling, terminal=terminal, name=f"{name}_falling"),
    ]


def _default(item: Input) -> Any:
    return item.given if item.given is None or is_sparse(item.given) else item.usual.reshape(item.shape)[()]


def _axes(item: Input) -> tuple[str, ...]:
    count = len(item.shape)
    return tuple(f"{item.name}_index{k if count > 1 else ''}" for k in range(count))


def _check_order(function: Any, params: Any, tfirst: bool) -> None:
    """Arguments go by position, and their names can show that this is not what was meant."""
    try:
        declared = inspect.signature(function, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):
        return
    names = [item.name for item in declared if item.kind <= item.POSITIONAL_OR_KEYWORD]
    for key, name in zip(map(name_of, params or ()), names[2:], strict=False):
        if key != name and key in names[2:]:
            raise ModelError(
                f"params gives {key!r} in the place of the function's argument {name!r}. List them in the "
                f"function's order, with none left out before the last: {', '.join(names[2:])}."
            )
    if len(names) > 1 and (state := names[1 if tfirst else 0]) in ("t", "time"):
        warn(
            f"The function begins with the arguments ({names[0]}, {names[1]}), but is called as "
            f"{'f(t, y)' if tfirst else 'f(y, t)'}. If {state} is the time, pass tfirst={not tfirst}."
        )


def traced_arguments(
    function: Any, initial: Any, params: Any, tfirst: bool, arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keyword arguments of Model, and the private fields that it cannot know from those."""
    if not callable(function):
        raise ModelError(f"from_function takes a function f(t, y, ...), not a {type(function).__name__}.")
    if "rhs" in arguments:
        raise ModelError("from_function takes no rhs=: add equations with model.extend(rhs=...).")
    if "args" in arguments:
        raise ModelError('from_function takes no args=: name them, as in params={"a": 1.0, "b": 2.0}.')
    named = listed_names(arguments.get("complex"))
    signature = Signature(initial, params, tfirst, arguments.get("time"), named)
    _check_order(function, params, tfirst)
    given = arguments.get("events") or []
    events = list(given) if isinstance(given, list | tuple) else [given]
    with _recording() as recording:
        recording.whole = signature.whole
        recording.flags = {item.name for item in signature.params if np.isin(item.usual, (0, 1)).all()}
        recording.complex = {item.name for item in signature.inputs(set()) if item.is_complex}
        functions = [(function, signature.size), *((event, 1) for event in events if callable(event))]
        slopes, *levels = _traced(functions, signature, recording)
        symbols = {item.name: item.symbol for item in signature.inputs(recording.fixed)}
        formulas = Formulas([*slopes, *(level for [level] in levels)], symbols)
        keys = [formulas(node) for state in signature.states for node in state.nodes()]
        rhs = dict(zip(keys, map(formulas, slopes), strict=True))
        values = (formulas(level) for [level] in levels)
        groups = [_crossings(e, next(values), k) if callable(e) else [e] for k, e in enumerate(events)]
    free = [item for item in signature.params if item.name in symbols]
    starts = {
        state.name: state.given if isinstance(state.given, str | sp.Expr) else _default(state)
        for state in signature.states
        if state.given is not None
    }
    whole = {
        **arguments,
        "rhs": rhs,
        "complex": [*named, *recording.complex] if recording.has_complex else arguments.get("complex"),
        "time": symbols[signature.time.name],
        "initial": starts,
        "params": {symbols[item.name]: _default(item) for item in free},
        "events": [event for group in groups for event in group],
    }
    return whole, {
        "_axes": {state.name: _axes(state) for state in signature.states if state.shape},
        "_lengths": {item.name: item.shape[0] for item in free if len(item.shape) == 1},
    }
