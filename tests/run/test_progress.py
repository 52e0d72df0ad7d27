"""The progress bar shows itself only to a person, and only in a long run."""

import io
import sys
import types

import pytest

from kerngen.run import progress


@pytest.mark.parametrize(
    ("wanted", "place", "seconds", "shown"),
    [
        (None, "terminal", 1, False),
        (None, "terminal", 3, True),
        (None, "notebook", 3, True),
        (None, "pipe", 3, False),
        (False, "terminal", 3, False),
        (True, "pipe", 0, True),
    ],
)
def test_when_the_bar_appears(monkeypatch, wanted, place, seconds, shown):
    stream, clock = io.StringIO(), types.SimpleNamespace(monotonic=lambda: 0)
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "time", clock)
    if place == "notebook":
        shell = types.SimpleNamespace(kernel=object())
        monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
        monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with progress.progress_bar(600, wanted) as bar:
        bar.update(300)
        clock.monotonic = lambda: seconds
        bar.update(0)
    assert ("trajectories/s" in stream.getvalue()) == shown
    if shown and seconds:
        # Work done before the bar appeared counts towards the rate and the time left.
        assert "300/600 [00:03<" in stream.getvalue()
