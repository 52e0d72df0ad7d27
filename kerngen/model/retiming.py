"""A model on another clock."""

import dataclasses
from typing import Any

import sympy as sp

from kerngen.model.arguments import formulas_in
from kerngen.model.expressions import is_variable, parts_of, walk
from kerngen.model.lifetime import altered
from kerngen.model.model import Model
from kerngen.model.reaction import made

_FORMULAS = ("rhs", "algebraic", "observables", "noise")


def reads_time(model: Model) -> bool:
    """Whether its equations or its events' formulas do."""
    formulas = formulas_in({**vars(model), "observables": {}, "initial": {}})
    nodes = walk(formulas, {}, lambda node: () if is_variable(node) else parts_of(node))
    return any(node == model.time for node, _ in nodes)


def retimed(model: Model, shift: sp.Expr) -> Model:
    """The model whose own time is the solver's less `shift`, a formula of its parameters."""
    # A state x(t) keeps its argument.
    rule = {state: state for state in (*model.states, *model.params)} | {model.time: model.time - shift}

    def moved(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(moved, value))
        return value.xreplace(rule) if isinstance(value, sp.Basic) and value.has(model.time) else value

    events = [
        dataclasses.replace(
            event,
            at=None if event.at is None else [time + shift for time in event.at],
            set={key: moved(value) for key, value in (event.set or {}).items()},
            **{name: moved(getattr(event, name)) for name in ("when", "delay", "priority")},
        )
        for event in model.events
    ]
    return altered(
        model,
        events=tuple(events),
        reactions=tuple(made(vars(r) | {"k": moved(r.k), "rate": moved(r.rate)}) for r in model.reactions),
        **{key: {name: moved(value) for name, value in getattr(model, key).items()} for key in _FORMULAS},
    )
