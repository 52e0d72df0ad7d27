# The code of docs/gradients.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

y, a, c = sp.symbols("y a c")
neuron = kg.Model({y: a - y}, initial={y: 0}, params={a: 3, c: 2}, events=[kg.Event(when=y > c, set={y: 0})])
sol = kg.solve(neuron, (0, 3), sensitivities=[a, c], rtol=1e-9)
assert np.isclose(sol.grad("y", c), -54 * np.exp(-3))
assert sol.grad("y").shape == (2,)

from scipy.optimize import least_squares

decay = kg.Model({y: -a * y}, initial={y: c}, params={a: None, c: None})
solver = kg.Solver(decay, sensitivities=[a, c], saveat=5)
data = 3 * np.exp(-0.5 * np.linspace(0, 2, 5))


def run(guess):
    return solver.solve((0, 2), params={a: guess[0], c: guess[1]})


fit = least_squares(lambda guess: run(guess)["y"] - data, [1, 1], jac=lambda guess: run(guess).grad("y"))
assert np.allclose(fit.x, [0.5, 3])
