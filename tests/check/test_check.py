"""``kerngen check`` passes on sound devices, and reports every kind of fault."""

import atexit
import getpass
import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import kerngen as kg
from kerngen.check import isolation, survey, timing
from kerngen.check.answer import compare
from kerngen.check.cases import CASES
from kerngen.check.cases.explicit import explicit_fixed
from kerngen.check.cases.functions import elementwise
from kerngen.check.philox import philox
from kerngen.check.report import Report, anonymous
from kerngen.check.trial import Trial, run_case
from kerngen.cli import main
from kerngen.kernel.families.catalogue import method_named, method_names
from kerngen.runtime.compiler import find_compilers
from kerngen.runtime.launcher import Device
from kerngen.runtime.targets import probe
from tests import doubles, problems
from tests.support import ROOT, require

COMMAND = [sys.executable, "-m", "kerngen", "check"]
# A compiler that first replaces one piece of the kernel's text.
MISCOMPILER = """
import os, pathlib, sys
old, new, *command = sys.argv[1:]
for source in (pathlib.Path(word) for word in command if word.endswith(".cpp")):
    source.write_text(source.read_text().replace(old, new))
os.execv(command[0], command)
"""


@pytest.fixture
def check(monkeypatch):
    """Runs the command here, with only these cases. Its child processes import this file to find them."""

    def run(arguments, status, *cases):
        monkeypatch.setattr(survey, "CASES", cases)
        result = CliRunner().invoke(main, f"check {arguments}", catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    monkeypatch.setattr(timing, "time_lorenz", untimed)
    return run


def untimed(device):
    return timing.Timing(1, 1.0, [compare("state", 0, 0)])


def outcomes(report):
    return re.findall(r"^  (ok|FAULT) +([a-z ]+?)(?: +float32|$)", report, re.MULTILINE)


def cpu():
    return probe("cpu")[0][0]


def test_it_passes(target):
    device = probe(target)[0][-1]
    arguments = ["--target", target, "--device", str(device.index)]
    done = subprocess.run(
        [*COMMAND, *arguments], env=doubles.environment(), cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    count = len(CASES) * len(device.dtypes) + 1
    assert done.stdout.count("\n  ok ") == count
    assert f"PASSED: all {count} checks on {target} {device.index}," in done.stdout
    assert re.search(r"time +[\d,]+ Lorenz trajectories", done.stdout)
    assert f"kerngen {kg.__version__}" in done.stdout and f"numpy {np.__version__}" in done.stdout
    assert "unknown" not in done.stdout and done.stdout.isascii()


class Spoiled:
    """Stands for a result. `spoil` changes the finite entries of each array that is read from it."""

    def __init__(self, result, spoil):
        self._result, self._spoil = result, spoil

    def _wrap(self, value):
        if not isinstance(value, np.ndarray | np.generic):
            return Spoiled(value, self._spoil)
        value = value.astype(float)
        return np.where(np.isfinite(value), self._spoil(value), value)

    def __getattr__(self, name):
        return self._wrap(getattr(self._result, name))

    def __getitem__(self, key):
        return self._wrap(self._result[key])

    def __call__(self, *arguments):
        return self._wrap(self._result(*arguments))


def spoil_results(monkeypatch, spoil):
    for name in ("solve", "steady_state", "elementwise"):
        sound = getattr(kg, name)
        monkeypatch.setattr(kg, name, lambda *a, sound=sound, **k: Spoiled(sound(*a, **k), spoil))


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e-4), ("float64", 1e-8)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_each_known_answer_notices_a_small_error(case, dtype, size, monkeypatch):
    assert all(answer.ok for answer in run_case(case, cpu(), dtype))
    # No two reads are off by the same amount, or else equal bits would stay equal.
    sizes = itertools.count(size, size / 100)
    spoil_results(monkeypatch, lambda values: values + next(sizes) * np.maximum(1, abs(values)))
    answers = run_case(case, cpu(), dtype)
    assert answers and [answer.what for answer in answers if answer.ok] == []


@pytest.mark.parametrize("wrong", [-0.01, 0.01, np.nan])
def test_the_timing_checks_every_trajectory(wrong, monkeypatch):
    monkeypatch.setattr(timing, "_MOST_TRAJECTORIES", 2048)
    monkeypatch.setattr(timing, "_LONG_ENOUGH_SECONDS", np.inf)
    spoil_results(monkeypatch, lambda values: values + np.where(np.arange(values.size) == 1001, wrong, 0))
    timed = timing.time_lorenz(cpu())
    assert timed.trajectories == 2048 and timed.answers[0].ok and not timed.answers[-1].ok


def test_every_family_of_methods_has_a_case(monkeypatch):
    used, solve = set(), Trial.solve
    monkeypatch.setattr(Trial, "solve", lambda *a, **k: used.add(k.get("method", "tsit5")) or solve(*a, **k))
    for case in CASES:
        run_case(case, cpu(), "float32")
    assert {method_named(name).family for name in used} == {
        method_named(name).family for name in method_names()
    }


def test_the_hosts_references():
    # A known-answer vector of Random123.
    words = philox([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], 0x299F31D0A4093822)
    assert words.tolist() == [[0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]]
    expected = list(problems.problem("lorenz")["reference"].values())
    np.testing.assert_allclose(timing.lorenz_on_host(np.array([21.0]))[0], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("found", "expected", "ok"),
    [
        ([1, np.nan, np.inf], [1.05, np.nan, np.inf], True),
        ([1, 105], [1, 100], True),
        ([1, 2.5], [1, 2], False),
        ([1, np.nan], [1, 2], False),
        ([1, 2], [1, np.nan], False),
        ([1, 2], [1, np.inf], False),
        ([1, np.inf], [1, 2], False),
    ],
)
def test_comparisons(found, expected, ok):
    assert compare("x", found, expected, 0.1).ok == ok


@pytest.mark.parametrize(("new", "shown"), [("0.1667", r"-?\d"), ("(0.0/0.0)*0.1667", "NOT_FINITE")])
def test_a_miscompiled_kernel_is_a_fault(new, shown, check, tmp_path, monkeypatch):
    (tmp_path / "cxx.py").write_text(MISCOMPILER)
    compiler = [sys.executable, str(tmp_path / "cxx.py"), "0.1666", new, *find_compilers()[0]]
    monkeypatch.setenv("KERNGEN_CXX", shlex.join(compiler))
    monkeypatch.setenv("KERNGEN_CACHE_DIR", str(tmp_path))
    report = check("--target cpu", 1, explicit_fixed)
    assert re.search(rf"FAULT +explicit fixed +float32.*\n +\S+ .*{shown}", report)
    assert "FAILED: " in report and "on cpu 0" in report


def sound(on):
    yield compare("one", 1, 1)


def failing_launch(on):
    with doubles.Double("cuda").setting("fail cuLaunchKernel", 700):
        yield from elementwise(on)


def crash(on):
    if on.dtype == "float32":
        os.write(1, f"last words from {Path.home()}/driver.c\n".encode())
        os.abort()
    yield from sound(on)


def crash_at_exit(on):
    atexit.register(os._exit, 3)
    yield from sound(on)


def hang(on):
    time.sleep(600)
    yield from sound(on)


def test_a_failing_driver_call_is_a_fault_and_the_rest_go_on(check, monkeypatch):
    require(doubles.available(), "The doubles' compiler")
    for name, value in doubles.environment().items():
        monkeypatch.setenv(name, value)
    report = check("--target cuda --device 0", 1, failing_launch, sound)
    assert outcomes(report)[:2] == [("FAULT", "failing launch"), ("ok", "sound")]
    assert "cuLaunchKernel failed" in report and "FAILED: 2 of 5 checks (2 on cuda 0)" in report


def test_a_crash_is_a_fault_and_the_rest_go_on(check):
    report = check("--target cpu", 1, crash, crash_at_exit)
    assert outcomes(report)[:2] == [("FAULT", "crash"), ("ok", "crash at exit")]
    assert "The process died" in report and "last words from ~/driver.c" in report
    assert re.search(r"FAULT +exit of the process\n.*status 3", report)


def test_a_hang_is_a_fault(check, monkeypatch):
    call = isolation.Isolated.call

    def impatient(self, function, *arguments):
        monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 0.5 if hang in arguments else 180)
        return call(self, function, *arguments)

    monkeypatch.setattr(isolation.Isolated, "call", impatient)
    report = check("--target cpu", 1, hang, sound)
    assert outcomes(report) == [("FAULT", "hang")] and "no answer in 0.5 s" in report


def find_pretended(target, device):
    if target == "hip":
        os.abort()
    found = [Device("cpu", 0, "Caf\xe9\x1b", False, ("float32",), 2**30)] if target == "cpu" else []
    return found, "Nothing is installed."


def test_a_target_whose_driver_crashes_leaves_the_others(check, monkeypatch):
    monkeypatch.setattr(survey, "LAUNCHERS", ["cuda", "hip", "cpu"])
    monkeypatch.setattr(survey, "_find", find_pretended)
    report = check("", 1, sound)
    assert "cuda: unavailable\n  Nothing is installed." in report
    assert outcomes(report) == [("FAULT", "finding devices"), ("ok", "sound"), ("ok", "lorenz ensemble")]
    assert r"cpu 0: Caf\xe9\x1b (CPU" in report and "float64" not in report
    monkeypatch.setattr(survey, "LAUNCHERS", ["cuda"])
    assert "nothing was checked" in check("", 2)
    assert "Error: Nothing is installed." in check("--target cuda", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--target cdua", "Unknown target 'cdua'"),
        ("--target ipu", "only emits source"),
        ("--target cpu --device 3", "There is no cpu device 3"),
        ("--target cpu --device first", "--device takes an index"),
        ("--device 0", "--device needs --target"),
    ],
)
def test_bad_flags(arguments, words, check):
    assert words in check(arguments, 2)


def test_the_report_names_no_user(monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: Path("/home/ada"))
    monkeypatch.setattr(getpass, "getuser", lambda: "al")
    assert anonymous("/home/ada/x /scratch/AL/y C:\\Users\\ada al_tmp") == (
        "~/x /scratch/<user>/y C:\\Users\\<user> <user>_tmp"
    )
    assert anonymous("all of metal in /home/adam") == "all of metal in /home/adam"
    lines = []
    Report(lines.append).fault("case", "float32", "cannot open /home/ada/lib.so")
    assert lines[-1].strip() == "cannot open ~/lib.so"


@pytest.mark.skipif(sys.platform == "win32", reason="It sends a POSIX signal")
def test_ctrl_c_ends_it_and_its_child():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, "--target", "cpu"],
        cwd=ROOT,
        start_new_session=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        next(line for line in process.stdout if line.startswith("  ok"))
        os.killpg(process.pid, signal.SIGINT)
        rest, errors = process.communicate()
    assert (process.returncode, errors) == (130, "Interrupted.\n") and "FAULT" not in rest
    with pytest.raises(ProcessLookupError):
        os.kill(-process.pid, 0)
