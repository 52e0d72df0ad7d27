"""Piecewise expressions. A long run of comparisons of one argument with constants becomes a look-up.

The thresholds cut the line into pieces, and the piece that holds x is the number of cuts that x has passed. A cut
just below its threshold is a knot of an axis of x, and one just above is a knot of an axis of -x. So `<` and `<=`
stay exact, and a few `cell` operations stand for all of the comparisons.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from kerngen.graph.alternatives import choose
from kerngen.graph.nodes import COMPARISONS, OTHER, Node, ordered
from kerngen.graph.tables import TableData, clip

FEWEST_COMPARISONS = 32
# Knots this close, in ulps or as a share of those around them, may fall in one instant. They go on different axes.
_CROWDED_ULPS, _CROWDED_SHARE = 64, 1e-6
Branch = tuple[Node, Node]  # A value, and its condition.


def piecewise(branches: Sequence[Branch], tables: TableData | None) -> Node:
    """The value of the first branch whose condition holds, or NaN."""
    result = branches[0][0].graph.nan
    for x, group in itertools.groupby(reversed(branches), lambda branch: _argument(branch[1], tables)):
        run = list(group)
        if x is not None and tables is not None and len(_comparisons(run)) >= FEWEST_COMPARISONS:
            result = _Ladder(x, run[::-1], tables).value(result)
            continue
        for value, condition in run:
            result = condition.select(value, result)
    return result


def _is_comparison(node: Node) -> bool:
    return node.op in COMPARISONS


def _comparisons(branches: Sequence[Branch]) -> list[Node]:
    return list(filter(_is_comparison, ordered((c for _, c in branches), stop=_is_comparison)))


def _argument(condition: Node, tables: TableData | None) -> Node | None:
    """What the condition compares with constants, if that is all it does."""
    found: set[Node] = set()
    for node in filter(_is_comparison, ordered([condition], stop=_is_comparison)):
        x, threshold = sorted(node.args, key=lambda arg: arg.op == "const")
        # The arguments of an elementwise function are left out, since its source has no tables.
        if (
            tables is None
            or x.depends & OTHER
            or threshold.op != "const"
            or not tables.holds(threshold.detail)
        ):
            return None
        found.add(x)
    return found.pop() if len(found) == 1 else None


class _Ladder:
    """Sets of x are bit masks. Bit 2 k + 1 is threshold k, the even bits lie between, and the last is NaN."""

    def __init__(self, x: Node, branches: Sequence[Branch], tables: TableData) -> None:
        self._x, self._branches, self._tables = x, branches, tables
        self._thresholds = sorted({self._threshold(node) for node in _comparisons(branches)})
        self._places = {threshold: 2 * k + 1 for k, threshold in enumerate(self._thresholds)}
        self._regions = 2 * len(self._thresholds) + 1
        self._numbers, self._all = (1 << self._regions) - 1, (2 << self._regions) - 1

    def _threshold(self, comparison: Node) -> float:
        return float(self._tables.dtype.type(comparison.args[comparison.args[0] is self._x].detail))

    def _where(self, condition: Node) -> int:
        sets: dict[Node, int] = {}
        for node in ordered([condition], stop=_is_comparison):
            if _is_comparison(node):
                on = 1 << self._places[self._threshold(node)]
                strict = on - 1 if node.args[0] is self._x else self._numbers & -(2 * on)
                sets[node] = {"lt": strict, "le": strict | on, "eq": on}[node.op]
            elif node.op == "not":
                sets[node] = self._all ^ sets[node.args[0]]
            else:
                a, b = (sets[arg] for arg in node.args)
                sets[node] = a & b if node.op == "and" else a | b
        return sets[condition]

    def value(self, otherwise: Node) -> Node:
        values, free = [otherwise] * (self._regions + 1), self._all
        for value, condition in self._branches:
            taken = self._where(condition) & free
            free ^= taken
            while taken:
                region = taken.bit_length() - 1
                values[region] = value.as_number()
                taken ^= 1 << region
        *values, of_nan = (value.as_number() for value in values)
        cuts = [region for region in range(1, self._regions) if values[region] is not values[region - 1]]
        x, piece = self._x, self._x.graph.zero
        for knots in self._axes([self._thresholds[cut // 2] for cut in cuts if cut % 2]):
            piece += x.graph.make("cell", x, detail=self._tables.axis(knots)) + 1
        for knots in self._axes([-self._thresholds[cut // 2 - 1] for cut in reversed(cuts) if not cut % 2]):
            piece += len(knots) - 1 - x.graph.make("cell", -x, detail=self._tables.axis(knots))
        # A trajectory that has failed may be in any cell, and must still read inside the tables.
        piece = clip(piece, 0, len(cuts))
        return x.eq(x).select(choose(piece, [values[cut] for cut in [0, *cuts]], self._tables), of_nan)

    def _axes(self, knots: Sequence[float]) -> list[list[float]]:
        axes: list[list[float]] = []
        epsilon = float(np.finfo(self._tables.dtype).eps)
        for k, knot in enumerate(knots):
            around = knots[min(k + 2, len(knots) - 1)] - knots[max(k - 3, 0)]
            least = max(_CROWDED_ULPS * epsilon * abs(knot), _CROWDED_SHARE * around)
            free = next((axis for axis in axes if knot - axis[-1] > least), None)
            if free is None:
                axes.append([knot])
            else:
                free.append(knot)
        return axes
