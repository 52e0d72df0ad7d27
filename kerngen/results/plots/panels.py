"""The kinds of picture, each drawn on one Matplotlib Axes."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.results.contents import Contents, Key, title
from kerngen.status import Status

# More than these would take long to draw, and look the same.
_MAX_CURVES = 100
_MAX_POINTS = 20_000
_MAX_BAND_VALUES = 10_000_000
_FAILED = {"color": "crimson", "marker": "x", "linestyle": "none", "label": "failed", "zorder": 3}
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# The usual colours, without the red that marks failures.
_COLOURS = ("C0", "C1", "C2", "C4", "C5", "C6", "C7", "C8", "C9", "black")

Array = NDArray[Any]


class Batch:
    """A solution's trajectories, for drawing."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self.size = math.prod(contents.shape)
        if ("status",) in contents.arrays:
            self.failed = np.asarray(contents.arrays["status",]) > Status.TERMINATED
        else:
            self.failed = np.asarray(contents.arrays["n",]) == 0
        members = range(len(contents.shape) - contents.sampled)
        self.member_axes = [axis for axis in members if contents.shape[axis] > 1]

    def rows(self, key: Key, chosen: Array) -> Array:
        """An array over saved times, for the trajectories with these flat indices."""
        array = np.asarray(self.contents.arrays[key])
        shape = self.contents.shape or (1,)
        return np.broadcast_to(array, (*shape, array.shape[-1]))[np.unravel_index(chosen, shape)]

    def by_member(self, array: Any) -> Array:
        """An array of the batch's shape, as the axes that vary and then the samples."""
        return np.asarray(array).reshape(*(self.contents.shape[axis] for axis in self.member_axes), -1)

    def describe(self, index: int) -> str:
        """What sets one trajectory apart."""
        position = np.unravel_index(index, self.contents.shape)
        parts = []
        for key, array in self.contents.having("label", "param", "initial", "span").items():
            value = np.broadcast_to(array, self.contents.shape)[position]
            parts.append(
                f"{title(key)} = {value:g}" if isinstance(value, float) else f"{title(key)} = {value}"
            )
        parts = parts[:2] + [f"sample {position[-1]}" for _ in range(self.contents.sampled)]
        return plain(", ".join(parts)[:48] or f"trajectory {index}").lstrip("_")


def plain(text: str) -> str:
    """Users' text, kept from being read as TeX."""
    return text.replace("$", r"\$")


def _spread(count: int, most: int) -> Array:
    """All indices, or `most` of them at random: even strides would fall in step with a grid."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, False))


def _ignoring_nan(statistic: Callable[..., Any], *arguments: Any, axis: int) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.asarray(statistic(*arguments, axis=axis))


def _mark_last_points(ax: Any, x: Array, y: Array) -> None:
    """A cross where each of these failed curves ends."""
    known = np.isfinite(x) & np.isfinite(y)
    rows = np.flatnonzero(known.any(axis=1))
    last = known.shape[1] - 1 - known[rows, ::-1].argmax(axis=1)
    if rows.size:
        ax.plot(x[rows, last], y[rows, last], **_FAILED)


def _mark_on_axis(ax: Any, x: Array) -> None:
    """Crosses along the bottom, for failures that have no value to stand at."""
    if x.size:
        x = x[_spread(x.size, 2000)]
        ax.plot(x, np.full(x.size, 0.03), transform=ax.get_xaxis_transform(), **_FAILED)


def _draw_bands(ax: Any, x: Array, values: Array) -> None:
    """Quantiles over the first axis."""
    low, lower, median, upper, high = _ignoring_nan(np.nanquantile, values, _QUANTILES, axis=0)
    ax.fill_between(x, low, high, color="C0", alpha=0.18, linewidth=0, label="5 to 95%")
    ax.fill_between(x, lower, upper, color="C0", alpha=0.35, linewidth=0, label="25 to 75%")
    ax.plot(x, median, color="C0", label="median")


def _draw_deviation(ax: Any, x: Array, mean: Array, variance: Array, colour: str) -> None:
    deviation = np.sqrt(variance)
    label = "one standard deviation"
    ax.fill_between(x, mean - deviation, mean + deviation, color=colour, alpha=0.2, linewidth=0, label=label)


def _variance_key(key: Key) -> Key | None:
    return (key[0].replace("_mean", "_var"), key[1]) if key[0].endswith("_mean") else None


def _label(ax: Any, x: Key, y: Key) -> None:
    ax.set(xlabel=plain(title(x)), ylabel=plain(title(y)))


def _scale(values: Array) -> str:
    """Logarithmic for a sweep that spans decades and is spaced that way."""
    low, middle, high = _ignoring_nan(np.nanquantile, values, (0, 0.5, 1), axis=0)
    return "log" if low > 0 and high >= 100 * low and middle < 0.15 * high else "linear"


def curves(ax: Any, batch: Batch, key: Key) -> None:
    chosen = np.arange(batch.size)
    times, values = batch.rows(("t",), chosen), batch.rows(key, chosen)
    for index, colour in zip(chosen, _COLOURS, strict=False):
        label = batch.describe(int(index)) if batch.size > 1 else None
        ax.plot(times[index], values[index], "o-" if times.shape[1] <= 12 else "-", color=colour, label=label)
        if variance := _variance_key(key):
            _draw_deviation(ax, times[index], values[index], batch.rows(variance, chosen)[index], colour)
    failed = batch.failed.ravel()
    _mark_last_points(ax, times[failed], values[failed])
    _label(ax, ("t",), key)


def bands(ax: Any, batch: Batch, key: Key) -> None:
    shared = not batch.contents.batch_axes(("t",))
    count = batch.contents.arrays["t",].shape[-1]
    chosen = _spread(batch.size, max(1000, _MAX_BAND_VALUES // max(count, 1)) if shared else 5000)
    times, values = batch.rows(("t",), chosen), batch.rows(key, chosen)
    if shared:
        _draw_bands(ax, times[0], values)
    elif np.isfinite(times).any():
        grid = np.linspace(np.nanmin(times), np.nanmax(times), 200)
        order = np.argsort(times, axis=1)
        pairs = zip(np.take_along_axis(times, order, 1), np.take_along_axis(values, order, 1), strict=True)
        resampled = [
            np.interp(grid, t[t == t], y[t == t], np.nan, np.nan) for t, y in pairs if np.isfinite(t[0])
        ]
        _draw_bands(ax, grid, np.array(resampled))
    if ("t_end",) in batch.contents.arrays:
        _mark_on_axis(ax, np.asarray(batch.contents.arrays["t_end",])[batch.failed])
    _label(ax, ("t",), key)


def line(ax: Any, batch: Batch, key: Key) -> None:
    values = batch.by_member(batch.contents.arrays[key])
    swept = batch.contents.swept(batch.member_axes[0])
    x = np.ravel(batch.contents.arrays[swept[0]]) if swept else np.arange(len(values))
    chosen = _spread(len(x), _MAX_POINTS)
    order = chosen[np.argsort(x[chosen])]
    if values.shape[1] > 1:
        _draw_bands(ax, x[order], values[order].T)
    else:
        ax.plot(x[order], values[order, 0], ("o-" if len(x) <= 30 else "-") if swept else "o")
    if variance := _variance_key(key):
        _draw_deviation(
            ax, x[order], values[order, 0], np.ravel(batch.contents.arrays[variance])[order], "C0"
        )
    _mark_on_axis(ax, x[batch.by_member(batch.failed).any(axis=-1)])
    _label(ax, swept[0] if swept else ("label", "trajectory"), key)
    ax.set_xscale(_scale(x))


def _member_means(batch: Batch, key: Key) -> tuple[Array, Array, str]:
    """A value for each member, whether it failed, and the value's name."""
    values = batch.by_member(batch.contents.arrays[key])
    name = f"mean of {title(key)}" if values.shape[-1] > 1 else title(key)
    failed = np.asarray(batch.by_member(batch.failed).any(axis=-1))
    return _ignoring_nan(np.nanmean, values, axis=-1), failed, plain(name)


def heat_map(ax: Any, batch: Batch, key: Key) -> None:
    values, failed, name = _member_means(batch, key)
    inputs = [batch.contents.swept(axis)[0] for axis in batch.member_axes]
    x, y = (np.ravel(batch.contents.arrays[swept]) for swept in inputs)
    # Sorted, and without the NaN that fails a whole row.
    across, up = (np.argsort(axis)[: np.isfinite(axis).sum()] for axis in (x, y))
    cells = np.ix_(across, up)
    ax.set(xscale=_scale(x), yscale=_scale(y))
    edges = _edges(x[across]), _edges(y[up])
    ax.figure.colorbar(ax.pcolormesh(*edges, values[cells].T, rasterized=True), ax=ax, label=name)
    if failed.any():
        from matplotlib.colors import ListedColormap

        marks = np.where(failed[cells].T, 1.0, np.nan)
        ax.pcolormesh(*edges, marks, cmap=ListedColormap([str(_FAILED["color"])]), rasterized=True)
        ax.plot([], [], **{**_FAILED, "marker": "s"})
    _label(ax, *inputs)


def _edges(centres: Array) -> Array:
    logarithmic = _scale(centres) == "log"
    points = np.log(centres) if logarithmic else centres
    padded = np.pad(points, 1, "reflect", reflect_type="odd")
    middles = (padded[:-1] + padded[1:]) / 2
    return np.asarray(np.exp(middles) if logarithmic else middles)


def coloured_points(ax: Any, batch: Batch, key: Key) -> None:
    values, failed, name = _member_means(batch, key)
    inputs = batch.contents.swept(batch.member_axes[0])
    x, y = (np.ravel(batch.contents.arrays[swept]) for swept in inputs)
    chosen = _spread(len(x), _MAX_POINTS)
    points = ax.scatter(x[chosen], y[chosen], c=values[chosen], s=np.clip(8000 / len(chosen), 3, 50))
    ax.figure.colorbar(points, ax=ax, label=name)
    if failed.any():
        ax.plot(x[failed][:_MAX_POINTS], y[failed][:_MAX_POINTS], **_FAILED)
    _label(ax, *inputs)


def histogram(ax: Any, batch: Batch, key: Key) -> None:
    values = np.asarray(batch.contents.arrays[key], dtype=np.float64)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0, 1)
    # Values that differ only by rounding leave no room for bins.
    margin = max(abs(low) * 1e-3, 1e-300) if high - low <= 1e-12 * abs(low) else 0
    ax.hist(values, bins=int(np.clip(math.sqrt(values.size), 9, 81)), range=(low - margin, high + margin))
    if batch.failed.any():
        ax.plot([], [], " ", label=f"{batch.failed.sum():,} failed, not shown")
    ax.set(xlabel=plain(title(key)), ylabel="trajectories")


def lone_value(ax: Any, batch: Batch, key: Key) -> None:
    text = "failed" if batch.failed.any() else f"{np.asarray(batch.contents.arrays[key]).item():.6g}"
    ax.text(0.5, 0.5, plain(f"{title(key)} = {text}"), ha="center", va="center", size="x-large")
    ax.set_axis_off()


def phase_portrait(ax: Any, batch: Batch, across: Key, up: Key) -> None:
    contents = batch.contents
    if contents.arrays[across].ndim > len(contents.shape):
        chosen = _spread(batch.size, _MAX_CURVES)
        x, y = batch.rows(across, chosen), batch.rows(up, chosen)
        if batch.size <= len(_COLOURS):
            for index, colour in zip(chosen, _COLOURS, strict=False):
                label = batch.describe(int(index)) if batch.size > 1 else None
                ax.plot(x[index], y[index], color=colour, linewidth=1, label=label)
        else:
            ax.plot(x.T, y.T, color="C0", linewidth=0.7, alpha=0.4)
        ax.plot(x[:, :1].ravel(), y[:, :1].ravel(), "o", color="black", markersize=3, label="start")
        failed = np.flatnonzero(batch.failed)[:_MAX_CURVES]
        _mark_last_points(ax, batch.rows(across, failed), batch.rows(up, failed))
    else:
        chosen = _spread(batch.size, _MAX_POINTS)
        x, y = (np.ravel(contents.arrays[key])[chosen] for key in (across, up))
        ax.plot(x, y, ".", markersize=6 if batch.size < 500 else 2)
    _label(ax, across, up)
