"""Summaries: what to integrate and to maximise along each step, and the closing formulas."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kerngen.emit.routines import Members, Routine
from kerngen.errors import InputError
from kerngen.graph.derive import rounding_scale
from kerngen.graph.nodes import TIME, Node, smooth
from kerngen.kernel.assignments import Assignment
from kerngen.kernel.branches import Branches
from kerngen.kernel.layout import Block
from kerngen.kernel.model_graph import ModelGraph
from kerngen.kernel.part import Features, Field, Part
from kerngen.kernel.parts.sensitivities import Sensitivities
from kerngen.kernel.parts.summary_kinds import KINDS, Tally, Track
from kerngen.kernel.switch_times import earliest
from kerngen.model.summary import Summary


class Summaries(Part):
    """Its peaks are the probes from number `first_probe` on. Its results have the tangents of `shown`."""

    def __init__(
        self,
        model: ModelGraph,
        sensitivities: Sensitivities,
        shown: Sensitivities,
        wanted: Sequence[tuple[str, Summary]],
        first_probe: int,
    ) -> None:
        self._graph, self._sensitivities, self._first_probe = model.graph, sensitivities, first_probe
        self._shown = shown
        self._tally = tally = Tally(model.graph, sensitivities.layers)
        tracks = [self._track(model, f"The summary {name!r}", summary) for name, summary in wanted]
        self.expressions = [(name, track.value) for (name, _), track in zip(wanted, tracks, strict=True)]
        # The first round fills the tally, and the second finds everything in its final place.
        for _ in range(2):
            self._results = [
                track.opens.eq(track.opens).select(KINDS[summary.kind](tally, track), math.nan)
                for (_, summary), track in zip(wanted, tracks, strict=True)
            ]
        self.results = dict(zip(dict(wanted), self._results, strict=True))
        self.peaks = [tally.tracks[track].value * sign for track, sign in tally.peaks]
        self.size = tally.record(len(tally.peaks))
        if sensitivities.count:
            self._require_fixed_kinks()

    def _track(self, model: ModelGraph, where: str, summary: Summary) -> Track:
        value, opens = model.option(summary.expression, where), self._graph.node(-math.inf)
        if summary.after is not None:
            opens = model.option(summary.after, f"{where}: after", constant=True) * self._tally.direction
            if not all(tangent.equals(0) for tangent in self._sensitivities.of(opens)):
                raise InputError(f"{where}: after= cannot depend on a parameter in sensitivities.")
        return Track(value, opens)

    def _require_fixed_kinks(self) -> None:
        """A peak at the end of a panel is recorded as standing still."""
        branches = Branches(self._graph, search_time=False)
        branches.fix([self._tally.tracks[track].value for track, _ in self._tally.peaks])
        for reading in branches.read(self._graph.input("x", 0)):
            if not all(tangent.equals(0) for tangent in self._sensitivities.of(reading.time)):
                raise InputError(
                    "The expression of a maximum or minimum has a kink whose time depends on a parameter in "
                    "sensitivities, which its derivative would miss. Use a state with the slope 1 as its time."
                )

    def _with_tangents(self) -> list[Node]:
        graph, count, tracks = self._graph, self._sensitivities.count, len(self._tally.tracks)
        seeds = {
            graph.input("tally", q): [graph.input("tally", q + (d + 1) * tracks) for d in range(count)]
            for q in range(tracks)
        }
        for place in range(self._tally.integrals, self.size, 1 + count):
            seeds[graph.input("tally", place)] = graph.inputs("tally", count, place + 1)
        return self._shown.extend(self._results, total=True, seeds=seeds)

    def _samples(self) -> Members:
        integrands = self._sensitivities.extend([track.value for track in self._tally.tracks])
        return {"value": integrands, "rounding": rounding_scale(integrands)}

    @cached_property
    def _next_cut(self) -> Node:
        """Cuts end the quadrature's panels. They are no stops, since summaries must not change the steps."""
        branches, horizon = Branches(self._graph, search_time=False), self._graph.input("x", 0)
        branches.fix([node for _, node in self.expressions])
        openings = (track.opens for track in self._tally.tracks if track.opens.depends)
        cuts = dict.fromkeys((opens > horizon).select(opens, math.inf) for opens in openings)
        return earliest(self._graph, [*cuts, *(reading.stop for reading in branches.read(horizon))])

    def templates(self, has: Features) -> list[str]:
        return ["parts/tracks", "parts/peaks", "parts/summaries"]

    def variables(self, has: Features) -> dict[str, Any]:
        tally, first = self._tally, self._first_probe
        peaks = [
            {"track": q, "record": tally.record(k), "probe": first + k}
            for k, (q, _) in enumerate(tally.peaks)
        ]
        facts = {
            "results": len(self._results) * self._shown.layers,
            "layers": self._sensitivities.layers,
            "cuts": self._next_cut.depends,
            "first_probe": first,
            "timed": any(node.depends & TIME for _, node in self.expressions),
        }
        return facts | {"tally": tally, "peaks": peaks}

    def fields(self, has: Features) -> list[Field]:
        tally = self._tally
        numbers = [
            ("t0", "the start of the span", ()),
            ("tally", "the summaries' integrals and peaks", (self.size,)),
            ("tally_low", "what rounding dropped from the integrals", (tally.integrals,)),
            ("level", "what each std measures from", (len(tally.levelled),)),
            ("unit", "about how far its track has strayed", (len(tally.levelled),)),
        ]
        # Each window of a Simulation has summaries of its own.
        return [Field("run", "real", name, meaning, shape, kept=False) for name, meaning, shape in numbers]

    def routines(self) -> list[Routine]:
        samples = "The summaries' integrands, and the scale of the rounding error in each."
        openings = "How far along the span each track starts to count."
        cut = "How far along the span, past `horizon`, the next track opens or switches."
        return [
            Routine("sample_tracks", samples, self._samples, returns="samples_t"),
            Routine("track_openings", openings, lambda: [track.opens for track in self._tally.tracks]),
            Routine("next_cut", cut, lambda: self._next_cut, {"horizon": None}, "real"),
            Routine("summary_results", "The summaries, from the tally.", self._with_tangents),
        ]

    def blocks(self) -> list[Block]:
        return [Block("summary", (self._shown.layers, len(self._results)))]

    def assignments(self, has: Features) -> list[Assignment]:
        graph, tally = self._graph, self._tally
        a, b, c = graph.inputs("x", 3)
        integrals = graph.inputs("tally", len(tally.tracks))
        # Each track times a, if it is open at the distance b along the span.
        parts = {
            q: smooth("le", t.opens, b).select(a * t.value, 0)
            for q, t in zip(integrals, tally.tracks, strict=True)
        }
        found = [
            Assignment(
                "node", "a node of the summaries' integrals", {q: q + parts[q] for q in parts}, sampled=True
            ),
            Assignment("tracks_slide", "their slide with the instant", {q: q for q in parts}, rates=parts),
        ]
        for track, squares in tally.squares.items():
            scaled = {integrals[squares]: a * integrals[squares]}
            found.append(Assignment(f"unit_{track}", "a change of unit", scaled))
        for k, peak in enumerate(self.peaks):
            value, time = (
                graph.input("tally", tally.record(k) + d * self._sensitivities.layers) for d in (0, 1)
            )
            rates, more = {value: c, time: graph.one}, {value: value + a * peak, time: time + b * peak}
            found.append(
                Assignment(f"peak_{k}", "a new peak", {value: a * peak, time: b * peak}, rates, sampled=True)
            )
            found.append(Assignment(f"flank_{k}", "its other flank", more, sampled=True))
        return found
