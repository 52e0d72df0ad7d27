"""Tau-leaping: which channels may leap, how far, and the state after so many firings of each."""

import itertools
from collections.abc import Mapping
from typing import Any

from kerngen.emit.routines import Routine
from kerngen.graph.nodes import Node, magnitude, smooth, states_in, substitute
from kerngen.kernel.part import Features, Field, Load, Part
from kerngen.kernel.propensities import Propensities

_CRITICAL_FIRINGS = 10  # A channel that changes a count of fewer than this many firings' worth fires exactly.
_MOST_TRIED_APART = 16  # Of the counts that one law reads.
_POISSON_OPERATIONS = 200


class Leaps(Part):
    def __init__(self, propensities: Propensities) -> None:
        self._propensities, self._model = propensities, propensities.model
        self._graph, self._count = propensities.model.graph, len(propensities.each)

    def is_level(self, floor: Node, ceiling: Node, length: Node) -> Node:
        """Whether a rate of the time changes little enough for its middle value to stand for it."""
        rtol = self._graph.input("rtol")
        return smooth("le", ceiling - floor, 2 * rtol * floor) | smooth(
            "le", (ceiling - floor) * length, rtol * rtol
        )

    def _plentiful(self) -> list[Node]:
        flags = []
        for each in self._propensities.each:
            plenty = self._graph.true
            for i, change in each.changes.items():
                plenty &= smooth("le", _CRITICAL_FIRINGS * abs(change), self._model.y[i])
            flags.append(plenty.select(1, 0))
        return flags

    def _allowed(self) -> dict[int, Node]:
        """By how much each count may change, if no rate is to change by more than rtol of itself."""
        graph, y, channels = self._graph, self._model.y, self._propensities.each
        rtol, orders = graph.input("rtol"), {i: 1 for each in channels for i in each.changes}
        for each in channels:
            orders |= {i: max(order, orders[i]) for i, order in each.orders.items() if i in orders}
        usual = {
            i: graph.largest([(rtol * y[i] / order).call("floor"), graph.one]) for i, order in orders.items()
        }
        excess = {i: [graph.one] for i in usual}
        # Any law but mass action may be steep, or have a threshold, so it is tried as far off as chance could go.
        for rate in (each.rate for each in channels if not each.is_mass_action):
            read = states_in([rate])
            moved = [i for i in read if i in usual]
            groups = [[i] for i in moved] if len(moved) <= _MOST_TRIED_APART else [moved]
            for group, way in itertools.product(groups, (1, -1)):
                [other] = substitute([rate], {y[i]: y[i] + 2 * way * usual[i] for i in group})
                change, room = (
                    magnitude(other - rate),
                    2 * rtol * smooth("min", magnitude(rate), magnitude(other)),
                )
                for i in group:
                    excess[i].append(smooth("lt", room, change).select(change / room, 1))
        return {i: graph.largest([usual[i] / graph.largest(excess[i]), graph.one]) for i in usual}

    def _pace(self) -> Node:
        """What is made and what is used count apart: at a balance, their difference would allow unstable leaps."""
        graph, rates, allowed = self._graph, self._graph.inputs("x", self._count), self._allowed()
        flows: dict[tuple[int, bool], Node] = {}
        for each, rate in zip(self._propensities.each, rates, strict=True):
            for i, change in each.changes.items():
                flows[i, change > 0] = flows.get((i, change > 0), graph.zero) + rate * abs(change)
        return graph.largest([flow / allowed[i] for (i, _), flow in flows.items()])

    def _leapt(self) -> list[Node]:
        """Firings for which nothing is left do not happen. To draw the leap again would bias all the others."""
        y = list(self._model.y)
        for each, count in zip(self._propensities.each, self._graph.inputs("x", self._count), strict=True):
            for i, change in each.changes.items():
                if change < 0:
                    count = smooth("min", count, y[i] if change == -1 else (y[i] / -change).call("floor"))
            for i, change in each.changes.items():
                y[i] += count * change
        return y

    def _drifted(self) -> list[Node]:
        return self._propensities.changed(self._graph.inputs("x", self._count))

    def routines(self) -> list[Routine]:
        rates, firings = {"rates": self._count}, {"firings": self._count}
        return [
            Routine("find_plentiful", "1 for each channel that changes only large counts.", self._plentiful),
            Routine(
                "leap_pace", "One over the longest leap that these rates allow.", self._pace, rates, "real"
            ),
            Routine("drift", "The state after these mean numbers of firings.", self._drifted, firings),
            Routine(
                "leap", "The state after these firings, as far as the counts allow.", self._leapt, firings
            ),
        ]

    def templates(self, has: Features) -> list[str]:
        return ["families/leaps", "parts/poisson"]

    def variables(self, has: Features) -> dict[str, Any]:
        return {"timed": self._propensities.is_timed}

    def fields(self, has: Features) -> list[Field]:
        return [
            Field("step", "real", "firings", "of each channel that leaps", (self._count,)),
            Field("step", "real", "phase", "a uniform number that spaces those along it"),
        ]

    def load(self, operations: Mapping[str, int]) -> Load:
        return Load(step=_POISSON_OPERATIONS * self._count, live=3 * self._count, private=6 * self._count)
