"""The figure of a fit: the sorted losses, and the best fit over the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.extras import import_extra
from kerngen.inputs.arrays import Array
from kerngen.results.plots.notebook import show_once

MOST_PANELS, MOST_SERIES = 11, 10
_COLUMNS = 3


@dataclass(frozen=True)
class Series:
    """One condition: its data, and the model's curve."""

    times: Array
    data: Array
    curve_times: Array
    curve: Array
    label: str = ""


@dataclass(frozen=True)
class Panel:
    """One measured quantity."""

    title: str
    series: Sequence[Series]
    axis: str = "time"


def figure(losses: Array, what: str, panels: Sequence[Panel], ax: Any = None) -> Any:
    """`losses` are those of each `what`. Given axes are filled in order, as far as they go."""
    panels = panels[:MOST_PANELS]
    if ax is None:
        count = 1 + len(panels)
        rows = -(-count // _COLUMNS)
        columns = -(-count // rows)
        pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
        made = pyplot.figure(figsize=(4.4 * columns, 3.4 * rows), layout="constrained")
        ax = [made.add_subplot(rows, columns, 1 + k) for k in range(count)]
    first, *others = np.ravel(np.array(ax, object))
    _waterfall(first, losses, what)
    for axes, panel in zip(others, panels, strict=False):
        _over_data(axes, panel)
    show_once(first.figure)
    return first.figure


def _waterfall(axes: Any, losses: Array, what: str) -> None:
    """A plateau is an optimum that several starts found."""
    found = np.sort(losses[np.isfinite(losses)])
    axes.plot(1 + np.arange(len(found)), found, ".")
    missing = len(losses) - len(found)
    axes.set(xlabel=f"{what}, by rank" + f" ({missing:,} have no loss)" * bool(missing), ylabel="loss")
    axes.locator_params(axis="x", integer=True)
    if len(found):
        size = abs(found[0]) or 1.0
        if found[-1] - found[0] > 30 * size:
            axes.set_yscale("log") if found[0] > 0 else axes.set_yscale("symlog", linthresh=size)
        elif found[-1] - found[0] < 1e-4 * size:
            # Or the solver's own error would look like many optima.
            axes.set_ylim(found[0] - 1e-3 * size, found[0] + 1e-3 * size)


def _over_data(axes: Any, panel: Panel) -> None:
    shown = panel.series[:MOST_SERIES]
    for series in shown:
        style = "-" if len(series.curve) > 1 else "_"
        [line] = axes.plot(series.curve_times, series.curve, style, label=series.label)
        axes.plot(series.times, series.data, "o", color=line.get_color(), markersize=3.5)
    axes.set_title(panel.title, parse_math=False)
    axes.set_xlabel(panel.axis, parse_math=False)
    times = np.concatenate([np.zeros(0), *(series.times[np.isfinite(series.times)] for series in shown)])
    if len(times) and times.min() > 0 and np.median(times) < times.max() / 50:
        axes.set_xscale("log")
    if len(shown) > 1 and all(series.label for series in shown):
        for text in axes.legend(fontsize="x-small").get_texts():
            text.set_parse_math(False)
