"""Published reaction networks as ensembles, from the PEtab benchmark collection (Hass et al., 2019)."""

import csv
import os
import re
from pathlib import Path

import libsbml
import numpy as np

import kerngen as kg
from benchmarks.ensembles import CHECKED, checked
from benchmarks.settings import BUILD

FOLDER_VARIABLE = "KERNGEN_PETAB"
NAMES = (
    *("Armistead", "Crauste", "Bruno", "Boehm", "Elowitz", "Brannmark"),
    *("Zheng", "Bachmann", "Lucarelli", "SalazarCavazos", "Smith", "Chen"),
)
SAVES, FLOOR, SPREAD = 51, 1e-3, 0.1


def folder_of(name: str) -> Path | None:
    collection = os.environ.get(FOLDER_VARIABLE)
    return next(Path(collection).glob(f"{name}_*"), None) if collection else None


def _rows(folder: Path, table: str) -> list[dict[str, str]]:
    with next(folder.glob(f"{table}*.tsv")).open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def _assign(sbml, name: str, value: float) -> None:
    if (species := sbml.getSpecies(name)) is not None:
        amount = species.getHasOnlySubstanceUnits()
        (species.setInitialAmount if amount else species.setInitialConcentration)(value)
    elif (parameter := sbml.getParameter(name)) is not None:
        parameter.setValue(value)
    sbml.removeInitialAssignment(name)


class Network:
    """The model at its nominal values and in its last condition, up to the last measurement.

    Members differ in those of the problem's parameters that no initial value follows.
    """

    def __init__(self, folder: Path) -> None:
        document = libsbml.readSBML(str(next(folder.glob("*.xml"))))
        sbml = document.getModel()
        nominal = {row["parameterId"]: row["nominalValue"] for row in _rows(folder, "parameters")}
        if folder.name.startswith("Crauste"):
            # At the nominal rate, the pathogen grows without bound in half of the members.
            nominal["rho_P"] = "0.04"
        for name, value in (nominal | _rows(folder, "experimentalCondition")[-1]).items():
            if not name.startswith("condition"):
                _assign(sbml, name, float(nominal.get(value, value)))
        self.path = BUILD / "networks" / f"{folder.name}.xml"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        libsbml.writeSBML(document, str(self.path))
        self.model = kg.load(self.path)
        self.end = max(float(row["time"]) for row in _rows(folder, "measurementData"))
        starts = " ".join(libsbml.formulaToL3String(a.getMath()) for a in sbml.getListOfInitialAssignments())
        free = {str(symbol): value for symbol, value in self.model.params.items()}
        listed = nominal.keys() - set(re.findall(r"\w+", starts))
        self.defaults = {name: value for name, value in free.items() if name in listed}
        # As the file's formulas read them.
        self.species = [
            each.getId() if each.getHasOnlySubstanceUnits() else f"[{each.getId()}]"
            for each in sbml.getListOfSpecies()
        ]
        # What turns a concentration into that.
        self.volumes = np.array(
            [
                sbml.getCompartment(each.getCompartment()).getSize() if name[0] != "[" else 1
                for each, name in zip(sbml.getListOfSpecies(), self.species, strict=True)
            ]
        )
        self.reference: np.ndarray

    def values(self, size: int) -> np.ndarray:
        """A row of parameters for each member. The checked ones are the same at every size."""
        noise = np.random.default_rng(size).standard_normal((size, len(self.defaults)))
        checked(noise)[:] = np.random.default_rng(0).standard_normal((CHECKED, len(self.defaults)))
        return np.array(list(self.defaults.values())) * np.exp(SPREAD * noise)

    def error(self, found) -> float:
        """`found` is a Solution, or an array by member, time and species."""
        if isinstance(found, kg.Solution):
            found = np.stack([found[name] for name in self.species], -1)
        gaps = np.abs(checked(found) - self.reference) / (np.abs(self.reference) + FLOOR)
        return float(np.nan_to_num(gaps, nan=np.inf).max())

    def solve(self, values: np.ndarray, tolerance: float, **options) -> kg.Solution:
        params = dict(zip(self.defaults, values.T, strict=True))
        options |= {"rtol": tolerance, "atol": tolerance * FLOOR, "on_failure": "ignore"}
        return kg.solve(self.model, (0, self.end), params=params, saveat=SAVES, **options)
