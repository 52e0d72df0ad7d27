"""The ensembles that are timed: a published problem with one parameter swept, and its reference values."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import kerngen as kg
from benchmarks.settings import BUILD
from tests import problems

CHECKED = 16
"""Members compared with the reference. Every ensemble's size is a multiple, so they are the same ones."""


@dataclass(frozen=True)
class Ensemble:
    """`swept` runs evenly from just above `low` to its published value.

    `floor` is atol / rtol for every solver, and the size below which a state's error counts as absolute.
    `published` names the problem whose span and reference apply, if that is another one.
    """

    name: str
    title: str
    swept: str
    low: float
    floor: float = 1.0
    published: str | None = None

    @cached_property
    def problem(self) -> dict:
        other = problems.problem(self.published or self.name)
        return problems.problem(self.name) | {key: other[key] for key in ("t_span", "reference")}

    @property
    def model(self) -> kg.Model:
        return problems.model(self.name)

    @property
    def end(self) -> float:
        return float(self.problem["t_span"][1])

    @property
    def start(self) -> np.ndarray:
        return np.array(list(self.problem["initial"].values()), float)

    def values(self, size: int) -> np.ndarray:
        return sweep(self.low, self.problem["params"][self.swept], size)

    def error(self, ends: np.ndarray) -> float:
        return scaled_error(checked(ends), self.reference, self.floor)

    @cached_property
    def reference(self) -> np.ndarray:
        """SciPy's end states at its tightest tolerance; the last member must match the published values."""
        from benchmarks.peers import scipy_loop

        key = hashlib.sha256(repr((self, self.problem, CHECKED)).encode()).hexdigest()[:16]
        path = BUILD / "references" / f"{self.name}-{key}.npy"
        if not path.exists():
            method = "LSODA" if self.problem["stiff"] else "DOP853"
            ends = scipy_loop.entrant(self, method).solve(self.values(CHECKED), 3e-14)
            published = np.array([self.problem["reference"][state] for state in self.problem["initial"]])
            if not scaled_error(ends[-1], published, self.floor) < 1e-10:
                raise RuntimeError(f"The reference of {self.title} disagrees with the published values.")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, ends)
        return np.load(path)


def sweep(low: float, high: float, size: int) -> np.ndarray:
    return np.linspace(low, high, size + 1)[1:]


def checked(members: np.ndarray) -> np.ndarray:
    """The members that have a reference: those of the same sweep at size `CHECKED`."""
    stride = len(members) // CHECKED
    return members[stride - 1 :: stride]


def scaled_error(found: np.ndarray, expected: np.ndarray, floor: float = 1.0) -> float:
    return float(np.max(np.abs(found - expected) / (np.abs(expected) + floor)))


LORENZ = Ensemble("lorenz", "Lorenz", "rho", 0)
PLEIADES = Ensemble("pleiades", "Pleiades", "m7", 6.99)
HODGKIN_HUXLEY = Ensemble("hodgkin_huxley", "Hodgkin-Huxley", "Iext", 7)
ROBER = Ensemble("rober", "ROBER", "k1", 0.02, floor=1e-4, published="rober_dae")
HIRES = Ensemble("hires", "HIRES", "k7", 250, floor=1e-4)
POLLU = Ensemble("pollu", "POLLU", "k1", 0.25, floor=1e-4)
BRUSSELATOR = Ensemble("brusselator", "Brusselator, 64 states", "B", 4.5)
