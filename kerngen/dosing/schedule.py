"""The arrays of the events in `events.py`, with a row for each subject."""

from collections.abc import Mapping

import numpy as np

from kerngen.dosing.ragged import Ragged, places
from kerngen.dosing.records import Doses, Records
from kerngen.dosing.routes import Design, Route
from kerngen.dosing.timeline import Timeline
from kerngen.inputs.arrays import Array
from kerngen.model.expressions import name_of

_MOST_DOSES = 10**8


def taking(route: Route, doses: Doses) -> Array:
    """Which of the doses go this way."""
    is_kind = (doses.rate != 0) == bool(route.kinds)
    return np.asarray((doses.compartment == route.compartment) & is_kind & (doses.amount > 0))


class Schedule:
    """`arrays` go by their names without the prefix. They lack only the steady states themselves."""

    def __init__(self, records: Records, design: Design, changes: Array) -> None:
        self._records, self._design = records, design
        self.timeline = timeline = Timeline(records, changes, design.epsilon)
        self.arrays: dict[str, Array] = {"start": timeline.start}
        self._add("change", changes, {"time": timeline.opening(changes), **self._covariates(changes)})
        resets = records.resets
        shifts = timeline.time[resets] - records.time[resets]
        self._add("reset", resets, {"time": timeline.opening(resets), "shift": shifts})
        steady = records.doses[records.doses.steady > 0]
        self._add("steady", steady.rows, {"time": timeline.opening(steady.rows), "adds": steady.steady - 1})
        for route in design.routes:
            doses = records.doses[taking(route, records.doses)]
            self._add_doses(route.name, doses)
            self._add_earlier(f"earlier_{route.name}", doses[doses.steady > 0])

    def _add(self, group: str, rows: Array, columns: Mapping[str, Array]) -> None:
        if len(rows):
            ragged = Ragged.of(self._records.subject_of(rows), len(self._records.first))
            self.arrays |= {f"{group}_{name}": ragged.compact(items) for name, items in columns.items()}

    def _covariates(self, rows: Array) -> dict[str, Array]:
        covariates = self._records.covariates
        return {str(n): covariates[name_of(symbol)][rows] for n, symbol in enumerate(self._design.changing)}

    def _repeated(self, doses: Doses, counts: Array) -> tuple[Array, Array, dict[str, Array]]:
        """Each dose so often, an interval apart: which it is, its number from 0, and its columns."""
        timeline, (each, number) = self.timeline, places(counts)
        rows = doses.rows[each]
        time = timeline.time[rows] + number * doses.interval[each]
        columns = {
            "time": time,
            # As in NONMEM, a dose without a row of its own goes before the rows at its time.
            "turn": np.maximum(time, timeline.turn[rows]),
            "until": timeline.until(doses.rows)[each],
            "amount": doses.amount[each],
            "rate": doses.rate[each],
        }
        return each, number, columns | self._covariates(rows)

    def _add_doses(self, group: str, doses: Doses) -> None:
        records, timeline = self._records, self.timeline
        left = timeline.until(doses.rows) - timeline.time[doses.rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            counts = 1 + np.fmin(doses.additional, np.maximum(np.ceil(left / doses.interval) - 1, 0))
        records.refuse(
            np.cumsum(counts) > _MOST_DOSES,
            lambda _: f"ADDL brings the doses to more than the limit of {_MOST_DOSES:,}.",
            doses.rows,
        )
        each, _, columns = self._repeated(doses, counts.astype(np.intp))
        rows = doses.rows[each]
        subjects, turn = records.subject_of(doses.rows)[each], columns["turn"]
        # Regimens may overlap, and kernels are fastest with times in order.
        if ((turn[1:] < turn[:-1]) & (subjects[1:] == subjects[:-1])).any():
            order = np.lexsort((turn, subjects))
            columns = {name: items[order] for name, items in columns.items()}
        self._add(group, rows, columns)

    def _add_earlier(self, group: str, doses: Doses) -> None:
        each, number, columns = self._repeated(doses, np.full(len(doses.rows), 2))
        self._add(group, doses.rows[each], columns | {"interval": doses.interval[each], "rest": 1.0 * number})
