"""Measurements that need a process of their own: a cold start, another compiler, peak memory."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.settings import ROOT


def in_new_process(function: Callable, *arguments, seconds: float | None = None, **environment: str):
    """`function(*arguments)` in a new interpreter, within `seconds`, with these environment variables added."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "call.pickle")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-m", __name__, str(exchange)]
        subprocess.run(command, check=True, cwd=ROOT, env=os.environ | environment, timeout=seconds)
        return pickle.loads(exchange.read_bytes())


def peak_megabytes() -> float:
    """This process's peak resident memory. `ru_maxrss` would include the parent's from before exec."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def _answer(exchange: Path) -> None:
    function, arguments = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))


def with_empty_cache(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        return in_new_process(function, *arguments, KERNGEN_CACHE_DIR=cache)
