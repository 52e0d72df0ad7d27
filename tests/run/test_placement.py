"""However workers were started, they share a node's GPUs evenly."""

import collections
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kerngen.run import executors, placement
from kerngen.runtime import targets
from kerngen.runtime.launcher import Device
from tests import doubles
from tests.scaling import solve
from tests.support import require


def dask_cuda_plugin(*bases):
    """Like those that Dask-CUDA gives each of its workers."""
    return type("CPUAffinity", bases, {"__module__": "dask_cuda.plugins"})()


@pytest.fixture
def process(monkeypatch):
    """Plays a worker process on a node, and gives the node's numbers for the GPUs that its threads start."""
    for name in list(os.environ):
        if name.startswith("SLURM_") or name.endswith("_VISIBLE_DEVICES") or name in placement._LOCAL_RANKS:
            monkeypatch.delenv(name)

    def play(sees, child=None, threads=1, dask=None, seats=(), target="cuda", device=None, **environment):
        found = tuple(Device(target, i, str(gpu), True, ("float32",), 1) for i, gpu in enumerate(sees))
        worker = dask and SimpleNamespace(state=SimpleNamespace(nthreads=threads), **{"plugins": {}} | dask)
        started, taken = set(), []
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, str(value))
            patch.setattr(targets, "probe", lambda _: (found, ""))
            patch.setattr(targets, "_start", started.add)
            patch.setattr(multiprocessing.current_process(), "_identity", () if child is None else (child,))
            patch.setattr(placement, "_dask_worker", lambda: worker)
            patch.setattr(placement, "_thread_numbers", {})
            for _ in range(threads):
                with ThreadPoolExecutor(1) as thread:
                    taken.append(
                        thread.submit(placement.own_device, target, device, "float32", seats).result()
                    )
        assert started <= set(taken)
        return [int(device.name) for device in taken]

    return play


def rotated(by, count=4):
    return [(by + i) % count for i in range(count)]


def listed(gpus):
    return ",".join(map(str, gpus))


def assert_even(workers, gpus):
    load = collections.Counter(gpu for taken in workers for gpu in taken)
    assert sorted(load) == list(range(gpus))
    assert len(set(load.values())) == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_a_dask_cuda_worker_keeps_to_its_own_gpu(process, threads):
    dask = {"address": "a", "plugins": {"affinity": dask_cuda_plugin()}}
    for own in range(4):
        sees = rotated(own)
        assert process(sees, own + 1, threads, dask, CUDA_VISIBLE_DEVICES=listed(sees)) == [own] * threads


@pytest.mark.parametrize(
    ("target", "name"),
    [("cuda", "CUDA"), ("hip", "CUDA"), ("hip", "HIP"), ("hip", "ROCR")],
)
def test_ranks_whose_lists_are_rotated_take_the_first_of_their_own(process, target, name):
    for rank in range(12):
        environment = {f"{name}_VISIBLE_DEVICES": listed(rotated(rank, 12)), "SLURM_LOCALID": rank}
        assert process(rotated(rank, 12), target=target, **environment) == [rank]


def test_workers_that_share_one_shuffled_list_use_all_of_it(process):
    assert_even([process([2, 0, 1], child, CUDA_VISIBLE_DEVICES="2,0,1") for child in (1, 2, 3)], 3)


@pytest.mark.parametrize("each", [1, 2])
def test_slurm_tasks_with_gpus_of_their_own(process, each):
    slurm = {"SLURM_STEP_TASKS_PER_NODE": 4, "CUDA_VISIBLE_DEVICES": listed(range(each))}
    workers = [
        process(range(rank * each, (rank + 1) * each), child, SLURM_LOCALID=rank, **slurm)
        for rank in range(4)
        for child in range(1, each + 1)
    ]
    assert_even(workers, 4 * each)


@pytest.mark.parametrize(
    ("rank_name", "environment"),
    [
        ("OMPI_COMM_WORLD_LOCAL_RANK", {"OMPI_COMM_WORLD_LOCAL_SIZE": 2, "SLURM_LOCALID": 0}),
        ("MPI_LOCALRANKID", {"MPI_LOCALNRANKS": 2}),
        ("SLURM_LOCALID", {"SLURM_STEP_TASKS_PER_NODE": "3(x2),2", "SLURM_NODEID": 2}),
    ],
)
def test_ranks_with_children_or_threads(process, rank_name, environment):
    ranks = [environment | {rank_name: rank} for rank in range(2)]
    assert_even([process(range(8), child, **rank) for rank in ranks for child in (1, 2, 3, 4)], 8)
    assert_even([process(range(8), threads=4, **rank) for rank in ranks], 8)


def test_ranks_after_the_one_that_hands_out_work(process):
    assert_even([process(range(4), MPI_LOCALRANKID=rank, MPI_LOCALNRANKS=5) for rank in (1, 2, 3, 4)], 4)


def test_dask_workers_with_several_threads_that_the_scheduler_has_yet_to_list(process):
    assert_even([process(range(4), child, 2, {"address": "new"}) for child in (1, 2)], 4)


def test_dask_workers_that_were_started_one_by_one(process):
    table = {
        f"{host}:{port}": {"name": f"{port}-{host}", "host": host, "nthreads": threads}
        for host in "ab"
        for port, threads in enumerate([1, 2, 1])
    }
    seats = placement.dask_seats(table)
    for host in "ab":
        own = {address: worker["nthreads"] for address, worker in table.items() if worker["host"] == host}
        assert_even([process(range(4), 1, n, {"address": address}, seats) for address, n in own.items()], 4)


def test_device_narrows_the_choice(process):
    assert sorted(process(range(4), threads=4, device=[3, 1])) == [1, 1, 3, 3]


@pytest.mark.parametrize(("dask_cuda", "expected"), [(False, [0, 0, 1, 1]), (True, [0, 0, 0, 0])])
def test_real_dask_workers(monkeypatch, dask_cuda, expected):
    distributed = pytest.importorskip("distributed")
    require(doubles.available(), "The double of CUDA")
    taken, own_device = {}, placement.own_device

    def watched(target, device, dtype, seats):
        own, address = own_device(target, device, dtype, seats), distributed.get_worker().address
        assert address in seats
        taken[address] = own.index
        return own

    monkeypatch.setattr(executors, "own_device", watched)
    plugins = [dask_cuda_plugin(distributed.WorkerPlugin)] if dask_cuda else []
    options = {
        "processes": False,
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    cluster = distributed.LocalCluster(
        n_workers=4, threads_per_worker=1, host="127.0.0.1", plugins=plugins, silence_logs=50, **options
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        solve(target="cuda", executor=client, chunk=10)
    assert sorted(taken.values()) == expected
