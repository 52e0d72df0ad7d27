"""The cpu target's compiled libraries in this process. Each is unloaded with its last reference."""

import _ctypes
import ctypes
import os
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

from kerngen import cache
from kerngen.errors import TargetError, reason
from kerngen.runtime.compiler import NO_SCRATCH, ScratchError


def load_library(binary: bytes) -> ctypes.CDLL:
    """From the temporary folder or the cache's, since a system may forbid running code from either."""
    places = [tempfile.gettempdir, cache.directory]
    failures: list[TargetError] = []
    for place in reversed(places) if sys.platform == "win32" else places:
        try:
            if parent := place():
                return _load_from(Path(parent), binary)
        except OSError as error:
            failures.append(ScratchError(NO_SCRATCH.format(reason(error))))
        except TargetError as error:
            failures.append(error)
    # A folder's fault is the cause only if no other folder let the loader try.
    raise min(failures, key=lambda failure: isinstance(failure, ScratchError))


def function_of(library: ctypes.CDLL, name: str, *argtypes: Any) -> Any:
    """A function without a result, valid while `library` lives. ctypes releases the GIL during each call."""
    # The library's own attribute is part of a cycle, and would keep it loaded until a full garbage collection.
    return ctypes.CFUNCTYPE(None, *argtypes)(ctypes.addressof(ctypes.c_char.in_dll(library, name)))


def _load_from(parent: Path, binary: bytes) -> ctypes.CDLL:
    if sys.platform == "win32":
        # A loaded library cannot be deleted, so a copy for each process would pile up.
        return _open(cache.file_with(binary, parent / "kerngen-loaded", ".dll"), _ctypes.FreeLibrary)
    if os.statvfs(parent).f_flag & getattr(os, "ST_NOEXEC", 0):
        raise ScratchError(f"{parent} does not allow programs. Set TMPDIR to a folder that does.")
    # A private copy, which no other process can replace.
    with tempfile.TemporaryDirectory(prefix="kerngen-", dir=parent) as folder:
        Path(folder, "kernel.so").write_bytes(binary)
        return _open(Path(folder, "kernel.so"), _ctypes.dlclose)


def _open(path: Path, unload: Any) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise TargetError(f"The compiled kernel cannot be loaded: {error}.") from None
    # Not at exit, when a daemon thread may still be running it.
    weakref.finalize(library, unload, library._handle).atexit = False
    return library
