# The code of docs/scaling.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, rate = sp.symbols("x rate")
growth = kg.Model({x: rate * x}, initial={x: 1}, params={rate: 0.1}, noise={x: 0.3 * x})
options = {"params": {"rate": np.linspace(0, 1, 20)}, "samples": 5000, "dt": 0.01, "seed": 1}
plain = kg.solve(growth, (0, 1), **options)

sol = kg.solve(growth, (0, 1), device="all", **options)

from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(2) as pool:
    sol = kg.solve(growth, (0, 1), executor=pool, **options)
assert np.array_equal(sol["x"], plain["x"])

sol = kg.solve(growth, (0, 1), out="run.zarr", **options)
assert np.array_equal(kg.open("run.zarr")["x"], plain["x"])

sol = kg.solve(growth, (0, 1), reduce="moments", **options)
assert np.allclose(sol.mean["x"], plain["x"].mean(axis=-1))
assert np.allclose(sol.var["x"], plain["x"].var(axis=-1, ddof=1))
standard_error = np.sqrt(sol.var["x"] / sol.n)
