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
# Why runtimes did not load. An older one that then does may well not know the GPU.
_passed_over: list[str] = []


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
    for candidate in _with_rocm_paths(names):
        try:
            if library := load_first([candidate]):
                return library
        except TargetError as error:
            _passed_over.append(str(error))
    absent = "No HIP runtime was found. Install ROCm, or set ROCM_PATH to where it is."
    raise TargetError(_passed_over[0] if _passed_over else absent)


def call(name: str, *arguments: Any) -> None:
    library = runtime()
    if code := getattr(library, name)(*arguments):
        # Left in place, the error would surface in the next library that asks for it.
        library.hipGetLastError()
        library.hipGetErrorName.restype = ctypes.c_char_p
        error = failure(name, code, library.hipGetErrorName(code).decode())
        raise TargetError(f"{_passed_over[0]} With another runtime, {error}") if _passed_over else error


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
