"""The index of pandas inputs, which results carry as labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.inputs.arrays import Array


def labels_of(columns: Mapping[str, Any]) -> dict[str, Array]:
    """Each level of the index that the Series among `columns` share, unless it only counts the rows."""
    indexes = {name: c.index for name, c in columns.items() if hasattr(getattr(c, "index", None), "nlevels")}
    if not indexes:
        return {}
    (first, index), *others = indexes.items()
    differing = {name: other for name, other in others if not other.equals(index)}
    for name, other in differing.items():
        if len(other) == len(index) and set(other) == set(index):
            raise InputError(
                f"{first!r} and {name!r} have the same index in different orders, and rows are paired by "
                "position. Reindex one, or pass .to_numpy()."
            )
    if differing or (index.names == [None] and np.array_equal(index, np.arange(len(index)))):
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
