"""Says why a GPU that is present cannot be used, and what to do about it."""

import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kerngen.errors import TargetError
from kerngen.runtime import forks, hardware
from kerngen.runtime.hardware import Gpu
from kerngen.runtime.launcher import Device
from kerngen.runtime.libraries import load_first

Probe = Callable[[str], tuple[tuple[Device, ...], str]]


@dataclass(frozen=True)
class _Vendor:
    target: str
    opencl_names: str  # Matches what OpenCL calls its GPUs.
    hiding: tuple[str, ...] = ()


_VENDORS = {
    "NVIDIA": _Vendor("cuda", "NVIDIA|GeForce|Quadro|Tesla"),
    "AMD": _Vendor("hip", "AMD|Radeon|gfx", ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")),
    "Apple": _Vendor("metal", "Apple|AMD|Intel"),
    "Intel": _Vendor("opencl", "Intel"),
}


def unusable_gpus(probe: Probe, dtype: str = "float32") -> list[str]:
    """A line for each vendor that has a GPU here, with `dtype`, for which no target offers a device."""
    lines = {}
    for gpu in _present(probe):
        vendor = _VENDORS[gpu.vendor]
        # An empty CUDA_VISIBLE_DEVICES is the customary way to ask for no GPU at all.
        hidden = any(map(_hides, ("CUDA_VISIBLE_DEVICES", *vendor.hiding)))
        if not hidden and (gpu.float64 or dtype != "float64") and not _served(vendor, probe):
            lines[gpu.vendor] = f"{gpu.vendor} GPU: {_reason(gpu, probe)}"
    return list(lines.values())


def _hides(variable: str) -> bool:
    """A list of devices ends at the first entry that is neither an index nor a UUID, such as -1."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get(variable, "0"))


def _present(probe: Probe) -> Iterator[Gpu]:
    shown = hardware.gpus()
    for gpu in shown:
        # Once Metal has loaded, its word counts: some virtual Macs have no GPU.
        if gpu.vendor != "Apple" or probe("metal")[0] or not sys.modules.get("Metal"):
            yield gpu
    # WSL, Jetson boards and sandboxes show no GPU on the PCI bus, so there a driver is asked.
    for name, module in (("NVIDIA", "cuda"), ("AMD", "rocm")):
        target = _VENDORS[name].target
        if all(gpu.vendor != name for gpu in shown) and not probe(target)[0] and _counted(target, module):
            yield Gpu(name)


@functools.cache
def _counted(target: str, module: str) -> bool:
    try:
        return not forks.inherited(target) and importlib.import_module(f"kerngen.runtime.{module}").has_gpu()
    except TargetError:
        return False


def _served(vendor: _Vendor, probe: Probe) -> bool:
    if vendor.target != "opencl" and probe(vendor.target)[0]:
        return True
    return any(device.gpu and re.search(vendor.opencl_names, device.name) for device in probe("opencl")[0])


def _reason(gpu: Gpu, probe: Probe) -> str:
    if gpu.forbidden:
        return f"You may not open {gpu.forbidden}. Join the group that owns it, then log in again."
    if gpu.vendor == "Intel" and sys.modules.get("pyopencl") and not forks.inherited("opencl"):
        return _intel_driver_fault()
    reason = probe(_VENDORS[gpu.vendor].target)[1] or "OpenCL has no driver for it."
    if gpu.vendor == "AMD":
        reason += " A GPU that ROCm does not support needs an OpenCL driver and kerngen's 'opencl' extra."
    return reason


def _intel_driver_fault() -> str:
    """OpenCL's loader passes over a driver that does not load, without a word."""
    for entry in sorted(Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors").glob("intel*.icd")):
        try:
            load_first(entry.read_text().split()[:1])
        except (OSError, TargetError) as error:
            return str(error)
    return "OpenCL has no driver for it. Install Intel's graphics driver; on Linux, the package intel-opencl-icd."
