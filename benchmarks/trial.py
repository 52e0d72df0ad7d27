"""A virtual trial: two compartments with a depot and an effect, 15 doses and 241 observations for each subject."""

import numpy as np
import pandas as pd
import sympy as sp
from scipy.integrate import solve_ivp

import kerngen as kg

STATES = ("depot", "central", "tissue", "effect")
DOSES = {12.0 * n: 1e4 for n in range(10)} | {120 + 24.0 * n: 2e4 for n in range(5)}
TIMES = np.arange(241.0)
CHECKED = 8  # The first subjects, whose values are compared.
# Both SymPy and rxode2 read these.
SLOPES = (
    "-0.294 * depot",
    "0.294 * depot - (CL + 10.5) * central / V + 10.5 * tissue / 297",
    "10.5 * central / V - 10.5 * tissue / 297",
    "1 - (1 - central / V / (200 + central / V)) * effect",
)
MODEL = kg.Model(
    dict(zip(STATES, SLOPES, strict=True)),
    initial=dict(zip(STATES, (0, 0, 0, 1), strict=True)),
    params={"CL": None, "V": None},
)


def parameters(subjects: int) -> dict[str, np.ndarray]:
    spread = np.random.default_rng(1).lognormal(0, 0.3, (subjects, 2))
    return {"CL": 18.6 * spread[:, 0], "V": 40.2 * spread[:, 1]}


def records(subjects: int) -> pd.DataFrame:
    """Each dose has a row, after the trough that is observed at its time."""
    time, amount = np.r_[TIMES, list(DOSES)], np.r_[0 * TIMES, list(DOSES.values())]
    order = np.argsort(time, kind="stable")
    one = {"TIME": time, "EVID": (amount > 0).astype(int), "AMT": amount, "CMT": 1 + (amount == 0)}
    ids = np.repeat(np.arange(1, subjects + 1), len(time))
    return pd.DataFrame({"ID": ids} | {name: np.tile(cells[order], subjects) for name, cells in one.items()})


def solve(table: pd.DataFrame, params, method: str, tolerance: float) -> pd.DataFrame:
    options = {"method": method, "rtol": tolerance, "atol": tolerance, "target": "cpu", "threads": 1}
    return kg.Study(MODEL, table).solve(params=params, **options).to_dataframe()


def reference() -> np.ndarray:
    """By SciPy, with a row for each observation of the checked subjects."""
    slope = sp.lambdify(
        [sp.symbols("t"), sp.symbols(STATES), *sp.symbols("CL V")], list(map(sp.sympify, SLOPES))
    )
    rows = []
    for values in zip(*parameters(CHECKED).values(), strict=True):
        rows.append(np.array([0, 0, 0, 1.0]))
        for (start, amount), end in zip(DOSES.items(), [*list(DOSES)[1:], TIMES[-1]], strict=True):
            state, times = rows[-1] + np.array([amount, 0, 0, 0]), np.arange(start + 1, end + 1)
            rows += list(
                solve_ivp(
                    slope, (start, end), state, "DOP853", times, args=values, rtol=1e-13, atol=1e-13
                ).y.T
            )
    return np.array(rows)


def error(found: np.ndarray, expected: np.ndarray) -> float:
    """The worst, relative to each state's largest value. The depot is left out: rxode2 has no troughs of it."""
    return float((np.abs(found - expected) / np.abs(expected).max(axis=0))[:, 1:].max())
