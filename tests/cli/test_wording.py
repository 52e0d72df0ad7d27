"""The commands speak of flags, never of Python's options, and leave users' text alone."""

import ast
import importlib
import re
import shlex
import string
from pathlib import Path

import pytest

from kerngen.cli import main
from kerngen.cli.phrases import PHRASES
from kerngen.cli.wording import FLAGS, reword
from tests.cli.commands import GROWTH, kerngen
from tests.support import ROOT

PACKAGE = ROOT / "kerngen"
COMMAND_FLAGS = {
    name: {flag for option in command.params for flag in option.opts}
    for name, command in main.commands.items()
}
_OPTION = "|".join(name for name in FLAGS if name.isidentifier())
_NOT_ENGLISH = "params|saveat|dtype|dt|rtol|atol|t_end|" + "|".join(re.findall(r"\w+_\w+", _OPTION))
PYTHON = re.compile(
    rf"""(?<![\w'-])(?:
        (?:{_NOT_ENGLISH})\b
        | (?:{_OPTION})(?:=|\ (?:must|names)\b)
        | ^(?:{_OPTION})\ (?:needs|takes|cannot|has|is)\b
        | (?:[Pp]ass|[Ll]eave\ out|[Ll]eave|[Ss]et|[Uu]se|with|in|smaller|larger|fewer|another)
          \ (?:{_OPTION})(?:[.,;]|\ out\b|$)
        | (?:kg|sol|np|sympy|pandas|Model|Solver)\.[A-Za-z] | stats\[ | solve\( | Python\b(?!'s) | dict\b
    )| \.[a-z_]+\(""",
    re.VERBOSE,
)
# No command runs these, or only as a model file's own code.
OUT_OF_REACH = (
    *("jax.py", "torch.py", "run/differentiable.py", "run/backward.py", "run/solver.py", "fused/function.py"),
    *("results/solution.py", "results/gradients.py", "runtime/device_array.py", "runtime/forks.py"),
    *(f"fitting/{name}.py" for name in ("fit", "names", "result")),
    *(f"run/{name}.py" for name in ("simulation", "stepping", "editing", "kept", "restarts")),
    *(
        "inputs/seams.py",
        "inputs/labels.py",
        "inputs/resident.py",
        "model/",
        "cli/phrases.py",
        "cli/wording.py",
    ),
)
# They read the formulas of --summary too.
WITHIN_REACH = ("model/functions.py", "model/parse.py", "model/scope.py", "model/summary.py")
# Parts of texts that stay as they are.
KEPT = (
    # Comments in generated C.
    *("the settings' dt", "the factor on atol", "too long for dt"),
    # About the model's own code, a file's contents, or the installation.
    *("Write the jump as a kg.Event", "model = kg.Model(...)", "with a Table runs from Python"),
    *("an observable or t_end has it", "holds Python objects", ", Python 1"),
    # The commands never pass what provokes these.
    *(
        "must be a dict",
        "Expected a kg.Model",
        "a count of points as an int",
        "must be a pair",
        "a matrix's columns",
    ),
    *("holds a flat table", "sol.save writes others", "steers a run from Python"),
    "does not record which events are terminal",
    # Whole only when they are raised, as they are in test_commands_name_flags.
    *("1 is for models: an elementwise", "1 is for adaptive steps", " or max_dt"),
)


def texts(path):
    """Each sentence or part of one in a module, with a stand-in for what it fills in."""
    tree = ast.parse(path.read_text())
    inner = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if id(node) in inner:
            continue
        if isinstance(node, ast.JoinedStr):
            inner.update(map(id, node.values))
            yield "".join(
                part.value
                if isinstance(part, ast.Constant)
                else "'q'"
                if part.conversion == ord("r")
                else "1"
                for part in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@pytest.fixture(scope="module")
def messages():
    return [
        (path.relative_to(PACKAGE).as_posix(), text)
        for path in sorted(PACKAGE.rglob("*.py"))
        for text in texts(path)
        if " " in text
    ]


def test_no_message_in_the_package_speaks_python_to_a_command(messages):
    """If this fails, add a phrase to kerngen/cli/phrases.py; or to KEPT, if no command can show the text."""
    said = [
        (module, reword(text, COMMAND_FLAGS["run"]))
        for module, text in messages
        if (module in WITHIN_REACH or not module.startswith(OUT_OF_REACH))
        and not any(part in text for part in KEPT)
    ]
    assert [f"{module}: {text}" for module, text in said if PYTHON.search(text)] == []


def test_each_phrase_is_still_in_some_message(messages):
    everything = "\n".join(text for module, text in messages if module != "cli/phrases.py").lower()
    parts = {words for phrase in PHRASES for words, *_ in string.Formatter().parse(phrase.lower())}
    # This one is joined from two.
    assert [part for part in parts if part not in everything] == ["the tolerances or max_dt"]


def test_replacements_name_only_flags_that_exist():
    for choices in PHRASES.values():
        assert set(re.findall(r"--[\w-]+", str(choices))) <= COMMAND_FLAGS["run"]
    assert {flag.split()[0] for flag in FLAGS.values()} - COMMAND_FLAGS["run"] == {"--executor"}


@pytest.mark.parametrize(
    "offender",
    [
        "Raise max_steps.",
        "Try again with method='bdf' or chunk=100.",
        "Look at sol.events.",
        "Give a shorter dt.",
        "Too many: set threads.",
        "Call .to_numpy() first.",
    ],
)
def test_a_new_offender_would_be_caught(offender):
    assert PYTHON.search(reword(offender, COMMAND_FLAGS["run"]))


MORE_MODELS = """
import sympy as sp, kerngen as kg
x, dt, max_steps, a = sp.symbols("x dt max_steps a")
unset = kg.Model({x: -dt * max_steps * x}, params={dt: None, max_steps: 1})
formula = kg.elementwise([a], a**2)
"""
BUILD = "build models.py:growth --target cpu"
NOISY = "run models.py:noisy --t-span 0 1"
UNSET = "run more.py:unset --t-span 0 1"


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (UNSET, 2, "The state 'x' has no initial value: pass --initial x=VALUE."),
        (f"{UNSET} --initial x=1", 2, "The parameter 'dt' has no default: pass --param dt=VALUE."),
        (
            f"{UNSET} --initial dt=1",
            2,
            "--initial names 'dt', which is not a state. It is a parameter: pass it in --param.",
        ),
        (f"{GROWTH} --param x=1", 2, "pass it in --initial."),
        (f"{GROWTH} --save y", 2, "--save names 'y'"),
        (f"{GROWTH} --sensitivities y", 2, "--sensitivities names 'y'"),
        (f"{GROWTH} --atol y=1", 2, "--atol names 'y'"),
        (f"{GROWTH} --atol x=-1", 2, "--atol of 'x' must be"),
        (f"{GROWTH} --dtype half", 2, "--dtype must be"),
        (f"{GROWTH} --dt 1 --max-dt 0.5", 2, "--dt 1 fixes the steps, and contradicts --max-dt 0.5."),
        (f"{GROWTH} --saveat 1", 2, "--saveat needs"),
        (f"{GROWTH} --saveat 999999999999", 2, "Save fewer, or use --summary."),
        (f"{GROWTH} --samples 2", 2, "--samples counts"),
        (f"{GROWTH} --reduce moments", 2, "--reduce moments averages over noise paths: pass --samples, for"),
        (f"{GROWTH} --data d=1", 2, "--data gives d, but there is no loss to read that. Pass --loss."),
        (f"{GROWTH} --loss x --data x=1", 2, "--data names 'x', which is also a state"),
        (f"{GROWTH} --loss d --data d=1,2 --saveat 3", 2, "each time in --saveat. Write nan where"),
        (f"{GROWTH} --loss d --data d=1,2", 2, "--data needs values for 'd': one number without --saveat."),
        (f"{GROWTH} --loss d --data d --saveat 3", 2, "--data needs values for 'd': one list"),
        (f"{GROWTH} --loss d --data d=1 --data d=2", 2, "--data gives 'd' twice."),
        (f"{GROWTH} --loss x --plot x.png", 2, "--plot needs --saveat"),
        (f"{GROWTH} --differentiation back", 2, "--differentiation must be"),
        (f"{GROWTH} --sensitivities x --differentiation reverse", 2, "of a loss alone: pass --loss."),
        ("build models.py:growth --target ipu --loss x", 2, "leave out --loss."),
        (f"{GROWTH} --method rk4", 2, "pass --dt."),
        (f"{GROWTH} --method em", 2, "Use --method tsit5."),
        (f"{GROWTH} --target ipu", 2, "source: use `kerngen build`."),
        (f"{GROWTH} --target metal", 2, "Pass --dtype float32, or --target cpu."),
        (f"{GROWTH} --summary a=max(q)", 2, "Declare it in the model."),
        (f"{GROWTH} --summary a=max(Integral(x,t))", 2, "--summary 'NAME=integral(FORMULA)'"),
        (f"{GROWTH} --rtol 1e-20", 0, "--rtol 1e-20 is below"),
        (
            f"{GROWTH} --max-steps 1 --max-dt 0.1",
            1,
            "--max-steps; raise it, or loosen the tolerances or --max-dt",
        ),
        (f"{GROWTH} --max-steps 1 --on-failure raise", 1, "used up --max-steps"),
        (f"{GROWTH} --param rho=-2", 1, "at the time of failure"),
        ("run models.py:growth --t-span 0 1e300 --dtype float32", 2, "--t-span END has a value too large"),
        ("run models.py:rising --t-span 0 100 --param k=1", 0, "tighten --rtol and --atol"),
        (f"{NOISY} --dt 0.5 --seed -1", 2, "--seed must be"),
        (f"{NOISY} --dt 0.5 --samples 2 --reduce moments --sensitivities rho", 2, "average the derivatives"),
        (f"{BUILD} --dt 1 --first-dt 1", 2, "--first-dt is for adaptive steps, and --dt fixes them."),
        (f"{BUILD} --saveat 999999999999", 2, "times. Save fewer.\n"),
        (f"{BUILD} --seed 1", 2, "--seed chooses"),
        ("build models.py:growth --target ipu --saveat 3", 2, "leave out --saveat."),
        ("build models.py:dosed --target cpu --param td=3", 2, "write 3.0, with the comma."),
        (
            "build more.py:formula --target cpu --rtol 1",
            2,
            "--rtol is for models: an elementwise function takes only --dtype.",
        ),
        ("check --target ipu", 2, "source: use `kerngen build`."),
        *(
            (f"{GROWTH} --{flag} -1", 2, f"Error: --{flag} must be")
            for flag in (
                "dt",
                "rtol",
                "atol",
                "max-dt",
                "first-dt",
                "max-steps",
                "samples",
                "threads",
                "chunk",
            )
        ),
    ],
)
def test_commands_name_flags(arguments, status, expected):
    Path("more.py").write_text(MORE_MODELS)
    text = kerngen(arguments, status).stderr
    assert expected in text and not PYTHON.search(text.replace("dt=VALUE", ""))


def test_a_store_s_differences_are_flags():
    kerngen(f"{GROWTH} -o out.zarr")
    text = kerngen("run models.py:growth --t-span 0 2 --save x --saveat 3 -o out.zarr", 2).stderr
    assert "; --save; --t-span END; --saveat. " in text


def test_devices_and_check_name_flags(monkeypatch):
    reason = "Metal found no GPU. Pass target='cpu'."
    monkeypatch.setattr(importlib.import_module("kerngen.cli.devices"), "probe", lambda target: ((), reason))
    monkeypatch.setattr("kerngen.check.survey._check_target", lambda *arguments: reason)
    for text in (kerngen("devices").stdout, kerngen("check", 2).stdout):
        assert "Pass --target cpu." in text and "target=" not in text


@pytest.mark.parametrize(
    "text",
    [
        "dt",
        "out",
        "max_steps",
        "used up max_steps",
        "target='cpu'",
        "pass dt, then",
        "it's at t_end",
        "a; save",
    ],
)
def test_users_text_is_never_rewritten(text):
    typed = shlex.quote(text)
    assert f"There is no file {text}.\n" in kerngen(f"run {typed} --t-span 0 1", 2).stderr
    assert f"Error: {text} has no known format" in kerngen(f"{GROWTH} --out={typed}", 2).stderr
    assert f"--param names {text!r}, which" in kerngen(f"{GROWTH} --param {typed}=1", 2).stderr
    assert f"--summary {text}: expected" in kerngen(f"{GROWTH} --summary {typed}", 2).stderr
    Path("table.csv").write_text(f'"{text}",rho\na,1\n')
    assert f"carried to the output: {text!r}" in kerngen(f"{GROWTH} --params table.csv").stderr


def test_parameters_named_as_options_stay_so():
    Path("more.py").write_text(MORE_MODELS)
    assert "Choose from: dt, max_steps." in kerngen(f"{UNSET} --initial x=1 --param zzz=1", 2).stderr
    assert (
        "Error: dt becomes a default" in kerngen("build more.py:unset --target cpu --param dt=1,2", 2).stderr
    )


def test_a_model_file_s_own_code_is_answered_in_python():
    start = "import kerngen as kg, models\n"
    Path("bad.py").write_text(f"{start}kg.solve(models.growth, (0, 1), target='metal')\n")
    text = kerngen("run bad.py --t-span 0 1", 2).stderr
    assert "(0, 1), target='metal')" in text and "Pass dtype='float32', or target='cpu'." in text
    Path("warns.py").write_text(f"{start}model = models.growth\nkg.solve(model, (0, 1), rtol=1e-20)\n")
    text = kerngen("run warns.py --t-span 0 1 --rtol 1e-19").stderr
    assert "Warning: rtol=1e-20 is below" in text and "Warning: --rtol 1e-19 is below" in text
