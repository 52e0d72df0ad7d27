"""Apple's Metal."""

from kerngen.emit.dialect import GNU_INLINE, GNU_OUTLINE, GNU_PUBLIC, Dialect
from kerngen.targets.target import GpuVendor, Host, Runtime, Target, Toolchain

TARGET = Target(
    dialect=Dialect(
        "metal",
        "metal",
        ("targets/metal/dialect", "lanes/scalar"),
        float64=False,
        namespaces=True,
        thread="thread",
        device="device",
        constant="constant",
        inline=GNU_INLINE,
        outline=GNU_OUTLINE,
        public=GNU_PUBLIC,
        uint64="ulong",
        most_arguments=31,
    ),
    toolchain=Toolchain("xcrun metal -fno-fast-math -o out -c", "Xcode, on a Mac"),
    offloads=True,
    host=Host(extension="m"),
    runtime=Runtime(
        "kerngen.runtime.metal:MetalLauncher",
        platform="darwin",
        # Some virtual Macs have no GPU, which only Metal can tell.
        vendor=GpuVendor("Apple", "Apple|AMD|Intel", trusted_binding="Metal"),
        packages=("pyobjc.framework.metal",),
    ),
)
