"""Copies of the user's functions and data, in which libraries are replaced. The originals stay as they are."""

import builtins
import collections
import copy
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kerngen.model.tracing.regions import HOOK, with_regions
from kerngen.model.tracing.state import UNSET, Holder, globals_of, has_attributes, is_users

_CACHED = type(functools.cache(int))


class Copier:
    """`replace` gives what stands for a library's object. `region` runs a call, or an `if` of one."""

    def __init__(
        self,
        replace: Callable[[Any], Any],
        own_builtins: Mapping[str, Any] | None = None,
        region: Callable[..., Any] | None = None,
    ) -> None:
        self._replace, self._region = replace, region
        self._builtins = {**vars(builtins), **(own_builtins or {}), "__import__": self._import, HOOK: region}
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._modules: dict[int, types.ModuleType] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, float | int | str):
            return value
        if id(value) not in self._copies:
            self._keep(value, self._copy(value))
        return self._copies[id(value)][1]

    def _keep(self, value: Any, made: Any) -> Any:
        """Before its parts are copied, since they may lead back to it."""
        self._copies[id(value)] = value, made
        return made

    def _import(self, name: str, *args: Any, **options: Any) -> Any:
        """NumPy's C code imports through its caller's builtins, with a list for the names, and needs the truth."""
        module = builtins.__import__(name, *args, **options)
        return module if len(args) > 2 and isinstance(args[2], list) else self(module)

    def _copy(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            return self._module(vars(value), value)
        if isinstance(value, types.FunctionType) and is_users(value):
            return self._function(value)
        if isinstance(value, types.MethodType) and has_attributes(value.__self__):
            return types.MethodType(self(value.__func__), self(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if isinstance(value, staticmethod | classmethod):
            return type(value)(self(value.__func__))
        if isinstance(value, property):
            return property(self(value.fget), self(value.fset))
        if isinstance(value, _CACHED):
            return self(value.__wrapped__)
        if isinstance(value, np.vectorize):
            return self._replace(np.vectorize(self(value.pyfunc)))
        if isinstance(value, dict):
            made = self._keep(value, copy.copy(value))
            made.update({key: self(item) for key, item in value.items()})
            return made
        if type(value) in (list, collections.deque):
            made = self._keep(value, copy.copy(value))
            made.clear()
            made.extend(map(self, value))
            return made
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self, value))
        if isinstance(value, type):
            return self._class(value) if _is_plain_class(value) else self._replace(value)
        if hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):
            return self(value.py_func)
        if has_attributes(value) and (_is_plain_class(type(value)) or type(value) is types.SimpleNamespace):
            kind = self(type(value))
            made = self._keep(value, object.__new__(kind) if is_users(kind) else kind())
            vars(made).update({name: self(item) for name, item in vars(value).items()})
            return made
        return self._replace(copy.copy(value) if isinstance(value, set | np.ndarray) else value)

    def _module(self, space: dict[str, Any], original: Any = None) -> types.ModuleType:
        """Its names are copied as they are asked for."""
        if id(space) not in self._modules:
            self._modules[id(space)] = types.ModuleType(str(space.get("__name__")))
            vars(self._modules[id(space)]).update(
                {key: space[key] for key in ("__package__", "__spec__", "__file__") if key in space},
                __builtins__=self._builtins,
            )
        module = self._modules[id(space)]
        if original is not None:
            vars(module)["__getattr__"] = lambda name: vars(module).setdefault(
                name, self(getattr(original, name))
            )
        return module

    def _function(self, function: types.FunctionType) -> Any:
        region = self._region
        code = with_regions(function) if region else function.__code__
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        fresh = {name: cell for name, cell in cells.items() if id(cell) not in self._copies}
        closure = {
            name: self._keep(c, types.CellType()) if name in fresh else self(c) for name, c in cells.items()
        }
        made = types.FunctionType(
            code,
            vars(self._module(function.__globals__)),
            function.__name__,
            closure=tuple(closure[name] for name in code.co_freevars),
        )

        def call(*args: Any, **options: Any) -> Any:
            return region(made, *args, **options) if region else made(*args, **options)

        self._keep(function, call)
        for name, cell in fresh.items():
            [content] = Holder(cell, name).read()
            if content is not UNSET:
                closure[name].cell_contents = self(content)
        made.__defaults__, made.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        call.__name__ = function.__name__
        vars(call).update({name: self(item) for name, item in vars(function).items()}, __wrapped__=made)
        for space, name in globals_of(function):
            own = vars(self._module(space))
            if name not in own:
                own[name] = self(space[name])
        return call

    def _class(self, kind: type) -> type:
        bases = tuple(self(base) if is_users(base) else base for base in kind.__bases__)
        if id(kind) in self._copies:
            return self._copies[id(kind)][1]  # type: ignore[no-any-return]
        made: type = self._keep(kind, type(kind)(kind.__name__, bases, {"__module__": kind.__module__}))
        for name, member in vars(kind).items():
            if name not in ("__dict__", "__weakref__", "_abc_impl", "__abstractmethods__"):
                is_data = name.startswith("__") and not isinstance(member, types.FunctionType)
                setattr(made, name, member if is_data else self(member))
        return made


def _is_plain_class(kind: type) -> bool:
    """Whether it is the user's, and its instances keep all that they have in a dict."""
    return (
        is_users(kind)
        and not any("__new__" in vars(base) for base in kind.__mro__[:-1] if is_users(base))
        and all(
            (is_users(base) and not vars(base).get("__slots__"))
            or base.__name__ in ("object", "ABC", "Generic")
            for base in kind.__mro__
        )
    )
