"""Paddle's fused CUDA operators, each behind the conditions that its kernel needs and does not check.

`tests/cuda/` has a stand-in for each kernel, which names the source that these conditions come from.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from paddle.incubate.nn.attn_bias import LowerTriangularMask
from paddle.incubate.nn.functional import (
    fused_bias_dropout_residual_layer_norm,
    fused_linear,
    fused_rotary_position_embedding,
)
from paddle.incubate.nn.memory_efficient_attention import memory_efficient_attention
from paddle.nn.functional.flash_attention import flash_attn_varlen_qkvpacked

from ernie_pt.kernels import device
from ernie_pt.kernels.bands import BAND_QUERIES, Bands
from ernie_pt.kernels.operators import ATTENTION_KINDS
from ernie_pt.kernels.precision import FP32, Precision
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.reference import word_head
from ernie_pt.kernels.reference.rotary import frequencies
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

HALF_TYPES = (paddle.float16, paddle.bfloat16)
_ALIGNMENT = 8  # tensor cores read 16 bytes at a time
_WIDEST_FLASH_HEAD = 192  # wider ones fail in the backward pass on compute capability 8.6 and 8.9
_ADAM_CHUNK = 65536  # elements for each block of threads
_MOST_JOINED = 1 << 24  # elements of gradients that are copied together


def linear(x: Tensor, weight: reference.Weight, bias: Tensor | None, transposed: bool = False) -> Tensor:
    weight = reference.joined(weight)
    if transposed and bias is not None and (words := weight.shape[0]) % _ALIGNMENT:
        return linear(x, _aligned(weight, 0), _aligned(bias, 0), transposed)[..., :words]
    # The bias's gradient comes only with the weight's, and before cuBLASLt 12.3.4 not for one row.
    has_one_row = math.prod(x.shape[:-1]) <= 1
    if bias is not None and not bias.stop_gradient and (weight.stop_gradient or has_one_row):
        return reference.linear(x, weight, bias, transposed)
    return fused_linear(x, weight, bias, transposed)


def linear_activation(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    # cuBLAS's own GELU epilogue is the tanh form, which is not the model's maths.
    return reference.activate(linear(x, weight, bias), activation)


def linear_gated(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    return reference.gate(linear(x, weight, bias), activation)


def word_losses(*arguments: Any, **named: Any) -> word_head.WordLosses:
    return word_head.word_losses(*arguments, **named, linear=linear)  # type: ignore[misc]


def residual_norm(
    x: Tensor, bias: Tensor | None, residual: Tensor, scale: Tensor, shift: Tensor | None,
    epsilon: float, rate: float,
) -> Tensor:  # fmt: skip
    """Stay in the branch's type, which the next matmul needs. The kernels take their statistics in fp32."""
    bias, residual = None if bias is None else bias.astype(x.dtype), residual.astype(x.dtype)
    # The fused kernel has no bf16 form, and its backward pass segfaults on a frozen input.
    is_frozen = paddle.is_grad_enabled() and (x.stop_gradient or residual.stop_gradient)
    with _without_casts():  # which would give all the type of the scale
        if is_frozen or x.dtype == paddle.bfloat16 or bias is None or shift is None:
            return reference.residual_norm(x, bias, residual, scale, shift, epsilon, rate)
        return fused_bias_dropout_residual_layer_norm(x, residual, bias, scale, shift, rate, epsilon)


@contextmanager
def _without_casts() -> Iterator[None]:
    """Pause mixed precision. `auto_cast(enable=False)` would take the host as long as three operators."""
    settings = paddle.base.core._get_amp_attrs()
    level, settings._amp_level = settings._amp_level, paddle.base.core.AmpLevel.O0
    try:
        yield
    finally:
        settings._amp_level = level


def attention(
    qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None = None
) -> Tensor:
    """Use flash attention where it runs, and else the memory-efficient kind."""
    if bias is not None and qkv.stop_gradient and not bias.stop_gradient and paddle.is_grad_enabled():
        return reference.attention(qkv, rows, heads, rate, bias)  # the kernel would write to null gradients
    is_local = heads.window is not None and heads.window < rows.longest - 1
    fits_flash = heads.key_width == heads.value_width <= _WIDEST_FLASH_HEAD
    uses_flash = fits_flash and qkv.dtype in HALF_TYPES and device.cuda_capability() >= (8, 0)
    if uses_flash and bias is None and not is_local:
        mixed = _flash_attention(qkv, rows, heads, rate)
    elif bias is None and rows.longest > BAND_QUERIES + sum(heads.reach(rows)):
        bands, mask = _bands(rows, heads, qkv.dtype)
        mixed = bands.join(_efficient_attention(bands.gather(*heads.split(qkv)), mask, heads, rate))
    else:
        mixed = _padded_attention(qkv, rows, heads, rate, bias)
    return (mixed[..., : heads.value_width] if heads.value_width % _ALIGNMENT else mixed).flatten(1)


def _flash_attention(qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float) -> Tensor:
    packed = _aligned(qkv.reshape([0, 3, heads.count, heads.key_width]), 3)
    bounds = (rows.device_bounds, rows.device_bounds, rows.longest, rows.longest)
    scale = heads.key_width**-0.5
    return flash_attn_varlen_qkvpacked(packed, *bounds, scale, rate, heads.causal, varlen_padded=False)[0]


def _padded_attention(
    qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None
) -> Tensor:
    # The rows are padded, because on unpadded ones the kernel's two passes draw different dropout masks.
    padded, mask = _padded_rows(rows, heads, qkv.dtype, bias is not None)
    if bias is not None:
        mask = mask + _aligned(_aligned(bias[:, : rows.longest, : rows.longest], 1), 2).astype(qkv.dtype)
    return padded.unpad(_efficient_attention(heads.split(padded.pad(qkv)), mask, heads, rate))


def _efficient_attention(qkv: list[Tensor], mask: Any, heads: AttentionSpec, rate: float) -> Tensor:
    parts = [_aligned(each.reshape([0, 0, heads.count, -1]), 3) for each in qkv]
    return memory_efficient_attention(*parts, mask, rate, heads.key_width**-0.5)


@lru_cache(maxsize=2)  # so that the layers of a student, and those of its teacher, share one mask
def _padded_rows(
    rows: Sequences, heads: AttentionSpec, dtype: paddle.dtype, takes_bias: bool
) -> tuple[Sequences, Any]:
    rows = Sequences(rows.lengths, _ALIGNMENT)
    if heads.causal and heads.window is None and not takes_bias:
        return rows, LowerTriangularMask()
    mask = rows.key_bias(heads.causal)
    if heads.window is not None:
        mask = mask + reference.window_bias(rows.longest, rows.longest, heads.window)
    return rows, _for_each_head(mask, [len(rows.lengths), heads.count, rows.longest, rows.longest], dtype)


@lru_cache(maxsize=2)
def _bands(rows: Sequences, heads: AttentionSpec, dtype: paddle.dtype) -> tuple[Bands, Tensor]:
    bands = Bands(rows, heads, _ALIGNMENT)
    return bands, _for_each_head(bands.mask, [-1, heads.count, -1, -1], dtype)


def _for_each_head(mask: Tensor, shape: list[int], dtype: paddle.dtype) -> Tensor:
    return mask.astype(dtype).expand(shape).contiguous()  # the kernel does not broadcast


def rotate(qkv: Tensor, rows: Sequences, heads: AttentionSpec, theta: float) -> Tensor:
    """Turn the queries and keys in one launch, as the heads of one long row."""
    widths = [2 * heads.count * heads.key_width, heads.count * heads.value_width]
    turning, values = paddle.split(qkv, widths, axis=1)
    by_head = turning.reshape([1, -1, 2 * heads.count, heads.key_width])
    sin, cos = _turns(rows, heads.key_width, theta, qkv.dtype)
    # What Paddle calls the NeoX style pairs neighbours. Its own angles are right for that style alone.
    turned = fused_rotary_position_embedding(by_head, sin=sin, cos=cos, use_neox_rotary_style=False)[0]
    return paddle.concat([turned.reshape([-1, widths[0]]), values], axis=1)


@lru_cache(maxsize=2)  # for the layers with a window, and those without
def _turns(rows: Sequences, width: int, theta: float, dtype: paddle.dtype) -> tuple[Tensor, Tensor]:
    steps = device.upload(np.tile(frequencies(width, theta), 2))
    angles = rows.device_positions.astype("float32").reshape([1, -1, 1, 1]) * steps
    return angles.sin().astype(dtype), angles.cos().astype(dtype)


def _aligned(x: Tensor, axis: int) -> Tensor:
    """Lengthen an axis with zeros, to a size that tensor cores can read."""
    extra = -x.shape[axis] % _ALIGNMENT
    return F.pad(x, [extra * (side == 2 * axis + 1) for side in range(2 * x.ndim)]) if extra else x


def squared_norm(*tensors: Tensor) -> Tensor:
    """Join the tensors of one shape, to take a few norms in place of hundreds."""
    by_shape: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
    for each in tensors:
        by_shape[tuple(each.shape)].append(each)
    norms = []
    for shape, alike in by_shape.items():
        count = max(_MOST_JOINED // max(math.prod(shape), 1), 1)
        for start in range(0, len(alike), count):
            parts = alike[start : start + count]
            norms.append(paddle._C_ops.squared_l2_norm(paddle.stack(parts) if len(parts) > 1 else parts[0]))
    return paddle.concat(norms).sum()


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


def candidates(precision: Precision = FP32) -> dict[str, Callable[..., Any]]:
    """List the fused operators by name, for `selection` to check."""
    # The dense layers' kernel never uses TF32.
    dense = () if precision.name == "tf32" else (linear, linear_activation, linear_gated, word_losses)
    named = {each.__name__: each for each in (*dense, residual_norm, rotate, squared_norm, adamw_group)}
    return named | dict.fromkeys(ATTENTION_KINDS, attention)
