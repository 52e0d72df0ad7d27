"""A forked child is told to spawn if its parent started a driver, and can always use the CPU."""

import os
import subprocess
import sys

import pytest

from kerngen.runtime.targets import probe
from tests import doubles
from tests.support import ROOT, require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Other systems cannot fork safely")

PRELUDE = """
import gc, multiprocessing, os, signal, sys, threading, warnings
from concurrent.futures import ProcessPoolExecutor
import numpy as np, sympy as sp
import kerngen as kg
from kerngen.runtime import targets
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
warnings.filterwarnings("ignore", "A GPU is present")
x = sp.Symbol("x")
model, TARGET = kg.Model({x: -x}, initial={x: 1}), sys.argv[1]

def solve(target=None, **options):
    sol = kg.solve(model, (0, 1), initial={"x": np.ones(99)}, dtype="float32", target=target, **options)
    assert np.allclose(sol["x"], np.exp(-1), rtol=1e-3)

def attempt(action, *arguments, **options):
    try:
        action(*arguments, **options)
        print("ran", flush=True)
    except kg.TargetError as error:
        print("spawn" if "forked" in str(error) and "'spawn'" in str(error) else error, flush=True)

def in_child(action, *arguments):
    '''The child leaves through Python's whole shutdown. A hang ends it with a signal.'''
    if not (child := os.fork()):
        signal.alarm(60)
        attempt(action, *arguments)
        gc.collect()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def on_pool(method, target):
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(2, context, signal.alarm, (60,)) as pool:
        attempt(solve, target, executor=pool)
"""


def run(code, target):
    """What the script prints. The doubles are there only if the target is one of them."""
    if target in doubles.TARGETS:
        require(doubles.available(), "clang++, for the drivers' doubles,")
        environment = doubles.environment()
    else:
        require(probe(target)[0], f"A device for the {target} target")
        environment = dict(os.environ)
    environment.pop("KERNGEN_TARGET", None)
    command = [sys.executable, "-c", PRELUDE + code, target]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("target", ["opencl", *doubles.TARGETS])
def test_after_a_solve_a_child_must_spawn_or_use_the_cpu(target):
    code = """
double = kg.elementwise([x], 2 * x, target=TARGET, dtype="float32")
solve(TARGET), double(np.ones(3))
in_child(solve, TARGET)
in_child(double, np.ones(3))
in_child(in_child, solve, TARGET)
on_pool("fork", TARGET)
in_child(solve, "cpu")
on_pool("fork", "cpu")
attempt(solve, TARGET)
"""
    assert run(code, target) == ["spawn", "spawn", "spawn", "ran", "spawn", "ran", "ran", "ran"]


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_a_child_can_read_results_on_the_host_but_not_those_on_the_gpu(target):
    code = """
from kerngen.runtime import device_array
on_gpu = device_array.upload(targets.launcher_for(targets.choose(TARGET, 0, "float32")[0]), np.ones(99))
hosted, resident = (kg.solve(model, (0, 1), initial={"x": y}, target=TARGET) for y in (np.ones(99), on_gpu))
in_child(lambda: hosted.stats["accepted"])
in_child(lambda: resident.status)
in_child(np.asarray, resident["x"])
"""
    assert run(code, target) == ["ran", "spawn", "spawn"]


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_listing_devices_starts_the_drivers_and_spawning_is_the_remedy(target):
    code = "kg.devices(); in_child(solve, TARGET); in_child(kg.devices); on_pool('spawn', TARGET)"
    assert run(code, target) == ["spawn", "ran", "ran"]


def test_after_a_default_solve_on_the_cpu_a_child_has_the_default_but_not_opencl():
    code = """
if targets.choose(None, None, "float32")[0].gpu:
    sys.exit()
solve(); in_child(solve); on_pool("fork", None); in_child(solve, "opencl")
"""
    if not (printed := run(code, "opencl")):
        pytest.skip("The default is a GPU")
    assert printed == ["ran", "ran", "spawn"]


def test_after_a_gpu_solve_a_child_gets_neither_a_silent_cpu_nor_another_interface():
    assert run("solve('hip'); in_child(solve); in_child(solve, 'opencl')", "hip") == ["spawn", "spawn"]


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_a_parent_that_used_only_the_cpu_leaves_every_target_to_its_children(target):
    code = "solve('cpu'); in_child(solve, TARGET); in_child(solve); on_pool('fork', TARGET)"
    assert run(code, target) == ["ran"] * 3


def test_a_fork_while_another_thread_starts_the_driver_or_reads_a_model():
    code = """
from kerngen.run import executors
from kerngen.runtime.opencl import OpenCLLauncher
listing, inside, done = OpenCLLauncher.devices, threading.Event(), threading.Event()
OpenCLLauncher.devices = lambda: (listing(), inside.set(), done.wait())[0]
threading.Thread(target=targets.probe, args=["opencl"], daemon=True).start()
inside.wait()
in_child(solve, "opencl")
with executors._unpickling:
    on_pool("fork", "cpu")
"""
    assert run(code, "opencl") == ["spawn", "ran"]


def test_a_child_that_drops_a_model_keeps_its_parents_kernel():
    code = """
import weakref
from kerngen.inputs.options import read_options
from kerngen.run.kernels import kernel_for
solve(TARGET)
spec, device = read_options({"dtype": "float32"}).spec(model), targets.choose(TARGET, None, "float32")[0]
kernel = weakref.ref(kernel_for(model, spec, device).handle)

def drop():
    del globals()["model"]
    gc.collect()
    print("kept" if kernel() else "released")

in_child(drop)
drop()
"""
    assert run(code, "opencl") == ["kept", "ran", "released"]


def test_a_child_never_releases_its_parents_context():
    code = """
import weakref
from kerngen.run import kernels
solve(TARGET)
launcher = weakref.ref(targets.launcher_for(targets.choose(TARGET, None, "float32")[0]))

def drop():
    kernels._kernel.cache_clear(), targets.launcher_for.cache_clear(), gc.collect()
    print("kept" if launcher() else "released")

in_child(drop)
drop()
"""
    assert run(code, "opencl") == ["kept", "ran", "released"]
