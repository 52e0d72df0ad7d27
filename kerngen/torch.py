"""`solve` as a differentiable function of PyTorch tensors."""

from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.model.model import Model
from kerngen.run.differentiable import (
    SECOND_DERIVATIVE,
    STATS,
    Call,
    DifferentiableSolution,
    Operand,
    counts_in_place,
)

__all__ = ["solve"]

_torch = import_extra("torch", "torch", "kerngen.torch")


def _array(tensor: Any) -> Any:
    """Tensors on CUDA or HIP go in as they are, by DLPack."""
    tensor = tensor.detach().resolve_neg()
    tensor = tensor.float() if tensor.dtype == _torch.bfloat16 else tensor
    return tensor if tensor.is_cuda else tensor.numpy(force=True)


def _tensor(array: Any, device: Any) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return _torch.from_numpy(np.require(array, requirements="W")).to(device)
    return _torch.from_dlpack(array).to(device)


def _in_shape(gradient: Any, operand: Operand) -> Any:
    """From a last axis of directions."""
    if operand.pattern is None:
        return gradient.reshape(operand.shape)
    whole = gradient.new_zeros(operand.shape)
    whole[..., *map(_torch.from_numpy, operand.pattern)] = gradient.reshape(*operand.batch_shape, -1)
    return whole


class _Solve(_torch.autograd.Function):  # type: ignore[name-defined]
    """Gives the values, their derivatives, and the rest. The derivatives are outputs only so that an attempt
    to differentiate them comes back here, and can be refused."""

    @staticmethod
    def forward(call: Call, active: list[int], *tensors: Any) -> tuple[Any, ...]:
        solution = call.run([_array(tensor) for tensor in tensors], active)
        values, derivatives = call.results(solution, active)
        device = next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), "cpu")
        rest = solution.t, *counts_in_place(solution)
        return tuple(_tensor(array, device) for array in (*values, *derivatives, *rest))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.call, context.active = inputs[:2]
        count, rest = len(context.call.outputs), outputs[-2 - len(STATS) :]
        context.members = rest[1].ndim - context.call.sampled
        context.devices = [tensor.device for tensor in inputs[2:]]
        context.mark_non_differentiable(*rest)
        context.set_materialize_grads(False)
        if context.active:
            context.save_for_backward(
                *(value.isnan() for value in outputs[:count]), *outputs[count : 2 * count]
            )

    @staticmethod
    def backward(context: Any, *weights: Any) -> tuple[Any, ...]:
        call, active, count, saved = (
            context.call,
            context.active,
            len(context.call.outputs),
            context.saved_tensors,
        )
        if any(weight is not None for weight in weights[count : 2 * count]):
            raise InputError(SECOND_DERIVATIVE)
        totals: dict[int, Any] = {}
        for weight, missing, derivatives in zip(weights[:count], saved[:count], saved[count:], strict=True):
            if weight is None:
                continue
            # What is NaN or has no weight must not reach the sums over the batch.
            weight = _torch.where(missing, 0, weight)[..., None]
            terms = weight * _torch.where((weight == 0) & ~derivatives.isfinite(), 0, derivatives)
            places = call.directions(active, missing.ndim, context.members)
            for k, (columns, shape) in zip(active, places, strict=True):
                part = terms[..., columns].sum_to_size(shape)
                part = _in_shape(part, call.operands[k])
                totals[k] = totals.get(k, 0) + part.to(context.devices[k])
        return None, None, *(totals.get(k) for k in range(len(call.operands)))


def solve(model: Model, t_span: Any, **options: Any) -> DifferentiableSolution:
    """As `kerngen.solve`, with tensors in and out, and differentiable by those in `params` and `initial`.

    It takes every option of `kerngen.solve` but `sensitivities`, `out` and `reduce`.
    """
    call = Call(model, t_span, options, _torch.is_tensor)
    tensors = call.take_operands()
    active = [k for k, tensor in enumerate(tensors) if tensor.requires_grad and _torch.is_grad_enabled()]
    for k in active:
        call.operands[k].require_differentiable()
    outputs = _Solve.apply(call, active, *tensors)
    t, status, *stats = outputs[-2 - len(STATS) :]
    return call.solution(outputs[: len(call.outputs)], t, status, stats, _torch.stack)
