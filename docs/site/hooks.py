"""What the built manual needs beyond its Markdown, which is written for a code host."""

import logging
import re
from pathlib import Path

import click
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from kerngen.cli import main

ROOT = Path(__file__).resolve().parents[2]
LINK_OUT = re.compile(r"\]\(\.\./([^)#]+)")
log = logging.getLogger("mkdocs.hooks")


def _uri(path: Path) -> str:
    """Where the site keeps a file or folder of the repository. A notebook is offered for download."""
    name = "-".join(path.relative_to(ROOT).parts)
    return f"repository/{name}" if path.suffix == ".ipynb" else f"repository/{name}.md"


def _add(path: Path, files: Files, config: MkDocsConfig) -> None:
    if files.get_file_from_path(_uri(path)):
        return
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        entries = [entry for entry in sorted(path.iterdir()) if entry.name[0] not in "._"]
        for entry in entries:
            _add(entry, files, config)
        content = title + "".join(f"- [{entry.name}]({Path(_uri(entry)).name})\n" for entry in entries)
    else:
        content = path.read_text(encoding="utf-8", errors="replace")
        if path.suffix != ".ipynb":
            content = f"---\nsearch: {{exclude: true}}\n---\n{title}````{path.suffix[1:]}\n{content}\n````\n"
    files.append(File.generated(config, _uri(path), content=content))


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Bring in what the pages link to outside docs/, such as the examples."""
    for page in files.documentation_pages():
        for link in LINK_OUT.findall(page.content_string):
            _add(ROOT / link, files, config)


def _commands() -> str:
    program = click.Context(main, info_name="kerngen", terminal_width=100)
    contexts = [click.Context(command, program, name) for name, command in main.commands.items()]
    return "\n".join(f"### {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in [program, *contexts])


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri.startswith("repository/"):
        return markdown
    markdown = LINK_OUT.sub(lambda link: f"]({_uri(ROOT / link[1])}", markdown)
    return markdown.replace("<!-- commands -->", _commands()).replace("<details>", "<details markdown>")


def on_post_page(html: str, page: Page, **_: object) -> None:
    """Fail the build if the reference lacks a public name."""
    if page.file.src_uri == "reference.md":
        surface = (ROOT / "tests" / "surface.txt").read_text()
        for name in re.findall(r"^kerngen[\w.]+", surface, re.MULTILINE):
            owner, member = name.rsplit(".", 1)
            # A field may be described by its class, as an argument or an attribute.
            section = html.partition(f'id="{owner}"')[2].partition("<h3")[0]
            if f'id="{name}"' not in html and not re.search(rf"<b><code>(<[^>]*>)?{member}<", section):
                log.warning(f"reference.md lacks {name}: list it there, and give it a docstring.")
