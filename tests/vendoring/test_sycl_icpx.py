"""The sycl target's tests that mean something only under Intel's compiler, which tests/vendors.sh installs."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.conformance import test_c_functions as bodies
from tests.conformance import test_functions as functions
from tests.kernels import KERNELS
from tests.vendored import ICPX, build_sycl, call, run_sycl, shown
from tests.vendoring.test_build import LORENZ, build, printed
from tests.vendoring.test_sycl import OPENING

pytestmark = pytest.mark.skipif(not ICPX, reason="icpx is for `make test-vendors`")
x, y = functions.x, functions.y


def has_doubles(folder, source):
    """Whether the kernels' SPIR-V opens with the capability Float64."""
    build_sycl(
        folder, "-O0", "-fsycl-device-only", "-fsycl-device-obj=spirv", "-c", source, "-o", "kernels.spv"
    )
    opening = np.fromfile(folder / "kernels.spv", "u4")[5:105].reshape(-1, 2)
    capabilities = opening[opening[:, 0] == 0x20011, 1]
    assert len(capabilities)
    return 10 in capabilities


def mapped(folder, expressions, a, b):
    """The expressions of x and y over two arrays, through the vendored function."""
    kg.generate(kg.elementwise([x, y], expressions, name="f"), "sycl", dtype=a.dtype).write(folder)
    np.array([a, b]).tofile(folder / "inputs")
    arrays = len(expressions) + 2
    (folder / "main.cpp").write_text(f"""{OPENING}
    #include "f.cpp"
    int main() {{
        sycl::queue queue;
        auto *all = sycl::malloc_shared<{"float" if a.itemsize == 4 else "double"}>({arrays * len(a)}, queue);
        CHECK(fread(all, sizeof *all, {2 * len(a)}, fopen("inputs", "rb")));
        CHECK(!f_map({len(a)}, {", ".join(f"all + {k * len(a)}" for k in range(arrays))}, &queue));
        CHECK(fwrite(all, sizeof *all, {arrays * len(a)}, fopen("outputs", "wb")));
    }}""")
    run_sycl(folder, "main.cpp")
    return np.fromfile(folder / "outputs", a.dtype).reshape(arrays, -1)[2:]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_functions_are_as_exact_as_on_other_devices(dtype, tmp_path):
    results = mapped(tmp_path, list(functions.EXPRESSIONS.values()), *functions.points(dtype))
    assert functions.misses_in(results, "sycl", functions.VENDOR_ULPS, subnormals=True) == {}
    assert has_doubles(tmp_path, "f.cpp") == (dtype == "float64")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_arithmetic_is_rounded_correctly_and_c_functions_run(dtype, tmp_path):
    a, b = np.random.default_rng(1).uniform(0.1, 3.9, (2, 1000)).astype(dtype)
    unfused = kg.c_function("unfused", [x, y], "return x * y - x;")
    expressions = [x / y, sp.sqrt(x), unfused(x, y), bodies.ROOT(x), bodies.MIXED(x, y)]
    found = mapped(tmp_path, expressions, a, b)
    assert_array_equal(found[:3], [a / b, np.sqrt(a), a * b - a])
    wanted = [np.sqrt(a), list(map(bodies.mixed, a.tolist(), b.tolist()))]
    assert_allclose(found[3:], wanted, 8 * np.finfo(dtype).eps)
    assert has_doubles(tmp_path, "f.cpp") == (dtype == "float64")


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-fmath-errno"], ["-fp-model=precise", "-freciprocal-math"]])
def test_the_fast_math_that_has_no_macro_is_refused(flags, tmp_path):
    kg.generate(kg.load(LORENZ), "sycl").write(tmp_path)
    done = subprocess.run([ICPX, "-fsycl", *flags, "-c", "lorenz.cpp"], cwd=tmp_path, capture_output=True)
    assert done.returncode and b"Compile with -fp-model=precise" in done.stderr


def test_the_example_prints_pythons_end_state(tmp_path):
    assert "compiles" in build(LORENZ, "--target", "sycl", "--example", "--check", "-o", tmp_path).stdout
    flags = ["ICPXFLAGS=-O2 -Wall -Wextra -Werror", f"LDFLAGS=-Wl,-rpath,{Path(ICPX).parent.parent / 'lib'}"]
    sol = kg.solve(kg.load(LORENZ), (0, 1), target="cpu")
    wanted = {name: float(sol[name]) for name in "xyz"}
    assert printed(call(tmp_path, "make", "run", *flags)) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("name", KERNELS)
def test_every_family_gives_the_numbers_of_plain_c_and_float32_has_no_double(name, tmp_path):
    model, options = KERNELS[name]()
    for target in ("cpu", "sycl"):
        kg.generate(model, target, **options).write(tmp_path / target)
    stem = next((tmp_path / "sycl").glob("*.h")).stem
    (tmp_path / "main.c").write_text(f"""
    #include <stdio.h>
    #include "{stem}.h"
    int main(void) {{
        double y[{stem.upper()}_STATES][3];
        int status[3];
        const double ends[] = {{0.5, 1, 2}};
        const {stem}_batch batch = {{.count = 3, .each_t1 = ends, .y = y[0], .status = status}};
        const int code = {stem}_solve(&batch, NULL);
        printf("codes: %d %d %d %d\\ny:", code, status[0], status[1], status[2]);
        for (int i = 0; i < {stem.upper()}_STATES; i++) printf(" %.17g %.17g %.17g", y[i][0], y[i][1], y[i][2]);
    }}""")
    call(tmp_path, "cc", "-ffp-contract=off", "-Icpu", "main.c", f"cpu/{stem}.c", "-o", "plain", "-lm")
    call(tmp_path, "cc", "-fPIC", "-Isycl", "-c", "main.c")
    wanted = shown(call(tmp_path, tmp_path / "plain"))
    found = shown(run_sycl(tmp_path, "main.o", f"sycl/{stem}.cpp"))
    assert wanted["codes"][0] >= 0
    assert_array_equal(found["codes"], wanted["codes"])
    assert_allclose(found["y"], wanted["y"], rtol=1e-10, atol=1e-12)
    kg.generate(model, "sycl", dtype="float32", **options).write(tmp_path)
    assert not has_doubles(tmp_path, f"{stem}.cpp")
