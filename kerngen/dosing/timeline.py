"""The solver's time of each row.

Rows at one time act in the table's order, while a kernel saves only after all the events of an instant. So a row that
must wait for another is moved a few roundings later. Where TIME starts again, the solver's runs on.
"""

import numpy as np

from kerngen.dosing.records import DOSE, RESET_AND_DOSE, Records
from kerngen.errors import warn
from kerngen.inputs.arrays import Array

_TICK = 16  # In roundings of the time. An instant reaches back 8.
_LEAST_SCALE = 2**-10  # Of a subject's times, for a tick at 0.
_MOST_WAIT = 0.01  # Of the time to the next row.
_RESTART_TICKS = 16  # Room for the rows that end the occasion before.


class Timeline:
    """For each row: its `time` on a clock that never restarts, and its `turn`, which is that or some ticks later.

    A reset or a steady state replaces the states one tick before its row's turn, and so before that row's dose.
    """

    def __init__(self, records: Records, changes: Array, epsilon: float) -> None:
        """`changes` are the rows in which a covariate changes."""
        self._records, self._epsilon, doses = records, epsilon, records.doses
        self.time = self._running() if len(records.restarts) else records.time
        self.start = self.time[records.first]
        self._replacing, acting, stopping = np.zeros((3, len(self.time)), bool)
        self._replacing[records.resets] = self._replacing[doses.rows[doses.steady > 0]] = True
        acting[records.resets] = acting[doses.rows] = acting[changes] = True
        stopping[records.resets] = stopping[doses.rows[doses.steady == 1]] = True
        self._stops = np.append(np.flatnonzero(stopping), len(self.time))
        self.turn = self._take_turns(np.flatnonzero(acting))
        self.end = self.turn[records.last]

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

    def _tick(self, rows: Array) -> Array:
        subjects = self._records.subject_of(rows)
        start, least = np.abs(self.start), _LEAST_SCALE * np.abs(self.time[self._records.last])
        least[least + start == 0] = _LEAST_SCALE
        scale = np.maximum(np.abs(self.time[rows]) + start[subjects], least[subjects])
        return np.asarray(_TICK * self._epsilon * scale)

    def _take_turns(self, acting: Array) -> Array:
        records, is_first = self._records, self._records.is_first
        # Doses fire first at an instant, so nothing need wait for one.
        before, ticks = records.evid[acting - 1], np.zeros(len(self.time), np.int8)
        ticks[acting] = ~is_first[acting] & (before != DOSE) & (before != RESET_AND_DOSE)
        ticks[acting] += self._replacing[acting]
        if not len(rows := acting[ticks[acting] > 0]):
            return self.time
        turn = self.time.copy()
        # Each pass hands the delays on by one row, so there are as many as rows at one time.
        while len(rows):
            earliest = np.where(is_first[rows], self.time[rows], turn[rows - 1])
            waiting = ticks[rows] > 0
            earliest[waiting] += ticks[rows[waiting]] * self._tick(rows[waiting])
            late = earliest > turn[rows]
            turn[rows[late]] = earliest[late]
            rows = rows[late & (rows + 1 < len(turn))] + 1
        return turn

    def doubt_waits(self) -> None:
        """Warns where ticks are so long that a row acts noticeably late."""
        records, waits = self._records, self.turn - self.time
        gaps = np.diff(records.time, append=0)
        gaps[records.last] = 0
        for row in np.flatnonzero((gaps > 0) & (waits > _MOST_WAIT * gaps))[:1]:
            warn(
                f"In float32, {records.place(row)} acts {waits[row]:.2g} late, to keep its place among the rows at its "
                f"time, and the next follows after {gaps[row]:.2g}. Use dtype='float64'."
            )

    def opening(self, rows: Array) -> Array:
        """When these rows set covariates and replace states."""
        early = np.maximum(self.turn[rows] - self._tick(rows), self.start[self._records.subject_of(rows)])
        return np.where(self._replacing[rows], early, self.turn[rows])

    def until(self, rows: Array) -> Array:
        """When what these rows have left pending is dropped: at the subject's next stop, or just after its end."""
        last, subjects = self._records.last, self._records.subject_of(rows)
        stops = self._stops[np.searchsorted(self._stops, rows, side="right")]
        found, stopped = (self.end + self._tick(last))[subjects], stops <= last[subjects]
        found[stopped] = self.opening(stops[stopped])
        return np.asarray(found)
