"""The CPU kernels as Paddle operators with gradients, under the names and signatures of the reference."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu import attention as attention_kernels
from ernie_pt.kernels.cpu import distill_layers, rowwise, scalar
from ernie_pt.kernels.cpu.native import keep_freed_memory, parts_for, run_parts, size, view
from ernie_pt.kernels.reference import AdamStep, Slot
from ernie_pt.kernels.rows import Heads, Rows

_ACTIVATIONS = {"relu": scalar.RELU, "gelu": scalar.GELU, "gelu_tanh": scalar.GELU_TANH}


def _matrix(tensor: Tensor) -> NDArray[np.float32]:
    return view(tensor, math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _by_rows(kernel: Callable[..., None], x: Tensor, *arguments: Any) -> Tensor:
    """Run a kernel whose first argument is `x` and whose last is a result of the same shape."""
    out = paddle.empty(x.shape)
    run_parts(kernel, parts_for(x), _matrix(x), *arguments, _matrix(out))
    return out


def _column_sums(x: Tensor) -> Tensor:
    sums = np.zeros((parts_for(x), x.shape[-1]), np.float32)
    run_parts(rowwise.column_sums, len(sums), _matrix(x), sums)
    return paddle.to_tensor(sums.sum(axis=0))


def _dropout_seed(rate: float) -> int:
    # From Paddle's generator, so that `paddle.seed` and recompute govern it.
    return int(paddle.randint(0, 2**31 - 1).item()) if rate else 0


def _wanted(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """Paddle refuses a gradient for a frozen input."""
    return tuple(None if frozen else gradient for frozen, gradient in zip(ctx.frozen, gradients, strict=True))


class _BiasActivation(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, kind: int) -> Tensor:
        ctx.kind, ctx.frozen = kind, (x.stop_gradient, bias.stop_gradient)
        if kind != scalar.IDENTITY:
            ctx.save_for_backward(x, bias)
        return _by_rows(rowwise.bias_activation, x, view(bias, x.shape[-1]), kind)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous()
        if ctx.kind != scalar.IDENTITY:
            x, bias = ctx.saved_tensor()
            grad = _by_rows(
                rowwise.bias_activation_backward, grad, _matrix(x), view(bias, size(bias)), ctx.kind
            )
        return _wanted(ctx, grad, _column_sums(grad))


class _AddDropped(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, base: Tensor, rate: float) -> Tensor:
        ctx.dropout = (float(rate), _dropout_seed(rate))
        ctx.frozen = (x.stop_gradient, bias.stop_gradient, base.stop_gradient)
        operands = (view(bias, x.shape[-1]), view(base, *_matrix(x).shape))
        return _by_rows(rowwise.add_dropped, x, *operands, *ctx.dropout)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x_grad = _by_rows(rowwise.drop, grad.contiguous(), *ctx.dropout)
        return _wanted(ctx, x_grad, _column_sums(x_grad), grad)


class _LayerNorm(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        ctx.epsilon, ctx.frozen = float(epsilon), (x.stop_gradient, scale.stop_gradient, shift.stop_gradient)
        ctx.save_for_backward(x, scale)
        return _by_rows(
            rowwise.layer_norm, x, view(scale, x.shape[-1]), view(shift, x.shape[-1]), ctx.epsilon
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, scale), grad = ctx.saved_tensor(), grad.contiguous()
        x_grad, sums = paddle.empty(x.shape), np.zeros((parts_for(x), size(scale)), np.float32)
        operands = (_matrix(grad), _matrix(x), view(scale, size(scale)), ctx.epsilon, _matrix(x_grad), sums)
        run_parts(rowwise.layer_norm_backward, len(sums), *operands)
        return _wanted(ctx, x_grad, paddle.to_tensor(sums.sum(axis=0)), _column_sums(grad))


class _Attention(PyLayer):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, rows: Rows, heads: Heads, rate: float) -> Tensor:
        flat = view(qkv, int(rows.bounds[-1]), heads.count * (2 * heads.key_width + heads.value_width))
        bounds = np.unique(rows.bounds)  # MKL refuses an empty row
        ctx.settings = (bounds, heads.count, heads.key_width, heads.causal, float(rate), _dropout_seed(rate))
        ctx.save_for_backward(qkv)
        out = paddle.empty([len(flat), heads.count * heads.value_width])
        run_parts(attention_kernels.forward, parts_for(qkv), flat, *ctx.settings, _matrix(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (qkv,) = ctx.saved_tensor()
        out = paddle.empty(qkv.shape)
        operands = (_matrix(qkv), *ctx.settings, _matrix(grad.contiguous()), _matrix(out))
        run_parts(attention_kernels.backward, parts_for(qkv), *operands)
        return out


class _CrossEntropy(PyLayer):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: NDArray[np.int64]) -> Tensor:
        scores = view(logits, len(labels), logits.shape[-1])
        if len(labels) and not 0 <= labels.min() <= labels.max() < scores.shape[1]:
            raise ValueError(f"labels must be from 0 to {scores.shape[1] - 1}")
        ctx.labels, ctx.log_totals = labels, np.empty(len(labels), np.float32)
        ctx.save_for_backward(logits)
        run_parts(rowwise.log_sum_exp, parts_for(logits), scores, ctx.log_totals)
        return paddle.to_tensor(ctx.log_totals - scores[np.arange(len(labels)), labels])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (logits,) = ctx.saved_tensor()
        out = paddle.empty(logits.shape)
        operands = (grad.numpy(), _matrix(logits), ctx.log_totals, ctx.labels, _matrix(out))
        run_parts(rowwise.cross_entropy_backward, parts_for(logits), *operands)
        return out


def linear(x: Tensor, weight: Tensor, bias: Tensor, transposed: bool = False) -> Tensor:
    return _BiasActivation.apply(paddle.matmul(x, weight, transpose_y=transposed), bias, scalar.IDENTITY)


def linear_activation(x: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    return _BiasActivation.apply(paddle.matmul(x, weight), bias, _ACTIVATIONS[activation])


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    return _LayerNorm.apply(x.contiguous(), scale, shift, epsilon)


def residual_norm(
    x: Tensor, bias: Tensor, residual: Tensor, scale: Tensor, shift: Tensor, epsilon: float, rate: float
) -> Tensor:
    return layer_norm(
        _AddDropped.apply(x.contiguous(), bias, residual.contiguous(), rate), scale, shift, epsilon
    )


def attention(qkv: Tensor, rows: Rows, heads: Heads, rate: float) -> Tensor:
    return _Attention.apply(qkv.contiguous(), rows, heads, rate)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return _CrossEntropy.apply(logits.contiguous(), labels.numpy().astype(np.int64))


def adamw(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: AdamStep) -> None:
    beta1, beta2 = step.betas
    # Both bias corrections fold into the rate and epsilon.
    root = (1 - beta2**step.number) ** 0.5
    rate, epsilon = step.rate * root / (1 - beta1**step.number), step.epsilon * root
    shrink = 1 - step.rate * step.decay
    constants = np.array(
        [step.gradient_scale, beta1, 1 - beta1, beta2, 1 - beta2, shrink, rate, epsilon], np.float32
    )
    arrays = [view(each, size(weight)) for each in (weight, gradient.contiguous(), mean, square)]
    run_parts(rowwise.adamw, parts_for(weight), *arrays, constants)


def adamw_group(slots: list[Slot], step: AdamStep) -> None:
    for slot in slots:
        adamw(*slot, step)


def candidates() -> dict[str, Callable[..., Any]]:
    keep_freed_memory()
    operators = (linear, linear_activation, layer_norm, residual_norm, attention, cross_entropy, adamw)
    return {each.__name__: each for each in (*operators, adamw_group, *distill_layers.OPERATORS)}
