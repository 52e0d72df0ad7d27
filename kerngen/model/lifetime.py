"""Keeps what is worked out from a Model, for no longer than that Model lives."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

import sympy as sp

from kerngen.model.model import Model

T = TypeVar("T")


def detached(model: Model) -> Model:
    """The same model as another object, which can be held without keeping the first alive."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model))
    return twin


def altered(model: Model, params: Iterable[sp.Symbol] = (), **fields: Any) -> Model:
    """A twin with further `params`, which have no defaults, and with other `fields`. Those are not read again."""
    twin, scope = detached(model), model._scope
    named = {**scope.params, **{symbol.name: symbol for symbol in params}}
    fields["params"] = {symbol: model.params.get(symbol) for symbol in (*model.params, *named.values())}
    twin.__setstate__(fields | {"_scope": dataclasses.replace(scope, params=named, _found={})})
    return twin


class ModelCache(Generic[T]):
    """Decorates a function of a Model and hashable arguments. Its results may hold only a `detached` model.

    It keeps the 64 latest, so that a program which holds many models cannot run out of mappings.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        @functools.lru_cache(maxsize=64)
        def holder(model: Callable[[], Model], *arguments: Hashable) -> weakref.WeakKeyDictionary[Model, T]:
            return weakref.WeakKeyDictionary({model(): function(model(), *arguments)})

        self._holder, self.cache_clear, self.cache_info = holder, holder.cache_clear, holder.cache_info

    def __call__(self, model: Model, *arguments: Hashable) -> T:
        return self._holder(weakref.ref(model), *arguments)[model]
