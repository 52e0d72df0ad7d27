"""Converts libdevice, the math library that NVRTC links into every kernel, into a library for the host.

NVIDIA ships it as LLVM bitcode. Its arithmetic is left alone, and each instruction that only a GPU has becomes a
call into ptx.cpp.
"""

import re
import subprocess
import sys
from pathlib import Path

from tests.doubles.host_compiler import INCLUDE, clang

# The answers to libdevice's __nvvm_reflect under the options of kerngen.runtime.rtc, for the double's sm_80.
_SETTINGS = {"__CUDA_FTZ": 0, "__CUDA_PREC_DIV": 1, "__CUDA_PREC_SQRT": 1, "__CUDA_ARCH": 800}
# Inline assembly of several instructions, by the first of them and their number.
_SEQUENCES = {
    ("setp.equ.f64", 2): "select_equ",
    ("add.cc.u32", 4): "add_128",
    ("sub.cc.u32", 4): "sub_128",
    ("mad.lo.cc.u32", 2): "mad_wide_32",
    ("mad.lo.cc.u32", 9): "mad_wide_64",
    ("mul.lo.u32", 9): "mul_wide_64",
}
_ASSEMBLY = re.compile(r'call (\w+|\{[^}]*\}) asm (?:sideeffect )?"([^"]*)", "[^"]*"\(([^)]*)\)')


def find():
    """The bitcode from NVIDIA's wheels or a conda environment, or None."""
    folders = [path for entry in sys.path if entry for path in sorted(Path(entry).glob("nvidia/*"))]
    files = (folder / "nvvm/libdevice/libdevice.10.bc" for folder in [*folders, Path(sys.prefix)])
    return next(filter(Path.is_file, files), None)


def _resolve_settings(text):
    strings = dict(re.findall(r'^(@[\w.]+) = .* c"(\w+)\\00"', text, re.MULTILINE))
    question = r"call i32 @__nvvm_reflect\(.*?(@[\w.]+).*"
    return re.sub(question, lambda call: f"add i32 0, {_SETTINGS[strings[call[1]]]}", text)


def _call_emulations(text):
    declarations = set()

    def call(assembly):
        result, code, arguments = assembly.groups()
        opcodes = re.findall(r"(?:^|[ ;]|\\09)(?!mov)([a-z]+(?:\.\w+)+) ", code)
        name = "@ptx_" + _SEQUENCES.get((opcodes[0], len(opcodes)), "_".join(opcodes).replace(".", "_"))
        types = ", ".join(argument.split()[0] for argument in arguments.split(","))
        declarations.add(f"declare {result} {name}({types})\n")
        return f"call {result} {name}({arguments})"

    text = re.sub(r"@llvm\.nvvm\.([\w.]+)", lambda name: "@nvvm_" + name[1].replace(".", "_"), text)
    return _ASSEMBLY.sub(call, text) + "".join(sorted(declarations))


def _export_only_what_the_shim_calls(text):
    """The rest is then dropped, so its instructions need no emulation."""
    names = re.findall(r"SHIM_MATH_\d\((\w+)\)", (INCLUDE / "cuda_shim.h").read_text())
    others = rf"^define (?!internal )(?!.*@__nv_(?:{'|'.join(names)})f?\()"
    return re.sub(others, "define internal ", text, flags=re.MULTILINE)


def convert(bitcode, library):
    """Build the shared `library` and leave the sources beside it. Raises CalledProcessError if Clang cannot."""

    def run(*arguments):
        return subprocess.run([clang(), "-w", *arguments], capture_output=True, text=True, check=True).stdout

    as_text = ["--target=nvptx64", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    text = run(*as_text, bitcode, "-o", "-")
    text = re.sub(r"^target .*| addrspace\(1\)", "", text, flags=re.MULTILINE)
    text = text.replace("addrspacecast", "bitcast")
    source = library.with_suffix(".ll")
    source.write_text(_export_only_what_the_shim_calls(_call_emulations(_resolve_settings(text))))
    arithmetic = ["-O1", "-march=native", "-ffp-contract=off", "-fno-math-errno"]
    linking = ["-shared", "-fPIC", "-nostdlib++", "-Wl,--no-undefined", "-lm"]
    run(*arithmetic, source, Path(__file__).with_name("ptx.cpp"), *linking, "-o", library)
