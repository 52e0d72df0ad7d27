"""The versions that a bug report needs."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from kerngen.runtime.targets import launcher_class
from kerngen.targets.catalogue import RUNTIMES
from kerngen.version import __version__

_PACKAGES = re.compile(
    "|".join(["numpy", "sympy", *(name for r in RUNTIMES.values() for name in r.packages)])
)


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
    """The compiler and driver of a target that this process has probed."""
    return launcher_class(target).versions() + _loaded(RUNTIMES[target].libraries)


def _loaded(libraries: tuple[str, ...]) -> list[str]:
    """On Linux their files' names give their releases, whether a wheel or a toolkit brought them."""
    maps = Path("/proc/self/maps")
    if not libraries or not maps.exists():
        return []
    names = set(re.findall(rf"/(lib(?:{'|'.join(libraries)})\.so\S*)", maps.read_text(errors="replace")))
    return [", ".join(sorted(names))] if names else []
