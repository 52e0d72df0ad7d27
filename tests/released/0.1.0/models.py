# The code of docs/models.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, v, t, damping, force = sp.symbols("x v t damping force")
spring = kg.Model(
    rhs={x: v, v: -x - damping * v + force * sp.cos(t)},
    initial={x: force, v: 0},
    params={damping: 0.1, force: None},
    observables={"energy": (x**2 + v**2) / 2},
    name="spring",
)
sol = kg.solve(spring, (0, 10), params={force: [0.5, 1.0]})
assert sol["energy"].shape == (2,)

u = sp.IndexedBase("u")
chain = kg.Model({u[0]: -u[0], u[1]: u[0] - u[1], "N": "-gamma * N"}, params={"gamma": 2})
sol = kg.solve(chain, (0, 1), initial={"u": [1, 0], "N": 1}, saveat=5)
assert sol["u"].shape == (5, 2)

z = sp.Symbol("z")
tracker = kg.Model({x: z - x}, algebraic={z: sp.Eq(z**3 + z, 2 + t)}, initial={x: 0, z: 5})
sol = kg.solve(tracker, (0, 8), saveat=2)
assert np.allclose(sol["z"], [1, 2])
