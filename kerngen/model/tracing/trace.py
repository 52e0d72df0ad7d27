"""Runs a function on traced values, and gives a node for each of its results."""

import dis
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerngen.errors import ModelError, reason
from kerngen.model.tracing.arrays import objects
from kerngen.model.tracing.copies import Copier
from kerngen.model.tracing.library import TRACED_BUILTINS, stand_in
from kerngen.model.tracing.nodes import NUMBERS, RECORDING, Node, Restart, intern, lift, ordered, select
from kerngen.model.tracing.paths import Explorer
from kerngen.model.tracing.places import Place, is_library, origin, refusal
from kerngen.model.tracing.signature import Signature
from kerngen.model.tracing.state import Snapshot


def place_of(function: Any) -> Place | None:
    for name in ("func", "py_func", "__func__"):
        if hasattr(function, name):
            return place_of(getattr(function, name))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def flattened(result: Any) -> Iterator[Any]:
    if isinstance(result, np.ndarray):
        result = np.asarray(result).ravel()
    if isinstance(result, np.ndarray | list | tuple):
        for part in result:
            yield from flattened(part)
    else:
        yield result


def _is_guard(error: Exception) -> bool:
    """Whether the user's own code says that there is no value here."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or is_library(last.tb_frame.f_globals.get("__name__")):
        return False
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised or isinstance(error, ZeroDivisionError | UnboundLocalError)


def _changed_numbers(old: Any, new: Any) -> list[Any]:
    """The keys at which a holder's content had a number, and now has something else."""
    if isinstance(old, np.ndarray):
        keys: Any = np.ndindex(old.shape) if old.dtype == object else ()
    elif isinstance(old, dict):
        keys = [key for key in old if key in new]
    else:
        keys = range(len(old)) if len(old) == len(new) else ()
    return [key for key in keys if isinstance(old[key], NUMBERS) and old[key] is not new[key]]


def _resized(before: Snapshot) -> str | None:
    """The title of a list, a set or a dict that has grown or shrunk, and so may remember the call."""
    pairs = zip(before.holders, before.contents, strict=True)
    return next(
        (h.title for h, old in pairs if not isinstance(old, np.ndarray) and len(h.read()) != len(old)), None
    )


def _depends_on(what: str) -> str:
    return (
        f"The result depends on {what}, which changes from call to call. Make it a state or a parameter, and "
        "change that with a kg.Event."
    )


class Tracer:
    """`size` is the number of results that `function` must give."""

    def __init__(self, function: Any, signature: Signature, size: int) -> None:
        self._function, self._signature, self._size = function, signature, size
        self.place, self._explorer = place_of(function), Explorer()
        # The numbers that a call leaves changed for the next one, by holder. They are traced as unknown.
        self._kept: dict[int, set[Any]] = {}
        self._failure: ModelError | None = None

    @property
    def conditions(self) -> list[Node]:
        return list(self._explorer.conditions.values())

    def results(self) -> list[Node]:
        recording = RECORDING.get()
        recording.decide = self._explorer.decide
        while True:
            recording.interruption = None
            self._explorer.conditions.clear()
            fixed = len(recording.fixed)
            try:
                results: list[Node] | None = self._explorer.explore(self._attempt, self._join)
            except Restart:
                # More constants mean other holders.
                self._kept = self._kept if fixed == len(recording.fixed) else {}
                continue
            if results is None:
                raise self._failure or ModelError("The function gives no result.")
            for node in ordered(results) if self._kept or recording.reads_clock else ():
                if node.op == "hidden":
                    what, place = node.detail
                    raise refusal(place, _depends_on(what))
            return results

    def _join(self, condition: Node, *sides: list[Node] | None) -> list[Node] | None:
        if all(side is None for side in sides):
            return None
        yes, no = ([lift(math.nan)] * self._size if side is None else side for side in sides)
        return [select(condition, a, b) for a, b in zip(yes, no, strict=True)]

    def _attempt(self) -> list[Node] | None:
        """One path, on new copies. None where the function has no value."""
        recording, copier = RECORDING.get(), Copier(stand_in, TRACED_BUILTINS, self._explorer.region)
        function = copier(self._function)
        values = {item.name: item.nodes() for item in self._signature.inputs(recording.fixed)}
        constants: list[Any] = []

        def constant(value: Any) -> Any:
            constants.append(copier(value))
            return constants[-1]

        arguments = self._signature.arguments(values, constant)
        before = Snapshot(function, constants)
        try:
            self._hide(before)
            result = self._nodes(function(*arguments))
            if result is not None and (grown := _resized(before)):
                again = self._nodes(function(*self._signature.arguments(values, constant)))
                if again is None or any(a is not b for a, b in zip(result, again, strict=True)):
                    raise ModelError(_depends_on(f"what is kept in {grown}"))
        except Exception as error:
            if recording.interruption is None:
                self._fail(error)
            result = None
        finally:
            # Some objects cannot be copied, and were used as they are.
            changes = before.undo()
        if recording.interruption is not None:
            raise recording.interruption from None
        self._note_kept(before, changes)
        return result

    def _fail(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {reason(error)}."
        if not isinstance(error, ModelError):
            cause = (
                f"The function cannot be traced. {cause} It is called as f(t, y, *params), or with tfirst=False "
                "as f(y, t, *params); and may use arithmetic, NumPy and math."
            )
        failure = refusal(origin(error) or self.place, cause)
        if not _is_guard(error):
            raise failure from error
        self._failure = self._failure or failure

    def _nodes(self, result: Any) -> list[Node] | None:
        if result is None:
            self._failure = self._failure or refusal(self.place, "The function returns nothing.")
            return None
        nodes = [
            lift(value)
            for value in flattened(objects(list(result)) if isinstance(result, Iterator) else result)
        ]
        if len(nodes) != self._size:
            raise ModelError(f"The function returns {len(nodes)} value(s), where {self._size} are needed.")
        return nodes

    def _hide(self, before: Snapshot) -> None:
        for k, keys in self._kept.items():
            holder, content = before.holders[k], before.contents[k].copy()
            for key in keys:
                name = key if isinstance(key, str) else holder.title
                content[key] = intern("hidden", (), (repr(name), self.place))
            holder.write(content)

    def _note_kept(self, before: Snapshot, changes: dict[int, Any]) -> None:
        found = {k: set(_changed_numbers(before.contents[k], new)) for k, new in changes.items()}
        new = {
            k: keys | self._kept.get(k, set()) for k, keys in found.items() if keys - self._kept.get(k, set())
        }
        if new:
            self._kept |= new
            raise Restart
