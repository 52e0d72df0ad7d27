"""NVRTC and hiprtc, the vendors' run-time compilers, which have one interface under two prefixes."""

import contextlib
import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kerngen.cache import cached
from kerngen.emit.source import Source
from kerngen.errors import TargetError
from kerngen.runtime.libraries import load_first

_OLDEST_NVRTC, _NEWEST_NVRTC = 12, 13
# CUDA 12 dropped the GPUs before Maxwell, and CUDA 13 those before Turing.
_MAXWELL, _TURING = 50, 75
_FEW_REGISTERS = 48
_NVRTC_ARITHMETIC = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# Without a bound on the block, the compiler allows for 1024 threads and spills past 128 registers.
_HIPRTC_OPTIONS = ("-O3", "-ffp-contract=off", "--gpu-max-threads-per-block=256")


class RuntimeCompiler:
    """A loaded library whose functions' names begin with `prefix`."""

    def __init__(self, library: ctypes.CDLL, prefix: str) -> None:
        self._library, self._prefix = library, prefix
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("Version", ctypes.byref(major), ctypes.byref(minor))
        self.version = f"{major.value}.{minor.value}"

    def _function(self, name: str) -> Any:
        return getattr(self._library, self._prefix + name)

    def _call(self, name: str, *arguments: Any) -> None:
        if code := self._function(name)(*arguments):
            raise TargetError(
                f"{self._describe(name, code)}. Reinstall {self._prefix}, or pass target='cpu'."
            )

    def _describe(self, name: str, code: int) -> str:
        spell = self._function("GetErrorString")
        spell.restype = ctypes.c_char_p
        return f"{self._prefix}{name} failed with {spell(code).decode()}"

    def _fetch(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{what}Size", program, ctypes.byref(size))
        if not size.value:
            return b""
        contents = ctypes.create_string_buffer(size.value + 1)
        self._call(f"Get{what}", program, contents)
        return contents.raw[: size.value]

    def compile(self, text: str, options: Sequence[str], product: str) -> tuple[bytes, str]:
        """The `product` ("CUBIN" or "PTX"; for hiprtc "Code") and the compiler's messages."""
        program = ctypes.c_void_p()
        self._call("CreateProgram", ctypes.byref(program), text.encode(), b"kernel", 0, None, None)
        try:
            flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
            code = self._function("CompileProgram")(program, len(options), flags)
            log = self._fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
            if code:
                what = self._describe("CompileProgram", code)
                raise TargetError(f"{what}. Update {self._prefix}, or pass target='cpu'.\n{log}")
            return self._fetch(program, product), log
        finally:
            self._call("DestroyProgram", ctypes.byref(program))


class Hiprtc(RuntimeCompiler):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, "hiprtc")

    @staticmethod
    def options(architecture: str) -> list[str]:
        return [f"--offload-arch={architecture}", *_HIPRTC_OPTIONS]

    def build(self, text: str, architecture: str, release: int) -> bytes:
        """A code object. hiprtc's own version does not change with ROCm's `release`."""
        options = self.options(architecture)
        key = ["hiprtc", self.version, str(release), *options, text]
        return cached(key, lambda: self.compile(text, options, "Code")[0])


class Nvrtc(RuntimeCompiler):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, "nvrtc")
        count = ctypes.c_int()
        self._call("GetNumSupportedArchs", ctypes.byref(count))
        found = (ctypes.c_int * count.value)()
        self._call("GetSupportedArchs", found)
        self.capabilities: list[int] = list(found)

    def options(self, capability: int) -> tuple[list[str], str]:
        """The options and the product for a GPU: machine code if it is known, else PTX for the driver."""
        known = max(other for other in self.capabilities if other <= capability)
        kind, product = ("sm", "CUBIN") if known == capability else ("compute", "PTX")
        return [f"--gpu-architecture={kind}_{known}", *_NVRTC_ARITHMETIC], product

    def compile_source(self, source: Source, capability: int) -> tuple[bytes, str]:
        """The image, and the assembler's report on it.

        The assembler spends registers freely up to 56. With 48 a tenth more warps fit, so a kernel that may
        fit those gets them, unless it then spills.
        """
        options, product = self.options(capability)
        options += ["--ptxas-options=-v"]
        if product == "CUBIN" and 0 < source.live_bytes <= 4 * _FEW_REGISTERS:
            image, log = self.compile(source.text, [*options, f"--maxrregcount={_FEW_REGISTERS}"], product)
            if not re.search(r"[1-9]\d* bytes spill", log):
                return image, log
        return self.compile(source.text, options, product)

    def build(self, source: Source, capability: int) -> bytes:
        key = ["nvrtc", self.version, *self.options(capability)[0], str(source.live_bytes), source.text]
        return cached(key, lambda: self.compile_source(source, capability)[0])


def require_driver(major: int) -> None:
    """Refuse a driver whose major version of CUDA is too old for any NVRTC."""
    if major < _OLDEST_NVRTC:
        raise TargetError(f"The NVIDIA driver supports CUDA {major}; update it to CUDA 12 or later.")


def find_nvrtc(capability: int, driver_major: int = _NEWEST_NVRTC) -> Nvrtc:
    """The newest NVRTC that knows GPUs as old as `capability`, and whose code the driver can load.

    A driver loads the cubins of any NVRTC up to its own major version. It refuses PTX of a later minor
    version, but PTX is made only for a GPU that is newer than NVRTC, and so then is the GPU's driver.
    """
    require_driver(driver_major)
    faults = []
    for major in sorted({driver_major, *range(_OLDEST_NVRTC, min(driver_major, _NEWEST_NVRTC) + 1)})[::-1]:
        if major > _OLDEST_NVRTC and capability < _TURING:
            continue
        try:
            nvrtc = _load_nvrtc(major)
        except TargetError as error:
            faults.append(error)
            continue
        if nvrtc and min(nvrtc.capabilities) <= capability:
            return nvrtc
    if capability < _MAXWELL:
        raise TargetError(
            f"This GPU (sm_{capability}) is too old even for nvidia-cuda-nvrtc-cu12. Pass target='opencl'."
        )
    if faults:
        raise faults[0]
    if driver_major == _OLDEST_NVRTC or capability < _TURING:
        raise TargetError(
            f"This GPU (sm_{capability}) and driver need NVRTC 12: "
            "install kerngen's 'cuda' extra, or pip install nvidia-cuda-nvrtc-cu12."
        )
    raise TargetError(
        "NVRTC was not found: install kerngen's 'cuda' extra, or pip install nvidia-cuda-nvrtc."
    )


@functools.cache
def _load_nvrtc(major: int) -> Nvrtc | None:
    windows = sys.platform == "win32"
    name = f"nvrtc64_{major}0_0.dll" if windows else f"libnvrtc.so.{major}"
    companion = f"nvrtc-builtins64_{major}*.dll" if windows else f"libnvrtc-builtins.so.{major}.*"

    def candidates() -> Iterator[str | Path]:
        for folder in _toolkit_folders(major):
            if (folder / name).is_file():
                # NVRTC opens its companion by the bare name, which the loader may not find by itself.
                with contextlib.suppress(TargetError):
                    load_first(folder.glob(companion))
                yield folder.absolute() / name
        yield name

    library = load_first(candidates())
    return Nvrtc(library) if library else None


def _toolkit_folders(major: int) -> Iterator[Path]:
    wheels = [
        Path(entry, "nvidia", name) for entry in sys.path if entry for name in (f"cu{major}", "cuda_nvrtc")
    ]
    chosen = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), sys.prefix, "/usr/local/cuda"]
    for root in (*wheels, *map(Path, filter(None, chosen))):
        yield from (
            root / folder for folder in ("lib", "lib64", "bin", "bin/x86_64", "bin/x64", "Library/bin")
        )
