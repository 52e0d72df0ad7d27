"""SYCL 2020, the language of Intel's oneAPI."""

from kerngen.emit.dialect import GNU_INLINE, GNU_OUTLINE, GNU_PUBLIC, Dialect
from kerngen.targets.target import Host, Target, Toolchain

TARGET = Target(
    dialect=Dialect(
        "sycl",
        "cpp",
        ("targets/sycl/dialect", "lanes/scalar"),
        namespaces=True,
        inline=GNU_INLINE,
        outline=GNU_OUTLINE,
        public=GNU_PUBLIC,
        narrows_literals=True,
    ),
    toolchain=Toolchain(
        "icpx -fsycl -O2 -fp-model=precise -Wall -Wextra -c", "Intel's oneAPI DPC++ compiler"
    ),
    offloads=True,
    host=Host(streams=True, stream_name="queue", solves_on_streams=True),
    aliases=("oneapi", "dpcpp", "dpc++", "icpx"),
)
