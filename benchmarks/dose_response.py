"""The dose-response curve of a MAP kinase cascade, with the Michaelis-Menten steps of Kholodenko (2000).

Without its feedback, which would make it oscillate. Eight species, three conserved totals, and a steep switch.
"""

import functools

import libsbml
import numpy as np
from scipy.integrate import solve_ivp

import kerngen as kg
from benchmarks.settings import BUILD

START = {
    "MKKK": 90,
    "MKKK_P": 10,
    "MKK": 280,
    "MKK_P": 10,
    "MKK_PP": 10,
    "MAPK": 280,
    "MAPK_P": 10,
    "MAPK_PP": 10,
}
SPECIES = list(START)
# Substrate, product, the enzyme if it varies, its rate constant, and the Michaelis constant.
STEPS = [
    ("MKKK", "MKKK_P", "dose", 2.5, 10),
    ("MKKK_P", "MKKK", None, 0.25, 8),
    ("MKK", "MKK_P", "MKKK_P", 0.025, 15),
    ("MKK_P", "MKK_PP", "MKKK_P", 0.025, 15),
    ("MKK_PP", "MKK_P", None, 0.75, 15),
    ("MKK_P", "MKK", None, 0.75, 15),
    ("MAPK", "MAPK_P", "MKK_PP", 0.025, 15),
    ("MAPK_P", "MAPK_PP", "MKK_PP", 0.025, 15),
    ("MAPK_PP", "MAPK_P", None, 0.5, 15),
    ("MAPK_P", "MAPK", None, 0.5, 15),
]


def _write_sbml(path) -> None:
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel("cascade")
    cell, dose = model.createCompartment(), model.createParameter()
    cell.setId("cell"), cell.setSize(1), dose.setId("dose"), dose.setValue(1)
    for name, amount in START.items():
        species = model.createSpecies()
        species.setId(name), species.setCompartment("cell"), species.setInitialAmount(amount)
    for number, (substrate, product, enzyme, rate, half) in enumerate(STEPS):
        reaction = model.createReaction()
        reaction.setId(f"step{number}"), reaction.setReversible(False)
        reaction.createReactant().setSpecies(substrate), reaction.createProduct().setSpecies(product)
        if enzyme in START:
            reaction.createModifier().setSpecies(enzyme)
        law = f"{rate} * {enzyme or 1} * {substrate} / ({half} + {substrate})"
        reaction.createKineticLaw().setMath(libsbml.parseL3Formula(law))
    path.parent.mkdir(parents=True, exist_ok=True)
    libsbml.writeSBMLToFile(document, str(path))


def _slopes(_, y, dose):
    level, slopes = dict(zip(SPECIES, y, strict=True)) | {"dose": dose, None: 1}, dict.fromkeys(SPECIES, 0.0)
    for substrate, product, enzyme, rate, half in STEPS:
        flux = rate * level[enzyme] * level[substrate] / (half + level[substrate])
        slopes[substrate] -= flux
        slopes[product] += flux
    return list(slopes.values())


class DoseResponse:
    """The error is relative, in the worst species of the checked doses, against a long run of SciPy's."""

    def __init__(self) -> None:
        self.path = BUILD / "cascade.xml"
        _write_sbml(self.path)
        self._model = kg.load(self.path)

    def values(self, size: int) -> np.ndarray:
        return np.geomspace(0.01, 1, size)

    def solve(self, doses: np.ndarray, tolerance: float, **options) -> np.ndarray:
        tolerances = {"rtol": tolerance, "atol": tolerance * 1e-3}
        return kg.steady_state(self._model, params={"dose": doses}, save=SPECIES, **tolerances, **options).y

    @functools.cache  # noqa: B019
    def _reference(self, dose: float) -> np.ndarray:
        run = solve_ivp(
            _slopes, (0, 1e7), list(START.values()), "LSODA", args=(dose,), rtol=1e-12, atol=1e-16
        )
        return run.y[:, -1]

    def error(self, states: np.ndarray) -> float:
        some = np.linspace(0, len(states) - 1, 16).astype(int)
        right = np.array([self._reference(dose) for dose in self.values(len(states))[some]])
        return float(np.max(np.abs(states[some] / right - 1))) if np.isfinite(states).all() else np.inf
