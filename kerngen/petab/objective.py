"""What a fit minimises: the negative logarithm of the likelihood times the priors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.fit import MOST_FORWARD, with_step_limit
from kerngen.fitting.minimise import minimise, read_seed
from kerngen.fitting.objective import Evaluation, Objective
from kerngen.fitting.plots import Panel
from kerngen.fitting.result import Fit
from kerngen.inputs.arrays import Array, by_name, numbers
from kerngen.inputs.options import Options, count
from kerngen.petab.likelihood import Likelihood
from kerngen.petab.panels import panels
from kerngen.petab.parameters import Estimate

# Every start waits for the slowest trajectory of each round.
_MAX_STEPS = 20_000


class Posterior(Objective):
    likelihood = True

    def __init__(self, likelihood: Likelihood, estimates: Sequence[Estimate], options: Options) -> None:
        options = with_step_limit(options, _MAX_STEPS)
        self._likelihood, self._mode = likelihood, likelihood.mode(options, MOST_FORWARD)
        self._priors = {k: estimate.prior for k, estimate in enumerate(estimates) if estimate.prior}
        self.options = options
        self.reweighted = any(each.is_laplace for each in likelihood.measurements) or any(
            prior.family == "laplace" for prior in self._priors.values()
        )
        self.width = max(2, min(self.width, likelihood.piece(differentiated=True)))

    def __call__(self, x: Array, members: Array) -> Evaluation:
        return self._evaluate(x, self.options, self._mode, expected=False)

    def matrix(self, x: Array, members: Array) -> Array:
        """In this process: the fit's executor may have closed since."""
        matrix = self._evaluate(x, self.options._replace(executor=None), "forward", expected=True).matrix
        assert matrix is not None
        return matrix

    def _evaluate(self, x: Array, options: Options, mode: str, expected: bool) -> Evaluation:
        # The optimiser has its own bar.
        options, likelihood = options._replace(progress=False), self._likelihood
        with np.errstate(all="ignore"):
            found = likelihood.derivatives(x, options, mode, "expected" if expected else "steering")[0]
            for k, prior in self._priors.items():
                value, slope, curvature = prior.terms(x[:, k], expected)
                found.loss += value
                found.gradient[:, k] += slope
                if found.matrix is not None:
                    found.matrix[:, k, k] += curvature
        return found

    def panels(self, x: Array, member: int) -> list[Panel]:
        return panels(self._likelihood, x, self.options._replace(executor=None, on_failure="ignore"))


def log_posterior(likelihood: Likelihood, estimates: Sequence[Estimate], x: Array, options: Options) -> Array:
    """A density of the linear values, for `x` of shape (S, P). Only points within the bounds are solved."""
    outside = (x < [each.low for each in estimates]) | (x > [each.high for each in estimates])
    inside, density = ~outside.any(axis=1), np.full(len(x), -np.inf)
    loss = likelihood.value(x[inside], options)
    with np.errstate(all="ignore"):
        for estimate, values in zip(estimates, x[inside].T, strict=True):
            if estimate.prior:
                loss += estimate.prior.terms(values)[0]
            if estimate.prior_is_of_log:
                loss += np.log(values)
    density[inside] = np.where(np.isfinite(loss), -loss, -np.inf)
    return density


def fit(likelihood: Likelihood, listed: Sequence[Estimate], starts: Any, seed: Any, options: Options) -> Fit:
    if not listed:
        raise InputError("There is nothing to fit: the parameter table estimates no parameter.")
    for each in (each for each in listed if each.low == each.high):
        raise InputError(f"The bounds of {each.name!r} are equal. To fix a parameter, do not estimate it.")
    columns = ((each.low, each.high, each.is_log, each.nominal) for each in listed)
    low, high, is_log, nominal = map(np.array, zip(*columns, strict=True))
    estimates = Estimates([each.name for each in listed], low, high, is_log, nominal)
    seed = read_seed(seed)
    return minimise(Posterior(likelihood, listed, options), estimates, _starts(listed, starts, seed), seed)


def _starts(estimates: Sequence[Estimate], starts: Any, seed: int) -> Any:
    """With those that the table has a distribution for. The optimiser draws the rest between their bounds."""
    if isinstance(starts, Mapping) or hasattr(starts, "columns"):
        given = by_name(starts, "starts")
    elif np.ndim(starts):
        points = np.atleast_2d(numbers(starts, "starts", "float64"))
        if points.shape[1:] != (len(estimates),):
            raise InputError(
                f"starts has the shape {np.shape(starts)}. It needs a row of {len(estimates)} values for each start."
            )
        return {estimate.name: column for estimate, column in zip(estimates, points.T, strict=True)}
    else:
        given = {}
    priors = {each.name: each.starts for each in estimates if each.starts and each.name not in given}
    if not priors:
        return starts
    size = max(map(np.size, given.values())) if given else count(starts, "starts")
    shares = np.random.default_rng(seed).random((size, len(priors))).T
    return given | {
        name: prior.quantiles(own) for (name, prior), own in zip(priors.items(), shares, strict=True)
    }
