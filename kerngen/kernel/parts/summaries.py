"""Summaries as graphs: what to integrate along each step, what to maximise, and the closing formulas."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from kerngen.errors import InputError
from kerngen.graph.derive import rounding_scale
from kerngen.graph.nodes import Graph, Node
from kerngen.kernel.parts.sensitivities import Directions
from kerngen.kernel.parts.switches import Switches, earliest
from kerngen.model.summary import Summary


@dataclass(frozen=True)
class Track:
    """An expression that is integrated once the distance along the span has passed `opens`."""

    value: Node
    opens: Node


class Summaries:
    """The array `tally` holds each track's integral, their tangents, then each peak's record.

    A record is the greatest value and its tangents, then its time and that time's tangents.
    """

    def __init__(
        self,
        graph: Graph,
        wanted: Sequence[tuple[str, Summary]],
        convert: Callable[[Any, str, bool], Node],
        directions: Directions,
    ) -> None:
        self._graph, self._directions = graph, directions
        self.names = [name for name, _ in wanted]
        self.tracks: list[Track] = []
        self.peaks: list[tuple[int, int]] = []  # A track, and the sign that makes its extremum a maximum.
        # The tracks that std subtracts a typical `level` from, so that squares do not cancel.
        self.levelled: list[int] = []
        self.expressions: list[Node] = []
        plans = []
        for name, summary in wanted:
            where = f"The summary {name!r}"
            self.expressions.append(convert(summary.expression, where, False))
            opens = graph.node(-math.inf)
            if summary.after is not None:
                opens = convert(summary.after, f"{where}: after", True) * graph.input("direction")
                if not all(tangent.equals(0) for tangent in directions.of(opens)):
                    raise InputError(f"{where}: after= cannot depend on a parameter in sensitivities.")
            plans.append((summary.kind, self._plan(summary.kind, Track(self.expressions[-1], opens))))
        self._require_fixed_kinks()
        self.integrals = len(self.tracks) * (1 + directions.count)
        self.size = self.record(len(self.peaks))
        self._results = [self._result(kind, places) for kind, places in plans]

    def _plan(self, kind: str, track: Track) -> list[int]:
        places = [_place(self.tracks, track)]
        if kind == "std":
            offset = track.value - self._graph.input("level", _place(self.levelled, places[0]))
            places += [_place(self.tracks, Track(power, track.opens)) for power in (offset, offset**2)]
        elif kind not in ("mean", "integral"):
            places.append(_place(self.peaks, (places[0], 1 if kind.endswith("max") else -1)))
        return places

    def _require_fixed_kinks(self) -> None:
        """A peak at the end of a panel is recorded as standing still."""
        switches = Switches(self._graph, watch_time=False)
        switches.lock([self.tracks[track].value for track, _ in self.peaks] if self._directions.count else [])
        for reading in switches.read(self._graph.input("x", 0)):
            if not all(tangent.equals(0) for tangent in self._directions.of(reading.time)):
                raise InputError(
                    "The expression of a maximum or minimum has a kink whose time depends on a parameter in "
                    "sensitivities, which its derivative would miss. Use a state with the slope 1 as its time."
                )

    def record(self, peak: int) -> int:
        return self.integrals + 2 * peak * (1 + self._directions.count)

    def _result(self, kind: str, places: list[int]) -> Node:
        graph, track = self._graph, self.tracks[places[0]]
        direction, tally = graph.input("direction"), [graph.input("tally", place) for place in places]
        start = graph.input("t0") * direction
        length = graph.time * direction - (track.opens > start).select(track.opens, start)
        if kind == "integral":
            result = tally[0]
        elif kind == "mean":
            result = (length > 0).select(
                tally[0] * direction / length, length.eq(0).select(track.value, math.nan)
            )
        elif kind == "std":
            variance = tally[2] * direction / length - (tally[1] / length) ** 2
            result = (length > 0).select(
                variance.call("max", 0) ** Fraction(1, 2), length.eq(0).select(0, math.nan)
            )
        else:
            value = graph.input("tally", self.record(places[1]))
            time = graph.input("tally", self.record(places[1]) + 1 + self._directions.count)
            result = (value > -math.inf).select(
                time if "time" in kind else value * self.peaks[places[1]][1], math.nan
            )
        return track.opens.eq(track.opens).select(result, math.nan)

    def results(self) -> list[Node]:
        """The end time and each summary, with total derivatives."""
        graph, count = self._graph, self._directions.count
        seeds = {
            graph.input("tally", q): [
                graph.input("tally", q + (d + 1) * len(self.tracks)) for d in range(count)
            ]
            for q in range(len(self.tracks))
        }
        for place in range(self.integrals, self.size, 1 + count):
            seeds[graph.input("tally", place)] = graph.inputs("tally", count, place + 1)
        return self._directions.extend([graph.time, *self._results], total=True, seeds=seeds)

    def samples(self) -> list[Node]:
        """The integrands, then the scale of the rounding error in each."""
        integrands = self._directions.extend([track.value for track in self.tracks])
        return [*integrands, *rounding_scale(integrands)]

    def next_cut(self) -> Node:
        """How far along the span, past x[0], the next window opens or an integrand switches in time.

        These cut the quadrature's panels. They are no stops, since summaries must not change the steps.
        """
        switches, horizon = Switches(self._graph, watch_time=False), self._graph.input("x", 0)
        switches.lock(self.expressions)
        cuts = [
            (track.opens > horizon).select(track.opens, math.inf)
            for track in self.tracks
            if track.opens.depends
        ]
        return earliest(
            self._graph, [*dict.fromkeys(cuts), *(reading.stop for reading in switches.read(horizon))]
        )


def _place(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)
