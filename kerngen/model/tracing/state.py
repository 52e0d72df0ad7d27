"""All that a function can reach and change, so that changes can be seen and undone."""

import collections
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerngen.model.tracing.places import is_library, package_of

UNSET: Any = object()


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    nested = (name for part in code.co_consts if isinstance(part, types.CodeType) for name in _names(part))
    return tuple(dict.fromkeys([*code.co_names, *nested]))


def is_users(value: Any) -> bool:
    """Of a function, a class or a module."""
    if isinstance(value, types.FunctionType):
        return not is_library(value.__globals__.get("__name__"))
    return not is_library(value.__name__ if isinstance(value, types.ModuleType) else value.__module__)


def has_attributes(value: Any) -> bool:
    """Whether it is an object that users keep their data in."""
    is_own = is_users(type(value)) and not is_library(package_of(value)) and hasattr(value, "__dict__")
    return is_own or type(value) is types.SimpleNamespace


def globals_of(function: types.FunctionType) -> Iterator[tuple[dict[str, Any], str]]:
    """The global names that it may use, in its own module and in those of the user's that it names."""
    spaces = [function.__globals__]
    for space in spaces:
        for name in _names(function.__code__):
            if name in space and not name.startswith("__"):
                yield space, name
                value = space[name]
                is_module = isinstance(value, types.ModuleType) and is_users(value)
                if is_module and all(vars(value) is not other for other in spaces):
                    spaces.append(vars(value))


def owner_of(array: Any) -> Any:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Holder:
    """One thing that can change. Its content is a dict, a list or an array, which is a copy."""

    def __init__(self, target: Any, title: str, name: str | None = None) -> None:
        self.target, self.title, self._name = target, title, name

    def read(self) -> Any:
        target = self.target
        if isinstance(target, types.CellType):
            try:
                return [target.cell_contents]
            except ValueError:
                return [UNSET]
        if self._name is not None:
            return [(vars(target) if isinstance(target, type) else target).get(self._name, UNSET)]
        if isinstance(target, np.ndarray):
            return np.array(target)
        return dict(target) if isinstance(target, dict) else list(target)

    def write(self, content: Any) -> None:
        target = self.target
        if isinstance(target, types.CellType):
            target.cell_contents = content[0]
            if content[0] is UNSET:
                del target.cell_contents
        elif isinstance(target, type):
            setattr(target, str(self._name), content[0])
        elif self._name is not None:
            target[self._name] = content[0]
        elif isinstance(target, np.ndarray):
            np.asarray(target)[...] = content
        else:
            target.clear()
            (target.update if isinstance(target, dict | set) else target.extend)(content)


def same(a: Any, b: Any) -> bool:
    """Of two contents."""
    if isinstance(a, np.ndarray):
        return bool(a.tobytes() == b.tobytes())
    if isinstance(a, dict):
        return same([*a, *a.values()], [*b, *b.values()])
    return len(a) == len(b) and all(x is y for x, y in zip(a, b, strict=True))


class Snapshot:
    """The holders that `roots` lead to, in an order that is the same for a copy, and what they hold now."""

    def __init__(self, *roots: Any) -> None:
        self.holders: list[Holder] = []
        self.contents: list[Any] = []
        # False if it leads to an iterator, whose progress cannot be undone.
        self.complete = True
        self.known: dict[Any, Any] = {}
        self._pending = [(root, "an argument") for root in roots]
        while self._pending:
            value, title = self._pending.pop()
            if isinstance(value, np.ndarray):
                value = owner_of(value)
            if not isinstance(value, float | int | str) and id(value) not in self.known:
                self.known[id(value)] = value
                self._visit(value, title)

    def _hold(self, holder: Holder) -> None:
        content = holder.read()
        self.holders.append(holder)
        self.contents.append(content)
        if not isinstance(content, np.ndarray):
            items = content.values() if isinstance(content, dict) else content
            self._pending += [(item, holder.title) for item in items]

    def _hold_name(self, space: Any, name: str) -> None:
        if (id(space), name) not in self.known:
            self.known[id(space), name] = space
            self._hold(Holder(space, name, name))

    def _visit(self, value: Any, title: str) -> None:
        if isinstance(value, list | dict | set | collections.deque | types.CellType | np.ndarray):
            self._hold(Holder(value, title))
        elif isinstance(value, tuple):
            self._pending += [(item, title) for item in value]
        elif isinstance(value, types.MethodType):
            self._pending += [(value.__func__, title), (value.__self__, "self")]
        elif isinstance(value, functools.partial):
            self._pending += [(part, title) for part in (value.func, value.args, value.keywords)]
        elif isinstance(value, types.FunctionType):
            self._pending.append((vars(value), value.__name__))
            if is_users(value):
                self._pending += [(value.__defaults__, "a default"), (value.__kwdefaults__, "a default")]
                self._pending += zip(value.__closure__ or (), value.__code__.co_freevars, strict=True)
                for space, name in globals_of(value):
                    self._hold_name(space, name)
        elif isinstance(value, type):
            for kind in filter(is_users, value.__mro__):
                for name in vars(kind):
                    if not name.startswith("_") or not name.endswith("__") or name == "__call__":
                        self._hold_name(kind, name)
        elif isinstance(value, Iterator):
            self.complete = False
        elif has_attributes(value):
            self._pending += [(vars(value), title), (type(value), title)]
        elif not is_library(package_of(value)) and is_users(type(value)):
            self.complete = False

    def changes(self) -> dict[int, Any]:
        """The new content of each holder that has one, by its position."""
        now = (holder.read() for holder in self.holders)
        return {k: content for k, content in enumerate(now) if not same(content, self.contents[k])}

    def undo(self) -> dict[int, Any]:
        """Gives the changes."""
        changes = self.changes()
        for k in changes:
            self.holders[k].write(self.contents[k])
        return changes
