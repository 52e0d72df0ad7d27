"""The record of a target: all that shared code may know of a vendor. Its C is in templates/targets/<name>."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kerngen.emit.dialect import Dialect


@dataclass(frozen=True)
class Toolchain:
    """The vendor's compiler, as `kerngen build --check` runs it."""

    command: str  # The source's name is added to it.
    origin: str  # What to install to get it.
    environment: Mapping[str, str] = field(default_factory=dict)
    # Matches each kernel's registers and spills in the compiler's log, and formats the groups.
    figures: str = ""
    wording: str = ""


@dataclass(frozen=True)
class Host:
    """The generated code that launches the kernels from C."""

    # With an extension it is a file of its own, which compiles the kernels at run time. Otherwise it follows them.
    extension: str = ""
    streams: bool = False  # Whether `_advance` takes a stream.
    stream_name: str = "stream"  # The vendor's word for one.
    # Whether `_solve_on` takes one too, for a vendor that has no other way to choose the device.
    solves_on_streams: bool = False
    skipped_if: tuple[str, ...] = ()  # Macros of the compilers that take only the kernels.


@dataclass(frozen=True)
class GpuVendor:
    """Whose GPUs a target is the first choice for, and how to tell why one of them is unusable."""

    name: str  # As runtime/hardware.py gives it.
    device_names: str  # Matches what a portable target calls these GPUs.
    # "module:function" that asks the driver whether there is a GPU, where the system shows none.
    has_gpu: str = ""
    # "module:function" that may know better than the launcher why there is no device.
    fault: str = ""
    # Once this module is imported, the launcher's word counts over the system's.
    trusted_binding: str = ""
    advice: str = ""


@dataclass(frozen=True)
class Runtime:
    """How Python runs the kernels. Code is given by name, so that it is imported only when the target is tried."""

    launcher: str  # "module:class"
    platform: str = ""  # The only `sys.platform` on which it is tried unasked, if there is one.
    portable: bool = False  # Whether it drives any vendor's GPUs.
    vendor: GpuVendor | None = None
    # Variables that list the visible devices. Of each group the first that is set counts, within the next group's.
    visible_devices: tuple[tuple[str, ...], ...] = ()
    dlpack_devices: tuple[int, ...] = ()  # The device types that it reads. Results have the first.
    cuda_array_interface: bool = False
    # Patterns for the Python packages and the shared libraries whose versions a bug report needs.
    packages: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Target:
    """One vendor."""

    dialect: Dialect
    simd_dialect: Dialect | None = None  # For launchers whose work-items each step many trajectories.
    toolchain: Toolchain
    simd_toolchain: Toolchain | None = None  # For `--simd`, which only a target with one takes.
    # Whether a driver runs the kernels on a device. Otherwise they are C functions that the header declares.
    offloads: bool
    host: Host | None  # Without one, the source is a codelet that only advances states.
    runtime: Runtime | None = None  # Without one, the target only emits source.
    elementwise: bool = True
    aliases: tuple[str, ...] = ()  # What people may call it, so that an error can suggest its name.

    @property
    def name(self) -> str:
        return self.dialect.name

    def template(self, name: str) -> str:
        return f"targets/{self.name}/{name}"
