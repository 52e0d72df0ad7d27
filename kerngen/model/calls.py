"""Functions that users define in C, as SymPy sees them."""

import copyreg
import weakref
from dataclasses import dataclass
from typing import Any, ClassVar

import sympy as sp


@dataclass(frozen=True)
class Body:
    """What a compiler needs of a function. The statements have no comments."""

    name: str
    arguments: tuple[str, ...]
    statements: str
    digest: str


@dataclass(frozen=True, eq=False)
class Definition:
    """The derivatives are in plain symbols of the arguments, and call ``sympy.Function(name)`` for itself."""

    body: Body
    derivatives: tuple[sp.Expr | None, ...]
    digest: str


class _Named(sp.FunctionClass):
    def __repr__(cls) -> str:
        return str(getattr(cls, "name", cls.__name__))


class Call(sp.Function, metaclass=_Named):
    """The value of a C function. Each definition has one subclass, from `function_of`."""

    name: ClassVar[str]
    definition: ClassVar[Definition]
    is_real = True
    is_number = False

    @classmethod
    def slope(cls, position: int) -> sp.Expr | None:
        """The derivative by one argument, in plain symbols of the arguments."""
        given = cls.definition.derivatives[position]
        return None if given is None else given.replace(sp.Function(cls.name), cls)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        if (slope := self.slope(argindex - 1)) is None:
            return super().fdiff(argindex)
        return slope.xreplace(
            dict(zip(map(sp.Symbol, self.definition.body.arguments), self.args, strict=True))
        )

    def _eval_evalf(self, precision: int) -> None:
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"{self.name}({', '.join(map(printer._print, self.args))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name, point = self.name.replace("_", r"\_"), ", ".join(map(printer._print, self.args))
        return rf"\operatorname{{{name}}}\left({point}\right)" + (f"^{{{exp}}}" if exp else "")

    def _pretty(self, printer: Any) -> Any:
        return printer._print(sp.Function(self.name)(*self.args))


_FUNCTIONS: weakref.WeakValueDictionary[str, type[Call]] = weakref.WeakValueDictionary()


def function_of(definition: Definition) -> type[Call]:
    """SymPy's printers and ordering, and stored runs, know a class by its name. So that holds the digest."""
    body, unique = definition.body, f"{definition.body.name}_{definition.digest}"
    members = {
        "__module__": __name__,
        "name": body.name,
        "definition": definition,
        "nargs": len(body.arguments),
    }
    return _FUNCTIONS.setdefault(unique, _Named(unique, (Call,), members))


def __getattr__(name: str) -> type[Call]:
    """cloudpickle copies a class that it cannot find in its module, and so would pass over `function_of`."""
    if name not in _FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _FUNCTIONS[name]


copyreg.pickle(_Named, lambda function: "Call" if function is Call else (function_of, (function.definition,)))
