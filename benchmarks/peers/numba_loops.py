"""The loops that one would write by hand in Numba: one member at a time, nothing allocated inside."""

import math

import numba
import numpy as np
from scipy.integrate import RK45

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.timing import Entrant

jit = numba.njit(fastmath=True, error_model="numpy")

# Dormand and Prince's pair. Numba takes global arrays as constants.
A, B, E = RK45.A, RK45.B, RK45.E


def entrant(ensemble: Ensemble) -> Entrant:
    slopes, size = jit(formulas.python_function(ensemble, math)), len(ensemble.start)

    @jit
    def loop(values, start, end, rtol, atol):
        ends, y, z = np.empty((len(values), size)), np.empty(size), np.empty(size)
        for member, p in enumerate(values):
            for i in range(size):
                y[i] = start[i]
            t, h, k0 = 0.0, 0.01, slopes(y, p)
            while t < end and h > 1e-14:
                last = h >= end - t
                h = min(h, end - t)
                for i in range(size):
                    z[i] = y[i] + h * A[1, 0] * k0[i]
                k1 = slopes(z, p)
                for i in range(size):
                    z[i] = y[i] + h * (A[2, 0] * k0[i] + A[2, 1] * k1[i])
                k2 = slopes(z, p)
                for i in range(size):
                    z[i] = y[i] + h * (A[3, 0] * k0[i] + A[3, 1] * k1[i] + A[3, 2] * k2[i])
                k3 = slopes(z, p)
                for i in range(size):
                    z[i] = y[i] + h * (A[4, 0] * k0[i] + A[4, 1] * k1[i] + A[4, 2] * k2[i] + A[4, 3] * k3[i])
                k4 = slopes(z, p)
                for i in range(size):
                    early = A[5, 0] * k0[i] + A[5, 1] * k1[i] + A[5, 2] * k2[i]
                    z[i] = y[i] + h * (early + A[5, 3] * k3[i] + A[5, 4] * k4[i])
                k5 = slopes(z, p)
                for i in range(size):
                    z[i] = y[i] + h * (
                        B[0] * k0[i] + B[2] * k2[i] + B[3] * k3[i] + B[4] * k4[i] + B[5] * k5[i]
                    )
                k6 = slopes(z, p)
                square = 1e-30
                for i in range(size):
                    gap = (
                        E[0] * k0[i]
                        + E[2] * k2[i]
                        + E[3] * k3[i]
                        + E[4] * k4[i]
                        + E[5] * k5[i]
                        + E[6] * k6[i]
                    )
                    square += (h * gap / (atol + rtol * max(abs(y[i]), abs(z[i])))) ** 2 / size
                if square <= 1:
                    t, k0 = end if last else t + h, k6
                    for i in range(size):
                        y[i] = z[i]
                h *= min(10.0, max(0.2, 0.9 * square**-0.1))
            for i in range(size):
                ends[member, i] = y[i]
        return ends

    def solve(values, tolerance):
        return loop(values, ensemble.start, ensemble.end, tolerance, tolerance * ensemble.floor)

    return Entrant("Numba dopri5", solve)


def euler_maruyama(process, dtype: str) -> Entrant:
    """Normals come from a Generator, in float64: faster than its float32 ones, and than `np.random`."""
    real, steps, step = np.dtype(dtype).type, process.steps, jit(process.scalar_step(np.dtype(dtype).type))
    start, size, count = tuple(map(real, process.start)), len(process.start), process.processes

    @jit
    def loop(paths, random):
        ends, normals = np.empty((paths, size), real), np.empty(count, real)
        for path in range(paths):
            y = start
            for _ in range(steps):
                for j in range(count):
                    normals[j] = random.standard_normal()
                y = step(y, normals)
            for i in range(size):
                ends[path, i] = y[i]
        return ends

    return Entrant("Numba loop", lambda values, _: loop(len(values), np.random.default_rng(1)))


def fused_function():
    return numba.vectorize(["f8(f8, f8, f8)"], fastmath=True)(lambda x, y, z: x + y * math.sin(z))
