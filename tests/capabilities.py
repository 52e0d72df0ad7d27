"""What the device of a target has, so that tests ask it for no more."""

import functools

import numpy as np
import sympy as sp

import kerngen as kg
from kerngen.runtime.targets import choose


def dtypes(target):
    """Those of the target's first device. Asking for another would move a test to some other device."""
    return choose(target, None, "float32")[0].dtypes


def widest(target):
    return "float64" if "float64" in dtypes(target) else "float32"


@functools.cache
def keeps_subnormals(target, dtype):
    """Whether a product on the device can both give and take a subnormal number."""
    x, y, tiny = *sp.symbols("x y"), np.finfo(dtype).tiny
    a, b = np.array([[tiny, tiny / 4], [0.25, 4]], dtype)
    return bool((kg.elementwise([x, y], x * y, target)(a, b) == a * b).all())
