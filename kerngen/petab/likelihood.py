"""The negative log-likelihood and its derivatives, for x of shape (S, P)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from kerngen.errors import InputError, SolveError, warn
from kerngen.fitting.objective import Evaluation
from kerngen.inputs.arrays import Array
from kerngen.inputs.options import Options, read_options
from kerngen.kernel.families.catalogue import family_of, fires_reactions, method_named
from kerngen.petab.measurements import Measurement
from kerngen.petab.noise import Noise
from kerngen.petab.simulator import Simulated, Simulator
from kerngen.results.failures import Failures
from kerngen.status import Status

# The options of `solve` that the problem itself decides, or that make no sense for it.
_TAKEN = (
    "params",
    "initial",
    "saveat",
    "save",
    "summaries",
    "sensitivities",
    "loss",
    "data",
    "samples",
    "seed",
    "out",
    "reduce",
)
# A likelihood adds up errors in units of the noise, so it needs more digits than a plot does.
_TOLERANCES = {"rtol": 1e-8, "atol": 1e-12}
# A large batch is taken in pieces of about so many numbers.
_PIECE = 2**24
# Beyond so many directions, a plain solve and a reverse one cost less than forward mode does.
_MOST_FORWARD = 12


def solve_options(given: Mapping[str, Any], strict: bool = True) -> Options:
    """Unless `strict`, the default tolerances are those of `solve`."""
    keywords = {name: value for name, value in given.items() if value is not None}
    for name in (name for name in keywords if name in _TAKEN):
        raise InputError(f"A PEtab problem takes no option {name!r}: its tables say what is simulated.")
    options = read_options(keywords)
    if fires_reactions(options.method):
        raise InputError(
            f"A PEtab problem's likelihood is that of the rate equations, which {options.method} does not solve."
        )
    if strict and options.dtype == "float64" and options.dt is None:
        return read_options(_TOLERANCES | keywords)
    return options


class Likelihood:
    def __init__(self, measurements: Sequence[Measurement], nominal: Array) -> None:
        self.measurements, self.nominal = measurements, nominal
        self.simulator, self._noise = Simulator(measurements, nominal), Noise(measurements)

    def observables(self, x: Array, options: Options) -> Array:
        def compute(piece: Array) -> tuple[Array, Simulated]:
            found = self.simulator.simulate(piece, options)
            return found.outputs[: len(self.measurements)].T, found

        return self._in_pieces(compute, x, options, differentiated=False, checked=False)

    def value(self, x: Array, options: Options) -> Array:
        def compute(piece: Array) -> tuple[Array, Simulated]:
            found = self.simulator.simulate(piece, options)
            return self._noise.total(found.outputs), found

        return self._in_pieces(compute, x, options, differentiated=False)

    def gradient(self, x: Array, options: Options) -> Array:
        def compute(piece: Array) -> tuple[Array, Simulated]:
            evaluation, found = self.derivatives(piece, options, self.mode(options, _MOST_FORWARD))
            return evaluation.gradient, found

        return self._in_pieces(compute, x, options, differentiated=True)

    def mode(self, options: Options, most_forward: int) -> str:
        reversible = options.method is None or family_of(method_named(options.method).name).reverse_templates
        return options.differentiation or (
            "reverse" if reversible and self.simulator.width > most_forward else "forward"
        )

    def derivatives(
        self, x: Array, options: Options, mode: str, curvature: Literal["expected", "steering"] | None = None
    ) -> tuple[Evaluation, Simulated]:
        """Only forward mode gives a `curvature`."""
        found, matrix = self.simulator.simulate(x, options, mode), None
        value, slopes = self._noise.total(found.outputs), self._noise.slopes(found.outputs)
        if mode == "reverse":
            gradient = self.simulator.pull_back(found, slopes, options)
        else:
            jacobian = self.simulator.jacobian(found)
            gradient = (np.ascontiguousarray(slopes.T)[:, None] @ jacobian)[:, 0]
            if curvature:
                matrix = self._noise.curvature(found.outputs, jacobian, curvature == "expected")
        gradient[~np.isfinite(value)] = np.nan
        return Evaluation(value, gradient, matrix, found.tally.status, found.tally.failures), found

    def piece(self, differentiated: bool) -> int:
        """The most members to take at once."""
        return max(1, _PIECE // self.simulator.size(differentiated))

    def _in_pieces(
        self,
        compute: Callable[[Array], tuple[Array, Simulated]],
        x: Array,
        options: Options,
        differentiated: bool,
        checked: bool = True,
    ) -> Array:
        results, failures, total, fault = [], Failures(), 0, ""
        step, checked = self.piece(differentiated), checked and options.on_failure != "ignore"
        with np.errstate(all="ignore"):
            for first in range(0, max(len(x), 1), step):
                result, found = compute(x[first : first + step])
                results.append(result)
                failures, total = failures + found.tally.failures, total + found.tally.trajectories
                if checked and not fault and np.isnan(result).any():
                    fault = self._fault(found, result)
        failures.report(total, options)
        if fault and options.on_failure == "raise":
            raise SolveError(fault)
        if fault:
            warn(fault)
        return np.concatenate(results)

    def _fault(self, found: Simulated, result: Array) -> str:
        """Why a `result` is NaN though its trajectories succeeded, if one is."""
        solved = found.tally.status <= Status.TERMINATED
        for row, member in np.argwhere(np.isnan(self._noise.terms(found.outputs)) & solved)[:1]:
            measurement = self.measurements[row]
            value, scale = found.outputs[row :: len(self.measurements), member]
            rule = (
                "Both must be positive" if measurement.base else "Both must be finite, and the noise positive"
            )
            return str(measurement.row.fault(f"the observable is {value:g} and its noise {scale:g}. {rule}."))
        undefined = np.isnan(result).reshape(len(result), -1).any(axis=1) & solved
        if not undefined.any():
            return ""
        return (
            "The gradient is NaN, because the likelihood or a derivative is infinite. For the root of a value that "
            "stays at 0, use differentiation='forward'."
        )
