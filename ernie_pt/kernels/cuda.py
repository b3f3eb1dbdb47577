"""Paddle's fused CUDA operators. They are untried on a GPU, so `selection` checks each before use."""

from collections.abc import Callable
from typing import Any

import paddle
from paddle import Tensor
from paddle.incubate.nn.functional import fused_bias_dropout_residual_layer_norm, fused_linear
from paddle.nn.functional.flash_attention import flash_attn_unpadded

from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

HALF_TYPES = (paddle.float16, paddle.bfloat16)
_ADAM_CHUNK = 65536  # elements for each block of threads


def linear(x: Tensor, weight: reference.Weight, bias: Tensor | None, transposed: bool = False) -> Tensor:
    return fused_linear(x, reference.joined(weight), bias, transposed)


def linear_activation(x: Tensor, weight: Tensor, bias: Tensor, activation: str) -> Tensor:
    # cuBLAS's own GELU epilogue is the tanh form, which is not the model's maths.
    return reference.activate(linear(x, weight, bias), activation)


def residual_norm(
    x: Tensor, bias: Tensor, residual: Tensor, scale: Tensor, shift: Tensor, epsilon: float, rate: float
) -> Tensor:
    # The operator takes one type, and the residual stream stays in fp32.
    return fused_bias_dropout_residual_layer_norm(
        x.astype("float32"), residual.astype("float32"), bias, scale, shift, rate, epsilon
    )


def attention(qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float) -> Tensor:
    width = heads.key_width
    if qkv.dtype not in HALF_TYPES or width != heads.value_width or width % 8 or width > 256:
        return reference.attention(qkv, rows, heads, rate)
    query, key, value = qkv.reshape([0, 3, heads.count, width]).unbind(axis=1)
    bounds = (rows.device_bounds, rows.device_bounds, rows.longest, rows.longest)
    mixed, _ = flash_attn_unpadded(query, key, value, *bounds, width**-0.5, rate, heads.causal)
    return mixed.flatten(1)


def adamw_group(slots: list[reference.Slot], step: reference.AdamStep) -> None:
    """Update all the weights in a few launches, which Paddle's AdamW class cannot do."""
    weights, gradients, means, squares = map(list, zip(*slots, strict=True))
    if step.gradient_scale != 1:  # the one operator that scales many tensors; it divides
        paddle._C_ops.check_finite_and_unscale_(gradients, paddle.full([1], 1 / step.gradient_scale))
    powers = [[power] * len(slots) for power in step.beta_powers()]
    paddle._C_ops.fused_adam_(
        *(weights, gradients, paddle.full([1], step.rate), means, squares, None, *powers, None, None),
        *(*step.betas, step.epsilon, _ADAM_CHUNK, step.decay, True, False, True, False),
    )


def candidates() -> dict[str, Callable[..., Any]]:
    """List the fused operators by name, for `selection` to check."""
    operators = (linear, linear_activation, residual_norm, attention, adamw_group)
    return {each.__name__: each for each in operators}
