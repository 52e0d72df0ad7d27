"""The cpu target's compilers, instruction sets and disk cache."""

import copy
import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.emit.source import Lanes
from kerngen.runtime import compiler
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


def python(cache, **environment):
    environment = os.environ | {"KERNGEN_CACHE_DIR": str(cache), "PYTHONPATH": str(ROOT)} | environment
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
