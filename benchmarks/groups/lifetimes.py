"""What a long-lived process keeps of the models that it has finished with."""

import gc
import math
from pathlib import Path

import kerngen as kg
from benchmarks.results import Reading, Row
from benchmarks.settings import scaled

KERNELS = 70
"""More than a process keeps loaded, so that taking them in turn loads and releases a library each time."""


def _footprint() -> tuple[float, int]:
    """Resident megabytes, and the number of mappings."""
    gc.collect()
    status = Path("/proc/self/status").read_text().splitlines()
    resident = next(int(line.split()[1]) for line in status if line.startswith("VmRSS")) * 1024 / 1e6
    return resident, len(Path("/proc/self/maps").read_text().splitlines())


def _solve_new_models(count: int) -> float:
    """x' = -k x, with k written into the kernel. Returns the largest error."""
    worst = 0.0
    for number in range(count):
        rate = 1 + number % KERNELS / KERNELS
        model = kg.Model({"x": f"-{rate} * x"}, initial={"x": 1})
        end = kg.solve(model, (0, 1), method="rk4", dt=1 / 64, target="cpu")["x"]
        worst = max(abs(float(end) - math.exp(-rate)), worst)
    return worst


def models():
    # Until the caches are full.
    _solve_new_models(int(scaled(4 * KERNELS, 2)))
    count, before = int(scaled(20_000, 2)), _footprint()
    error = _solve_new_models(count)
    memory, mappings = (late - early for late, early in zip(_footprint(), before, strict=True))
    work = f"{count:,} new models, each built, loaded and solved"
    yield Row(work, Reading("growth of resident memory", memory, "MB", error, 1e-7), at_most=10)
    yield Row(work, Reading("growth of mappings", mappings, ""), at_most=50)
