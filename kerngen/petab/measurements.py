"""The observable and measurement tables, as one record for each measurement."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kerngen.errors import InputError, suggest, warn
from kerngen.petab.experiments import Experiment, Experiments
from kerngen.petab.listing import Group, Listing
from kerngen.petab.names import Names, read_mapping
from kerngen.petab.parameters import Parameters
from kerngen.petab.priors import BASES
from kerngen.petab.syntax import formula_in
from kerngen.petab.tables import Row, by_id, read_rows
from kerngen.readers.sbml.network import Formula

_KINDS = ("observable", "noise")
_DISTRIBUTIONS = [f"{scale}{name}" for scale in ("", "log-", "log10-") for name in ("normal", "laplace")]
_CONDITIONS = ("simulationConditionId", "preequilibrationConditionId")
_LARGEST = 100_000  # Characters of one observable's formula, with the others that it reads written out.


@dataclass(frozen=True, eq=False)
class Measurement:
    row: Row
    names: Names
    experiment: Experiment
    # That of the experiment, for plots.
    title: str
    time: float
    value: float
    observable: Formula
    noise: Formula
    # What the logarithm of both sides is divided by; 0 if they are compared as they are.
    base: float
    is_laplace: bool


class _Observable:
    def __init__(self, name: str, row: Row, version: int) -> None:
        self.name, self.row = name, row
        self.formulas = [formula_in(row, f"{kind}Formula") for kind in _KINDS]
        scale, _, family = row.choice("noiseDistribution", _DISTRIBUTIONS, "normal").rpartition("-")
        transformation = row.choice("observableTransformation", BASES, scale or "lin")
        if scale and transformation != scale:
            raise row.fault(
                f"noiseDistribution is on the {scale} scale, and observableTransformation is not."
            )
        self.base, self.is_laplace = BASES[transformation], family == "laplace"
        self.reads = {name for formula in self.formulas for name in formula.names()}
        self._placeholders = {
            kind: self._numbered(kind) if version == 1 else row.items(f"{kind}Placeholders")
            for kind in _KINDS
        }
        listed = [name for names in self._placeholders.values() for name in names]
        for name in (name for name in listed if listed.count(name) > 1):
            raise row.fault(f"the placeholder {name!r:.60} is listed twice.")

    def _numbered(self, kind: str) -> list[str]:
        used = {name for name in self.reads if re.fullmatch(rf"{kind}Parameter\d+_{self.name}", name)}
        names = [f"{kind}Parameter{k + 1}_{self.name}" for k in range(len(used))]
        for name in (name for name in names if name not in used):
            raise self.row.fault(f"{name} is missing: placeholders count from 1, without gaps.")
        return names

    def overrides(self, row: Row, names: Names) -> dict[str, Formula]:
        """What a measurement's `row` puts in the place of each placeholder."""
        found = {}
        for kind, placeholders in self._placeholders.items():
            items = row.items(column := f"{kind}Parameters")
            if len(items) != len(placeholders):
                raise row.fault(
                    f"{column} has {len(items)} value(s), and {self.name!r} has {len(placeholders)} placeholder(s) "
                    "for them. Semicolons part the values."
                )
            for placeholder, item in zip(placeholders, items, strict=True):
                found[placeholder] = names.resolved(formula_in(row, column, item), row)
        return found


def read_measurements(listing: Listing, parameters: Parameters) -> list[Measurement]:
    read: set[str] = set()
    found = [each for group in listing.groups for each in _read(group, listing.version, parameters, read)]
    if not found:
        files = [str(file) for group in listing.groups for file in group.tables["measurement"]]
        raise InputError(f"There is no measurement in {', '.join(files) or 'the problem'}.")
    _warn_of_strays(parameters, {each.names for each in found}, read)
    return found


def _warn_of_strays(parameters: Parameters, models: set[Names], read: set[str]) -> None:
    """If its id is misspelt, a parameter keeps the model's value."""
    strays = [n for n in parameters.rows if n not in read and not any(m.has(m.model_id(n)) for m in models)]
    for name in strays[:1]:
        known = suggest(name, sorted({key for names in models for key in names.network.quantities}))
        others = f" The same holds for {len(strays) - 1} more." * (len(strays) > 1)
        message = f"{name!r} has no effect: no simulated model has it, and no table reads it.{others} {known}"
        warn(str(parameters.rows[name].fault(message)))


def _read(group: Group, version: int, parameters: Parameters, read: set[str]) -> Iterator[Measurement]:
    """Adds to `read` the names that its tables read."""
    optional = ["observableTransformation", "noiseDistribution", *(f"{kind}Placeholders" for kind in _KINDS)]
    listed = read_rows(
        group.tables["observable"], ["observableId", *(f"{k}Formula" for k in _KINDS)], optional
    )
    observables = {
        name: _Observable(name, row, version) for name, row in by_id(listed, "observableId").items()
    }
    required = ["observableId", "measurement", "time", *_CONDITIONS[: version == 1]]
    optional = [f"{kind}Parameters" for kind in _KINDS]
    optional += _CONDITIONS if version == 1 else ("experimentId", "modelId")
    rows = read_rows(group.tables["measurement"], required, optional)
    outputs = {
        name
        for row in rows
        for column in (f"{kind}Parameters" for kind in _KINDS)
        for item in row.items(column)
        for name in formula_in(row, column, item).names()
    }
    experiments = Experiments(group.tables, version, outputs.union(*(o.reads for o in observables.values())))
    read |= experiments.read
    mapping = read_mapping(group.tables["mapping"])

    @functools.cache
    def names_in(model: str) -> Names:
        return Names(group.models[model], parameters, mapping, version)

    # All conditions come first, since they may bring in parameters that observables read.
    models = [names_in(_model_of(row, group, version)) for row in rows]
    found = [experiments.of(row, names) for row, names in zip(rows, models, strict=True)]
    for row, names, experiment in zip(rows, models, found, strict=True):
        if (name := row.required("observableId")) not in observables:
            raise row.fault(f"there is no observable {name!r:.60}. {suggest(name, observables)}")
        observable, time, value = observables[name], row.number("time"), row.finite("measurement")
        if time < experiment.start or time == -math.inf:
            raise row.fault(
                f"the time {time:g} lies before the start of the simulation, at {experiment.start:g}."
            )
        if observable.base and value <= 0:
            raise row.fault(f"the measurement must be positive, since {name!r} is compared on a log scale.")
        formula, noise = _written_out(observable, observables, names, observable.overrides(row, names))
        title = experiments.title(row)
        yield Measurement(
            row, names, experiment, title, time, value, formula, noise, observable.base, observable.is_laplace
        )


def _model_of(row: Row, group: Group, version: int) -> str:
    name = row.text("modelId") if version == 2 else ""
    if not name and len(group.models) == 1:
        return next(iter(group.models))
    if name not in group.models:
        raise row.fault(
            f"modelId {name!r:.60} is none of the problem's models. {suggest(name, group.models)}"
        )
    return name


def _written_out(
    own: _Observable, observables: Mapping[str, _Observable], names: Names, overrides: dict[str, Formula]
) -> tuple[Formula, Formula]:
    """The two formulas, either of which may read observables."""
    pending: list[str] = []
    size = 0

    def of(name: str) -> Formula | None:
        nonlocal size
        if name not in observables:
            return None
        formula, row = observables[name].formulas[0], observables[name].row
        if name in pending:
            raise row.fault(f"observables go in a circle: {' -> '.join([*pending, name]):.300}.")
        if (size := size + len(row.text("observableFormula"))) > _LARGEST or len(pending) > 20:
            raise own.row.fault("it is too large with the observables that it reads written out.")
        pending.append(name)
        found = names.resolved(formula, row, overrides, of)
        pending.pop()
        return found

    return of(own.name) or own.formulas[0], names.resolved(own.formulas[1], own.row, overrides, of)
