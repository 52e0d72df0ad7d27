"""The negative log-likelihood and its derivatives, for x of shape (S, P)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kerngen.errors import InputError, SolveError, warn
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import read_options
from kerngen.petab.measurements import Measurement
from kerngen.petab.noise import Noise
from kerngen.petab.simulator import Simulated, Simulator

# The options of `solve` that the problem itself decides, or that make no sense for it.
_TAKEN = "params initial saveat save summaries sensitivities loss data samples seed out reduce".split()
# A likelihood adds up errors in units of the noise, so it needs more digits than a plot does.
_TOLERANCES = {"rtol": 1e-8, "atol": 1e-12}
# A large batch is taken in pieces of about so many numbers.
_PIECE = 2**24
# Beyond so many directions, a plain solve and a reverse one cost less than forward mode does.
_MOST_FORWARD = 12


def solve_options(given: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value is not None}
    for name in (name for name in options if name in _TAKEN):
        raise InputError(f"A PEtab problem takes no {name}=: its tables and x say what is simulated.")
    return _TOLERANCES | options if read_options(options).dtype == "float64" else options


class Likelihood:
    def __init__(self, measurements: Sequence[Measurement], nominal: Array) -> None:
        self._measurements = measurements
        self.simulator, self.noise = Simulator(measurements, nominal), Noise(measurements)

    def observables(self, x: Array, options: Mapping[str, Any]) -> Array:
        def compute(piece: Array) -> Array:
            return self.simulator.simulate(piece, options).outputs[: len(self._measurements)].T

        return self._in_pieces(compute, x, self.simulator.size(False))

    def value(self, x: Array, options: Mapping[str, Any]) -> Array:
        def compute(piece: Array) -> Array:
            return self.total(self.simulator.simulate(piece, options), options)

        return self._in_pieces(compute, x, self.simulator.size(False))

    def gradient(self, x: Array, options: Mapping[str, Any]) -> Array:
        options = dict(options)
        mode = options.pop("differentiation", None) or self.usual_mode(options)
        return self._in_pieces(
            lambda piece: self.derivatives(piece, options, mode)[1], x, self.simulator.size(True)
        )

    def usual_mode(self, options: Mapping[str, Any]) -> str:
        can_reverse = not str(options.get("method")).startswith(("bdf", "kvaerno"))
        return "reverse" if can_reverse and self.simulator.width > _MOST_FORWARD else "forward"

    def derivatives(self, x: Array, options: Mapping[str, Any], mode: str) -> tuple[Array, Array]:
        found = self.simulator.simulate(x, options, mode)
        value, slopes = self.total(found, options), self.noise.slopes(found.outputs)
        if mode == "reverse":
            gradient = self.simulator.pull_back(found, slopes, options)
        else:
            gradient = (np.ascontiguousarray(slopes.T)[:, None] @ self.simulator.jacobian(found))[:, 0]
        return value, np.where(np.isfinite(value)[:, None], gradient, np.nan)

    def total(self, found: Simulated, options: Mapping[str, Any]) -> Array:
        terms = self.noise.terms(found.outputs)
        value = self.noise.total(terms)
        if options.get("on_failure") != "ignore" and np.isnan(value).any():
            # The solves have reported their own failures.
            solved = np.all([np.asarray(solution.ok).all(axis=0) for solution in found.solutions], axis=0)
            for row, member in np.argwhere(np.isnan(terms) & solved)[:1]:
                self._report(int(row), found.outputs[:, member], options)
        return value

    def _report(self, row: int, outputs: Array, options: Mapping[str, Any]) -> None:
        measurement, scale = self._measurements[row], outputs[len(self._measurements) + row]
        rule = "both must be positive" if measurement.base else "the noise must be positive"
        cause = f"the observable is {outputs[row]:g} and its noise {scale:g}, where {rule}."
        message = f"The likelihood is NaN. {measurement.row.fault(cause)}"
        if options.get("on_failure") == "raise":
            raise SolveError(message)
        warn(message)

    def _in_pieces(self, compute: Callable[[Array], Array], x: Array, size: int) -> Array:
        step = max(1, _PIECE // size)
        with np.errstate(all="ignore"):
            return np.concatenate(
                [compute(x[first : first + step]) for first in range(0, max(len(x), 1), step)]
            )
