"""What names the rows of the inputs: a pandas index, or a table's other columns. Results carry these labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array


@dataclass(frozen=True, eq=False)
class TableColumn:
    """An input that was read from a file, with the labels of that file's rows."""

    values: Array
    labels: Mapping[str, Array]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)


def labels_of(columns: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Array]:
    """The labels that come with `columns`. The index of `others` gives none, but must agree."""
    indexes = _indexes(columns)
    _require_one_index(indexes | _indexes(others))
    sources = {id(c.labels): (name, c.labels) for name, c in columns.items() if isinstance(c, TableColumn)}
    levels = [(name, _levels(index)) for name, index in list(indexes.items())[:1]]
    found: dict[str, tuple[str, Array]] = {}
    for name, labels in (*levels, *sources.values()):
        for title, values in labels.items():
            first, known = found.setdefault(title, (name, values))
            if known is not values and not np.array_equal(known.astype(str), values.astype(str)):
                raise InputError(
                    f"{first!r} and {name!r} come with different labels in {title!r}, and rows are paired by "
                    "position. Give both the same rows, in the same order."
                )
    return {title: values for title, (_, values) in found.items()}


def _indexes(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: c.index for name, c in columns.items() if hasattr(getattr(c, "index", None), "nlevels")}


def _require_one_index(indexes: Mapping[str, Any]) -> None:
    for name, other in indexes.items():
        first, index = next(iter(indexes.items()))
        if not other.equals(index):
            is_shuffled = len(other) == len(index) and set(other) == set(index)
            fault = "the same index in different orders" if is_shuffled else "different indexes"
            raise InputError(
                f"{first!r} and {name!r} have {fault} ({_shown(index)} against {_shown(other)}), and rows are "
                "paired by position. Reindex one, or pass .to_numpy()."
            )


def _shown(index: Any) -> str:
    return ", ".join(f"{label!s:.20}" for label in index[:4]) + ", ..." * (len(index) > 4)


def _levels(index: Any) -> dict[str, Array]:
    """Unless it only counts the rows."""
    if index.names == [None] and np.array_equal(index, np.arange(len(index))):
        return {}
    labels = {}
    for level, name in enumerate(index.names):
        values = np.asarray(index.get_level_values(level))
        title = str(name) if name is not None else "index" if index.nlevels == 1 else f"level_{level}"
        is_number = values.dtype.kind in "fiu"
        labels[title] = (
            values if is_number else np.array(list(map(str, index.get_level_values(level))), object)
        )
    return labels
