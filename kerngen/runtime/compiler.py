"""The host's C++ compiler and instruction set, for the cpu target."""

import ctypes
import errno
import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from kerngen.cache import cached
from kerngen.errors import TargetError, reason

# Each instruction set's vector bytes, vector registers and flags. "generic" leaves it all to the compiler.
INSTRUCTION_SETS = {
    "avx512": (64, 32, ("-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma", "-mbmi")),
    "avx2": (32, 16, ("-mavx2", "-mfma")),
    "neon": (16, 32, ()),
    "generic": (16, 16, ()),
}
_WINDOWS = sys.platform == "win32"
_ZIG = "zig.exe" if _WINDOWS else "zig"
_APPLE_STUBS = Path("/usr/bin")
_FLAGS = (
    *("-x", "c++", "-std=c++17", "-O2", "-shared", "-w"),
    # A DLL needs neither, and clang refuses the first where it targets MSVC.
    *(() if _WINDOWS else ("-fPIC", "-fvisibility=hidden")),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-exceptions", "-fno-rtti", "-fwrapv"),
)
_MISSING = (
    "The cpu target needs a C++ compiler. Install clang++ or g++, or install kerngen's 'ziglang' extra "
    "(pip install ziglang), which brings its own."
)
_FAILED = (
    "The cpu target could not build the kernel. It takes GCC 12 or clang 14, or later, or kerngen's 'ziglang' "
    "extra (pip install ziglang); KERNGEN_CXX chooses the compiler."
)
NO_SCRATCH = (
    "The cpu target cannot write its temporary files: {}. Free some space, or set TMPDIR to another folder."
)


class ScratchError(TargetError):
    """The folder for temporary files is at fault, so no other compiler would fare better."""


def _machine() -> str:
    """The processor that Python was built for, which Windows on Arm may be emulating."""
    return sysconfig.get_platform().removeprefix("win-") if _WINDOWS else platform.machine()


@functools.cache
def _supported() -> tuple[str, ...]:
    if _machine() in ("arm64", "aarch64"):
        return "neon", "generic"
    module = "numpy._core" if importlib.util.find_spec("numpy._core") else "numpy.core"
    has = importlib.import_module(f"{module}._multiarray_umath").__cpu_features__
    needs = {
        "avx512": ("AVX512F", "AVX512DQ", "AVX512VL", "AVX512BW"),
        "avx2": ("AVX2", "FMA3"),
        "generic": (),
    }
    return tuple(name for name, features in needs.items() if all(has.get(feature) for feature in features))


def instruction_set() -> str:
    """The widest that this processor has, unless KERNGEN_SIMD names another."""
    chosen = os.environ.get("KERNGEN_SIMD") or _supported()[0]
    if chosen not in _supported():
        raise TargetError(
            f"KERNGEN_SIMD is {chosen!r}, but this processor has only: {', '.join(_supported())}."
        )
    return chosen


@functools.cache
def has_vector_function(symbol: str) -> bool:
    """Whether glibc's vector math library has this symbol. Which it has depends on its version."""
    try:
        return sys.platform == "linux" and hasattr(ctypes.CDLL("libmvec.so.1", ctypes.RTLD_GLOBAL), symbol)
    except OSError:
        return False


def find_compilers() -> tuple[tuple[str, ...], ...]:
    """The command that KERNGEN_CXX gives, or else those of clang++, g++ and ziglang. None has been tried."""
    return _find_compilers(os.environ.get("KERNGEN_CXX", ""), os.environ.get("PATH", ""))


@functools.cache
def _find_compilers(chosen: str, path: str) -> tuple[tuple[str, ...], ...]:
    if chosen and chosen != "ziglang":
        # On Windows a backslash is part of a path.
        words = chosen.replace("\\", "\\\\") if _WINDOWS else chosen
        program, *flags = [chosen] if shutil.which(chosen) else shlex.split(words) or [""]
        if not (found := shutil.which(program)):
            raise TargetError(f"KERNGEN_CXX names {program!r}, which is not a program here. {_MISSING}")
        return ((os.path.abspath(found), *flags),)
    names = ("clang++", *(f"clang++-{version}" for version in range(24, 13, -1)), "g++")
    on_path = [] if chosen else [shutil.which(name, path=path) for name in names]
    # A relative path leads into the working folder, where Windows always looks, whoever wrote its files.
    compilers: list[tuple[str, ...]] = [(found,) for found in on_path if found and os.path.isabs(found)]
    package = importlib.util.find_spec("ziglang")
    if package and package.origin and (zig := Path(package.origin).with_name(_ZIG)).is_file():
        # Only ziglang brings its own linker and libraries, which those on a Windows PATH often lack.
        compilers.insert(0 if _WINDOWS else len(compilers), (str(zig), "cc", "-fno-sanitize=undefined", "-s"))
    if not compilers:
        raise TargetError(_MISSING)
    return tuple(compilers)


def _tuning(program: str, isa: str, straight: bool) -> list[str]:
    """The flags that each compiler needs to keep the vectors interleaved."""
    # LLVM's scheduler saves registers by finishing one vector's work before the next, and waits on every result.
    llvm = ["-mllvm", "-enable-misched=false"]
    if program == _ZIG:
        # Zig builds for the host's exact processor unless told otherwise, and a cache may be shared.
        return [{"avx512": "-mcpu=x86_64_v4", "avx2": "-mcpu=x86_64_v3"}.get(isa, "-mcpu=baseline"), *llvm]
    if "clang" in program:
        return llvm
    if "g++" not in program:
        return []
    # Without the first three, GCC keeps far more in memory. Its scheduler helps only short, straight loops.
    return [
        "-fno-gcse",
        "--param=sra-max-scalarization-size-Ospeed=65536",
        "--param=max-completely-peeled-insns=100000",
        *(["-fschedule-insns", "-fsched-pressure"] if straight and isa == "avx2" else []),
        # On Windows it spills AVX registers to a stack that it has not aligned (GCC bug 54412).
        *(["-Wa,-muse-unaligned-vector-move", "-static"] if _WINDOWS else []),
    ]


def _libraries() -> list[str]:
    """The kernel needs nothing of the C++ library. has_vector_function has loaded libmvec for it."""
    if sys.platform != "linux":
        return []
    # Other processors leave atomics and long double to the compiler's own library.
    return ["-nodefaultlibs", "-lm", *([] if _machine() == "x86_64" else ["-lgcc"]), "-lc"]


def _is_apple_stub(program: str) -> bool:
    """Whether running this would only open macOS's offer to install the command line tools."""
    if sys.platform != "darwin" or Path(program).resolve().parent != _APPLE_STUBS:
        return False
    return subprocess.run([_APPLE_STUBS / "xcode-select", "-p"], capture_output=True).returncode != 0


def _compile(command: list[str], text: str) -> bytes:
    output = "kernel.dll" if _WINDOWS else "kernel.so"
    # A virus scanner may still have the new file open.
    with tempfile.TemporaryDirectory(prefix="kerngen-", ignore_cleanup_errors=True) as folder:
        Path(folder, "kernel.cpp").write_bytes(text.encode())
        try:
            if _is_apple_stub(command[0]):
                raise TargetError("It needs Apple's command line tools: xcode-select --install.")
            done = subprocess.run(
                [*command, "kernel.cpp", "-o", output, *_libraries()],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                # Otherwise a console flashes up over a Windows program that has none.
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise TargetError(f"It cannot be run: {error}.") from None
        if done.returncode and (full := os.strerror(errno.ENOSPC)) in done.stderr:
            raise OSError(errno.ENOSPC, full)
        if done.returncode or not Path(folder, output).exists():
            raise TargetError(done.stderr[:3000].strip() or f"It ended with status {done.returncode}.")
        return Path(folder, output).read_bytes()


def build_library(
    text: str, isa: str, straight: bool = False, load: Callable[[bytes], object] | None = None
) -> bytes:
    """A shared library, from the disk cache or else from the first compiler that can build it.

    A compiler for another processor fails only when its library is loaded, so `load` tries each new one.
    """
    commands, key = [], ["cpu", _machine(), sys.platform, *_libraries(), text]
    for compiler in find_compilers():
        program = Path(compiler[0]).resolve()
        tuning = _tuning(program.name.lower(), isa, straight)
        commands.append([*compiler, *_FLAGS, *INSTRUCTION_SETS[isa][2], *tuning])
        # One key for them all, so that a process which finds the library runs no compiler, sound or broken.
        try:
            stamp = program.stat()
        except OSError as error:
            raise TargetError(
                f"The compiler {compiler[0]} has gone: {reason(error)}. Restart Python."
            ) from None
        key += [str(program), str(stamp.st_size), str(stamp.st_mtime_ns), *commands[-1]]

    def build() -> bytes:
        failures = []
        for command in commands:
            try:
                binary = _compile(command, text)
                if load:
                    load(binary)
                return binary
            except OSError as error:
                raise ScratchError(NO_SCRATCH.format(reason(error))) from None
            except ScratchError:
                raise
            except TargetError as error:
                failures.append(f"{command[0]}: {error}")
        raise TargetError("\n".join([_FAILED, *failures]))

    return cached(key, build)
