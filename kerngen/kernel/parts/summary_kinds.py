"""Each kind of summary as a formula of integrals and peaks, which it asks the tally for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from kerngen.graph.nodes import Graph, Node


@dataclass(frozen=True)
class Track:
    """An expression that counts once the distance along the span has passed `opens`."""

    value: Node
    opens: Node


@dataclass(frozen=True)
class Peak:
    value: Node
    time: Node


class Tally:
    """The array `tally`: each track's integral, their tangents, then each peak's record.

    A record is the greatest value and its tangents, then its time and that time's tangents. The records move
    as tracks are added, so a formula is right only once all have been asked for.
    """

    def __init__(self, graph: Graph, layers: int) -> None:
        self._graph, self._layers = graph, layers
        self.direction = graph.input("direction")
        self.tracks: list[Track] = []
        self.peaks: list[tuple[int, int]] = []  # A track, and the sign that makes its extremum a maximum.
        self.levelled: list[int] = []  # The tracks that have a level and a unit.
        self.squares: dict[int, int] = {}  # For such a track, the one whose integral is divided by that unit.

    @property
    def integrals(self) -> int:
        return len(self.tracks) * self._layers

    def record(self, peak: int) -> int:
        return self.integrals + 2 * peak * self._layers

    def integral(self, track: Track) -> Node:
        return self._graph.input("tally", _place(self.tracks, track))

    def level(self, track: Track) -> Node:
        """A typical value, to subtract so that squares do not cancel."""
        return self._graph.input("level", _place(self.levelled, _place(self.tracks, track)))

    def squared_offset(self, track: Track) -> tuple[Node, Node]:
        """The integral of (value - level)**2/unit, and that unit, which grows to keep the squares in range."""
        offset, place = track.value - self.level(track), _place(self.tracks, track)
        unit = self._graph.input("unit", self.levelled.index(place))
        squares = replace(track, value=offset.call("square_over", unit))
        self.squares[place] = _place(self.tracks, squares)
        return self.integral(squares), unit

    def peak(self, track: Track, sign: int) -> Peak:
        """NaN where the track never opened."""
        record = self.record(_place(self.peaks, (_place(self.tracks, track), sign)))
        value, time = (self._graph.input("tally", record + offset) for offset in (0, self._layers))
        found = value > -math.inf
        return Peak(found.select(value * sign, math.nan), found.select(time, math.nan))

    def length(self, track: Track) -> Node:
        """Of the time that counted."""
        start = self._graph.input("t0") * self.direction
        return self._graph.time * self.direction - (track.opens > start).select(track.opens, start)


def _place(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _mean(tally: Tally, track: Track) -> Node:
    length = tally.length(track)
    at_an_instant = length.eq(0).select(track.value, math.nan)
    return (length > 0).select(tally.integral(track) * tally.direction / length, at_an_instant)


def _std(tally: Tally, track: Track) -> Node:
    length, offset = tally.length(track), track.value - tally.level(track)
    first, (second, unit) = tally.integral(replace(track, value=offset)), tally.squared_offset(track)
    spread = second * tally.direction / length - (first / length).call("square_over", unit)
    std = spread.call("max", 0) ** Fraction(1, 2) * unit ** Fraction(1, 2)
    return (length > 0).select(std, length.eq(0).select(0, math.nan))


# By the `kind` that the functions of kg.summary give.
KINDS: dict[str, Callable[[Tally, Track], Node]] = {
    "integral": Tally.integral,
    "mean": _mean,
    "std": _std,
    "max": lambda tally, track: tally.peak(track, 1).value,
    "min": lambda tally, track: tally.peak(track, -1).value,
    "time_of_max": lambda tally, track: tally.peak(track, 1).time,
    "time_of_min": lambda tally, track: tally.peak(track, -1).time,
}
