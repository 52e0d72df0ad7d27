"""What the cpu target takes from its process and its disk: libraries, stacks, the cache and temporary files."""

import copy
import errno
import gc
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kerngen as kg
from kerngen import cache
from kerngen.emit.source import Source
from kerngen.runtime import compiler, loader
from kerngen.runtime.targets import choose, launcher_for
from tests.decay import DECAY
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc, and POSIX permissions")
KEY = ["some", "kernel"]


def loaded_kernels():
    gc.collect()
    return {
        line.split()[5] for line in Path("/proc/self/maps").read_text().splitlines() if "kernel.so" in line
    }


def compiled(body, private_bytes=0):
    text = f'extern "C" __attribute__((visibility("default"))) void f(int item, int *out) {{ {body} }}'
    text = f'extern "C" int usleep(unsigned);\n{text}'
    launcher = launcher_for(choose("cpu", None, "float64")[0])
    lanes = launcher.lanes("float64", 1, 1)
    return launcher, launcher.compile(Source("f", text, ("out",), "float64", private_bytes, lanes))


def test_equal_models_share_one_library():
    first, *others = (copy.copy(DECAY) for _ in range(4))
    kg.solve(first, (0, 1), target="cpu")
    before = loaded_kernels()
    for model in others:
        assert kg.solve(model, (0, 1), target="cpu")["x"] == pytest.approx(2 / np.e, rel=1e-5)
    assert loaded_kernels() <= before


def test_a_library_goes_with_the_last_model_or_solver_and_comes_back_from_the_disk(monkeypatch):
    def new_model():
        return kg.Model({"x": "-x"}, initial={"x": 1}, name="short_lived")

    options, before = {"method": "rk4", "dt": 0.01, "target": "cpu"}, loaded_kernels()
    model = new_model()
    solution, solver = kg.solve(model, (0, 1), **options), kg.Solver(new_model(), **options)
    own, gone = loaded_kernels() - before, weakref.ref(model)
    del model
    assert len(own) == 1 and own <= loaded_kernels() and gone() is None
    assert solver.solve((0, 1))["x"] == solution["x"] == pytest.approx(1 / np.e)
    del solver
    assert loaded_kernels() <= before
    monkeypatch.setattr(compiler, "_compile", lambda *_: pytest.fail("It was compiled again."))
    assert kg.solve(new_model(), (0, 1), **options)["x"] == solution["x"]
    assert loaded_kernels() <= before


def test_a_library_goes_with_its_last_kernel():
    before, out = loaded_kernels(), np.zeros(1, np.int32)
    (launcher, first), (_, second) = compiled("*out = 7;"), compiled("*out = 7;")
    assert len(loaded_kernels() - before) == 1
    del first
    launcher.launch(second, 1, [out])
    assert out[0] == 7
    del second
    assert loaded_kernels() == before


@pytest.mark.parametrize("size", [2**18, 2**22, 2**25])
def test_threads_have_room_for_twice_the_estimate(size):
    body = f"volatile char a[{2 * size}]; for (int k = {2 * size}; k--;) a[k] = 1; out[item] = a[0];"
    (launcher, kernel), out = compiled(body, size), np.zeros(2, np.int32)
    launcher.launch(kernel, 2, [out])
    assert out.tolist() == [1, 1]


UNDER_A_CAP = """
import resource, threading, numpy as np, kerngen as kg
from tests.runtime.test_resources import compiled
# No item ends until all have begun.
wait = "__atomic_add_fetch(out, 1, __ATOMIC_SEQ_CST); while (__atomic_load_n(out, __ATOMIC_SEQ_CST) < 32) usleep(999);"
launcher, kernel = compiled(wait)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
launcher.launch(kernel, 32, [np.zeros(1, np.int32)])
print(threading.active_count())
"""


def test_32_threads_fit_in_the_room_of_one_large_stack():
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", UNDER_A_CAP]
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True, timeout=600) == "32\n"


def test_threads_that_cannot_start_are_named(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    launcher, kernel = compiled("")
    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr("kerngen.runtime.cpu._pool", lambda *_: ThreadPoolExecutor())
    with pytest.raises(kg.TargetError, match=r"Cannot start 5 threads .* fewer threads"):
        launcher.launch(kernel, 5, [np.zeros(1, np.int32)])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A cache with one entry."""
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path / "cache"))
    cache.write(KEY, b"theirs")
    assert cache.read(KEY) == b"theirs"
    return tmp_path / "cache"


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o770, 0o702])
def test_a_cache_that_others_can_write_to_is_neither_read_nor_written(folder, mode):
    folder.chmod(mode)
    with pytest.warns(kg.KerngenWarning, match="is not used, because other users can write") as caught:
        assert [cache.cached(key, lambda: b"mine") for key in (KEY, ["new"])] == [b"mine", b"mine"]
        assert compiled("*out = 8;")
    assert len(caught) == len(list(folder.iterdir())) == 1
    folder.chmod(0o755)
    assert cache.read(KEY) == b"theirs"


def test_another_users_cache_is_not_used(folder, monkeypatch):
    if os.geteuid() == 0:
        os.chown(folder, 4321, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(kg.KerngenWarning, match="belongs to another user"):
        assert cache.read(KEY) is None


def test_an_entry_that_others_can_write_to_is_built_again_whatever_the_umask(folder):
    next(folder.iterdir()).chmod(0o666)
    usual = os.umask(0)
    try:
        assert cache.cached(KEY, lambda: b"mine") == b"mine"
    finally:
        os.umask(usual)
    assert cache.read(KEY) == b"mine"


@pytest.mark.parametrize("name", ["file", "file/below", "n" * 300])
def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path, name, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path / name))
    assert cache.cached(KEY, lambda: b"mine") == b"mine"


def test_a_full_temporary_folder_is_not_blamed_on_the_compiler(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "mkdtemp", full)
    for action in (lambda: compiler.build_library("int f;", "generic"), lambda: loader.load_library(b"")):
        with pytest.raises(
            kg.TargetError, match=r"^The cpu target cannot write its temporary files: No space"
        ):
            action()


def test_tmpdir_is_blamed_only_if_it_forbids_programs(folder, monkeypatch):
    with pytest.raises(kg.TargetError, match="cannot be loaded") as caught:
        loader.load_library(b"for another processor")
    assert "TMPDIR" not in str(caught.value)
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_NOEXEC))
    with pytest.raises(kg.TargetError, match=r"does not allow programs\. Set TMPDIR"):
        loader.load_library(b"")
