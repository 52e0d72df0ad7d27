"""OpenCL 1.2: Intel's GPUs, and any other device that has a driver for it."""

from dataclasses import replace

from kerngen.emit.dialect import GNU_INLINE, GNU_OUTLINE, GNU_PUBLIC, Dialect
from kerngen.targets.target import GpuVendor, Host, Runtime, Target, Toolchain

_SCALAR = Dialect(
    "opencl",
    "cl",
    ("targets/opencl/dialect", "lanes/scalar"),
    device="__global",
    constant="__constant",
    inline=GNU_INLINE,
    outline=GNU_OUTLINE,
    public=GNU_PUBLIC,
    int64="long",
    uint64="ulong",
    uint64_suffix="ul",
    # For Mesa; see dialect.j2.
    renamed={"float32": {"tgamma": "own_tgamma", "plus_zero": "plus_zero"}},
)
# For PoCL; see vector_math.j2.
_GUARDED = {name: f"guarded_{name}" for name in ("sin", "cos", "tan", "pow")}

TARGET = Target(
    dialect=_SCALAR,
    simd_dialect=replace(
        _SCALAR,
        templates=(
            "targets/opencl/vectors",
            "targets/opencl/vector_math",
            "lanes/vectors",
            "targets/opencl/dialect",
        ),
        gpu=False,
        casts_literals=True,
        renamed={"float32": _GUARDED, "float64": _GUARDED},
    ),
    toolchain=Toolchain(
        "ocloc compile -device pvc -file",
        "Intel's compute runtime",
        figures=r"kernel (\w+) +compiled SIMD(\d+) allocated (\d+) regs and spilled around (\d+)",
        wording="{0} on pvc: {2} registers at SIMD{1}, about {3} spills",
    ),
    offloads=True,
    host=Host(extension="c"),
    runtime=Runtime(
        "kerngen.runtime.opencl:OpenCLLauncher",
        portable=True,
        vendor=GpuVendor("Intel", "Intel", fault="kerngen.runtime.opencl:intel_driver_fault"),
        packages=("pyopencl", "pocl.*"),
    ),
)
