"""The host's own processor: plain C99 to vendor, and C++ with SIMD lanes to run from Python."""

from kerngen.emit.dialect import GNU_INLINE, GNU_OUTLINE, Dialect
from kerngen.targets.target import Host, Runtime, Target, Toolchain

TARGET = Target(
    dialect=Dialect("cpu", "c", ("targets/cpu/dialect", "lanes/scalar"), gpu=False),
    simd_dialect=Dialect(
        "cpu",
        "cpp",
        ("targets/cpu/vectors", "lanes/vectors", "math/vectors"),
        namespaces=True,
        gpu=False,
        inline=GNU_INLINE,
        outline=GNU_OUTLINE,
    ),
    toolchain=Toolchain("cc -std=c99 -O2 -ffp-contract=off -Wall -Wextra -fstack-usage -c", "GCC or clang"),
    simd_toolchain=Toolchain(
        "c++ -std=c++17 -O2 -march=native -ffp-contract=off -Wall -Wextra -fstack-usage -c", "GCC or clang"
    ),
    offloads=False,
    host=Host(),
    runtime=Runtime("kerngen.runtime.cpu:CpuLauncher", packages=("ziglang",)),
    aliases=("c", "c99"),
)
