"""One model with a pulse, a window, a pole, an edge, a slide and a population, on every target and method."""

import math

import numpy as np
import pytest

import kerngen as kg
from tests.capabilities import widest
from tests.kernels import hazardous

CENTRES = np.linspace(3, 8, 21)
EXPECTED = {"pulse": math.sqrt(math.pi), "window": 1, "food": 0, "tank": 0, "relay": 0.5, "cells": 0.5}


def check(dtype, **options):
    sol = kg.solve(hazardous(), (0, 10), params={"a": CENTRES}, dtype=dtype, **options)
    # float32 places a window only to a millionth of its distance from 0.
    tolerance = 1e-2 if dtype == "float32" else 2e-3 if options.get("method") == "rosenbrock23" else 1e-4
    for name, value in EXPECTED.items():
        np.testing.assert_allclose(sol[name], value, rtol=tolerance, atol=tolerance / 100, err_msg=name)


def test_every_target(target):
    check(widest(target), target=target, method="tsit5")


def test_float32():
    check("float32")


@pytest.mark.parametrize(
    "method", ["vern7", "vern9", "rosenbrock23", "rodas4", "rodas5p", "kvaerno3", "kvaerno5", "bdf"]
)
def test_every_adaptive_method(method):
    check("float64", method=method)
