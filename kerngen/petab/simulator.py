"""From estimates to each measurement's observable and noise, with their derivatives."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options
from kerngen.petab.experiments import at_time
from kerngen.petab.formulas import Formulas, Sums, chained
from kerngen.petab.measurements import Measurement
from kerngen.petab.sources import Sources
from kerngen.petab.stage import Stage, Tally
from kerngen.petab.syntax import rewritten
from kerngen.readers.sbml.network import Formula


class Simulated(NamedTuple):
    """For S members. The outputs are the M observables, and then their M scales of noise."""

    outputs: Array  # (2 M, S)
    table: Array  # (sources, S)
    tangents: Array | None  # (sources, S, directions)
    partials: Array  # (entries, S): of the outputs by the sources
    tally: Tally


class Simulator:
    """Estimates that no lane reads together share a direction, so a kernel carries as few as its lanes need."""

    def __init__(self, measurements: Sequence[Measurement], nominal: Array) -> None:
        self._count = count = len(nominal)
        self._sources = sources = Sources(count)
        formulas = [self._of_sources(m.observable, m) for m in measurements]
        self._formulas = Formulas(formulas + [self._of_sources(m.noise, m) for m in measurements])
        # Those that start from a steady state ask for its readings, and so are made first, and solved last.
        carried = [Stage(kind, sources) for kind in list(sources.readings) if kind.is_carried]
        self.stages = [Stage(kind, sources) for kind in sources.readings if not kind.is_carried] + carried
        behind, lanes = {index: frozenset([index]) for index in range(count)}, []
        for stage in self.stages:
            lanes.append(stage.estimates(behind))
            behind |= {index: lanes[-1][lane] for index, lane in stage.lanes.items()}
        self._directions = _shared_directions(list(itertools.chain(*lanes)), count)
        self.width = int(self._directions.max(initial=-1)) + 1
        # For each lane and direction, the estimate that it stands for there, or -1. Lane 0 is for no reading.
        owners, lane_of = [np.full((1, self.width), -1)], np.zeros(sources.count, int)
        for stage, own in zip(self.stages, lanes, strict=True):
            by_lane = np.full((len(own), self.width), -1)
            for lane, estimates in enumerate(map(list, own)):
                by_lane[lane, self._directions[estimates]] = estimates
            lane_of[list(stage.lanes)] = sum(map(len, owners)) + np.array(list(stage.lanes.values()))
            owners.append(by_lane)
            stage.connect(self._directions, by_lane, behind, sources.table(nominal[None]))
            _ = stage.model  # Its faults show as the problem is loaded.
        self._index(np.vstack(owners), lane_of)

    def _of_sources(self, formula: Formula, measurement: Measurement) -> Formula:
        def reading(part: Formula) -> Formula | None:
            where = measurement.names, measurement.experiment, measurement.time
            return self._sources.reading(*where, part.name) if part.operator == "name" else None

        return self._sources.with_constants(rewritten(at_time(formula, measurement.time), reading))

    def _index(self, owners: Array, lane_of: Array) -> None:
        rows, columns = self._formulas.rows, self._formulas.columns
        # The partial derivatives by estimates, and by readings that depend on some.
        self._direct = np.flatnonzero(columns < self._count)
        self._indirect = np.flatnonzero(owners.max(axis=1, initial=-1)[lane_of[columns]] >= 0)
        self._moved, first, places = np.unique(rows[self._indirect], return_index=True, return_inverse=True)
        self._by_output = Sums(places, len(self._moved))
        self._owners = owners[lane_of[columns[self._indirect[first]]]]
        self._by_source = Sums(columns, self._sources.count)
        self._read = np.flatnonzero(self._directions >= 0)

    def size(self, differentiated: bool) -> int:
        """About how many numbers one member takes."""
        plain = self._sources.count + len(self._formulas.rows) + self._formulas.count
        return plain + differentiated * (plain * self.width + self._formulas.count * self._count)

    def simulate(self, x: Array, options: Options, differentiation: str | None = None) -> Simulated:
        """For `x` of shape (S, P). In reverse mode, only steady states get their tangents."""
        table, tangents, tally = self._sources.table(x), None, Tally(np.zeros(len(x), int))
        if differentiation:
            tangents = np.zeros((*table.shape, self.width))
            tangents[self._read, :, self._directions[self._read]] = 1
        for stage in self.stages:
            is_forward = differentiation == "forward" or stage.kind.is_steady
            stage.fill(table, tangents if is_forward else None, options, tally)
        outputs, partials = self._formulas(table, slopes=differentiation is not None)
        # A comparison or a minimum could hide that a solve failed.
        failed = np.isnan(table[self._formulas.columns])
        if failed.any():
            entries, members = np.nonzero(failed)
            outputs[self._formulas.rows[entries], members] = np.nan
        return Simulated(outputs, table, tangents, partials, tally)

    def jacobian(self, found: Simulated) -> Array:
        """Of the outputs, after forward mode: (S, 2 M, P)."""
        assert found.tangents is not None
        rows, columns = self._formulas.rows, self._formulas.columns
        # The last column takes the directions that stand for nothing.
        jacobian = np.zeros((found.table.shape[1], self._formulas.count, self._count + 1))
        terms = chained(found.partials[self._indirect, :, None], found.tangents[columns[self._indirect]])
        jacobian[:, self._moved[:, None], self._owners] = self._by_output(terms).swapaxes(0, 1)
        jacobian[:, rows[self._direct], columns[self._direct]] += found.partials[self._direct].T
        return jacobian[..., :-1]

    def pull_back(self, found: Simulated, slopes: Array, options: Options) -> Array:
        """By reverse mode, the gradient (S, P) of the sum of `slopes` times the outputs."""
        assert found.tangents is not None
        by_source = self._by_source(slopes[self._formulas.rows] * found.partials)
        gradient = np.vstack([by_source[: self._count], np.zeros(slopes.shape[1])])
        for stage in (stage for stage in self.stages if len(stage.directions)):
            owners = stage.owners[:, stage.directions]
            if stage.kind.is_steady:
                own, owners = list(stage.lanes), owners[list(stage.lanes.values())]
                terms = chained(by_source[own, :, None], found.tangents[own][..., stage.directions])
            else:
                # What failed in the first pass would be counted twice.
                tally = Tally(found.tally.status) if found.tally.failures else found.tally
                terms = stage.pull_back(found.table, found.tangents, by_source, options, tally)
            np.add.at(gradient, owners, terms.swapaxes(1, 2))
        return gradient[:-1].T


def _shared_directions(lanes: Sequence[frozenset[int]], count: int) -> Array:
    """For each estimate, the first direction that no other has in any of its lanes; -1 if it is in none."""
    distinct = set(lanes)
    directions = np.full(count, -1)
    for index in sorted(set[int]().union(*distinct), key=lambda k: (-sum(k in lane for lane in distinct), k)):
        taken = set(
            directions[list(set[int]().union(*(lane for lane in distinct if index in lane)))].tolist()
        )
        directions[index] = next(d for d in itertools.count() if d not in taken)
    return directions
