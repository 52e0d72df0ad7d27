"""kg.generate and `kerngen build`: which files come out, and that real toolchains take them."""

import re
import sys

import pytest
import sympy as sp
from click.testing import CliRunner

import kerngen as kg
from kerngen.cli import main
from tests.doubles.host_compiler import clang
from tests.kernels import KERNELS
from tests.support import ROOT, require
from tests.targets.test_toolchains import metal_faults, real_nvrtc
from tests.vendored import HERE, STRICT, call, require_opencl, run_program

LORENZ = ROOT / "examples" / "lorenz.py"
t, x, a = sp.symbols("t x a")
DECAY = kg.Model({x: -a * x}, initial={x: 1}, params={a: 2.0}, name="decay")


def build(*arguments, status=0):
    result = CliRunner().invoke(main, ["build", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result


def printed(output):
    return {name: float(value) for name, value in re.findall(r"^(.+) = (\S+)$", output, re.MULTILINE)}


def every_feature(target, **more):
    model, options = KERNELS["explicit-events"]()
    return kg.generate(model, target, **options, **more)


def test_the_generated_folder_is_up_to_date_under_any_hash_seed():
    command = [sys.executable, "-m", "kerngen", "build", LORENZ, "--target", "all", "--verify"]
    call(ROOT, *command, PYTHONHASHSEED="7")


def test_every_feature_gives_the_same_bytes_in_another_process():
    code = "from tests.vendoring.test_build import every_feature; print(every_feature('opencl').files)"
    assert call(ROOT, sys.executable, "-c", code, PYTHONHASHSEED="11") == f"{every_feature('opencl').files}\n"


def test_verify_writes_nothing_and_notices_stale_and_missing_files(tmp_path):
    arguments = [LORENZ, "--target", "cuda", "-o", tmp_path / "out"]
    assert "missing" in build(*arguments, "--verify", status=1).stderr
    assert not (tmp_path / "out").exists()
    build(*arguments)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["lorenz.cu", "lorenz.h"]
    build(*arguments, "--verify")
    assert "lorenz.h is stale" in build(*arguments, "--rtol", "1e-3", "--verify", status=1).stderr
    build(*arguments, "--verify")


def test_targets_without_float64(tmp_path):
    assert "float32" in build(LORENZ, "--target", "metal", "-o", tmp_path).stderr
    assert "typedef float lorenz_real" in (tmp_path / "lorenz.h").read_text()
    assert "no float64" in build(LORENZ, "--target", "ipu", "--dtype", "float64", status=2).stderr
    result = build(LORENZ, "--target", "all", "--dtype", "float64", "-o", tmp_path / "all")
    assert "metal is left out" in result.stderr
    assert {path.name for path in (tmp_path / "all").iterdir()} == {"cpu", "cuda", "hip", "opencl", "sycl"}


def test_the_example_spares_a_makefile_of_the_users(tmp_path):
    (tmp_path / "Makefile").write_text("mine:\n")
    assert "Makefile" in build(LORENZ, "--target", "cpu", "--example", "-o", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine:\n"]


def test_elementwise_functions_are_built_too(tmp_path):
    text = "import kerngen, sympy\nx = sympy.Symbol('x')\nf = kerngen.elementwise([x], x**2)\n"
    (tmp_path / "f.py").write_text(text)
    build(tmp_path / "f.py", "--target", "all", "-o", tmp_path)
    assert "compiles" in build(tmp_path / "f.py", "--target", "cpu", "--check", "-o", tmp_path).stdout
    files = kg.generate(kg.elementwise([x], x**2), "metal").files
    assert {path.name: path.read_text() for path in (tmp_path / "metal").iterdir()} == files


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rtoll": 1}, "Did you mean 'rtol'"),
        ({"threads": 2}, "means nothing"),
        ({"seed": 1}, "has none"),
        ({"dt": 0.1, "first_dt": 0.1}, "dt fixes them"),
        ({"rtol": -1}, "rtol must be"),
        ({"params": {a: [1, 2]}}, "cannot vary"),
        ({"params": {"b": 1}}, "not a parameter"),
        ({"saveat": 0.5}, "ambiguous"),
        ({"target": "cude"}, "Did you mean 'cuda'"),
        ({"target": "metal", "dtype": "float64"}, "no float64"),
        ({"target": "ipu", "saveat": 3}, "leave out saveat"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(kg.KerngenError, match=words):
        kg.generate(DECAY, **options)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_example_prints_pythons_end_state(target, tmp_path):
    build(LORENZ, "--target", target, "--example", "--param", "rho=21", "-o", tmp_path)
    source = "lorenz.c" if target == "cpu" else "lorenz_host.c"
    found = printed(run_program(tmp_path, target, "lorenz_example.c", source))
    sol = kg.solve(kg.load(LORENZ), (0, 1), params={"rho": 21}, target="cpu")
    assert found == pytest.approx({name: float(sol[name]) for name in "xyz"}, rel=1e-12)
    assert printed(call(tmp_path, "make", "run", f"CFLAGS={' '.join(STRICT)}")) == found


def test_odd_names_stay_text(tmp_path):
    names = ['*/ "x" ??/', "int", "\u03b1", "%s\\", "states"]
    (tmp_path / "odd.py").write_text(
        f"import kerngen, sympy\nstates = list(map(sympy.Symbol, {names!r}))\n"
        "model = kerngen.Model({s: k for k, s in enumerate(states)}, initial=dict.fromkeys(states, 0), "
        "name='../9 $(odd) */')",
        encoding="utf-8",
    )
    build(tmp_path / "odd.py", "--target", "cpu", "--example", "-o", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["odd.py", "out"]
    found = printed(call(tmp_path / "out", "make", "run", f"CFLAGS={' '.join(STRICT)}"))
    assert found == pytest.approx({name: k for k, name in enumerate(names)})


@pytest.mark.parametrize(("target", "compiler"), [("cuda", "nvcc"), ("hip", "hipcc")])
def test_gpu_examples_link_and_are_checked(target, compiler, tmp_path):
    require(compiler)
    report = build(LORENZ, "--target", target, "--dtype", "float32", "--example", "--check", "-o", tmp_path)
    for kernel in ("lorenz_kernel", "lorenz_advance_kernel"):
        assert re.search(rf"^{kernel} on \w+: [1-9]\d .*registers.*spills", report.stdout, re.MULTILINE)
    call(tmp_path, "make")
    assert (tmp_path / "lorenz_example").exists()


def test_two_device_functions_share_a_users_kernel_under_nvrtc():
    nvrtc = require(real_nvrtc(), "NVRTC")
    kernel = """
    extern "C" __global__ void mine(double *out) {
        const decay_options options = DECAY_DEFAULT_OPTIONS;
        decay_cell cell;
        decay_init_cell(&cell);
        cell.y[DECAY_STATE_X] = out[0];
        if (decay_advance_cell(&cell, 1, &options) == DECAY_STATUS_SUCCESS) out[0] = cell.y[DECAY_STATE_X];
    }"""
    parts = [
        kg.generate(kg.load(LORENZ), "cuda").files["lorenz.cu"],
        "#define DECAY_DEVICE_ONLY",
        kg.generate(DECAY, "cuda").files["decay.cu"],
        kernel,
    ]
    cubin, log = nvrtc.compile("\n".join(parts), *nvrtc.options(90))
    assert log == ""
    assert b"lorenz_kernel" in cubin and b"mine" in cubin and b"decay_kernel" not in cubin


def test_metal_passes_the_proxies_and_its_host_a_stand_in_header(tmp_path):
    bundle = every_feature("metal")
    bundle.write(tmp_path)
    # The lint counts one kernel's buffers, and there are two.
    faults = metal_faults(next(text for name, text in bundle.files.items() if ".metal" in name), tmp_path)
    assert [fault for fault in faults if not fault.startswith("buffers out of order")] == []
    flags = ["-x", "objective-c", "-fobjc-arc", "-fobjc-runtime=macosx", "-fsyntax-only", *STRICT]
    call(tmp_path, clang(), *flags, "-I", HERE / "metal", *tmp_path.glob("*.m"))


@pytest.mark.parametrize("name", KERNELS)
def test_every_family_is_clean_c99(name, tmp_path):
    model, options = KERNELS[name]()
    dtype = ("float32", "float64")[list(KERNELS).index(name) % 2]
    kg.generate(model, "cpu", dtype=dtype, **options).write(tmp_path)
    call(tmp_path, "cc", *STRICT, "-pedantic", "-c", *tmp_path.glob("*.c"))


def test_the_opencl_example_says_when_there_is_no_device(tmp_path):
    require_opencl()
    build(LORENZ, "--target", "opencl", "--example", "-o", tmp_path)
    (tmp_path / "none").mkdir()
    with pytest.raises(AssertionError, match="no usable device"):
        call(tmp_path, "make", "run", OCL_ICD_VENDORS=str(tmp_path / "none"))
