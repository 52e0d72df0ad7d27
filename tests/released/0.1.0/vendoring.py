# The code of docs/vendoring.md, as released.
# ruff: noqa
# fmt: off
import sympy as sp
import kerngen as kg

x, rate = sp.symbols("x rate")
decay = kg.Model({x: -rate * x}, initial={x: 1}, params={rate: 2}, name="decay")
bundle = kg.generate(decay, target="cuda", rtol=1e-8)
assert sorted(bundle.files) == ["decay.cu", "decay.h"]
bundle.write("solver")
