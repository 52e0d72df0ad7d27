"""The Solutions of a Simulation's windows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerngen.inputs.arrays import Array, Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.seams import Time
from kerngen.inputs.times import Times
from kerngen.kernel.layout import Layout
from kerngen.results.contents import Contents, Key
from kerngen.results.failures import Failures
from kerngen.results.outputs import Outputs
from kerngen.results.unpack import unpack
from kerngen.run.assemble import add_times, inputs_of
from kerngen.run.copies import copied
from kerngen.run.task import Task


def outline_of(task: Task, batch: Batch) -> Contents:
    """What all windows share: the settings, and the initial values, labels and seeds that name the trajectories."""
    found = inputs_of(task, batch, batch.shape, copied)
    return replace(found, arrays=found.having("initial", "array_initial", "label", "seed"), params=None)


def taken_outline(outline: Contents, columns: Array) -> Contents:
    """That of the trajectories with these flat indices. They are no longer the samples or the sweep that started."""
    arrays = {
        key: narrowed(taken(np.asarray(array), outline.shape, columns), columns.ndim)
        for key, array in outline.having("label", "seed").items()
    }
    return Contents(columns.shape, arrays, False, outline.facts | {"samples": None})


def taken(values: Array, shape: tuple[int, ...], columns: Array) -> Array:
    """`values` have each axis of the batch `shape`, or 1 for it, and then any of their own."""
    own = values.shape[len(shape) :]
    if values.shape[: len(shape)] == (1,) * len(shape):
        return values.reshape((1,) * columns.ndim + own)
    return np.broadcast_to(values, shape + own)[np.unravel_index(columns.ravel(), shape)].reshape(
        columns.shape + own
    )


@dataclass(slots=True)
class Window:
    """What one window's Solution is made of, once somebody looks into it."""

    outline: Contents
    layout: Layout
    span: tuple[Time, Time]
    saveat: Input | int | None
    params: Any  # A copy of their kept rows, from the window's start,
    lists: Mapping[str, Array]  # and the indexed ones.
    outputs: Outputs
    failures: Failures
    resident: bool  # Whether outputs on a GPU stay there.

    def contents(self) -> Contents:
        outline, outputs, shape = self.outline, self.outputs, self.outline.shape
        times = window_times(self.span, self.saveat)
        if outputs.gpu and not self.resident:
            outputs = Outputs(np.asarray(outputs.values), np.asarray(outputs.counts))
        found = unpack(self.layout, shape, times.saves, outputs, self.failures, outline.facts)
        varying, shared = self._parameters()
        contents = replace(
            outline,
            arrays=varying | outline.arrays,
            facts=dict(outline.facts),
            views=outline.views | found.views,
            params=shared,
        )
        own = times.saved_batch_shape
        add_times(contents, times, (1,) * (len(shape) - len(own)) + own)
        contents.arrays |= found.arrays
        return contents

    def _parameters(self) -> tuple[dict[Key, Any], dict[str, Any]]:
        """As `Contents.arrays` and `Contents.params` hold them."""
        names, shape = self.layout.params, self.outline.shape
        scalars = dict(zip(names, np.asarray(self.params).reshape(len(names), *shape), strict=True))
        varying, shared = dict[Key, Any](), dict[str, Any]()
        for name, whole in {**scalars, **self.lists}.items():
            values = narrowed(whole, len(shape))
            if values.shape[: len(shape)] == (1,) * len(shape):
                shared[name] = values.reshape(values.shape[len(shape) :])
            else:
                shared[name], varying["param" if name in scalars else "array_param", name] = None, values
        return varying, shared


def window_times(span: tuple[Time, Time], saveat: Input | int | None) -> Times:
    return Times(Input("t", np.asarray(span[0])), Input("t1", np.asarray(span[1])), saveat)


def narrowed(values: Array, axes: int) -> Array:
    """With length 1 along each of the first `axes` along which it is constant, as a sweep's inputs are."""
    for axis in range(axes):
        first = values[(slice(None),) * axis + (slice(1),)]
        if np.array_equal(values, np.broadcast_to(first, values.shape), equal_nan=values.dtype.kind == "f"):
            values = first
    return values
