"""Pictures of what ended the trajectories: a colour for each terminal event."""

from typing import Any

import numpy as np

from kerngen.results.contents import Key
from kerngen.results.plots import panels
from kerngen.results.plots.panels import Array, Batch

_UNENDED = "no terminal event"
# Grey is for those that no event ended.
_COLOURS = [colour for colour in panels.COLOURS if colour != "C7"]


class Outcomes:
    """The outcomes that occur, and how many samples of each member had each."""

    def __init__(self, batch: Batch) -> None:
        from matplotlib import colormaps

        (_, *events), codes = batch.endings
        codes = batch.by_member(np.where(batch.failed, len(events) + 1, codes.astype(np.intp)))
        many = len(events) > len(_COLOURS)
        # By the event's place in the model, so that the pictures of one model agree.
        own = colormaps["viridis"](np.linspace(0, 1, len(events))) if many else _COLOURS[: len(events)]
        colours: list[Any] = ["gainsboro", *own, panels.FAILED["color"]]
        names = [_UNENDED, *map(panels.legend_text, events), "failed"]
        found = np.unique(codes)
        self.names, self.colours = [names[code] for code in found], [colours[code] for code in found]
        self.counts = np.stack([np.count_nonzero(codes == code, axis=-1) for code in found])
        self.samples = codes.shape[-1]

    def commonest(self, ax: Any) -> tuple[Array, dict[str, Any]]:
        """Each member's outcome and the options that colour it. Gives `ax` their legend entries."""
        from matplotlib.colors import ListedColormap

        for name, colour in zip(self.names, self.colours, strict=True):
            ax.plot([], [], "s", color=colour, label=name)
        if not ax.get_title():
            ax.set_title("ended by" if self.samples == 1 else "most often ended by", fontsize="medium")
        options = {"cmap": ListedColormap(self.colours), "vmin": -0.5, "vmax": len(self.names) - 0.5}
        return self.counts.argmax(axis=0), options


def basins(ax: Any, batch: Batch, key: Key) -> None:
    codes, options = Outcomes(batch).commonest(ax)
    panels.draw_cells(ax, batch, codes, **options)


def coloured_points(ax: Any, batch: Batch, key: Key) -> None:
    codes, options = Outcomes(batch).commonest(ax)
    panels.draw_points(ax, batch, codes, **options)


def shares(ax: Any, batch: Batch, key: Key) -> None:
    """Along a sweep: each member's outcome, or with samples each outcome's share."""
    outcomes = Outcomes(batch)
    x, order = panels.sweep_axis(ax, batch, key)
    for row, (name, colour) in enumerate(zip(outcomes.names, outcomes.colours, strict=True)):
        counts = outcomes.counts[row, order]
        if outcomes.samples > 1:
            ax.plot(x[order], counts / outcomes.samples, ".-", color=colour, label=name)
        else:
            ax.plot(x[order][counts > 0], np.full(np.count_nonzero(counts), row), "o", color=colour)
    if outcomes.samples > 1:
        ax.set_ylabel("share of samples")
    else:
        ax.set_yticks(range(len(outcomes.names)), outcomes.names)


def bars(ax: Any, batch: Batch, key: Key) -> None:
    outcomes = Outcomes(batch)
    totals = outcomes.counts.reshape(len(outcomes.names), -1).sum(axis=-1)
    ax.bar(range(len(totals)), totals, color=outcomes.colours, tick_label=outcomes.names)
    ax.set(xlabel="ended by", ylabel="trajectories")
