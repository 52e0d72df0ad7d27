"""The files that `make test-long` runs, so that `make test` stays quick.

Nearly all the time goes to compilers. `make test` still checks every feature, and every pair of them, in tests/pairs.
"""

from fnmatch import fnmatch

_FILES = {
    "public suites": "readers/sbml_suite readers/sbml_reactions readers/published petab/suite",
    "other programs": """
        targets/toolchains run/frameworks* results/notebook runtime/cpu runtime/first_contact runtime/forks
        runtime/launchers vendoring/build vendoring/cmake vendoring/delays vendoring/equations vendoring/features
        vendoring/fortran vendoring/losses vendoring/options vendoring/prefixes vendoring/schedules
        vendoring/simd vendoring/vendoring
        """,
    "whole scripts": "examples install gpu_check check/check",
    "many files or launches": "results/ownership results/untrusted run/data_path run/scaling run/store_faults",
    "a kernel for each method or corner": """
        conformance/carrying_on conformance/delays conformance/functions conformance/hazards conformance/large
        conformance/loops conformance/queue dosing/models dosing/semantics graph/ladders graph/limits graph/ties
        kernel/bdf kernel/*combinations kernel/delays kernel/loops kernel/methods kernel/pulses kernel/queue
        kernel/reverse kernel/singularities kernel/switches kernel/traps results/arrays run/simulation run/windows
        steady/periodic steady/plain
        """,
}
_PATTERNS = " ".join(_FILES.values()).split()


def is_long(name):
    """For a file's name under tests/, such as "kernel/test_bdf.py"."""
    return any(fnmatch(name.removesuffix(".py").replace("test_", "", 1), pattern) for pattern in _PATTERNS)
