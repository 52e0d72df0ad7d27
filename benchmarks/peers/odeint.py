"""Boost.Odeint, in a C++ loop over the ensemble."""

import shutil
import subprocess

from benchmarks import formulas
from benchmarks.ensembles import Ensemble
from benchmarks.peers import native
from benchmarks.results import Absent
from benchmarks.timing import Entrant


def entrant(ensemble: Ensemble, method: str = "dopri5") -> Entrant:
    probe = b"#if !__has_include(<boost/numeric/odeint.hpp>)\n#error\n#endif\n"
    command = ["g++", "-E", "-x", "c++", "-"]
    if not shutil.which("g++") or subprocess.run(command, input=probe, capture_output=True).returncode:
        raise Absent("Boost.Odeint (needs g++ and the Boost headers)")
    flags = [f"-DSTEPPER=runge_kutta_{method}"]
    compiled = native.library("odeint.cpp", "g++", formulas.c_header(ensemble), flags)
    return native.entrant(f"Boost.Odeint {method}", ensemble, compiled)
