"""out=: streaming to Zarr, and resuming."""

import contextlib
import errno
import os
import shutil
import signal
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest

import kerngen as kg
from kerngen.run.store import Store
from kerngen.run.task import Task
from tests.scaling import NOISY, OPTIONS, SPAN, a, assert_same_bits, solve, start_python, x
from tests.support import ROOT

zarr = pytest.importorskip("zarr")
PIECES = 9  # With chunk=80, each row of five members falls into pieces of 2, 2 and 1.


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.zarr"


@pytest.fixture
def solved(monkeypatch):
    """The first trajectory of each chunk that is solved."""
    starts, piece = [], Task.piece

    def counted(task, chunk, *rest):
        starts.append(chunk.start)
        return piece(task, chunk, *rest)

    monkeypatch.setattr(Task, "piece", counted)
    return starts


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Interrupted(Executor):
    """Solves chunks on the spot, and is hit by Ctrl-C after some."""

    _max_workers = 1

    def __init__(self, after):
        self.left = after

    def submit(self, function, *arguments):
        if not self.left:
            raise KeyboardInterrupt
        self.left -= 1
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunk": 30},
        {"samples": None, "params": {}},
        {"params": {"a": []}},
        {"seed": np.arange(5), "saveat": np.linspace([0, 0.5], [0.5, 1], 5), "chunk": 200},
        {"reduce": "moments"},
        {"reduce": "moments", "params": {}},
    ],
)
def test_a_store_holds_the_bits_of_a_plain_solve(out, options):
    plain = solve(**options)
    assert_same_bits(solve(out=out, **options), plain)
    assert_same_bits(kg.open(out), plain)


def test_xarray_opens_a_store_as_it_is(out):
    xarray = pytest.importorskip("xarray")
    with ThreadPoolExecutor(2) as executor:
        solve(out=out, executor=executor, chunk=80)
    stored = xarray.open_zarr(out)
    xarray.testing.assert_equal(stored.load(), solve().to_xarray())
    assert stored.attrs["kerngen_format_version"] == 1


def test_ctrl_c_loses_no_finished_chunk_and_the_seed_is_kept(out, solved):
    with pytest.raises(KeyboardInterrupt):
        solve(out=out, seed=None, chunk=80, executor=Interrupted(after=5))
    with pytest.raises(kg.InputError, match="unfinished"):
        kg.open(out)
    resumed = solve(out=out, seed=None, chunk=33)
    assert len(solved) == len(set(solved)) == PIECES
    assert_same_bits(resumed, solve(seed=resumed.seed))


def test_moments_resume_within_a_member(out, solved):
    options = {
        "params": {"a": [1, np.nan]},
        "samples": 14_000,
        "dt": 1 / 4,
        "reduce": "moments",
        "chunk": 4096,
    }
    with pytest.raises(KeyboardInterrupt):
        solve(out=out, executor=Interrupted(after=2), **options)
    with pytest.raises(KeyboardInterrupt):
        solve(out=out, executor=Interrupted(after=4), **options)
    with pytest.warns(kg.KerngenWarning, match="14,000 of 28,000"):
        resumed = solve(out=out, **options)
    assert len(solved) == len(set(solved)) == 8
    assert_same_bits(resumed, solve(on_failure="ignore", **options))


KILLED_MID_WRITE = """
import os, signal, zarr
write, left = zarr.Array.__setitem__, 40

def write_or_die(*arguments):
    global left
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    write(*arguments)

zarr.Array.__setitem__ = write_or_die
solve(out=sys.argv[1], seed=None, chunk=80)
"""


def test_a_run_that_was_killed_mid_write_resumes(out, solved):
    with start_python(KILLED_MID_WRITE, out) as process:
        assert process.wait(300) == -signal.SIGKILL
    # As a power cut would leave them.
    (out / "x" / "c" / "0" / "0" / "0" / "0").write_bytes(b"")
    (out / "status" / "c" / "0" / "1" / "0").write_bytes(b"\x28\xb5")
    resumed = solve(out=out, seed=None)
    assert {0, 74} < set(solved) and len(solved) == PIECES - 1
    assert_same_bits(resumed, solve(seed=resumed.seed))


def test_a_run_resumes_after_the_disk_was_full(out, solved, monkeypatch):
    options = {"params": {"a": np.where(np.eye(3, 5), np.nan, 1)}, "chunk": 80}
    put = zarr.storage.LocalStore.set

    async def put_until_full(store, key, value):
        if key.startswith("top/c/1/1"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        await put(store, key, value)

    with monkeypatch.context() as patch, pytest.raises(kg.SolveError, match=r"No space left.*resume"):
        patch.setattr(zarr.storage.LocalStore, "set", put_until_full)
        solve(out=out, **options)
    # The failures of both attempts count.
    with pytest.warns(kg.KerngenWarning, match="111 of 555"):
        resumed = solve(out=out, **options)
    assert solved.count(0) == 1
    assert_same_bits(resumed, solve(on_failure="ignore", **options))


def test_a_finished_run_is_not_repeated(out, solved):
    options = {"params": {"a": [1, np.nan]}, "seed": None, "out": out}
    first = solve(on_failure="ignore", **options)
    before, _ = files_of(out), solved.clear()
    assert_same_bits(solve(on_failure="ignore", **options), first)
    with pytest.raises(kg.SolveError, match="37 of 74"):
        solve(on_failure="raise", **options)
    assert (solved, files_of(out)) == ([], before)


@pytest.mark.parametrize("finished", [False, True])
def test_other_inputs_never_overwrite_a_store(out, finished, monkeypatch):
    with monkeypatch.context() as patch:
        if not finished:
            patch.setattr(Store, "finish", lambda *_: 1 / 0)
        with contextlib.suppress(ZeroDivisionError):
            solve(out=out)
    before = files_of(out)
    changes = {
        "'a'": {"params": {"a": np.nextafter(OPTIONS["params"]["a"], 9)}},
        "'x'": {"initial": {"x": 2}},
        "seed": {"seed": 8},
        "samples": {"samples": 38},
        "steps": {"dt": 1 / 32},
        "saveat": {"saveat": 5},
        "reduce": {"reduce": "moments"},
        "dtype": {"dtype": "float32"},
    }
    for cause, change in changes.items():
        with pytest.raises(kg.InputError, match=f"Will not overwrite .* differs in .*{cause}"):
            solve(out=out, **change)
    with pytest.raises(kg.InputError, match=r"t_span\[1\]"):
        kg.solve(NOISY, (0, 2), out=out, **OPTIONS)
    other = kg.Model({x: a * x}, initial={x: 1}, params={a: 0.5}, noise={x: 0.31 * x}, events=NOISY.events)
    with pytest.raises(kg.InputError, match="differs in the model"):
        kg.solve(other, SPAN, out=out, **OPTIONS)
    assert files_of(out) == before


@pytest.mark.parametrize("finished", [False, True])
def test_a_store_of_the_first_release_is_never_overwritten(out, finished):
    """Both hold the very run that is asked for here, and call themselves 0.1.0."""
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"{'' if finished else 'un'}finished_run.zarr.zip", out)
    before, model = files_of(out), kg.Model({x: a * x}, initial={x: 1}, params={a: 1})
    remedy = r"kg\.open reads it\." if finished else r"kg\.open reads it once that release has finished"
    with pytest.raises(kg.InputError, match=f"another release of kerngen .*an earlier one.*{remedy}"):
        kg.solve(model, (0, 1), params={a: [1, 2]}, out=out)
    assert files_of(out) == before
    if finished:
        np.testing.assert_allclose(kg.open(out)["x"], np.exp([1, 2]), rtol=1e-5)


def test_a_run_that_an_earlier_release_recorded_resumes(out, solved):
    """Five of its pieces were solved by 0.1.0."""
    shutil.unpack_archive(ROOT / "tests" / "stored" / "interrupted_run.zarr.zip", out)
    resumed = solve(out=out)
    assert len(solved) == PIECES - 5
    plain = solve()
    np.testing.assert_allclose(resumed["x"], plain["x"], rtol=1e-12)
    np.testing.assert_array_equal(resumed.events["halve"].count, plain.events["halve"].count)


def test_a_store_of_another_release_is_never_overwritten(out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kerngen.run.store.__version__", "9.9")
        stored = solve(out=out)
    before = files_of(out)
    with pytest.raises(kg.InputError, match=r"another release of kerngen \(9\.9; .*kg\.open reads it"):
        solve(out=out)
    assert files_of(out) == before
    assert_same_bits(kg.open(out), stored)


def test_other_things_at_the_path_are_left_alone(tmp_path):
    solve().save(tmp_path / "saved.zarr")
    (tmp_path / "folder.zarr").mkdir()
    (tmp_path / "folder.zarr" / "notes.txt").write_text("mine")
    (tmp_path / "file.zarr").write_text("mine")
    before = files_of(tmp_path)
    causes = {
        "saved.zarr": "another solution",
        "folder.zarr": "not a solution",
        "file.zarr": "it is a file",
        "run.csv": "ends in .zarr",
        "absent/run.zarr": "no folder",
    }
    for name, cause in causes.items():
        with pytest.raises(kg.InputError, match=cause):
            solve(out=tmp_path / name)
    assert files_of(tmp_path) == before


def test_a_piece_that_is_written_again_after_ctrl_c_keeps_its_failed_states(out, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    model = kg.Model({"x": "k * x**2"}, initial={"x": 1}, params={"k": 1})
    options = {"params": {"k": np.tile([0.5, 2], 4)}, "on_failure": "ignore", "chunk": 4, "out": out}
    monkeypatch.setattr(Store, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kg.solve(model, (0, 1), **options)
    sol = kg.solve(model, (0, 1), **options)
    assert np.isnan(sol["x"][1::2]).all() and (sol.final["x"][1::2] > 1e6).all()
