"""`params` and `initial` that are given as the path of a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerngen.errors import InputError, warn
from kerngen.extras import import_extra
from kerngen.inputs.arrays import by_name
from kerngen.inputs.labels import TableColumn
from kerngen.inputs.specify import require_model

_GROUPS = ("params", "initial")


def with_tables(model: Any, keywords: Mapping[str, Any], lone: bool = False) -> dict[str, Any]:
    """`keywords` with each table's columns in the place of its path. Either may give both kinds of input.

    With `lone`, a table of one row gives single values, and no batch.
    """
    paths = {what: keywords[what] for what in _GROUPS if isinstance(keywords.get(what), str | os.PathLike)}
    if not paths:
        return dict(keywords)
    require_model(model)
    import_extra("pyarrow", "tables", "Reading a table")
    from kerngen.inputs.sheets.read import read_table
    from kerngen.inputs.sheets.sheet import Doubt

    groups = {what: {} if what in paths else by_name(keywords.get(what), what) for what in _GROUPS}
    for path in dict.fromkeys(Path(os.path.expanduser(os.fsdecode(path))) for path in paths.values()):
        table = read_table(path, model)
        for notice in table.notices:
            if isinstance(notice, Doubt):
                warn(str(notice))
        for what, columns in zip(_GROUPS, (table.params, table.initial), strict=True):
            for name, values in columns.items():
                if name in groups[what]:
                    raise InputError(f"{name!r} is given twice, once by a column of {path}. Drop one.")
                groups[what][name] = (
                    values[0] if lone and table.rows == 1 else TableColumn(values, table.labels)
                )
    return {**keywords, **groups}
