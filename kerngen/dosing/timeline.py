"""The solver's time of each row.

Rows at one time act in the table's order, while a kernel saves only after all the events of an instant. So a row that
must wait for another is moved a few roundings later. Where TIME starts again, the solver's runs on.
"""

import numpy as np

from kerngen.dosing.records import DOSE, RESET_AND_DOSE, Records
from kerngen.inputs.arrays import Array

_TICK = 16  # In roundings of the time. An instant reaches back 8.
_LEAST_SCALE = 2**-10  # Of a subject's times, for a tick at 0.
_RESTART_TICKS = 16  # Room for the rows that end the occasion before.


class Timeline:
    """For each row: its `time` on a clock that never restarts, and its `turn`, which is that or some ticks later.

    A reset or a steady state replaces the states one tick before its row's turn, and so before that row's dose.
    """

    def __init__(self, records: Records, changes: Array, epsilon: float) -> None:
        """`changes` are the rows in which a covariate changes."""
        self._records, self._epsilon, doses = records, epsilon, records.doses
        self.time = self._running() if len(records.restarts) else records.time
        self.resets = records.resets[~records.is_first(records.resets)]
        self._replacing = np.union1d(self.resets, doses.rows[doses.steady > 0])
        self.turn = self._take_turns(np.union1d(np.union1d(self._replacing, doses.rows), changes))
        self.start, self.end = self.time[records.first], self.turn[records.last]
        # These end what is pending. A first row has nothing to end.
        stops = np.union1d(self.resets, doses.rows[doses.steady == 1])
        self.stops = stops[~records.is_first(stops)]

    def _running(self) -> Array:
        records, rows = self._records, self._records.restarts
        subjects, before = records.subject_of(rows), records.time[rows - 1]
        falls = before - records.time[rows]
        scale = np.bincount(subjects, np.abs(before) + falls)[subjects]
        shifts = falls + _RESTART_TICKS * _TICK * self._epsilon * scale
        # Occasion by occasion, since a sum over all subjects would lose their digits.
        ranks = np.arange(len(rows)) - np.searchsorted(subjects, subjects)
        for rank in range(1, ranks.max() + 1):
            later = np.flatnonzero(ranks == rank)
            shifts[later] += shifts[later - 1]
        heads = np.concatenate([records.first, rows])
        order = np.argsort(heads)
        lengths = np.diff(heads[order], append=len(records.time))
        return np.asarray(records.time + np.repeat(np.append(0.0 * records.first, shifts)[order], lengths))

    def tick(self, rows: Array) -> Array:
        records = self._records
        subjects = records.subject_of(rows)
        start, end = np.abs(self.time[records.first[subjects]]), np.abs(self.time[records.last[subjects]])
        scale = np.maximum(np.abs(self.time[rows]) + start, _LEAST_SCALE * end)
        return np.asarray(_TICK * self._epsilon * np.where(scale > 0, scale, _LEAST_SCALE))

    def _take_turns(self, acting: Array) -> Array:
        records = self._records
        is_first = records.is_first(acting)
        # Doses fire first at an instant, so nothing need wait for one.
        waits = ~is_first & ~np.isin(records.evid[acting - 1], (DOSE, RESET_AND_DOSE))
        gaps = self.tick(acting) * (waits.astype(int) + np.isin(acting, self._replacing))
        acting, is_first, gaps = acting[gaps > 0], is_first[gaps > 0], gaps[gaps > 0]
        if not len(acting):
            return self.time
        turn = self.time.copy()
        turn[acting[is_first]] += gaps[is_first]
        rows = np.union1d(acting, acting + 1)
        # Each pass hands the delays on by one row, so there are as many as rows at one time.
        while len(rows := rows[(rows < len(turn)) & ~records.is_first(rows)]):
            found = np.minimum(np.searchsorted(acting, rows), len(acting) - 1)
            earliest = turn[rows - 1] + np.where(acting[found] == rows, gaps[found], 0)
            late = earliest > turn[rows]
            turn[rows[late]] = earliest[late]
            rows = rows[late] + 1
        return turn

    def opening(self, rows: Array) -> Array:
        """When these rows set covariates and replace states."""
        early = np.maximum(self.turn[rows] - self.tick(rows), self.start[self._records.subject_of(rows)])
        return np.where(np.isin(rows, self._replacing), early, self.turn[rows])

    def until(self, rows: Array) -> Array:
        """When what these rows have left pending is dropped: at the subject's next stop, or just after its end."""
        records = self._records
        last = records.last[records.subject_of(rows)]
        stops = np.append(self.stops, len(self.time))[np.searchsorted(self.stops, rows, side="right")]
        return np.where(stops <= last, self.opening(np.minimum(stops, last)), self.turn[last] + self.tick(last))
