"""Gives the model's prefix to every macro and file-scope name of a source that will live beside a user's code.

`pick` becomes `LORENZ_pick_` if it is a macro, and `lorenz_pick_` otherwise. No public name ends in an underscore,
so none can be hit. This is a pass over finished text, and so templates know nothing of it.
"""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from kerngen.emit.bodies import pasting_bodies
from kerngen.emit.context import MATH_FUNCTIONS
from kerngen.emit.declarations import PROSE, declared_in

# A dialect's functions of these names overload the language's own, inside a namespace.
_MATH = frozenset(MATH_FUNCTIONS)
# Macros that a compiler's or a vendor's header reads.
_FOREIGN = ("_", "CL_")
# Macros that only kerngen's own launchers define.
_SWITCHES = frozenset(("HAS_SUB_GROUPS", "LIMITS_LOOPS"))
_DIRECTIVE = re.compile(
    r"^[ \t]*(?:#[ \t]*ifndef[ \t]+(\w+)\s+)?#[ \t]*(define|undef)[ \t]+(\w+)(\(?)(?:\\\n|[^\n])*",
    re.MULTILINE,
)
_WORD = re.compile(
    rf"{PROSE}|^[ \t]*#[ \t]*(?:include|import|pragma)[^\n]*|\b\d[\w.]*"
    r"|(?P<word>\w+)(?=(?P<call>[ \t]*\()?)",
    re.MULTILINE,
)
_QUALIFIER = re.compile(r"(\w*)::$")
# Where a name is a member's, or is declared as a variable's.
_VARIABLE = re.compile(r"(?:\.|->)(\w+)|\b(?!return\b)\w+ [*&]*(\w+)(?= =|[;,)[])")


@dataclass
class _Macro:
    """Where its definition begins and ends in the text, and where it is undefined."""

    start: int
    body_end: int
    end: int
    takes_arguments: bool


def _macros_in(text: str) -> dict[str, list[_Macro]]:
    macros = defaultdict[str, list[_Macro]](list)
    # A name that is pasted together cannot be followed, so the macros of such a body keep the user's own names.
    kept = pasting_bodies(text)
    for found in _DIRECTIVE.finditer(text):
        if any(found.start() in body for body in kept):
            continue
        guard, directive, name, bracket = found.groups()
        if directive == "define":
            start = found.start(1 if guard == name else 3)
            macros[name].append(_Macro(start, found.end(), len(text), bool(bracket)))
        else:
            for macro in macros.get(name, ()):
                macro.end = min(macro.end, found.end())
    return dict(macros)


def prefixed(text: str, stem: str, part: str = "", public: Container[str] = ()) -> str:
    """A name that has the prefix already is left alone.

    A `part` follows the prefix, to keep apart two sources that go into one file. Then only `public` is left alone.
    """

    def is_private(name: str) -> bool:
        stays = name in public if part else name.startswith((f"{stem}_", f"{stem.upper()}_"))
        return not (stays or name.startswith(_FOREIGN))

    declared, every_macro = declared_in(text), _macros_in(text)
    macros = {name: each for name, each in every_macro.items() if is_private(name)}
    functions = set(filter(is_private, declared.functions - _MATH))
    others = set(filter(is_private, declared.others | declared.namespaces)) | _SWITCHES
    variables = {member or local for member, local in _VARIABLE.findall(re.sub(PROSE, "", text))}
    candidates = {*macros, *functions, *others}
    definitions = sorted((m for each in every_macro.values() for m in each), key=lambda m: -m.start)

    def is_macro(name: str, place: int, called: bool) -> bool:
        while definitions and definitions[-1].body_end <= place:
            definitions.pop()
        within = definitions[-1] if definitions and definitions[-1].start <= place else None
        # A macro's text may name one that is defined further down, as long as both are defined at once.
        reach = within.end if within else place
        for macro in macros.get(name, ()):
            is_subject = place == macro.start or place + len(name) == macro.end
            if macro is within and not is_subject and not text.endswith("define ", 0, place):
                return False
            if (
                macro.start <= reach
                and place < macro.end
                and (called or is_subject or not macro.takes_arguments)
            ):
                return True
        return False

    def rename(found: re.Match[str]) -> str:
        name, place, called = found["word"], found.start(), bool(found["call"])
        if name not in candidates:
            return found[0]
        qualifier = _QUALIFIER.search(text, max(place - 80, 0), place) if text[place - 1] == ":" else None
        if qualifier and qualifier[1] not in declared.namespaces:
            return name
        is_function = name in functions and (
            not text.endswith((".", "->"), 0, place) if called else bool(qualifier) or name not in variables
        )
        if not (is_function or name in others or is_macro(name, place, called)):
            return name
        start = f"{stem}_{part}_" if part else f"{stem}_"
        return f"{start.upper() if name in macros or name.isupper() else start}{name}_"

    return _WORD.sub(rename, text)
