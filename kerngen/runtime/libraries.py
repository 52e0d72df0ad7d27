"""Loading vendors' shared libraries, and telling one that is absent from one that is broken."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from kerngen.errors import TargetError


def load_first(names: Iterable[str | Path]) -> ctypes.CDLL | None:
    """The first of these libraries that loads, or None if there is none.

    If none loads although one is there, a TargetError quotes the loader.
    """
    fault = ""
    for name in names:
        try:
            return ctypes.CDLL(str(name))
        except OSError as error:
            if not fault and _exists(name, error):
                fault = f"{name} is installed but does not load: {str(error).rstrip('.')}."
    if fault:
        raise TargetError(f"{fault} Install what it lacks, or reinstall it.")
    return None


def _exists(name: str | Path, error: OSError) -> bool:
    if os.path.isabs(name):
        return os.path.exists(name)
    if sys.platform == "win32":
        # Windows has one error for a missing library and for a missing dependency.
        system = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        return not isinstance(error, FileNotFoundError) or (system / name).exists()
    # The loader names the file that it missed, which may be a dependency.
    return not re.search(rf"{re.escape(str(name))}[:,].*no such file", str(error), re.IGNORECASE)
