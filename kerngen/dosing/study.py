"""A model and its dosing records."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from kerngen.dosing.design import find_covariates, make_design, read_formulas, state_names
from kerngen.dosing.events import dosed
from kerngen.dosing.ragged import Ragged
from kerngen.dosing.records import Records
from kerngen.dosing.routes import Design, prefix_for
from kerngen.dosing.schedule import Schedule
from kerngen.dosing.solution import Observations, StudySolution
from kerngen.dosing.steady import SteadyStates
from kerngen.dosing.subjects import BySubject
from kerngen.dosing.table import Table
from kerngen.errors import InputError, SolveError, warn
from kerngen.inputs.arrays import Array, Names
from kerngen.inputs.options import LIMITS, Options, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.specify import directions_of, require_model
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.model.previous import Text
from kerngen.model.scope import symbols_by_name
from kerngen.results.contents import DOUBTFUL, Contents
from kerngen.results.failures import Failures
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_ensemble
from kerngen.status import Status


class Study:
    """A model with dosing records in NONMEM's layout.

    Args:
        records: A data frame or a table's path, with TIME and AMT, and any of ID, EVID, CMT, RATE, II, ADDL, SS
            and MDV. A column named as a parameter is a covariate.
        compartments: The states that CMT 1, 2, ... stand for. Default: all, in the model's order.
        lag, fraction: ``{compartment: formula}``: each dose's delay, and the share of it that arrives.
        rate, duration: Likewise, for the infusions with RATE -1 and -2.
        accumulators: States, such as an area under a curve, that steady-state doses leave as they are.
    """

    def __init__(
        self,
        model: Model,
        records: Any,
        compartments: Names | None = None,
        *,
        lag: Mapping[Any, Any] | None = None,
        fraction: Mapping[Any, Any] | None = None,
        rate: Mapping[Any, Any] | None = None,
        duration: Mapping[Any, Any] | None = None,
        accumulators: Names | None = None,
    ) -> None:
        require_model(model)
        if model.complex:
            raise InputError("A model with complex names takes no dosing records.")
        names = state_names(model, model.rhs if compartments is None else compartments, "compartments")
        if not names:
            raise InputError("compartments must be a list of one or more states.")
        self._accumulators = state_names(model, () if accumulators is None else accumulators, "accumulators")
        table = records if isinstance(records, Table) else Table(records)
        for doubt in table.doubts if table is not records else ():
            warn(doubt)
        given = {"lag": lag, "fraction": fraction, "rate": rate, "duration": duration}
        self._model, formulas = read_formulas(model, table, names, given)
        self._records = read = Records(table, names, find_covariates(self._model, table))
        self._design, self._changes = make_design(self._model, read, names, formulas, self._accumulators)
        self._observations = _observations(read)
        self._times = self._observations.ragged.compact(read.time[read.observed])
        self._schedules: dict[float, tuple[Schedule, Array]] = {}
        self._id = table.items.get("ID", "ID")
        ids = self._observations.columns[self._id][read.in_table(read.first)] if "ID" in table.items else [1]
        ids = np.array(ids)
        self._subjects = ids if ids.dtype.kind in "fiu" else ids.astype(str).astype(object)
        self._subjects.flags.writeable = False

    @property
    def subjects(self) -> Array:
        """The IDs, in the order of their first rows, which is that of the last batch axis."""
        return self._subjects

    def solve(self, **options: Any) -> Solution:
        """Solve every subject from its first row to its last. The options are those of `kg.solve`, but `saveat`.

        The last batch axis is the subject, and the saved times are its observations. `loss` may name columns
        as data. The Solution's `to_dataframe` has a row for each observation.
        """
        return self._solve(options)

    def _solve(self, keywords: Mapping[str, Any]) -> StudySolution:
        model, records, prefix = self._model, self._records, prefix_for(self._model)
        keywords = with_tables(model, keywords)
        options = read_options(keywords)
        self._check(options)
        inputs = BySubject(model, {"params": options.params, "initial": options.initial}, self._subjects)
        design = self._designed(options, inputs)
        schedule, saveat = self._scheduled(design)
        arrays, steady = schedule.arrays, None
        if design.settled:
            steady = SteadyStates(model, design, records, inputs, self._accumulators, keywords)
            arrays = arrays | {"steady_states": steady.states}
            self._report(steady, options)
        full = dosed(model, design)
        params = inputs.groups["params"] | {
            n: values[records.first] for n, values in records.covariates.items()
        }
        params |= {prefix + name: array for name, array in arrays.items() if prefix + name in full.symbols}
        unsettled = steady is not None and steady.status.any()
        contents = solve_ensemble(
            full,
            (schedule.timeline.start, schedule.timeline.end),
            options._replace(
                params=params,
                initial=inputs.groups["initial"],
                saveat=saveat,
                data=self._data(options),
                on_failure="ignore" if unsettled else options.on_failure,
            ),
            {self._id: self._subjects},
        )._contents
        if steady is not None:
            _blame(contents, steady, options if unsettled else None)
        return StudySolution(self._as_recorded(contents, prefix), self._observations)

    def _check(self, options: Options) -> None:
        if options.saveat is not None:
            raise InputError("A study saves at its observations: add rows with EVID 0, and leave out saveat.")
        for name in sorted(options.params.keys() & self._records.covariates.keys()):
            raise InputError(f"{name!r} is given twice, once by a column of the records. Drop one.")
        if self._design.restarts:
            summaries = options.summaries.values() if isinstance(options.summaries, Mapping) else ()
            formulas = [*_listed(options.loss), *(getattr(each, "expression", 0) for each in summaries)]
            if (time := self._model.time.name) in _names_in(formulas):
                raise InputError(
                    f"TIME starts again in these records, so a loss or a summary cannot read {time!r}. Give the "
                    "model an observable that does."
                )

    def _designed(self, options: Options, inputs: BySubject) -> Design:
        """Records of one kind share a kernel, so only what matters to it is noted."""
        design, declared = self._design, inventory(self._model)
        lengths = {n: np.shape(v)[-1] for n, v in inputs.groups["params"].items() if np.ndim(v)}
        directions = directions_of(self._model, options.sensitivities, lengths)
        for name in directions:
            if name in map(name_of, design.changing):
                raise InputError(f"sensitivities names {name!r}, a covariate that changes within a subject.")
            is_state = name in declared.states or name in declared.aliases
            if is_state and design.settled:
                raise InputError(
                    f"sensitivities names the state {name!r}, which steady-state doses replace. Make its initial "
                    "value a parameter, and name that."
                )
        given = {*options.initial, *(name for name in directions if name in declared.states)}
        return replace(
            design,
            epsilon=LIMITS[options.dtype][0],
            given=frozenset(given if design.resets and design.changing else ()),
            directions=directions,
        )

    def _scheduled(self, design: Design) -> tuple[Schedule, Array]:
        """And the times to save at."""
        if design.epsilon not in self._schedules:
            records = self._records
            schedule = Schedule(records, design, self._changes)
            turn, ragged = schedule.timeline.turn, self._observations.ragged
            saveat = self._times if turn is records.time else ragged.compact(turn[records.observed])
            self._schedules[design.epsilon] = schedule, saveat
        return self._schedules[design.epsilon]

    def _data(self, options: Options) -> dict[str, Any]:
        """Those that are given, and the columns that the loss names. MDV 1 makes these missing."""
        records, data = self._records, dict(options.data)
        table, ragged = records.table, self._observations.ragged
        headers = {header.casefold(): header for header in table.headers} | {h: h for h in table.headers}
        for name in sorted(_names_in(_listed(options.loss)) - data.keys()):
            header = headers.get(name, headers.get(name.casefold()))
            if header is not None and name not in self._model.symbols:
                values = records.column(header).astype(np.float64)
                if "MDV" in table.items:
                    values[records.column(table.items["MDV"]) > 0] = np.nan
                data[name] = ragged.padded(values[records.observed])
        return data

    def _report(self, steady: SteadyStates, options: Options) -> None:
        failed = steady.status.reshape(-1, len(steady.rows)).any(axis=0)
        if options.on_failure == "ignore" or not failed.any():
            return
        more = f", nor for {failed.sum() - 1:,} more" * int(failed.sum() > 1)
        place = self._records.place(steady.rows[failed.argmax()])
        message = f"No steady state was found for the dose in {place}{more}."
        if options.on_failure == "raise":
            raise SolveError(message)
        warn(message)

    def _as_recorded(self, contents: Contents, prefix: str) -> Contents:
        """With the records' own times, and without the parameters and events that they added."""
        arrays = {key: array for key, array in contents.arrays.items() if not key[-1].startswith(prefix)}
        arrays = {key: array for key, array in arrays.items() if not (key[1:] and key[1].startswith(prefix))}
        times = self._times[:, None] if contents.sampled and self._times.ndim > 1 else self._times
        arrays["t",] = times.reshape((1,) * (len(contents.shape) + 1 - times.ndim) + times.shape)
        params = {
            name: value for name, value in (contents.params or {}).items() if not name.startswith(prefix)
        }
        facts = contents.facts | {"own_times": self._times.ndim > 1}
        return replace(contents, arrays=arrays, params=params, facts=facts)

    def __repr__(self) -> str:
        doses, observations = len(self._records.doses.rows), self._observations.ragged.counts.sum()
        return (
            f"<Study of {self._model.name!r}: {len(self._subjects):,} subject(s), {doses:,} dose row(s), "
            f"{observations:,} observation(s)>"
        )


def _observations(records: Records) -> Observations:
    others = np.flatnonzero(~records.observed)
    counts = (
        records.last
        + 1
        - records.first
        - np.bincount(records.subject_of(others), minlength=len(records.first))
    )
    if records.order is None:
        return Observations(records.table.shown(), records.observed, Ragged(counts), None)
    rows, chosen = records.order[records.observed], np.zeros(len(records.table), bool)
    chosen[rows] = True
    return Observations(records.table.shown(), chosen, Ragged(counts), np.argsort(rows))


def _blame(contents: Contents, steady: SteadyStates, unreported: Options | None) -> None:
    """A subject fails at a row whose steady state is NaN. It gets that row's status, and any row's doubt."""
    status = np.asarray(contents.arrays["status",])
    contents.arrays[DOUBTFUL] = np.asarray(contents.arrays[DOUBTFUL]) | steady.doubts()
    if unreported is not None:
        causes = steady.first_failures()
        status = np.where((status == Status.NOT_FINITE) & (causes > 0), causes, status)
        contents.arrays["status",] = status
        failed = np.bincount(status[status > Status.TERMINATED])
        Failures.tallied(failed, failed[:0], ()).report(status.size, unreported)


def _listed(loss: Any) -> list[Any]:
    return list(loss) if isinstance(loss, list | tuple) else [loss]


def _names_in(formulas: Iterable[Any]) -> set[str]:
    """Every name that they may read, and some more."""
    formulas = list(formulas)
    symbols = symbols_by_name(formula for formula in formulas if isinstance(formula, sp.Basic))
    texts = [each for each in formulas if isinstance(each, str)]
    texts += [name for name, symbol in symbols.items() if isinstance(symbol, Text)]
    return {*symbols, *texts, *re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w(])", " ".join(texts))}
