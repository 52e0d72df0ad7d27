"""How many times can be saved, and what they cost."""

import tracemalloc

import numpy as np
import pytest

import kerngen as kg
from kerngen.cli.values import save_times
from kerngen.inputs import times
from tests.inputs.test_labels import DECAYS


@pytest.mark.parametrize(
    "saveat",
    [10**8 + 1, 10**9, 2**31 + 5, 10**400, np.int64(10**9), range(10**30), np.broadcast_to(0.0, 10**9)],
    ids=range(7),
)
def test_too_many_times(saveat):
    with pytest.raises(kg.InputError, match="limit of 100,000,000 times"):
        kg.solve(DECAYS, (0, 1), saveat=saveat)


def test_too_many_times_on_the_command_line():
    with pytest.raises(kg.InputError, match="limit of 100,000,000 times"):
        save_times("0:1:1e9")


def test_the_times_count_towards_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(times, "host_memory", lambda: 2 * 10**9)
    with pytest.raises(kg.InputError, match=r"One trajectory would take 2\.4 GB"):
        kg.solve(DECAYS, (0, 1), saveat=10**8, out=tmp_path / "a.zarr")


def test_even_points_need_no_second_array():
    tracemalloc.start()
    points = times.even_points(np.array(1), np.array(3), 100_001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * points.nbytes
    assert np.array_equal(points, np.linspace(1, 3, 100_001))


@pytest.mark.parametrize(
    "options", [{"dt": 10**400}, {"params": {"k": 10**400}}, {"saveat": -(10**400)}], ids=range(3)
)
def test_numbers_that_no_float_holds(options):
    with pytest.raises(kg.InputError, match=r"one finite float64|too large for float64|count of 2 or more"):
        kg.solve(DECAYS, (0, 1), **options)
