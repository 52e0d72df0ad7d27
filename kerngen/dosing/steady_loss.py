"""The objective of a fit to records that have steady-state doses."""

from dataclasses import replace
from typing import Any

import numpy as np

from kerngen.dosing.routes import prefix_for
from kerngen.dosing.steady import Settling
from kerngen.dosing.subjects import BySubject
from kerngen.fitting.model_loss import ModelLoss
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch
from kerngen.inputs.matrices import whole
from kerngen.model.inventory import inventory


class SteadyLoss(ModelLoss):
    """Each point has steady states of its own, which are found before its subjects are solved."""

    def __init__(self, settling: Settling, *arguments: Any) -> None:
        self._settling = settling
        super().__init__(*arguments)

    def batch_at(self, x: Array, members: Array) -> Batch:
        batch, settling = super().batch_at(x, members), self._settling
        declared, count = inventory(settling.model), len(settling.records.first)
        values = {source.name: source.values for source in batch.slots if source is not None}
        params = {name: values[name] for name in (*declared.params, *declared.arrays)}
        params |= {name: whole(params[name], matrix) for name, matrix in declared.matrices.items()}
        initial = {name: values[name] for name in batch.initial if name in values}
        # With each=True the points are the last axis, and each is of one subject.
        subjects = members % count if self.shape else np.arange(count)
        inputs = BySubject(settling.model, {"params": params | batch.tables, "initial": initial}, subjects)
        states = settling.solve(inputs, subjects, self.options).states
        name = f"{prefix_for(settling.model)}steady_states"
        slots = [replace(s, values=states) if s is not None and s.name == name else s for s in batch.slots]
        return batch.with_slots(slots, None, batch.members)
