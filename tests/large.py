"""Stiff models of any size, with their equations in NumPy too."""

import numpy as np
import scipy.linalg
import sympy as sp

import kerngen as kg

u, v = sp.IndexedBase("u"), sp.IndexedBase("v")
b, rate = sp.symbols("b rate")


def rod(cells):
    """Heat along a rod with cold ends, and its matrix."""
    i = sp.Idx("i", (1, cells - 2))
    rhs = {
        u[0]: u[1] - 2 * u[0],
        u[i]: u[i - 1] - 2 * u[i] + u[i + 1],
        u[cells - 1]: u[cells - 2] - 2 * u[cells - 1],
    }
    model = kg.Model({key: rate * value for key, value in rhs.items()}, initial={u: 1}, params={rate: 1})
    return model, scipy.linalg.toeplitz(np.r_[-2.0, 1, np.zeros(cells - 2)])


def bruss(n):
    """Hairer and Wanner's BRUSS (Solving Ordinary Differential Equations II, IV.10), with n inner points."""
    i, spread = sp.Idx("i", (1, n - 2)), sp.Rational((n + 1) ** 2, 50)

    def slopes(k, left, right):
        made = u[k] ** 2 * v[k]
        return {
            u[k]: 1 + made - (b + 1) * u[k] + spread * (left[0] - 2 * u[k] + right[0]),
            v[k]: b * u[k] - made + spread * (left[1] - 2 * v[k] + right[1]),
        }

    rhs = slopes(0, (1, 3), (u[1], v[1])) | slopes(i, (u[i - 1], v[i - 1]), (u[i + 1], v[i + 1]))
    rhs |= slopes(n - 1, (u[n - 2], v[n - 2]), (1, 3))
    places = np.arange(1, n + 1) / (n + 1)
    return kg.Model(rhs, initial={"u": 1 + np.sin(2 * np.pi * places) / 2, "v": 3}, params={b: 3})


def grid(n):
    """The Brusselator on a periodic n by n grid, and a function of (t, y, b) for its slopes."""
    i, j, spread = sp.Idx("i", n), sp.Idx("j", n), n**2 / 10

    def diffusion(w):
        around = w[(i + 1) % n, j] + w[(i - 1) % n, j] + w[i, (j + 1) % n] + w[i, (j - 1) % n]
        return spread * (around - 4 * w[i, j])

    made = u[i, j] ** 2 * v[i, j]
    rhs = {u[i, j]: 1 + made - (b + 1) * u[i, j] + diffusion(u), v[i, j]: b * u[i, j] - made + diffusion(v)}
    x, y = np.meshgrid(*[np.arange(n) / n] * 2)
    initial = {"u": 22 * y * (1 - y) ** 1.5, "v": 27 * x * (1 - x) ** 1.5}

    def slopes(t, state, b):
        both = state.reshape(2, n, n)
        made = both[0] ** 2 * both[1]
        around = sum(np.roll(both, shift, axis) for shift in (1, -1) for axis in (1, 2))
        reactions = [1 + made - (b + 1) * both[0], b * both[0] - made]
        return (reactions + spread * (around - 4 * both)).ravel()

    return kg.Model(rhs, initial=initial, params={b: 3.4}), slopes
