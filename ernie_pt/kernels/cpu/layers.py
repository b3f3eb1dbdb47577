"""The CPU kernels as Paddle operators with gradients, under the names and signatures of the reference."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu import distill
from ernie_pt.kernels.cpu.dense import Dense, or_zeros
from ernie_pt.kernels.cpu.jit import attention as attention_kernels
from ernie_pt.kernels.cpu.jit import rowwise
from ernie_pt.kernels.cpu.native import (
    class_ids,
    keep_freed_memory,
    matrix,
    parts_for,
    row_bounds,
    run_parts,
    view,
)
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.reference.layers import AdamStep, Slot
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

_DENSE = Dense()
linear, linear_activation = _DENSE.linear, _DENSE.linear_activation


def _rate_and_seed(rate: float) -> tuple[float, int]:
    """Check a dropout rate, and return it with a new seed."""
    if not 0 <= rate < 1:
        raise ValueError(f"a dropout rate must be at least 0 and below 1, not {rate}")
    # From Paddle's generator, so that `paddle.seed` and recompute govern it.
    return float(rate), int(paddle.randint(0, 2**31 - 1).item()) if rate else 0


def _wanted(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """Replace the gradients of frozen inputs by None, since Paddle refuses any other."""
    return tuple(None if frozen else gradient for frozen, gradient in zip(ctx.frozen, gradients, strict=True))


class _Dropout(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        ctx.settings = _rate_and_seed(rate)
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
        ctx.settings = (float(epsilon), *_rate_and_seed(rate))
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


class _Attention(PyLayer):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float) -> Tensor:
        if min(heads.count, heads.key_width, heads.value_width) < 1:
            raise ValueError(f"{heads} has a size below 1")
        flat = view(qkv, int(rows.bounds[-1]), heads.count * (2 * heads.key_width + heads.value_width))
        ctx.settings = (row_bounds(rows), heads.count, heads.key_width, heads.causal, *_rate_and_seed(rate))
        ctx.save_for_backward(qkv)
        ctx.shape = (len(flat), heads.count * heads.value_width)
        out = paddle.empty(ctx.shape)
        run_parts(attention_kernels.forward, parts_for(qkv), flat, *ctx.settings, matrix(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (qkv,) = ctx.saved_tensor()
        out = paddle.empty(qkv.shape)
        operands = (matrix(qkv), *ctx.settings, view(grad.contiguous(), *ctx.shape), matrix(out))
        run_parts(attention_kernels.backward, parts_for(qkv), *operands)
        return out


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
    return _LayerNorm.apply(x.contiguous(), scale, or_zeros(shift, x.shape[-1]), epsilon)


def residual_norm(
    x: Tensor, bias: Tensor | None, residual: Tensor, scale: Tensor, shift: Tensor | None,
    epsilon: float, rate: float,
) -> Tensor:  # fmt: skip
    bias, shift = or_zeros(bias, x.shape[-1]), or_zeros(shift, x.shape[-1])
    return _ResidualNorm.apply(x.contiguous(), bias, residual.contiguous(), scale, shift, epsilon, rate)


def attention(
    qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None = None
) -> Tensor:
    if bias is not None or heads.window is not None:
        return reference.attention(qkv, rows, heads, rate, bias)
    return _Attention.apply(qkv.contiguous(), rows, heads, rate)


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
    passes = (linear, linear_activation, dropout, layer_norm, residual_norm, attention, cross_entropy)
    update = (squared_norm, adamw, adamw_group)
    return {each.__name__: each for each in (*passes, *update, *distill.OPERATORS)}
