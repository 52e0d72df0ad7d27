"""Table look-ups as operation graphs, and the data that they read."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kerngen.errors import InputError, ModelError
from kerngen.graph.nodes import Node
from kerngen.model.table import Table

Array = NDArray[Any]
MAX_AXIS_POINTS = 2**24  # Indices are computed in floating point.


@dataclass(frozen=True)
class Axis:
    """Knots in the table data. After them stand the inverse spacing and the two ends of the grid."""

    offset: int
    size: int
    even: bool
    method: str

    def knot(self, index: Node) -> Node:
        return index.graph.make("entry", index, detail=(self.offset, (1,)))

    def locate(self, x: Node) -> Node:
        """The last knot not above x, -1 if there is none, and some valid index for NaN."""
        graph = x.graph
        if self.even:
            guess = ((x - self.knot(graph.zero)) * self.knot(graph.node(self.size))).call("floor")
            guess = clip(guess, 0, self.size - 2)
            # Rounding can put the guess off by one.
            return (x < self.knot(guess)).select(
                guess - 1, (x >= self.knot(guess + 1)).select(guess + 1, guess)
            )
        base, length = graph.zero, self.size
        while length > 1:
            middle = base + length // 2
            base = (x >= self.knot(middle)).select(middle, base)
            length -= length // 2
        return (x < self.knot(graph.zero)).select(-1, base)


def clip(x: Node, low: float, high: float) -> Node:
    """x within [low, high], and low for NaN."""
    return (x > low).select((x < high).select(x, high), low)


class TableData:
    """All the tables of a model, and the lists of constants that its graphs read, packed in one buffer."""

    def __init__(self, tables: Sequence[Table], dtype: str) -> None:
        self.tables: list[Table] = []
        self.dtype = np.dtype(dtype)
        self.size = 0
        self._axes: dict[Table, list[Axis]] = {}
        self.value_offsets: dict[Table, int] = {}
        self._constants: dict[bytes, int] = {}  # The offset of each list.
        self.include(tables)

    def holds(self, number: float) -> bool:
        """Whether a constant can stand in the buffer."""
        limits = np.finfo(self.dtype)
        return number == 0 or float(limits.tiny) <= abs(number) <= float(limits.max)

    def store(self, numbers: ArrayLike) -> int:
        """The offset of a list of constants."""
        data = np.asarray(numbers, self.dtype)
        if data.tobytes() not in self._constants:
            self._constants[data.tobytes()] = self.size
            self.size += data.size
        return self._constants[data.tobytes()]

    def column(self, numbers: Sequence[float], index: Node) -> Node:
        """numbers[index]."""
        return index.graph.make("entry", index, detail=(self.store(numbers), (1,)))

    def axis(self, knots: Sequence[float]) -> Axis:
        """Of no table, but stepped like that of a "previous" one."""
        points = np.array(knots)
        return Axis(self.store(_packed_axis(points, points)), len(knots), self._is_even(points), "previous")

    def include(self, tables: Sequence[Table]) -> None:
        for table in tables:
            if table in self.tables:
                continue
            self.tables.append(table)
            self._axes[table] = [self._place(table, grid) for grid in table.axes]
            self.value_offsets[table] = self.size
            self.size += table.values.size * (2 ** len(table.axes) if table.method == "cubic" else 1)
        if self.size >= 2**31:
            raise ModelError("The tables hold more than 2**31 numbers in all.")

    def _knots(self, table: Table, grid: Array) -> Array:
        if table.method != "nearest":
            return grid.astype(self.dtype)
        # Just past the midpoints, so that a tie goes to the lower knot.
        knots: Array = np.nextafter(((grid[1:] + grid[:-1]) / 2).astype(self.dtype), self.dtype.type(np.inf))
        return knots

    def _place(self, table: Table, grid: Array) -> Axis:
        with np.errstate(all="ignore"):
            knots = self._knots(table, grid).astype(np.float64)
        if len(grid) > MAX_AXIS_POINTS or not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
            raise ModelError(f"{table!r} has an axis that is too fine or too long for {self.dtype}.")
        axis = Axis(self.size, len(knots), self._is_even(knots), table.method)
        self.size += len(knots) + 3
        return axis

    def _is_even(self, knots: Array) -> bool:
        spacing = (knots[-1] - knots[0]) / max(len(knots) - 1, 1)
        slack = np.abs(knots - np.linspace(knots[0], knots[-1], len(knots))).max()
        slack += 8 * np.finfo(self.dtype).eps * np.abs(knots).max()
        return bool(slack < spacing / 4)

    def pack(self, replacements: Mapping[str, Any] | None = None) -> Array:
        """The buffer, with new values for the tables named in `replacements`."""
        parts = {offset: np.frombuffer(data, self.dtype) for data, offset in self._constants.items()}
        for table in self.tables:
            for axis, grid in zip(self._axes[table], table.axes, strict=True):
                parts[axis.offset] = _packed_axis(self._knots(table, grid).astype(np.float64), grid)
            blocks = [table.values]
            if replacements and table.name in replacements:
                blocks = [table._checked(replacements[str(table.name)], InputError)]
            if table.method == "cubic":
                for number, grid in enumerate(table.axes):
                    blocks += [
                        _spline_slopes(grid, block, number, table.outside == "wrap") for block in blocks
                    ]
            if max(np.abs(block).max() for block in blocks) > np.finfo(self.dtype).max:
                raise InputError(f"{table!r} has values beyond the range of {self.dtype}.")
            parts[self.value_offsets[table]] = np.ravel(blocks)
        return np.concatenate([np.zeros(0), *(parts[offset] for offset in sorted(parts))]).astype(self.dtype)

    def lookup(self, table: Table, point: Sequence[Node]) -> Node:
        """The table's value at `point`: a sum over the corners of its cell, one axis at a time."""
        graph, shape = point[0].graph, table.values.shape
        strides = tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))
        valid, stencils = graph.true, []
        for axis, x in zip(self._axes[table], point, strict=True):
            first, last = (axis.knot(graph.node(axis.size + k)) for k in (1, 2))
            if table.outside == "wrap":
                x = x - ((x - first) / (last - first)).call("floor") * (last - first)
            if table.outside == "fail":
                slack = abs(first).call("max", abs(last)) * (16 * float(np.finfo(self.dtype).eps))
                valid = valid & (x >= first - slack) & (x <= last + slack)
            elif table.method in ("previous", "nearest"):
                valid = valid & x.eq(x)
            stencils.append(_stencil(axis, x))
        terms = []
        for corner in itertools.product(*stencils):
            block = sum(slope << k for k, (_, slope, _) in enumerate(corner))
            offset = self.value_offsets[table] + block * table.values.size
            terms.append(graph.make("entry", *(index for index, _, _ in corner), detail=(offset, strides)))
        for stencil in reversed(stencils):
            groups = (terms[k : k + len(stencil)] for k in range(0, len(terms), len(stencil)))
            terms = [graph.total(v * w for v, (_, _, w) in zip(g, stencil, strict=True)) for g in groups]
        return valid.select(terms[0], graph.nan)


def _packed_axis(knots: Array, grid: Array) -> Array:
    return np.append(knots, [(len(knots) - 1) / (np.ptp(knots) or 1), grid[0], grid[-1]])


def _stencil(axis: Axis, x: Node) -> list[tuple[Node, int, Node]]:
    """Along one axis: (index, 1 for the slope there or 0 for the value, weight)."""
    graph = x.graph
    cell = graph.make("cell", x, detail=axis)
    if axis.method in ("previous", "nearest"):
        return [(cell + 1 if axis.method == "nearest" else clip(cell, 0, axis.size - 1), 0, graph.one)]
    left = clip(cell, 0, axis.size - 2)
    width = axis.knot(left + 1) - axis.knot(left)
    s = (cell < 0).select(0, (cell > axis.size - 2).select(1, (x - axis.knot(left)) / width))
    if axis.method == "linear":
        return [(left, 0, 1 - s), (left + 1, 0, s)]
    rise, bump = s * s * (3 - 2 * s), width * s * (1 - s)
    return [(left, 0, 1 - rise), (left + 1, 0, rise), (left, 1, bump * (1 - s)), (left + 1, 1, -bump * s)]


def _spline_slopes(grid: Array, values: Array, axis: int, wrap: bool) -> Array:
    """Slopes at the knots of the not-a-knot spline, or of the periodic one if the ends of a wrap agree."""
    y = np.moveaxis(values, axis, 0)
    h = np.diff(grid)
    chord = (np.diff(y, axis=0).T / h).T
    if len(grid) == 2:
        slopes = np.array([chord[0], chord[0]])
    elif wrap and np.abs(y[0] - y[-1]).max() <= 1e-12 * np.abs(y).max():
        slopes = _periodic_slopes(h, chord)
    elif len(grid) == 3:
        bend = (chord[1] - chord[0]) / (h[0] + h[1])
        slopes = np.array([chord[0] - bend * h[0], chord[0] + bend * h[0], chord[1] + bend * h[1]])
    else:
        head, tail = h[0] + h[1], h[-1] + h[-2]
        first = ((h[0] + 2 * head) * h[1] * chord[0] + h[0] ** 2 * chord[1]) / head
        last = ((h[-1] + 2 * tail) * h[-2] * chord[-1] + h[-1] ** 2 * chord[-2]) / tail
        inner = 3 * (chord[:-1].T * h[1:] + chord[1:].T * h[:-1]).T
        slopes = _solve_tridiagonal(
            np.r_[0, h[1:], tail],
            np.r_[h[1], 2 * (h[:-1] + h[1:]), h[-2]],
            np.r_[head, h[:-1], 0],
            np.concatenate([[first], inner, [last]]),
        )
    return np.moveaxis(slopes, 0, axis)


def _periodic_slopes(h: Array, chord: Array) -> Array:
    before = np.roll(h, 1)
    right = 3 * (np.roll(chord, 1, axis=0).T * h + chord.T * before).T
    # The inner slopes are linear in the slope at the seam, which the seam's own equation then fixes.
    coupling = np.zeros(len(h) - 1)
    coupling[0] -= h[1]
    coupling[-1] -= before[-1]
    bands = h[1:], 2 * (before + h)[1:], before[1:]
    fixed, moving = _solve_tridiagonal(*bands, right[1:]), _solve_tridiagonal(*bands, coupling)
    seam = right[0] - h[0] * fixed[-1] - before[0] * fixed[0]
    seam = seam / (2 * (before[0] + h[0]) + h[0] * moving[-1] + before[0] * moving[0])
    return np.concatenate([[seam], fixed + np.multiply.outer(moving, seam), [seam]])


def _solve_tridiagonal(lower: Array, diagonal: Array, upper: Array, right: Array) -> Array:
    diagonal, x = diagonal.copy(), right.copy()
    for i in range(1, len(x)):
        factor = lower[i] / diagonal[i - 1]
        diagonal[i] -= factor * upper[i - 1]
        x[i] -= factor * x[i - 1]
    x[-1] /= diagonal[-1]
    for i in reversed(range(len(x) - 1)):
        x[i] = (x[i] - upper[i] * x[i + 1]) / diagonal[i]
    return x
