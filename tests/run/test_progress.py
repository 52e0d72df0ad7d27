"""The progress bar shows itself only to a person, and only in a long run."""

import io
import subprocess
import sys
import types

import pytest
import tqdm.std

from kerngen.run.progress import ProgressBar
from tests.support import ROOT


@pytest.mark.parametrize(
    ("wanted", "place", "seconds", "shown"),
    [
        (None, "terminal", 1, False),
        (None, "terminal", 3, True),
        (None, "notebook", 3, True),
        (None, "pipe", 3, False),
        (None, "nowhere", 3, False),
        (False, "terminal", 3, False),
        (True, "pipe", 0, True),
    ],
)
def test_when_the_bar_appears(monkeypatch, wanted, place, seconds, shown):
    stream, clock = io.StringIO(), types.SimpleNamespace(now=0)
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", None if place == "nowhere" else stream)
    monkeypatch.setattr(tqdm.std, "time", lambda: clock.now)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    with ProgressBar(600, wanted) as bar:
        bar.update(0)
        show = bar.part()
        show(100)
        show(300)
        clock.now = seconds
        bar.update(0)
    assert ("trajectories/s" in stream.getvalue()) == shown
    if shown and seconds:
        # Work done before the bar appeared counts towards the rate and the time left.
        assert "300/600 [00:03<00:03" in stream.getvalue()


UNSEEN = """
import multiprocessing, sys, threading
import kerngen as kg
from kerngen.run.progress import ProgressBar

kg.solve(kg.load("examples/lorenz.py"), (0, 1), params={"rho": [1, 2, 3]}, target="cpu")
assert "tqdm" not in sys.modules

threads = threading.enumerate()
with ProgressBar(2, None) as bar:
    bar.update(1)
assert "tqdm" in sys.modules and threading.enumerate() == threads
multiprocessing.set_start_method("spawn")
"""


def test_a_small_solve_makes_no_bar_and_an_unseen_bar_leaves_no_trace():
    subprocess.run([sys.executable, "-c", UNSEEN], cwd=ROOT, check=True)
