"""out=: rival runs, and stores that are damaged or taken away."""

import errno
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import kerngen as kg
from kerngen.run.store import Store
from tests.run.test_store import Interrupted, files_of, out, solved  # noqa: F401
from tests.scaling import assert_same_bits, solve, start_python
from tests.support import ROOT

# ruff: noqa: F811
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It forks, and sends POSIX signals")
MOMENTS = {"params": {"a": [1, 2]}, "samples": 9000, "dt": 1 / 4, "reduce": "moments", "chunk": 4096}


def before_first(monkeypatch, method, action):
    def first(*arguments):
        monkeypatch.undo()
        action()
        return getattr(Store, method)(*arguments)

    monkeypatch.setattr(Store, method, first)


def begin(out, after=5, **options):
    with pytest.raises(KeyboardInterrupt):
        solve(out=out, executor=Interrupted(after), **{"chunk": 80} | options)


@pytest.mark.parametrize("moment", ["open", "write", "finish"])
def test_a_store_that_one_run_holds_is_refused_to_all_others(out, moment, monkeypatch):
    link, neighbour = out.with_name("link.zarr"), out.with_name("run2.zarr")
    link.symlink_to(out)
    other, tried = solve(seed=8), []

    def rivals():
        with ThreadPoolExecutor(1) as pool:
            for rival in (lambda: solve(out=out), lambda: solve(out=link, seed=8), lambda: other.save(out)):
                with pytest.raises(kg.InputError, match="another run is writing"):
                    pool.submit(rival).result()
        tried.append(solve(out=neighbour))

    before_first(monkeypatch, moment, rivals)
    assert_same_bits(solve(out=out), solve())
    assert tried and set(out.parent.iterdir()) == {out, link, neighbour}


HOLDS_AND_FORKS = """
import os
from kerngen.run.store import Store

def hold(*_):
    # The child speaks, since it shares the lock until it has begun to run.
    if not os.fork():
        print("holding", flush=True)
    sys.stdin.read()
    os._exit(0)

Store.write = hold
solve(out=sys.argv[1])
"""


def test_the_lock_ends_with_a_killed_run_although_its_workers_live_on(out):
    with start_python(HOLDS_AND_FORKS, out, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "holding\n"
        with pytest.raises(kg.InputError, match="another run is writing"):
            solve(out=out)
        process.kill()
        process.wait()
        assert_same_bits(solve(out=out), solve())
    assert list(out.parent.iterdir()) == [out]


def test_many_may_return_a_finished_run_at_once(out, monkeypatch):
    solve(out=out)
    before_first(monkeypatch, "read", lambda: assert_same_bits(solve(out=out), solve()))
    assert_same_bits(solve(out=out), solve())


def test_a_file_system_without_locks_costs_a_warning(out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.warns(kg.KerngenWarning, match="cannot be locked .*No locks available"):
        assert_same_bits(solve(out=out), solve())


@pytest.mark.parametrize("replaced", [False, True])
def test_a_store_that_is_taken_away_ends_the_run_and_its_successor_is_untouched(out, replaced, monkeypatch):
    solve(out=(other := out.with_name("other.zarr")), seed=8)

    def take_away():
        shutil.rmtree(out)
        if replaced:
            other.rename(out)

    before_first(monkeypatch, "write", take_away)
    with pytest.raises(kg.SolveError, match="moved, deleted or replaced"):
        solve(out=out)
    assert out.exists() == replaced
    assert_same_bits(kg.open(out if replaced else other), solve(seed=8))


@pytest.mark.parametrize(("one", "other"), [([1, 2], [77, 78]), ([1, 2], ["1", "2"]), ([0, 1], [1, 0])])
def test_a_finished_run_under_other_labels_is_refused(out, one, other):
    def labelled(labels):
        return solve(out=out, params={"a": pd.Series([0.5, 1], pd.Index(labels, name="id"))})

    labelled(one)
    with pytest.raises(kg.InputError, match="differs in the label 'id'"):
        labelled(other)
    assert labelled(one).to_xarray()["id"].values.tolist() == one


DAMAGES = {
    "cut": lambda data: data[: len(data) // 2],
    "short of a byte": lambda data: data[:-1],
    "zeroed": lambda data: bytes(len(data)),
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 4]) + data[-8:],
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_only_the_damaged_pieces_of_an_unfinished_store_are_solved_again(out, solved, damage):
    begin(out)
    # The second is at the edge of the batch, and the others are an input and metadata.
    for name in ("x/c/0/0/0/0", "halve_t/c/0/2/0/0", "a/c/0/0", "top/zarr.json"):
        (out / name).write_bytes(damage((out / name).read_bytes()))
    solved.clear()
    resumed = solve(out=out)
    assert sorted(start // 37 for start in solved) == [0, 4, 9, 10, 12, 14]
    assert_same_bits(resumed, solve())


def test_an_array_that_is_lost_is_solved_again(out):
    begin(out)
    shutil.rmtree(out / "x")
    assert_same_bits(solve(out=out), solve())


@pytest.mark.parametrize("damage", [*DAMAGES.values(), lambda data: data[:130] + b"wrong" + data[135:]])
def test_moments_start_again_from_a_damaged_checkpoint(out, damage):
    begin(out, after=4, **MOMENTS)
    checkpoint = out / "kerngen_moments.npz"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert_same_bits(solve(out=out, **MOMENTS), solve(**MOMENTS))
    assert not checkpoint.exists()


def test_inputs_whose_names_clash_keep_their_places_when_given_in_another_order(out):
    model = kg.Model({"x": "1", "X": "2"}, initial={"x": 0, "X": 0})
    starts = {"x": [1.0, 2.0], "X": [3.0, 4.0]}
    with pytest.raises(KeyboardInterrupt):
        kg.solve(model, (0, 1), initial=starts, out=out, chunk=1, executor=Interrupted(1))
    table = kg.solve(model, (0, 1), initial=dict(reversed(starts.items())), out=out).to_dataframe()
    np.testing.assert_allclose(table[["initial_x", "x", "initial_X", "X"]], [[1, 2, 3, 5], [2, 3, 4, 6]])


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: text.replace(r"\"piece\": [1, 2", r"\"piece\": [1, 3"),
        lambda text: json.dumps({"attributes": json.loads(text)["attributes"] | {"kerngen_run": 7}}),
    ],
)
def test_a_damaged_record_is_named_and_left_alone(out, damage):
    begin(out)
    (out / "zarr.json").write_text(damage((out / "zarr.json").read_text()))
    before = files_of(out.parent)
    with pytest.raises(kg.InputError, match=r"Will not overwrite .* damaged"):
        solve(out=out)
    assert files_of(out.parent) == before


SIGNALLED_WHILE_WRITING = """
import os, sys, zarr
from kerngen.cli import main
from kerngen.results.formats import table

def signalling(write):
    def signal_then_write(*arguments):
        os.kill(os.getpid(), int(sys.argv[1]))
        return write(*arguments)
    return signal_then_write

table.stream_csv, zarr.Array.__setitem__ = map(signalling, (table.stream_csv, zarr.Array.__setitem__))
main(["run", sys.argv[2], "--t-span", "0", "1", "--param", "rho=0:21:100", "-o", sys.argv[3]])
"""


@pytest.mark.parametrize(
    ("ending", "name"), [("SIGTERM", "big.csv"), ("SIGHUP", "big.csv"), ("SIGTERM", "big.zarr")]
)
def test_a_command_that_is_told_to_end_leaves_nothing_hidden(tmp_path, ending, name):
    number, path = getattr(signal, ending), tmp_path / name
    if name == "big.csv":
        path.write_text("old")
    before = list(tmp_path.iterdir()), files_of(tmp_path)
    script = f"import signal; signal.signal({number}, signal.SIG_DFL){SIGNALLED_WHILE_WRITING}"
    with start_python(script, int(number), ROOT / "examples" / "lorenz.py", path) as process:
        assert process.wait() == -number
    assert (list(tmp_path.iterdir()), files_of(tmp_path)) == before
