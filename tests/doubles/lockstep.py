"""How busy a kernel keeps the warps of the CUDA double, counted in multiply-adds."""

import copy
from dataclasses import replace
from unittest import mock

import kerngen as kg
from kerngen.runtime.targets import choose, launcher_for
from tests.doubles import Double

_COUNTING = "#define fma(a, b, c) (host_grid::operations++, fma(a, b, c))\n"


def busy_share(model, t_span, **options):
    """The solution, and the share of the warps' multiply-adds that some trajectory needed."""
    double, launcher = Double("cuda"), launcher_for(choose("cuda", 0, "float32")[0])
    build, before = launcher.compile, (double["useful work"], double["lockstep work"])
    with mock.patch.object(launcher, "compile", lambda s: build(replace(s, text=_COUNTING + s.text))):
        # A copy, so that the counting kernel is neither found in memory nor left there for the model.
        solution = kg.solve(copy.copy(model), t_span, target="cuda", device=0, **options)
    return solution, (double["useful work"] - before[0]) / (double["lockstep work"] - before[1])
