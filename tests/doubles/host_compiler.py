"""Builds unchanged CUDA, HIP or Metal source into a host library that describes its kernels to a double.

The stand-ins for NVRTC and hiprtc run it: host_compiler.py DIALECT FILE OPTIONS... writes FILE.so.
CUDA source calls the converted libdevice, if that is in the folder of FILE.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent / "include"
DIALECT_FLAGS = {
    "cuda": ["-std=c++17", "-D__CUDACC__", "-D__CUDACC_RTC__", "-include", "cuda_shim.h"],
    "hip": ["-std=c++17", "-D__HIPCC__", "-D__HIPCC_RTC__", "-include", "cuda_shim.h"],
    "metal": ["-std=c++14", "-D__METAL_VERSION__=300", "-include", "flush.h"],
}
LIBDEVICE = "libdevice.so"
ENTRY = re.compile(
    r"(?:__global__|^kernel)\s+void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)\s*\(", re.MULTILINE
)


def clang():
    return shutil.which("clang++-16") or shutil.which("clang++")


def build(dialect, text, library, arithmetic):
    """Run the compiler with the flags `arithmetic`, and give the finished process."""
    describe = "DESCRIBE_FLUSHING_KERNEL" if dialect == "metal" else "DESCRIBE_KERNEL"
    text += "".join(f"\n{describe}({name})\n" for name in ENTRY.findall(text))
    flags = ["-O1", "-march=native", "-fno-math-errno", "-fno-strict-aliasing", "-w", *arithmetic]
    flags += ["-nostdinc", "-I", INCLUDE, *DIALECT_FLAGS[dialect]]
    linking = ["-shared", "-fPIC", "-fvisibility=hidden", "-nostdlib++", "-fno-threadsafe-statics"]
    command = [clang(), "-x", "c++", "-", "-x", "none", *flags, *linking, "-o", library, "-lm"]
    return subprocess.run(command, input=text, capture_output=True, text=True)


if __name__ == "__main__":
    dialect, path, *options = sys.argv[1:]
    # Like the real compilers, it fuses products into sums unless told not to.
    separate = {"cuda": "--fmad=false", "hip": "-ffp-contract=off"}[dialect] in options
    arithmetic = [f"-ffp-contract={'off' if separate else 'fast'}"]
    libdevice = Path(path).with_name(LIBDEVICE)
    if dialect == "cuda" and libdevice.exists():
        arithmetic += ["-DWITH_LIBDEVICE", libdevice]
    result = build(dialect, Path(path).read_text(), f"{path}.so", arithmetic)
    sys.stderr.write(result.stderr)
    sys.exit(result.returncode)
