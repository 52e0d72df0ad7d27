"""The arithmetic of the doubles: whose math library each runs, and which of them flush subnormal numbers."""

import ctypes
import ctypes.util

import numpy as np
import pytest
import sympy as sp
from sympy.codegen import cfunctions

import kerngen as kg
from tests import doubles
from tests.capabilities import keeps_subnormals, multiplies_subnormals
from tests.support import require

x = sp.Symbol("x")
# Each of these is one call of the C function of its name.
CALLS = {
    **{name: getattr(sp, name)(x) for name in "exp log sin cos tan asin atan sinh tanh erf erfc".split()},
    **{name: getattr(cfunctions, name)(x) for name in ("expm1", "log1p")},
    "tgamma": sp.gamma(x),
    "lgamma": sp.loggamma(x),
}


def unlike_the_host(target, dtype):
    """The functions that differ from the host's libm in some bit."""
    libm, arguments = ctypes.CDLL(ctypes.util.find_library("m")), np.linspace(0.01, 0.99, 5000, dtype=dtype)
    real, suffix = (ctypes.c_float, "f") if dtype == "float32" else (ctypes.c_double, "")
    results, names = kg.elementwise([x], list(CALLS.values()), target)(arguments), set()
    for name, values in zip(CALLS, results, strict=True):
        function = ctypes.CFUNCTYPE(real, real)((name + suffix, libm))
        if values.tolist() != [function(argument) for argument in arguments.tolist()]:
            names.add(name)
    return names


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_cuda_double_runs_libdevice_and_the_hip_double_the_hosts_libm(dtype):
    doubles.require_libdevice()
    assert unlike_the_host("hip", dtype) == set()
    assert unlike_the_host("cuda", dtype) == set(CALLS)


def test_only_the_metal_double_flushes_subnormals_and_only_while_its_kernel_runs():
    require(doubles.available(), "clang++, for the drivers' doubles,")
    assert [name for name in doubles.TARGETS if not multiplies_subnormals(name, "float32")] == ["metal"]
    assert not keeps_subnormals("metal", "float32")
    assert np.finfo("float32").tiny / 4 > 0
