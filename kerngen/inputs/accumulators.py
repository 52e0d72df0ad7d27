"""States and parameters that only add up, and that a steady state therefore leaves out."""

from collections.abc import Iterable, Iterator
from typing import Any

import sympy as sp

from kerngen.errors import InputError, suggest
from kerngen.graph.nodes import Node, ordered
from kerngen.inputs.losses import read_loss
from kerngen.inputs.options import Options
from kerngen.inputs.specify import listed_names, saved_names
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.spec import Loss
from kerngen.model.arguments import mass_entries
from kerngen.model.complexes.names import in_parts
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache, altered
from kerngen.model.model import Model


def read_accumulators(model: Model, given: Any) -> tuple[str, ...]:
    declared, names = inventory(model), list[str]()
    known = [*map(name_of, model.rhs), *(name for name in declared.params if name in declared.edited)]
    for name in in_parts(listed_names(() if given is None else given, "accumulators"), declared.wholes):
        if name not in known and name not in declared.state_arrays:
            raise InputError(
                f"accumulators names {name!r}, which is neither a state with a derivative nor a parameter that an "
                f"event sets. {suggest(name, known)}"
            )
        names += [name] if name in known else declared.state_arrays[name].ravel().tolist()
    found = tuple(dict.fromkeys(names))
    if found:
        _require_unread(model, found)
    return found


@ModelCache
def _require_unread(model: Model, names: tuple[str, ...]) -> None:
    graphs = ModelGraph(model, "float64")
    for where, formula in _formulas(graphs, names):
        for name in _read_among(graphs, formula, names):
            raise InputError(f"accumulators names {name!r}, but {where} reads it, so it cannot be left out.")
    states = graphs.states
    for i, j in mass_entries(model.mass):
        if i != j and (tied := {states[i], states[j]}.intersection(names)):
            raise InputError(
                f"accumulators names {tied.pop()!r}, which the mass matrix ties to another state."
            )


def _formulas(graphs: ModelGraph, left_out: tuple[str, ...]) -> Iterator[tuple[str, Node]]:
    """All that bears on the other states."""
    model = graphs.model
    for state, formula in {**model.rhs, **model.algebraic}.items():
        if name_of(state) not in left_out:
            where = f"the equation of {name_of(state)!r}"
            yield where, graphs.convert(formula, where)
    for event in model.events:
        values = [value for key, value in (event.set or {}).items() if name_of(key) not in left_out]
        timing = [event.when, *(event.at or ()), event.every, event.times, event.delay, event.priority]
        for formula in (*values, *timing) if values or event.terminal else ():
            if formula is not None:
                yield f"the event {event.name!r}", graphs.of_event(event)(formula, f"Event {event.name!r}")


@ModelCache
def _require_unread_by_loss(model: Model, loss: Loss, names: tuple[str, ...]) -> None:
    graphs = ModelGraph(model, "float64")
    read = graphs.reader(dict.fromkeys((*loss.symbols, *dict(loss.remembered)), graphs.graph.input("x", 0)))
    for term in loss.terms:
        for name in _read_among(graphs, read(term, "The loss", False), names):
            raise InputError(f"The loss reads {name!r}, which is an accumulator and so has no steady state.")


def _read_among(graphs: ModelGraph, formula: Node, names: Iterable[str]) -> list[str]:
    read = set(ordered([formula]))
    return [name for name in names if graphs.variables[name] in read]


def without(model: Model, options: Options, names: tuple[str, ...]) -> tuple[Model, Options]:
    """For a plain steady state: these stay at their initial values, and nothing that reads them is a result."""
    if not names:
        return model, options
    still, endless = _held_still(model, names)
    saved = saved_names(model, options.save)
    for name in saved if options.save is not None else ():
        if name in endless:
            raise InputError(
                f"save names {name!r}, which has no steady state: it is an accumulator, or reads one."
            )
    if loss := read_loss(model, options.loss, list(options.data)):
        _require_unread_by_loss(model, loss, names)
    return still, options._replace(save=[name for name in saved if name not in endless])


@ModelCache
def _held_still(model: Model, names: tuple[str, ...]) -> tuple[Model, set[str]]:
    graphs = ModelGraph(model, "float64")
    reading = {name for name in model.observables if _read_among(graphs, graphs.named(name), names)}
    rhs = {state: sp.S.Zero if name_of(state) in names else slope for state, slope in model.rhs.items()}
    return altered(model, rhs=rhs), reading.union(names)
