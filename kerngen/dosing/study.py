"""A model and its dosing records."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from kerngen.dosing.covariates import find_covariates
from kerngen.dosing.design import make_design, read_formulas, state_names
from kerngen.dosing.events import dosed
from kerngen.dosing.formulas import data_for, refuse_time
from kerngen.dosing.ragged import Ragged
from kerngen.dosing.records import Records
from kerngen.dosing.routes import Design, prefix_for
from kerngen.dosing.schedule import Schedule
from kerngen.dosing.solution import Observations, StudySolution
from kerngen.dosing.steady import Settling
from kerngen.dosing.steady_loss import SteadyLoss
from kerngen.dosing.subjects import BySubject
from kerngen.dosing.table import Table
from kerngen.errors import InputError, KerngenError, warn
from kerngen.fitting.fit import check_options, model_loss
from kerngen.fitting.minimise import minimise, read_seed
from kerngen.fitting.model_loss import ModelLoss
from kerngen.fitting.names import read_estimates
from kerngen.fitting.result import Fit
from kerngen.inputs.arrays import Array, DataFrame, Names
from kerngen.inputs.options import LIMITS, Options, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.specify import directions_of, require_model
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results.contents import Contents
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_ensemble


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
        if isinstance(compartments, set | frozenset) and len(compartments) > 1:
            raise InputError("compartments must be a list, not a set: CMT counts them in their order.")
        names = state_names(model, model.rhs if compartments is None else compartments, "compartments")
        if not names:
            raise InputError("compartments must be a list of one or more states.")
        self._accumulators = state_names(model, () if accumulators is None else accumulators, "accumulators")
        table = records if isinstance(records, Table) else Table(records)
        for doubt in table.doubts if table is not records else ():
            warn(doubt)
        given = {"lag": lag, "fraction": fraction, "rate": rate, "duration": duration}
        self._model, formulas = read_formulas(model, table, names, given)
        self._records = read = Records(table, names, find_covariates(self._model, table, model))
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
        return self._solve(read_options(with_tables(self._model, options)))

    def fit(
        self,
        *,
        loss: Any = None,
        estimate: Mapping[Any, Any] | None = None,
        scale: Mapping[Any, Literal["log", "linear"]] | None = None,
        starts: int | Mapping[Any, ArrayLike] | DataFrame = 100,
        seed: int | None = None,
        each: bool = False,
        **options: Any,
    ) -> Fit:
        """As `kg.fit`, with columns as the data. The subjects share the estimates, or with `each` have their own."""
        check_options(options)
        read, _ = self._read(read_options(with_tables(self._model, options | {"loss": loss})))
        names = tuple(read_estimates(self._model, read, estimate, scale).names)
        for name in sorted(self._records.covariates.keys() & names):
            raise InputError(f"estimate names {name!r}, which a column of the records gives.")
        design = self._designed(read, names)
        settling = self._settling(design)
        model, span, read = self._problem(design, read, settling.placeholder() if settling else None)
        kind = ModelLoss if settling is None else functools.partial(SteadyLoss, settling)
        with self._in_own_names():
            objective = model_loss(model, span, read, estimate, scale, seed := read_seed(seed), each, kind)
        return minimise(objective, objective.estimates, starts, seed)

    def _solve(self, options: Options) -> StudySolution:
        options, inputs = self._read(options)
        lengths = {name: np.shape(values)[-1] for name, values in options.params.items() if np.ndim(values)}
        design = self._designed(options, directions_of(self._model, options.sensitivities, lengths))
        settling = self._settling(design)
        with self._in_own_names():
            steady = settling.solve(inputs, np.arange(len(self._subjects)), options) if settling else None
        model, span, whole = self._problem(design, options, steady.states if steady else None)
        if steady and steady.status.any():
            steady.report(self._records, options)
            whole = whole._replace(on_failure="ignore")
        with self._in_own_names():
            contents = solve_ensemble(model, span, whole, {self._id: self._subjects})._contents
        if steady:
            steady.blame(contents, options)
        return StudySolution(self._as_recorded(contents, prefix_for(self._model)), self._observations)

    @contextlib.contextmanager
    def _in_own_names(self) -> Iterator[None]:
        """An error does not offer the names that the records added to the model."""
        try:
            yield
        except KerngenError as error:
            added = rf"{prefix_for(self._model)}\w+"
            offers = (
                rf", {added}(?=[,.])|(?<=from: ){added}, | Choose from: {added}\.| Did you mean '{added}'\?"
            )
            error.args = (re.sub(offers, "", str(error)),)
            raise

    def _read(self, options: Options) -> tuple[Options, BySubject]:
        if options.saveat is not None:
            raise InputError("A study saves at its observations: add rows with EVID 0, and leave out saveat.")
        for name in sorted(options.params.keys() & self._records.covariates.keys()):
            raise InputError(f"{name!r} is given twice, once by a column of the records. Drop one.")
        if fires_reactions(options.method) and (
            self._design.settled or any(route.kinds for route in self._design.routes)
        ):
            raise InputError(f"{options.method} takes boluses, but no infusions or steady-state doses.")
        if self._design.restarts:
            refuse_time(self._model, options)
        inputs = BySubject(
            self._model, {"params": options.params, "initial": options.initial}, self._subjects
        )
        return options._replace(params=inputs.groups["params"], initial=inputs.groups["initial"]), inputs

    def _designed(self, options: Options, directions: tuple[str, ...]) -> Design:
        """Records of one kind share a kernel, so only what matters to it is noted."""
        design, declared = self._design, inventory(self._model)
        for name in directions:
            if name in map(name_of, design.changing):
                raise InputError(
                    f"There is no derivative by {name!r}, a covariate that changes within a subject."
                )
            if design.settled and (name in declared.states or name in declared.aliases):
                raise InputError(
                    f"With steady-state doses there is no derivative by the state {name!r}. Make its initial value "
                    "a parameter, and name that."
                )
        given = {*options.initial, *(name for name in directions if name in declared.states)}
        return replace(
            design,
            epsilon=LIMITS[options.dtype][0],
            given=frozenset(given if design.resets and design.changing else ()),
            directions=directions,
        )

    def _settling(self, design: Design) -> Settling | None:
        return Settling(self._model, design, self._records, self._accumulators) if design.settled else None

    def _problem(
        self, design: Design, options: Options, steady_states: Array | None
    ) -> tuple[Model, Any, Options]:
        """The model, span and options of a plain solve."""
        records, prefix, model = self._records, prefix_for(self._model), dosed(self._model, design)
        schedule, saveat = self._scheduled(design)
        names = set(map(name_of, model.params))
        arrays = schedule.arrays | {"steady_states": steady_states}
        params = {
            **options.params,
            **{name: values[records.first] for name, values in records.covariates.items()},
        }
        params |= {prefix + name: array for name, array in arrays.items() if prefix + name in names}
        data = data_for(self._model, records, self._observations.ragged, options)
        span = schedule.timeline.start, schedule.timeline.end
        return model, span, options._replace(params=params, saveat=saveat, data=data)

    def _scheduled(self, design: Design) -> tuple[Schedule, Array]:
        """And the times to save at."""
        if design.epsilon not in self._schedules:
            records = self._records
            schedule = Schedule(records, design, self._changes)
            if design.epsilon == LIMITS["float32"][0]:
                schedule.timeline.doubt_waits()
            turn, ragged = schedule.timeline.turn, self._observations.ragged
            saveat = self._times if turn is records.time else ragged.compact(turn[records.observed])
            self._schedules[design.epsilon] = schedule, saveat
        return self._schedules[design.epsilon]

    def _as_recorded(self, contents: Contents, prefix: str) -> Contents:
        """With the records' own times, and without the parameters and events that they added."""
        arrays = {
            key: array for key, array in contents.arrays.items() if not "".join(key[1:]).startswith(prefix)
        }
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
