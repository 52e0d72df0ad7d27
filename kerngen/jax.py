"""`solve` as a function of JAX arrays that works under jit, grad, jvp and vmap."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.inputs.arrays import Input
from kerngen.inputs.batch import Batch
from kerngen.model.model import Model
from kerngen.results.solution import Solution
from kerngen.run.differentiable import SECOND_DERIVATIVE, STATS, Call, DifferentiableSolution
from kerngen.runtime.anywhere import stack_last

__all__ = ["solve"]

_jax = import_extra("jax", "jax", "kerngen.jax")
_jnp = _jax.numpy
_jax.tree_util.register_dataclass(
    DifferentiableSolution, ["_values", "t", "status", "stats"], ["names", "seed", "_stack"]
)
# The values, their derivatives, the times, the status and the statistics.
_Results = tuple[list[Any], list[Any], Any, Any, list[Any]]


def _is_traced(value: Any) -> bool:
    return isinstance(value, _jax.core.Tracer)


def _results(call: Call, solution: Solution, active: Sequence[int]) -> _Results:
    stats = [solution.stats[name] for name in STATS]
    return *call.results(solution, active), solution.t, solution.status, stats


def _to_jax(array: Any) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return _jnp.asarray(array)
    # Stacking makes a compact copy on the GPU, which is all that JAX takes by DLPack.
    return _jax.dlpack.from_dlpack(stack_last([array])[..., 0])


class _Staged:
    """A solve whose operands are not known yet, as a callback from the compiled program."""

    def __init__(self, call: Call) -> None:
        self._call = call
        # Ones, but for a matrix, whose pattern may allow none.
        stand_ins = [np.broadcast_to(np.array(o.matrix is None, o.dtype), o.shape) for o in call.operands]
        self._batch = batch = Batch(call.model, *call.arguments(stand_ins))
        times = batch.times
        self._saves = () if times.saveat is None else (times.saves,)
        self._own_times = any(
            isinstance(s, Input) and s.batch_shape for s in (times.t0, times.t1, times.saveat)
        )
        # A batched solve would renumber the members, which one seed's noise follows, and has one set of tables.
        self._batches = not (isinstance(batch.seed, int) and math.prod(batch.members) > 1)
        self._batches &= all(operand.group != "tables" for operand in call.operands)

    def run(self, active: Sequence[int], arrays: Sequence[Any]) -> _Results:
        call, batch, of = self._call, self._batch, _jax.ShapeDtypeStruct
        shapes = [batch.shape + self._saves * (name in call.saved) for name in call.outputs]
        directions = sum(call.operands[k].length for k in active)
        expected = (
            [of(shape, call.dtype) for shape in shapes],
            [of((*shape, directions), call.dtype) for shape in shapes if active],
            of(batch.shape * self._own_times + self._saves, call.dtype),
            of(batch.shape, np.int32),
            [of(batch.shape, dtype) for dtype in STATS.values()],
        )
        method = "expand_dims" if self._batches else "sequential"
        results: _Results = _jax.pure_callback(
            functools.partial(self._on_host, active, expected), expected, *arrays, vmap_method=method
        )
        return results

    def _on_host(self, active: Sequence[int], expected: _Results, *arrays: Any) -> _Results:
        """Under vmap, every array has more leading axes, which become the first of the batch."""
        call, batch, given = self._call, self._batch, [np.asarray(array) for array in arrays]
        mapped = given[0].ndim - len(call.operands[0].shape)
        leading, overrides = np.broadcast_shapes(*(array.shape[:mapped] for array in given)), {}
        if mapped:
            for k, operand in enumerate(call.operands):
                missing = len(batch.members) - len(operand.batch_shape)
                given[k] = np.expand_dims(given[k], tuple(range(mapped, mapped + missing)))
            if isinstance(batch.seed, int) and call.fixed_seed is not None:
                overrides["seed"] = np.array([call.fixed_seed], np.uint64)
        values, derivatives, t, status, stats = _results(call, call.run(given, active, **overrides), active)
        if mapped and not self._own_times and t.ndim > len(self._saves):
            t = t[(slice(None),) * mapped + (0,) * len(batch.shape)]
        results: _Results = _jax.tree.map(
            lambda array, like: np.broadcast_to(np.asarray(array, like.dtype), leading + like.shape),
            (values, derivatives, t, status, stats),
            expected,
        )
        return results


def _run(call: Call, active: Sequence[int], arrays: Sequence[Any]) -> _Results:
    """A function whose derivative is refused."""

    def run(*arrays: Any) -> _Results:
        if any(map(_is_traced, arrays)):
            return _Staged(call).run(active, arrays)
        results: _Results = _jax.tree.map(_to_jax, _results(call, call.run(arrays, active), active))
        return results

    def refuse(*_: Any) -> None:
        raise InputError(SECOND_DERIVATIVE)

    final = _jax.custom_jvp(run)
    final.defjvp(refuse)
    results: _Results = final(*arrays)
    return results


def _weak_product(factors: Any, tangents: Any) -> Any:
    """The product, but 0 for a zero tangent or cotangent even where the factor is not finite.

    JAX transposes only what it knows to be linear, so this is put to it as the solution of a diagonal system.
    """
    return _jax.lax.custom_linear_solve(
        lambda x: x / factors,
        _jnp.broadcast_to(tangents, factors.shape),
        lambda _, b: _jnp.where(b == 0, 0, factors * b),
        symmetric=True,
    )


def _with_tangents(call: Call, arrays: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    zero = _jax.custom_derivatives.SymbolicZero
    active = [k for k, t in enumerate(tangents) if not isinstance(t, zero) and t.dtype != _jax.dtypes.float0]
    for k in active:
        call.operands[k].require_differentiable()
    values, derivatives, t, status, stats = _run(call, active, arrays)
    moved = []
    for number, value in enumerate(values):
        total = _jnp.zeros_like(value)
        places = call.directions(active, value.ndim, status.ndim - call.sampled)
        for k, (columns, shape) in zip(active, places, strict=True):
            pattern = call.operands[k].pattern
            moving = tangents[k] if pattern is None else tangents[k][..., *pattern]
            tangent = moving.astype(value.dtype).reshape(shape)
            total += _weak_product(derivatives[number][..., columns], tangent).sum(-1)
        # What is NaN must not reach the sums over the batch.
        moved.append(_jnp.where(_jnp.isnan(value), 0, total))
    still = _jax.tree.map(lambda array: np.zeros(array.shape, _jax.dtypes.float0), (status, stats))
    return (values, t, status, stats), (moved, _jnp.zeros_like(t), *still)


def solve(model: Model, t_span: Any, **options: Any) -> DifferentiableSolution:
    """As `kerngen.solve`, with JAX arrays in and out, and differentiable by those in `params` and `initial`.

    It takes every option of `kerngen.solve` but `sensitivities`, `out` and `reduce`.
    """
    call = Call(model, t_span, options, _is_traced)
    if _jax.dtypes.canonicalize_dtype(call.dtype) != call.dtype:
        raise InputError(
            "JAX would round the float64 results to float32. "
            "Call jax.config.update('jax_enable_x64', True) first, or pass dtype='float32'."
        )

    def plain(*arrays: Any) -> Any:
        values, _, *rest = _run(call, [], arrays)
        return values, *rest

    function = _jax.custom_jvp(plain)
    function.defjvp(functools.partial(_with_tangents, call), symbolic_zeros=True)
    values, t, status, stats = function(*call.take_operands())
    return call.solution(values, t, status, stats, _jnp.stack)
