"""Parameters and initial values whose last batch axis is the subject."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerngen.dosing.table import names_subjects
from kerngen.errors import InputError
from kerngen.inputs.arrays import Array, numbers
from kerngen.inputs.labels import labels_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model


class BySubject:
    """What `params` and `initial` give. Those that have batch axes become arrays, in the subjects' order."""

    def __init__(self, model: Model, groups: Mapping[str, Mapping[str, Any]], ids: Array) -> None:
        self._model, self._count = model, len(ids)
        self.groups = {what: dict(given) for what, given in groups.items()}
        self._axes: dict[tuple[str, str], int] = {}  # The subject's, for each that has one.
        for what, given in self.groups.items():
            for name, value in given.items():
                if (axis := self._subject_axis(name, value)) >= 0:
                    self._axes[what, name] = axis
                    given[name] = _by_id(name, value, ids)
        lengths = {key: self.groups[key[0]][key[1]].shape[axis] for key, axis in self._axes.items()}
        for (what, name), length in lengths.items():
            if self._count == 1 and max(lengths.values()) > 1:
                # One regimen for many patients.
                self._axes[what, name] += 1
                self.groups[what][name] = np.expand_dims(self.groups[what][name], self._axes[what, name])
            elif length not in (1, self._count):
                raise InputError(
                    f"{name!r} has {length:,} values on its last batch axis, which is for the {self._count:,} "
                    "subjects. To try each value on all subjects, give it an axis of its own, as a[:, None] does."
                )

    def _subject_axis(self, name: str, value: Any) -> int:
        declared = inventory(self._model)
        if any(table.name == name for table in declared.tables) or hasattr(value, "nnz"):
            return -1
        own = (
            declared.state_arrays[name].ndim
            if name in declared.state_arrays
            else int(name in declared.arrays)
        )
        return numbers(value, repr(name), "float64").ndim - 1 - own - (name in declared.matrices)

    @property
    def leading(self) -> tuple[int, ...]:
        """The batch axes before the subject's."""
        shapes = {name: self.groups[what][name].shape[:axis] for (what, name), axis in self._axes.items()}
        try:
            return np.broadcast_shapes(*shapes.values())
        except ValueError:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
            raise InputError(f"Before the subject's axis, these shapes do not broadcast: {listed}.") from None

    def taken(self, subjects: Array) -> dict[str, dict[str, Any]]:
        """The groups, for a last batch axis of these subjects."""
        groups = {what: dict(given) for what, given in self.groups.items()}
        for (what, name), axis in self._axes.items():
            if groups[what][name].shape[axis] > 1:
                groups[what][name] = np.take(groups[what][name], subjects, axis)
        return groups


def _by_id(name: str, value: Any, ids: Array) -> Array:
    """Rows that are labelled with an ID go to that subject, and others by position."""
    values = np.asarray(numbers(value, repr(name), "float64"))
    labels = {title.strip().upper(): cells for title, cells in labels_of({name: value}, {}).items()}
    title = "ID" if "ID" in labels else next(filter(names_subjects, labels), "INDEX")
    known, wanted = labels.get(title, ids[:0]), ids
    if not (known.dtype.kind in "fiu" and ids.dtype.kind in "fiu"):
        known, wanted = known.astype(str), ids.astype(str)
    # Labels of another name are IDs only if they are exactly these.
    if title != "ID" and not np.array_equal(np.sort(known), np.sort(wanted)):
        return values
    order = np.argsort(known, kind="stable")
    first, beyond = (np.searchsorted(known[order], wanted, side) for side in ("left", "right"))
    for subject in np.flatnonzero(beyond - first != 1)[:1]:
        raise InputError(
            f"{name!r} has {beyond[subject] - first[subject]} rows for subject {ids[subject]}, not one."
        )
    return np.asarray(values[order[first]])
