"""Choosing the picture that suits a solution."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kerngen.errors import InputError, suggest
from kerngen.extras import import_extra
from kerngen.results.contents import ROLES, Contents, Key
from kerngen.results.formats.atomic import check_writable, replacing
from kerngen.results.formats.describe import count_failures, heading
from kerngen.results.plots import panels

_MAX_PANELS = 12
_FEW_TRAJECTORIES = 10
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_picture_path(path: Path) -> None:
    """Refuse what `save_plot` would refuse, so that no solve is wasted."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is no picture: the name must end in one of {', '.join(_SUFFIXES)}.")
    import_extra("matplotlib", "plot", "Plotting")
    check_writable(path)


def save_plot(contents: Contents, path: Path, phase: Sequence[str] | None = None) -> None:
    """Draw without pyplot, which would look for a display."""
    figure = _draw(contents, (), phase, import_extra("matplotlib.figure", "plot", "Plotting").Figure)
    with replacing(path) as draft:
        figure.savefig(os.fspath(draft), dpi=130, format=path.suffix[1:].lower())


def plot(contents: Contents, names: Sequence[str], phase: Sequence[str] | None) -> Any:
    return _draw(contents, names, phase, import_extra("matplotlib.pyplot", "plot", "Plotting").figure)


def _choose(contents: Contents, names: Sequence[str]) -> list[Key]:
    known = {key[1]: key for key in contents.having("value", "summary", "value_mean", "summary_mean")}
    for name in names:
        if name not in known:
            raise InputError(f"Cannot plot {name!r}: no saved value has that name. {suggest(name, known)}")
    if not known or not math.prod(contents.shape):
        raise InputError("There is nothing to plot: the solution holds no values.")
    return [known[name] for name in names or known]


def _draw(contents: Contents, names: Sequence[str], phase: Sequence[str] | None, new_figure: Any) -> Any:
    if phase is not None and (len(phase) != 2 or names):
        raise InputError("phase takes two names, as in plot(phase=('x', 'y')), and no other names beside it.")
    keys = _choose(contents, phase or names)
    if phase and contents.timed and ROLES[keys[0][0]].timed != ROLES[keys[1][0]].timed:
        raise InputError("A phase portrait cannot pair a value over time with a summary.")
    batch = panels.Batch(contents)
    caption = heading(contents)
    if failed := count_failures(contents):
        caption += f", {failed:,} failed"
    if not names and len(keys) > _MAX_PANELS:
        caption += f" (the first {_MAX_PANELS} of {len(keys)} values)"
        keys = keys[:_MAX_PANELS]
    count = 1 if phase else len(keys)
    columns = 1 if count <= 3 else 2 if count <= 8 else 3
    rows = math.ceil(count / columns)
    size = (3 + 4 * columns, 5.5 if count == 1 else 1 + 2.3 * rows)
    figure = new_figure(figsize=size, layout="constrained")
    figure.suptitle(panels.plain(caption))
    if phase:
        panels.phase_portrait(figure.add_subplot(), batch, *keys)
    else:
        for position, key in enumerate(keys, start=1):
            _panel_for(batch, key)(figure.add_subplot(rows, columns, position), batch, key)
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        across = 2 if max(map(len, entries)) > 18 else 4
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=across, frameon=False)
    return figure


def _panel_for(batch: panels.Batch, key: Key) -> Any:
    contents = batch.contents
    if contents.timed and ROLES[key[0]].timed:
        return panels.curves if batch.size <= _FEW_TRAJECTORIES else panels.bands
    inputs = [contents.swept(axis) for axis in batch.member_axes]
    if len(inputs) == 1 and len(inputs[0]) == 2:
        return panels.coloured_points
    if len(inputs) == 1 and len(inputs[0]) <= 1 and (inputs[0] or batch.size <= _FEW_TRAJECTORIES):
        return panels.line
    if len(inputs) == 2 and all(len(keys) == 1 for keys in inputs):
        return panels.heat_map
    return panels.histogram if batch.size > 1 else panels.lone_value
