# The code of docs/sbml.md, as released.
# ruff: noqa
# fmt: off
from pathlib import Path
import numpy as np, sympy as sp, kerngen as kg

Path("decay.xml").write_text("""
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model id="decay">
  <listOfCompartments><compartment id="cell" size="2"/></listOfCompartments>
  <listOfSpecies><species id="S" compartment="cell" initialConcentration="3"/></listOfSpecies>
  <listOfParameters><parameter id="k" value="1"/></listOfParameters>
  <listOfReactions><reaction id="loss">
    <listOfReactants><speciesReference species="S"/></listOfReactants>
    <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
      <apply><times/><ci>cell</ci><ci>k</ci><ci>S</ci></apply>
    </math></kineticLaw>
  </reaction></listOfReactions>
</model></sbml>""")

k = np.linspace(0, 2, 100)
sol = kg.solve(kg.load("decay.xml"), (0, 1), params={"k": k}, initial={"[S]": 5})
assert np.allclose(sol["[S]"], 5 * np.exp(-k)) and np.allclose(sol["S"], 2 * sol["[S]"])

t, w = sp.symbols("t w")
x = sp.Function("x")(t)
spring = kg.Model.from_equations(
    [sp.Eq(x.diff(t, 2), -(w**2) * x)],
    params={w: 2},
    initial={x: 1, x.diff(t): 0},
    observables={"acceleration": x.diff(t, 2)},
)
assert np.isclose(kg.solve(spring, (0, 1))["x_t"], -2 * np.sin(2))
