"""What the names in a problem's formulas stand for, in one of its models."""

from collections.abc import Callable, Mapping
from pathlib import Path

from kerngen.errors import suggest
from kerngen.petab.parameters import Parameters
from kerngen.petab.syntax import named, number, rewritten
from kerngen.petab.tables import Row, by_id, read_rows
from kerngen.readers.load import faults_of, load_network
from kerngen.readers.sbml.algebraic import match_rules
from kerngen.readers.sbml.network import Formula, Quantity, Species


def source(index: int) -> Formula:
    """A number that the host has for each x: see sources.py. The first ones are the estimates."""
    return Formula("source", number=index)


def read_mapping(files: list[Path]) -> dict[str, Row]:
    """The rows that give a model's id another name. The rest are notes."""
    rows = by_id(read_rows(files, ["petabEntityId"], ["modelEntityId"]), "petabEntityId")
    return {name: row for name, row in rows.items() if row.text("modelEntityId") not in ("", name)}


class Names:
    """Resolves a name to a number, a source, the time, or the "name" of something that the model must work out."""

    def __init__(self, file: Path, parameters: Parameters, mapping: Mapping[str, Row], version: int) -> None:
        # Conditions may add parameters.
        self.network = network = load_network(file)
        self.file, self.version, self._mapping = file, version, mapping
        with faults_of(file):
            self.algebraic = set(match_rules(network))
        self.ruled = {*network.assignment_rules, *network.kinetic_laws, *self.algebraic}
        # The ids whose values a simulation hands on to the next.
        moving = {*network.rate_rules, *network.event_targets()}
        self.states = [
            name
            for name, quantity in network.quantities.items()
            if (isinstance(quantity, Species) or name in moving) and name not in self.ruled
        ]
        values = {estimate.name: source(k) for k, estimate in enumerate(parameters.estimates)}
        values |= {name: number(value) for name, value in parameters.fixed.items()}
        # The parameter table, by the model's ids.
        self.table = {self.model_id(name): value for name, value in values.items()}
        for name, row in parameters.rows.items():
            self._require_free(self.model_id(name), row)
        self._constants = self.table.keys() - self.states

    def model_id(self, name: str) -> str:
        return self._mapping[name].text("modelEntityId") if name in self._mapping else name

    def has(self, name: str) -> bool:
        return name in self.network.quantities or name in self.network.kinetic_laws

    def target(self, name: str, row: Row, outputs: set[str]) -> str:
        """The id that a condition sets. `outputs` are the names that the problem's formulas read."""
        key = self.model_id(name)
        if key in self.table:
            raise row.fault(f"{name!r} is in the parameter table, so a condition cannot set it.")
        self._require_free(key, row)
        if not self.has(key):
            if name not in outputs or name in self._mapping:
                known = suggest(key, self.network.quantities)
                raise row.fault(f"the model has no {key!r} to set, and no formula reads it. {known}")
            self.network.quantities[key] = Quantity(None, constant=True)
        return key

    def resolved(
        self,
        formula: Formula,
        row: Row,
        placeholders: Mapping[str, Formula] | None = None,
        otherwise: Callable[[str], Formula | None] = lambda name: None,
    ) -> Formula:
        def meaning(part: Formula) -> Formula | None:
            if part.operator != "name":
                return None
            name, key = part.name, self.model_id(part.name)
            if placeholders and name in placeholders:
                return placeholders[name]
            if key in self._constants:
                return self.table[key]
            if self.has(key):
                return named(key)
            if name in self._mapping:
                raise self._mapping[name].fault(f"the model has no {key!r:.60}.")
            if found := otherwise(name):
                return found
            # Older problems write the time as t.
            if name == "time" or (name == "t" and self.version == 1):
                return Formula("time")
            known = suggest(name, [*self.table, *self.network.quantities, *(placeholders or ())])
            raise row.fault(f"{name!r} is neither in the model nor in the parameter table. {known}")

        return rewritten(formula, meaning)

    def _require_free(self, key: str, row: Row) -> None:
        if key in self.ruled:
            raise row.fault(
                f"{key!r} cannot be set, because a rule or a kinetic law of the model defines it."
            )
