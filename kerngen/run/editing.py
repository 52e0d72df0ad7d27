"""A Simulation's states and parameters by name, as arrays that users may change."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kerngen.errors import InputError, MissingName, suggest
from kerngen.inputs.arrays import Array, broadcasts_to, numbers
from kerngen.inputs.matrices import entries, whole
from kerngen.inputs.resident import usable
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.run.kept import Kept
from kerngen.wording import listing


class Editor:
    """Lends live views of the kept rows, in which the kernel finds the edits. Indexed parameters are on the host.

    Those are `lists`, which nothing changes in place, so that windows' results can share them. Users get a copy.
    """

    def __init__(self, model: Model, kept: Kept, lists: Mapping[str, Array]) -> None:
        self._model, self._kept, self.lists = model, kept, lists
        self._views: dict[str, Any] = {}
        self._lent_lists: dict[str, Array] = {}
        self._matrices, self.is_lending = inventory(model).matrices, False

    @cached_property
    def _rows(self) -> dict[str, Any]:
        """By name: one kept row, or a grid of them for an array of states."""
        layout = self._kept.layout
        rows: dict[str, Any] = {name: layout.row("states") + k for k, name in enumerate(layout.states)}
        for name, elements in inventory(self._model).state_arrays.items():
            rows[name] = np.vectorize(rows.get)(elements)
        return rows | {name: layout.row("params") + k for k, name in enumerate(layout.params)}

    @cached_property
    def states(self) -> Any:
        self.is_lending, rows = True, self._kept.layout.rows("states")
        return self._kept.view(np.arange(rows.start, rows.stop))

    def all_states(self) -> Any:
        return self.states

    def refresh(self) -> None:
        """After the kept rows have changed. Views of them need nothing."""

    def is_state(self, name: str) -> bool:
        return name not in self.lists and name not in self._kept.layout.params

    def lend(self, name: str) -> Any:
        if name not in self._views:
            self._views[name], self.is_lending = self._view(name), True
        if self._views[name] is not None:
            return self._views[name]
        # The elements of this array lie unevenly among the other states, so no view can hold them.
        values = np.asarray(self.states)[..., self._rows[name] - self._kept.layout.row("states")]
        values.flags.writeable = False
        return values

    def _view(self, name: str) -> Any:
        if name in self.lists:
            values = self.lists[name]
            self._lent_lists[name] = np.broadcast_to(values, (*self._kept.shape, values.shape[-1])).copy()
            if name in self._matrices:
                self._lent_lists[name] = whole(self._lent_lists[name], self._matrices[name])
            return self._lent_lists[name]
        if name in self._rows:
            return self._kept.view(np.asarray(self._rows[name]))
        if name in self._model.observables:
            hint = "It is an observable: read it from a window's Solution, and change what it is made of."
        elif name in (table.name for table in inventory(self._model).tables):
            hint = "It is a table, which stays as it was at the start."
        else:
            hint = suggest(name, [*self._rows, *self.lists])
        raise MissingName(f"There is no state or parameter named {name!r}. {hint}")

    def assign(self, name: str, value: Any) -> None:
        self._put(name, self.lend(name), value)

    def _put(self, name: str, array: Any, value: Any) -> None:
        if (matrix := self._matrices.get(name)) and value is not array:
            value = whole(np.asarray(entries(usable(value), name, matrix, self._kept.layout.dtype)), matrix)
        if self._views[name] is not None:
            self._write(array, value, f"run[{name!r}]")
            return
        states = np.array(self.states)
        columns = self._rows[name] - self._kept.layout.row("states")
        states[..., columns] = np.asarray(self._checked(array, value, f"run[{name!r}]"))
        self.states[...] = states

    def assign_states(self, value: Any) -> None:
        self._write(self.states, self._in_order(value, self._kept.layout.states), "run.y")

    def _in_order(self, value: Any, states: Sequence[str]) -> Any:
        """A data frame's columns go by name, as in `initial`, unless none has that of a state."""
        names = [str(name) for name in getattr(value, "columns", ())]
        if not set(names).isdisjoint(states):
            if sorted(names) != sorted(states):
                raise InputError(
                    f"run.y needs one column for each of {listing(states)}, and not {listing(names)}. "
                    "To change only some, assign run[name]."
                )
            value = np.asarray(value)[:, [names.index(name) for name in states]]
        return value

    def _write(self, array: Any, value: Any, title: str) -> None:
        # After `run["x"] += 1`, Python assigns the array to itself.
        if value is not array:
            values = self._checked(array, value, title)
            array[...] = np.asarray(values) if isinstance(array, np.ndarray) else values

    def _checked(self, array: Any, value: Any, title: str) -> Any:
        values = numbers(usable(value), title, self._kept.layout.dtype)
        own = array.shape[len(self._kept.shape) :]
        # Unlike in NumPy, a column is not spread over all the states.
        if not broadcasts_to(values.shape, array.shape) or (
            own and values.ndim and values.shape[-len(own) :] != own
        ):
            raise InputError(
                f"{title} has shape {array.shape}, and cannot take values of shape {values.shape}."
            )
        return values

    def collect(self) -> bool:
        """Take in what has been written so far. Returns whether `lists` has changed."""
        if self._kept.gpu is not None:
            self._kept.gpu.wait_for_others()
        # An entry outside a pattern is refused before any edit is taken in.
        listed = {
            name: entries(lent, name, self._matrices[name], "float64") if name in self._matrices else lent
            for name, lent in self._lent_lists.items()
        }
        changed = False
        for name, lent in listed.items():
            old = self.lists[name]
            edited = ((lent != old) & ((lent == lent) | (old == old))).any(axis=-1)
            if edited.any():
                self._kept.mark_edited(edited)
                self.lists, changed = {**self.lists, name: lent.copy()}, True
        return changed
