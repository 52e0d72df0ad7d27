"""`solve` as a differentiable function of PyTorch tensors."""

from typing import Any

import numpy as np

from kerngen.errors import InputError
from kerngen.extras import import_extra
from kerngen.model.model import Model
from kerngen.run.backward import gradients
from kerngen.run.differentiable import (
    SECOND_DERIVATIVE,
    TRAILING,
    Call,
    DifferentiableSolution,
    Operand,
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


def _forward(call: Call, active: list[int], tensors: tuple[Any, ...]) -> tuple[Any, ...]:
    results = call.run([_array(tensor) for tensor in tensors], active)
    device = next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), "cpu")
    return tuple(_tensor(array, device) for array in results)


class _Solve(_torch.autograd.Function):  # type: ignore[name-defined]
    """Gives the values, their derivatives, and the rest. The derivatives are outputs only so that an attempt
    to differentiate them comes back here, and can be refused."""

    @staticmethod
    def forward(call: Call, active: list[int], *tensors: Any) -> tuple[Any, ...]:
        return _forward(call, active, tensors)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.call, context.active = inputs[:2]
        count, rest = len(context.call.outputs), outputs[-TRAILING:]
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
        call, active, saved = context.call, context.active, context.saved_tensors
        count = len(call.outputs)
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


class _Reverse(_torch.autograd.Function):  # type: ignore[name-defined]
    """A plain solve, whose backward pass is another kernel."""

    @staticmethod
    def forward(call: Call, active: list[int], *tensors: Any) -> tuple[Any, ...]:
        return _forward(call, [], tensors)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.call, context.active = inputs[:2]
        count = len(context.call.outputs)
        context.mark_non_differentiable(*outputs[count:])
        context.set_materialize_grads(False)
        context.save_for_backward(*(value.isnan() for value in outputs[:count]), *inputs[2:])

    @staticmethod
    def backward(context: Any, *weights: Any) -> tuple[Any, ...]:
        call, active, saved = context.call, context.active, context.saved_tensors
        count = len(call.outputs)
        known = {
            name: _torch.where(missing, 0, weight)
            for name, missing, weight in zip(call.outputs, saved[:count], weights[:count], strict=True)
            if weight is not None
        }
        found = {}
        if known:
            totals = _Gradients.apply(call, active, list(known), *saved[count:], *known.values())
            found = {k: _in_shape(total, call.operands[k]) for k, total in zip(active, totals, strict=True)}
        return None, None, *map(found.get, range(len(call.operands)))


class _Gradients(_torch.autograd.Function):  # type: ignore[name-defined]
    """Of the operands, and then the cotangents of the outputs `names`. A Function, to refuse its own derivative."""

    @staticmethod
    def forward(call: Call, active: list[int], names: list[str], *tensors: Any) -> tuple[Any, ...]:
        arrays, count = [_array(tensor) for tensor in tensors], len(call.operands)
        shapes = {k: call.operands[k].batch_shape for k in active}
        found = gradients(call, arrays[:count], shapes, dict(zip(names, arrays[count:], strict=True)))
        return tuple(_tensor(total, tensors[k].device) for k, total in zip(active, found, strict=True))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        pass

    @staticmethod
    def backward(context: Any, *weights: Any) -> None:
        raise InputError(SECOND_DERIVATIVE)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Any, ...]:
        """For torch.func.jacrev, which maps the backward pass over the rows of the Jacobian."""
        pairs = list(zip(inputs[3:], axes[3:], strict=True))
        rows = [
            _Gradients.apply(*inputs[:3], *(t if axis is None else t.select(axis, row) for t, axis in pairs))
            for row in range(info.batch_size)
        ]
        return tuple(map(_torch.stack, zip(*rows, strict=True))), (0,) * len(rows[0])


def solve(model: Model, t_span: Any, **options: Any) -> DifferentiableSolution:
    """As `kerngen.solve`, with tensors in and out, and differentiable by those in `params` and `initial`.

    It takes every option of `kerngen.solve` but `sensitivities`, `out` and `reduce`. With
    ``differentiation="reverse"`` the backward pass of any output is a reverse kernel.
    """
    call = Call(model, t_span, options, _torch.is_tensor)
    tensors = call.take_operands()
    active = [k for k, tensor in enumerate(tensors) if tensor.requires_grad and _torch.is_grad_enabled()]
    for k in active:
        call.operands[k].require_differentiable()
    outputs = (_Reverse if call.reverse and active else _Solve).apply(call, active, *tensors)
    return call.solution(outputs, _torch.stack)
