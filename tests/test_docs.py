"""The manual's code runs and prints what the pages show, and its links lead somewhere.

- A page's `python` blocks run in order, in an empty folder that has the Lorenz example. A `text` block directly
  after one is its output. One that begins with a comment such as ``# model.py`` is also saved as that file.
- In a `console` block, each line that begins with ``$`` runs, and the lines below it are its output.
- A block after ``<!-- not run -->`` is skipped.

``python -m tests.test_docs docs/tutorial.md`` writes a page's outputs anew, and the figures that its code saves.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from kerngen.cli import main
from tests.support import ROOT, require

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)```(python|console)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL
)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


def _run_command(line):
    program, *arguments = shlex.split(line)
    if program == "kerngen":
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output
    if program == "make":
        require("cc")
    # A make that runs the tests would have this one announce its folders.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    program = program if "/" in program else require(program)
    return subprocess.check_output([program, *arguments], text=True, env=environment)


def outputs(page):
    """Run a page in the current folder. Yields the span of each output that it shows, and what was printed."""
    text, names = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    Path("examples").mkdir()
    shutil.copy(ROOT / "examples" / "lorenz.py", "examples")
    for block in BLOCK.finditer(text):
        if block[1] == "console":
            for command in COMMAND.finditer(text, *block.span(2)):
                yield command.span(2), _run_command(command[1])
            continue
        if named := re.match(r"# (\w+\.py)\n", block[2]):
            Path(named[1]).write_text(block[2], encoding="utf-8")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec"), names)
        if block[3] is not None:
            yield block.span(3), printed.getvalue()


def agree(shown, printed):
    """The same text, where decimals may differ by about the solver's tolerance, as they do between targets."""
    ours, theirs = (DECIMAL.split(re.sub(r" +$", "", text, flags=re.MULTILINE)) for text in (shown, printed))
    numbers = [[float(number) for number in parts[1::2]] for parts in (ours, theirs)]
    return ours[::2] == theirs[::2] and numbers[0] == pytest.approx(numbers[1], rel=1e-5, abs=1e-8)


def figures(page):
    """The names of those that the page's own code must save."""
    return re.findall(rf"\]\(figures/{page.stem}/(.+?)\)", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert [
        link for link in re.findall(r"\]\((?!http)([^)#]+)", prose) if not (page.parent / link).exists()
    ] == []


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_prints_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text = page.read_text(encoding="utf-8")
    for (start, end), printed in outputs(page):
        assert agree(text[start:end], printed), (
            f"The page shows\n{text[start:end]}but the code prints\n{printed}"
        )
    assert [name for name in figures(page) if not Path(name).exists()] == []


@pytest.mark.parametrize("printed", ["x  0.2501\n", "y  0.25\n", "x  0.25 0.25\n", "x  nan\n", ""])
def test_another_output_is_noticed(printed):
    assert agree("x  0.25\n", "x  0.2500001 \n") and not agree("x  0.25\n", printed)


def rewrite(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for (start, end), printed in reversed(list(outputs(page))):
            text = text[:start] + re.sub(r" +$", "", printed, flags=re.MULTILINE) + text[end:]
        for name in figures(page):
            shutil.copy(name, page.parent / "figures" / page.stem)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    os.environ |= {"MPLBACKEND": "agg", "KERNGEN_TARGET": "cpu"}
    for path in sys.argv[1:]:
        rewrite(Path(path).resolve())
