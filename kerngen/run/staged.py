"""A solve whose operands are not known yet, as JAX traces it: the shapes of its results, and its callbacks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.resident import usable
from kerngen.run.backward import gradients, passes
from kerngen.run.differentiable import STATS, TRAILING, Call
from kerngen.run.kernels import code_for
from kerngen.run.stiff import ROSENBROCK, stiff_spec
from kerngen.runtime import anywhere, dlpack
from kerngen.runtime.device_array import DeviceArray, launcher_of

_Shape = tuple[int, ...]
_BATCHED_OPTIONS = ("saveat", "seed")


@dataclass(frozen=True)
class Outline:
    shape: _Shape
    dtype: Any


class Staged:
    """Under vmap, all arrays have as many more leading axes, which become the first of the batch. One that is not
    mapped has the length 1 there."""

    def __init__(self, call: Call) -> None:
        self.call = call
        # Ones, but for a matrix, whose pattern may allow none.
        self._stand_ins = [
            np.broadcast_to(np.array(o.matrix is None, o.dtype), o.shape) for o in call.operands
        ]
        self._batch = batch = Batch(call.model, *call.arguments(self._stand_ins))
        times = batch.times
        self._saves = () if times.saveat is None else (times.saves,)
        self._own_times = any(
            isinstance(s, Input) and s.batch_shape for s in (times.t0, times.t1, times.saveat)
        )
        # A batched solve would renumber the members, which one seed's noise follows. It also has one set of
        # tables and of tolerances.
        self.batches = not (isinstance(batch.seed, int) and math.prod(batch.members) > 1) and not any(
            o.group == "tables" or (o.group == "options" and o.name not in _BATCHED_OPTIONS)
            for o in call.operands
        )

    def require_kernels(self, active: Sequence[int], weighed: Sequence[str] = ()) -> None:
        """Raises now what would otherwise come out of a callback, wrapped in the framework's own error."""
        call = self.call
        for changes, _ in passes(call, dict.fromkeys(weighed)) if weighed else [({}, None)]:
            _, options = call.arguments(self._stand_ins, sensitivities=call.names(active), **changes)
            spec = options.spec(call.model, self._batch.lengths)
            is_stiff = options.method is None and spec.method == ROSENBROCK
            code_for(call.model, stiff_spec(call.model, spec) if is_stiff else spec)

    def leading(self, arrays: Sequence[Any]) -> _Shape:
        mapped = arrays[0].ndim - len(self.call.operands[0].shape)
        return np.broadcast_shapes(*(array.shape[:mapped] for array in arrays)) if mapped else ()

    def outlines(self, active: Sequence[int], leading: _Shape = ()) -> list[Outline]:
        """Of what `Call.run` gives."""
        call, shape = self.call, self._batch.shape
        saved = set(call.saved)
        values = [leading + shape + self._saves * (name in saved) for name in call.outputs]
        directions = sum(call.operands[k].length for k in active)
        return [
            *(Outline(own, call.dtype) for own in values),
            *(Outline((*own, directions), call.dtype) for own in values if active),
            Outline(leading + shape * self._own_times + self._saves, call.dtype),
            *(Outline(leading + shape, dtype) for dtype in (np.int32, *STATS.values())),
        ]

    def forward(self, active: Sequence[int], *arrays: Any) -> list[Any]:
        """Arrays that broadcast to the `outlines`."""
        mapped, at = len(self.leading(arrays)), -TRAILING
        results = self.call.run(self._operands(arrays, mapped), active, **self._overrides(mapped))
        if mapped and not self._own_times and results[at].ndim > len(self._saves):
            results[at] = results[at][(slice(None),) * mapped + (0,) * len(self._batch.shape)]
        return results

    def gradient_outlines(self, wanted: Sequence[tuple[int, _Shape]]) -> list[Outline]:
        operands = self.call.operands
        return [
            Outline((*leading, *operands[k].batch_shape, operands[k].length), self.call.dtype)
            for k, leading in wanted
        ]

    def backward(
        self, wanted: Sequence[tuple[int, _Shape]], weighed: Sequence[str], *arrays: Any
    ) -> list[Any]:
        """From the operands, and then the cotangents of the outputs that are `weighed`.

        Each that is `wanted` is an operand's position, and the leading axes to which its gradient is summed.
        """
        call, leading = self.call, self.leading(arrays)
        count, mapped = len(call.operands), len(leading)
        weights = {
            name: _broadcast(readable(weight), leading + weight.shape[mapped:])
            for name, weight in zip(weighed, arrays[count:], strict=True)
        }
        shapes = {k: own + self._gap(k, mapped) + call.operands[k].batch_shape for k, own in wanted}
        operands = self._operands(arrays[:count], mapped)
        found = gradients(call, operands, shapes, weights, **self._overrides(mapped))
        outlines = self.gradient_outlines(wanted)
        return [total.reshape(like.shape) for total, like in zip(found, outlines, strict=True)]

    def _gap(self, k: int, mapped: int) -> _Shape:
        """The axes between an operand's leading ones and its own."""
        return (1,) * (len(self._batch.members) - len(self.call.operands[k].batch_shape)) * bool(mapped)

    def _operands(self, arrays: Sequence[Any], mapped: int) -> list[Any]:
        found = []
        for k, (operand, array) in enumerate(zip(self.call.operands, map(readable, arrays), strict=True)):
            if operand.group == "options" and not array.ndim:
                array = np.asarray(array)
            found.append(array.reshape(array.shape[:mapped] + self._gap(k, mapped) + operand.shape))
        return found

    def _overrides(self, mapped: int) -> dict[str, Any]:
        """As an array, the seed gives each mapped member the noise that it would have alone."""
        seed = self.call.fixed_seed
        return {"seed": np.array([seed], np.uint64)} if mapped and seed is not None else {}


def readable(array: Any) -> Any:
    """A NumPy array, or a DeviceArray for one that is on a GPU."""
    return usable(array) if dlpack.location(array) else np.asarray(array)


def _broadcast(array: Any, shape: _Shape) -> Any:
    if array.shape == shape:
        return array
    return anywhere.rearranged(array, lambda outline: np.broadcast_to(outline, shape))


def conformed(array: Any, like: Outline) -> Any:
    """With that shape and dtype. On a GPU it is a compact copy, which is all that JAX takes by DLPack."""
    if isinstance(array, DeviceArray):
        return anywhere.converted(_broadcast(array, like.shape), like.dtype)
    return _broadcast(np.asarray(array, like.dtype), like.shape)


def fill_buffers(
    function: Callable[..., list[Any]], context: Any, results: Sequence[Any], *given: Any
) -> None:
    """Serves `jax.experimental.buffer_callback`, whose buffers are XLA's own until this returns.

    On a GPU, XLA only queues what fills or still reads them, and their `__dlpack__` ignores the stream that it is
    given. So this waits for XLA's stream first, and all its own work is complete when it returns.
    """
    buffers = [readable(buffer) for buffer in results]
    if isinstance(buffers[0], DeviceArray):
        launcher_of(buffers[0]).wait_for_stream(context.stream)
    for buffer, array in zip(buffers, function(*given), strict=True):
        anywhere.assign(buffer, array)
