"""The real model that a complex one stands for: each complex name becomes two."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from kerngen.errors import ModelError
from kerngen.model.arguments import MAX_STATES, mass_entries
from kerngen.model.complexes.names import in_parts, part_names, stem
from kerngen.model.complexes.pairs import ZERO
from kerngen.model.complexes.splitter import Splitter, symbol_parts
from kerngen.model.event import Event
from kerngen.model.expressions import name_of
from kerngen.model.matrices import Entries
from kerngen.model.ranges import Ranges
from kerngen.model.reader import Reader

Fields = Mapping[str, Any]  # Of a Model.


def real_fields(written: Fields) -> dict[str, Any]:
    return _Lowering(written).fields()


def _default_parts(default: Any) -> list[Any]:
    if default is None:
        return [None, None]
    if isinstance(default, Entries):
        return [Entries(default.matrix, np.array(part(default.values))) for part in (np.real, np.imag)]
    return [np.real(default), np.imag(default)]


class _Lowering:
    def __init__(self, written: Fields) -> None:
        self._written, self._scope = written, written["_scope"]
        self._names = set(self._scope.complex)
        self._splitter = Splitter(self._names & set(map(stem, self._scope.names())))

    def fields(self) -> dict[str, Any]:
        written, scope = self._written, self._scope
        if (count := len(in_parts(scope.states, self._names))) > MAX_STATES:
            raise ModelError(
                f"The model has {count:,} states, with each complex one as two; the limit is {MAX_STATES:,}."
            )
        arguments = {key: written[key] for key in ("name", "time", "calculus")} | {
            "rhs": (rhs := self._ordered("rhs", "The equation of {!r}")),
            "algebraic": self._ordered("algebraic", "The constraint of {!r}"),
            "initial": self._ordered("initial", "The initial value of {!r}"),
            "history": self._ordered("history", "The history of {!r}") if "history" in written else None,
            "params": self._params(),
            "mass": None if written["mass"] is None else self._mass(list(map(name_of, rhs))),
            "noise": self._noise(),
            "events": list(map(self._event, written["events"])),
            "observables": self._observables(),
        }
        fields = Reader(arguments, Ranges(self._by_part(written["_axes"]))).fields()
        # Only the declared shape can tell that of a part which no formula reads.
        fields["_matrices"] = fields["_scope"].matrices = self._by_part(scope.matrices)
        lengths = self._by_part(written.get("_lengths", {}))
        return fields | {"_wholes": frozenset(self._names), "_lengths": lengths}

    def _by_part(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        return {part: fact for name, fact in facts.items() for part in in_parts([name], self._names)}

    def _assigned(self, values: Mapping[Any, sp.Basic], where: Callable[[str], str]) -> dict[Any, sp.Basic]:
        """By the parts of each state or parameter."""
        found: dict[Any, sp.Basic] = {}
        for key, value in values.items():
            name = name_of(key)
            if stem(name) in self._names:
                pair = self._splitter.split(value, where(name))
                found |= zip(symbol_parts(self._scope.find(name)), pair, strict=True)
            else:
                remedy = f"List {stem(name)!r} in complex=, or take the re, im or Abs of the formula."
                found[key] = self._splitter.real(value, where(name), remedy)
        return found

    def _ordered(self, field: str, where: str) -> dict[Any, sp.Basic]:
        found = self._assigned(self._written[field], where.format)
        keys = {name_of(key): key for key in found}
        return {keys[name]: found[keys[name]] for name in self._parts(self._written[field])}

    def _parts(self, keys: Iterable[Any]) -> list[str]:
        return in_parts(map(name_of, keys), self._names)

    def _params(self) -> dict[sp.Basic, Any]:
        found: dict[sp.Basic, Any] = {}
        for key, default in self._written["params"].items():
            if stem(name_of(key)) in self._names:
                found |= zip(symbol_parts(key), _default_parts(default), strict=True)
            else:
                found[key] = default
        return found

    def _observables(self) -> dict[str, sp.Basic]:
        pairs = {
            name: self._splitter.split(formula, f"The observable {name!r}")
            for name, formula in self._written["observables"].items()
        }
        # One may have the name of a parameter, which stays as it is.
        names = {stem(name) for name, pair in pairs.items() if pair.im is not ZERO}
        for name in sorted((names - self._names) & set(map(stem, self._scope.names()))):
            raise ModelError(f"The complex observable {name!r} has the name of a real parameter. Rename it.")
        self._names |= names
        found = {name: pair.re for name, pair in pairs.items()}
        for name, pair in pairs.items():
            found |= zip(part_names(name), pair, strict=True) if stem(name) in self._names else ()
        return {name: found[name] for name in self._parts(pairs)}

    def _mass(self, order: list[str]) -> sp.Matrix:
        places = {name: place for place, name in enumerate(order)}
        rows = [[places[part] for part in self._parts([state])] for state in self._written["rhs"]]
        mass = sp.zeros(len(order))
        for (i, j), entry in mass_entries(self._written["mass"]).items():
            a, b = entry.as_real_imag()
            if len(rows[i]) == 1 and (b != 0 or len(rows[j]) == 2):
                raise ModelError(f"mass makes the equation of the real state {order[rows[i][0]]!r} complex.")
            for row, entries in zip(rows[i], ((a, -b), (b, a)), strict=False):
                for column, value in zip(rows[j], entries, strict=False):
                    mass[row, column] = value
        return mass

    def _noise(self) -> dict[Any, Any]:
        """A Wiener process is real, and one of a state's own drives both its parts."""
        noise, where = self._written["noise"], "The noise of {!r}".format
        if all(isinstance(row, tuple) for row in noise.values()):
            columns = [dict(zip(noise, column, strict=True)) for column in zip(*noise.values(), strict=True)]
            split = [self._assigned(column, where) for column in columns]
        else:
            states = (state for state in self._written["states"] if state in noise)
            split = [self._assigned({state: noise[state]}, where) for state in states]
            split = [
                {k: g for k, g in column.items() if g is not ZERO} or dict([column.popitem()])
                for column in split
            ]
            if all(len(column) == 1 for column in split):
                return {key: g for column in split for key, g in column.items()}
        keys = dict.fromkeys(key for column in split for key in column)
        return {key: [column.get(key, ZERO) for column in split] for key in keys}

    def _event(self, event: Event) -> Event:
        title = f"event {event.name!r}"

        def real(formula: sp.Basic | None, where: str = f"The schedule of {title}") -> sp.Basic | None:
            return None if formula is None else self._splitter.real(formula, where)

        return dataclasses.replace(
            event,
            when=real(event.when, f"The condition of {title}"),
            at=None if event.at is None else list(map(real, event.at)),
            every=real(event.every),
            times=real(event.times),
            delay=real(event.delay, f"The delay of {title}"),
            priority=real(event.priority, f"The priority of {title}"),
            set=self._assigned(event.set or {}, lambda name: f"The value to which {title} sets {name!r}"),
        )
