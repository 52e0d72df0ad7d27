"""The loss of a model as an objective: a trajectory for each start and condition."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.fitting import curves
from kerngen.fitting.estimates import Estimates
from kerngen.fitting.names import with_places
from kerngen.fitting.objective import Evaluation, Objective
from kerngen.fitting.plots import Panel
from kerngen.fitting.solving import curved, evaluate_batch
from kerngen.inputs.arrays import Array, Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.options import Options
from kerngen.model.model import Model
from kerngen.model.squares import Squares
from kerngen.run.ensemble import make_task
from kerngen.run.kernels import code_for
from kerngen.run.workers import FULL_GPU
from kerngen.runtime.targets import choose

_CPU_WIDTH = 2**14  # Starts whose optimiser stays in the cache.
_CALL_BYTES = 2**28


def _has_squares(terms: Iterable[Squares], data: Collection[str]) -> bool:
    """Those of the data, if there are any."""
    return any(term.squares_data if data else term.found for term in terms)


class ModelLoss(Objective):
    """The members' losses add, unless `each` is a fit of its own. So do those of a member's noise paths.

    Its own `estimates` have the defaults that the options and the model give.
    """

    def __init__(
        self, model: Model, t_span: Any, options: Options, estimates: Estimates, each: bool, seed: int
    ) -> None:
        options = with_places(model, options, estimates)._replace(
            sensitivities=list(estimates.names), seed=seed
        )
        self.model, self.options, self._each = model, options, each
        self.batch = batch = Batch(model, t_span, options)
        if not batch.size:
            raise InputError(f"There is nothing to fit in a batch of shape {batch.shape}.")
        if batch.data and all(np.isnan(np.asarray(datum.values)).all() for datum in batch.data.values()):
            raise InputError(
                "Every datum is NaN, which stands for a missing one, so there is nothing to fit."
            )
        self.shape, self._conditions = batch.members * each, batch.members * (not each)
        self._task = task = make_task(model, batch, curved(options))
        assert task.spec.loss is not None
        self.loss = loss = task.spec.loss
        self.squares = loss.squares(model.time.name)
        # Along given noise paths, the curvature says nothing of what other paths would have given.
        self.likelihood = batch.seed is None and all(squares.likelihood for squares in self.squares)
        self.complete = all(squares.complete for squares in self.squares)
        # Secant updates mend a matrix, but cannot stand in for one that misses the misfits.
        self._has_matrix = self.likelihood or self.complete or _has_squares(self.squares, batch.data)
        self._places = self._find_places()
        self.estimates = replace(estimates, default=self._defaults(estimates))
        # Every start meets the same noise. A member's own seed keeps its streams apart from its place in the batch.
        seeds = np.uint64(seed) + np.arange(math.prod(batch.members), dtype=np.uint64)
        self._seeds = None if batch.seed is None else Input("seed", seeds.reshape(batch.members))
        self._slots = [source and self._by_member(source) for source in batch.slots]
        self.width = self._width()

    def _find_places(self) -> dict[int, list[tuple[int, int]]]:
        """By the slot of an input: each estimate in it, and its item there."""
        directions, first = code_for(self.model, self._task.spec).plan.directions, self._task.layout.slots
        places = {first["state"] + k: [(d, 0)] for d, k in directions.states.items()}
        places |= {first["param"] + k: [(d, 0)] for d, k in directions.params.items()}
        return places | {first["array"] + k: list(items.items()) for k, items in directions.elements.items()}

    def _defaults(self, estimates: Estimates) -> Array:
        columns: dict[int, Array] = {}
        for slot, places in self._places.items():
            source = self.batch.slots[slot]
            assert source is not None
            for d, item in places:
                values = np.asarray(source.values[..., item] if source.indexed else source.values, np.float64)
                if values.size == 1 or np.array_equal(values, np.full_like(values, values.flat[0]), True):
                    columns[d] = values.ravel()[:1]
                elif self._each:
                    columns[d] = np.broadcast_to(values, self.shape).ravel()
                else:
                    raise InputError(
                        f"{estimates.names[d]!r} is estimated, and is also given a value for each member. Members "
                        "share the estimates, unless each=True."
                    )
        return np.stack(np.broadcast_arrays(*(columns[d] for d in sorted(columns))), axis=-1)

    def _by_member(self, source: Input) -> Input:
        """With each=True, an input that varies gets one axis of members."""
        own, values = source.values.shape[-1:] if source.indexed else (), np.asarray(source.values)
        if not self._each:
            return replace(source, values=values)
        if math.prod(source.batch_shape) == 1:
            return replace(source, values=values.reshape(own))
        return replace(source, values=np.broadcast_to(values, self.shape + own).reshape(-1, *own))

    def _width(self) -> int:
        batch, options, size = self.batch, self.options, len(self.estimates.names)
        trajectories = math.prod(self._conditions) * (batch.samples or 1)
        each = self._task.output_bytes(batch.times.saves) + 8 * (batch.varying_numbers + size)
        # The optimiser's own: a few matrices, or the steps that it remembers.
        own = 8 * size * (200 if self._task.spec.reverse else 10 * size)
        is_near = (
            options.executor is None
            and choose(options.target, options.device, options.dtype)[0].target == "cpu"
        )
        return max(2, min(_CPU_WIDTH if is_near else FULL_GPU, _CALL_BYTES // (trajectories * each + own)))

    def batch_at(self, x: Array, members: Array) -> Batch:
        """Its first axis is that of the points."""

        def of_members(source: Input) -> Input:
            varies = self._each and source.batch_shape
            return replace(source, values=source.values.take(members, axis=0)) if varies else source

        slots, lead = [source and of_members(source) for source in self._slots], (len(x), *self._conditions)
        x = x.reshape(len(x), *[1] * len(self._conditions), -1)
        for slot, places in self._places.items():
            source = slots[slot]
            assert source is not None
            columns, items = map(list, zip(*places, strict=True))
            if source.indexed:
                values = np.empty((*np.broadcast_shapes(x.shape[:-1], source.batch_shape), source.length))
                values[:], values[..., items] = source.values, x[..., columns]
            else:
                values = x[..., columns[0]]
            slots[slot] = Input(source.name, values, source.indexed)
        seeds = self._seeds and Input(
            "seed", np.broadcast_to(of_members(self._by_member(self._seeds)).values, lead)
        )
        return self.batch.with_slots(slots, seeds, lead)

    def __call__(self, x: Array, members: Array) -> Evaluation:
        with np.errstate(over="ignore"):
            found = evaluate_batch(self._task, self.batch_at(x, members), self.options, len(x))
        return found if self._has_matrix else replace(found, matrix=None)

    def matrix(self, x: Array, members: Array) -> Array:
        """By forward mode, and in this process: the fit's executor may have closed since."""
        options = self.options._replace(differentiation=None, executor=None)
        task = make_task(self.model, self.batch, curved(options))
        matrix = evaluate_batch(task, self.batch_at(x, members), options, len(x)).matrix
        assert matrix is not None
        return matrix

    def panels(self, x: Array, member: int) -> list[Panel]:
        misfits = (each.misfit for term in self.squares for each in term.found if each.misfit is not None)
        predicted, batch = curves.predictions(self.loss, misfits), self.batch_at(x[None], np.array([member]))
        return curves.panels(self.model, batch, self.options, predicted)

    def __getstate__(self) -> dict[str, Any]:
        """So that a Fit can be pickled."""
        return vars(self) | {"options": self.options._replace(executor=None)}
