"""Finds ROCm's libraries, and calls the HIP runtime through ctypes, so that any release will do."""

import contextlib
import ctypes
import functools
import os
import sys
from ctypes import byref, c_int
from pathlib import Path
from typing import Any

from kerngen.errors import TargetError
from kerngen.runtime.driver import failure
from kerngen.runtime.libraries import load_first
from kerngen.runtime.rtc import Hiprtc

_MAJOR_VERSIONS = (7, 6, 5)


def _with_rocm_paths(names: list[str]) -> list[str | Path]:
    root = Path(os.environ.get("ROCM_PATH") or os.environ.get("HIP_PATH") or "/opt/rocm")
    return [*names, *(root / ("bin" if sys.platform == "win32" else "lib") / name for name in names)]


@functools.cache
def runtime() -> ctypes.CDLL:
    if sys.platform == "win32":
        names = [*(f"amdhip64_{major}.dll" for major in _MAJOR_VERSIONS), "amdhip64.dll"]
    else:
        names = [*(f"libamdhip64.so.{major}" for major in _MAJOR_VERSIONS), "libamdhip64.so"]
        # PyTorch brings a runtime of its own, and only that one knows PyTorch's arrays.
        for name in names:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(name, os.RTLD_NOLOAD)
    library = load_first(_with_rocm_paths(names))
    if library is None:
        raise TargetError("No HIP runtime was found. Install ROCm, or set ROCM_PATH to where it is.")
    return library


def call(name: str, *arguments: Any) -> None:
    library = runtime()
    if code := getattr(library, name)(*arguments):
        # Left in place, the error would surface in the next library that asks for it.
        library.hipGetLastError()
        library.hipGetErrorName.restype = ctypes.c_char_p
        raise failure(name, code, library.hipGetErrorName(code).decode())


def query(name: str, kind: Any, *arguments: Any) -> int:
    """The value that a call writes through its first argument."""
    result = kind()
    call(name, byref(result), *arguments)
    return int(result.value)


def has_gpu() -> bool:
    return query("hipGetDeviceCount", c_int) > 0


@functools.cache
def hiprtc() -> Hiprtc:
    major, minor = divmod(query("hipRuntimeGetVersion", c_int) // 100_000, 100)
    name = f"hiprtc{major:02}{minor:02}.dll" if sys.platform == "win32" else f"libhiprtc.so.{major}"
    # Early releases keep the compiler inside the runtime.
    try:
        library = load_first(_with_rocm_paths([name])) or runtime()
    except TargetError:
        if not hasattr(library := runtime(), "hiprtcCompileProgram"):
            raise
    if not hasattr(library, "hiprtcCompileProgram"):
        raise TargetError(f"{name} was not found. Install ROCm's hiprtc, or set ROCM_PATH to where it is.")
    return Hiprtc(library)
