# The code of README.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, y, z, sigma, rho, beta = sp.symbols("x y z sigma rho beta")
lorenz = kg.Model(
    rhs={x: sigma * (y - x), y: x * (rho - z) - y, z: x * y - beta * z},
    initial={x: 1, y: 0, z: 0},
    params={sigma: 10, rho: 28, beta: 8 / 3},
    name="lorenz",
)
sol = kg.solve(lorenz, (0, 1), params={"rho": np.linspace(0, 21, 1_000_000)})
print(sol["x"].shape)  # (1000000,)
kg.generate(lorenz, target="cuda").write("generated/cuda")
