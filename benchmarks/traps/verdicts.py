"""Judges a solver's results against the answers, and gets kerngen's."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import kerngen as kg
from benchmarks.traps.models import Batch

RIGHT, FLAGGED, WRONG = "right", "flagged", "silently wrong"
# float32 is solved at its own defaults, and judged as much more loosely.
TOLERANCES = {"float64": {"rtol": 1e-6, "atol": 1e-9}, "float32": {"rtol": 1e-4, "atol": 1e-6}}


class Outcome(NamedTuple):
    """One draw's end states, in the order of the equations, and any failure or warning that came with them."""

    states: np.ndarray
    flag: str = ""


@dataclass(frozen=True)
class Trial:
    """One model, and what a solver made of it."""

    batch: Batch
    draw: int
    outcome: Outcome
    rtol: float

    def errors(self) -> dict[str, tuple[float, float, float]]:
        """For each judged state: what was found, the answer, and the error as a multiple of that allowed.

        Allowed is 100 rtol of the answer, or rtol of the state's scale.
        """
        found, errors = dict(zip(self.batch.rhs, self.outcome.states, strict=True)), {}
        for state, answers in self.batch.answers.items():
            answer, scale = answers[self.draw]
            error = abs(found[state] - answer) / (self.rtol * max(100 * abs(answer), scale))
            errors[state.name] = (found[state], answer, np.inf if np.isnan(error) else error)
        return errors

    @property
    def error(self) -> float:
        return max(error for _, _, error in self.errors().values())

    @property
    def verdict(self) -> str:
        if self.error <= 1:
            return RIGHT
        return FLAGGED if self.outcome.flag else WRONG

    def __str__(self) -> str:
        """Enough to repeat the solve by hand."""
        batch, draw = self.batch, self.draw
        params = {symbol.name: float(values[draw]) for symbol, values in batch.params.items()}
        lines = [f"{self.verdict.upper()}: draw {draw} of {batch.title}", *batch.equations()]
        lines.append(f"span (0, {float(batch.ends[draw])!r}), params {params}")
        lines += [
            f"{name} = {found:.9g} for {answer:.9g}: {error:.3g} times the error allowed"
            for name, (found, answer, error) in self.errors().items()
            if error > 1 and not (self.outcome.flag and np.isnan(found))
        ]
        return "\n    ".join(lines + self.outcome.flag.splitlines())


def trials(batch: Batch, outcomes: list[Outcome], dtype: str = "float64") -> list[Trial]:
    return [Trial(batch, draw, outcome, TOLERANCES[dtype]["rtol"]) for draw, outcome in enumerate(outcomes)]


def kerngen_outcomes(batch: Batch, dtype: str = "float64", **options) -> list[Outcome]:
    """By `kg.solve` with these options. The numbers are always those of the whole batch's solve."""
    model, options = batch.model(), {"dtype": dtype, "progress": False} | TOLERANCES[dtype] | options

    def solve(members: slice | int) -> tuple[kg.Solution, str]:
        params = {symbol: values[members] for symbol, values in batch.params.items()}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", kg.KerngenWarning)
            solution = kg.solve(model, (0, batch.ends[members]), params=params, **options)
        return solution, "\n".join(
            str(w.message) for w in caught if issubclass(w.category, kg.KerngenWarning)
        )

    try:
        solution, warned = solve(slice(None))
    except kg.ModelError as refusal:
        return [Outcome(np.full(len(batch.rhs), np.nan), f"Refused: {refusal}")] * len(batch.ends)
    ends = np.stack([solution[state] for state in batch.rhs], -1).astype(float)
    # A warning is for a whole solve, so only a member's own solve shows whether it is meant. Failures warn too.
    return [Outcome(states, warned and solve(draw)[1]) for draw, states in enumerate(ends)]
