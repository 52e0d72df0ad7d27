"""Gridded data that expressions can read."""

import hashlib
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

from kerngen.errors import KerngenError, ModelError, suggest

METHODS = ("previous", "nearest", "linear", "cubic")
OUTSIDE_RULES = ("clamp", "wrap", "fail")


class Table:
    """Values on a grid of one to three axes. Call it, ``wind(x, y)``, in any expression.

    Args:
        axes: A list of strictly rising grids, or one bare grid.
        values: An array with one axis for each grid.
        method: "previous", "nearest", "linear" or "cubic" (a not-a-knot spline).
        outside: Beyond the grid, "clamp" holds the edge value, "wrap" repeats the table with the period
            last - first, and "fail" ends the trajectory with ``Status.NOT_FINITE``.
        name: Lets ``solve(params={name: values})`` replace the values.
    """

    def __init__(
        self,
        axes: Any,
        values: ArrayLike,
        method: str = "linear",
        outside: str = "clamp",
        *,
        name: str | None = None,
    ) -> None:
        self.name, self.method, self.outside = name, method, outside
        self._title = "Table" if name is None else f"Table {name!r}"
        if not isinstance(name, str | None):
            raise ModelError(f"A Table's name must be text, not {name!r}.")
        for what, choice, known in (("method", method, METHODS), ("outside", outside, OUTSIDE_RULES)):
            if choice not in known:
                raise ModelError(f"{self._title}: unknown {what} {choice!r}. {suggest(str(choice), known)}")
        try:
            grids = list(axes)
        except TypeError:
            raise ModelError(f"{self._title}: axes must be a grid or a list of grids.") from None
        if not grids or np.ndim(grids[0]) == 0:
            grids = [grids]
        if len(grids) > 3:
            raise ModelError(f"{self._title} has {len(grids)} axes; the most is 3.")
        self.axes = tuple(self._grid(grid, number) for number, grid in enumerate(grids))
        self.values = self._checked(values, ModelError)
        digest = hashlib.sha256(repr((name, method, outside, self.values.shape)).encode())
        for array in (*self.axes, self.values):
            digest.update(array.tobytes())
        self._digest = digest.hexdigest()

    def _numbers(self, data: Any, what: str, error: type[KerngenError]) -> NDArray[np.float64]:
        try:
            if np.iscomplexobj(data):
                raise TypeError
            array = np.array(data, dtype=np.float64)
        except (TypeError, ValueError):
            raise error(f"{self._title}: {what} must be an array of real numbers.") from None
        except OverflowError:
            raise error(f"{self._title}: a number in {what} is too large for float64.") from None
        if not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
            raise error(f"{self._title}: NaN or infinity in {what}, at index {where}.")
        array.flags.writeable = False
        return array

    def _grid(self, data: Any, number: int) -> NDArray[np.float64]:
        grid = self._numbers(data, f"axis {number}", ModelError)
        if grid.ndim != 1 or grid.size < 2:
            raise ModelError(f"{self._title}: axis {number} must be a list of at least two grid points.")
        for k in np.flatnonzero(np.diff(grid) <= 0)[:1]:
            fault = "is repeated" if grid[k] == grid[k + 1] else f"is unsorted: it follows {grid[k]:g}"
            raise ModelError(f"{self._title}: grid point {grid[k + 1]:g} of axis {number} {fault}.")
        return grid

    def _checked(self, values: Any, error: type[KerngenError]) -> NDArray[np.float64]:
        """`values` as an array, if they fit the grid."""
        array = self._numbers(values, "the values", error)
        shape = tuple(len(axis) for axis in self.axes)
        if array.shape != shape:
            raise error(
                f"{self._title}: the values have shape {array.shape}, but the axes' lengths are {shape}."
            )
        return array

    def __call__(self, *point: Any) -> sp.Expr:
        """The interpolated value as a SymPy expression. Give a formula for each axis."""
        if len(point) != len(self.axes):
            raise ModelError(f"{self._title} takes {len(self.axes)} argument(s), not {len(point)}.")
        return Lookup(TableAtom(self), *(sp.sympify(x, strict=True) for x in point))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<{self._title}: {self.method}, shape {self.values.shape}, outside={self.outside!r}>"


class TableAtom(sp.AtomicExpr):
    """A Table as a leaf of a SymPy expression."""

    is_commutative = True
    table: Table

    def __new__(cls, table: Table) -> "TableAtom":
        atom: TableAtom = super().__new__(cls)
        atom.table = table
        return atom

    def __getnewargs__(self) -> tuple[Table]:
        return (self.table,)

    def _hashable_content(self) -> tuple[str]:
        # The data comes last, so that it seldom decides the order of terms and with it the emitted source.
        return (f"{self.table!r} {self.table._digest}",)

    def _sympystr(self, printer: Any) -> str:
        return self.table.name or "table"

    _latex = _sympystr


class Lookup(sp.Function):
    """The value of a table at a point."""

    is_real = True
    is_number = False

    @property
    def table(self) -> Table:
        table: Table = self.args[0].table
        return table

    def _eval_evalf(self, precision: int) -> None:
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"{printer._print(self.args[0])}({', '.join(printer._print(x) for x in self.args[1:])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return self._sympystr(printer) + (f"^{{{exp}}}" if exp else "")
