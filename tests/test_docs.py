"""The manual's code runs, and its links lead somewhere."""

import re

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_and_links_exist(page, tmp_path, monkeypatch):
    text, names = page.read_text(), {"__name__": "manual"}
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for link in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for block in re.finditer(r"(?<!<!-- not run -->\n)```python\n(.*?)```", text, re.DOTALL):
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), names)
