"""What the rows of dosing records mean, and what is wrong with them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kerngen.dosing.table import ITEMS, Table, names_subjects, without_unit
from kerngen.errors import suggest, warn
from kerngen.inputs.arrays import Array

OBSERVATION, DOSE, OTHER, RESET, RESET_AND_DOSE = range(5)  # EVID
GIVEN_RATE, MODELLED_RATE, MODELLED_DURATION = 1, -1, -2  # By RATE
_DURATIONS = ("DUR", "TINF")  # Of other programs' layouts.
_DATES = ("DATE", "DAT1", "DAT2", "DAT3")


@dataclass(frozen=True)
class Doses:
    """The rows that have a dose, with 0 for nothing. Compartments count from 0."""

    rows: Array
    compartment: Array
    amount: Array
    rate: Array
    interval: Array
    additional: Array
    steady: Array

    def __getitem__(self, chosen: Array) -> "Doses":
        """By a mask."""
        return self if chosen.all() else self.taken(chosen)

    def taken(self, chosen: Array) -> "Doses":
        return Doses(*(column[chosen] for column in vars(self).values()))

    @property
    def kind(self) -> Array:
        """0 for a bolus, or what gives an infusion's rate."""
        return np.where(self.rate > 0, GIVEN_RATE, self.rate).astype(int)


class Records:
    """Rows are numbered subject by subject. `order` gives their places in the table, unless those are the same."""

    def __init__(self, table: Table, compartments: Sequence[str], covariates: Mapping[str, str]) -> None:
        """`covariates` has the header of each."""
        self.table = table
        self._check_headers()
        numeric = [header for item, header in table.items.items() if item not in ("ID", "CMT")]
        table.read([*numeric, *covariates.values()])
        self.order: Array | None = None
        self._find_subjects()
        self.time = self._item("TIME").astype(np.float64, copy=False)
        if not np.isfinite(self.time.sum()):
            self.refuse(~np.isfinite(self.time), lambda _: "TIME needs a finite number.")
        self.evid = self._read_evid()
        self.observed = self.evid == OBSERVATION
        acting = np.flatnonzero(~self.observed)
        # A first row has nothing to reset.
        self.resets = acting[(self.evid[acting] >= RESET) & ~self.is_first[acting]]
        self._doubt_dates()
        self.restarts = self._find_restarts()
        self.doses = self._read_doses(
            acting[np.isin(self.evid[acting], (DOSE, RESET_AND_DOSE))], compartments
        )
        self._check_switches(acting[self.evid[acting] == OTHER])
        self._check_foreign_columns(covariates)
        self.covariates = {name: self._read_covariate(header) for name, header in covariates.items()}

    def in_table(self, rows: Array) -> Array:
        return rows if self.order is None else self.order[rows]

    def subject_of(self, rows: Array) -> Array:
        """`rows` must not fall."""
        counts = np.diff(np.searchsorted(rows, self.first), append=len(rows))
        return np.repeat(np.arange(len(self.first)), counts)

    def column(self, header: str) -> Array:
        numbers = self.table.numbers(header)
        return numbers if self.order is None else numbers[self.order]

    def place(self, row: int) -> str:
        return self.table.place(row if self.order is None else self.order[row])

    def refuse(self, faulty: Array, cause: Callable[[int], str], rows: Array | None = None) -> None:
        """`faulty` has an item for each of `rows`, by default all. `cause` gets the place of one among those."""
        if faulty.any():
            index = int(faulty.argmax())
            raise self.table.error(f"{self.place(index if rows is None else rows[index])}: {cause(index)}")

    def _item(self, item: str) -> Array:
        return self.column(self.table.items[item])

    def _given(self, item: str) -> Array:
        """Where it is neither nothing nor 0."""
        if item not in self.table.items:
            return np.zeros(len(self.table), bool)
        values = self._item(item)
        return np.asarray((values > 0) | (values < 0) if values.dtype.kind == "f" else values != 0)

    def _check_headers(self) -> None:
        table = self.table
        for header in table.headers:
            if (bare := without_unit(header).upper()) in ITEMS and bare not in table.items:
                raise table.error(f"column {header!r} is not read as {bare}. Name it so, without a unit.")
            if "ID" not in table.items and names_subjects(header) and np.ptp(table.keys(header)):
                raise table.error(
                    f"column {header!r} is not read as ID, so all rows would be one subject's. Name it so."
                )
        for item in ("TIME", "AMT"):
            if item not in table.items:
                raise table.error(f"there is no column {item}, among {', '.join(table.headers):.200}.")

    def _find_subjects(self) -> None:
        """Sets the `first` and the `last` row of each, in the order of their first appearance."""
        count, self.first = len(self.table), np.zeros(1, np.intp)
        if "ID" in self.table.items:
            keys = self.table.keys(self.table.items["ID"])
            self.first = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
            heads = keys[self.first]
            self.refuse(heads != heads, lambda _: "ID is empty. Give it in every row.", self.first)
            _, earliest, runs = np.unique(heads, return_index=True, return_inverse=True)
            if len(earliest) < len(heads):
                subjects = np.repeat(earliest[runs], np.diff(self.first, append=count))
                self.order = np.argsort(subjects, kind="stable")
                self.first = np.flatnonzero(np.diff(subjects[self.order], prepend=-1))
        self.last, self.is_first = np.append(self.first[1:], count) - 1, np.zeros(count, bool)
        self.is_first[self.first] = True

    def _read_evid(self) -> Array:
        dosing = self._given("AMT") | self._given("RATE") | self._given("SS")
        if "EVID" not in self.table.items:
            return dosing.astype(np.int8)
        given = self._item("EVID")
        if given.dtype.kind == "f":
            given = np.where(np.isnan(given), dosing, given)
        with np.errstate(invalid="ignore"):
            evid = given.astype(np.uint8)
        self.refuse((evid != given) | (evid > RESET_AND_DOSE), lambda k: f"EVID is {given[k]:g}, not 0 to 4.")
        rows = np.flatnonzero(dosing)
        self.refuse(
            ~np.isin(evid[rows], (DOSE, RESET_AND_DOSE)),
            lambda k: f"it has AMT, RATE or SS, but EVID {evid[rows[k]]} gives no dose. Use 1 or 4.",
            rows,
        )
        return evid

    def _find_restarts(self) -> Array:
        time = self.time
        falls = time[1:] < time[:-1]
        falls[self.last[:-1]] = False
        rows = np.flatnonzero(falls) + 1
        self.refuse(
            self.evid[rows] < RESET,
            lambda k: (
                f"TIME runs backward, from {time[rows[k] - 1]} to {time[rows[k]]}. Only a reset, with EVID 3 "
                "or 4, may start it again."
            ),
            rows,
        )
        return rows

    def _read_doses(self, rows: Array, compartments: Sequence[str]) -> Doses:
        def read(item: str) -> Array:
            if item not in self.table.items:
                return np.zeros(len(rows))
            values = self.table.numbers(self.table.items[item])[self.in_table(rows)].astype(np.float64)
            self.refuse(np.isinf(values), lambda _: f"{item} needs a finite number.", rows)
            return np.nan_to_num(values)

        amount, rate, interval, additional, steady = map(read, ("AMT", "RATE", "II", "ADDL", "SS"))
        is_constant = (steady > 0) & (amount == 0)
        faults = [
            (amount < 0, amount, "AMT is negative ({:g})."),
            ((rate < 0) & ~np.isin(rate, (-1, -2)), rate, "RATE is {:g}. It may be positive, 0, -1 or -2."),
            (interval < 0, interval, "II is negative ({:g})."),
            ((additional < 0) | (additional % 1 != 0), additional, "ADDL is {:g}, and not a count."),
            (~np.isin(steady, (0, 1, 2)), steady, "SS is {:g}, not 0, 1 or 2."),
            (
                (steady > 0) & (amount > 0) & (interval == 0),
                steady,
                "a steady-state dose needs an interval in II.",
            ),
            ((additional > 0) & (interval == 0), additional, "ADDL is {:g}, and needs an interval in II."),
            (
                is_constant & (rate != 0) & ((interval > 0) | (rate == MODELLED_DURATION)),
                rate,
                "SS without AMT is a constant infusion, which takes no II, and a RATE that is positive or -1.",
            ),
            ((steady == 0) & (amount == 0) & (rate > 0), rate, "an infusion needs AMT, unless it has SS."),
        ]
        for faulty, values, cause in faults:
            self.refuse(faulty, lambda k: cause.format(values[k]), rows)  # noqa: B023
        return Doses(
            rows, self._read_compartments(rows, compartments), amount, rate, interval, additional, steady
        )

    def _read_compartments(self, rows: Array, names: Sequence[str]) -> Array:
        """As in NONMEM, a dose that names none goes to the first."""
        if "CMT" not in self.table.items:
            return np.zeros(len(rows), int)
        cells, codes = self.table.coded(self.table.items["CMT"], self.in_table(rows))
        known: dict[object, int] = {"": 0, 0: 0} | {k + 1: k for k in range(len(names))}
        known |= {name.casefold(): k for k, name in enumerate(names)}
        places = [
            names.index(cell) if cell in names else known.get(_number_or_name(cell), -1) for cell in cells
        ]
        found: Array = np.array(places, int)[codes]
        self.refuse(
            found < 0,
            lambda k: (
                f"CMT {cells[codes[k]]!r:.40} is an unknown compartment. Give a number from 1 to {len(names)}, "
                f"or a name. {suggest(cells[codes[k]], names)}"
            ),
            rows,
        )
        return found

    def _check_switches(self, rows: Array) -> None:
        if "CMT" in self.table.items and len(rows):
            cells, codes = self.table.coded(self.table.items["CMT"], self.in_table(rows))
            self.refuse(
                np.array([cell.startswith("-") for cell in cells])[codes],
                lambda _: "a negative CMT turns a compartment off, which is not supported.",
                rows,
            )

    def _check_foreign_columns(self, covariates: Mapping[str, str]) -> None:
        """Those that mean something elsewhere, and would be carried along unread."""
        table, doses = self.table, self.doses
        for header in table.headers:
            name = "" if header in covariates.values() else header.upper()
            if name in _DURATIONS:
                faulty = (self.column(header)[doses.rows] > 0) & (doses.rate == 0)
                cause = f"{header} is not read, so this would be a bolus. Give its RATE."
            elif name == "ADM" and "CMT" not in table.items:
                faulty = self.column(header)[doses.rows] > 1
                cause = f"{header} is not read, so this would enter the first compartment. Give its CMT."
            else:
                continue
            self.refuse(faulty, lambda _: cause, doses.rows)  # noqa: B023

    def _doubt_dates(self) -> None:
        """Beside a date, NONMEM takes TIME for the hour of the day."""
        table = self.table
        for header in table.headers:
            if header.upper() in _DATES and self.time.max() <= 24:
                days = np.nan_to_num(table.keys(header))[self.in_table(np.arange(len(table)))]
                if len(self.changes(days)):
                    warn(f"{table.origin}The column {header!r} is not read, so TIME must run on across days.")

    def _read_covariate(self, header: str) -> Array:
        """An empty cell has the value above it, or at a subject's start the first that is given."""
        values = self.column(header).astype(np.float64)
        self.refuse(np.isinf(values), lambda _: f"{header} needs a finite number.")
        if header in self.table.items.values():
            return np.nan_to_num(values)
        if (missing := np.isnan(values)).any():
            given = np.append(np.flatnonzero(~missing), len(values))
            earliest = given[np.searchsorted(given, self.first)]
            self.refuse(earliest > self.last, lambda _: f"the subject has no value of {header}.", self.first)
            values[self.first], missing[self.first] = values[earliest], False
            values = values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))]
        return values

    def changes(self, values: Array) -> Array:
        """The rows in which a column differs from the subject's row before."""
        differs = values[1:] != values[:-1]
        differs[self.last[:-1]] = False
        return np.flatnonzero(differs) + 1


def _number_or_name(cell: str) -> float | str:
    """NONMEM's own tables write 2 as 2.0000E+00."""
    return (
        float(cell.replace(",", "."))
        if re.fullmatch(r"\d+([.,]\d*)?([eE][-+]?\d+)?", cell)
        else cell.casefold()
    )
