"""Rows of totals and statistics, which must not be solved as trajectories.

A label alone seldom proves one: "median" can name a scenario, "SD" a state and "Max" a patient.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kerngen.errors import InputError
from kerngen.inputs.sheets.sheet import Column, Sheet, mask


class _Statistic(NamedTuple):
    words: str
    of: Callable[[NDArray[np.float64]], Any]
    # An ordinary row often equals an extreme or a count, so one such label proves nothing.
    by_chance: bool = False


_TOTAL = _Statistic("((grand|sub)[ -]?)?(total[se]?|sums?|summe|gesamt|somme|suma)", np.sum)
_MEAN = _Statistic("mean|average|avg|mittelwert|moyenne|promedio", np.mean)
_SPREAD = r"std|std?\.? ?dev|stabw|standard deviation"
_STATISTICS = [
    _TOTAL,
    _MEAN,
    _Statistic("median", np.median),
    _Statistic(rf"s\.?d|{_SPREAD}", np.std),
    _Statistic(rf"s\.?d|{_SPREAD}", lambda values: values.std(ddof=1)),
    _Statistic("sem?|standard error", lambda values: values.std(ddof=1) / len(values) ** 0.5),
    _Statistic("var|variance", lambda values: values.var(ddof=1)),
    _Statistic("min|minimum", np.min, by_chance=True),
    _Statistic("max|maximum", np.max, by_chance=True),
    _Statistic("n|count", len, by_chance=True),
]
_ANY = "|".join(statistic.words for statistic in _STATISTICS) + "|cv|rsd|iqr|range|geomean|geometric mean"
# These name little else.
_CLEAR = f"{_TOTAL.words}|{_MEAN.words}|{_SPREAD}"
# As in "Mean:", "Std. Dev.", "CV %" and "Total (n = 3)".
_ALONE = r"^[[:punct:] ]*({})[[:punct:] ]*(\(.*\))?:?$"
_WITHIN = r"\b({})\b"
_FEWEST_ROWS = 2
# The suspects at each end of a column whose numbers are tested.
_TESTED = 4


class Footers:
    """The rows of a sheet that its `labels` make suspect."""

    def __init__(self, sheet: Sheet, labels: Sequence[Column]) -> None:
        self._sheet = sheet
        self._labels = [column for column in labels if column.text is not None and not column.empty().all()]
        # In one call, since the pattern is slow to compile.
        texts = pa.chunked_array([column.text for column in self._labels], pa.string())
        cells = texts.cast(pa.large_string()).combine_chunks()
        found = mask(pc.match_substring_regex(cells, _WITHIN.format(_ANY), ignore_case=True))
        marked = zip(self._labels, found.reshape(len(self._labels), len(sheet.rows)), strict=True)
        self._marked = [(column, marks) for column, marks in marked if marks.any()]

    def check_labels(self) -> None:
        """Refuse the names of statistics that end a table, or stand among numbered rows."""
        for column, _ in self._marked:
            alone = _matching(column, _ALONE.format(_ANY))
            first = int(alone.argmax())
            if not first or len(alone) <= _FEWEST_ROWS:
                continue
            at_end, is_clear = alone[first:].all(), _matching(column, _ALONE.format(_CLEAR)).any()
            # Rows such as p5, median and p95 are scenarios.
            numbered = (alone | _matching(column, r"\d" if at_end else r"^\d+$")).all()
            if numbered:
                is_footer = is_clear or column is self._labels[0]
            else:
                is_footer = is_clear and at_end and first >= _FEWEST_ROWS
            if is_footer:
                raise self._refusal(column, first)

    def check_numbers(self, numbers: Sequence[NDArray[np.float64]]) -> None:
        """Refuse a row whose numbers are the statistic that its label names, or an unnamed last row of sums."""
        whole = [column for column in numbers if not np.isnan(column).any()]
        for column, marks in self._marked:
            suspects, ordinary = np.flatnonzero(marks), np.flatnonzero(~marks)
            labels = {k: column.cell(k).lower() for k in (*suspects[:_TESTED], *suspects[-_TESTED:])}
            for index, label in labels.items():
                for statistic in _STATISTICS:
                    is_alone = statistic.by_chance and len(set(labels.values())) == 1
                    if is_alone or not re.search(_WITHIN.format(statistic.words), label):
                        continue
                    # A total may also stand above what it adds up.
                    groups = [ordinary[ordinary < index], *[ordinary] * (statistic is _TOTAL)]
                    if any(_is_statistic(whole, index, rows, statistic) for rows in groups):
                        raise self._refusal(column, index)
        last = len(self._sheet.rows) - 1
        for column in self._labels[:1]:
            is_unnamed = column.empty().argmax() == last
            if is_unnamed and any(_is_statistic(whole, last, np.arange(last), s) for s in (_TOTAL, _MEAN)):
                raise self._refusal(column, last)

    def _refusal(self, column: Column, index: int) -> InputError:
        label = repr(column.cell(index)[:40]) if column.cell(index) else "the row with no label"
        return InputError(
            f"{self._sheet.place(column, index)}: {label} looks like a row of totals or statistics, not a "
            "trajectory. Delete the row, or give it another label."
        )


def _matching(column: Column, pattern: str) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(column.text, pattern, ignore_case=True))


def _is_statistic(
    columns: Sequence[NDArray[np.float64]], index: int, rows: NDArray[Any], statistic: _Statistic
) -> bool:
    """Whether in every column, but for rounding, the row at `index` is this statistic of `rows`."""
    if len(rows) < _FEWEST_ROWS or not columns:
        return False
    with np.errstate(all="ignore"):
        return all(_is_rounded(column[index], statistic.of(column[rows])) for column in columns)


def _is_rounded(stated: float, exact: float) -> bool:
    gap = abs(stated - exact)
    return gap <= 0.005 * abs(exact) or (gap <= 0.05 * abs(exact) and stated == float(f"{exact:.2g}"))
