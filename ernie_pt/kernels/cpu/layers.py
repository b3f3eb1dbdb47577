"""The CPU kernels as Paddle operators with gradients, under the names and signatures of the reference."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu import distill, word_head
from ernie_pt.kernels.cpu.attention import attention, rotate
from ernie_pt.kernels.cpu.dense import Dense
from ernie_pt.kernels.cpu.jit import rowwise
from ernie_pt.kernels.cpu.native import (
    class_ids,
    keep_freed_memory,
    matrix,
    parts_for,
    run_parts,
    view,
)
from ernie_pt.kernels.cpu.seeds import rate_and_seed
from ernie_pt.kernels.operators import ATTENTION_KINDS
from ernie_pt.kernels.reference.layers import AdamStep, Slot

_DENSE = Dense()
linear, linear_activation, linear_gated = _DENSE.linear, _DENSE.linear_activation, _DENSE.linear_gated


def _or_zeros(bias: Tensor | None, x: Tensor) -> Tensor:
    """Give zeros for a missing bias, so that one kernel serves layers with and without it."""
    return paddle.zeros(x.shape[-1:], "float32") if bias is None else bias


def _wanted(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """Replace the gradients of frozen inputs by None, since Paddle refuses any other."""
    return tuple(None if frozen else gradient for frozen, gradient in zip(ctx.frozen, gradients, strict=True))


class _Dropout(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.settings = rate_and_seed(rate)
        return _dropped(x, *ctx.settings)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _dropped(grad.contiguous(), *ctx.settings)


def _dropped(x: Tensor, rate: float, seed: int) -> Tensor:
    out = paddle.empty(x.shape)
    run_parts(rowwise.dropout, parts_for(x), matrix(x), rate, seed, matrix(out))
    return out


class _LayerNorm(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        ctx.epsilon, ctx.frozen = float(epsilon), (x.stop_gradient, scale.stop_gradient, shift.stop_gradient)
        ctx.save_for_backward(x, scale)
        out, width = paddle.empty(x.shape), x.shape[-1]
        operands = (matrix(x), view(scale, width), view(shift, width), ctx.epsilon, matrix(out))
        run_parts(rowwise.layer_norm, parts_for(x), *operands)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, scale = ctx.saved_tensor()
        inputs, x_grad = matrix(x), paddle.empty(x.shape)
        sums = np.zeros((parts_for(x), 2, inputs.shape[1]), np.float32)
        operands = (view(grad.contiguous(), *inputs.shape), inputs, view(scale, inputs.shape[1]), ctx.epsilon)
        run_parts(rowwise.layer_norm_backward, len(sums), *operands, matrix(x_grad), sums)
        return _wanted(ctx, x_grad, *map(paddle.to_tensor, sums.sum(axis=0)))


class _ResidualNorm(PyLayer):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, bias: Tensor, base: Tensor, scale: Tensor, shift: Tensor,
        epsilon: float, rate: float,
    ) -> Tensor:  # fmt: skip
        ctx.settings = (float(epsilon), *rate_and_seed(rate))
        ctx.frozen = [each.stop_gradient for each in (x, bias, base, scale, shift)]
        inputs, width = matrix(x), x.shape[-1]
        operands = (
            inputs,
            view(bias, width),
            view(base, *inputs.shape),
            view(scale, width),
            view(shift, width),
        )
        summed, out = paddle.empty(x.shape), paddle.empty(x.shape)
        run_parts(rowwise.residual_norm, parts_for(x), *operands, *ctx.settings, matrix(summed), matrix(out))
        ctx.save_for_backward(summed, scale)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        summed, scale = ctx.saved_tensor()
        inputs, base_grad, x_grad = matrix(summed), paddle.empty(summed.shape), paddle.empty(summed.shape)
        sums = np.zeros((parts_for(summed), 3, inputs.shape[1]), np.float32)
        operands = (view(grad.contiguous(), *inputs.shape), inputs, view(scale, inputs.shape[1]))
        results = (matrix(base_grad), matrix(x_grad), sums)
        run_parts(rowwise.residual_norm_backward, len(sums), *operands, *ctx.settings, *results)
        scale_grad, shift_grad, bias_grad = map(paddle.to_tensor, sums.sum(axis=0))
        return _wanted(ctx, x_grad, bias_grad, base_grad, scale_grad, shift_grad)


class _CrossEntropy(PyLayer):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: NDArray[np.int64]) -> Tensor:
        scores = matrix(logits)
        ctx.labels, ctx.log_totals = labels, np.empty(len(labels), np.float32)
        ctx.save_for_backward(logits)
        run_parts(rowwise.log_sum_exp, parts_for(logits), scores, ctx.log_totals)
        return paddle.to_tensor(ctx.log_totals - scores[np.arange(len(labels)), labels])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (logits,) = ctx.saved_tensor()
        out = paddle.empty(logits.shape)
        operands = (
            view(grad.contiguous(), len(ctx.labels)),
            matrix(logits),
            ctx.log_totals,
            ctx.labels,
            matrix(out),
        )
        run_parts(rowwise.cross_entropy_backward, parts_for(logits), *operands)
        return out


def dropout(x: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(x.contiguous(), rate) if rate else x


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor | None, epsilon: float) -> Tensor:
    return _LayerNorm.apply(x.contiguous(), scale, _or_zeros(shift, x), epsilon)


def residual_norm(
    x: Tensor, bias: Tensor | None, residual: Tensor, scale: Tensor, shift: Tensor | None,
    epsilon: float, rate: float,
) -> Tensor:  # fmt: skip
    bias, shift = _or_zeros(bias, x), _or_zeros(shift, x)
    return _ResidualNorm.apply(x.contiguous(), bias, residual.contiguous(), scale, shift, epsilon, rate)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    logits = logits.contiguous()
    return _CrossEntropy.apply(logits, class_ids(labels, *matrix(logits).shape))


def squared_norm(x: Tensor, *more: Tensor) -> Tensor:
    total = 0.0
    for each in (x, *more):
        rows = matrix(each.contiguous() if each.ndim else each.reshape([1]))
        squares = np.empty(len(rows), np.float32)  # by row, so that the number of threads does not matter
        run_parts(rowwise.row_squares, parts_for(each), rows, squares)
        total += squares.sum(dtype=float)
    return paddle.to_tensor(total, "float64").astype("float32")  # too large a sum becomes infinite


def adamw(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: AdamStep) -> None:
    beta1, beta2 = step.betas
    # Both bias corrections fold into the rate and epsilon.
    root = (1 - beta2**step.number) ** 0.5
    rate, epsilon = step.rate * root / (1 - beta1**step.number), step.epsilon * root
    shrink = 1 - step.rate * step.decay
    constants = np.array(
        [step.gradient_scale, beta1, 1 - beta1, beta2, 1 - beta2, shrink, rate, epsilon], np.float32
    )
    arrays = [view(each, *weight.shape).ravel() for each in (weight, gradient.contiguous(), mean, square)]
    run_parts(rowwise.adamw, parts_for(weight), *arrays, constants)


def adamw_group(slots: list[Slot], step: AdamStep) -> None:
    for slot in slots:
        adamw(*slot, step)


def candidates() -> dict[str, Callable[..., Any]]:
    """List the fused operators by name, for `selection` to check, and tune the allocator for them."""
    keep_freed_memory()
    passes = (
        linear,
        linear_activation,
        linear_gated,
        dropout,
        layer_norm,
        residual_norm,
        rotate,
        cross_entropy,
        word_head.tied_lookup,
    )
    update = (squared_norm, adamw, adamw_group)
    named = {each.__name__: each for each in (*passes, *update, *distill.OPERATORS)}
    named["word_losses"] = partial(word_head.word_losses, _DENSE)
    return named | dict.fromkeys(ATTENTION_KINDS, attention)
