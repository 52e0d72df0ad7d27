# The code of docs/solving.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, kerngen as kg

decay = kg.Model({"x": "-rate * x"}, initial={"x": 1}, params={"rate": 1})
rates, starts = np.linspace(1, 2, 30), np.linspace(1, 5, 20)
sol = kg.solve(decay, (0, 1), params={"rate": rates[:, None]}, initial={"x": starts}, saveat=11)
assert sol["x"].shape == (30, 20, 11) and sol.ok.all()
