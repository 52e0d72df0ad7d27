"""Compares a trace with the function itself, so that what tracing cannot see is not passed over."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.errors import reason
from kerngen.model.tracing.copies import Copier
from kerngen.model.tracing.evaluation import Evaluator
from kerngen.model.tracing.library import is_opaque, placeholder
from kerngen.model.tracing.nodes import COMPARISONS, RECORDING, Node
from kerngen.model.tracing.places import origin, refusal
from kerngen.model.tracing.signature import Signature
from kerngen.model.tracing.state import Snapshot
from kerngen.model.tracing.trace import flattened, place_of

_POINTS, _CANDIDATES, _MOST_FOR_PATHS = 16, 240, 100
# The trace is computed again with errors of this size. A difference counts if it is far beyond their effect.
_ERROR, _MARGIN, _REPEATS = 1e-13, 100, 2


class Check:
    def __init__(
        self, function: Any, signature: Signature, results: list[Node], branches: list[Node]
    ) -> None:
        self._function, self._signature, self._results = function, signature, results
        self._inputs = signature.inputs(RECORDING.get().fixed)
        keys = [(item.name, index) for item in self._inputs for index in item.indices]
        self._columns = {key: column for column, key in enumerate(keys)}
        self._usual = np.concatenate([item.usual for item in self._inputs])
        self._complex = np.concatenate([[item.is_complex] * len(item.indices) for item in self._inputs]) > 0
        self._evaluator = Evaluator([*results, *branches])
        self._random = np.random.default_rng(0)

    def run(self) -> None:
        with np.errstate(all="ignore"):
            points = self._points()
            traced = self._evaluator(self._results, points, self._columns)
            rough = None
            compared, failure = 0, None
            for k, found in self._calls(points):
                if isinstance(found, Exception):
                    failure = failure or found
                    continue
                compared += bool(np.isfinite(found).any())
                wrong = np.isfinite(found) & ~(abs(found - traced[k]) <= 10 * _ERROR * abs(found) + 1e-300)
                if wrong.any():
                    rough = self._rough(points) if rough is None else rough
                    spread = np.where(np.isfinite(rough[:, k]), abs(rough[:, k] - traced[k]), np.inf).max(0)
                    excused = np.where(
                        np.isfinite(traced[k]),
                        abs(found - traced[k]) <= _MARGIN * spread,
                        np.isfinite(rough[:, k]).any(0),
                    )
                    for row in np.flatnonzero(wrong & ~excused).tolist():
                        self._refuse(points[k], row, found[row], traced[k, row])
        if not compared:
            cause = f"{type(failure).__name__}: {reason(failure)}" if failure else "it is not finite"
            raise refusal(
                (failure and origin(failure)) or place_of(self._function),
                f"The function gives no value at or around the initial state ({cause}).",
            )

    def _rough(self, points: Any) -> Any:
        """Each error comes with both signs, so that a tie is seen from both sides."""

        def errors(random: Any, size: float, shape: Sequence[int]) -> Any:
            return random.uniform(0.3, 1, shape) * random.choice([-size, size], shape)

        kinds = (
            functools.partial(errors, np.random.default_rng(seed), size)
            for seed in range(_REPEATS)
            for size in (_ERROR, -_ERROR)
        )
        return np.array([self._evaluator(self._results, points, self._columns, kind) for kind in kinds])

    def _refuse(self, point: Any, row: int, found: float, traced: float) -> None:
        state = np.array2string(point[1 : 1 + self._signature.size], precision=4, threshold=8)
        raise refusal(
            place_of(self._function),
            f"The function differs from its trace: at t = {point[0].real:.6g} and y = {state}, result {row} is "
            f"{found:.15g}, and traced {traced:.15g}. It must depend on its arguments alone. Look for values kept "
            "between calls, random numbers, tests of a type, try/except, and arrays of ints or float32, or from "
            "np.empty and not filled.",
        )

    def _scattered(self, count: int) -> Any:
        """From near the initial state to far from it. Parameters keep their signs."""
        random, usual, states = self._random, self._usual, slice(1, 1 + self._signature.size)
        reach = np.resize([0.01, 0.3, 1.0, 3.0], count)[:, None]
        points = usual * np.exp(reach / 2 * random.normal(size=(count, len(usual))))
        points += (usual == 0) * reach * random.random(points.shape)
        signed = np.arange(count) % 3 == 2
        shifts = reach * (abs(usual[states]) + 1) * random.normal(size=points[:, states].shape)
        points[signed, states] += shifts[signed]
        points[:, 0] = 10 ** random.uniform(-2, 3, count)
        if self._complex.any():
            points += (
                1j
                * self._complex
                * reach
                * np.where(usual == 0, 1, abs(usual))
                * random.normal(size=points.shape)
            )
        return points

    def _points(self) -> Any:
        points, end = (
            np.vstack([self._usual, self._usual, self._scattered(_POINTS)]),
            1 + self._signature.size,
        )
        # Where code tends to catch errors: at 0, and beyond it.
        points[1, 1:end] = points[2, end:] = 0
        points[3, 1:end] = -abs(points[3, 1:end])
        points[5, 0] *= -1
        comparisons = [node for node in self._evaluator.nodes if node.op in COMPARISONS]
        if not comparisons:
            return points
        candidates = self._scattered(_CANDIDATES)
        # Half of them are moved to thresholds, or to either side, which chance might never reach.
        pairs = [pair for c in comparisons for pair in (c.args, c.args[::-1]) if pair[0].op == "input"]
        thresholds = self._evaluator([other for _, other in pairs], candidates, self._columns).real
        for k in range(0, _CANDIDATES if pairs else 0, 2):
            for pair in [*self._random.integers(len(pairs), size=2), k // 2 % len(pairs)]:
                if np.isfinite(value := thresholds[k, pair]):
                    shift = self._random.choice([-0.1, -1e-4, 0, 1e-4, 0.1]) * (abs(value) or 1)
                    candidates[k, self._columns[pairs[pair][0].detail]] = value + shift
        outcomes = self._evaluator(comparisons, candidates, self._columns).real
        first = np.sort(np.unique(outcomes, axis=0, return_index=True)[1])
        # Each side of each comparison comes before further combinations of them.
        chosen = dict.fromkeys([*outcomes.argmax(0), *outcomes.argmin(0), *first])
        return np.vstack([points, candidates[list(chosen)[:_MOST_FOR_PATHS]]])

    def _calls(self, points: Any) -> list[tuple[int, Any]]:
        """The function's results or exception at each point, and then at each again: it might remember."""
        function, constant = self._function, _own_copy
        if RECORDING.get().opaque:
            constant = Copier(lambda value: placeholder(value) if is_opaque(value) else value)
            function = constant(function)
        ends = np.cumsum([len(item.indices) for item in self._inputs])[:-1]
        calls = []
        for k in 2 * list(range(len(points))):
            parts = zip(self._inputs, np.split(points[k], ends), strict=True)
            values = {item.name: part if item.is_complex else part.real for item, part in parts}
            if k == 0:
                # The defaults go in as they were given, whose types may matter.
                for item in self._signature.params:
                    if item.given is not None:
                        values.pop(item.name, None)
            calls.append((k, self._signature.arguments(values, constant)))
        before = Snapshot(function, [arguments[2:] for _, arguments in calls[:1]])
        try:
            return [(k, self._call(function, arguments)) for k, arguments in calls]
        finally:
            before.undo()

    def _call(self, function: Any, arguments: list[Any]) -> Any:
        try:
            result = function(*arguments)
            values = np.array(
                list(flattened(list(result) if hasattr(result, "__next__") else result)), complex
            )
        except Exception as error:
            return error
        if len(values) != len(self._results):
            return ValueError(f"it returns {len(values)} value(s)")
        if RECORDING.get().has_complex:
            return values
        # Python's power of a negative number is complex, where NumPy's is NaN.
        return np.where(values.imag == 0, values.real, np.nan)


def _own_copy(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | list) else value
