"""SUNDIALS CVODE from conda-forge, whose build is faster than Debian's, in a C loop over the ensemble."""

import shutil
import subprocess
from pathlib import Path

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.peers import native
from benchmarks.results import Absent
from benchmarks.settings import BUILD
from benchmarks.timing import Entrant

PREFIX = BUILD / "sundials"


def installed() -> Path:
    header = PREFIX / "include" / "cvode" / "cvode.h"
    if not header.exists():
        installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if installer:
            options = [
                "--yes",
                "--quiet",
                "--prefix",
                PREFIX,
                "--override-channels",
                "--channel",
                "conda-forge",
            ]
            subprocess.run([installer, "create", *options, "sundials>=7"], stdout=subprocess.DEVNULL)
    if not header.exists():
        raise Absent("CVODE (needs micromamba and conda-forge's sundials)")
    return PREFIX


def entrant(ensemble: Ensemble, calls: int = 1, carried_share: float = 0) -> Entrant:
    """Each of the `calls` but the first starts with that share of the last step, or with 0 chooses its own."""
    prefix = installed()
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    flags += ["-lsundials_cvode", "-lsundials_core"]
    flags += [f"-DCALLS={calls}", *[f"-DCARRIED_SHARE={carried_share}"] * bool(carried_share)]
    compiled = native.library("cvode.c", "cc", formulas.c_header(ensemble, jacobian=True), flags)
    return native.entrant("CVODE, carried step" if carried_share else "CVODE", ensemble, compiled)
