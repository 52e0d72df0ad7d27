"""All the inputs of one solve, and the chunks that are cut from them."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerngen.errors import InputError, suggest
from kerngen.inputs.arrays import Array, Input, flat_range, numbers
from kerngen.inputs.data import read_data
from kerngen.inputs.draws import check_draws
from kerngen.inputs.labels import labels_of
from kerngen.inputs.losses import WEIGHTED
from kerngen.inputs.matrices import entries
from kerngen.inputs.options import Options
from kerngen.inputs.reactions import require_default_counts
from kerngen.inputs.seeds import read_seeds
from kerngen.inputs.times import check_memory, check_times, even_columns, read_times
from kerngen.kernel.families.catalogue import fires_reactions
from kerngen.kernel.parts.loss import weighed_in_time
from kerngen.kernel.plan import Plan
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.model import Model
from kerngen.runtime.anywhere import indices_between, take_columns


@dataclass(frozen=True)
class Chunk:
    """Trajectories `start` to `start + count` of a batch: small, picklable, and solvable on its own."""

    start: int
    count: int
    # For each slot of the layout: shape (length, count), (length, 1) if shared, or None if not given.
    columns: list[Array | None]
    saves: int
    samples: int
    seed: int | Array  # An array has shape (count,).
    backward: bool  # Whether its middle span is. Fixed steps are faster in that direction.
    # For a Simulation: a column of kept rows for each trajectory, and the `Stage` of the launch.
    kept: Array | None = None
    stage: int = 0

    @property
    def varying_numbers(self) -> int:
        """How many input numbers each trajectory has of its own."""
        return sum(len(c) for c in (*self.columns, self.kept) if c is not None and c.shape[1] > 1)

    def part(self, start: int, stop: int) -> "Chunk":
        """A range of its trajectories, counted from its first."""
        columns = [c if c is None or c.shape[1] == 1 else c[:, start:stop] for c in self.columns]
        seed = self.seed if isinstance(self.seed, int) else self.seed[start:stop]
        kept = None if self.kept is None else self.kept[:, start:stop]
        return replace(
            self, start=self.start + start, count=stop - start, columns=columns, seed=seed, kept=kept
        )

    def select(self, indices: Array) -> "Chunk":
        """Some of its trajectories. Not for noise, whose streams follow the position."""
        columns = [c if c is None or c.shape[1] == 1 else take_columns(c, indices) for c in self.columns]
        kept = None if self.kept is None else take_columns(self.kept, indices)
        return replace(self, count=len(indices), columns=columns, kept=kept)


class Batch:
    """The inputs, checked against the model and against each other."""

    def __init__(
        self,
        model: Model,
        t_span: Any,
        options: Options,
        labels: Mapping[str, Array] | None = None,
        sampled: frozenset[str] = frozenset(),
        sampled_data: bool = False,
    ) -> None:
        """`labels` name the members, and broadcast like the other inputs. A pandas index adds its own.

        The initial values that are `sampled` have one for each of a member's samples, on their last axis.
        With `sampled_data`, each datum has that axis too, before any of times.
        """
        self._model, self._dtype = model, options.dtype
        self.times = read_times(t_span, options.saveat, options.dtype)
        given = dict(options.params)
        self.initial = self._read_initial(options.initial)
        self.initial |= {name: replace(self.initial[name], sampled=True) for name in sampled}
        self.tables = {
            t.name: given.pop(t.name) for t in inventory(model).tables if t.name and t.name in given
        }
        self.params = self._read_params(given)
        if fires_reactions(options.method):
            require_default_counts(model, self.params)
        own_labels = self._read_labels({**given, **options.initial}, t_span, options)
        self.labels = [Input(*label) for label in {**own_labels, **(labels or {})}.items()]
        self.samples = options.samples
        is_random = options.is_random(model)
        check_draws(model, options)
        if self.samples is not None and not is_random:
            raise InputError(
                "samples counts noise paths, and this model has no noise. Sweep a parameter instead."
            )
        self.seed = read_seeds(options.seed) if is_random else None
        by_state = {inventory(model).aliases.get(name, name): source for name, source in self.initial.items()}
        self.slots = [  # In the layout's order; None for a state that is not given.
            self.times.t0,
            self.times.t1,
            *map(by_state.get, inventory(model).states),
            *self.params.values(),
        ]
        if isinstance(self.times.saveat, Input):
            self.slots.append(self.times.saveat)
        timed = weighed_in_time(model, options.data) if options.loss is WEIGHTED else options.data
        self.data = read_data(
            options.data, self.times, options.dtype, options.data.keys() - timed, sampled_data
        )
        self.slots += self.data.values()
        self.inputs = [source for source in (*self.slots, self.seed) if isinstance(source, Input)]
        self.members = _broadcast(self.inputs + self.labels)
        self.shape = self.members if self.samples is None else (*self.members, self.samples)
        self.size = math.prod(self.shape)
        self.varying_numbers = self._count_varying()  # The input numbers that each trajectory has of its own.
        if is_random and max(math.prod(self.members), 2 * (self.samples or 1)) > 2**32:
            raise InputError(
                "Noise has streams for 2**32 members and 2**31 samples. Split the run over seeds."
            )

    def _read_initial(self, given: Mapping[str, Any]) -> dict[str, Input]:
        listed, initial = inventory(self._model), {}
        arrays = listed.state_arrays if given.keys() - listed.states.keys() else {}
        # Whole arrays first, so that single elements can override them.
        for name, value in sorted(given.items(), key=lambda item: item[0] not in arrays):
            values = numbers(value, f"The initial value of {name!r}", self._dtype)
            if name in listed.states or name in inventory(self._model).aliases:
                initial[name] = Input(name, values)
            elif name in arrays:
                names = arrays[name]
                if values.ndim and values.shape[-names.ndim :] != names.shape:
                    raise InputError(
                        f"The initial value of {name!r} has shape {values.shape}; it must end in {names.shape}."
                    )
                for index, element in np.ndenumerate(names):
                    initial[str(element)] = Input(
                        str(element), values[(..., *index)] if values.ndim else values
                    )
            else:
                hint = (
                    "It is a parameter: pass it in params."
                    if listed.declares(name)
                    else suggest(name, listed.states)
                )
                raise InputError(f"initial names {name!r}, which is not a state. {hint}")
        covered = {inventory(self._model).aliases.get(name, name) for name in initial}
        for name, state in listed.states.items():
            if name not in covered and state not in self._model.initial:
                raise InputError(f"The state {name!r} has no initial value: pass initial={{{name!r}: ...}}.")
        return initial

    def _read_params(self, given: dict[str, Any]) -> dict[str, Input]:
        listed, params = inventory(self._model), {}
        declared = {**listed.params, **listed.arrays}
        for name in given.keys() - declared.keys():
            if (whole := name.partition("[")[0]) in listed.arrays:
                raise InputError(
                    f"{name!r} is an element, and an array is given whole. To sweep one element, "
                    f"give a copy of {whole!r} for each member, with the batch's axes first."
                )
            known = [*declared, *(table.name for table in listed.tables if table.name)]
            hint = "It is a state: pass it in initial." if name in listed.states else suggest(name, known)
            if hasattr(given[name], "iloc") and name not in listed.states:
                hint += f" To carry it to the results as a label, use set_index({name!r})."
            raise InputError(f"params names {name!r}, which is not a parameter. {hint}")
        for name, symbol in declared.items():
            value = given.get(name, self._model.params[symbol])
            if value is None:
                raise InputError(f"The parameter {name!r} has no default: pass params={{{name!r}: ...}}.")
            if name in listed.matrices:
                values = entries(value, name, listed.matrices[name], self._dtype)
            else:
                values = numbers(value, f"The parameter {name!r}", self._dtype)
            if name in listed.arrays and not values.ndim:
                raise InputError(f"The parameter {name!r} is indexed, and takes an array: write [{value}].")
            if name in listed.lengths and values.shape[-1] != listed.lengths[name]:
                raise InputError(
                    f"The parameter {name!r} has length {values.shape[-1]}, but the function was traced with "
                    f"{listed.lengths[name]}. Its last axis holds its elements."
                )
            params[name] = Input(name, values, indexed=name in listed.arrays)
        return params

    def _read_labels(self, given: Mapping[str, Any], t_span: Any, options: Options) -> dict[str, Array]:
        """Of the inputs that have one row for each member."""
        sources = self.params | self.initial
        columns = {n: c for n, c in given.items() if n in sources and len(sources[n].batch_shape) == 1}
        # Those whose last axis is their own come as data frames.
        frames = {n: c for n, c in given.items() if n not in sources} | {"saveat": options.saveat}
        others = {name: frame for name, frame in frames.items() if getattr(frame, "ndim", 0) == 2}
        if isinstance(t_span, tuple | list):
            others |= {"t_span[0]": t_span[0], "t_span[1]": t_span[1]}
        return labels_of(columns, others | {"seed": options.seed})

    @property
    def lengths(self) -> dict[str, int]:
        return {name: source.length for name, source in self.params.items() if source.indexed}

    def aligned_shape(self, own: tuple[int, ...], sampled: bool = True) -> tuple[int, ...]:
        """An input's batch shape with every axis of the members, and that of any samples if `sampled`."""
        return (1,) * (len(self.members) - len(own)) + own + (1,) * (sampled and self.samples is not None)

    def aligned(self, source: Input, sampled: bool = True) -> Any:
        shape = self.aligned_shape(source.batch_shape, sampled) + (source.length,) * source.indexed
        return source.values if shape == source.values.shape else source.values.reshape(shape)

    def check(self, plan: Plan, dt: float | None) -> None:
        """The checks that need the model's graphs, or the step."""
        check_memory(self.times.saves, len(plan.spec.save) * plan.shown.layers, self._dtype)
        check_times(self.times, dt, self._dtype)
        if (refusal := backward_refusal(plan)) and self.times.any_backward:
            raise InputError(refusal)
        lengths = self.lengths
        for array, least in plan.lists.required_lengths.items():
            name = plan.model.arrays[array]
            if lengths[name] < least:
                raise InputError(
                    f"The model reads {name}[{least - 1}], but {name!r} has length {lengths[name]}."
                )
        for trigger in plan.events.triggers:
            together = {
                plan.model.arrays[array]: lengths[plan.model.arrays[array]] for array in trigger.arrays
            }
            if len(set(together.values())) > 1:
                raise InputError(
                    f"Event {trigger.event.name!r} runs over arrays of mismatched lengths: {together}."
                )
            every = trigger.event.every
            period = self.params.get(name_of(every)) if hasattr(every, "name") else None
            if period is not None and len(indices_between(period.values, -math.inf, 0)):
                raise InputError(
                    f"Event {trigger.event.name!r}: the period {period.name!r} must be positive."
                )

    def with_slots(self, slots: list[Input | None], seed: Input | None, members: tuple[int, ...]) -> "Batch":
        """A batch of other numbers, unchecked. It serves only to cut chunks from."""
        other = copy.copy(self)
        other.slots, other.seed, other.members = slots, seed, members
        other.times = replace(self.times, t0=slots[0] or self.times.t0, t1=slots[1] or self.times.t1)
        other.inputs = [source for source in (*slots, seed) if source is not None]
        other.shape = members if self.samples is None else (*members, self.samples)
        other.size, other.varying_numbers = math.prod(other.shape), other._count_varying()
        return other

    def _count_varying(self) -> int:
        own = sum(source.length for source in self.inputs if source.batch_shape or source.sampled)
        spans_vary = self.times.t0.batch_shape or self.times.t1.batch_shape
        return own + (self.times.saves if isinstance(self.times.saveat, int) and spans_vary else 0)

    def _range(self, source: Input, start: int, stop: int) -> Array:
        if not source.values.ndim:
            return source.values.reshape(1, 1)
        values = source.values if source.indexed else source.values[..., None]
        is_whole = self.samples is None or source.sampled
        return flat_range(values if is_whole else values[..., None, :], self.shape, start, stop)

    def chunk(self, start: int, stop: int) -> Chunk:
        columns = [None if source is None else self._range(source, start, stop) for source in self.slots]
        t0, t1 = (column for column in columns[:2] if column is not None)
        if isinstance(self.times.saveat, int):
            columns.insert(len(columns) - len(self.data), even_columns(t0, t1, self.times.saveat))
        seed: int | Array = self.seed if isinstance(self.seed, int) else 0
        if isinstance(self.seed, Input):
            seeds = self._range(self.seed, start, stop)[0]
            seed = seeds if len(seeds) == stop - start else np.broadcast_to(seeds, stop - start)
        backward = float(t1[0, t1.size // 2]) < float(t0[0, t0.size // 2])
        return Chunk(start, stop - start, columns, self.times.saves, self.samples or 1, seed, backward)


def backward_refusal(plan: Plan) -> str:
    """Why this solver takes no backward span, or nothing if it does."""
    if plan.delays:
        return "A model with delays is solved forward in time, and this span runs backward."
    return "A jump process cannot run backward in time." if fires_reactions(plan.spec.method) else ""


def _broadcast(inputs: list[Input]) -> tuple[int, ...]:
    shapes = {source.batch_shape for source in inputs} - {()}
    try:
        return np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop() if shapes else ()
    except ValueError:
        listed = ", ".join(f"{source.name} {source.batch_shape}" for source in inputs if source.batch_shape)
        raise InputError(
            f"These shapes do not broadcast: {listed}. For a grid, give each an axis of its own, as a[:, None] does."
        ) from None
