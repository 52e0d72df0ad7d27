"""The versions that a bug report needs."""

import contextlib
import ctypes
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from kerngen.runtime.compiler import find_compilers
from kerngen.version import __version__

_PACKAGES = re.compile(
    r"numpy|sympy|cuda.bindings|pycuda|nvidia.cuda.nvrtc.*|pyopencl|pocl.*|pyobjc.framework.metal|ziglang"
)
_GPU_LIBRARIES = re.compile(r"/(lib(?:cuda|nvrtc|amdhip64|hiprtc)\.so\S*)")


def software() -> list[str]:
    installed = {(d.name or "").lower(): d for d in reversed([*importlib.metadata.distributions()])}
    return [
        f"kerngen {__version__}, Python {platform.python_version()}, {platform.platform()}",
        ", ".join(
            f"{name} {d.version}" for name, d in sorted(installed.items()) if _PACKAGES.fullmatch(name)
        ),
    ]


def variables() -> list[str]:
    return [f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("KERNGEN_")]


def toolchain(target: str) -> list[str]:
    """The compiler and driver of a target that this process has probed. Metal's come with the system."""
    if target == "cpu":
        said = subprocess.run(
            [*find_compilers()[0], "--version"], capture_output=True, text=True, errors="replace"
        )
        return said.stdout.splitlines()[:1]
    if target == "opencl":
        return _opencl_drivers()
    return (_cuda_driver() if target == "cuda" else []) + _loaded_libraries()


def _opencl_drivers() -> list[str]:
    import pyopencl

    lines = []
    for vendor in pyopencl.get_platforms():
        with contextlib.suppress(pyopencl.Error):
            drivers = ", ".join(sorted({device.driver_version for device in vendor.get_devices()}))
            lines.append(f"{vendor.name}: {vendor.version}; driver {drivers}")
    return lines


def _cuda_driver() -> list[str]:
    version = ctypes.c_int()
    library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    library.cuDriverGetVersion(ctypes.byref(version))
    return [f"driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}"]


def _loaded_libraries() -> list[str]:
    """On Linux their files' names give their releases, whether a wheel or a toolkit brought them."""
    maps = Path("/proc/self/maps")
    names = set(_GPU_LIBRARIES.findall(maps.read_text(errors="replace"))) if maps.exists() else set()
    return [", ".join(sorted(names))] if names else []
