"""The states and parameters of a traced function: their names, and the arguments that they make."""

import collections
import numbers
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.arguments import MAX_STATES
from kerngen.model.complexes.declared import mentions_i
from kerngen.model.expressions import name_of
from kerngen.model.matrices import is_sparse
from kerngen.model.tracing.arrays import objects, promoted
from kerngen.model.tracing.nodes import intern
from kerngen.model.tracing.sparse import Sparse


@dataclass(eq=False)
class Input:
    """The time, or a state or parameter, which may be an array. `usual` has a value for each of `indices`."""

    name: str
    given: Any
    indices: list[tuple[int, ...]]
    usual: Any
    shape: tuple[int, ...] = ()

    @property
    def is_complex(self) -> bool:
        return bool(self.usual.dtype.kind == "c")

    @property
    def symbol(self) -> Any:
        if self.shape:
            return sp.IndexedBase(self.name)
        return sp.Symbol(self.name) if self.is_complex else sp.Symbol(self.name, real=True)

    def nodes(self) -> Any:
        return objects([intern("input", (), (self.name, index)) for index in self.indices])

    def argument(self, values: Any) -> Any:
        """In the form in which it was given."""
        if is_sparse(self.given):
            rows, columns = np.array(self.indices, int).reshape(-1, 2).T
            matrix = Sparse(self.given, self.given.shape, rows, columns, values)
            return matrix if values.dtype == object else matrix.original()
        array = np.array(values).reshape(self.shape)
        if not self.shape or isinstance(self.given, list | tuple):
            return tuple(array.tolist()) if isinstance(self.given, tuple) else array.tolist()
        return promoted(array) if array.dtype == object else array


def _inexact(values: Any) -> Any:
    return values.astype(complex if values.dtype.kind == "c" else float)


def _dense(name: str, given: Any, values: Any) -> Input:
    return Input(name, given, list(np.ndindex(values.shape)), _inexact(values).ravel(), values.shape)


def _numbers(value: Any) -> Any:
    """As an array, or None if it is not made of numbers."""
    if not isinstance(value, numbers.Number | sp.Expr | np.generic | list | tuple | range) and not hasattr(
        value, "__array__"
    ):
        return None
    try:
        array = np.array(value)
        array = (
            array.astype(complex if mentions_i([array.tolist()]) else float)
            if array.dtype == object
            else array
        )
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biufc" else None


def _refilled(given: Any, fields: dict[Any, Any]) -> Any:
    """A dict keeps its class, which may give its keys as attributes, or have a default."""
    if not isinstance(given, dict):
        return fields if isinstance(given, Mapping) else type(given)(**fields)
    made: Any = type(given).__new__(type(given))
    if isinstance(given, collections.defaultdict):
        made.default_factory = given.default_factory
    if getattr(given, "__dict__", None) is given:
        made.__dict__ = made
    made.update(fields)
    return made


def _state(name: str, given: Any) -> Input:
    values = _numbers(given)
    if values is None and not (given is None or isinstance(given, str | sp.Expr)):
        raise ModelError(f"The initial value of {name!r} must be a number, an array of numbers or a formula.")
    return _dense(
        name, given, np.ones((), complex if mentions_i([given]) else float) if values is None else values
    )


class Signature:
    def __init__(
        self, initial: Any, params: Any, tfirst: bool, time: Any, complex_names: Collection[str] = ()
    ) -> None:
        if not isinstance(params, Mapping | None):
            raise ModelError(
                'params must be a dict in the order of the arguments, such as {"a": 1.0, "b": 2.0}.'
            )
        named = initial if isinstance(initial, Mapping) else {"y": np.atleast_1d(objects(initial)).tolist()}
        self.states = [_state(name_of(key), value) for key, value in named.items()]
        self.size = sum(len(state.indices) for state in self.states)
        if not 0 < self.size <= MAX_STATES:
            raise ModelError(f"initial has {self.size:,} states; a model has from 1 to {MAX_STATES:,}.")
        self.params: list[Input] = []
        # Those that could be sizes or indices.
        self.whole: set[str] = set()
        self._tfirst = tfirst
        self._forms = [self._form(name_of(key), value) for key, value in (params or {}).items()]
        for item in (*self.states, *self.params):
            if item.name in complex_names:
                item.usual = item.usual.astype(complex)
                self.whole.discard(item.name)
        names = [item.name for item in (*self.states, *self.params)]
        self.time = Input(name_of(time) if time else "_time" if "t" in names else "t", 0.0, [()], np.zeros(1))
        for name in names:
            if names.count(name) + (name == self.time.name) > 1:
                raise ModelError(f"{name!r} is declared twice among the time, the states and the parameters.")

    def _form(self, name: str, given: Any) -> Callable[[Callable[[Input], Any], Callable[[Any], Any]], Any]:
        """What makes this argument, from a function for its inputs and one for what is constant."""
        if isinstance(given, Mapping) or hasattr(given, "_asdict"):
            fields = given if isinstance(given, Mapping) else given._asdict()
            forms = {key: self._form(name_of(key), value) for key, value in fields.items()}
            return lambda *makers: _refilled(given, {key: form(*makers) for key, form in forms.items()})
        if is_sparse(given):
            entries = given.tocsr(copy=True).tocoo()
            entries.sum_duplicates()
            values = _numbers(entries.data)
            indices: list[tuple[int, ...]] = list(
                zip(entries.row.tolist(), entries.col.tolist(), strict=True)
            )
            item = Input(name, given, indices, _inexact(values), given.shape)
        else:
            values = np.ones(()) if given is None else _numbers(given)
            if values is None and isinstance(given, list | tuple):
                parts = [self._form(f"{name}_{k}", part) for k, part in enumerate(given)]
                return lambda *makers: type(given)(form(*makers) for form in parts)
            if values is None or not values.size:
                return lambda _, constant: constant(given)
            if values.ndim > 2:
                raise ModelError(
                    f"The parameter {name!r} has {values.ndim} axes; the most is 2. Pass it flat, and reshape it "
                    "in the function."
                )
            item = _dense(name, given, values)
            listed = objects(given).flat if isinstance(given, list | tuple) else ()
            if values.dtype.kind in "biu" or any(isinstance(x, int | np.integer) for x in listed):
                self.whole.add(name)
        self.params.append(item)
        return lambda variable, _: variable(item)

    def inputs(self, fixed: set[str]) -> list[Input]:
        return [self.time, *self.states, *(item for item in self.params if item.name not in fixed)]

    def arguments(self, values: Mapping[str, Any], constant: Callable[[Any], Any]) -> list[Any]:
        """For one call. A parameter that has no `values` is passed as it was given."""

        def variable(item: Input) -> Any:
            return item.argument(values[item.name]) if item.name in values else constant(item.given)

        t, y = values[self.time.name].item(), np.concatenate([values[state.name] for state in self.states])
        y = promoted(y) if y.dtype == object else y
        return [*((t, y) if self._tfirst else (y, t)), *(form(variable, constant) for form in self._forms)]
