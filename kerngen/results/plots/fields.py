"""A whole array in one panel."""

import math
from typing import Any

import numpy as np

from kerngen.results.contents import ROLES, Key, title
from kerngen.results.plots import panels
from kerngen.results.plots.panels import Array, Batch, plain


def field(ax: Any, batch: Batch, key: Key) -> None:
    """Over time, lines or a heat map; at one time, a profile or an image. Of many trajectories, their mean."""
    contents, [grid] = batch.contents, batch.contents.grids(key)
    timed = contents.timed and ROLES[key[0]].timed
    values = np.asarray(contents.arrays[key])
    values = values.reshape(batch.size, *values.shape[len(contents.shape) :])
    name, axes = plain(title(key)), [plain(axis) for axis in grid.axes]
    if len(axes) == 1 and not timed:
        _profiles(ax, batch, key, np.array(grid.indices[0]), values)
        ax.set(xlabel=axes[0], ylabel=name)
        return
    mean = panels.ignoring_nan(np.nanmean, values, axis=0)
    name = f"mean of {name}" if batch.size > 1 else name
    if not timed:
        _cells(ax, grid.indices[1], grid.indices[0], mean, name)
        ax.set(xlabel=axes[1], ylabel=axes[0])
        return
    shared = not contents.batch_axes(("t",))
    times = np.ravel(contents.arrays["t",]) if shared else np.arange(len(mean))
    known = np.isfinite(times)
    times, mean = times[known], mean[known].reshape(-1, grid.size)
    if grid.size <= len(panels.COLOURS):
        for element, curve, colour in zip(grid.elements(), mean.T, panels.COLOURS, strict=False):
            ax.plot(times, curve, color=colour, label=panels.legend_text(element))
        ax.set(ylabel=name)
    else:
        _cells(ax, times, grid.indices[0] if len(axes) == 1 else range(grid.size), mean.T, name)
        ax.set(ylabel=axes[0] if len(axes) == 1 else f"({', '.join(axes)}), row after row")
    ax.set(xlabel="t" if shared else "save")


def _profiles(ax: Any, batch: Batch, key: Key, index: Array, values: Array) -> None:
    if batch.size > len(panels.COLOURS):
        panels.draw_bands(ax, batch, key, index, values[panels.spread(batch.size, 10_000)])
        return
    for k, (profile, colour) in enumerate(zip(values, panels.COLOURS, strict=False)):
        label = batch.describe(k) if batch.size > 1 else None
        ax.plot(index, profile, "o-" if len(index) <= 30 else "-", color=colour, label=label)


def _cells(ax: Any, across: Any, up: Any, values: Array, name: str) -> None:
    if math.prod(values.shape):
        mesh = ax.pcolormesh(np.array(across), np.array(up), values, shading="nearest", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label=name)
