"""The kinds of picture, each drawn on one Matplotlib Axes."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.results.contents import ENDED_BY, Contents, Key, title
from kerngen.results.endings import endings
from kerngen.status import Status

# More than these would take long to draw, and look the same.
_MAX_CURVES = 100
_MAX_POINTS = 20_000
_MAX_BAND_VALUES = 10_000_000
FAILED = {"color": "crimson", "marker": "x", "linestyle": "none", "label": "failed", "zorder": 3}
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# The usual colours, without the red that marks failures.
COLOURS = ("C0", "C1", "C2", "C4", "C5", "C6", "C7", "C8", "C9", "black")

Array = NDArray[Any]


class Batch:
    """A solution's trajectories, for drawing."""

    def __init__(self, contents: Contents, keys: list[Key], overlaid: bool) -> None:
        """`keys` are those to be drawn."""
        self.size = math.prod(contents.shape)
        if ("status",) in contents.arrays:
            self.failed = np.asarray(contents.arrays["status",]) > Status.TERMINATED
        else:
            self.failed = np.asarray(contents.arrays["n",]) == 0
        arrays = dict(contents.arrays)
        for key in keys:
            if key == ENDED_BY:
                # Here, so that an error leaves no empty figure behind.
                self.endings = endings(contents)
            elif key[0] == "event_count":
                # That of a failed trajectory is cut short, like its values.
                failed = self.failed.reshape(contents.shape + (1,) * (arrays[key].ndim - self.failed.ndim))
                arrays[key] = np.where(failed, np.nan, np.asarray(arrays[key]))
        self.contents = replace(contents, arrays=arrays)
        members = range(len(contents.shape) - contents.sampled)
        # Whether several values share one Axes, and so need their names in the legend.
        self.overlaid = overlaid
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
            if not self.contents.batch_axes(key):
                continue
            value = np.broadcast_to(array, self.contents.shape)[position]
            parts.append(
                f"{title(key)} = {value:g}" if isinstance(value, float) else f"{title(key)} = {value}"
            )
        parts = parts[:2] + [f"sample {position[-1]}" for _ in range(self.contents.sampled)]
        return legend_text(", ".join(parts)[:48] or f"trajectory {index}")

    def entry(self, key: Key, detail: str | None = None) -> str | None:
        """A legend's text."""
        return ", ".join(filter(None, [legend_text(title(key)) * self.overlaid, detail])) or None


def plain(text: str) -> str:
    """Users' text, kept from being read as TeX."""
    return text.replace("$", r"\$")


def legend_text(text: str) -> str:
    """A legend leaves out what starts with an underscore."""
    return plain(text).lstrip("_")


def _free_colours(ax: Any) -> list[str]:
    """First those that `ax` has used least, so that what is drawn over other things stands apart."""
    from matplotlib.colors import to_hex

    drawn = [line.get_color() for line in ax.lines] + [bar.get_facecolor() for bar in ax.patches]
    used = Counter(map(to_hex, drawn))
    return sorted(COLOURS, key=lambda colour: used[to_hex(colour)])


def spread(count: int, most: int) -> Array:
    """All indices, or `most` of them at random: even strides would fall in step with a grid."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, False))


def ignoring_nan(statistic: Callable[..., Any], *arguments: Any, axis: int) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.asarray(statistic(*arguments, axis=axis))


def _mark_last_points(ax: Any, x: Array, y: Array) -> None:
    """A cross where each of these failed curves ends."""
    known = np.isfinite(x) & np.isfinite(y)
    rows = np.flatnonzero(known.any(axis=1))
    last = known.shape[1] - 1 - known[rows, ::-1].argmax(axis=1)
    if rows.size:
        ax.plot(x[rows, last], y[rows, last], **FAILED)


def _mark_on_axis(ax: Any, x: Array) -> None:
    """Crosses along the bottom, for failures that have no value to stand at."""
    if x.size:
        x = x[spread(x.size, 2000)]
        ax.plot(x, np.full(x.size, 0.03), transform=ax.get_xaxis_transform(), **FAILED)


def draw_bands(ax: Any, batch: Batch, key: Key, x: Array, values: Array) -> None:
    """Quantiles over the first axis."""
    low, lower, median, upper, high = ignoring_nan(np.nanquantile, values, _QUANTILES, axis=0)
    colour = _free_colours(ax)[0]
    ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0, label="5 to 95%")
    ax.fill_between(x, lower, upper, color=colour, alpha=0.35, linewidth=0, label="25 to 75%")
    ax.plot(x, median, color=colour, label=batch.entry(key, "median"))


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
    low, middle, high = ignoring_nan(np.nanquantile, values, (0, 0.5, 1), axis=0)
    return "log" if low > 0 and high >= 100 * low and middle < 0.15 * high else "linear"


def curves(ax: Any, batch: Batch, key: Key) -> None:
    chosen = np.arange(batch.size)
    times, values = batch.rows(("t",), chosen), batch.rows(key, chosen)
    for index, colour in zip(chosen, _free_colours(ax), strict=False):
        label = batch.entry(key, batch.describe(int(index)) if batch.size > 1 else None)
        ax.plot(times[index], values[index], "o-" if times.shape[1] <= 12 else "-", color=colour, label=label)
        if variance := _variance_key(key):
            _draw_deviation(ax, times[index], values[index], batch.rows(variance, chosen)[index], colour)
    failed = batch.failed.ravel()
    _mark_last_points(ax, times[failed], values[failed])
    _label(ax, ("t",), key)


def bands(ax: Any, batch: Batch, key: Key) -> None:
    shared = not batch.contents.batch_axes(("t",))
    count = batch.contents.arrays["t",].shape[-1]
    chosen = spread(batch.size, max(1000, _MAX_BAND_VALUES // max(count, 1)) if shared else 5000)
    times, values = batch.rows(("t",), chosen), batch.rows(key, chosen)
    if shared:
        draw_bands(ax, batch, key, times[0], values)
    elif np.isfinite(times).any():
        grid = np.linspace(np.nanmin(times), np.nanmax(times), 200)
        order = np.argsort(times, axis=1)
        pairs = zip(np.take_along_axis(times, order, 1), np.take_along_axis(values, order, 1), strict=True)
        resampled = [
            np.interp(grid, t[t == t], y[t == t], np.nan, np.nan) for t, y in pairs if np.isfinite(t[0])
        ]
        draw_bands(ax, batch, key, grid, np.array(resampled))
    if ("t_end",) in batch.contents.arrays:
        _mark_on_axis(ax, np.asarray(batch.contents.arrays["t_end",])[batch.failed])
    _label(ax, ("t",), key)


def sweep_axis(ax: Any, batch: Batch, key: Key) -> tuple[Array, Array]:
    """Lays the one swept input along `ax`. Gives its values, and the members to draw, in order."""
    contents, [axis] = batch.contents, batch.member_axes
    swept = contents.swept(axis)
    x = np.ravel(contents.arrays[swept[0]]) if swept else np.arange(contents.shape[axis])
    _label(ax, swept[0] if swept else ("label", "trajectory"), key)
    if _scale(x) == "log":
        ax.set_xscale("log")
    chosen = spread(len(x), _MAX_POINTS)
    return x, chosen[np.argsort(x[chosen])]


def line(ax: Any, batch: Batch, key: Key) -> None:
    values, colour = batch.by_member(batch.contents.arrays[key]), _free_colours(ax)[0]
    x, order = sweep_axis(ax, batch, key)
    if values.shape[1] > 1:
        draw_bands(ax, batch, key, x[order], values[order].T)
    else:
        style = ("o-" if len(x) <= 30 else "-") if batch.contents.swept(batch.member_axes[0]) else "o"
        ax.plot(x[order], values[order, 0], style, color=colour, label=batch.entry(key))
    if variance := _variance_key(key):
        _draw_deviation(
            ax, x[order], values[order, 0], np.ravel(batch.contents.arrays[variance])[order], colour
        )
    _mark_on_axis(ax, x[batch.by_member(batch.failed).any(axis=-1)])


def _member_means(batch: Batch, key: Key) -> tuple[Array, Array, str]:
    """A value for each member, whether it failed, and the value's name."""
    values = batch.by_member(batch.contents.arrays[key])
    name = f"mean of {title(key)}" if values.shape[-1] > 1 else title(key)
    failed = np.asarray(batch.by_member(batch.failed).any(axis=-1))
    return ignoring_nan(np.nanmean, values, axis=-1), failed, plain(name)


def draw_cells(ax: Any, batch: Batch, values: Array, **options: Any) -> Any:
    """A mesh of the members' values, over the two swept inputs."""
    inputs = [batch.contents.swept(axis)[0] for axis in batch.member_axes]
    x, y = (np.ravel(batch.contents.arrays[swept]) for swept in inputs)
    # Sorted, and without the NaN that fails a whole row.
    across, up = (np.argsort(axis)[: np.isfinite(axis).sum()] for axis in (x, y))
    ax.set(**{name: "log" for name, axis in (("xscale", x), ("yscale", y)) if _scale(axis) == "log"})
    _label(ax, *inputs)
    edges = _edges(x[across]), _edges(y[up])
    return ax.pcolormesh(*edges, values[np.ix_(across, up)].T, rasterized=True, **options)


def heat_map(ax: Any, batch: Batch, key: Key) -> None:
    values, failed, name = _member_means(batch, key)
    ax.figure.colorbar(draw_cells(ax, batch, values), ax=ax, label=name)
    if failed.any():
        from matplotlib.colors import ListedColormap

        draw_cells(ax, batch, np.where(failed, 1.0, np.nan), cmap=ListedColormap([str(FAILED["color"])]))
        ax.plot([], [], **{**FAILED, "marker": "s"})


def _edges(centres: Array) -> Array:
    logarithmic = _scale(centres) == "log"
    points = np.log(centres) if logarithmic else centres
    padded = np.pad(points, 1, "reflect", reflect_type="odd")
    middles = (padded[:-1] + padded[1:]) / 2
    return np.asarray(np.exp(middles) if logarithmic else middles)


def draw_points(ax: Any, batch: Batch, values: Array, **options: Any) -> Any:
    """A point for each member's value, over the two inputs that share an axis."""
    inputs = batch.contents.swept(batch.member_axes[0])
    x, y = (np.ravel(batch.contents.arrays[swept]) for swept in inputs)
    chosen = spread(len(x), _MAX_POINTS)
    _label(ax, *inputs)
    return ax.scatter(x[chosen], y[chosen], c=values[chosen], s=np.clip(8000 / len(chosen), 3, 50), **options)


def coloured_points(ax: Any, batch: Batch, key: Key) -> None:
    values, failed, name = _member_means(batch, key)
    ax.figure.colorbar(draw_points(ax, batch, values), ax=ax, label=name)
    if failed.any():
        inputs = (batch.contents.arrays[swept] for swept in batch.contents.swept(batch.member_axes[0]))
        ax.plot(*(np.ravel(array)[failed][:_MAX_POINTS] for array in inputs), **FAILED)


def histogram(ax: Any, batch: Batch, key: Key) -> None:
    values = np.asarray(batch.contents.arrays[key], dtype=np.float64)
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0, 1)
    # Values that differ only by rounding leave no room for bins.
    margin = max(abs(low) * 1e-3, 1e-300) if high - low <= 1e-12 * abs(low) else 0
    bins: Any = int(np.clip(math.sqrt(values.size), 9, 81))
    if key[0] == "event_count":
        # Each bin holds equally many whole numbers.
        width = (high - low) // 81 + 1
        bins = np.arange(low - 0.5, high + width, width)
    style = {"color": _free_colours(ax)[0], "alpha": 0.6 if batch.overlaid else 1, "label": batch.entry(key)}
    ax.hist(values, bins=bins, range=(low - margin, high + margin), **style)
    if batch.failed.any():
        ax.plot([], [], " ", label=f"{batch.failed.sum():,} failed, not shown")
    ax.set(xlabel=plain(title(key)), ylabel="trajectories")


def lone_value(ax: Any, batch: Batch, key: Key) -> None:
    text = "failed" if batch.failed.any() else f"{np.asarray(batch.contents.arrays[key]).item():.6g}"
    ax.text(0.5, 0.5, plain(f"{title(key)} = {text}"), ha="center", va="center", size="x-large")
    ax.set_axis_off()


def phase_portrait(ax: Any, batch: Batch, across: Key, up: Key) -> None:
    contents, colours = batch.contents, _free_colours(ax)
    if contents.arrays[across].ndim > len(contents.shape):
        chosen = spread(batch.size, _MAX_CURVES)
        x, y = batch.rows(across, chosen), batch.rows(up, chosen)
        if batch.size <= len(COLOURS):
            for index, colour in zip(chosen, colours, strict=False):
                label = batch.describe(int(index)) if batch.size > 1 else None
                ax.plot(x[index], y[index], color=colour, linewidth=1, label=label)
        else:
            ax.plot(x.T, y.T, color=colours[0], linewidth=0.7, alpha=0.4)
        ax.plot(x[:, :1].ravel(), y[:, :1].ravel(), "o", color="black", markersize=3, label="start")
        failed = np.flatnonzero(batch.failed)[:_MAX_CURVES]
        _mark_last_points(ax, batch.rows(across, failed), batch.rows(up, failed))
    else:
        chosen = spread(batch.size, _MAX_POINTS)
        x, y = (np.ravel(contents.arrays[key])[chosen] for key in (across, up))
        ax.plot(x, y, ".", color=colours[0], markersize=6 if batch.size < 500 else 2)
    _label(ax, across, up)
