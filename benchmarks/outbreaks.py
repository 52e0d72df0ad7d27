"""Many small outbreaks, each with noisy counts of its own, to which three parameters are fitted."""

import numpy as np
import sympy as sp
from scipy.integrate import odeint
from scipy.optimize import least_squares

import kerngen as kg
from benchmarks.ensembles import CHECKED

TIMES, NOISE = np.arange(2.0, 34.0, 2.0), 0.01
GUESS = {"beta": 0.6, "gamma": 0.2, "i": 0.01}
BOUNDS = {"beta": (0.01, 10), "gamma": (0.01, 10), "i": (1e-5, 1)}
FLOOR = 1e-3  # atol over rtol.


def slope(state, t, beta, gamma):
    s, i = state
    return -beta * s * i, beta * s * i - gamma * i


class Outbreaks:
    """`values` are the counts of the infectious, and a result has a row of estimates for each member."""

    def __init__(self, most: int) -> None:
        s, i, beta, gamma = sp.symbols("s i beta gamma")
        rhs = dict(zip((s, i), slope((s, i), 0, beta, gamma), strict=True))
        self.model = kg.Model(rhs, initial={s: 1}, params={beta: None, gamma: None})
        chance = np.random.default_rng(0)
        rates, recoveries, seeds = (g * np.exp(chance.uniform(-0.3, 0.3, most)) for g in GUESS.values())
        inputs = {"params": {beta: rates, gamma: recoveries}, "initial": {i: seeds}}
        truth = kg.solve(self.model, (0, TIMES[-1]), saveat=TIMES, target="cpu", **inputs)["i"]
        self._counts = truth + chance.normal(0, NOISE, truth.shape)
        self._optima = np.array([_optimum(counts) for counts in self._counts[:CHECKED]])

    def values(self, size: int) -> np.ndarray:
        return self._counts[:size]

    def error(self, estimates: np.ndarray) -> float:
        if not np.isfinite(estimates).all():
            return np.inf
        return float(np.abs(estimates[:CHECKED] / self._optima - 1).max())

    def fit(self, counts: np.ndarray, tolerance: float, **options) -> np.ndarray:
        found = kg.fit(
            self.model,
            (0, TIMES[-1]),
            loss="(i - counts)**2",
            data={"counts": counts},
            saveat=TIMES,
            estimate=BOUNDS,
            starts=GUESS,
            each=True,
            rtol=tolerance,
            atol=tolerance * FLOOR,
            **options,
        )
        return np.stack(list(found.best.values()), axis=1)


def _optimum(counts: np.ndarray) -> np.ndarray:
    def misfit(logs):
        beta, gamma, i = np.exp(logs)
        return odeint(slope, (1, i), [0, *TIMES], (beta, gamma), rtol=1e-12, atol=1e-15)[1:, 1] - counts

    start = np.log(list(GUESS.values()))
    return np.exp(
        least_squares(misfit, start, "3-point", diff_step=1e-4, ftol=1e-14, xtol=1e-12, gtol=None).x
    )
