"""What the device of a target has, so that tests ask it for no more."""

import functools

import numpy as np
import sympy as sp

import kerngen as kg
from kerngen.runtime import opencl
from kerngen.runtime.targets import choose


def dtypes(target):
    """Those of the target's first device. Asking for another would move a test to some other device."""
    return choose(target, None, "float32")[0].dtypes


def widest(target):
    return "float64" if "float64" in dtypes(target) else "float32"


@functools.cache
def keeps_subnormals(target, dtype):
    """Whether the device's arithmetic and its math library can be asked for subnormal numbers."""
    # Every standard demands them of float64. CUDA, HIP and the CPU keep them under kerngen's options.
    if dtype == "float64" or target not in ("opencl", "metal"):
        return True
    if target == "opencl":
        # A probe would mislead: Mesa's products keep them while its exp, as it declares, does not.
        device = opencl._usable_devices()[choose(target, None, dtype)[0].index]
        return bool(device.single_fp_config & opencl._pyopencl().device_fp_config.DENORM)
    return multiplies_subnormals(target, dtype)


def multiplies_subnormals(target, dtype):
    """Whether a product on the device can both give and take a subnormal number."""
    x, y, tiny = *sp.symbols("x y"), np.finfo(dtype).tiny
    a, b = np.array([[tiny, tiny / 4], [0.25, 4]], dtype)
    return bool((kg.elementwise([x, y], x * y, target)(a, b) == a * b).all())
