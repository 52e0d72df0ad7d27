"""Lays out emitted C: it adds and indents lines, and changes none."""

import re

from kerngen.emit.dialect import Dialect

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_BANNER_WIDTH = 80


def banner(title: str) -> str:
    return f"/* {f'---- {title} '.ljust(_BANNER_WIDTH, '-')} */"


def tidy(text: str, dialect: Dialect) -> str:
    lines = [line.strip() for line in text.strip().splitlines()]
    return "\n".join(_indent(_mark_unused(lines, dialect))) + "\n"


def _mark_unused(lines: list[str], dialect: Dialect) -> list[str]:
    """Functions keep their parameters whichever features use them, and compilers are told so."""
    function = re.compile(rf"(?:{re.escape(dialect.inline)}|{re.escape(dialect.outline)}) [\w ]+\((.*)\) \{{")
    marked = []
    for number, line in enumerate(lines):
        marked.append(line)
        if signature := function.fullmatch(line):
            depth, words = 1, set[str]()
            for inner in lines[number + 1 :]:
                depth += inner.count("{") - inner.count("}")
                if depth == 0:
                    break
                words.update(re.findall(r"(?<![\w.>])\w+", COMMENT.sub("", inner)))
            unused = [name for name in re.findall(r"[ *&](\w+)(?:,|$)", signature[1]) if name not in words]
            marked += [" ".join(f"(void){name};" for name in unused)] if unused else []
    return marked


def _indent(lines: list[str]) -> list[str]:
    indented: list[str] = []
    depth, open_call = 0, False
    for line in lines:
        if not line and (not indented or not indented[-1] or (indented[-1].endswith("{") and depth)):
            continue
        flat = line.startswith(("#", "namespace ", "} /* namespace"))
        continues = (
            bool(indented)
            and indented[-1].count("(") > indented[-1].count(")")
            and line.endswith((",", "{", ";"))
        )
        open_call = continues or (open_call and indented[-1].endswith(","))
        level = 0 if flat else depth - line.startswith("}") + open_call
        indented.append(
            "    " * level + (" " if line.startswith(("* ", "*/")) or line == "*" else "") + line
            if line
            else ""
        )
        depth += 0 if flat else line.count("{") - line.count("}")
    return indented
