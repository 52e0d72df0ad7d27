"""Finds what a loss compares each datum with, and solves for that, to draw a fit over its data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy as sp

from kerngen.fitting.plots import MOST_PANELS, MOST_SERIES, Panel, Series
from kerngen.inputs.arrays import Array, Input, flat_range
from kerngen.inputs.batch import Batch
from kerngen.inputs.matrices import whole
from kerngen.inputs.options import Options
from kerngen.kernel.spec import Loss
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.previous import previous
from kerngen.model.scope import symbols_by_name
from kerngen.run.ensemble import solve_ensemble

_POINTS = 300
_MOST_MARKS = 1000  # Of a prediction that exists only at the saved times. Each takes a solve.


def predictions(loss: Loss, misfits: Iterable[sp.Expr]) -> dict[str, sp.Expr]:
    """By a datum's name: the value at which it would have no misfit."""
    found: dict[str, sp.Expr] = {}
    for misfit in misfits:
        solved = [
            (name, value)
            for name, datum in zip(loss.data, loss.symbols, strict=True)
            if (value := _solved(misfit, datum)) is not None
        ]
        # In seen - dose * x, dose is no measurement.
        for name, value in sorted(solved, key=lambda pair: sp.count_ops(pair[1]))[:1]:
            for symbol, formula in reversed(loss.remembered):
                value = value.xreplace({symbol: previous(formula)})
            found.setdefault(name, value)
    return found


def _solved(misfit: sp.Expr, datum: sp.Basic) -> sp.Expr | None:
    x = sp.Dummy()
    for form, inverse in ((datum, x), (sp.log(datum), sp.exp(x)), (sp.sqrt(datum), x**2)):
        line = misfit.xreplace({form: x})
        if line.has(x) and not line.has(datum) and not (slope := line.diff(x)).has(x):
            return inverse.xreplace({x: -line.xreplace({x: sp.S.Zero}) / slope})
    return None


def panels(model: Model, batch: Batch, options: Options, predicted: dict[str, sp.Expr]) -> list[Panel]:
    """For the first few members of a batch that `Batch.with_slots` made."""
    count = min(MOST_SERIES, int(np.prod(batch.members)))

    def rows(source: Input) -> Array:
        values = np.asarray(source.values if source.indexed else source.values[..., None])
        found = np.broadcast_to(flat_range(values, batch.members, 0, count).T, (count, source.length))
        return found if source.indexed else found[:, 0]

    declared, given = inventory(model), {s.name: rows(s) for s in batch.slots[2:] if s is not None}
    params = {n: whole(given[n], m) if (m := declared.matrices.get(n)) else given[n] for n in batch.params}
    span = t0, t1 = rows(batch.times.t0), rows(batch.times.t1)
    saveat = batch.times.saveat
    times = given[saveat.name] if isinstance(saveat, Input) else np.linspace(t1, t0, saveat or 1)[::-1].T
    data = {name: given[name].reshape(count, -1) for name in batch.data}
    common = options._replace(
        params=params | batch.tables,
        initial={name: given[name] for name in batch.initial if name in given},
        seed=rows(batch.seed) if isinstance(batch.seed, Input) else None,
        on_failure="ignore",
        samples=None,
        sensitivities=None,
        executor=None,
        loss=None,
        differentiation=None,
        progress=None,
    )
    predicted = dict(list(predicted.items())[:MOST_PANELS])
    smooth = {
        name: formula
        for name, formula in predicted.items()
        if not formula.has(previous) and data.keys().isdisjoint(symbols_by_name([formula]))
    }
    curves = _curves(model, span, common, times, smooth) if smooth else {}
    for name in predicted.keys() - smooth.keys():
        marks = _marks(model, span, common._replace(saveat=times, data=data), predicted[name])
        curves[name] = times[:, :_MOST_MARKS], np.where(np.isnan(data[name][:, :_MOST_MARKS]), np.nan, marks)

    def series(name: str, k: int) -> Series:
        return Series(times[k], data[name][k], curves[name][0][k], curves[name][1][k], f"member {k}")

    return [Panel(name, [series(name, k) for k in range(count)], model.time.name) for name in predicted]


def _curves(
    model: Model, span: Any, options: Options, times: Array, formulas: dict[str, sp.Expr]
) -> dict[str, tuple[Array, Array]]:
    """At times that are as dense as the data are."""
    t0, t1 = (t[:, None] for t in span)
    knots = np.hstack([t0, np.where(np.isnan(times), t1, times)])
    shares = np.linspace(0, 1, max(1, _POINTS // times.shape[1]), endpoint=False)
    fine = (knots[:, :-1, None] + np.diff(knots)[..., None] * shares).reshape(len(knots), -1)
    fine = np.hstack([fine, knots[:, -1:]])
    names = {name: f"fitted_curve_{k}" for k, name in enumerate(formulas)}
    read = inventory(model).formula
    observed = model.extend(
        observables={names[n]: read(f, "The loss", False)[0] for n, f in formulas.items()}
    )
    sol = solve_ensemble(observed, span, options._replace(saveat=fine, save=list(names.values()), data={}))
    return {name: (fine, sol[own]) for name, own in names.items()}


def _marks(model: Model, span: Any, options: Options, formula: sp.Expr) -> Array:
    """A formula of data or of `previous` at each saved time, as a loss that counts at that time alone."""
    saves, chosen = options.saveat.shape[1], sp.Symbol("fitted time")
    alone = np.where(np.eye(min(saves, _MOST_MARKS), saves), 1.0, np.nan)[:, None]
    options = options._replace(loss=formula * chosen, data={**options.data, name_of(chosen): alone}, save=[])
    loss: Array = solve_ensemble(model, span, options).loss
    return loss.T
