"""Assembles a source file from the templates' definitions, leaving out all that it does not use.

Each macro without arguments in a template defines the C function, type or constant of the same name. Starting
from the entry points, the linker renders those that are mentioned, each after the ones that it needs. So a macro that
is only shorthand takes an argument, if need be `_=none`. A template may also set these variables:

    section     the heading that its definitions stand under; `sections` gives single names another
    constants   {NAME: (value, meaning)}; a float becomes a `real`, and anything else is written as it is
    instances   {macro: {name: arguments}}, where a macro with arguments defines several names
    replaces    {template: names}, for each name that another template defines too
    builtins    patterns for the names that the language itself provides
    scalar_math a format for the name by which a user's C function reaches one of C's math library
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from kerngen.emit.bodies import Bodies, body_name
from kerngen.emit.conditionals import conditional
from kerngen.emit.context import MATH_FUNCTIONS
from kerngen.emit.dialect import Dialect
from kerngen.emit.formatting import COMMENT, banner, tidy
from kerngen.emit.templates import environment
from kerngen.model.calls import Body

# Every file opens with these two sections. What a template without a section defines is a helper.
TYPES, HELPERS = "Types", "Helpers"
_NOT_CODE = re.compile(rf'{COMMENT.pattern}|"[^"\n]*"|^ *#(?!define)[^\n]*', re.DOTALL | re.MULTILINE)
# Functions where they are called, constants in capitals, and types where something is declared with them.
_MENTION = re.compile(r"(?<![\w.>])(?:[a-z]\w*(?=\()|[A-Z][A-Z0-9_]+\b|\w+_t\b(?= [*&]?\w| \*\)|\))|word\b)")
# What a definition may declare besides its own name.
_DECLARED = re.compile(
    r"#define (\w+)|\b(?!return|else)\w+ (?:__\w+\(\d+\) )?(\w+)\(|(?:\}|struct) (\w+)|typedef ([^;{]*)|enum \{([^}]*)"
    r"|(\w+_t) ="  # A variable that is named after a user's symbol, such as y_x_t.
)
_BODIES = "/* Users' C functions go here, once the rest is laid out. */"
_STANDARD = ("sizeof", "size_t", *MATH_FUNCTIONS)


class LinkError(Exception):
    """A fault in the templates, and never in a user's model."""


@dataclass(frozen=True)
class _Definition:
    write: Callable[[], Any]
    section: str


class Linker:
    """Renders one file. Every template sees `shared`, and the variables that `templates` gives for it."""

    def __init__(
        self, dialect: Dialect, templates: Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any]
    ) -> None:
        self._dialect, self._builtins = dialect, [*_STANDARD]
        self._shared = shared
        self._called: Mapping[str, Body] = {}
        self._definitions: dict[str, _Definition] = {}
        self._origins: dict[str, str] = {}
        self._variables = {name: {**shared, **own} for name, own in templates.items()}
        self._modules = {name: _exports(name, variables) for name, variables in self._variables.items()}
        offers: dict[str, dict[str, _Definition]] = defaultdict(dict)
        for template, module in self._modules.items():
            usual = module.get("section", HELPERS)
            self._builtins += module.get("builtins", ())
            for name, write in _definitions_in(module, shared["r"]).items():
                section = TYPES if name.endswith("_t") else module.get("sections", {}).get(name, usual)
                offers[name][template] = _Definition(write, section)
        replaced = set(self._replaced(offers))
        for name, offered in offers.items():
            standing = [template for template in offered if (template, name) not in replaced]
            if len(standing) != 1:
                raise LinkError(
                    f"{' and '.join(offered)} each define {name}: one must say what it `replaces`."
                )
            self._definitions[name], self._origins[name] = offered[standing[0]], standing[0]

    def _replaced(self, offers: Mapping[str, Mapping[str, Any]]) -> Iterable[tuple[str, str]]:
        for template, module in self._modules.items():
            for other, names in module.get("replaces", {}).items():
                for name in names if other in self._modules else ():
                    if not {template, other} <= offers.get(name, {}).keys():
                        raise LinkError(f"{template} replaces {name} of {other}, but one does not define it.")
                    yield other, name

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def define(self, name: str, write: Callable[[], str], section: str = HELPERS) -> None:
        """Add a definition that is written in Python, if it turns out to be needed."""
        if name in self._definitions:
            raise LinkError(f"{name} is defined twice.")
        self._definitions[name] = _Definition(write, TYPES if name.endswith("_t") else section)

    def vary(self, template: str, names: Iterable[str], cases: Mapping[str, Mapping[str, Any]]) -> None:
        """Leave the text of `names` to the preprocessor. Each case is a condition, and the variables that differ."""
        modules = {
            when: _exports(template, {**self._variables[template], **own}) for when, own in cases.items()
        }
        found = {when: _definitions_in(module, self._shared["r"]) for when, module in modules.items()}
        for name in names:
            writers = {when: definitions[name] for when, definitions in found.items()}
            self._definitions[name] = _Definition(
                functools.partial(_conditional, writers), self._definitions[name].section
            )

    def defined_by(self, template: str) -> list[str]:
        return [name for name, origin in self._origins.items() if origin == template]

    def include(self, called: Mapping[str, Body], lanes: str = "ALL_LANES") -> None:
        """Add users' C functions, which a printer notes in `called` as it goes. They run for these `lanes`."""
        shared = self._shared
        spellings = [module["scalar_math"] for module in self._modules.values() if "scalar_math" in module]
        own = () if spellings else self._definitions
        self._called = called
        self._bodies = Bodies(
            shared["scalar"],
            shared["INLINE"],
            shared["OUTLINE"],
            shared["simd"],
            [*spellings, "{}"][0],
            own,
            lanes,
            shared["single"] and self._dialect.narrows_literals,
        )

    def _define_wrappers(self) -> None:
        for name, body in self._called.items():
            if name not in self._definitions:
                self.define(name, functools.partial(self._bodies.wrapper, body))
                self._builtins.append(body_name(body))

    def render(self, name: str) -> str:
        if name not in self._definitions:
            raise LinkError(f"No template defines {name}.")
        return str(self._definitions[name].write()).strip()

    def _needed(self, roots: Mapping[str, str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The text of all that `roots` lead to, and the definitions that each mentions."""
        texts, needs, unknown, declared = dict(roots), {}, dict[str, str](), set[str]()
        for name in (queue := list(roots)):
            self._define_wrappers()
            code = _NOT_CODE.sub("", texts[name])
            if name in self._called:
                code += "\n".join(self._bodies.prototypes(self._called[name]))
            declared.update(re.findall(r"\w+", " ".join(map(" ".join, _DECLARED.findall(code)))))
            # The language's own opening lines are written in more than the subset that all dialects share.
            mentions = dict.fromkeys(() if name in ("prelude", "types") else _MENTION.findall(code))
            needs[name] = [other for other in mentions if other in self._definitions and other not in roots]
            unknown |= {other: name for other in mentions if other not in self._definitions}
            for other in needs[name]:
                if other not in texts:
                    texts[other] = self.render(other)
                    queue.append(other)
        builtin = re.compile("|".join(self._builtins))
        for name, user in unknown.items():
            if name not in declared and not builtin.fullmatch(name):
                raise LinkError(f"{user} uses {name}, which no template defines.")
        return texts, needs

    def link(
        self,
        heading: str,
        entries: Sequence[str],
        namespace: str,
        sections: Sequence[str] = (),
        declarations: str = "",
        kept_macros: Sequence[str] = (),
        rewrite: Callable[[str], str] = str,
    ) -> str:
        """The heading, the prelude and `declarations`, all that `entries` need, and those themselves.

        `sections` follow the types and the helpers. A definition moves up to an earlier one that needs it.
        """
        roots = {name: self.render(name) for name in ("prelude", "types", *entries)}
        roots["prelude"] += f"\n\n{declarations}"
        texts, needs = self._needed(roots)
        order, placed = [*dict.fromkeys([TYPES, HELPERS, *sections])], set(roots)

        def place(name: str) -> list[str]:
            if name in placed:
                return []
            placed.add(name)
            return [*(text for other in needs[name] for text in place(other)), texts[name]]

        called = [self._bodies.function(each) for name, each in self._called.items() if name in texts]
        body = [banner("C functions"), _BODIES] if called else []
        for section in order:
            members = [n for n, definition in self._definitions.items() if definition.section == section]
            found = [text for name in members if name in texts for text in place(name) if text]
            macros = [text for text in found if COMMENT.sub("", text).strip().startswith("#define")]
            found = [
                roots["types"] * (section == TYPES),
                "\n".join(macros),
                *(t for t in found if t not in macros),
            ]
            body += [banner(section), *found] if any(found) else []
        for name in texts.keys() - placed:
            raise LinkError(
                f"{name} is in the section {self._definitions[name].section!r}, which is not listed."
            )
        if self._dialect.namespaces:
            body = [f"namespace {namespace} {{", *body, f"}} /* namespace {namespace} */"]
        ends = [banner("What the host calls"), *(roots[entry] for entry in entries)]
        text = "\n\n".join([heading, roots["prelude"], rewrite("\n\n".join([*body, *ends]))])
        # So that another model's source, or the user's own code, can follow.
        defined = dict.fromkeys(re.findall(r"^\s*#define (\w+)", text, re.MULTILINE))
        undefined = [f"#undef {name}" for name in defined if name not in kept_macros]
        text = tidy("\n\n".join([text, "\n".join(undefined)]), self._dialect)
        return text.replace(_BODIES, "\n\n".join(called))


def define_constant(name: str, value: Any, meaning: str = "") -> str:
    text = str(value) if re.fullmatch(r"[\w.]+", str(value)) else f"({value})"
    return f"#define {name} {text}" + f" /* {meaning} */" * bool(meaning)


def _conditional(writers: Mapping[str, Callable[[], Any]]) -> str:
    return conditional({condition: str(write()).strip() for condition, write in writers.items()})


def _exports(name: str, variables: dict[str, Any]) -> dict[str, Any]:
    """A template's macros and variables, as written. A Jinja module's order changes with the hash seed."""
    template = environment().get_template(f"{name}.j2")
    context = template.new_context(variables)
    exported = vars(jinja2.environment.TemplateModule(template, context))
    return {key: value for key, value in context.vars.items() if key in exported}


def _definitions_in(
    module: Mapping[str, Any], literal: Callable[[float], str]
) -> dict[str, Callable[[], Any]]:
    macros = {name: item for name, item in module.items() if isinstance(item, jinja2.runtime.Macro)}
    found: dict[str, Callable[[], Any]] = {
        name: functools.partial(
            define_constant, name, literal(value) if isinstance(value, float) else value, meaning
        )
        for name, (value, meaning) in module.get("constants", {}).items()
    }
    found |= {name: macro for name, macro in macros.items() if not macro.arguments}
    for macro, instances in module.get("instances", {}).items():
        found |= {name: functools.partial(macros[macro], *arguments) for name, arguments in instances.items()}
    return found
