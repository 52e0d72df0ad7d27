"""Compiled library functions that are linear in an array. Calls on unit arrays give their coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerngen.model.tracing.arrays import has_complex, is_traced, objects, promoted

_FOURIER = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn dct idct dst idst"
_FILTERS = "laplace convolve correlate convolve1d correlate1d gaussian_filter uniform_filter"
# By a module's prefix: its functions, and the positions and keywords of the arguments that they are linear in.
_LINEAR: dict[str, tuple[str, set[int | str]]] = {
    "numpy.fft": (_FOURIER, {0}),
    "scipy.fft": (f"{_FOURIER} diff", {0}),
    "scipy.ndimage": (_FILTERS, {0}),
    "scipy.signal": ("convolve correlate convolve2d correlate2d fftconvolve", {0, 1}),
    "scipy.integrate": ("trapezoid cumulative_trapezoid simpson", {0}),
    "scipy.linalg": ("lu_solve cho_solve solve_triangular", {1}),
    "scipy.sparse.linalg": ("spsolve", {1}),
    "numpy": ("bincount", {1, "weights"}),
}


def linear_argument(module: str, name: str, arguments: dict[int | str, Any]) -> int | str | None:
    """The position or keyword of the one traced argument, if the function is known to be linear in it."""
    traced = [key for key, value in arguments.items() if is_traced(value)]
    known = (
        keys for start, (names, keys) in _LINEAR.items() if module.startswith(start) and name in names.split()
    )
    return traced[0] if len(traced) == 1 and traced[0] in next(known, ()) else None


def transformed(function: Callable[[Any], Any], operand: Any) -> Any:
    """It may add a constant, and treat real and imaginary parts differently, as irfft does."""
    array = objects(operand)
    zeros = np.zeros(array.shape, complex if has_complex(array) else float)
    offset = np.asarray(function(zeros.copy()))
    result = objects(offset.ravel().tolist())

    def column(k: int, unit: complex) -> Any:
        probe = zeros.copy()
        probe.flat[k] = unit
        return (function(probe) - offset).ravel()

    for k, value in enumerate(array.flat):
        terms = [(column(k, 1), value)]
        if zeros.dtype == complex and not np.array_equal(turned := column(k, 1j), 1j * terms[0][0]):
            terms = [(terms[0][0], value.real), (turned, value.imag)]
        for coefficients, factor in terms:
            for row in np.flatnonzero(coefficients):
                result[row] = result[row] + coefficients[row].item() * factor
    return promoted(result.reshape(offset.shape))
