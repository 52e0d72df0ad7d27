"""A PEtab problem: its likelihood, gradient, simulations and fit."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerngen.errors import InputError, suggest
from kerngen.fitting.result import Fit, estimate_columns
from kerngen.inputs.arrays import Array, numbers
from kerngen.inputs.options import Options
from kerngen.petab.likelihood import Likelihood, solve_options
from kerngen.petab.listing import read_listing, require_local
from kerngen.petab.measurements import Measurement, read_measurements
from kerngen.petab.objective import fit, log_posterior
from kerngen.petab.parameters import Estimate, read_parameters
from kerngen.petab.simulations import simulation_table


def load(path: str | os.PathLike[str]) -> "Problem":
    """The problem that a YAML file of PEtab 1 or 2 describes. Its models must be SBML."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a PEtab problem's YAML file, not a {type(path).__name__}.")
    require_local(os.fsdecode(path))
    file = Path(os.path.expanduser(os.fsdecode(path)))
    if not os.path.isfile(file):
        raise InputError(f"There is no file {str(file)!r:.300}. Give the problem's YAML file.")
    listing = read_listing(file)
    parameters = read_parameters(listing)
    return Problem([file, *listing.files()], parameters.estimates, read_measurements(listing, parameters))


class Problem:
    """An estimation problem, as `load` reads it.

    Every x is on the linear scale, in the order of `names`, with the shape B + (P,).
    """

    def __init__(self, files: list[Path], estimates: list[Estimate], measurements: list[Measurement]) -> None:
        self._files, self._estimates, self._measurements = files, estimates, measurements
        self._likelihood = Likelihood(measurements, self.nominal)

    @property
    def names(self) -> list[str]:
        """The P estimated parameters."""
        return [estimate.name for estimate in self._estimates]

    @property
    def nominal(self) -> Array:
        """The estimated parameters' nominal values, which are the default of x. NaN where the table has none."""
        return np.array([estimate.nominal for estimate in self._estimates], dtype=float)

    @property
    def bounds(self) -> Array:
        """The estimated parameters' lower and upper bounds, with the shape (P, 2)."""
        return np.array([(estimate.low, estimate.high) for estimate in self._estimates]).reshape(-1, 2)

    def negative_log_likelihood(
        self, x: ArrayLike | Mapping[str, ArrayLike] | None = None, **options: Any
    ) -> Any:
        """The negative log-likelihood of x, without priors: shape B.

        It is NaN where a solve fails. The options are those of `solve`.
        """
        return self._each(self._likelihood.value, x, options)

    def log_posterior(self, x: ArrayLike | Mapping[str, ArrayLike] | None = None, **options: Any) -> Any:
        """The logarithm of the likelihood times the priors, up to a constant, for a sampler: shape B.

        It is a density of the linear values, and -inf outside the bounds or where the likelihood is NaN.
        """
        return self._each(functools.partial(log_posterior, self._likelihood, self._estimates), x, options)

    def gradient(self, x: ArrayLike | Mapping[str, ArrayLike] | None = None, **options: Any) -> Array:
        """The gradient of the negative log-likelihood by the linear values, with the shape B + (P,)."""
        found: Array = self._each(self._likelihood.gradient, x, options)
        return found

    def simulate(self, x: ArrayLike | Mapping[str, ArrayLike] | None = None, **options: Any) -> Any:
        """The measurement table as a data frame, with the column "simulation" in the place of "measurement".

        For a batch, the tables follow each other, and the index has a level for each axis of B before the row.
        """
        return simulation_table(self._measurements, self._each(self._likelihood.observables, x, options))

    def fit(
        self, starts: int | ArrayLike | Mapping[str, ArrayLike] = 100, seed: int | None = None, **options: Any
    ) -> Fit:
        """Minimises the negative log-likelihood and log-priors from many starts at once, as `kerngen.fit` does.

        `starts` is a count of random ones, an array of shape (S, P), or ``{name: array}``.
        """
        return fit(self._likelihood, self._estimates, starts, seed, solve_options(options, strict=False))

    def _each(self, compute: Callable[[Array, Options], Array], x: Any, options: dict[str, Any]) -> Any:
        points = self._points(x)
        flat = points.reshape(int(np.prod(points.shape[:-1])), points.shape[-1])
        found = compute(flat, solve_options(options))
        return found.reshape(points.shape[:-1] + found.shape[1:])[()]

    def _points(self, x: Any) -> Array:
        names = self.names
        if isinstance(x, Fit):
            raise InputError("x takes values of the estimates, not a Fit. Pass its `best`.")
        if hasattr(x, "columns"):
            x = estimate_columns(x, names)
        if x is None or hasattr(x, "keys"):
            return self._by_name({} if x is None else {key: x[key] for key in x.keys()})  # noqa: SIM118
        points = np.asarray(numbers(x, "x", "float64"), dtype=float)
        if points.shape[-1:] != (len(names),):
            raise InputError(
                f"x has the shape {points.shape}. Its last axis must hold the {len(names)} estimated parameters."
            )
        return points

    def _by_name(self, given: dict[Any, Any]) -> Array:
        names, columns = self.names, []
        for name in (name for name in given if name not in names):
            raise InputError(f"x names {name!r}, which is not estimated. {suggest(str(name), names)}")
        for name, nominal in zip(names, self.nominal, strict=True):
            if name not in given and np.isnan(nominal):
                raise InputError(f"{name!r} has no nominal value, so x must give one.")
            columns.append(numbers(given.get(name, nominal), f"x[{name!r}]", "float64"))
        try:
            return np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else np.zeros(0)
        except ValueError:
            raise InputError("The arrays in x do not broadcast to one shape.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self._files, self._estimates, self._measurements)

    def __repr__(self) -> str:
        experiments = {(each.names, each.title) for each in self._measurements}
        return (
            f"<PEtab problem {self._files[0].stem!r}: {len(self._estimates)} estimated, "
            f"{len(self._measurements)} measured, in {len(experiments)} experiment(s)>"
        )
