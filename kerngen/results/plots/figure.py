"""Choosing the picture that suits a solution."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.extras import import_extra
from kerngen.model.complexes.names import in_parts, stem, whole_name
from kerngen.model.ranges import split_name
from kerngen.results.complexes import COMPLEX
from kerngen.results.contents import ENDED_BY, ROLES, Contents, Key, title
from kerngen.results.formats.atomic import check_writable, replacing
from kerngen.results.formats.describe import count_failures, heading
from kerngen.results.plots import fields, outcomes, panels
from kerngen.results.plots.notebook import show_once
from kerngen.wording import listing

_MAX_PANELS = 12
_FEW_TRAJECTORIES = 10
_OVERLAID = {panels.curves, panels.bands, panels.line, panels.histogram}
_DRAWN = ("value", "summary", "value_mean", "value_var", "summary_mean", "summary_var", "event_count")
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_picture_path(path: Path) -> None:
    """Refuse what `write_picture` would refuse, so that no solve is wasted."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is no picture: the name must end in one of {', '.join(_SUFFIXES)}.")
    import_extra("matplotlib", "plot", "Plotting")
    check_writable(path)


def save_plot(contents: Contents, path: Path, phase: Sequence[str] | None = None) -> None:
    """Draw without pyplot, which would look for a display."""
    figure = _in_new_figure(contents, (), phase, import_extra("matplotlib.figure", "plot", "Plotting").Figure)
    write_picture(figure, path)


def write_picture(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(os.fspath(draft), dpi=130, format=path.suffix[1:].lower())


def plot(contents: Contents, names: Sequence[str], phase: Sequence[str] | None, ax: Any) -> Any:
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
        figure = _in_new_figure(contents, names, phase, pyplot.figure)
    else:
        figure = _in_axes(contents, names, phase, _read_axes(ax))
    show_once(figure)
    return figure


def _in_parts(contents: Contents, names: Sequence[str]) -> Sequence[str]:
    """A complex value is drawn as its two parts."""
    if COMPLEX not in contents.facts:
        return names
    drawn = {stem(key[1]) for key in contents.having(*_DRAWN)}
    return in_parts(names, set(map(whole_name, drawn)) - drawn)


def _with_elements(contents: Contents, names: Sequence[str]) -> Contents:
    """With an array of its own for each element of a whole array that is named."""
    bases = {split_name(name)[0] for name in names if split_name(name)[1]}
    whole = {key: array for key, array in contents.having(*_DRAWN).items() if key[1] in bases}
    return replace(contents, arrays=contents.arrays | replace(contents, arrays=whole).by_element(*_DRAWN))


def _choose(contents: Contents, names: Sequence[str], phase: Sequence[str] | None) -> list[Key]:
    if phase is not None and (len(phase) != 2 or names):
        raise InputError("phase takes two names, as in plot(phase=('x', 'y')), and no other names beside it.")
    values = {key[1]: key for key in contents.having("value", "summary", "value_mean", "summary_mean")}
    counts: list[Key] = list(contents.having("event_count"))
    ending = [ENDED_BY] * (("status",) in contents.arrays and not phase)
    known = {key[1]: key for key in counts} | {title(key): key for key in counts + ending} | values
    for name in phase or names:
        if name not in known:
            raise InputError(
                f"Cannot plot {name!r}: no saved value or event has that name. {suggest(name, known)}"
            )
    keys = [known[name] for name in phase or names or values]
    keys = keys or ending * bool(contents.facts.get("terminal")) + counts
    if not keys or not math.prod(contents.shape):
        raise InputError("There is nothing to plot: the solution holds no values.")
    for grid in (grid for key in keys if phase for grid in contents.grids(key)):
        raise InputError(
            f"A phase portrait takes single values, such as {grid.elements()[0]!r}, and no array."
        )
    if phase and contents.timed and ROLES[keys[0][0]].timed != ROLES[keys[1][0]].timed:
        raise InputError("A phase portrait cannot pair a value over time with a summary or a count.")
    return keys


def _in_new_figure(
    contents: Contents, names: Sequence[str], phase: Sequence[str] | None, new_figure: Any
) -> Any:
    names, phase = _in_parts(contents, names), phase and _in_parts(contents, phase)
    contents = _with_elements(contents, phase or names)
    keys, caption = _choose(contents, names, phase), heading(contents)
    if failed := count_failures(contents):
        caption += f", {failed:,} failed"
    if not names and len(keys) > _MAX_PANELS:
        caption += f" (the first {_MAX_PANELS} of {len(keys)} values)"
        keys = keys[:_MAX_PANELS]
    batch = panels.Batch(contents, keys, overlaid=False)
    count = 1 if phase else len(keys)
    columns = 1 if count <= 3 else 2 if count <= 8 else 3
    rows = math.ceil(count / columns)
    size = (3 + 4 * columns, 5.5 if count == 1 else 1 + 2.3 * rows)
    figure = new_figure(figsize=size, layout="constrained")
    figure.suptitle(panels.plain(caption))
    axes = [figure.add_subplot(rows, columns, position + 1) for position in range(count)]
    _draw(axes, batch, keys, bool(phase))
    if entries := _legend_entries(axes):
        across = 2 if max(map(len, entries)) > 18 else 4
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=across, frameon=False)
    return figure


def _read_axes(given: Any) -> list[Any]:
    axes = list(np.array(list(given.values()) if isinstance(given, Mapping) else given, object).flat)
    kind = import_extra("matplotlib.axes", "plot", "Plotting").Axes
    if not axes or not all(isinstance(ax, kind) for ax in axes):
        raise InputError(f"ax must be a Matplotlib Axes, or a list or array of them, not {given!r:.60}.")
    return axes


def _in_axes(contents: Contents, names: Sequence[str], phase: Sequence[str] | None, axes: list[Any]) -> Any:
    """The rest of the user's figure is left as it is."""
    names, phase = _in_parts(contents, names), phase and _in_parts(contents, phase)
    contents = _with_elements(contents, phase or names)
    keys = _choose(contents, names, phase)
    if not names and len(axes) != len(keys):
        keys = keys[:_MAX_PANELS]
    count = 1 if phase else len(keys)
    if len(axes) not in (1, count):
        shown = "a phase portrait" if phase else listing(map(title, keys))
        raise InputError(f"ax has {len(axes)} Axes for {count} panel(s): {shown}. Give one, or one for each.")
    batch = panels.Batch(contents, keys, overlaid=len(axes) < count)
    if batch.overlaid:
        kinds = {_panel_for(batch, key) for key in keys}
        if len(kinds) > 1 or not kinds <= _OVERLAID:
            raise InputError(
                f"The pictures of {listing(map(title, keys))} cannot share one Axes. Name one of them, or give "
                f"{count} Axes."
            )
    _draw(axes * (count // len(axes)), batch, keys, bool(phase))
    if batch.overlaid:
        label = axes[0].set_xlabel if kinds == {panels.histogram} else axes[0].set_ylabel
        label(panels.plain(listing(map(title, keys))))
    for ax in axes:
        if entries := _legend_entries([ax]):
            # The search for the best place is slow among many points, and warns of that unless it is asked for.
            ax.legend(entries.values(), entries, loc="best")
    return axes[0].figure.figure  # The first may be a subfigure.


def _draw(axes: list[Any], batch: panels.Batch, keys: list[Key], is_phase: bool) -> None:
    if is_phase:
        panels.phase_portrait(axes[0], batch, *keys)
    else:
        for ax, key in zip(axes, keys, strict=True):
            _panel_for(batch, key)(ax, batch, key)


def _legend_entries(axes: list[Any]) -> dict[str, Any]:
    return {
        label: handle for ax in axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }


def _panel_for(batch: panels.Batch, key: Key) -> Any:
    contents, is_outcome = batch.contents, key == ENDED_BY
    if contents.grids(key):
        return fields.field
    if contents.timed and ROLES[key[0]].timed:
        return panels.curves if batch.size <= _FEW_TRAJECTORIES else panels.bands
    inputs = [contents.swept(axis) for axis in batch.member_axes]
    if len(inputs) == 1 and len(inputs[0]) == 2:
        return outcomes.coloured_points if is_outcome else panels.coloured_points
    if len(inputs) == 1 and len(inputs[0]) <= 1 and (inputs[0] or batch.size <= _FEW_TRAJECTORIES):
        return outcomes.shares if is_outcome else panels.line
    if len(inputs) == 2 and all(len(keys) == 1 for keys in inputs):
        return outcomes.basins if is_outcome else panels.heat_map
    return outcomes.bars if is_outcome else panels.histogram if batch.size > 1 else panels.lone_value
