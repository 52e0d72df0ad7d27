"""The cpu target's compilers, instruction sets and disk cache."""

import copy
import os
import platform
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen import cache
from kerngen.emit.source import Lanes
from kerngen.fused.code import ElementwiseCode
from kerngen.runtime import compiler
from kerngen.runtime.loader import load_library
from tests import problems
from tests.conformance.common import assert_same_bits
from tests.conformance.test_events import CASES
from tests.conformance.test_features import DECAY
from tests.kernels import code_of
from tests.support import ROOT, require

SOLVE = """
import kerngen as kg
print(float(kg.solve(kg.Model({"x": "-x"}, initial={"x": 1}), (0, 1), target="cpu")["x"]))
"""


@pytest.mark.parametrize(
    ("program", "isa"), [("g++", ""), ("ziglang", ""), ("g++", "avx2"), ("", "avx2"), ("", "generic")]
)
def test_compilers_and_instruction_sets_give_the_same_bits(program, isa, monkeypatch):
    if isa and isa not in compiler._supported():
        pytest.skip(f"this processor has no {isa}")
    runs = [
        (problems.model("hodgkin_huxley"), {"params": {"Iext": np.linspace(0, 20, 70)}, "saveat": 4}),
        (
            CASES,
            {"params": {"gravity": np.linspace(1, 3, 70), "bounce": -0.9}, "initial": {"x": 1}, "saveat": 4},
        ),
        (DECAY, {"dt": 0.1, "seed": 1, "samples": 70, "dtype": "float32"}),
    ]
    usual = [kg.solve(model, (0, 5), target="cpu", **options) for model, options in runs]
    monkeypatch.setenv("KERNGEN_CXX", require(program) if program == "g++" else program)
    monkeypatch.setenv("KERNGEN_SIMD", isa)
    for (model, options), expected in zip(runs, usual, strict=True):
        assert_same_bits(expected, kg.solve(copy.copy(model), (0, 5), target="cpu", **options))


def test_the_neon_kernel_compiles_to_vector_instructions(tmp_path):
    model = problems.model("arenstorf")
    (tmp_path / "k.cpp").write_text(code_of(model, {}).source("cpu", Lanes(2, 2, "neon")).text)
    clang = require(shutil.which("clang++") or shutil.which("clang++-16"), "clang++")
    command = [clang, "--target=aarch64-linux-gnu", "-std=c++17", "-O1", "-S", "-o", "-", tmp_path / "k.cpp"]
    assembly = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert sum("fmla" in line and ".2d" in line for line in assembly.splitlines()) > 100


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("program", ["g++", "ziglang"])
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs a compiler for x86-64")
def test_the_avx512_kernel_compiles_on_any_x86(program, dtype, monkeypatch):
    monkeypatch.setenv("KERNGEN_CXX", require(program) if program == "g++" else program)
    code = code_of(DECAY, {"dt": 0.1, "dtype": dtype})
    source = code.source("cpu", Lanes(64 // np.dtype(dtype).itemsize, 2, "avx512"))
    assert source.entry.encode() in compiler.build_library(source.text, "avx512")


def python(folder, **environment):
    environment = os.environ | {"KERNGEN_CACHE_DIR": str(folder), "PYTHONPATH": str(ROOT)} | environment
    return subprocess.Popen(
        [sys.executable, "-c", SOLVE],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_cache_survives_concurrent_processes_and_damage(tmp_path):
    def assert_solved(process):
        assert float(process.communicate()[0]) == pytest.approx(np.exp(-1), rel=1e-6)

    for process in [python(tmp_path) for _ in range(3)]:
        assert_solved(process)
    (kernel,) = (
        path for path in tmp_path.iterdir() if path.read_bytes()[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
    )
    whole, written = kernel.read_bytes(), kernel.stat().st_mtime_ns
    assert_solved(python(tmp_path))
    assert kernel.stat().st_mtime_ns == written
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    assert_solved(python(tmp_path))
    assert len(kernel.read_bytes()) == len(whole)


def test_a_missing_compiler_says_what_to_install(tmp_path):
    output = python(tmp_path, KERNGEN_CXX="no-such-compiler").communicate()[0]
    assert "TargetError" in output and "ziglang" in output


def script(path, body):
    """A program that notes each of its runs in the file that this returns."""
    path.write_text(f'#!/bin/sh\necho run >>"$0.log"\n{body}\n')
    path.chmod(0o755)
    return path.with_name(f"{path.name}.log")


@pytest.mark.parametrize(
    "body",
    ["exit 1", "exit 0", "echo for another processor >kernel.so"],
    ids=["fails", "idles", "is foreign"],
)
def test_a_broken_compiler_hides_no_other_and_a_warm_process_runs_none(body, tmp_path):
    runs = script(tmp_path / "clang++", body)
    for _ in range(2):
        output = python(
            tmp_path / "cache", PATH=f"{tmp_path}:{os.environ['PATH']}", KERNGEN_CXX=""
        ).communicate()[0]
        assert float(output) == pytest.approx(np.exp(-1), rel=1e-6)
        assert runs.read_text() == "run\n"


def test_when_every_compiler_fails_each_gives_its_reason(tmp_path, monkeypatch):
    script(tmp_path / "clang++", "echo no linker >&2; exit 1")
    (tmp_path / "g++").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("KERNGEN_CXX", raising=False)
    with pytest.raises(
        kg.TargetError, match=r"(?s)clang\+\+: no linker.*/g\+\+: It cannot be run.*zig: .*nonsense"
    ):
        compiler.build_library("nonsense", "generic")


@pytest.mark.parametrize("installed", [False, True])
def test_apples_stubs_run_only_if_the_tools_are_installed(installed, tmp_path, monkeypatch):
    runs = script(tmp_path / "clang++", "exit 1")
    script(tmp_path / "xcode-select", f"exit {0 if installed else 2}")
    monkeypatch.setattr(compiler, "_APPLE_STUBS", tmp_path.resolve())
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("KERNGEN_CXX", raising=False)
    library = compiler.build_library(
        'extern "C" __attribute__((visibility("default"))) int f() { return 7; }', "generic"
    )
    assert load_library(library).f() == 7
    assert runs.exists() == installed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_kernel_counts_on_the_width_of_long(dtype):
    x, lanes = sp.Symbol("x"), Lanes(32 // np.dtype(dtype).itemsize, 2, "avx2")
    runs = [(DECAY, {"dt": 0.1}), (CASES, {"saveat": 4})]
    codes = [code_of(model, options | {"dtype": dtype}) for model, options in runs]
    codes.append(ElementwiseCode(kg.elementwise([x], [sp.sin(x)]), dtype))
    for code in codes:
        text = re.sub(r"(?s)/\*.*?\*/|long long", "", code.source("cpu", lanes).text)
        assert not re.findall(r"\blong\b|\b0x\w+ul\b|__builtin_ctzl\b", text)


def test_a_shared_file_is_written_once_and_mended(tmp_path):
    path = cache.file_with(b"kernel", tmp_path / "new", ".dll")
    written = path.stat().st_ino
    assert cache.file_with(b"kernel", tmp_path / "new", ".dll").stat().st_ino == written
    path.write_bytes(b"damage")
    assert cache.file_with(b"kernel", tmp_path / "new", ".dll").read_bytes() == b"kernel"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("method", ["tsit5", "vern7", "rodas5p", "kvaerno3"])
def test_a_lane_that_waits_for_its_neighbours_keeps_its_result(method):
    x, v, level = sp.symbols("x v level")
    kick = kg.Event(at=0.1, every=0.1, set={v: v + 0.1}, name="kick", log=-2)
    stop = kg.Event(when=x < level, terminal=True, name="stop", log=1)
    model = kg.Model({x: v, v: -x}, initial={x: 1, v: 0}, params={level: 0}, events=[kick, stop])
    summaries = {"top": kg.summary.max(v), "area": kg.summary.integral(x)}
    options = {"target": "cpu", "method": method, "summaries": summaries, "saveat": 30, "max_dt": 0.02}
    # The first few end just short of the span's end, where the others are about to.
    levels = np.linspace(0.999, 1.003, 8) * float(kg.solve(model, (0, 0.95), **options).final["x"])
    together = kg.solve(model, (0, 0.95), params={"level": levels}, threads=1, **options)
    assert {*together.status} == {kg.Status.SUCCESS, kg.Status.TERMINATED}
    alone = kg.solve(model, (0, 0.95), params={"level": levels}, chunk=1, **options)
    assert_same_bits(together, alone)
    for name in summaries:
        np.testing.assert_array_equal(together[name], alone[name])
    for name, log in together.events.items():
        np.testing.assert_array_equal(log.t, alone.events[name].t)
