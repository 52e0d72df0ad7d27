# The code of docs/elementwise.md, as released.
# ruff: noqa
# fmt: off
import numpy as np, sympy as sp, kerngen as kg

x, y, z = sp.symbols("x y z")
f = kg.elementwise([x, y, z], x + y * sp.sin(z))

a, b = np.linspace(0, 1, 1000), np.linspace(0, 2, 50)
assert np.allclose(f(a[:, None], b, 0.5), a[:, None] + b * np.sin(0.5))

polar = kg.elementwise([x, y], [sp.sqrt(x**2 + y**2), sp.atan2(y, x)], name="polar")
radius, angle = polar(a, 1.0)  # a list of expressions gives a tuple
polar(a, 1.0, out=(a, None))  # in place

kg.generate(polar, target="cpu").write("generated")
assert "polar_map" in open("generated/polar.h").read()
