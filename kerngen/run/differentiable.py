"""What kerngen.torch and kerngen.jax share: a solve as a function of a framework's arrays, and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerngen.errors import InputError, MissingName, suggest
from kerngen.inputs.arrays import Input
from kerngen.inputs.complexes import real_form, real_keywords
from kerngen.inputs.options import Options, read_options
from kerngen.inputs.paths import with_tables
from kerngen.inputs.seeds import one_seed
from kerngen.inputs.specify import require_model
from kerngen.kernel.spec import LOSS
from kerngen.model.arrays import Matrix
from kerngen.model.complexes.names import in_wholes
from kerngen.model.expressions import name_of
from kerngen.model.inventory import inventory
from kerngen.model.matrices import is_sparse
from kerngen.model.model import Model
from kerngen.results.complexes import by_whole_name
from kerngen.results.deferred import DeferredCounts, loaded
from kerngen.results.named import elements_of
from kerngen.results.solution import Solution
from kerngen.run.copies import copied
from kerngen.run.ensemble import solve_ensemble
from kerngen.status import Status
from kerngen.wording import listing

SECOND_DERIVATIVE = "kerngen gives first derivatives only. For a Hessian, difference the gradients."
STATS = {"accepted": np.int32, "rejected": np.int32, "stiff": np.bool_, "doubtful": np.bool_}
# The results that end those of `Call.run`: the times, the status and the STATS.
TRAILING = 2 + len(STATS)
_BY_NAME = ("params", "initial", "data")
_REFUSED = {
    "sensitivities": "the framework says which derivatives it needs",
    "out": "the results are the framework's arrays",
    "reduce": "average over the samples in the framework",
}


@dataclass(frozen=True)
class Operand:
    """The place of one of the framework's arrays among the arguments of `solve`."""

    group: str  # "params", "initial", "t_span", "options", "tables" or "data".
    name: str
    shape: tuple[int, ...]
    dtype: Any
    indexed: bool  # Whether a last axis is its own, and not the batch's.
    matrix: Matrix | None = None  # It has two such axes.

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shape[:-2] if self.matrix else self.shape[:-1] if self.indexed else self.shape

    @property
    def length(self) -> int:
        """How many directions it has."""
        return self.matrix.length if self.matrix else self.shape[-1] if self.indexed else 1

    @property
    def pattern(self) -> Any:
        """For a sparse matrix, the rows and the columns of its directions. Its other entries are constant."""
        if self.matrix is None or self.matrix.pattern is None:
            return None
        return np.unravel_index(self.matrix.pattern, self.matrix.shape)

    def require_differentiable(self) -> None:
        if self.group not in ("params", "initial"):
            what = {
                "t_span": "t_span",
                "tables": f"the values of the table {self.name!r}",
                "data": f"the datum {self.name!r}",
            }
            raise InputError(
                f"There is no derivative by {what.get(self.group, self.name)}, only by params and initial. "
                "Detach it (jax.lax.stop_gradient), or make it a parameter of the model."
            )


class Call:
    """The arguments of one solve. Those for which `is_operand` holds are given anew to each `run`."""

    def __init__(
        self, model: Model, t_span: Any, keywords: Mapping[str, Any], is_operand: Callable[[Any], bool]
    ) -> None:
        keywords, model = real_keywords(model, with_tables(model, keywords)), real_form(model)
        # An operand may have no value yet, so 1 stands in for it. Each run reads the real ones.
        options = read_options({name: 1 if is_operand(value) else value for name, value in keywords.items()})
        for name, reason in _REFUSED.items():
            if getattr(options, name) is not None:
                raise InputError(f"A differentiable solve does not take {name}: {reason}.")
        require_model(model)
        spec = options.spec(model)
        self.model, self.dtype, self.saved = model, options.dtype, spec.save
        self.summaries, self.has_loss = tuple(name for name, _ in spec.summaries), spec.loss is not None
        self.outputs = (*spec.save, *self.summaries, *[LOSS] * self.has_loss, "t_end")
        self.reverse = options.differentiation == "reverse"
        try:
            t0, t1 = t_span
        except (TypeError, ValueError):
            raise InputError(f"t_span must be a pair (start, end), not {t_span!r:.60}.") from None
        others = {name: value for name, value in keywords.items() if name not in _BY_NAME}
        if options.is_random(model) and others.get("seed") is None:
            # Drawn here, so that a framework that runs the solve again meets the same noise.
            others["seed"] = one_seed(None)
        seed: Any = others.get("seed")
        lone = options.is_random(model) and not is_operand(seed) and np.ndim(seed) == 0
        self.fixed_seed: Any = np.asarray(seed).item() if lone else None
        self.sampled = options.samples is not None
        params, tables = dict(options.params), [t.name for t in inventory(model).tables]
        self._groups: dict[str, dict[str, Any]] = {
            "t_span": {"start": t0, "end": t1},
            "options": others,
            "tables": {name: params.pop(name) for name in list(params) if name in tables},
            "params": params,
            "initial": _by_element(model, dict(options.initial), is_operand),
            "data": dict(options.data),
        }
        if self.reverse:
            self._groups = _snapshot(self._groups)
        own_axis = {("options", "saveat"), *(("params", name) for name in inventory(model).arrays)}
        own_axis |= {("data", name) for name in options.data if spec.saveat}
        self.operands = [
            Operand(
                group,
                name,
                tuple(value.shape),
                value.dtype,
                (group, name) in own_axis and value.ndim > 0,
                inventory(model).matrices.get(name) if group == "params" else None,
            )
            for group, values in self._groups.items()
            for name, value in values.items()
            if is_operand(value)
        ]

    def take_operands(self) -> list[Any]:
        """The operands' arrays, which the call lets go of: it may outlive a trace or a graph."""
        arrays = [self._groups[operand.group][operand.name] for operand in self.operands]
        for operand in self.operands:
            self._groups[operand.group][operand.name] = None
        return arrays

    def arguments(self, arrays: Sequence[Any], **overrides: Any) -> tuple[Any, Options]:
        """`t_span` and the options, with `arrays` in the place of the operands."""
        groups = {group: dict(values) for group, values in self._groups.items()}
        for operand, array in zip(self.operands, arrays, strict=True):
            groups[operand.group][operand.name] = array
        named = {name: groups[name] for name in _BY_NAME} | {"params": groups["params"] | groups["tables"]}
        return tuple(groups["t_span"].values()), read_options(groups["options"] | named | overrides)

    def run(self, arrays: Sequence[Any], active: Sequence[int], **overrides: Any) -> list[Any]:
        """Each of `outputs`; if the operands at some positions are `active`, each one's derivatives on a last axis;
        and then the times, the status and the STATS."""
        arguments = self.arguments(arrays, sensitivities=self.names(active), **overrides)
        solution = solve_ensemble(self.model, *arguments)
        values = [*(solution[name] for name in self.outputs[:-1]), solution.t_end]
        derivatives = [solution.grad(name) for name in self.outputs if active]
        return [*values, *derivatives, solution.t, *counts_in_place(solution)]

    def names(self, active: Sequence[int]) -> list[str] | None:
        """Those operands as `sensitivities`."""
        return [self.operands[k].name for k in active] or None

    def directions(
        self, active: Sequence[int], ndim: int, members: int
    ) -> list[tuple[slice, tuple[int, ...]]]:
        """For each active operand: its columns among the derivatives of an output with `ndim` axes, and
        the shape in which it broadcasts against those. `members` of the axes come from the inputs."""
        found, start = [], 0
        for operand in (self.operands[k] for k in active):
            shape = (*operand.batch_shape, *[1] * (ndim - members), operand.length)
            found.append((slice(start, start + operand.length), shape))
            start += operand.length
        return found

    def solution(self, results: Sequence[Any], stack: Callable[..., Any]) -> "DifferentiableSolution":
        """From what `run` gives, as the framework's arrays."""
        values, (t, status, *stats) = results[: len(self.outputs)], results[-TRAILING:]
        named, counts = dict(zip(self.outputs, values, strict=True)), dict(zip(STATS, stats, strict=True))
        saved = self.saved
        if inventory(self.model).written is not None:
            named, saved = named | by_whole_name(named, lambda re, im: re + 1j * im), tuple(in_wholes(saved))
        return DifferentiableSolution(named, t, status, counts, saved, self.fixed_seed, stack, self.has_loss)


def counts_in_place(solution: Solution) -> list[Any]:
    """The status and the STATS: on the GPU, if the solution is."""
    arrays = solution._contents.arrays
    counts = [arrays["status",], *(arrays["stats", name] for name in STATS)]
    return [array.in_place() if isinstance(array, DeferredCounts) else loaded(array) for array in counts]


def _snapshot(value: Any) -> Any:
    """The backward pass reads its arguments again, by when the user may have refilled an array or a list."""
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_snapshot(item) for item in value]
    if type(value) is np.ndarray:
        return copied(Input("", value)).values
    return (
        value.copy() if isinstance(value, np.ndarray) or hasattr(value, "iloc") or is_sparse(value) else value
    )


def _by_element(model: Model, initial: dict[str, Any], is_operand: Callable[[Any], bool]) -> dict[str, Any]:
    """Whole arrays of states are cut up by the framework, which then gathers their derivatives itself."""
    elements: dict[str, Any] = {}
    for name, names in inventory(model).state_arrays.items():
        value: Any = initial.get(name)
        # One of the wrong shape is left for solve to refuse.
        if is_operand(value) and (not value.ndim or tuple(value.shape[-names.ndim :]) == names.shape):
            whole = initial.pop(name)
            elements |= {str(e): whole[(..., *k)] if whole.ndim else whole for k, e in np.ndenumerate(names)}
    return elements | initial


@dataclass(frozen=True, eq=False, repr=False)
class DifferentiableSolution:
    """As `Solution`, in a framework's arrays. ``sol["x"]``, `y`, `t_end` and `loss` are differentiable.

    Attributes:
        t: The saved times.
        status: How each trajectory ended, as the numbers of `Status`: shape B.
        stats: As `Solution.stats`.
        names: The saved states and observables, in the order of the last axis of `y`.
        seed: The seed that repeats the noise. None without noise, or if it was given as an array.
    """

    _values: dict[str, Any]
    t: Any
    status: Any
    stats: dict[str, Any]
    names: tuple[str, ...]
    seed: int | None
    _stack: Callable[..., Any]
    _has_loss: bool = False  # Or else a saved value or a summary may have that name.

    def __getitem__(self, key: Any) -> Any:
        """A saved state, an observable or a summary, by its name or its symbol."""
        name = name_of(key)
        if name in self._values:
            return self._values[name]
        elements = elements_of(name, self._values)
        if elements is None:
            raise MissingName(
                f"There is no saved value or summary named {name!r}. {suggest(name, self._values)}"
            )
        stacked = self._stack([self._values[str(element)] for element in elements.flat], -1)
        return stacked.reshape((*stacked.shape[:-1], *elements.shape))

    def __contains__(self, key: Any) -> bool:
        """Whether ``sol[key]`` exists."""
        return name_of(key) in self._values or elements_of(name_of(key), self._values) is not None

    __iter__ = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape B."""
        return tuple(self.status.shape)

    @property
    def y(self) -> Any:
        """All saved values, with a last axis in the order of `names`."""
        if not self.names:
            raise InputError("This solution has no saved values: it was made with save=[].")
        return self._stack([self._values[name] for name in self.names], -1)

    @property
    def t_end(self) -> Any:
        """Where each trajectory stopped: shape B."""
        return self._values["t_end"]

    @property
    def loss(self) -> Any:
        """The sum of the `loss` over the saved times: shape B. It is NaN where the trajectory failed."""
        if not self._has_loss:
            raise InputError("This solution has no loss: pass loss= to solve.")
        return self._values[LOSS]

    @property
    def ok(self) -> Any:
        """Whether each trajectory reached its end or a terminal event: shape B."""
        return self.status <= int(Status.TERMINATED)

    def __repr__(self) -> str:
        # JAX also builds one around placeholders, which have no shape.
        shape = tuple(getattr(self.status, "shape", ()))
        return f"<DifferentiableSolution of {listing(self._values)}; batch shape {shape}>"
