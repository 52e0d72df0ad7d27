"""The ensembles that are timed: a published problem with one parameter swept, and its reference values."""

import hashlib
from functools import cached_property

import numpy as np

from benchmarks.settings import BUILD
from benchmarks.swept import SweptProblem

CHECKED = 16
"""Members compared with the reference. Every ensemble's size is a multiple, so they are the same ones."""


class Ensemble(SweptProblem):
    """A swept problem that can judge a solver's results."""

    def error(self, ends: np.ndarray) -> float:
        return scaled_error(checked(ends), self.reference, self.floor)

    @cached_property
    def reference(self) -> np.ndarray:
        """SciPy's end states at its tightest tolerance; the last member must match the published values."""
        from benchmarks.scipy_solver import solver

        key = hashlib.sha256(repr((self, self.problem, CHECKED)).encode()).hexdigest()[:16]
        path = BUILD / "references" / f"{self.name}-{key}.npy"
        if not path.exists():
            method = "LSODA" if self.problem["stiff"] else "DOP853"
            ends = solver(self, method)(self.values(CHECKED), 3e-14)
            published = np.array([self.problem["reference"][state] for state in self.problem["initial"]])
            if not scaled_error(ends[-1], published, self.floor) < 1e-10:
                raise RuntimeError(f"The reference of {self.title} disagrees with the published values.")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, ends)
        return np.load(path)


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
