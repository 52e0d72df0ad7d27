"""The timing half of `make gpu-check`, which otherwise runs only where there is a GPU."""

from benchmarks import gpu_timing
from kerngen.runtime.targets import choose


def test_the_benchmark_times_the_kernel_and_the_call_and_checks_their_results(target, monkeypatch):
    # The largest model is slow to compile, and one target shows that its reference is right.
    works = gpu_timing.WORK if target == "cpu" else gpu_timing.WORK[:-1]
    monkeypatch.setattr(gpu_timing, "WORK", works)
    [device] = choose(target, 0, "float32")
    timings = list(gpu_timing.time_ours(device, largest=64))
    assert len(timings) == (len(works) if "float64" in device.dtypes else 2)
    for timing in timings:
        kernel, whole, _ = gpu_timing.own_rows(device, timing)
        assert kernel.ours.value > 0 and whole.ours.error < 1e-5


def test_diffrax_leaves_its_finished_measurements_when_time_runs_out(monkeypatch):
    def run_out(function, works, path, seconds, **environment):
        path.write_text("[1.0, 2.0, 1e-7]\n")
        raise gpu_timing.subprocess.TimeoutExpired("diffrax", seconds)

    monkeypatch.setattr(gpu_timing, "in_new_process", run_out)
    monkeypatch.setattr(gpu_timing, "JAX_PLATFORMS", {"cpu": "cpu"})
    monkeypatch.setattr(gpu_timing.importlib.util, "find_spec", bool)
    first, second = gpu_timing.time_diffrax(choose("cpu", 0, "float32")[0], gpu_timing.WORK[:2], 1)
    assert [reading.value for reading in (*first, *second)] == [1, 2, None, None]
