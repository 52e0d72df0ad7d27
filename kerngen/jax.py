"""`solve` as a function of JAX arrays that works under jit, grad, jvp and vmap."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.model.model import Model
from kerngen.run.differentiable import SECOND_DERIVATIVE, TRAILING, Call, DifferentiableSolution
from kerngen.run.jax_calls import callback, require_derivative, to_jax
from kerngen.run.jax_reverse import solve_reversibly
from kerngen.run.staged import Staged
from kerngen.runtime import dlpack

__all__ = ["solve"]

_jax = import_extra("jax", "jax", "kerngen.jax")
_jnp = _jax.numpy
_jax.tree_util.register_dataclass(
    DifferentiableSolution, ["_values", "t", "status", "stats"], ["names", "seed", "_stack", "_has_loss"]
)


def _is_traced(value: Any) -> bool:
    return isinstance(value, _jax.core.Tracer)


def _is_operand(value: Any) -> bool:
    """An array on a GPU is one too, so that neither a trace nor a callback has to fetch it."""
    if _is_traced(value):
        return True
    return isinstance(value, _jax.Array) and value.ndim > 0 and dlpack.location(value) is not None


def _run(call: Call, active: Sequence[int], arrays: Sequence[Any]) -> list[Any]:
    """`call.run`, as a function whose derivative is refused."""

    def run(*arrays: Any) -> list[Any]:
        if not any(map(_is_traced, arrays)):
            return list(map(to_jax, call.run(arrays, active)))
        staged = Staged(call)
        staged.require_kernels(active)
        method = "expand_dims" if staged.batches else "sequential"
        return callback(functools.partial(staged.forward, active), staged.outlines(active), arrays, method)

    def refuse(*_: Any) -> None:
        raise InputError(SECOND_DERIVATIVE)

    final = _jax.custom_jvp(run)
    final.defjvp(refuse)
    return list(final(*arrays))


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
    require_derivative(call, active, arrays)
    results, count = _run(call, active, arrays), len(call.outputs)
    values, derivatives, (t, *counts) = results[:count], results[count:], results[-TRAILING:]
    moved = []
    for number, value in enumerate(values):
        total = _jnp.zeros_like(value)
        places = call.directions(active, value.ndim, counts[0].ndim - call.sampled)
        for k, (columns, shape) in zip(active, places, strict=True):
            pattern = call.operands[k].pattern
            moving = tangents[k] if pattern is None else tangents[k][..., *pattern]
            tangent = moving.astype(value.dtype).reshape(shape)
            total += _weak_product(derivatives[number][..., columns], tangent).sum(-1)
        # What is NaN must not reach the sums over the batch.
        moved.append(_jnp.where(_jnp.isnan(value), 0, total))
    still = [np.zeros(array.shape, _jax.dtypes.float0) for array in counts]
    return [*values, t, *counts], [*moved, _jnp.zeros_like(t), *still]


def solve(model: Model, t_span: Any, **options: Any) -> DifferentiableSolution:
    """As `kerngen.solve`, with JAX arrays in and out, and differentiable by those in `params` and `initial`.

    It takes every option of `kerngen.solve` but `sensitivities`, `out` and `reduce`. With
    ``differentiation="reverse"`` the gradient of any output is a reverse kernel, and `jvp` is refused.
    """
    call = Call(model, t_span, options, _is_operand)
    if _jax.dtypes.canonicalize_dtype(call.dtype) != call.dtype:
        raise InputError(
            "JAX would round the float64 results to float32. "
            "Call jax.config.update('jax_enable_x64', True) first, or pass dtype='float32'."
        )
    arrays = call.take_operands()
    if call.reverse and any(map(_is_traced, arrays)):
        results = solve_reversibly(call, arrays)
    else:
        function = _jax.custom_jvp(lambda *arrays: _run(call, [], arrays))
        function.defjvp(functools.partial(_with_tangents, call), symbolic_zeros=True)
        results = function(*arrays)
    return call.solution(results, _jnp.stack)
