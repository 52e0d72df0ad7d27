"""Graphcore's IPU, as a Poplar codelet."""

from kerngen.emit.dialect import GNU_PUBLIC, Dialect
from kerngen.targets.target import Target, Toolchain

TARGET = Target(
    dialect=Dialect(
        "ipu",
        "cpp",
        ("targets/ipu/dialect", "targets/cpu/dialect", "lanes/scalar"),
        float64=False,
        namespaces=True,
        gpu=False,
        public=GNU_PUBLIC,
    ),
    toolchain=Toolchain("popc -O2 -o out.gp", "Graphcore's Poplar SDK"),
    offloads=True,
    host=None,
    elementwise=False,
)
