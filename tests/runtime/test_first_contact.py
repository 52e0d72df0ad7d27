"""The first call on a machine with a GPU: it runs there, or one warning says why not."""

import errno
import importlib.metadata
import os
import shutil
import subprocess
import sys
import warnings

import pytest

import kerngen as kg
from kerngen.runtime import diagnosis, hardware, targets
from kerngen.runtime.hardware import Gpu
from kerngen.runtime.launcher import Device
from tests.support import ROOT, require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The stubs are of Linux's drivers")

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
SKYLAKE, TIGER_LAKE = 0x1912, 0x9A49

PRELUDE = """
import pathlib, sys, warnings
import sympy as sp
import kerngen as kg
from kerngen.cli import main
from kerngen.runtime import hardware, rtc, targets
root = pathlib.Path(sys.argv[1])
hardware._PCI_DEVICES, hardware._NODES = root / "pci", root / "dev"
x = sp.Symbol("x")
model = kg.Model({x: -x}, initial={x: 1})

def report(**options):
    '''Solves twice, and prints the warnings and then the list of devices.'''
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert abs(kg.solve(model, (0, 1), **options)["x"] - 0.36788) < 1e-3
    print(*(f"WARNING {w.filename} {w.message}" for w in caught), "DEVICES")
    main(["devices"], standalone_mode=False)
"""


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    """The stub drivers, and a library whose dependency is gone."""
    folder, compiler = tmp_path_factory.mktemp("stubs"), [require("cc"), "-shared", "-fPIC"]
    subprocess.run([*compiler, ROOT / "tests/stub_drivers.c", "-o", folder / "drivers", "-ldl"], check=True)
    empty = [*compiler, "-xc", os.devnull, "-o"]
    subprocess.run([*empty, "libgone.so"], cwd=folder, check=True)
    subprocess.run([*empty, "broken", "-L.", "-Wl,--no-as-needed", "-lgone"], cwd=folder, check=True)
    (folder / "libgone.so").unlink()
    return folder


class Machine:
    """A PCI bus, device files, libraries and Python packages, which hide those of the real machine."""

    def __init__(self, root, stubs):
        self.root, self._stubs = root, stubs
        for name in ("pci", "dev/dri", "lib", "site", "icd"):
            (root / name).mkdir(parents=True)
        for name in ("libcuda.so.1", "libamdhip64.so.7"):
            shutil.copy(stubs / "drivers", root / "lib" / name)
        self.absent = ["pycuda", "pyopencl"]

    def plug(self, vendor, device=1, kind=0x030000, driver="any", node=True):
        number = len(list((self.root / "pci").iterdir()))
        folder = self.root / "pci" / f"0000:0{number}:00.0"
        (folder / "drm" / f"renderD{128 + number}").mkdir(parents=True)
        for name, value in {"vendor": vendor, "device": device, "class": kind}.items():
            (folder / name).write_text(f"{value:#06x}\n")
        if driver:
            (self.root / driver).mkdir(exist_ok=True)
            (folder / "driver").symlink_to(self.root / driver)
        if node:
            (self.root / "dev" / ("nvidia0" if driver == "nvidia" else f"dri/renderD{128 + number}")).touch()

    def break_library(self, *names):
        for name in names:
            shutil.copy(self._stubs / "broken", self.root / "lib" / name)

    def break_package(self, name, error):
        (self.root / "site" / f"{name}.py").write_text(f"raise {error}")

    def run(self, code, **settings):
        kept = {k: v for k, v in os.environ.items() if k != "KERNGEN_TARGET" and "VISIBLE_DEVICES" not in k}
        environment = kept | {
            "LD_LIBRARY_PATH": str(self.root / "lib"),
            "ROCM_PATH": str(self.root),
            "OCL_ICD_VENDORS": str(self.root / "icd"),
            "STUB_CUDA": "13000",
        }
        prelude = f"{PRELUDE}sys.path.insert(0, str(root / 'site'))\n"
        prelude += f"sys.modules.update(dict.fromkeys({self.absent}))\n"
        command = [sys.executable, "-c", prelude + code, self.root]
        done = subprocess.run(
            command, env=environment | settings, cwd=ROOT, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def assert_explains(self, *phrases, before="", options="", **settings):
        """One warning, which points at the user's line, and `kerngen devices` both have the phrases."""
        warned, listed = self.run(f"{before}\nreport({options})", **settings).split("DEVICES\n")
        assert warned.count("WARNING") == 1
        assert warned.startswith("WARNING <string> A GPU is present but unusable")
        for phrase in phrases:
            assert phrase in warned
            assert phrase in listed


@pytest.fixture
def machine(tmp_path, stubs, monkeypatch):
    monkeypatch.setattr(hardware, "_PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(hardware, "_NODES", tmp_path / "dev")
    return Machine(tmp_path, stubs)


@pytest.fixture
def cuda_extra():
    for name in ("cuda-bindings", "nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"):
        require(list(importlib.metadata.distributions(name=name)), name)


@pytest.mark.parametrize(
    ("driver", "cards", "majors"),
    [("12000", "86", "12"), ("12040", "61 90", "12 12"), ("13000", "52 70 75 120", "12 12 13 13")],
)
def test_the_cuda_extra_suits_each_driver_and_card(machine, cuda_extra, driver, cards, majors):
    code = (
        "warnings.simplefilter('error'); kg.Solver(model, device='all')\n"
        "print(*(targets.launcher_for(d)._nvrtc.version[:2] for d in targets.choose(None, 'all', 'float64')))"
    )
    assert machine.run(code, STUB_CUDA=driver, STUB_CARDS=cards).strip() == majors


def test_the_stub_driver_refuses_a_cubin_from_a_later_cuda(machine, cuda_extra):
    code = (
        "rtc._load_nvrtc = lambda major, load=rtc._load_nvrtc: load(13)\n"
        "try: kg.Solver(model)\n"
        "except kg.TargetError as error: print(error)"
    )
    assert "INVALID_IMAGE" in machine.run(code, STUB_CUDA="12040", STUB_CARDS="80")


def test_unusable_cards_do_not_hide_a_usable_one(machine, cuda_extra):
    code = """
warnings.simplefilter("error")
for options in (None, None), ("cuda", None), (None, "all"), ("cuda", 4):
    print([device.index for device in targets.choose(*options, "float64")], end="")
try: targets.choose("cuda", 0, "float64")
except kg.TargetError as error: print("\\n", error)
main(["devices"], standalone_mode=False)
"""
    chosen, refusal, listed = machine.run(code, STUB_CARDS="35 80x 80b 80 90").split("\n", 2)
    assert chosen == "[3][3][3, 4][4]"
    assert "no cuda device 0" in refusal and "sm_35" in refusal
    for phrase in (
        "Device 0 is unusable",
        "Device 1 is unusable",
        "does not start: cuDevicePrimaryCtxRetain",
    ):
        assert phrase in listed


def test_a_driver_without_a_binding(machine):
    machine.absent.append("cuda")
    machine.assert_explains("NVIDIA GPU: The cuda target needs a binding", "'cuda' extra", STUB_CARDS="80")


def test_a_binding_that_does_not_import(machine):
    machine.absent = ["cuda", "pyopencl"]
    machine.break_package("pycuda", "AttributeError('_ARRAY_API not found')")
    machine.assert_explains("Importing pycuda failed with AttributeError: _ARRAY_API", STUB_CARDS="80")


def test_a_driver_without_its_nvrtc(machine, cuda_extra):
    before = "rtc._load_nvrtc = lambda major, load=rtc._load_nvrtc: load(13) if major == 13 else None"
    machine.assert_explains(
        "pip install nvidia-cuda-nvrtc-cu12", before=before, STUB_CUDA="12040", STUB_CARDS="80"
    )


def test_an_nvrtc_that_does_not_load(machine, cuda_extra):
    machine.break_library("libnvrtc.so.12")
    before = "rtc._toolkit_folders = lambda major: ()"
    machine.assert_explains("libnvrtc.so.12 is installed", "libgone.so", before=before, STUB_CARDS="70")


def test_a_driver_that_is_too_old(machine):
    machine.assert_explains("supports CUDA 11; update it", STUB_CUDA="11080", STUB_CARDS="80")


def test_a_driver_that_does_not_load(machine):
    machine.plug(NVIDIA, driver="nvidia")
    machine.break_library("libcuda.so.1")
    machine.assert_explains(
        "NVIDIA GPU: libcuda.so.1 is installed but does not load: libgone.so: cannot open"
    )


def test_a_card_that_does_not_start(machine, cuda_extra):
    machine.assert_explains("Stub 0", "Another process has the device to itself", STUB_CARDS="80b")


def test_a_rocm_that_does_not_load(machine):
    machine.plug(AMD)
    machine.break_library(*(f"libamdhip64.so{suffix}" for suffix in (".7", ".6", ".5", "")))
    machine.assert_explains("AMD GPU: libamdhip64.so.7 is installed but does not load: libgone.so")


def test_a_broken_rocm_is_not_hidden_by_an_older_one_that_finds_no_gpu(machine):
    machine.plug(AMD)
    (machine.root / "lib/libamdhip64.so.7").rename(machine.root / "lib/libamdhip64.so.6")
    machine.break_library("libamdhip64.so.7")
    machine.assert_explains("libgone.so", "With another runtime, hipGetDeviceCount failed")


def test_a_hiprtc_that_does_not_load(machine):
    machine.break_library("libhiprtc.so.99")
    machine.assert_explains("AMD GPU: libhiprtc.so.99 is installed", "libgone.so", STUB_AMD_CARDS="1")


def test_an_intel_gpu_without_a_binding(machine):
    machine.plug(INTEL, SKYLAKE)
    machine.assert_explains("Intel GPU: The opencl target needs PyOpenCL", "'opencl' extra")


def test_a_pyopencl_that_does_not_import(machine):
    machine.plug(INTEL, SKYLAKE)
    machine.absent.remove("pyopencl")
    machine.break_package("pyopencl", "ValueError('numpy.dtype size changed')")
    machine.assert_explains("Intel GPU: The opencl target failed with ValueError: numpy.dtype size changed")


@pytest.mark.parametrize("installed", [False, True])
def test_an_intel_gpu_without_a_working_driver(machine, installed):
    pytest.importorskip("pyopencl")
    machine.plug(INTEL, SKYLAKE)
    machine.absent.remove("pyopencl")
    if installed:
        machine.break_library("libigdrcl.so")
        (machine.root / "icd/intel.icd").write_text(f"{machine.root}/lib/libigdrcl.so\n")
    machine.assert_explains(
        "libigdrcl.so is installed but does not load" if installed else "intel-opencl-icd"
    )


@pytest.mark.parametrize("error", ["ModuleNotFoundError('Metal')", "ImportError('Symbol not found')"])
def test_a_mac_without_a_working_pyobjc(machine, error):
    machine.break_package("Metal", error)
    before = """
from types import SimpleNamespace
from kerngen.runtime import metal
hardware.sys = metal.sys = targets.sys = SimpleNamespace(platform="darwin")
with warnings.catch_warnings(action="error"):
    targets.choose(None, None, "float64")
"""
    phrases = ["Apple GPU: The metal target needs PyObjC", *(["Symbol not found"] * ("Symbol" in error))]
    machine.assert_explains(*phrases, before=before, options="dtype='float32'")


def test_libraries_and_console_chips_are_no_gpus(machine):
    machine.plug(0x1A03)
    machine.plug(AMD, 0x515E)
    assert "unusable" not in machine.run("report()")


def test_with_no_driver_the_search_imports_no_binding(machine):
    machine.absent = []
    code = (
        "from kerngen.runtime import cuda, diagnosis; cuda.load_first = lambda names: None\n"
        "print(diagnosis.unusable_gpus(targets.probe), {'cuda', 'pycuda', 'pyopencl'} & set(sys.modules))"
    )
    assert machine.run(code) == "[] set()\n"


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ({"vendor": NVIDIA, "kind": 0x030200, "driver": "nvidia"}, [Gpu("NVIDIA")]),
        ({"vendor": NVIDIA, "driver": None, "node": False}, [Gpu("NVIDIA")]),
        ({"vendor": AMD, "kind": 0x120000}, [Gpu("AMD")]),
        ({"vendor": INTEL, "device": TIGER_LAKE}, [Gpu("Intel", float64=False)]),
        ({"vendor": NVIDIA, "driver": "nvidia", "node": False}, []),  # A container that was given no GPU.
        ({"vendor": NVIDIA, "driver": "vfio-pci"}, []),
        ({"vendor": NVIDIA, "kind": 0x040300}, []),  # A card's audio.
        ({"vendor": INTEL, "kind": 0x120000}, []),  # A neural engine.
        ({"vendor": 0x102B}, []),  # Matrox.
    ],
)
def test_what_counts_as_a_gpu(machine, card, expected):
    machine.plug(**card)
    assert hardware.gpus() == expected


def test_what_counts_as_a_gpu_on_windows():
    instances = "PCI\\VEN_10DE&DEV_2684&SUBSYS_0\\4&1\0PCI\\VEN_1A03&DEV_2000\\5\0ROOT\\BasicDisplay\\0000\0"
    assert list(filter(None, hardware._windows_listed(instances))) == [Gpu("NVIDIA")]


@pytest.fixture
def offered(machine, monkeypatch):
    """The devices that the targets offer in this process, which has yet to warn."""
    devices = list(targets.probe("cpu")[0])
    monkeypatch.setattr(targets, "probe", lambda t: (tuple(d for d in devices if d.target == t), "Absent."))
    monkeypatch.setattr(targets, "_start", lambda device: None)
    monkeypatch.setattr(targets, "_warned", set())
    monkeypatch.setattr(targets, "_faults", {})
    monkeypatch.setattr(diagnosis, "_counted", lambda target, module: False)
    for name in ("KERNGEN_TARGET", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return devices


def warning(target=None, dtype="float64"):
    with warnings.catch_warnings(record=True, action="always") as caught:
        targets.choose(target, None, dtype)
    return "".join(str(w.message) for w in caught)


@pytest.mark.parametrize(
    ("vendor", "name", "value", "warns"),
    [
        (NVIDIA, "CUDA_VISIBLE_DEVICES", "", False),
        (INTEL, "CUDA_VISIBLE_DEVICES", "-1", False),
        (NVIDIA, "CUDA_VISIBLE_DEVICES", "NoDevFiles", False),
        (NVIDIA, "CUDA_VISIBLE_DEVICES", "1,0", True),
        (NVIDIA, "CUDA_VISIBLE_DEVICES", "GPU-8932f937", True),
        (AMD, "ROCR_VISIBLE_DEVICES", "", False),
        (AMD, "HIP_VISIBLE_DEVICES", "-1", False),
        (NVIDIA, "HIP_VISIBLE_DEVICES", "-1", True),
        (NVIDIA, "KERNGEN_TARGET", "cpu", False),
    ],
)
def test_a_gpu_that_the_user_declined_brings_no_warning(
    machine, offered, monkeypatch, vendor, name, value, warns
):
    machine.plug(vendor)
    monkeypatch.setenv(name, value)
    assert bool(warning()) == warns


def test_a_named_target_brings_no_warning_and_the_default_only_one(machine, offered):
    machine.plug(NVIDIA)
    assert not warning("cpu")
    assert "NVIDIA GPU: Absent." in warning()
    assert not warning() and not warning(dtype="float32")


def test_a_gpu_in_use_or_short_of_a_dtype_brings_no_warning(machine, offered):
    machine.plug(INTEL, SKYLAKE)
    offered.append(Device("opencl", 0, "Intel(R) Graphics", True, ("float32",), 2**30))
    assert not warning()
    machine.plug(NVIDIA)
    targets._warned.clear()
    assert not warning(dtype="float32")
    assert "NVIDIA" in (text := warning()) and "Intel" not in text


def test_a_gpu_known_to_lack_float64_matters_only_in_float32(machine, offered):
    machine.plug(INTEL, TIGER_LAKE)
    assert not warning()
    assert "Intel GPU" in warning(dtype="float32")


def test_a_control_group_withholds_a_gpu_but_a_files_mode_is_a_fault(machine, offered, monkeypatch):
    machine.plug(AMD)
    monkeypatch.setattr(hardware, "_access", lambda node: errno.EPERM)
    assert not warning()
    monkeypatch.setattr(hardware, "_access", lambda node: errno.EACCES)
    assert "renderD128. Join the group" in warning(dtype="float32")


def test_a_named_target_that_does_not_start_is_an_error_and_is_tried_again(offered, monkeypatch):
    def busy(device):
        raise kg.TargetError("Busy.")

    offered.append(card := Device("cuda", 0, "Card", True, ("float64",), 2**30))
    with monkeypatch.context() as patch, pytest.raises(kg.TargetError, match="Busy"):
        patch.setattr(targets, "_start", busy)
        targets.choose("cuda", None, "float64")
    assert targets.choose("cuda", None, "float64") == targets.choose(None, None, "float64") == [card]


def test_this_suite_survives_the_warning(machine, offered):
    machine.plug(INTEL, SKYLAKE)
    assert targets.choose(None, None, "float64")[0].target == "cpu"
    assert targets._warned == {"float32", "float64"}
