"""Steady states, for which a trajectory stops, is reviewed, and may go on."""

from collections.abc import Iterator

import numpy as np

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.check.trial import Trial

_DIMER = kg.Model({"x": "2*y - 2*k*x**2", "y": "k*x**2 - y"}, initial={"x": 1, "y": 0}, params={"k": 1})
_DOSED = kg.Model(
    {"x": "-k*x"}, initial={"x": 0}, params={"k": 1}, events=[kg.Event(at=0, set={"x": "x + 1"})]
)


def steady_states(on: Trial) -> Iterator[Answer]:
    rates = np.geomspace(0.2, 2, 41)
    rest = on.steady_state(_DIMER, params={"k": rates})
    yield compare("at rest", rest["x"], 2 / (1 + np.sqrt(1 + 8 * rates)), on.adaptive_limit)
    cycle = on.steady_state(_DOSED, period=1, params={"k": rates}, method="tsit5")
    yield compare("trough", cycle["x"], 1 / np.expm1(rates), on.adaptive_limit)
