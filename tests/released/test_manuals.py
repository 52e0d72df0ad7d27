"""The examples in the manual of each release still run. Never edit them: users' scripts look like these."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from kerngen.cli import main
from tests.support import ROOT

HERE = Path(__file__).parent
PAGES = sorted(HERE.glob("*/*.py"))
COMMANDS = [line for path in sorted(HERE.glob("*/commands.txt")) for line in path.read_text().splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_code_runs(page):
    exec(compile(page.read_text(), page, "exec"), {"__name__": "manual"})


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_run(command):
    Path("examples").mkdir()
    shutil.copy(ROOT / "examples" / "lorenz.py", "examples")
    result = CliRunner().invoke(main, command.removeprefix("kerngen "), catch_exceptions=False)
    assert result.exit_code == 0, result.output
