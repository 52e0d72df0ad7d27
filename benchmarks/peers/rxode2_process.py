"""rxode2, in an R process that times its own calls."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import trial
from benchmarks.results import Absent

COMMAND_VARIABLE = "KERNGEN_BENCH_RSCRIPT"
PIECE = 200  # Subjects in one call. With 10,000 each takes twice as long.


def entrant(subjects: int):
    """A context with a function like the group's own, which gives the seconds and the checked rows."""
    command = shlex.split(os.environ.get(COMMAND_VARIABLE, "Rscript"))
    if not shutil.which(command[0]):
        raise Absent(f"Rscript (on PATH, or the command in {COMMAND_VARIABLE})")
    if subprocess.run([*command, "-e", "library(rxode2)"], capture_output=True).returncode:
        raise Absent("R's package rxode2")
    return _running(command, subjects)


@contextlib.contextmanager
def _running(command: list[str], subjects: int):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        equations = [
            f"d/dt({state}) = {slope}" for state, slope in zip(trial.STATES, trial.SLOPES, strict=True)
        ]
        (folder / "model.txt").write_text("\n".join([*equations, "effect(0) = 1\n"]))
        trial.records(subjects).to_csv(folder / "records.csv", index=False)
        pd.DataFrame(trial.parameters(subjects)).to_csv(folder / "parameters.csv", index=False)
        arguments = [Path(__file__).with_name("rxode2.R"), name, str(trial.CHECKED * len(trial.TIMES))]
        with subprocess.Popen(
            [*command, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as r:

            def solve(method: str, tolerance: float, count: int, shared: bool) -> tuple[float, np.ndarray]:
                print(
                    method,
                    tolerance,
                    count,
                    count if shared else PIECE,
                    int(shared),
                    file=r.stdin,
                    flush=True,
                )
                answer = next(line for line in r.stdout if line.startswith("seconds"))
                return float(answer.split()[1]), np.fromfile(folder / "found.bin").reshape(
                    -1, len(trial.STATES)
                )

            yield solve
