# The code of docs/noise.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

S, drift, volatility = sp.symbols("S drift volatility")
stock = kg.Model(
    {S: drift * S}, noise={S: volatility * S}, initial={S: 1}, params={drift: 0, volatility: 0.2}
)
sol = kg.solve(stock, (0, 1), dt=0.01, params={volatility: [0.1, 0.3]}, samples=10_000, seed=1)
assert sol["S"].shape == (2, 10_000) and np.allclose(sol["S"].mean(axis=-1), 1, atol=0.02)
