"""A Simulation's complex states and parameters. Users get copies, which follow the kept rows of their parts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array
from kerngen.inputs.complexes import value_parts
from kerngen.inputs.resident import usable
from kerngen.model.complexes.names import in_wholes, part_names, stem, whole_name
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results.complexes import complex_array
from kerngen.run.editing import Editor
from kerngen.run.kept import Kept

_STATES = ""  # Stands for all of them.


class ComplexEditor(Editor):
    """What users write into a copy is taken in when they next read, assign or advance."""

    def __init__(self, model: Model, kept: Kept, lists: Mapping[str, Array]) -> None:
        super().__init__(model, kept, lists)
        self._wholes = inventory(model).wholes - set(map(stem, map(whole_name, model.observables)))
        # Each copy, and what it held when it last agreed with its parts.
        self._copies: dict[str, tuple[Array, Array]] = {}
        places = {name: place for place, name in enumerate(kept.layout.states)}
        self._order = in_wholes(places)
        self._complex = [k for k, name in enumerate(self._order) if name not in places]
        self._re = [places[name if name in places else part_names(name)[0]] for name in self._order]
        self._im = [places[part_names(self._order[k])[1]] for k in self._complex]

    def all_states(self) -> Any:
        return self._copy(_STATES) if self._complex else self.states

    def lend(self, name: str) -> Any:
        if stem(name) in self._wholes:
            return self._copy(name)
        self._take_in()
        return super().lend(name)

    def assign(self, name: str, value: Any) -> None:
        if stem(name) in self._wholes:
            self._assign(name, value, f"run[{name!r}]")
        else:
            super().assign(name, value)
        self.refresh()

    def assign_states(self, value: Any) -> None:
        if self._complex:
            self._assign(_STATES, self._in_order(value, self._order), "run.y")
        else:
            super().assign_states(value)
        self.refresh()

    def collect(self) -> bool:
        self._take_in()
        return super().collect()

    def refresh(self) -> None:
        self._take_in()
        for name, (copy, before) in self._copies.items():
            copy[...] = before[...] = self._read(name)

    def _copy(self, name: str) -> Array:
        if name not in self._copies:
            self._copies[name] = self._read(name), self._read(name)
        self.refresh()
        return self._copies[name][0]

    def _assign(self, name: str, value: Any, title: str) -> None:
        copy = self._copy(name)
        if value is not copy:
            value = value.toarray() if hasattr(value, "toarray") else value
            re, im = (np.asarray(self._checked(copy, usable(part), title)) for part in value_parts(value))
            self._store(name, np.broadcast_to(complex_array(re, im), copy.shape))

    def _read(self, name: str) -> Array:
        if name != _STATES:
            return complex_array(*(Editor.lend(self, part) for part in part_names(name)))
        states = np.asarray(self.states)
        found = complex_array(states[..., self._re], np.zeros((), states.dtype))
        found.imag[..., self._complex] = states[..., self._im]
        return found

    def _store(self, name: str, values: Array) -> None:
        if name != _STATES:
            for part, numbers in zip(part_names(name), (values.real, values.imag), strict=True):
                self._put(part, Editor.lend(self, part), numbers)
            return
        for k in np.setdiff1d(np.nonzero(np.nan_to_num(values.imag))[-1], self._complex):
            raise InputError(f"run.y has a complex value for the real state {self._order[k]!r}.")
        states = np.array(self.states)
        states[..., self._re], states[..., self._im] = values.real, values.imag[..., self._complex]
        self.states[...] = states

    def _take_in(self) -> None:
        for name, (copy, before) in self._copies.items():
            edited = (copy != before) & ((copy == copy) | (before == before))
            if edited.any():
                # An edit that is refused is undone, or every later read would fail too.
                values, copy[...] = np.where(edited, copy, self._read(name)), before
                self._store(name, values)
                copy[...] = before[...] = values
