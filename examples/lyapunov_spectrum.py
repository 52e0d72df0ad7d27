"""All three Lyapunov exponents of the Lorenz system over a grid of two parameters, by Benettin's method."""

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
from common import command_line

import kerngen as kg

# Within one window the tangents shrink against each other by about e^(WINDOW sigma), which costs digits.
WINDOW, TRANSIENT = 0.2, 50

x, y, z, sigma, rho, beta = sp.symbols("x y z sigma rho beta")
flow = sp.Matrix([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])
# Three tangent vectors, the columns of Q, follow the linearised flow.
Q = sp.IndexedBase("Q")
tangents = sp.Matrix(3, 3, lambda i, j: Q[i, j])
lorenz = kg.Model(
    ([x, y, z, *tangents], [*flow, *(flow.jacobian([x, y, z]) * tangents)]),
    initial={x: 1, y: 1, z: 20, "Q": np.eye(3)},
    params={sigma: 10, rho: 28, beta: 8 / 3},
    name="lorenz",
)


def spectrum(duration, **params):
    """The exponents, on the last axis: the mean rates at which the tangents grow between QR factorisations."""
    run, growth = kg.Solver(lorenz, save=[]).start(-TRANSIENT, params=params), 0
    for window in range(1 - round(TRANSIENT / WINDOW), 1 + round(duration / WINDOW)):
        run.advance(window * WINDOW)
        run["Q"], stretch = np.linalg.qr(run["Q"])
        if window > 0:
            growth += np.log(np.abs(np.diagonal(stretch, axis1=-2, axis2=-1)))
    return growth / duration


def compute(quick):
    size, duration = (12, 100) if quick else (200, 500)
    rhos, sigmas = np.linspace(5, 200, size), np.linspace(2, 20, size)
    # Nearly equal values of rho soon go separate ways, so these are 64 independent estimates.
    classic = spectrum(duration, rho=28 + 1e-6 * np.arange(64))
    return rhos, sigmas, spectrum(duration, rho=rhos, sigma=sigmas[:, None]), classic


def main(arguments):
    rhos, sigmas, exponents, classic = compute(arguments.quick)
    found = ", ".join(f"{exponent:.3f}" for exponent in classic.mean(axis=0))
    print(f"At sigma = 10 and rho = 28 they are {found} (published: 0.9056, 0, -14.5723).")
    gap = exponents.sum(axis=-1) + (sigmas[:, None] + 1 + 8 / 3)
    print(f"Over the grid, the exponents add up to the Jacobian's trace to within {np.abs(gap).max():.1g}.")
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), sharey=True, layout="constrained")
    for k, ax in enumerate(axes):
        figure.colorbar(ax.pcolormesh(rhos, sigmas, exponents[..., k]), ax=ax)
        ax.set(xlabel="rho", title=f"Exponent {k + 1}")
    axes[0].set(ylabel="sigma")
    figure.savefig(arguments.picture, dpi=90)


if __name__ == "__main__":
    main(command_line(__file__, __doc__))
