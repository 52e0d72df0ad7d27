"""From a model, its compartments and its records to the `Design` of their kernel."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from kerngen.dosing.past import constant_states, earliest_firing, is_passing, without_passing_events
from kerngen.dosing.records import MODELLED_DURATION, MODELLED_RATE, Records
from kerngen.dosing.routes import Design, Route
from kerngen.dosing.table import Table
from kerngen.errors import InputError, suggest
from kerngen.inputs.arrays import Array
from kerngen.model.expressions import as_expression, name_of
from kerngen.model.inventory import inventory
from kerngen.model.lifetime import ModelCache
from kerngen.model.model import Model
from kerngen.model.retiming import reads_time
from kerngen.model.scope import symbols_by_name

Formulas = Mapping[str, Mapping[str, sp.Expr]]  # By argument, then by compartment.


def state_names(model: Model, given: Any, what: str) -> list[str]:
    """Those with a derivative."""
    is_one = isinstance(given, str | sp.Basic) or not isinstance(given, Iterable)
    names, known = list(map(name_of, [given] if is_one else given)), list(map(name_of, model.rhs))
    for name in names:
        if name not in known:
            raise InputError(
                f"{what} names {name!r}, which is no state with a derivative. {suggest(name, known)}"
            )
    return names


def read_formulas(
    model: Model, table: Table, compartments: Sequence[str], given: Mapping[str, Any]
) -> tuple[Model, Formulas]:
    """The model gains a parameter for each column that only these formulas read. That may be AMT or another item."""
    parsed: dict[str, dict[str, Any]] = {}
    for what, formulas in given.items():
        if not isinstance(formulas, Mapping | None):
            raise InputError(f"{what} must be a dict with a formula for some of the compartments.")
        parsed[what] = {}
        for key, formula in (formulas or {}).items():
            if (name := name_of(key)) not in compartments:
                raise InputError(
                    f"{what} names {name!r}, which is no compartment. {suggest(name, compartments)}"
                )
            parsed[what][name] = as_expression(inventory(model).parsed(formula), f"The {what} of {name!r}")
    columns = {header.casefold() for header in table.headers}
    read = symbols_by_name(formula for formulas in parsed.values() for formula in formulas.values())
    if new := [
        symbol for name, symbol in read.items() if name not in model.symbols and name.casefold() in columns
    ]:
        model = _with_params(model, tuple(new))
    declared = inventory(model)
    for what, formulas in parsed.items():
        for name, formula in formulas.items():
            formulas[name] = declared.formula(formula, f"The {what} of {name!r}", True)[0]
            for edited in sorted(declared.edited.intersection(symbols_by_name([formulas[name]]))):
                raise InputError(f"The {what} of {name!r} cannot depend on {edited!r}, which an event sets.")
            if formulas[name].is_number and not (
                formulas[name] >= 0 if what in ("lag", "fraction") else formulas[name] > 0
            ):
                raise InputError(f"The {what} of {name!r} cannot be {float(formulas[name]):g}.")
    return model, parsed


@ModelCache
def _with_params(model: Model, symbols: Sequence[sp.Basic]) -> Model:
    return model.extend(params=dict.fromkeys(symbols))


def make_design(
    model: Model,
    records: Records,
    compartments: Sequence[str],
    formulas: Formulas,
    accumulators: Sequence[str],
) -> tuple[Design, Array]:
    """And the rows in which a covariate changes."""
    declared, doses = inventory(model), records.doses
    _check_formulas(records, compartments, formulas)
    routes, constant = [], []
    for number in _distinct(doses.compartment):
        name, own = compartments[number], doses[doses.compartment == number]
        state, given = declared.states[name], {what: each.get(name) for what, each in formulas.items()}
        given |= {
            what: default
            for what, default in (("lag", sp.S.Zero), ("fraction", sp.S.One))
            if given[what] is None
        }
        for taken in (own[(own.amount > 0) & (own.rate == 0)], own[(own.amount > 0) & (own.rate != 0)]):
            if len(taken.rows):
                kinds = tuple(filter(None, _distinct(taken.kind)))
                routes.append(Route(number, state, kinds, **given, steady=bool(taken.steady.any())))
        if len(rates := own.rate[(own.amount == 0) & (own.steady > 0)]):
            constant.append((number, state, given["rate"] if (rates == MODELLED_RATE).any() else None))
    changes = {name: records.changes(values) for name, values in records.covariates.items()}
    resets, steady = records.resets, doses.rows[doses.steady > 0]
    _check_model(model, records, resets, steady)
    dosed = {name_of(route.state) for route in routes} | {name_of(state) for _, state, _ in constant}
    unmoved = constant_states(model) - dosed
    _check_parameters_hold(model, records, steady, unmoved)
    design = Design(
        tuple(routes),
        tuple(constant),
        tuple(declared.params[name] for name, rows in changes.items() if len(rows)),
        resets=bool(len(resets)),
        restarts=bool(len(records.restarts)),
        stops=bool(len(resets) or not records.is_first[doses.rows[doses.steady == 1]].all()),
        settled=tuple(state for state in model.states if len(steady) and name_of(state) not in accumulators),
        unmoved=frozenset(unmoved if len(steady) else ()),
    )
    return design, np.flatnonzero(np.bincount(np.concatenate([resets[:0], *changes.values()])))


def _distinct(codes: Array) -> list[int]:
    """Compartments or kinds. Counting them is much faster than `np.unique`."""
    return [int(code) + MODELLED_DURATION for code in np.flatnonzero(np.bincount(codes - MODELLED_DURATION))]


def _check_formulas(records: Records, compartments: Sequence[str], formulas: Formulas) -> None:
    """That those which rows ask for are there, and in range where they are columns. Kernels check the others."""
    doses = records.doses
    for what, kind in (("lag", 0), ("fraction", 0), ("rate", MODELLED_RATE), ("duration", MODELLED_DURATION)):
        if not (kind or formulas[what]):
            continue
        needing = doses[doses.rate == kind] if kind else doses[doses.amount > 0]
        for number in _distinct(needing.compartment):
            name, rows = compartments[number], needing.rows[needing.compartment == number]
            formula = formulas[what].get(name)
            if formula is None and kind:
                raise records.table.error(
                    f"{records.place(rows[0])}: RATE is {kind}, but no {what} is given for {name!r}."
                )
            if isinstance(formula, sp.Symbol) and formula.name in records.covariates:
                values = records.covariates[formula.name][rows]
                for k in np.flatnonzero(values <= 0 if kind else values < 0)[:1]:
                    raise records.table.error(
                        f"{records.place(rows[k])}: the {what} cannot be {values[k]:g}."
                    )


def _check_model(model: Model, records: Records, resets: Array, steady: Array) -> None:
    """Refuses the rows that would leave some of the model's memory behind, or that have no meaning for it."""
    declared, doses = inventory(model), records.doses
    remembers = {
        "delays": declared.delayed,
        "delayed events": any(event.delay is not None for event in model.events),
    }
    unsettled = remembers | {
        "noise": model.noise,
        "events that repeat without end": any(
            event.at is not None and not is_passing(model, event) for event in model.events
        ),
    }
    constant = doses.rows[(doses.steady > 0) & (doses.amount == 0)]
    for rows, what, obstacles in (
        (resets, "a reset", remembers),
        (steady, "a steady-state dose", unsettled),
        (
            constant,
            "a constant infusion",
            {"equations that read the time": len(constant) and reads_time(without_passing_events(model))},
        ),
    ):
        for feature, is_there in obstacles.items():
            if len(rows) and is_there:
                raise records.table.error(
                    f"{records.place(rows[0])}: a model with {feature} cannot take {what}."
                )


def _check_parameters_hold(model: Model, records: Records, steady: Array, unmoved: set[str]) -> None:
    """Steady states are found beforehand, with the parameters that a subject starts with."""
    states = inventory(model).states.keys() - unmoved
    for event in model.events if len(steady) else ():
        if names := sorted(set(map(name_of, event.set or {})) - states):
            records.refuse(
                records.time[steady] >= earliest_firing(model, event),
                lambda _: (
                    "a model with events that set parameters cannot take a steady-state dose, unless they wait for "
                    f"a later time that is a number. {event.name!r} may have set {names[0]!r} by then."  # noqa: B023
                ),
                steady,
            )
