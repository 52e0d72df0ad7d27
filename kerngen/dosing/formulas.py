"""What a loss or a summary may read of the records."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kerngen.dosing.ragged import Ragged
from kerngen.dosing.records import Records
from kerngen.errors import InputError
from kerngen.inputs.options import Options
from kerngen.model.model import Model
from kerngen.model.previous import Text
from kerngen.model.scope import symbols_by_name


def data_for(model: Model, records: Records, observations: Ragged, options: Options) -> dict[str, Any]:
    """Those that are given, and the columns that the loss names. MDV 1 makes these missing."""
    table, data = records.table, dict(options.data)
    headers = {header.casefold(): header for header in table.headers} | {h: h for h in table.headers}
    for name in sorted(_names_in(_terms(options)) - data.keys()):
        header = headers.get(name, headers.get(name.casefold()))
        if header is not None and name not in model.symbols:
            values = records.column(header).astype(np.float64)
            if "MDV" in table.items:
                values[records.column(table.items["MDV"]) > 0] = np.nan
            data[name] = observations.padded(values[records.observed])
    return data


def refuse_time(model: Model, options: Options) -> None:
    """Where TIME starts again, only the model's own formulas are put on its clock."""
    summaries = options.summaries.values() if isinstance(options.summaries, Mapping) else ()
    if model.time.name in _names_in([*_terms(options), *(getattr(s, "expression", 0) for s in summaries)]):
        raise InputError(
            f"TIME starts again in these records, so a loss or a summary cannot read {model.time.name!r}. Give "
            "the model an observable that does."
        )


def _terms(options: Options) -> list[Any]:
    return list(options.loss) if isinstance(options.loss, list | tuple) else [options.loss]


def _names_in(formulas: Iterable[Any]) -> set[str]:
    """Every name that they may read, and some more."""
    formulas = list(formulas)
    symbols = symbols_by_name(formulas)
    texts = [each for each in formulas if isinstance(each, str)]
    texts += [name for name, symbol in symbols.items() if isinstance(symbol, Text)]
    return {*symbols, *texts, *re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w(])", " ".join(texts))}
