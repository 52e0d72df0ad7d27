"""What users may rely on: the public names, their signatures, and the commands' flags.

After a deliberate change, run ``python -m tests.test_surface > tests/surface.txt``.
"""

import dataclasses
import enum
import functools
import importlib
import inspect
import re
import typing

import click
import pytest

import kerngen as kg
from kerngen.cli import main
from kerngen.inputs.options import OPTIONS
from tests.support import ROOT

MODULES = ("kerngen", "kerngen.loss", "kerngen.summary", "kerngen.petab", "kerngen.torch", "kerngen.jax")
OWN_MODULES = {"kerngen.loss": kg.loss, "kerngen.summary": kg.summary}
# Users make these. Other classes only come back from functions, so their constructors are free to change.
CONSTRUCTED = (kg.Event, kg.Model, kg.Solver, kg.Table)
OPERATORS = ("__call__", "__getitem__", "__contains__", "__len__", "__array__", "__dlpack__")


def _members(owner):
    """Those that kerngen defines. Fields have the value None."""
    found = {}
    for base in reversed(owner.__mro__):
        if base.__module__.startswith("kerngen"):
            found |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    if dataclasses.is_dataclass(owner):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(owner))
    return {name: found[name] for name in sorted(found) if name[0] != "_" or name in OPERATORS}


@functools.cache
def public():
    """Each public object by its dotted name, members of classes included."""
    found = {"kerngen.open": kg.open}
    for path in MODULES:
        module = OWN_MODULES.get(path) or importlib.import_module(path)
        for name in module.__all__:
            found[f"{path}.{name}"] = item = getattr(module, name)
            # SymPy gives its functions members of its own.
            if inspect.isclass(item) and item not in (kg.exprel, kg.logistic, kg.previous, kg.delay):
                found |= {f"{path}.{name}.{key}": member for key, member in _members(item).items()}
    return found


def _function(item):
    """The code behind a function, a method or a property; None for anything else."""
    for attribute in ("fget", "func", "__func__"):
        if isinstance(item, property | functools.cached_property | classmethod) and hasattr(item, attribute):
            return getattr(item, attribute)
    return item if inspect.isfunction(item) else None


def _line(name, item):
    if isinstance(item, enum.Enum):
        return f"{name} = {item.value}"
    if inspect.isclass(item) and issubclass(item, Exception):
        return f"{name}: {', '.join(base.__name__ for base in item.__bases__)}"
    if isinstance(item, classmethod):
        item = item.__func__
    if not (inspect.isfunction(item) or any(item is made for made in CONSTRUCTED)):
        return name
    parameters = inspect.signature(item).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return f"{name}{inspect.Signature(plain)}"


def _flag(parameter):
    words = [" ".join(parameter.opts), *parameter.secondary_opts]
    if not getattr(parameter, "is_flag", False):
        is_choice = isinstance(parameter.type, click.Choice)
        words += ["|".join(parameter.type.choices) if is_choice else parameter.type.name] * parameter.nargs
    return " ".join(words + ["(repeats)"] * parameter.multiple + ["(required)"] * parameter.required)


def surface():
    lines = [_line(name, item) for name, item in public().items()]
    commands = {"kerngen": main} | {f"kerngen {name}": command for name, command in main.commands.items()}
    for name, command in commands.items():
        lines += [f"$ {name}", *(f"$ {name} {_flag(parameter)}" for parameter in command.params)]
    return lines


def test_the_surface_is_the_pinned_one():
    assert surface() == (ROOT / "tests" / "surface.txt").read_text().splitlines()


def test_every_public_name_has_a_docstring():
    described = {
        name: item if inspect.isclass(item) else _function(item)
        for name, item in public().items()
        if not name.endswith("__")
    }
    assert [name for name, item in described.items() if item and not item.__doc__] == []


def test_every_returned_type_is_exported():
    def classes_in(hint):
        yield from [hint] if inspect.isclass(hint) else ()
        for argument in typing.get_args(hint):
            yield from classes_in(argument)

    functions = filter(None, map(_function, public().values()))
    returned = {
        c for function in functions for c in classes_in(typing.get_type_hints(function).get("return"))
    }
    ours = {c for c in returned if c.__module__.startswith("kerngen")}
    assert kg.EventLog in ours
    assert ours <= {item for item in public().values() if inspect.isclass(item)}


def _keywords(function):
    return {p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY}


@pytest.mark.parametrize("function", [kg.solve, kg.Solver, kg.Solver.solve])
def test_each_option_is_a_keyword(function):
    assert _keywords(function) == OPTIONS


@pytest.mark.parametrize("function", [kg.solve, kg.generate])
def test_each_keyword_is_documented(function):
    headings = re.findall(r"^    (\w[\w, ]*):", inspect.getdoc(function), re.MULTILINE)
    assert set(", ".join(headings).split(", ")) == _keywords(function) | {"unknown"}


if __name__ == "__main__":
    print(*surface(), sep="\n")
