"""Translates a header's declarations into those of a Fortran module, which templates/fortran/module.j2 lays out."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kerngen.emit.templates import environment
from kerngen.errors import InputError, ModelError
from kerngen.targets.catalogue import target_named
from kerngen.targets.target import Target
from kerngen.vendoring.fortran import text
from kerngen.vendoring.fortran.header import (
    Alias,
    Declaration,
    Enum,
    Function,
    Macro,
    Struct,
    UnknownDeclaration,
    Variable,
    declarations,
)

_INTEGERS = {"int": "c_int", "unsigned": "c_int", "unsigned long long": "c_long_long", "size_t": "c_size_t"}
_REALS = {"double": "float64", "float": "float32"}
_HANDLES = ("cl_mem", "cl_command_queue")
# An integer parameter may be an index, so each must be known. Fortran's indices count from 1.
_INTEGER_PARAMETERS = {"code": "", "status": "", "columns": "", "count": "", "table": " - 1_c_int"}
_RESERVED = """
    iso_c_binding c_char c_double c_float c_int c_long_long c_ptr c_size_t c_f_pointer c_loc c_null_char c_null_ptr
    ieee_exceptions ieee_all ieee_get_halting_mode ieee_set_halting_mode ieee_status_type ieee_get_status
    ieee_set_status copy_string transpose_in_place traps_are_on flag_kind selected_int_kind real ibset
    """.split()
# C takes NULL for these.
_OPTIONAL = ("queue", "stream")
_CLERICAL = ("message", "status_name", "close", "default_params", "pack_tables", "init_cell")
# The items of a DATA statement. A constant array could not hold a large pattern: a statement has 256 lines at most.
_DATA_ITEMS = 1000
# What the header's comments say of C alone.
_REWORDED = {
    r"state i of cell c is [^;]*;": "1 and the states' count for y(states, cells);",
    r"Start from all zeros, then set members by name": "Set members by name, and arrays with c_loc",
    r"Start from \w+_DEFAULT_OPTIONS, then set members by name": "They start at the defaults",
    r"`(\w+)` may be NULL": r"`\1` may be left out",
    r"or NULL for the defaults": "or left out for the defaults",
    r"where NULL is": "where leaving it out means",
    r"matrix\[i \* \w+ \+ j\]": "matrix(i, j)",
    r"if that is NULL": "if that is left out",
    r"row \* COLUMNS \+ column": "(row - 1) * COLUMNS + column, where both count from 1",
    r"item k of list a is .*": "item k of list a is number 1 + (k - 1) * strides(a) at lists(a)",
    r"the last axis varies fastest": "its axes are in reverse order",
    r"element \[(.*)\] of an array": r"the model's element \1 of an array",
    r"(?s)For one trajectory in a \w+ of your own.*": "",
    r"An output may be one of the inputs.*": "",
    r"->": "%",
}


@dataclass(frozen=True)
class Argument:
    """A parameter, as the module's procedure takes it and as the C function does."""

    name: str
    ours: str
    theirs: str
    passed: str
    # If it is optional: the type of the local that is passed, and what that holds without it and with it.
    fallback: tuple[str, str, str] | None = None


class Module:
    """`on_device` says that functions' arrays of numbers are in a device's memory."""

    def __init__(self, name: str, header: str, on_device: bool = False) -> None:
        self.name, self._on_device = name, on_device
        heading, *rest = declarations(header)
        self.heading = heading.comment.splitlines()
        self._structs = {item.name: item for item in rest if isinstance(item, Struct)}
        self._macros = {item.name: item.value for item in rest if isinstance(item, Macro)}
        self._kinds = {item.name: item.type for item in rest if isinstance(item, Alias)}
        self.functions = [item for item in rest if isinstance(item, Function)]
        self.names = [item.name for item in rest if item.name]
        self.names += [c[0] for item in rest if isinstance(item, Enum) for c in item.constants]
        self.blocks = [
            [*self.comment(item.comment), *self._declared(item)]
            for item in rest
            if item not in self.functions
        ]

    def source(self) -> str:
        template = environment().get_template("fortran/module.j2")
        source = template.render(module=self, n=self.name, N=self.name.upper())
        # Fortran ignores case, and a module's own name is taken inside it.
        taken = set(_RESERVED)
        for name in map(text.short_name, (self.name, *self.names)):
            if name.lower() in taken:
                raise ModelError(f"In Fortran the name {name} would stand for two things. Rename the model.")
            taken.add(name.lower())
        return text.fitted(source)

    @staticmethod
    def comment(words: str) -> list[str]:
        return [f"! {line}" for line in _reworded(words).splitlines()]

    def _declared(self, item: Declaration) -> list[str]:
        if isinstance(item, Alias):
            if item.type not in _REALS:
                raise UnknownDeclaration(item)
            return [f"integer, parameter, public :: {item.name} = c_{item.type}"]
        if isinstance(item, Enum):
            return self._constants(item)
        if isinstance(item, Struct):
            return self._derived_type(item)
        return self._macro(item) if isinstance(item, Macro) else []

    def _constants(self, enum: Enum) -> list[str]:
        lines = []
        for position, (name, value, comment) in enumerate(enum.constants, 1):
            is_index = enum.numbers_rows and position < len(enum.constants)
            lines += [] if text.short_name(name) == name else [f"! {name}"]
            lines.append(f"integer(c_int), parameter, public :: {name} = {value + is_index}{_after(comment)}")
        return lines

    def _macro(self, macro: Macro) -> list[str]:
        name, value = macro.name, macro.value
        if re.fullmatch(r'"[\w.+ -]*"', value):
            return [f"character(len=*), parameter, public :: {name} = {value}"]
        if name == f"{self.name.upper()}_DEFAULT_OPTIONS":
            return [f"type({self.name}_options), parameter, public :: {name} = {self.name}_options()"]
        if not name.endswith("_PLACES"):
            raise UnknownDeclaration(macro)
        places = [str(int(item) + 1) for item in _items(value)]
        parts = {first: places[first : first + _DATA_ITEMS] for first in range(0, len(places), _DATA_ITEMS)}
        return [
            f"integer(c_int), protected, public :: {name}({len(places)})",
            *(f"data {name}({k + 1}:{k + len(part)}) / {', '.join(part)} /" for k, part in parts.items()),
        ]

    def _derived_type(self, struct: Struct) -> list[str]:
        members = struct.members or (Variable("void", "handle", pointers=1),)
        starts: list[str | None] = [None] * len(members)
        if struct.name == f"{self.name}_options":
            starts = [*_items(self._macros[f"{self.name.upper()}_DEFAULT_OPTIONS"])]
        # A cell that never met _init_cell must fail, and not run with zeros for its parameters.
        blank = math.nan if struct.name == f"{self.name}_cell" else 0.0
        lines = []
        for member, start in zip(members, starts, strict=True):
            shape = f"({', '.join(reversed(member.shape))})" if member.shape else ""
            line = (
                f"    {self.type_of(member)} :: {member.name}{shape}{self._initialiser(member, start, blank)}"
            )
            lines.append(line + _after(member.comment))
        return [f"type, bind(c), public :: {struct.name}", *lines, "end type"]

    def _initialiser(self, member: Variable, start: str | None, blank: float) -> str:
        if member.pointers or member.type in _HANDLES:
            return " = c_null_ptr"
        if member.type in self._structs:
            return f" = {member.type}()"
        if member.type in self._kinds:
            value = float(re.sub(r"(?<=\d)f$", "", start)) if start else blank
            return f" = {text.real_literal(value, _REALS[self._kinds[member.type]], member.type)}"
        whole, kind = int((start or "0").rstrip("uUlL")), _INTEGERS[member.type]
        return f" = {text.unsigned_literal(whole, 32 if kind == 'c_int' else 64, kind) if whole else 0}"

    def type_of(self, variable: Variable) -> str:
        if variable.pointers or variable.type in _HANDLES:
            return "type(c_ptr)"
        return self._plain_type(variable)

    def _plain_type(self, variable: Variable) -> str:
        name = variable.type
        if name in _INTEGERS:
            return f"integer({_INTEGERS[name]})"
        if name in self._kinds or name in _REALS:
            return f"real({name if name in self._kinds else f'c_{name}'})"
        if name in self._structs:
            return f"type({name})"
        raise UnknownDeclaration(variable)

    def result_of(self, function: Function) -> str:
        """What it returns: "nothing", "code" or "text"."""
        returns = function.returns
        kinds = {("void", 0): "nothing", ("int", 0): "code", ("char", 1): "text"}
        if (returns.type, returns.pointers) not in kinds:
            raise UnknownDeclaration(returns)
        return kinds[returns.type, returns.pointers]

    def computes(self, function: Function) -> bool:
        """Whether it may raise floating-point exceptions."""
        return function.name.removeprefix(f"{self.name}_") not in _CLERICAL

    def arguments(self, function: Function) -> list[Argument]:
        return [self._argument(parameter) for parameter in function.parameters]

    def _argument(self, parameter: Variable) -> Argument:
        name, pointers = parameter.name, parameter.pointers
        address, intent = f"type(c_ptr), value :: {name}", "in" if parameter.const else "inout"
        is_number = parameter.type in self._kinds or parameter.type in _REALS
        if parameter.shape:
            raise UnknownDeclaration(parameter)
        if parameter.type in _HANDLES or (parameter.type, pointers) == ("void", 1):
            if name not in _OPTIONAL:
                raise UnknownDeclaration(parameter)
            ours = f"type(c_ptr), intent(in), optional :: {name}"
            return Argument(name, ours, address, f"given_{name}", ("type(c_ptr)", "c_null_ptr", name))
        kind = self._plain_type(parameter)
        if not pointers and (is_number or name in _INTEGER_PARAMETERS):
            passed = name + _INTEGER_PARAMETERS.get(name, "")
            return Argument(name, f"{kind}, intent(in) :: {name}", f"{kind}, value :: {name}", passed)
        if pointers == 1 and is_number and self._on_device:
            return Argument(name, f"type(c_ptr), intent(in) :: {name}", address, name)
        if pointers == 1 and is_number and parameter.const and name == "params":
            ours = f"{kind}, intent(in), optional, target :: {name}(*)"
            return Argument(
                name, ours, address, f"given_{name}", ("type(c_ptr)", "c_null_ptr", f"c_loc({name})")
            )
        if pointers == 1 and is_number:
            array = f"{kind}, intent({intent}) :: {name}(*)"
            square = array.replace("*", "{0}_STATES, {0}_STATES".format(self.name.upper()))
            return Argument(name, square if name == "matrix" else array, array, name)
        if parameter.type not in self._structs:
            raise UnknownDeclaration(parameter)
        if not self._structs[parameter.type].members:
            theirs = address if pointers == 1 else f"type(c_ptr), intent(out) :: {name}"
            ours = f"{kind}, intent({'in' if pointers == 1 else 'out'}) :: {name}"
            return Argument(name, ours, theirs, f"{name}%handle")
        if pointers != 1:
            raise UnknownDeclaration(parameter)
        # Without `target`, a compiler may take it that what the struct points to is left alone too.
        theirs = f"{kind}, intent({intent}), target :: {name}"
        if parameter.type == f"{self.name}_options":
            ours = f"{kind}, intent(in), optional :: {name}"
            return Argument(name, ours, theirs, f"given_{name}", (kind, f"{parameter.type}()", name))
        return Argument(name, theirs, theirs, name)


def has_module(target: Target, elementwise: bool) -> bool:
    """Whether its header declares C functions."""
    return target.host is not None and not (elementwise and target.host.extension)


def module_for(files: Mapping[str, str], target: str, elementwise: bool = False) -> dict[str, str]:
    """The module over the header among `files`, by its file's name."""
    (name,) = (name.removesuffix(".h") for name in files if name.endswith(".h"))
    record = target_named(target)
    if not has_module(record, elementwise):
        what = "a kernel for your own host code" if record.host else "a codelet with no host code"
        raise InputError(
            f"For {target} this is {what}, so it has no C functions for a Fortran module to call."
        )
    return {
        f"{name}.f90": Module(name, files[f"{name}.h"], on_device=elementwise and record.offloads).source()
    }


def _items(initialiser: str) -> list[str]:
    return re.findall(r"[^\s{},]+", initialiser)


def _after(comment: str) -> str:
    return f" ! {' '.join(_reworded(comment).splitlines())}" if comment else ""


def _reworded(comment: str) -> str:
    """In Fortran's terms, and with shapes in Fortran's order."""
    for pattern, replacement in _REWORDED.items():
        comment = re.sub(pattern, replacement, comment)
    return re.sub(
        r"(?:\[[^][]+\])+", lambda shape: f"({', '.join(reversed(shape[0][1:-1].split('][')))})", comment
    )
