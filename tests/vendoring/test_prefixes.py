"""Emitted files live beside any user's code, and beside each other."""

import re

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import kerngen as kg
from kerngen.emit.declarations import declared_in
from kerngen.emit.prefixes import prefixed
from kerngen.targets.catalogue import TARGETS
from tests.doubles.host_compiler import INCLUDE, clang
from tests.kernels import KERNELS
from tests.support import require
from tests.vendored import HERE, STRICT, call, require_opencl, run_main, run_program, shown

x, a = sp.symbols("x a")
# Its macros have the names of a kernel's macro and of a public member.
HALVED = kg.c_function(
    "halved", ["u"], "#define HALF 0.5\n#define count 1\nreal mask = HALF; return mask * fabs(u) * count;"
)
MACROS = {"WIDTH": 640, "EPSILON": 5, "STATES": 50, "ONE": 2, "ZERO": 3, "EACH": 4, "SUCCESS": 1, "pick": 6}
MACROS |= {"HALF": 7, "LIMITS_LOOPS": 8, "HAS_SUB_GROUPS": 9, "HOST_BUFFERS": 10, "real_fabs": 11}
TYPES = "run_t job_t step_t scalar integer word mask settings_t host_buffer host_place".split()
FUNCTIONS = "start clear load advance rhs evaluate work host_read".split()
BEFORE = "\n".join(
    [
        *(f"#define {name} {value}" for name, value in MACROS.items()),
        *(f"typedef struct {{ char mine; }} {name};" for name in TYPES),
        *(f"void {name}(void);" for name in FUNCTIONS),
    ]
)
AFTER = "\n".join(f"#if {name} != {value}\n#error {name}\n#endif" for name, value in MACROS.items())
REALS = ["typedef float real;", "#define real float"]


def decay(name, rate=2.0):
    return kg.Model({x: -a * HALVED(2 * x)}, initial={x: 1}, params={a: rate}, name=name)


def renamed(model, name):
    return model.extend(name=name)


def beside_users_code(folder, files, real=REALS[0], rest=""):
    includes = "".join(f'#include "{file}"\n' for file in files)
    (folder / "unit").write_text(f"{BEFORE}\n{real}\n{includes}{AFTER}\nreal mine(real);\n{rest}\n")
    return "unit"


def write_all(folder, target, **options):
    """Two models and an elementwise function, and the names of their kernels' files."""
    subjects = [decay("one"), decay("two", 3.0)]
    subjects += [kg.elementwise([x], sp.Max(sp.exp(x), HALVED(x)), name="three")] * TARGETS[
        target
    ].elementwise
    for subject in subjects:
        kg.generate(subject, target, **options).write(folder)
    return [f"{subject.name}.{TARGETS[target].dialect.extension}" for subject in subjects]


@pytest.mark.parametrize("target", TARGETS)
def test_every_macro_and_type_has_the_prefix(target):
    subjects = [(renamed(model, "m"), options) for model, options in (KERNELS["noise"](), KERNELS["loops"]())]
    subjects = [*subjects * bool(TARGETS[target].host), (decay("m"), {})]
    subjects += [(kg.elementwise([x], sp.erf(x), name="m"), {})] * TARGETS[target].elementwise
    for subject, options in subjects:
        files = kg.generate(subject, target, dtype="float32", **options).files
        assert f'#define M_KERNGEN_VERSION "{kg.__version__}"' in files["m.h"]
        for text in files.values():
            macros = set(re.findall(r"#\s*(?:define|undef) (\w+)", text)) - {"CL_TARGET_OPENCL_VERSION"}
            types = re.findall(r"^(?:typedef [^{;]*?|\} )(\w+);", text, re.MULTILINE)
            assert [name for name in macros if not name.startswith("M_")] == []
            assert [name for name in types if not name.startswith("m_")] == []


@pytest.mark.parametrize(("real", "dtype"), [(REALS[0], "float64"), (REALS[1], "float32")])
def test_a_unity_build_beside_a_users_names_gives_the_closed_forms(real, dtype, tmp_path):
    main = """
    int main(void) {
        one_real first, third = 1;
        two_real second;
        if (one_solve(&(one_batch){.count = 1, .t1 = 1, .y = &first}, NULL)) return 1;
        if (two_solve(&(two_batch){.count = 1, .t1 = 1, .y = &second}, NULL)) return 1;
        three_map(1, &third, &third);
        printf("y: %.9g %.9g %.9g", first, second, third);
    }"""
    unit = beside_users_code(tmp_path, write_all(tmp_path, "cpu", dtype=dtype), real, main)
    assert_allclose(shown(run_program(tmp_path, "cpu", "-xc", unit))["y"], np.exp([-2, -3, 1]), rtol=1e-4)


@pytest.mark.parametrize("name", KERNELS)
def test_two_copies_of_every_kernel_share_a_file(name, tmp_path):
    """A name that was missed would be defined twice."""
    model, options = KERNELS[name]()
    dtype = ("float64", "float32")[list(KERNELS).index(name) % 2]
    for file, text in kg.generate(renamed(model, "one"), dtype=dtype, **options).files.items():
        (tmp_path / file).write_text(text)
        twin = re.sub(r"\bONE_", "TWO_", re.sub(r"\bone(?=_|\.h)", "two", text))
        (tmp_path / file.replace("one", "two")).write_text(twin)
    call(tmp_path, "cc", *STRICT, "-fsyntax-only", "-xc", beside_users_code(tmp_path, ["one.c", "two.c"]))


@pytest.mark.parametrize("name", ["fixed-functions", "noise", "reverse-events", "delays"])
def test_two_vector_kernels_share_a_file(name, tmp_path):
    model, options = KERNELS[name]()
    kg.generate(renamed(model, "one"), simd=True, **options).write(tmp_path)
    kg.generate(decay("two"), simd=True).write(tmp_path)
    unit = beside_users_code(tmp_path, ["one.cpp", "two.cpp"], REALS[1])
    call(tmp_path, "g++", "-march=native", "-fsyntax-only", "-xc++", unit)


@pytest.mark.parametrize("only", [[], ["-DONE_DEVICE_ONLY", "-DTWO_DEVICE_ONLY"]])
@pytest.mark.parametrize(
    ("target", "command"),
    [
        ("cuda", "nvcc -x cu -arch=sm_80 -c"),
        ("hip", "hipcc -x hip --offload-arch=gfx90a -fsyntax-only"),
    ],
)
def test_gpu_sources_compile_beside_a_users_names(target, command, only, tmp_path):
    unit = beside_users_code(tmp_path, write_all(tmp_path, target), REALS[bool(only)])
    call(tmp_path, *command.split(), *only, unit, HIP_PLATFORM="amd")


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("opencl", ["-xcl", "-cl-std=CL1.2"]),
        ("metal", ["-xc++", "-std=c++14", "-nostdinc", "-I", INCLUDE, "-Wno-unknown-attributes"]),
        ("ipu", ["-xc++", "-std=c++11", "-I", HERE / "ipu"]),
    ],
)
def test_other_kernels_compile_beside_a_users_names(target, flags, real, tmp_path):
    unit = beside_users_code(tmp_path, write_all(tmp_path, target), real)
    call(tmp_path, require(bool(clang()), "clang++") and clang(), *flags, "-Werror", "-fsyntax-only", unit)


@pytest.mark.parametrize(
    ("target", "extension", "flags"),
    [
        ("opencl", "c", ["-xc"]),
        ("metal", "m", ["-xobjective-c", "-fobjc-arc", "-fobjc-runtime=macosx", "-I", HERE / "metal"]),
    ],
)
def test_separate_hosts_share_a_file(target, extension, flags, tmp_path):
    if target == "opencl":
        require_opencl()
    write_all(tmp_path, target)
    unit = beside_users_code(tmp_path, [f"{name}_host.{extension}" for name in ("one", "two")], REALS[1])
    call(tmp_path, require(bool(clang()), "clang++") and clang(), *flags, *STRICT, "-fsyntax-only", unit)


def test_a_body_may_paste_the_names_of_its_macros_together(tmp_path):
    body = (
        "#define A1 2\n#define HALF 3\n#define JOIN(a, b) a##b\nreturn fabs(u) * JOIN(A, 1) / JOIN(HA, LF);"
    )
    model = kg.Model({x: -kg.c_function("rate", ["u"], body)(x) - HALVED(x)}, initial={x: 1}, name="m")
    main = "m_real y[1]; CHECK(SOLVE(&((m_batch){.count = 1, .t1 = 1, .y = y}), NULL) == M_OK); SHOW(y);"
    assert_allclose(run_main(tmp_path, model, "cpu", main)["y"], np.exp(-2 / 3 - 1 / 2), rtol=1e-5)


@pytest.mark.parametrize("name", "clear start end seat load store fetch finish".split())
def test_the_code_for_cells_takes_no_name_from_models(name):
    """A function called load_cells would refuse the model "load", whose type has that name."""
    assert f"}} {name}_cells;" in kg.generate(decay(name), simd=True).files[f"{name}.h"]


def test_declarations_are_found_in_any_form():
    found = declared_in("""
    #define HIDDEN { (
    extern "C" {
    typedef void (*callback)(int unnamed);
    double theirs(double);
    extern int counter;
    }
    namespace outer { namespace inner {
    using other::borrowed;
    using alias = pair<int, int>;
    typedef float vector __attribute__((vector_size(16)));
    extern "C" vector labelled(vector) __asm__("symbol");
    struct record { int member; void method() {} };
    template <typename T> static T generic(T a) { int local; return a; }
    static inline bool operator==(record a, record b) { return "}"; }
    enum { FIRST = 1 << 2, SECOND };
    static const int table[2] = {1, 2}, size = (int)sizeof(table);
    static_assert(true, "");
    }}
    """)
    assert found.namespaces == {"outer", "inner"}
    assert found.functions == {"labelled", "generic"}
    assert found.others == {"callback", "alias", "vector", "record", "FIRST", "SECOND", "table", "size"}


def test_only_the_files_own_names_change():
    text = """
    #define exp(x) library::exp(x)
    #define TWICE(x) (2 * LATER * exp(x))
    #define LATER 1
    namespace fast { static int wait(int copy) { return queue.wait() + TWICE(copy); } }
    static int copy(void) { return library::wait() + (*fast::wait)(0); /* copy() */ }
    #undef exp
    double m_public(void) { return exp(copy()) + "LATER"[0]; }
    """
    expected = """
    #define M_exp_(x) library::exp(x)
    #define M_TWICE_(x) (2 * M_LATER_ * M_exp_(x))
    #define M_LATER_ 1
    namespace m_fast_ { static int m_wait_(int copy) { return queue.wait() + M_TWICE_(copy); } }
    static int m_copy_(void) { return library::wait() + (*m_fast_::m_wait_)(0); /* copy() */ }
    #undef M_exp_
    double m_public(void) { return exp(m_copy_()) + "LATER"[0]; }
    """
    assert prefixed(text, "m") == expected
