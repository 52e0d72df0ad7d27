"""The options of `generate`, read as the values that the C interface starts from."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kerngen.emit.printer import Printer
from kerngen.errors import InputError
from kerngen.inputs.arrays import Input
from kerngen.inputs.batch import Batch
from kerngen.inputs.controls import greatest_atol, least_rtol, make_controls
from kerngen.inputs.draws import MOST_TURNOVER
from kerngen.inputs.options import LIMITS, Options
from kerngen.kernel.code import SolverCode
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.results.whole import array_facts
from kerngen.vendoring.constants import Constants, Rows


@dataclass(frozen=True)
class Option:
    """A member of the C struct of options."""

    type: str
    name: str
    default: str
    meaning: str


def _refuse_unused(model: Model, options: Options) -> None:
    for name, value in (("max_dt", options.max_dt), ("first_dt", options.first_dt)):
        if value is not None and options.dt is not None:
            raise InputError(f"{name} is for adaptive steps, and dt fixes them. Leave one out.")
    if options.seed is not None and not options.is_random(model):
        raise InputError("seed chooses the noise, and this model has none.")


def _require_order(times: NDArray[np.float64]) -> None:
    """Otherwise they would suit no span. NaN may pad them."""
    if np.isinf(times).any() or ((times[1:] > times[:-1]).any() and (times[1:] < times[:-1]).any()):
        raise InputError("saveat must be finite, and ordered: rising, or falling for a backward span.")


class Defaults:
    """The solver that the options ask for, and the numbers that are built into its C interface."""

    def __init__(self, model: Model, options: Options) -> None:
        _refuse_unused(model, options)
        dtype, declared = options.dtype, inventory(model)
        # What has no default is left for the C caller to give.
        absent = {
            name for name, s in {**declared.params, **declared.arrays}.items() if model.params[s] is None
        }
        params, initial = options.params, options.initial
        absent -= params.keys()
        for name in sorted(initial.keys() & declared.aliases.keys()):
            raise InputError(
                f"The C interface takes initial values of states only: give {declared.aliases[name]!r}, not {name!r}."
            )
        unstarted = {name: math.nan for name, state in declared.states.items() if state not in model.initial}
        for name, elements in declared.state_arrays.items():
            if name in initial:
                covered = set(elements.flat)
                unstarted = {key: value for key, value in unstarted.items() if key not in covered}
        unknown: dict[str, Any] = {
            name: [math.nan] if name in declared.arrays else math.nan for name in absent
        }
        unknown |= {
            name: np.zeros(matrix.shape) for name, matrix in declared.matrices.items() if name in absent
        }
        filled = options._replace(
            params={**unknown, **params},
            initial={**unstarted, **initial},
            data={name: values for name, values in options.data.items() if values is not None},
            seed=0 if options.seed is None else options.seed,
        )
        batch = Batch(model, (math.nan, math.nan), filled)
        for source in batch.inputs:
            if source.batch_shape:
                raise InputError(
                    f"{source.name} becomes a default of the C interface, so it cannot vary over a batch. "
                    "Pass the sweep from C."
                )
        lengths = {name: length for name, length in batch.lengths.items() if name not in absent}
        spec = replace(options.spec(model, lengths), compact=False)
        self.code = code = SolverCode(model, spec)
        layout, self._printer = code.layout, Printer(dtype)
        if not absent & declared.arrays.keys():
            batch.check(code.plan, None)

        self.params = [float(batch.params[name].values) for name in layout.params]
        self.has_params = not absent & declared.params.keys()
        self.lists = [None if n in absent else batch.params[n].values.tolist() for n in layout.arrays]
        # By the list's number.
        self.matrices = {
            a: declared.matrices[n] for a, n in enumerate(layout.arrays) if n in declared.matrices
        }
        self.constants = Constants(array_facts(model, spec, layout))
        self.initial = {
            i: float(batch.initial[name].values)
            for i, name in enumerate(layout.states)
            if name in batch.initial
        }
        self.starts = not unstarted.keys() - initial.keys()
        self.data = [
            np.ravel(batch.data[n].values).tolist() if n in batch.data else None for n in layout.data
        ]
        self.missing = sorted(absent | (unstarted.keys() - initial.keys()))
        self.missing_data = [name for name in layout.data if name not in batch.data]
        self.tables = code.plan.model.tables.pack(batch.tables)
        self.replaceable = [table for table in declared.tables if table.name]
        saveat = batch.times.saveat
        self.saves = batch.times.saves
        self.save_times = saveat.values.astype(np.float64) if isinstance(saveat, Input) else None
        if self.save_times is not None:
            _require_order(self.save_times)
        # Where the example ends: a loss needs all its times.
        needed = self.save_times if spec.loss and self.save_times is not None else ()
        self.end = next((float(time) for time in reversed(needed) if math.isfinite(time)), 1)
        # Events and noise must know a simulation's first call from those that carry it on.
        self.continues = bool(layout.logs or layout.noise)

        _, least, greatest = LIMITS[dtype]
        self.least, self.greatest = self._printer.number(least), self._printer.number(greatest)
        self.least_rtol = self._printer.number(least_rtol(dtype, code.has.implicit))
        self.greatest_rtol = self._printer.number(MOST_TURNOVER if spec.method == "tau_leap" else greatest)
        self.greatest_atol = self._printer.number(greatest_atol(dtype))
        self._controls = make_controls(model, spec, options)
        # What an atol of -1 stands for: one number if all the states share it.
        self.own_atol = self._controls.atol[: None if len(set(self._controls.atol)) > 1 else 1]
        self.options = self._members(batch, spec.fixed)

    def initial_of(self, rows: Rows) -> dict[int, float]:
        """The built-in initial values among these states."""
        return {i: self.initial[i] for i in range(rows.start, rows.start + rows.count) if i in self.initial}

    def _members(self, batch: Batch, fixed: bool) -> list[Option]:
        """Wide members come first, so that hosts and devices agree on the layout."""
        controls, noise = self._controls, self.code.layout.noise

        def real(name: str, value: float, meaning: str) -> Option:
            return Option("real", name, self._printer.number(value), meaning)

        atol = real(
            "atol",
            -1 if len(self.own_atol) > 1 else self.own_atol[0],
            "absolute tolerance; -1 gives each state the one that it was built with",
        )
        max_dt = controls.max_dt if math.isfinite(controls.max_dt) else 0
        origin = "when the simulation began: advancing needs it, to repeat no event and no noise"
        members = [
            (noise, Option("wide", "seed", f"{batch.seed}u", "the key of the noise")),
            (True, real("rtol", controls.rtol, "relative tolerance")),
            (True, atol),
            (fixed, real("dt", controls.dt, "the fixed step")),
            (not fixed, real("first_dt", controls.dt, "the first step, or 0 to have it chosen")),
            (not fixed, real("max_dt", max_dt, "the longest step, or 0 for no limit")),
            (self.continues, Option("real", "origin", self.greatest, origin)),
            (
                True,
                Option("int", "max_steps", str(controls.max_steps), "attempts for one trajectory in a call"),
            ),
            (
                noise,
                Option("unsigned", "samples", f"{batch.samples or 1}u", "trajectory i is path i % samples"),
            ),
            (noise, Option("unsigned", "first_member", "0u", "of member first_member + i / samples")),
        ]
        return [option for wanted, option in members if wanted]
