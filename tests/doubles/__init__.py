"""Test doubles of the CUDA, HIP and Metal drivers, which run the emitted source on the host.

After `install()` the real launchers find two devices for each of these targets.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import importlib.util
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from kerngen.runtime import targets
from tests.doubles import libdevice
from tests.doubles.host_compiler import LIBDEVICE, clang
from tests.support import ROOT, require

TARGETS = ("cuda", "hip", "metal")
_HERE = Path(__file__).resolve().parent
_LIBRARIES = {"libcuda.so.1": "cuda.cpp", "libnvrtc.so.99": "nvrtc.cpp", "libamdhip64.so.7": "hip.cpp"}
_LIBDEVICE_ERROR = "libdevice.log"


def real_targets():
    """The targets that KERNGEN_TEST_TARGETS lists, to be tested on real devices with no double."""
    return os.environ.get("KERNGEN_TEST_TARGETS", "").replace(",", " ").split()


def available():
    return sys.platform == "linux" and bool(clang()) and not real_targets()


def _pycuda_imports():
    """The driver's functions without which PyCUDA, if it is installed, does not load."""
    package = importlib.util.find_spec("pycuda")
    modules = list(Path(package.origin).parent.glob("_driver*.so")) if package else []
    if not modules:
        return []
    listing = subprocess.run(["nm", "-Duj", *modules], capture_output=True, text=True, check=True).stdout
    return [name for name in listing.split() if name.startswith("cu") and name[2].isupper()]


def _convert_libdevice(bitcode, folder):
    """Leave either the library or the reason why this host cannot have it."""
    if (folder / LIBDEVICE).exists() or (folder / _LIBDEVICE_ERROR).exists():
        return
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        try:
            libdevice.convert(bitcode, Path(drafts, LIBDEVICE))
        except subprocess.CalledProcessError as error:
            (folder / _LIBDEVICE_ERROR).write_text(error.stderr)
        else:
            Path(drafts, LIBDEVICE).replace(folder / LIBDEVICE)


@functools.cache
def _build():
    """The folder of the built doubles. Its name follows their sources, so it is never stale."""
    imports, bitcode = _pycuda_imports(), libdevice.find()
    sources = sorted([*_HERE.glob("*.[ch]pp"), *_HERE.glob("include/*"), *_HERE.glob("[!_]*.py")])
    recipe = [sys.executable, str(_HERE), *imports, *(path.read_text() for path in sources)]
    recipe += [hashlib.sha256(bitcode.read_bytes()).hexdigest()] if bitcode else []
    revision = hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:7]
    folder = ROOT / "build" / "doubles" / revision
    folder.mkdir(parents=True, exist_ok=True)
    if bitcode:
        _convert_libdevice(bitcode, folder)
    macros = {
        "BUILD_FOLDER": json.dumps(str(folder), ensure_ascii=False),
        "HOST_COMPILER": json.dumps(
            shlex.join([sys.executable, "-IS", str(_HERE / "host_compiler.py")]), ensure_ascii=False
        ),
        "REVISION": f"0x{revision}",
    }
    for name, source in _LIBRARIES.items():
        if (folder / name).exists():
            continue
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            stubs = Path(drafts, "unsupported.cpp")
            stub = 'extern "C" [[gnu::weak, gnu::visibility("default")]] int {}() {{ return 801; }}\n'
            stubs.write_text("".join(map(stub.format, imports if source == "cuda.cpp" else [])))
            flags = ["-std=c++17", "-Wall", "-Werror", "-shared", "-fPIC", "-fvisibility=hidden"]
            flags += [f"-Wl,-soname,{name},-Bsymbolic", *(f"-D{key}={text}" for key, text in macros.items())]
            subprocess.run([clang(), *flags, _HERE / source, stubs, "-o", Path(drafts, name)], check=True)
            Path(drafts, name).replace(folder / name)
    return folder


def require_libdevice():
    """Skip by name unless the CUDA double runs NVIDIA's math library. Without it, it runs the host's."""
    require(available(), "clang++, for the drivers' doubles,")
    require(libdevice.find(), "nvidia-nvvm, for libdevice,")
    folder = _build()
    require(
        (folder / LIBDEVICE).exists(), f"A Clang that converts libdevice (see {folder / _LIBDEVICE_ERROR})"
    )


def _settings():
    # The doubles claim to be GPUs, and so would otherwise be every test's default target.
    return {
        "KERNGEN_TARGET": os.environ.get("KERNGEN_TARGET", "cpu"),
        "KERNGEN_DOUBLES_FOLDER": str(_build()),
    }


@functools.cache
def install():
    """Put the doubles in this process, if they are `available`, and say whether they are."""
    if not available():
        return False
    # Once a library is loaded, the loader gives it to whoever asks for its bare name.
    for name in _LIBRARIES:
        ctypes.CDLL(str(_build() / name))
    sys.path.insert(0, str(_HERE / "pyobjc"))
    os.environ.update(_settings())
    importlib.import_module("kerngen.runtime.rocm").runtime.cache_clear()
    targets.probe.cache_clear()
    return True


def environment():
    """This process's environment, changed so that a subprocess finds the doubles."""
    if not available():
        return dict(os.environ)
    paths = {"LD_LIBRARY_PATH": _build(), "PYTHONPATH": _HERE / "pyobjc"}
    joined = {
        key: os.pathsep.join(filter(None, [str(path), os.environ.get(key)])) for key, path in paths.items()
    }
    return {**os.environ, **_settings(), **joined}


class Double:
    """The controls of one target's double.

    Counters: "allocations" (live), "launches", "launches on 1"; for CUDA and HIP also "streams" and "modules"
    (live), "uploaded" and "downloaded" (bytes). Settings: "memory", "devices", "fail <call>" (an error code);
    for CUDA "capability", "registers" and "local bytes"; for Metal "macos".
    """

    def __init__(self, target):
        install()
        if target == "metal":
            self.library = importlib.import_module("Metal")
            return
        self.library = ctypes.CDLL("libcuda.so.1" if target == "cuda" else "libamdhip64.so.7")
        self.library.double_get.restype = ctypes.c_long
        self.library.double_set.argtypes = (ctypes.c_char_p, ctypes.c_long)
        self.library.double_take_faults.restype = ctypes.c_char_p

    def __getitem__(self, name):
        return self.library.double_get(name.encode())

    @contextlib.contextmanager
    def setting(self, name, value):
        before = self[name]
        self.library.double_set(name.encode(), value)
        try:
            yield
        finally:
            self.library.double_set(name.encode(), before)

    def take_faults(self):
        """The misuses of the driver since this was last asked."""
        return self.library.double_take_faults().decode().splitlines()
