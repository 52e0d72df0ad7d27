"""The likelihood of the measurements, given their observables and scales of noise."""

import math
from collections.abc import Sequence

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.petab.measurements import Measurement


class Noise:
    """Its `outputs` are those of the Simulator, and the last axis of its arrays is that of the members."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._count = len(measurements)
        self._logged = np.flatnonzero([each.base for each in measurements])
        self._bases = np.array([measurements[k].base for k in self._logged.tolist()]).reshape(-1, 1)
        self._is_laplace = np.array([[each.is_laplace] for each in measurements])
        values = np.array([[each.value] for each in measurements])
        self._data = self._transformed(values)
        # The density is that of the measurement, and not of its logarithm.
        jacobian = np.log(values[self._logged] * self._bases).sum()
        self._constant = jacobian + np.where(self._is_laplace, math.log(2), math.log(2 * math.pi) / 2).sum()

    def _transformed(self, values: Array) -> Array:
        found = values.copy()
        found[self._logged] = np.log(values[self._logged]) / self._bases
        return found

    def _residuals(self, outputs: Array) -> tuple[Array, Array]:
        """In units of the noise; and that."""
        scales = outputs[self._count :]
        return (self._transformed(outputs[: self._count]) - self._data) / scales, scales

    def terms(self, outputs: Array) -> Array:
        residuals, scales = self._residuals(outputs)
        found: Array = np.where(self._is_laplace, abs(residuals), residuals**2 / 2) + np.log(scales)
        return found

    def total(self, outputs: Array) -> Array:
        # Along a contiguous axis, the order of the sum does not depend on the number of members.
        found: Array = np.ascontiguousarray(self.terms(outputs).T).sum(axis=1) + self._constant
        return found

    def _units(self, outputs: Array) -> Array:
        """The slopes of the residuals by the observables, and of the logarithms of the scales by those."""
        units = np.tile(1 / outputs[self._count :], (2, 1))
        units[self._logged] /= outputs[self._logged] * self._bases
        return units

    def slopes(self, outputs: Array) -> Array:
        """Of the negative log-likelihood, by the outputs."""
        residuals = self._residuals(outputs)[0]
        pull = np.where(self._is_laplace, np.sign(residuals), residuals)
        found: Array = np.vstack([pull, 1 - pull * residuals]) * self._units(outputs)
        return found

    def curvature(self, outputs: Array, jacobian: Array, expected: bool) -> Array:
        """From the outputs' `jacobian` (S, 2 M, P), which it uses up.

        The `expected` one is Fisher's information. In the other, a Laplace term has the parabola that touches it.
        """
        jacobian *= self._units(outputs).T[..., None]
        of_residuals, of_scales = jacobian[:, : self._count], jacobian[:, self._count :]
        of_scales *= np.sqrt(np.where(self._is_laplace, 1.0, 2.0))
        if not expected and self._is_laplace.any():
            sizes = np.maximum(abs(self._residuals(outputs)[0]), 1e-6)
            of_residuals /= np.sqrt(np.where(self._is_laplace, sizes, 1)).T[..., None]
        found: Array = jacobian.swapaxes(1, 2) @ jacobian
        return found
