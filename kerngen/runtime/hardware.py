"""The GPUs that the operating system shows, whether or not anything can drive them."""

import contextlib
import ctypes
import errno
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_PCI_DEVICES, _NODES = Path("/sys/bus/pci/devices"), Path("/dev")
_VENDORS = {0x10DE: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}
_DISPLAY_CLASS, _ACCELERATOR_CLASS = 0x03, 0x12
# Rage XL and ES1000. Servers' other console chips have vendors of their own.
_AMD_CONSOLE_CHIPS = (0x4752, 0x515E, 0x5969)
# The high bytes of the device ids from Ice Lake to Raptor Lake, and of the Arc A series.
_INTEL_WITHOUT_FLOAT64 = (0x45, 0x46, 0x49, 0x4C, 0x4E, 0x4F, 0x56, 0x8A, 0x9A, 0xA7)
_VIRTUAL_MACHINE_DRIVERS = ("vfio-pci", "pci-stub", "pciback")
_WINDOWS_DISPLAY_CLASS, _PRESENT_IN_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}", 0x300


@dataclass(frozen=True)
class Gpu:
    vendor: str
    float64: bool = True
    forbidden: str = ""  # Its device file, if the user may not open that.


def gpus() -> list[Gpu]:
    """Those that this process is meant to have: not what a container or a batch system withholds."""
    if sys.platform == "darwin":
        return [Gpu("Apple", float64=False)]
    return [gpu for gpu in (_windows_gpus() if sys.platform == "win32" else _linux_gpus()) if gpu]


def _identify(vendor_id: int, device_id: int, forbidden: str = "") -> Gpu | None:
    vendor = _VENDORS.get(vendor_id)
    if vendor is None or (vendor == "AMD" and device_id in _AMD_CONSOLE_CHIPS):
        return None
    return Gpu(vendor, vendor != "Intel" or device_id >> 8 not in _INTEL_WITHOUT_FLOAT64, forbidden)


def _linux_gpus() -> Iterator[Gpu | None]:
    for folder in sorted(_PCI_DEVICES.glob("*")):
        with contextlib.suppress(OSError, ValueError):
            yield _pci_gpu(folder)


def _pci_gpu(folder: Path) -> Gpu | None:
    def number(name: str) -> int:
        return int((folder / name).read_text(), 16)

    kind, vendor_id = number("class") >> 16, number("vendor")
    # AMD's Instinct cards are accelerators, but so are others' neural engines.
    if kind != _DISPLAY_CLASS and (kind, _VENDORS.get(vendor_id)) != (_ACCELERATOR_CLASS, "AMD"):
        return None
    if not (folder / "driver").exists():
        return _identify(vendor_id, number("device"))
    driver = (folder / "driver").resolve().name
    if driver in _VIRTUAL_MACHINE_DRIVERS:
        return None
    nodes = [_NODES / "dri" / node.name for node in folder.glob("drm/renderD*")]
    errors = {node: _access(node) for node in (_NODES.glob("nvidia[0-9]*") if driver == "nvidia" else nodes)}
    # A container leaves out the device's file, and a control group refuses it with EPERM.
    granted = {node: error for node, error in errors.items() if error in (0, errno.EACCES)}
    if not granted:
        return None
    return _identify(vendor_id, number("device"), str(min(granted)) if all(granted.values()) else "")


def _access(node: Path) -> int:
    """The error that opening a device would give. To open it would wake the GPU, and os.access hides errno."""
    refused = ctypes.CDLL(None, use_errno=True).access(bytes(node), os.R_OK | os.W_OK)
    return ctypes.get_errno() if refused else 0


def _windows_gpus() -> Iterator[Gpu | None]:
    listing = ctypes.create_unicode_buffer(2**14)
    with contextlib.suppress(OSError):
        list_devices = ctypes.CDLL("cfgmgr32.dll").CM_Get_Device_ID_ListW
        list_devices(_WINDOWS_DISPLAY_CLASS, listing, len(listing), _PRESENT_IN_CLASS)
    yield from _windows_listed("".join(listing))


def _windows_listed(instances: str) -> Iterator[Gpu | None]:
    for vendor, device in re.findall(r"PCI\\VEN_([0-9A-F]{4})&DEV_([0-9A-F]{4})", instances.upper()):
        yield _identify(int(vendor, 16), int(device, 16))
