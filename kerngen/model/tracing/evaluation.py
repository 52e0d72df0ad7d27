"""The values of nodes at many points at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerngen.model.tracing.nodes import CONDITIONS, Node, ordered
from kerngen.model.tracing.operations import OPERATIONS

_EXACT = CONDITIONS | set("select neg abs sign floor ceil max min maximum minimum heaviside".split())
_MOST_NUMBERS = 4_000_000  # Held at once.


class Evaluator:
    """Nodes of one operation and one depth are computed together."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.nodes = ordered(roots)
        self._rows = {node.number: row for row, node in enumerate(self.nodes)}
        self._leaves = [(row, node) for row, node in enumerate(self.nodes) if not node.args]
        self._is_complex = any(node.is_complex for _, node in self._leaves)
        depths, rows = [0] * len(self.nodes), self._rows
        groups: dict[tuple[int, str, Any, bool], list[list[int]]] = {}
        for row, node in enumerate(self.nodes):
            if node.args:
                operands = [rows[arg.number] for arg in node.args]
                depths[row] = depth = 1 + max([depths[k] for k in operands])
                of_reals = not (self._is_complex and any(arg.is_complex for arg in node.args))
                groups.setdefault((depth, node.op, node.detail, of_reals), []).append([row, *operands])
        self._steps = [
            (op, detail or OPERATIONS[op], of_reals, np.array(groups[depth, op, detail, of_reals]).T)
            for depth, op, detail, of_reals in sorted(groups, key=lambda key: key[0])
        ]

    def __call__(
        self, wanted: Sequence[Node], points: Any, columns: Mapping[Any, int], errors: Any = None
    ) -> Any:
        """A row for each point. `errors` gives relative errors of a shape, for the operations that round."""
        rows, count = [self._rows[node.number] for node in wanted], max(_MOST_NUMBERS // len(self.nodes), 1)
        parts = (self._values(points[k : k + count], columns, errors) for k in range(0, len(points), count))
        return np.concatenate([values[rows].T for values in parts])

    def _values(self, points: Any, columns: Mapping[Any, int], errors: Any) -> Any:
        values = np.empty((len(self.nodes), len(points)), complex if self._is_complex else float)
        for row, node in self._leaves:
            if node.op == "input":
                values[row] = (points if node.is_complex else points.real)[:, columns[node.detail]]
            else:
                values[row] = node.detail if node.op == "const" else np.nan
        for op, operation, of_reals, (rows, *operands) in self._steps:
            result = operation.value(
                *((values.real if of_reals else values)[operand] for operand in operands)
            )
            values[rows] = result if errors is None or op in _EXACT else result * (1 + errors((len(rows), 1)))
        return values
