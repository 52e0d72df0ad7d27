"""kg.elementwise: its arguments, its errors, and the sources that it is written as."""

import pickle
import subprocess

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import kerngen as kg
from tests.support import ROOT, require

x, y = sp.symbols("x y")
PRODUCT = kg.elementwise([x, y], x * y, "cpu")
PAIR = kg.elementwise([x, y], [x + y * sp.sin(x), sp.Piecewise((sp.gamma(x), x > y))], "cpu", name="pair")
STRICT = ["-Wall", "-Wextra", "-Werror"]
single = np.ones(3, "float32")


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (single, 2.0, "float32"),
        (single, np.float64(2), "float64"),
        (single, np.full(3, 2, "int64"), "float64"),
        (single.astype("float16"), 2, "float32"),
        (single.astype("int8"), [2, 2, 2], "float64"),
        (single.astype(">f8"), np.full(3, 2, [("pad", "i1"), ("value", "f8")])["value"], "float64"),
    ],
)
def test_the_precision_follows_the_arrays(a, b, dtype):
    assert_array_equal(PRODUCT(a, b), np.full(3, 2, dtype), strict=True)


def test_dtype_overrides_the_arrays():
    assert kg.elementwise([x, y], x * y, "cpu", dtype="float32")([1.0], [2.0]).dtype == np.float32


def test_numbers_give_a_number_and_a_list_gives_a_tuple():
    assert type(PRODUCT(2, 3)) is np.float64 and PRODUCT(2, 3) == 6
    results = kg.elementwise(x, [x, 2, x > 0], "cpu")([-1, 1])
    assert isinstance(results, tuple)
    assert_array_equal(results, [[-1, 1], [2, 2], [0, 1]])


def test_masked_values_become_nan():
    assert_array_equal(PRODUCT(np.ma.array([1, 2], mask=[0, 1]), 3), [3, np.nan])


def test_out_may_be_larger_than_the_inputs_or_left_out():
    out = np.zeros((2, 3))
    assert PRODUCT([1, 2, 3], 2, out=out) is out
    assert_array_equal(out, [[2, 4, 6]] * 2)
    first, second = PAIR([3, 4, 5], 0, out=(None, out[0]))
    assert_allclose([first, second, out[0]], [[3, 4, 5], [2, 6, 24], [2, 6, 24]], rtol=1e-15)


def test_threads_and_pickling_change_no_bit():
    a = np.random.default_rng(0).uniform(1, 9, 300_001)
    one, three = (kg.elementwise([x, y], list(PAIR.expressions), "cpu", threads=n) for n in (1, 3))
    wanted = one(a, 2)
    assert_array_equal(three(a, 2), wanted)
    assert_array_equal(pickle.loads(pickle.dumps(one))(a, 2), wanted)


def test_an_expression_too_long_for_one_function():
    a = np.linspace(0, 1, 20)
    f = kg.elementwise([x], sp.Add(*(1 / (x + k) for k in range(1, 400))), "cpu")
    assert_allclose(f(a), (1 / (a[:, None] + np.arange(1, 400))).sum(1), rtol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "expressions", "cause"),
    [
        ([x], x * y, "'y', which is not among the arguments"),
        ([x, x], x, "Two arguments are named 'x'"),
        ([x + 1], x, "SymPy symbols"),
        ([], 1, "one or more"),
        ([x], [], "empty"),
        ([x], [x, "x"], "Expression 1 must be"),
        ([x], sp.zeta(x), "zeta"),
        ([x], [x] * 64, "limit is 64"),
    ],
)
def test_bad_formulas(arguments, expressions, cause):
    with pytest.raises(kg.ModelError, match=cause):
        kg.elementwise(arguments, expressions)


@pytest.mark.parametrize(
    ("arrays", "out", "cause"),
    [
        ([1], None, r"takes 2 array\(s\), not 1"),
        ([[1, 2], single], None, r"x \(2,\), y \(3,\)"),
        ([1j, 1], None, "'x' must hold real numbers"),
        ([single, 1e300], None, "'y' has a value too large for float32"),
        ([single, 1], np.zeros(3), "tuple of 2"),
        ([single, 1], (np.zeros(1), None), "to that of out"),
        ([single, 1], (np.zeros(3, int), None), "arrays of floats"),
        ([single, 1], (np.broadcast_to(0.0, 3), None), "read-only"),
        ([single, 1], (np.zeros(3),) * 2, "overlap"),
    ],
)
def test_bad_calls(arrays, out, cause):
    with pytest.raises(kg.InputError, match=cause):
        PAIR(*arrays, out=out)


def test_sources_that_cannot_be_written_are_refused():
    with pytest.raises(kg.InputError, match="only dtype"):
        kg.generate(PAIR, "cpu", method="rk4")
    with pytest.raises(kg.ModelError, match="Table"):
        kg.generate(kg.elementwise([x], kg.Table([0, 1], [1, 2])(x)), "cpu")
    with pytest.raises(kg.TargetError, match="no float64"):
        kg.generate(PAIR, "metal", dtype="float64")
    with pytest.raises(kg.TargetError, match="at most 30 arrays"):
        kg.generate(kg.elementwise([x], [x] * 30), "metal", dtype="float32")


def test_the_c_source_runs_without_python(tmp_path):
    kg.generate(PAIR, "cpu").write(tmp_path)
    (tmp_path / "main.c").write_text("""
#include <stdio.h>
#include "pair.h"
int main(void) {
    double x[] = {0.5, 4}, y[] = {2, 1}, second[2];
    pair_map(2, x, y, x, second);
    printf("%.17g %.17g %.17g %.17g", x[0], x[1], second[0], second[1]);
    return 0;
}
""")
    subprocess.run(
        [require("cc"), "-std=c99", "-pedantic", *STRICT, "main.c", "pair.c", "-lm"], cwd=tmp_path, check=True
    )
    printed = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    assert_allclose(list(map(float, printed)), [0.5 + 2 * np.sin(0.5), 4 + np.sin(4), np.nan, 6], rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("cuda", ["nvcc", "-Werror", "all-warnings", "-arch=sm_80", "-c", "pair.cu"]),
        ("hip", ["hipcc", *STRICT, "--offload-arch=gfx90a", "-c", "pair.hip"]),
        ("opencl", ["clang++-16", *STRICT, "-x", "cl", "-cl-std=CL1.2", "-fsyntax-only", "pair.cl"]),
        (
            "metal",
            [
                "g++",
                "-x",
                "c++",
                "-Wno-attributes",
                f"-I{ROOT}/tests/doubles/include",
                "-fsyntax-only",
                "pair.metal",
            ],
        ),
    ],
)
def test_compilers_accept_the_sources_and_headers(name, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "amd")
    kg.generate(PAIR, name, dtype="float32" if name == "metal" else "float64").write(tmp_path)
    subprocess.run([require(command[0]), *command[1:]], cwd=tmp_path, check=True)
    subprocess.run([require("cc"), "-std=c99", *STRICT, "-fsyntax-only", "pair.h"], cwd=tmp_path, check=True)
