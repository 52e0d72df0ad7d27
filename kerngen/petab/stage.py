"""The simulations that share a kernel: one solve, with a lane for each experiment and x."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from kerngen.inputs.arrays import Array
from kerngen.inputs.options import LIMITS, Options
from kerngen.model.model import Model
from kerngen.petab.blueprint import TIMES, Blueprint, base_name, saved_name, weight_name
from kerngen.petab.formulas import Formulas, Sums, chained, sources_in
from kerngen.petab.sources import Kind, Sources
from kerngen.readers.load import faults_of
from kerngen.results.failures import Failures
from kerngen.results.solution import Solution
from kerngen.run.ensemble import solve_unreported
from kerngen.run.repeats import Repeats
from kerngen.run.steady import as_solve
from kerngen.status import Status

# In units of rounding: beyond the few within which the solver takes two times for one.
_HEAD_START = 16


class _Saved(NamedTuple):
    """Where the readings of one id are: among the sources, and among the solution's lanes and times."""

    name: str
    sources: Array
    lanes: Array
    times: Array


@dataclass
class Tally:
    """How the trajectories of S members ended."""

    status: Array  # (S,): the worst of each member's first solve that had a failure.
    failures: Failures = field(default_factory=Failures)
    trajectories: int = 0

    def add(self, status: Array, failures: Failures) -> None:
        self.status = np.where(self.status > Status.TERMINATED, self.status, status.max(axis=0))
        self.failures += failures
        self.trajectories += status.size


class Stage:
    def __init__(self, kind: Kind, sources: Sources) -> None:
        self.kind, readings = kind, sources.readings[kind]
        self.experiments = list(dict.fromkeys(reading.experiment for reading in readings))
        lane_of = {experiment: lane for lane, experiment in enumerate(self.experiments)}
        # The lane of each of the sources that it fills.
        self.lanes = {index: lane_of[reading.experiment] for reading, index in readings.items()}
        times: list[set[float]] = [set() for _ in self.experiments]
        for reading, index in readings.items():
            times[self.lanes[index]].add(reading.time)
        self._times = _padded([sorted(own) for own in times])
        self._starts = np.array([[experiment.start] for experiment in self.experiments], dtype=float)
        self._ends = np.nanmax(self._times, axis=1, keepdims=True)
        places: dict[str, list[tuple[int, int, int]]] = {}
        for reading, index in readings.items():
            turn = int(np.searchsorted(self._times[self.lanes[index]], reading.time))
            places.setdefault(reading.id, []).append((index, self.lanes[index], turn))
        ids = sorted(places)
        self._saved = [_Saved(saved_name(k), *np.array(places[key]).T) for k, key in enumerate(ids)]
        self._blueprint = plan = Blueprint(kind, self.experiments, ids, sources)
        self._periods = _padded([[time for time, _ in experiment.later] for experiment in self.experiments])
        self._formulas = Formulas([formula for given in plan.inputs for formula in given.formulas])
        ends = np.cumsum([0, *(len(given.formulas) for given in plan.inputs)]).tolist()
        self._rows = list(map(slice, ends, ends[1:]))

    def estimates(self, behind: Mapping[int, frozenset[int]]) -> list[frozenset[int]]:
        """Those that each lane depends on, given those that are `behind` each source."""
        found = [set[int]() for _ in self.experiments]
        for given in self._blueprint.inputs:
            for row, formula in enumerate(given.formulas):
                lane = row * len(found) // len(given.formulas)
                found[lane].update(*(behind.get(index, ()) for index in sources_in(formula)))
        # Thousands of lanes may share thousands of estimates.
        with_own = functools.cache(frozenset(self._blueprint.own.values()).union)
        return [with_own(frozenset(lane)) for lane in found]

    def connect(
        self, directions: Array, owners: Array, behind: Mapping[int, frozenset[int]], nominal: Array
    ) -> None:
        """Gives each direction a parameter of the kernel as its handle.

        `directions` has each estimate's, and `owners` the estimate that a direction stands for in each lane, or -1.
        `nominal` is a table of the sources.
        """
        plan, self.owners = self._blueprint, owners
        self.directions = np.flatnonzero((owners >= 0).any(axis=0))
        own = {int(directions[index]): key for key, index in plan.own.items()}
        self._handles = {d: own.get(d, f"petab.handle{d}") for d in self.directions.tolist()}
        self._moving = []
        for given in plan.inputs:
            read = {index for formula in given.formulas for index in sources_in(formula)}
            estimates = set[int]().union(*(behind.get(index, ()) for index in read))
            self._moving.append(sorted({int(directions[index]) for index in estimates}))
        self._varying = np.flatnonzero(np.isin(self._formulas.columns, list(behind)))
        self._by_input = Sums(self._formulas.rows[self._varying], self._formulas.count)
        # Tolerances follow the sizes that a model has by default.
        with np.errstate(all="ignore"):
            sizes = np.abs(self._formulas(nominal, slopes=False)[0])
        typical = {key: nominal[index, 0] for key, index in plan.own.items()}
        typical |= {
            g.name: sizes[rows].max()
            for g, rows in zip(plan.inputs, self._rows, strict=True)
            if not g.is_indexed
        }
        self._defaults = {key: float(value) if np.isfinite(value) else 1.0 for key, value in typical.items()}

    @functools.cached_property
    def model(self) -> Model:
        with faults_of(self.kind.names.file):
            return self._blueprint.model(self._defaults, {})

    @functools.cached_property
    def _repeats(self) -> Repeats:
        return Repeats(self.model)

    @functools.cached_property
    def _differentiable(self) -> Model:
        if not any(self._moving):
            return self.model
        moving = zip(self._blueprint.inputs, self._moving, strict=True)
        handles = {given.name: [self._handles[d] for d in own] for given, own in moving}
        return self._blueprint.model(self._defaults, handles)

    def fill(self, table: Array, tangents: Array | None, options: Options, tally: Tally) -> None:
        """Writes its readings into the `table` of sources, and their derivatives into `tangents`."""
        tangents = tangents if len(self.directions) else None
        options = options._replace(save=[saved.name for saved in self._saved], differentiation=None)
        solution = self._solve(table, tangents, options, tally)
        for name, sources, lanes, times in self._saved:
            at = (lanes,) if self.kind.is_steady else (lanes, slice(None), times)
            table[sources] = solution[name][at]
            if tangents is not None:
                tangents[sources[:, None], :, self.directions] = solution.grad(name)[at].swapaxes(1, 2)

    def pull_back(
        self, table: Array, tangents: Array, slopes: Array, options: Options, tally: Tally
    ) -> Array:
        """By reverse mode, each lane's derivatives of the sum of `slopes` times the readings."""
        data, symbols = {}, self._differentiable.symbols
        for position, (_, sources, lanes, times) in enumerate(self._saved):
            # NaN skips a term, so an id may be undefined at the times when it is not read.
            shape = len(self._times), table.shape[1], self._times.shape[1]
            data[name := f"petab_slope{position}"] = np.full(shape, np.nan)
            data[name][lanes, :, times] = slopes[sources]
        loss = [sp.Symbol(name) * symbols[saved.name] for name, saved in zip(data, self._saved, strict=True)]
        options = options._replace(save=[], loss=loss, data=data, differentiation="reverse")
        return self._solve(table, tangents, options, tally).grad("loss")

    def _solve(self, table: Array, tangents: Array | None, options: Options, tally: Tally) -> Solution:
        model = self.model if tangents is None else self._differentiable
        params = self._parameters(table, tangents)
        if self._blueprint.network.assigned_later:
            params[TIMES] = self._period_times(options.dtype)[:, None]
        by = None if tangents is None else list(self._handles.values())
        options = options._replace(params=params, sensitivities=by)
        starts: Any
        ends: Any
        if self.kind.is_steady:
            # Fixed steps, if any were asked for, are for the time courses.
            model, (starts, ends), options = as_solve(model, None, None, options._replace(dt=None))
        else:
            starts, ends, options = self._starts, self._ends, options._replace(saveat=self._times[:, None])
        span = np.broadcast_to(starts, (len(self._starts), table.shape[1])), ends
        # Such models are mostly stiff, and more so at random points.
        stiff = options.dt is None
        if tangents is None and not self.kind.is_steady:
            # A sampler repeats this call with other numbers.
            solution, failures = self._repeats.solve_unreported(span, options, stiff)
        else:
            solution, failures = solve_unreported(model, span, options, stiff)
        tally.add(solution.status, failures)
        return solution

    def _parameters(self, table: Array, tangents: Array | None) -> dict[str, Array]:
        plan, formulas, lanes = self._blueprint, self._formulas, len(self.experiments)
        values, partials = formulas(table, slopes=tangents is not None)
        params = {key: table[index] for key, index in plan.own.items()}
        if tangents is not None:
            inner = tangents[formulas.columns[self._varying]]
            weights = self._by_input(chained(partials[self._varying, :, None], inner))
            for d in set[int]().union(*self._moving):
                # At the estimate's value, since a derivative's tolerance follows the size of what it is taken by.
                value = np.where(self.owners[:, d, None] < 0, 1, table[self.owners[:, d]])
                params[self._handles[d]] = params[base_name(self._handles[d])] = value
        for given, rows, moving in zip(plan.inputs, self._rows, self._moving, strict=True):
            found = {given.name: values[rows]}
            if tangents is not None:
                found |= {weight_name(given, self._handles[d]): weights[rows, :, d] for d in moving}
            for name, value in found.items():
                params[name] = (
                    value.reshape(lanes, plan.periods, -1).swapaxes(1, 2) if given.is_indexed else value
                )
        return params

    def _period_times(self, dtype: str) -> Array:
        """A period's changes come before the model's own events of that time, and so get an instant of their own."""
        hair = _HEAD_START * LIMITS[dtype][0] * np.maximum(abs(self._periods), abs(self._starts))
        found: Array = np.maximum(self._periods - hair * bool(self._blueprint.network.events), self._starts)
        return found - self._starts if self.kind.is_steady else found


def _padded(rows: list[list[float]]) -> Array:
    width = max(map(len, rows))
    return np.array([row + [np.nan] * (width - len(row)) for row in rows], dtype=float).reshape(
        len(rows), width
    )
