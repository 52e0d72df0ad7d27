"""PEtab's simulation table."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array
from kerngen.petab.listing import library
from kerngen.petab.measurements import Measurement


def simulation_table(measurements: Sequence[Measurement], values: Array) -> Any:
    """For `values` of shape B + (M,)."""
    pandas = library("pandas")
    columns = dict.fromkeys(column for each in measurements for column in each.row.cells)
    frame = pandas.DataFrame(
        {name: _typed(name, [each.row.text(name) for each in measurements]) for name in columns}
    )
    frame = frame.drop(columns="simulation", errors="ignore").rename(columns={"measurement": "simulation"})
    if values.ndim > 1:
        index = pandas.MultiIndex.from_product(list(map(range, values.shape)))
        frame = frame.take(index.get_level_values(-1)).set_axis(index)
    return frame.assign(simulation=values.ravel())


def _typed(name: str, cells: list[str]) -> Any:
    """Numbers where PEtab's library would read numbers, and NaN for an empty cell."""
    if name in ("time", "observableParameters", "noiseParameters") or not any(cells):
        with contextlib.suppress(ValueError):
            return np.array([float(cell or "nan") for cell in cells])
    return [cell or np.nan for cell in cells]
