"""Compiles a bundle with its vendor's compiler, and reports registers and spills."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from kerngen.errors import TargetError
from kerngen.targets.catalogue import TARGETS
from kerngen.vendoring.bundle import Bundle


def is_checkable(target: str) -> bool:
    return shutil.which(TARGETS[target].toolchain.command.split()[0]) is not None


def check(bundle: Bundle, target: str) -> list[str]:
    """A line for each kernel."""
    record, stem = TARGETS[target], next(name[:-2] for name in bundle.files if name.endswith(".h"))
    toolchain, source = record.toolchain, f"{stem}.{record.dialect.extension}"
    if record.simd_toolchain and source not in bundle.files:
        toolchain, source = record.simd_toolchain, f"{stem}.cpp"
    compiler, *flags = toolchain.command.split()
    # By its full name, since on Windows it may be a batch file.
    if not (program := shutil.which(compiler)):
        raise TargetError(
            f"Checking {target} sources needs {compiler} on the PATH. It comes with {toolchain.origin}."
        )
    with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
        bundle.write(folder)
        done = subprocess.run(
            [os.path.abspath(program), *flags, source],
            cwd=folder,
            env={**os.environ, **toolchain.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        frames = [
            int(n) for path in Path(folder).glob("*.su") for n in re.findall(r"\t(\d+)\t", path.read_text())
        ]
    if done.returncode:
        raise TargetError(f"{compiler} could not compile {source}:\n{done.stdout[-3000:]}")
    if frames:
        return [
            f"{source} compiles. C has no count of registers or spills; the largest frame is {max(frames)} bytes."
        ]
    kernels = re.findall(toolchain.figures, done.stdout, re.DOTALL) if toolchain.figures else []
    lines = [toolchain.wording.format(*figures) for figures in kernels]
    return sorted(lines) or [
        f"{source} compiles. {compiler} gives no count of registers, and reports no spills."
    ]
