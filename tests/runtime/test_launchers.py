"""Each vendor's launcher, with a small kernel of its own: on OpenCL for real, and on the drivers' doubles."""

import ctypes
import gc
import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import kerngen as kg
from kerngen.emit.source import Argument, Lanes, Source
from kerngen.runtime import cuda, driver, opencl, rtc, targets
from tests import doubles
from tests.large import rod
from tests.support import ROOT, require

SETTINGS = np.dtype([("count", "i4"), ("offset", "i8"), ("factor", "f4")], align=True)
STRUCT = "typedef struct { int count; long offset; float factor; } Settings;\n"
BODY = "if (item < s.count) y[item] = s.factor * x[item] + y[item] + s.offset; }"
CUDA = (
    'extern "C" __global__ void axpy(const float *x, Settings s, float *y) {\n'
    "int item = blockIdx.x * blockDim.x + threadIdx.x;\n"
)
TEXTS = {
    "cuda": STRUCT + CUDA + BODY,
    "hip": STRUCT + CUDA + BODY,
    "metal": f"#include <metal_stdlib>\n#pragma METAL fp contract(off)\n{STRUCT}"
    "kernel void axpy(device const float *x [[buffer(0)]], constant Settings &s [[buffer(1)]],\n"
    "device float *y [[buffer(2)]], uint item [[thread_position_in_grid]]) {\n" + BODY,
    "opencl": f"#pragma OPENCL FP_CONTRACT OFF\n{STRUCT}"
    "__kernel void axpy(__global const float *x, Settings s, __global float *y) {\n"
    "int item = get_global_id(0);\n" + BODY,
}
ARGUMENTS = (
    Argument("x", "scalar", "input"),
    Argument("s", "Settings", "value"),
    Argument("y", "scalar", "output"),
)

every_target = pytest.mark.parametrize("vendor", TEXTS)
every_double = pytest.mark.parametrize("vendor", doubles.TARGETS)
cuda_and_hip = pytest.mark.parametrize("vendor", ["cuda", "hip"])


def only(vendor):
    return pytest.mark.parametrize("vendor", [vendor])


def source(vendor):
    return Source("axpy", TEXTS[vendor], ARGUMENTS, "float32")


def fresh_launcher(vendor, index=0):
    return targets.launcher_for.__wrapped__(targets.choose(vendor, index, "float32")[0])


@pytest.fixture
def double(vendor):
    """The double's controls. The test fails if it misused the driver or leaked device memory."""
    if vendor == "opencl":
        require(targets.probe("opencl")[0], "an OpenCL device")
        yield None
        return
    require(doubles.install(), "clang++, for the drivers' doubles,")
    controls = doubles.Double(vendor)

    def allocations():
        for device in targets.probe(vendor)[0]:
            targets.launcher_for(device).pool.clear()
        gc.collect()
        return controls["allocations"]

    before = allocations()
    yield controls
    assert allocations() == before
    assert controls.take_faults() == []


@pytest.fixture
def launcher(vendor, double):
    return fresh_launcher(vendor)


def on_device(launcher, array):
    buffer = launcher.allocate(array.nbytes)
    launcher.upload(buffer, array)
    return buffer


def axpy(launcher, kernel, factor, x, y, *, offset=0, launches=1, count=None):
    count = x.size if count is None else count
    result, settings = on_device(launcher, y), np.array((count, offset, factor), SETTINGS)
    for _ in range(launches):
        # Nothing but the launcher keeps this input alive until the launch has run.
        launcher.launch(kernel, count, [on_device(launcher, x), settings, result])
    found = np.empty_like(y)
    launcher.download(found, result)
    return found


def ramp(count):
    return np.arange(count, dtype=np.float32)


def run_python(code, environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@every_target
@pytest.mark.parametrize("count", [0, 1, 63, 1000])
def test_launches_run_in_order_over_any_count(vendor, launcher, count):
    found = axpy(
        launcher, launcher.compile(source(vendor)), 2, ramp(count), ramp(count), offset=5, launches=3
    )
    np.testing.assert_array_equal(found, 7 * ramp(count) + 15)


@every_target
def test_products_are_not_fused_into_sums(vendor, launcher):
    x = np.float32([1 + 2**-12])
    assert axpy(launcher, launcher.compile(source(vendor)), x[0], x, -x * x) == 0


@cuda_and_hip
def test_the_doubles_fuse_unless_told_not_to(vendor, launcher, monkeypatch):
    monkeypatch.setattr(rtc, "_NVRTC_ARITHMETIC", ())
    monkeypatch.setattr(rtc, "_HIPRTC_OPTIONS", ())
    x = np.float32([1 + 2**-12])
    assert axpy(launcher, launcher.compile(source(vendor)), x[0], x, -x * x) == 2**-24


@every_target
def test_threads_share_a_kernel(vendor, launcher):
    kernel = launcher.compile(source(vendor))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: axpy(launcher, kernel, k, ramp(500), 0 * ramp(500)), range(40)))
    np.testing.assert_array_equal(results, np.outer(range(40), ramp(500)))


@every_target
def test_a_compile_error_shows_the_compilers_words(vendor, launcher):
    broken = replace(source(vendor), text=TEXTS[vendor].replace("s.offset", "undeclared_name"))
    with pytest.raises(kg.TargetError, match="undeclared_name"):
        launcher.compile(broken)


@pytest.mark.parametrize("vendor", ["cuda", "hip", "opencl"])
def test_a_kernel_with_too_much_private_memory_is_refused(vendor, launcher):
    with pytest.raises(kg.TargetError, match=r"private memory.*target='cpu'"):
        launcher.compile(replace(source(vendor), private_bytes=2**24))


@every_double
def test_the_second_device_does_its_own_work(vendor, double):
    assert [device.index for device in targets.choose(vendor, "all", "float32")] == [0, 1]
    second, before = fresh_launcher(vendor, 1), (double["launches on 0"], double["launches on 1"])
    np.testing.assert_array_equal(
        axpy(second, second.compile(source(vendor)), 1, ramp(9), ramp(9)), 2 * ramp(9)
    )
    assert (double["launches on 0"], double["launches on 1"]) == (before[0], before[1] + 1)


@every_double
def test_running_out_of_memory_names_the_call_and_the_remedy(launcher, double):
    with double.setting("memory", 2**26):
        room = launcher.free_memory()
        assert 0 < room < 2**26
        held = launcher.allocate(room)
        assert launcher.free_memory() < room
        with pytest.raises(
            kg.TargetError, match=r"(cuMemAlloc|hipMalloc|newBufferWithLength) failed.*smaller chunk"
        ):
            launcher.allocate(2**26)
        del held
        assert launcher.free_memory() == room


@pytest.mark.parametrize(
    ("vendor", "call", "code", "words"),
    [
        ("cuda", "cuStreamSynchronize", 702, "cuStreamSynchronize failed.*watchdog"),
        ("cuda", "cuLaunchKernel", 2, "cuLaunchKernel failed.*out of memory"),
        (
            "hip",
            "hipStreamSynchronize",
            700,
            "hipStreamSynchronize failed with hipErrorIllegalAddress.*restarts",
        ),
        ("hip", "hipModuleLaunchKernel", 999, "hipModuleLaunchKernel failed.*Update"),
        ("metal", "commit", 2, "command buffer failed.*display"),
    ],
)
def test_a_failed_launch_is_an_error(vendor, launcher, double, call, code, words):
    kernel, buffer = launcher.compile(source(vendor)), on_device(launcher, ramp(4))
    with double.setting(f"fail {call}", code), pytest.raises(kg.TargetError, match=words):
        launcher.launch(kernel, 4, [buffer, np.array((4, 0, 1), SETTINGS), buffer])
        launcher.wait()
    launcher.wait()


@every_double
def test_the_doubles_notice_a_write_past_a_buffer(vendor, launcher, double):
    with pytest.raises(kg.TargetError):
        axpy(launcher, launcher.compile(source(vendor)), 1, ramp(9), ramp(8), count=9)
    assert double.take_faults() == ["a write past a buffer"]


@cuda_and_hip
def test_the_doubles_notice_a_copy_past_a_buffer(launcher, double):
    with pytest.raises(kg.TargetError, match="MemcpyHtoDAsync"):
        launcher.upload(launcher.allocate(8), ramp(3))
    launcher.wait()
    assert double.take_faults() == ["a copy outside the device's buffers"]


@only("cuda")
def test_cuda_leaves_no_context_current(launcher, double):
    launcher.allocate(8)
    assert double.library.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(8)) == 201
    assert double.take_faults() == ["cuMemAlloc_v2 with no context"]


@only("hip")
def test_hip_puts_back_the_callers_device(double):
    fresh_launcher("hip", 1).allocate(8)
    current = ctypes.c_int(-1)
    double.library.hipGetDevice(ctypes.byref(current))
    assert current.value == 0


@cuda_and_hip
def test_streams_and_modules_go_with_their_owners(vendor, double):
    before = double["streams"], double["pinned"], double["modules"]
    launcher = fresh_launcher(vendor)
    kernel = launcher.compile(source(vendor))

    def launch_and_leave():
        buffer = on_device(launcher, ramp(4))
        launcher.launch(kernel, 4, [buffer, np.array((4, 0, 1), SETTINGS), buffer])
        return double["streams"], double["pinned"], double["modules"]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch_and_leave).result() == tuple(count + 1 for count in before)
    kernel = launcher = None
    gc.collect()
    assert (double["streams"], double["pinned"], double["modules"]) == before


@cuda_and_hip
def test_a_second_compile_comes_from_the_disk(vendor, launcher, monkeypatch):
    launcher.compile(source(vendor))
    monkeypatch.delattr(rtc.RuntimeCompiler, "compile")
    assert axpy(launcher, launcher.compile(source(vendor)), 3, ramp(2), ramp(2))[1] == 4


@only("cuda")
def test_local_memory_is_counted_for_every_resident_thread(launcher, double):
    resident, room = 4 * 2048, launcher.free_memory()
    with double.setting("local bytes", 2**16):
        launcher.compile(source("cuda"))
    assert room - launcher.free_memory() == pytest.approx(0.8 * resident * 2**16, abs=1)
    with double.setting("local bytes", 2**18), pytest.raises(kg.TargetError, match="262,144 bytes"):
        launcher.compile(source("cuda"))


@only("cuda")
def test_a_gpu_newer_than_nvrtc_gets_ptx_and_an_older_one_advice(double):
    options, product = rtc.find_nvrtc(120, 99).options(120)
    assert (options[0], product) == ("--gpu-architecture=compute_90", "PTX")
    with double.setting("capability", 120):
        newer = fresh_launcher("cuda")
    assert axpy(newer, newer.compile(source("cuda")), 3, ramp(2), ramp(2))[1] == 4
    with double.setting("capability", 35), pytest.raises(kg.TargetError, match="nvidia-cuda-nvrtc-cu12"):
        cuda.CudaLauncher.devices()


@only("cuda")
def test_pycuda_is_preferred_where_it_is_installed(launcher):
    expected = "PyCudaDriver" if importlib.util.find_spec("pycuda") else "BindingsDriver"
    assert type(launcher._driver).__name__ == expected


@pytest.mark.parametrize(
    ("registers", "threads", "size"), [(32, 2048, 128), (64, 2048, 64), (255, 2048, 32), (32, 1024, 64)]
)
def test_the_block_is_the_smallest_with_full_occupancy(registers, threads, size):
    assert cuda.block_size(registers, 65536, threads) == size


def test_arguments_are_packed_as_c_would():
    packed = driver.pack([np.array((7,), np.dtype([("n", "i4")], align=True)), driver.Buffer(0x1000, 1)])
    assert packed.offsets == (0, 8)
    assert packed.data.view(np.uint64).tolist() == [7, 0x1000]


@every_double
def test_a_driver_with_no_device_says_so(vendor, double):
    with double.setting("devices", 0):
        found, reason = targets.probe.__wrapped__(vendor)
    assert not found
    assert "VISIBLE_DEVICES" in reason or "no GPU" in reason


@only("metal")
def test_metal_turns_fast_math_off_before_macos_15_too(launcher, double):
    with double.setting("macos", 14):
        assert axpy(launcher, launcher.compile(source("metal")), 3, ramp(2), ramp(2))[1] == 4


@only("metal")
def test_metal_refuses_what_it_cannot_run(launcher, double):
    with pytest.raises(kg.TargetError, match="allows 31"):
        launcher.compile(replace(source("metal"), arguments=ARGUMENTS * 11))
    with (
        double.setting("fail newComputePipelineState", 1),
        pytest.raises(kg.TargetError, match="stack space"),
    ):
        launcher.compile(source("metal"))
    with pytest.raises(kg.TargetError, match="no float64"):
        targets.choose("metal", None, "float64")


@only("opencl")
def test_opencl_lists_a_cpu_once_for_each_runtime(double):
    platforms = [device.platform.name for device in opencl._usable_devices() if opencl._is_cpu(device)]
    assert len(platforms) == len(set(platforms)) > 0


@only("opencl")
def test_opencl_gives_a_cpu_vectors_and_small_groups(double, monkeypatch):
    launcher = fresh_launcher("opencl", next(d.index for d in targets.probe("opencl")[0] if not d.gpu))
    monkeypatch.delenv("KERNGEN_OPENCL_LANES", raising=False)
    assert [launcher.lanes(dtype, 9, 50).count for dtype in ("float32", "float64")] == [16, 8]
    assert launcher.lanes("float32", 9, 10**5) == Lanes(neighbours=1)
    assert launcher.compile(replace(source("opencl"), lanes=Lanes(16))).group_size == 1
    assert launcher.compile(replace(source("opencl"), private_bytes=100_000)).group_size == 2
    monkeypatch.setenv("KERNGEN_OPENCL_LANES", "1")
    assert launcher.lanes("float32", 9, 50) == Lanes()


@only("opencl")
def test_opencl_binaries_are_cached_and_rebuilt_if_refused(launcher, monkeypatch, tmp_path):
    monkeypatch.setattr(opencl, "_POCL", "a runtime with no cache of its own")
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path))
    assert axpy(launcher, launcher.compile(source("opencl")), 3, ramp(2), ramp(2))[1] == 4
    assert len(list(tmp_path.glob("*.bin"))) == 1
    monkeypatch.setattr(opencl, "cached", lambda key, build: b"the format of another release")
    assert axpy(launcher, launcher.compile(source("opencl")), 3, ramp(2), ramp(2))[1] == 4


def test_missing_libraries_name_their_extras():
    require(doubles.available(), "clang++, for the drivers' doubles,")
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pyopencl', 'pycuda', 'cuda', 'Metal']))\n"
        "from kerngen.runtime.targets import probe\n"
        "for target in 'opencl', 'cuda', 'metal': print(probe(target)[1])"
    )
    reasons = run_python(code, doubles.environment()).splitlines()
    assert ["'opencl' extra" in reasons[0], "'cuda' extra" in reasons[1], "macOS" in reasons[2]] == [True] * 3


def test_looking_for_an_absent_driver_is_silent_and_imports_no_binding():
    code = (
        "import sys; from kerngen.runtime.targets import probe\n"
        "found = [probe(target)[0] for target in ('cuda', 'hip', 'metal')]\n"
        "print(bool(found[0]) or not {'cuda', 'pycuda'} & set(sys.modules))"
    )
    assert run_python(code, os.environ) == "True\n"


def test_a_gpu_is_the_default_unless_the_environment_names_a_target():
    require(doubles.available(), "clang++, for the drivers' doubles,")
    code = (
        "import os; from kerngen.runtime.targets import choose\n"
        "for name in '', 'hip':\n"
        "    os.environ['KERNGEN_TARGET'] = name; print(choose(None, None, 'float64')[0].name)"
    )
    assert run_python(code, doubles.environment()).splitlines() == ["CUDA double 0", "HIP double 0"]


DECAY = kg.Model({sp.Symbol("x"): -sp.Symbol("a") * sp.Symbol("x")}, initial={"x": 1}, params={"a": 1})


def test_only_as_many_large_trajectories_are_resident_as_fit():
    require(doubles.available(), "clang++, for the drivers' doubles,")
    double, (model, matrix), rates = doubles.Double("cuda"), rod(300), np.linspace(1, 9, 200)
    options = {"params": {"rate": rates}, "method": "bdf", "target": "cuda"}
    with (
        double.setting("memory", 2**20),
        pytest.raises(kg.TargetError, match=r"workspace of at least.*'cpu'"),
    ):
        kg.solve(model, (0, 1), **options)
    # All of them would take 12 MB.
    with double.setting("memory", 2**23):
        sol = kg.solve(model, (0, 1), **options)
    decays, modes = np.linalg.eigh(matrix)
    np.testing.assert_allclose(sol.y, np.exp(np.outer(rates, decays)) * modes.sum(0) @ modes.T, atol=2e-5)
    assert double.take_faults() == []


@every_double
def test_a_solve_larger_than_the_device_goes_in_chunks_and_leaks_nothing(vendor, double):
    rates = np.linspace(0, 2, 20_000)
    with double.setting("memory", 2**20):
        sol = kg.solve(DECAY, (0, 1), params={"a": rates}, saveat=40, target=vendor, dtype="float32")
    assert sol["x"].nbytes > 3 * 2**20
    np.testing.assert_allclose(sol["x"], np.exp(-np.outer(rates, sol.t)), rtol=1e-3)
