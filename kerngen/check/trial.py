"""What a case is given: one device in one precision."""

import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

import kerngen as kg
from kerngen.check.answer import Answer, compare
from kerngen.runtime.launcher import Device

# Near the tightest that each precision can meet. One float32 operation in a float64 kernel then shows.
_TOLERANCES = {"float32": 2e-6, "float64": 1e-10}


class Trial:
    """Solves on one device in one precision, and knows how accurate that must be."""

    def __init__(self, device: Device, dtype: str) -> None:
        self._place: dict[str, Any] = {"target": device.target, "device": device.index, "dtype": dtype}
        self.dtype = dtype
        self.eps = float(np.finfo(dtype).eps)
        # Step control bounds each step's error. The cases are short and stable, so few of those add up.
        self.adaptive_limit = 20 * _TOLERANCES[dtype]

    def rounding_limit(self, steps: int) -> float:
        """For fixed steps against the scheme's own recurrence, where each adds only a few roundings."""
        return 4 * steps * self.eps

    def solve(self, model: kg.Model, t_span: Any, **options: Any) -> kg.Solution:
        return kg.solve(model, t_span, **self._keywords(options))

    def steady_state(self, model: kg.Model, **options: Any) -> kg.Solution:
        return kg.steady_state(model, **self._keywords(options))

    def _keywords(self, options: dict[str, Any]) -> dict[str, Any]:
        tolerances = {} if "dt" in options else dict.fromkeys(["rtol", "atol"], _TOLERANCES[self.dtype])
        defaults = {"on_failure": "raise", "progress": False}
        return self._place | tolerances | defaults | options

    def evaluate(self, arguments: dict[Any, Any], expressions: list[Any]) -> Any:
        return kg.elementwise(list(arguments), expressions, **self._place)(*arguments.values())

    def same_bits(self, model: kg.Model, t_span: Any, **options: Any) -> Iterator[Answer]:
        """Neither chunks that split a warp nor launches that stop and resume may change a result."""
        whole = self.solve(model, t_span, **options)
        chunked = self.solve(model, t_span, chunk=37, **options)
        with mock.patch.dict(os.environ, KERNGEN_LAUNCH_STEPS="7"):
            resumed = self.solve(model, t_span, **options)
        for how, sol in (("chunked", chunked), ("resumed", resumed)):
            yield compare(f"{how} values", sol.y, whole.y)
            yield compare(f"{how} steps", sol.stats["accepted"], whole.stats["accepted"])
            for name in options.get("summaries", ()):
                yield compare(f"{how} {name}", sol[name], whole[name])


Case = Callable[[Trial], Iterator[Answer]]


def run_case(case: Case, device: Device, dtype: str) -> list[Answer]:
    return list(case(Trial(device, dtype)))
