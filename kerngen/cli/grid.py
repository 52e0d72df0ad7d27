"""Laying a table's rows and the swept flags along the axes of one grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.cli.reporting import report
from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.inputs.labels import TableColumn
from kerngen.model.complexes.names import whole_name
from kerngen.model.inventory import inventory
from kerngen.model.model import Model


@dataclass
class Grid:
    """Arrays that broadcast to the grid, each still as small as it came."""

    params: dict[str, Any] = field(default_factory=dict)
    initial: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    is_one_point: bool = False


def build_grid(
    model: Model,
    params: Mapping[str, Any],
    initial: Mapping[str, Any],
    table: Path | None,
    decimal: str | None,
    encoding: str | None,
    subjects: bool = False,
) -> Grid:
    """The table's rows lie along the first axis, then each swept parameter, then each swept initial value.

    With `subjects`, the last axis is theirs, and the table's rows lie along that.
    """
    declared = inventory(model)
    # For these a list is one value, not a sweep.
    whole = {*declared.arrays, *declared.state_arrays, *(data.name for data in declared.tables)}
    matrices = {
        *declared.matrices,
        *(name for name, names in declared.state_arrays.items() if names.ndim == 2),
    }
    matrices |= {data.name for data in declared.tables if data.name and data.values.ndim == 2}
    # A complex one's parts have its shape.
    for name in (*params, *initial) if model.complex else ():
        for names in (whole, matrices):
            names |= {name} if whole_name(name) in names else set()
    for name, value in (*params.items(), *initial.items()):
        if np.ndim(value) == 2 and name not in matrices:
            raise InputError(f"{name!r} is no matrix, so its values take no semicolons. Write {name}=A,B,C.")
        if np.ndim(value) < 2 and name in declared.matrices:
            raise InputError(f"{name!r} is a matrix: give it row after row, as in --param '{name}=1,2;3,4'.")
    swept = [
        name for name, value in (*params.items(), *initial.items()) if np.ndim(value) and name not in whole
    ]
    grid = (
        Grid(is_one_point=not swept)
        if table is None
        else _table_grid(model, table, decimal, encoding, 0 if subjects else len(swept))
    )
    for group in (grid.params, grid.initial) * subjects:
        group.update({name: TableColumn(column, grid.labels) for name, column in group.items()})
    for flag, given, group in (("--param", params, grid.params), ("--initial", initial, grid.initial)):
        for name, value in given.items():
            if name in group:
                raise InputError(f"{name!r} is given by both {flag} and a column of {table}. Drop one.")
            if name in swept:
                value = np.reshape(value, (-1, *[1] * (len(swept) - 1 - swept.index(name) + subjects)))
            group[name] = np.atleast_1d(value) if name in declared.arrays else value
    return grid


def _table_grid(model: Model, path: Path, decimal: str | None, encoding: str | None, later_axes: int) -> Grid:
    import_extra("pyarrow", "tables", "--params")
    from kerngen.inputs.sheets.read import read_table

    table = read_table(path, model, decimal, encoding)
    for notice in table.notices:
        report("Note", notice)
    added = tuple(range(1, 1 + later_axes))
    params, initial, labels = (
        {name: np.expand_dims(column, added) for name, column in group.items()}
        for group in (table.params, table.initial, table.labels)
    )
    return Grid(params, initial, labels)
