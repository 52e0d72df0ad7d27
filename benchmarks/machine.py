"""The hardware and software behind a result."""

import contextlib
import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from benchmarks.settings import BUILD

PACKAGES = (
    "kerngen numpy scipy jax diffrax dynamiqs torch torchdiffeq heyoka numba numexpr dask "
    "libroadrunner bngsim myokit jitcdde rebop pypesto fides amici nvidia-cuda-nvrtc"
)
COMPILERS = {
    "clang": ["clang++", *(f"clang++-{version}" for version in range(25, 13, -1))],
    "GCC": ["g++"],
}


def compiler_command(name: str) -> str | None:
    return next(filter(shutil.which, COMPILERS[name]), None)


def description() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    flags = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    vectors = next((title for flag, title in flags.items() if flag in info), "no wide vectors")
    return f"{name[1] if name else platform.machine()} ({vectors}, {os.cpu_count()} cores)"


def versions() -> str:
    found = {"Python": platform.python_version()}
    for name in COMPILERS:
        if command := compiler_command(name):
            flag = "-dumpfullversion" if name == "GCC" else "-dumpversion"
            found[name] = subprocess.run([command, flag], capture_output=True, text=True).stdout.strip()
    for package in PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    for path in BUILD.glob("sundials/conda-meta/sundials-*"):
        found["SUNDIALS"] = path.name.split("-")[1]
    return ", ".join(f"{name} {version}" for name, version in found.items())
