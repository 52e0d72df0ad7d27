"""What is particular to the sycl target: against a stand-in for SYCL's header, or from tests/vendors.sh under icpx."""

import os
import subprocess

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.kernels import KERNELS
from tests.vendored import ICPX, STRICT, build_sycl, call, run_main, run_sycl, shown

x, y, a = sp.symbols("x y a")
DECAY = kg.Model({x: -a * x}, initial={x: 1}, params={a: 2.0}, name="m")
OPENING = """
#include <cstdio>
#include <cstdlib>
#include <sycl/sycl.hpp>
#define CHECK(condition) ((condition) ? (void)0 : (void)(fprintf(stderr, "failed: %s\\n", #condition), exit(1)))
"""


def test_calls_keep_their_order_on_any_queue(tmp_path):
    """Beside them, a second copy of the model, another model and a function share the user's file."""
    kg.generate(DECAY, "sycl", rtol=1e-10, atol=1e-12).write(tmp_path)
    kg.generate(kg.Model({x: x}, name="growth"), "sycl", dtype="float32").write(tmp_path)
    kg.generate(kg.elementwise([x, y], [x * y + 1, x - y], name="pair"), "sycl").write(tmp_path)
    call(tmp_path, "cc", *STRICT, "-pedantic", "-fsyntax-only", "m.h", "pair.h")
    (tmp_path / "main.cpp").write_text(f"""{OPENING}
    #define M_DEVICE_ONLY
    #define GROWTH_DEVICE_ONLY
    #include "m.cpp"
    #include "growth.cpp"
    #include "pair.cpp"
    #include "m.h"
    #include "pair.h"
    int main() {{
        sycl::queue unordered, ordered{{sycl::property::queue::in_order()}};
        sycl::queue *const queues[] = {{&unordered, &ordered, nullptr}};
        const int count = 1001;
        for (int k = 0; k < 3; k++) {{
            sycl::queue &queue = k == 1 ? ordered : unordered;
            double *y = (double *)sycl::malloc_shared(2 * count * sizeof(double), queue), *rest = y + count;
            int *status = (int *)sycl::malloc_shared(count * sizeof(int), queue);
            m_cells cells = {{}};
            cells.count = count, cells.y = y, cells.status = status;
            queue.parallel_for(sycl::nd_range<1>(count, 1), [=](sycl::nd_item<1> item) {{
                const m_options options = M_DEFAULT_OPTIONS;
                const growth_options others = GROWTH_DEFAULT_OPTIONS;
                m_cell cell;
                growth_cell other;
                m_init_cell(&cell);
                growth_init_cell(&other);
                const size_t i = item.get_global_id(0);
                cell.y[0] = (double)i, other.y[0] = 1;
                status[i] = m_advance_cell(&cell, 0.25, &options) + growth_advance_cell(&other, 1, &others);
                y[i] = cell.y[0], rest[i] = other.y[0];
            }});
            if (!queues[k]) queue.wait();
            for (int n = 1; n < 4; n++) CHECK(m_advance(&cells, n / 4.0, (n + 1) / 4.0, nullptr, queues[k]) == M_OK);
            CHECK(!pair_map(count, y, rest, y, rest, queues[k]));
            CHECK(!pair_map(0, y, rest, y, rest, queues[k]));
            if (k == 1) queue.wait();
            printf("advanced %d:", k);
            for (int i = 0; i < 2 * count; i++) printf(" %.17g", y[i]);

            m_batch batch = {{}};
            double end = 0;
            batch.count = 1, batch.t1 = 1, batch.y = &end;
            CHECK(m_solve_on(&batch, nullptr, queues[k]) == M_OK);
            printf("\\nsolved %d: %.17g\\n", k, end);
        }}
    }}""")
    c = shown(run_sycl(tmp_path, "main.cpp", "m.cpp"))
    ends = np.arange(1001) * np.exp(-2)
    for k in range(3):
        products, differences = c[f"advanced {k}"].reshape(2, -1)
        growth = -differences[0]
        assert growth == pytest.approx(np.e, rel=1e-4)
        assert_allclose([products - 1, differences + growth], [ends * growth, ends], rtol=1e-8)
        assert_allclose(c[f"solved {k}"], np.exp(-2), rtol=1e-8)


def test_what_a_device_lacks_is_a_code_and_never_an_exception(tmp_path):
    body = """
    m_real y[] = {1};
    int status[] = {0};
    const m_cells cells = {.count = 1, .y = y, .status = status};
    const int solved = SOLVE(&((m_batch){.count = 1, .t1 = 1, .y = y}), NULL);
    const int codes[] = {solved, solved == M_ERROR_DEVICE ? m_advance(&cells, 0, 1, NULL, NULL) : 0};
    SHOW(codes);
    """
    assert_array_equal(run_main(tmp_path, DECAY, "sycl", body)["codes"], 0)
    faults = [({"ONEAPI_DEVICE_SELECTOR": "!*:*"}, [-7, -7], "m: No device")]
    if not ICPX:
        faults = [
            ({"STAND_IN_LACKS": "itself"}, [-7, -7], "m: no device"),
            ({"STAND_IN_LACKS": "fp64"}, [-7, -7], "m: the device has no float64"),
            ({"STAND_IN_LACKS": "memory"}, [-6, 0], ""),
        ]
    for fault, codes, words in faults:
        done = subprocess.run(tmp_path / "program", env=os.environ | fault, capture_output=True, text=True)
        assert done.returncode == 0 and words in done.stderr, done.stderr
        assert_array_equal(shown(done.stdout)["codes"], codes)


@pytest.mark.skipif(bool(ICPX), reason="test_sycl_icpx.py runs every family")
@pytest.mark.parametrize("name", ["noise", "delays"])
def test_kernels_that_draw_numbers_or_claim_work_compile(name, tmp_path):
    model, options = KERNELS[name]()
    kg.generate(model, "sycl", dtype="float32", **options).write(tmp_path)
    build_sycl(tmp_path, "-fsyntax-only", *tmp_path.glob("*.cpp"))


def test_fast_math_is_refused(tmp_path):
    kg.generate(kg.elementwise([x], 1 / x, name="f"), "sycl").write(tmp_path)
    with pytest.raises(AssertionError, match="Fast math would make the results wrong"):
        build_sycl(tmp_path, "-ffast-math", "-c", "f.cpp")


@pytest.mark.parametrize(
    ("body", "narrowed"),
    [
        (
            "return 0.5 * x + 1. - .25e-3 + 2E3 * M_PI;",
            "return 0.5f * x + 1.f - .25e-3f + 2E3f * ((real)M_PI);",
        ),
        ("real x1e3 = 2.0f + 0x1e3; return x1e3 * 1e-60 * 1e60L;", None),
        ("double third = 1.0 / 3; return x * third;", None),
    ],
)
def test_a_float32_c_function_has_only_the_doubles_that_it_needs(body, narrowed):
    function = kg.elementwise([x], kg.c_function("g", [x], body)(x), name="f")

    def text(target, ending, dtype):
        return kg.generate(function, target, dtype=dtype).files[f"f.{ending}"].replace("f_real_", "real")

    assert (narrowed or body) in text("sycl", "cpp", "float32")
    assert body in text("sycl", "cpp", "float64") and body in text("cuda", "cu", "float32")


def test_python_runs_no_sycl():
    with pytest.raises(kg.TargetError, match="The sycl target only emits source"):
        kg.solve(DECAY, (0, 1), target="sycl")
    with pytest.raises(kg.TargetError, match="The sycl target only emits source"):
        kg.elementwise([x], x, "sycl")(1.0)
    with pytest.raises(kg.TargetError, match="Did you mean 'sycl'"):
        kg.generate(DECAY, "oneapi")
