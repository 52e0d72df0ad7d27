"""Says why a GPU that is present cannot be used, and what to do about it."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator

from kerngen.errors import TargetError
from kerngen.runtime import forks, hardware
from kerngen.runtime.hardware import Gpu
from kerngen.runtime.launcher import Device
from kerngen.runtime.references import resolve
from kerngen.targets.catalogue import RUNTIMES
from kerngen.targets.target import GpuVendor

Probe = Callable[[str], tuple[tuple[Device, ...], str]]

# Each vendor of GPUs, and the most preferred target that is meant for them.
_VENDORS = {
    runtime.vendor.name: (target, runtime.vendor)
    for target, runtime in reversed(RUNTIMES.items())
    if runtime.vendor
}


def unusable_gpus(probe: Probe, dtype: str = "float32") -> list[str]:
    """A line for each vendor that has a GPU here, with `dtype`, for which no target offers a device."""
    lines = {}
    for gpu in _present(probe):
        target, vendor = _VENDORS[gpu.vendor]
        variables = itertools.chain(*RUNTIMES[target].visible_devices)
        # An empty CUDA_VISIBLE_DEVICES is the customary way to ask for no GPU at all.
        hidden = any(map(_hides, ("CUDA_VISIBLE_DEVICES", *variables)))
        if not hidden and (gpu.float64 or dtype != "float64") and not _served(target, vendor, probe):
            lines[gpu.vendor] = f"{gpu.vendor} GPU: {_reason(gpu, probe)}"
    return list(lines.values())


def _hides(variable: str) -> bool:
    """A list of devices ends at the first entry that is neither an index nor a UUID, such as -1."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get(variable, "0"))


def _present(probe: Probe) -> Iterator[Gpu]:
    shown = hardware.gpus()
    for gpu in shown:
        target, vendor = _VENDORS[gpu.vendor]
        if not vendor.trusted_binding or probe(target)[0] or not sys.modules.get(vendor.trusted_binding):
            yield gpu
    # WSL, Jetson boards and sandboxes show no GPU on the PCI bus, so there a driver is asked.
    for name, (target, vendor) in reversed(_VENDORS.items()):
        unseen = vendor.has_gpu and all(gpu.vendor != name for gpu in shown)
        if unseen and not probe(target)[0] and _counted(target, vendor.has_gpu):
            yield Gpu(name)


@functools.cache
def _counted(target: str, has_gpu: str) -> bool:
    try:
        return not forks.inherited(target) and resolve(has_gpu)()
    except TargetError:
        return False


def _served(target: str, vendor: GpuVendor, probe: Probe) -> bool:
    if not RUNTIMES[target].portable and probe(target)[0]:
        return True
    devices = (device for name, runtime in RUNTIMES.items() if runtime.portable for device in probe(name)[0])
    return any(device.gpu and re.search(vendor.device_names, device.name) for device in devices)


def _reason(gpu: Gpu, probe: Probe) -> str:
    if gpu.forbidden:
        return f"You may not open {gpu.forbidden}. Join the group that owns it, then log in again."
    target, vendor = _VENDORS[gpu.vendor]
    fault = resolve(vendor.fault)() if vendor.fault and not forks.inherited(target) else ""
    reason = fault or probe(target)[1] or f"The {target} target has no driver for it."
    return f"{reason} {vendor.advice}" if vendor.advice else reason
