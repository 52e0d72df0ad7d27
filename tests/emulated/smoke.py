"""The cpu target on another system, without pytest. `make test-arm` and `make test-windows` run this.

Each check compares with a closed form, and returns what kerngen's own arithmetic alone computed. One system
records that, and the other must get the same bits.
"""

import argparse
import contextlib
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import mpmath as mp
import numpy as np
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from kerngen.cli import main as command
from kerngen.emit.source import Argument, Lanes, Source
from kerngen.runtime.compiler import find_compilers, instruction_set
from kerngen.runtime.host import host_memory
from kerngen.runtime.targets import choose, launcher_for

x, v, k = sp.symbols("x v k")
# No multiple of any number of lanes.
RATES = 1 + np.arange(1001) / 512
# Greek is in no Western code page.
MODEL_FILE = (
    'import kerngen as kg\nm = kg.Model({"ξ": "-λ * ξ"}, initial={"ξ": 1}, params={"λ": 1}, name="decay")\n'
)


def adaptive_steps_and_gradients():
    model = kg.Model({x: v, v: -(k**2) * x}, initial={x: 1, v: 0}, params={k: 1})
    options = {"params": {k: RATES}, "saveat": 5, "sensitivities": [k], "rtol": 1e-10, "atol": 1e-12}
    sol = kg.solve(model, (0, 4), target="cpu", threads=3, **options)
    phase = RATES[:, None] * sol.t
    assert_allclose(sol["x"], np.cos(phase), rtol=0, atol=1e-8)
    assert_allclose(sol.grad("x", "k"), -sol.t * np.sin(phase), rtol=0, atol=1e-7)
    assert_array_equal(kg.solve(model, (0, 4), target="cpu", threads=1, **options).y, sol.y)
    return sol.y, sol.grad("x", "k")


def fixed_steps_in_float32():
    model = kg.Model({x: k * x * (1 - x)}, initial={x: 0.25}, params={k: 1})
    sol = kg.solve(model, (0, 1), target="cpu", params={k: RATES}, method="rk4", dt=1 / 64, dtype="float32")
    assert_allclose(sol["x"], 1 / (1 + 3 * np.exp(-RATES)), rtol=2e-6)
    return (sol.y,)


def events():
    bounce = kg.Event(when=x < 0, set={v: -v / 2}, name="bounce", log=2)
    model = kg.Model({x: v, v: -k}, initial={x: 1, v: 0}, params={k: 1}, events=[bounce])
    fall = np.sqrt(2 / RATES)
    sol = kg.solve(model, (0, 2.25 * fall), target="cpu", params={k: RATES})
    assert_allclose(sol.events["bounce"].t, fall[:, None] * [1, 2], rtol=1e-9)
    return sol.y, sol.events["bounce"].t


def stiff():
    t = sp.Symbol("t")
    model = kg.Model({x: -1e6 * k * (x - sp.cos(t)) - sp.sin(t)}, initial={x: 2}, params={k: 1})
    sol = kg.solve(model, (0, 1), target="cpu", params={k: RATES}, method="rodas5p", rtol=1e-8, atol=1e-10)
    assert_allclose(sol["x"], np.cos(1), rtol=1e-7)
    return (sol.y,)


def noise():
    model, samples = kg.Model({x: 0}, noise={x: 1}, initial={x: 0}), 20_000
    options = {"dt": 1 / 8, "samples": samples, "seed": 2**40 + 1}
    ends = [kg.solve(model, (0, 1), target="cpu", dtype=d, **options)["x"] for d in ("float64", "float32")]
    for end in ends:
        # Four standard errors of a standard normal's mean and variance.
        assert abs(end.mean()) < 4 * (1 / samples) ** 0.5 and abs(end.var() - 1) < 4 * (2 / samples) ** 0.5
    return ends


def functions():
    own = ["exp", "log", "sin", "cos", "tanh", "sqrt"]
    borrowed = ["gamma", "loggamma", "erf", "atan", "asinh"]
    function = kg.elementwise([x], [getattr(sp, name)(x) for name in own + borrowed], "cpu")
    ours = []
    for dtype in ("float64", "float32"):
        # Four lie beside the zeros of loggamma.
        points = np.r_[np.arange(1, 200) * 0.151, 0.997, 1.000001, 1.999999, 2.003].astype(dtype)
        results = function(points)
        for name, found in zip(own + borrowed, results, strict=True):
            with mp.workprec(100):
                exact = np.array([float(getattr(mp, name)(float(point))) for point in points], dtype)
            ulps = np.max(abs(found - exact) / np.spacing(abs(exact)))
            assert ulps <= 4, f"{name} is {ulps} ulp off in {dtype}"
        ours += results[: len(own)]
    return ours


def a_deep_stack():
    """The most that a kernel may ask for, touched first at its far end."""
    size = 128 * 2**20
    text = f"""
        #ifdef _WIN32
        #define EXPORTED __declspec(dllexport)
        #else
        #define EXPORTED __attribute__((visibility("default")))
        #endif
        extern "C" EXPORTED void deep(int item, int *out) {{
            volatile char memory[{size}];
            __asm__ volatile("" : : "r"(memory) : "memory");
            memory[0] = item + 1;
            out[item] = memory[0];
        }}"""
    launcher, out = launcher_for(*choose("cpu", None, "float32")), np.zeros(2, np.int32)
    arguments = (Argument("out", "int", "output"),)
    source = Source("deep", text, arguments, "float32", size, Lanes(isa=instruction_set()))
    launcher.launch(launcher.compile(source), 2, [out])
    assert_array_equal(out, [1, 2])
    return ()


def the_memory_is_known():
    assert 2**28 < host_memory() < 2**50
    return ()


def commands():
    def run(line):
        assert not command(line.split(), standalone_mode=False)

    solve = "run mödel.py --target cpu --t-span 0 1 --param λ=1,2"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("mödel.py").write_bytes(MODEL_FILE.encode())
        run(solve)
        run(f"{solve} -o out.csv")
        table = Path("out.csv").read_bytes()
        ends = np.genfromtxt("out.csv", delimiter=",", names=True, encoding="utf-8")["ξ"]
        assert_allclose(ends, np.exp([-1, -2]), rtol=1e-5)
        run("build mödel.py --target cpu -o c")
        source = Path("c", "decay.c").read_bytes()
        if sys.platform == "win32":
            # It shares the library that this process has loaded.
            again = [sys.executable, "-m", "kerngen", *solve.split(), "-o", "-"]
            assert subprocess.run(again, capture_output=True, check=True).stdout == table
    return np.frombuffer(table, np.uint8), np.frombuffer(source, np.uint8)


CHECKS = [
    adaptive_steps_and_gradients,
    fixed_steps_in_float32,
    events,
    stiff,
    noise,
    functions,
    a_deep_stack,
    the_memory_is_known,
    commands,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, help="an .npz file to write the results to")
    parser.add_argument("--compare", type=Path, help="a recorded file, whose bits the results must have")
    parser.add_argument("--expect", help="the system, processor and instruction set that this must be")
    options = parser.parse_args()
    system = f"{sys.platform} {platform.machine()} {instruction_set()}"
    print(
        f"== {system}, Python {platform.python_version()}, NumPy {np.__version__}, {find_compilers()[0][0]}"
    )
    assert system.startswith(options.expect or ""), f"expected {options.expect}"
    recorded = dict(np.load(options.compare)) if options.compare else None
    results, failed = {}, False
    for check in CHECKS:
        start, verdict = time.perf_counter(), "ok"
        try:
            found = {f"{check.__name__} {n}": array for n, array in enumerate(check())}
            results |= found
            for name, array in found.items() if recorded else ():
                assert_array_equal(array, recorded[name], strict=True, err_msg=name)
                assert array.tobytes() == recorded[name].tobytes(), f"{name} differs in the sign of a zero"
        except Exception:
            traceback.print_exc()
            verdict, failed = "FAILED", True
        print(f"{verdict:6} {check.__name__} ({time.perf_counter() - start:.1f} s)", flush=True)
    if options.record:
        np.savez(options.record, **results)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
