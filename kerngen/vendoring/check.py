"""Compiles a bundle with its vendor's compiler, and reports registers and spills."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from kerngen.errors import TargetError
from kerngen.targets.dialects import DIALECTS
from kerngen.vendoring.bundle import Bundle

# Each target's command, to which the source is added, and where to get it.
_COMPILERS = {
    "cuda": ("nvcc -cubin -arch=sm_90 --fmad=false -Xptxas -v", "the CUDA toolkit"),
    "hip": (
        "hipcc --genco --offload-arch=gfx90a -O3 -ffp-contract=off -Rpass-analysis=kernel-resource-usage -o out",
        "ROCm",
    ),
    "opencl": ("ocloc compile -device pvc -file", "Intel's compute runtime"),
    "metal": ("xcrun metal -fno-fast-math -o out -c", "Xcode, on a Mac"),
    "cpu": ("cc -std=c99 -O2 -ffp-contract=off -Wall -Wextra -fstack-usage -c", "GCC or clang"),
    "ipu": ("popc -O2 -o out.gp", "Graphcore's Poplar SDK"),
}
# Where a compiler's log gives each kernel's figures, and how they are worded here.
_FIGURES = {
    "cuda": (
        r"entry function '(\w+)'.*?properties for \1\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
        r".*?Used (\d+) registers",
        "{0} on sm_90: {3} registers, {2} bytes of spills, {1} bytes of stack",
    ),
    "hip": (
        r"Function Name: (?!_Z)(\w+) .*? SGPRs: (\d+).*? VGPRs: (\d+).*?SGPRs Spill: (\d+).*?VGPRs Spill: (\d+)",
        "{0} on gfx90a: {2} vector and {1} scalar registers, {4} vector and {3} scalar spills",
    ),
    "opencl": (
        r"kernel (\w+) +compiled SIMD(\d+) allocated (\d+) regs and spilled around (\d+)",
        "{0} on pvc: {2} registers at SIMD{1}, about {3} spills",
    ),
}


def is_checkable(target: str) -> bool:
    return shutil.which(_COMPILERS[target][0].split()[0]) is not None


def check(bundle: Bundle, target: str) -> list[str]:
    """A line for each kernel."""
    command, origin = _COMPILERS[target]
    compiler, *flags = command.split()
    # By its full name, since on Windows it may be a batch file.
    if not (program := shutil.which(compiler)):
        raise TargetError(f"Checking {target} sources needs {compiler} on the PATH. It comes with {origin}.")
    source = next(name for name in bundle.files if name.endswith(f".{DIALECTS[target].extension}"))
    with tempfile.TemporaryDirectory(prefix="kerngen-") as folder:
        bundle.write(folder)
        done = subprocess.run(
            [os.path.abspath(program), *flags, source],
            cwd=folder,
            env=os.environ | {"HIP_PLATFORM": "amd"},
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
    pattern, wording = _FIGURES.get(target, ("(?!)", ""))
    lines = [wording.format(*found) for found in re.findall(pattern, done.stdout, re.DOTALL)]
    return sorted(lines) or [
        f"{source} compiles. {compiler} gives no count of registers, and reports no spills."
    ]
