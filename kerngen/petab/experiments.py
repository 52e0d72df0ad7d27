"""The condition and experiment tables of both versions, as what is to be simulated."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kerngen.errors import suggest
from kerngen.kernel.parts.rest import HORIZON
from kerngen.petab.initial import InitialValues, lacks_value
from kerngen.petab.names import Names
from kerngen.petab.syntax import formula_in, named, number, rewritten
from kerngen.petab.tables import Row, by_id, read_rows
from kerngen.readers.sbml.network import Compartment, Formula, Network

# A parameter that turns from 0 to 1 with the changes of the period after a pre-equilibration.
BEGUN = "petab.begun"
# Pairs of a model's id and its new value, by id.
Changes = tuple[tuple[str, Formula], ...]
_Periods = list[tuple[float, dict[str, Formula]]]
_Condition = list[tuple[Row, str, Formula]]


@dataclass(frozen=True)
class Experiment:
    """One simulation. `initial` replaces the model's own initial values, and `later` are changes at given times.

    With `before`, the states that `initial` does not name start from the steady state of that experiment.
    """

    start: float = 0.0
    initial: Changes = ()
    later: tuple[tuple[float, Changes], ...] = ()
    before: "Experiment | None" = None


class Experiments:
    """Finds the experiment of a measurement."""

    def __init__(self, tables: Mapping[str, list[Path]], version: int, outputs: set[str]) -> None:
        self._version = version
        self._conditions = (_wide if version == 1 else _long)(tables["condition"])
        values = (value for changes in self._conditions.values() for _, _, value in changes)
        # The names that the problem's formulas read.
        self.read = outputs.union(*(value.names() for value in values))
        self._periods: dict[str, dict[float, list[Row]]] = {}
        for row in read_rows(tables["experiment"], ["experimentId", "time", "conditionId"]):
            if (time := row.number("time")) == math.inf:
                raise row.fault("a period cannot start at inf. Pre-equilibration starts at -inf.")
            self._periods.setdefault(row.identifier("experimentId"), {}).setdefault(time, []).append(row)
        self._found: dict[tuple[Names, str], Experiment] = {}

    def title(self, row: Row) -> str:
        if self._version == 2:
            return row.text("experimentId")
        conditions = row.text("preequilibrationConditionId"), row.required("simulationConditionId")
        return " then ".join(filter(None, conditions))

    def of(self, row: Row, names: Names) -> Experiment:
        key = names, self.title(row)
        if key not in self._found:
            self._found[key] = (self._of_conditions if self._version == 1 else self._of_periods)(row, names)
        return self._found[key]

    def _of_conditions(self, row: Row, names: Names) -> Experiment:
        changes = self._changes([row], "simulationConditionId", names, 0)
        if not row.text("preequilibrationConditionId"):
            return Experiment(initial=_pairs(changes))
        first = self._changes([row], "preequilibrationConditionId", names, 0)
        # A parameter that the second condition leaves out is the model's again, but a size is an initial value.
        quantities = names.network.quantities
        sizes = {
            key: first[key] for key in first.keys() - names.states if isinstance(quantities[key], Compartment)
        }
        second = InitialValues(names, changes := sizes | changes)
        if not names.network.events:
            before = Experiment(initial=_pairs(first))
            return Experiment(initial=_pairs(changes | second.constants()), before=before)
        # A trigger fires if the second condition makes it true, so that must be a change that the events see.
        constants = {*first, *names.network.initial_assignments}.difference(names.states)
        earlier = InitialValues(names, first)
        keys = changes.keys() | {key for key in constants if second.of(key) != earlier.of(key)}
        return _carried(names, first, 0, [(0, {key: second.of(key) for key in keys})])

    def _of_periods(self, row: Row, names: Names) -> Experiment:
        name = row.text("experimentId")
        if row.text("simulationConditionId") and not name:
            raise row.fault("simulationConditionId belongs to PEtab 1. Here it is experimentId.")
        if not name:
            return Experiment()
        if name not in self._periods:
            raise row.fault(f"there is no experiment {name!r:.60}. {suggest(name, self._periods)}")
        (start, rows), *rest = sorted(self._periods[name].items())
        first = self._changes(rows, "conditionId", names, start if math.isfinite(start) else 0)
        later = [(time, self._changes(rows, "conditionId", names, time, first=False)) for time, rows in rest]
        if math.isfinite(start):
            return Experiment(start, _pairs(first), _periods(later))
        return _carried(names, first, rest[0][0] if rest else 0, later)

    def _changes(
        self, users: Iterable[Row], column: str, names: Names, time: float, first: bool = True
    ) -> dict[str, Formula]:
        """Those of the conditions that the `users` name."""
        entries: dict[str, tuple[Row, Formula]] = {}
        for user in (user for user in users if user.text(column)):
            if (condition := user.text(column)) not in self._conditions:
                raise user.fault(
                    f"there is no condition {condition!r:.60}. {suggest(condition, self._conditions)}"
                )
            for row, name, value in self._conditions[condition]:
                if (key := names.target(name, row, self.read)) in entries:
                    raise row.fault(f"{name!r} is set twice at once: see row {entries[key][0].line} too.")
                entries[key] = row, value
        changes = {}
        for key, (row, written) in entries.items():
            value = names.resolved(written, row)
            if value == named(key):
                continue
            if first and key in value.names():
                raise row.fault(
                    f"the first period gives {key!r} its initial value, which cannot depend on itself."
                )
            changes[key] = at_time(value, time)
        return changes


def _carried(names: Names, first: dict[str, Formula], start: float, later: _Periods) -> Experiment:
    """One in which everything carries on from the steady state under the changes `first`."""
    opening = later[0][1] if later else {}
    # What gets its first value from the period at the start has it from the outset.
    constants = {
        key: value
        for key, value in opening.items()
        if lacks_value(names.network, key) and not any(value.names())
    }
    constants = {key: value for key, value in (constants | first).items() if key not in names.states}
    constants |= InitialValues(names, first).constants()
    if any(at_the_end(event.trigger, names.network) != event.trigger for event in names.network.events):
        later = [(start, opening | {BEGUN: number(1)}), *later[1:]]
    return Experiment(start, _pairs(constants), _periods(later), Experiment(initial=_pairs(first)))


def at_the_end(formula: Formula, network: Network) -> Formula:
    """As it is at the end of a pre-equilibration, with the rules written out through which it reads the time."""
    definitions = {**network.assignment_rules, **network.kinetic_laws}

    @functools.cache
    def late(part: Formula) -> Formula | None:
        if part.operator == "time":
            return number(HORIZON["float32"])
        if part.operator != "name" or part.name not in definitions:
            return None
        written = rewritten(definitions[part.name], late)
        return part if written == definitions[part.name] else written

    return rewritten(formula, late)


def _periods(later: _Periods) -> tuple[tuple[float, Changes], ...]:
    return tuple((time, _pairs(changes)) for time, changes in later if changes)


def at_time(formula: Formula, time: float) -> Formula:
    return rewritten(formula, lambda part: number(time) if part.operator == "time" else None)


def _pairs(changes: Mapping[str, Formula]) -> Changes:
    return tuple(sorted(changes.items(), key=lambda pair: pair[0]))


def _wide(files: list[Path]) -> dict[str, _Condition]:
    rows = by_id(read_rows(files, ["conditionId"], ["conditionName"]), "conditionId")
    return {
        name: [
            (row, column, formula_in(row, column))
            for column in row.cells
            if column not in ("conditionId", "conditionName") and row.text(column)
        ]
        for name, row in rows.items()
    }


def _long(files: list[Path]) -> dict[str, _Condition]:
    conditions: dict[str, _Condition] = {}
    for row in read_rows(files, ["conditionId", "targetId", "targetValue"]):
        change = row, row.identifier("targetId"), formula_in(row, "targetValue")
        conditions.setdefault(row.identifier("conditionId"), []).append(change)
    return conditions
