"""Assembles a source file from the templates' definitions, leaving out all that it does not use.

Each macro without arguments in a template defines the C function, type or constant of the same name. Starting
from the entry point, the linker renders those that are mentioned, each after the ones that it needs.
"""

import functools
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from kerngen import cache
from kerngen.emit.context import INLINED_FUNCTIONS, LIBRARY_FUNCTIONS
from kerngen.emit.dialect import Dialect

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# Functions where they are called, constants in capitals, and types.
_MENTION = re.compile(r"(?<![\w.>])(?:[a-z]\w*(?=\()|[A-Z][A-Z0-9_]+\b|\w+_t\b|word\b)")
_FUNCTION = re.compile(r"(?:INLINE|OUTLINE|COLD|HOT) [\w ]+\((.*)\) \{")


@functools.cache
def environment() -> jinja2.Environment:
    package = Path(__file__).resolve().parent.parent
    # Inside the package when installed from a wheel, beside it in a checkout.
    folder = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_Bytecode(),
    )
    environment.filters["enumerate"] = enumerate
    return environment


class _Bytecode(jinja2.BytecodeCache):
    """Spares each new process from parsing the templates."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(cache.read(self._key(bucket)) or b"")

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        cache.write(self._key(bucket), bucket.bytecode_to_string())

    def _key(self, bucket: jinja2.bccache.Bucket) -> list[str]:
        return ["template", jinja2.__version__, sys.version, bucket.key, bucket.checksum]


class Linker:
    """Renders one file. The dialect's templates take precedence, then the earlier of `templates`."""

    def __init__(
        self,
        dialect: Dialect,
        templates: Sequence[str],
        context: Mapping[str, Any],
        qualifiers: Mapping[str, str] | None = None,
    ) -> None:
        self._definitions: dict[str, Callable[..., Any]] = {}
        self.macros: dict[str, Any] = {}
        shared = [*dialect.templates, "math/logarithm"]
        for name in reversed([*shared, *templates]):
            module = environment().get_template(f"{name}.j2").make_module(dict(context))
            self.macros |= {key: m for key, m in vars(module).items() if isinstance(m, jinja2.runtime.Macro)}
        self._definitions = {key: macro for key, macro in self.macros.items() if not macro.arguments}
        if "library_function" in self.macros:
            for name, arity in LIBRARY_FUNCTIONS.items():
                self.define(name, self.macros["library_function"], name, arity)
        elif "renamed_function" in self.macros:
            for name in (*LIBRARY_FUNCTIONS, *INLINED_FUNCTIONS):
                self.define(name, self.macros["renamed_function"], name)
        self._qualifiers = {
            "THREAD": dialect.thread,
            "DEVICE": dialect.device,
            "CONSTANT": dialect.constant,
            "INLINE": dialect.inline,
            "OUTLINE": dialect.outline,
        }
        self._qualifiers |= {name: self._qualifiers[meaning] for name, meaning in (qualifiers or {}).items()}
        self._namespaces = dialect.namespaces
        self._linked: dict[str, str] = {}

    def define(self, name: str, write: Callable[..., str], *arguments: Any, **keywords: Any) -> None:
        """Add a definition that is written in Python, if it turns out to be needed."""
        self._definitions[name] = functools.partial(write, *arguments, **keywords)

    def render(self, name: str) -> str:
        return str(self._definitions[name]()).strip()

    def _require(self, text: str, visiting: set[str]) -> None:
        for name in _MENTION.findall(_COMMENT.sub("", text)):
            if name in self._definitions and name not in visiting:
                visiting.add(name)
                definition = self.render(name)
                self._require(definition, visiting)
                self._linked[name] = definition

    def link(self, heading: str, entries: Sequence[str], namespace: str) -> str:
        """The heading, the prelude, all that `entries` need, and those entry points themselves."""
        ends = [self.render(entry) for entry in entries]
        types = self.render("types")
        self._require("\n".join(ends), {"types", *entries})
        definitions = [text for text in self._linked.values() if text]
        # Constants first, as one block: they depend on nothing at the place where they are defined.
        constants = [text for text in definitions if _COMMENT.sub("", text).strip().startswith("#define")]
        body = [types, "\n".join(constants), *(text for text in definitions if text not in constants)]
        if self._namespaces:
            body = [f"namespace {namespace} {{", *body, f"}} /* namespace {namespace} */"]
        text = "\n\n".join([heading, self.render("prelude"), *body, *ends])
        # So that another model's source, or the user's own code, can follow.
        undefined = [
            f"#undef {name}" for name in dict.fromkeys(re.findall(r"^\s*#define (\w+)", text, re.MULTILINE))
        ]
        return self.tidy("\n\n".join([text, "\n".join(undefined)]))

    def tidy(self, text: str) -> str:
        """Spell out the qualifiers, mark unused parameters, and indent."""
        lines = _indent(_mark_unused([line.strip() for line in text.strip().splitlines()]))
        pattern = re.compile(rf"\b({'|'.join(self._qualifiers)}) ")
        return pattern.sub(lambda m: f"{self._qualifiers[m[1]]} ".lstrip(), "\n".join(lines)) + "\n"


def _mark_unused(lines: list[str]) -> list[str]:
    """Functions keep their parameters whichever features use them, and compilers are told so."""
    marked = []
    for number, line in enumerate(lines):
        marked.append(line)
        if signature := _FUNCTION.fullmatch(line):
            depth, words = 1, set[str]()
            for inner in lines[number + 1 :]:
                depth += inner.count("{") - inner.count("}")
                if depth == 0:
                    break
                words.update(re.findall(r"(?<![\w.>])\w+", _COMMENT.sub("", inner)))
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
