"""`make gpu-check`: timings and the conformance suite, on the GPUs that are present.

`--only timing` or `--only suite` gives one of them all the time. Other arguments go to pytest.
KERNGEN_TEST_TARGETS narrows the targets.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import time

from benchmarks import gpu_timing, report
from benchmarks.settings import ROOT
from kerngen.runtime.targets import LAUNCHERS, probe
from tests import doubles

TIME_LIMIT = 560  # Seconds, which leaves the whole command under ten minutes.
SUITE = ["tests/conformance", "tests/runtime/test_device_arrays.py"]


def conforms(targets, seconds, arguments):
    workers = min(os.cpu_count() // 2, 8)
    parallel = ["-n", str(workers)] if workers > 1 and importlib.util.find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", *parallel, *SUITE, *arguments]
    environment = {**os.environ, "KERNGEN_TEST_TARGETS": ",".join(targets)}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as suite:
        try:
            return suite.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print(
                "The suite did not finish in time. Choose one target with KERNGEN_TEST_TARGETS.", flush=True
            )
            # Interrupted, pytest still reports what it has found.
            suite.send_signal(signal.SIGINT)
            try:
                suite.wait(15)
            finally:
                suite.kill()
            return False


def show(rows):
    """Print them, and say whether every result was right."""
    rows = list(rows)
    print(*map(report.line, rows), sep="\n", flush=True)
    return not any(row.ours.wrong for row in rows)


def main(arguments):
    parser = argparse.ArgumentParser("make gpu-check")
    parser.add_argument("--only", choices=["timing", "suite"])
    chosen, arguments = parser.parse_known_args(arguments)
    deadline = time.monotonic() + TIME_LIMIT
    wanted = doubles.real_targets() or LAUNCHERS
    gpus = {}
    for target in (target for target in LAUNCHERS if target in wanted and target != "cpu"):
        found, reason = probe(target)
        if gpu := next((device for device in found if device.gpu), None):
            gpus[target] = gpu
        print(f"{target}: {gpu.name if gpu else reason or 'no device is a GPU.'}", flush=True)
    if not gpus:
        sys.exit("There is no GPU here, so nothing was checked.")
    results, timings = [], {device: [] for device in gpus.values() if chosen.only != "suite"}
    for device, found in timings.items():
        for timing in gpu_timing.time_ours(device):
            found.append(timing)
            results.append(show(gpu_timing.own_rows(device, timing)))
    if chosen.only != "timing":
        results.append(conforms(gpus, deadline - time.monotonic(), arguments))
    # Last, with all the time that is left: its compilation is slow, and says nothing about faults.
    for device, found in timings.items():
        peers = gpu_timing.time_diffrax(
            device, [timing.work for timing in found], deadline - time.monotonic()
        )
        for timing, readings in zip(found, peers, strict=True):
            show(gpu_timing.peer_rows(device, timing, *readings))
    sys.exit(0 if all(results) else "The GPU check failed.")


if __name__ == "__main__":
    main(sys.argv[1:])
