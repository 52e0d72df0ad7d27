"""A study's Solution, whose table has a row for each observation."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerngen.dosing.ragged import Ragged
from kerngen.extras import import_extra
from kerngen.inputs.arrays import Array
from kerngen.results.contents import ROLES, Contents
from kerngen.results.formats.files import as_path, save_contents
from kerngen.results.formats.schema import Names
from kerngen.results.formats.table import columns_of
from kerngen.results.solution import Solution
from kerngen.status import Status

_STATUS_NAMES = [status.name for status in Status]


@dataclass(frozen=True)
class Observations:
    """The table's `columns`, and which of its rows are observations."""

    columns: dict[str, Any]
    chosen: Array  # A mask.
    ragged: Ragged
    order: Array | None  # From subject by subject to the table's, unless that is the same.


class StudySolution(Solution):
    """The last batch axis is the subject, before any of samples. Saved times are each subject's observations."""

    def __init__(self, contents: Contents, observations: Observations) -> None:
        super().__init__(contents)
        self._observations = observations

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_observations": self._observations}

    def _columns(self, events: bool) -> dict[str, Any]:
        """With the statuses as numbers."""
        contents, observations = self._contents, self._observations
        axis = len(contents.shape) - 1 - contents.sampled
        # Inputs are shown only where they tell the table's repeats apart.
        arrays = {
            key: array
            for key, array in contents.arrays.items()
            if key == ("t",) or not ROLES[key[0]].is_input or any(n > 1 for n in array.shape[:axis])
        }
        if ("status",) in arrays:
            arrays["status",] = np.asarray(arrays["status",]).astype(np.int8)
        computed = columns_of(replace(contents, arrays=arrays), events)
        del computed["t"]
        for name, column in computed.items():
            items = observations.ragged.items(np.moveaxis(column, axis, -2))
            computed[name] = (items if observations.order is None else items[..., observations.order]).ravel()
        repeats = int(np.prod(np.delete(contents.shape, axis)))
        rows = observations.chosen if repeats == 1 else np.tile(np.flatnonzero(observations.chosen), repeats)
        names = Names()
        for name in computed:
            names.claim(name)
        return {names.claim(name): cells[rows] for name, cells in observations.columns.items()} | computed

    def to_dataframe(self, *, events: bool = False) -> Any:
        """A pandas row for each observation, in the table's order: its columns, the saved values and the status.

        The rows repeat for each member of further batch axes, and each sample. A column that has the name of a
        result gains an underscore. `events` is as for any Solution.
        """
        pandas, columns = import_extra("pandas", "tables", "to_dataframe"), self._columns(events)
        if not self._is_reduced:
            columns["status"] = pandas.Categorical.from_codes(
                columns["status"], _STATUS_NAMES, validate=False
            )
        return pandas.DataFrame(columns, copy=False)

    def _flat(self, events: bool) -> Contents:
        """The frame, as the writers of tables take it."""
        columns = {name: np.asarray(cells) for name, cells in self._columns(events).items()}
        if not self._is_reduced:
            columns["status"] = np.array(_STATUS_NAMES, object)[columns["status"]]
        shape = next(iter(columns.values())).shape
        return Contents(shape, {("label", name): cells for name, cells in columns.items()})

    def save(self, path: str | os.PathLike[str], *, events: bool = False) -> None:
        """Write the rows of `to_dataframe` as ``.csv`` or ``.parquet``, or the arrays as any Solution does."""
        is_table = as_path(path).suffix.lower() in (".csv", ".parquet")
        save_contents(self._flat(events) if is_table else self._contents, path)
