# The code of docs/results.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, v, k, c = sp.symbols("x v k c")
spring = kg.Model({x: v, v: -k * x - c * v}, initial={x: 1, v: 0}, params={k: 1, c: 0.1}, name="spring")
grid = {"k": np.linspace(1, 4, 7)[:, None], "c": np.linspace(0, 1, 5)}
sol = kg.solve(spring, (0, 10), params=grid, saveat=101)
print(sol)  # The outcome, and the range of each value.

sol["x"].shape  # (7, 5, 101): the batch shape, then the saved times.
sol.ok, sol.status, sol.t_end, sol.final["x"], sol.stats["accepted"]  # Each (7, 5).

data = sol.to_xarray()
data["x"].sel(k=2, c=0.5).max("t")

frame = sol.to_dataframe()
list(frame.columns)  # ['k', 'c', 't', 'x', 'v', 'status']

sol.plot().savefig("spring.png")
sol.plot("x")
sol.plot(phase=("x", "v"))

sol.save("spring.nc")
again = kg.open("spring.nc")
assert np.array_equal(again["x"], sol["x"])
