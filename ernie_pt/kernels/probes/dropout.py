"""Probes with dropout.

Each version draws its own mask, so the mask is read off one of its results and given to the reference. That
also finds a kernel whose backward pass draws another mask than its forward pass did.
"""

import math
from dataclasses import replace

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.probes.base import Draw, Operator, Probe
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, AttentionSpec, Sequences

_RATE, _TOKENS = 0.3, 21


def dropout_probe(width: int) -> Probe:
    def with_same_mask(found: list[np.ndarray]) -> Operator:
        return lambda x, rate: x * _factors(found[0] != 0)

    return Probe(lambda operator, draw: operator(draw(_TOKENS, width), _RATE), with_same_mask)


def residual_norm_probe(width: int) -> Probe:
    def call(operator: Operator, draw: Draw) -> Tensor:
        branch = draw.activation(_TOKENS, width)
        return operator(branch, draw(width), draw(_TOKENS, width), draw(width), draw(width), 1e-5, _RATE)

    def with_same_mask(found: list[np.ndarray]) -> Operator:
        factors = _factors(found[1] != 0)  # from the gradient of the branch

        def operator(
            x: Tensor, bias: Tensor, residual: Tensor, scale: Tensor, shift: Tensor, *_: float
        ) -> Tensor:
            return reference.layer_norm(residual + (x + bias) * factors, scale, shift, 1e-5)

        return operator

    return Probe(call, with_same_mask)


def attention_probe(heads: AttentionSpec, long_row: int = 15) -> Probe:
    """Give each key that a query sees a value of its own, so that the output shows the attention weights."""
    if heads.window is None:
        long_row = min(long_row, heads.value_width)
    else:
        heads = replace(heads, window=min(heads.window, (heads.value_width - 1) // 2))
    rows = Sequences(np.minimum([5, 1, 15] * 3 + [5, 1, long_row], long_row))
    tokens, columns = len(rows.positions), heads.count * heads.value_width

    def call(operator: Operator, draw: Draw) -> Tensor:
        queries_and_keys, values = draw(tokens, 2 * heads.count * heads.key_width) / 2, draw(tokens, columns)
        one_hot = np.eye(heads.value_width, dtype=np.float32)[rows.positions % heads.value_width]
        values = values - values.detach() + paddle.to_tensor(np.tile(one_hot, heads.count))
        qkv = paddle.concat([queries_and_keys, values], axis=1)
        return operator(qkv.astype(draw.activation_type), rows, heads, _RATE)

    def with_same_mask(found: list[np.ndarray]) -> Operator:
        (behind, ahead), keys = heads.reach(rows), np.arange(rows.longest)
        offsets = keys - rows.positions[:, None]
        seen = (-behind <= offsets) & (offsets <= ahead) & np.repeat(rows.is_real, rows.lengths, axis=0)
        kept = seen[:, None] & (
            found[0].reshape(tokens, heads.count, -1)[..., keys % heads.value_width] > 1e-9
        )
        factors = rows.pad(_factors(kept, heads.count * int(seen.sum())).flatten(1))
        factors = factors.reshape([0, 0, heads.count, -1]).transpose([0, 2, 1, 3])
        mask = rows.pad(paddle.to_tensor(~seen * np.float32(HIDDEN_KEY_BIAS))).unsqueeze(1)

        def operator(qkv: Tensor, *_: object) -> Tensor:
            query, key, value = heads.split(rows.pad(qkv))
            scores = reference.attention_scores(query, key, mask, heads.count)
            return rows.unpad(reference.mix_values(F.softmax(scores) * factors, value, heads.count))

        return operator

    return Probe(call, with_same_mask)


def _factors(kept: NDArray[np.bool_], draws: int | None = None) -> Tensor:
    """Turn a mask into dropout's factors. Refuse one that kept an unlikely share of its `draws`."""
    draws = draws or kept.size
    dropped = 1 - kept.sum() / draws
    if abs(dropped - _RATE) > 7 * math.sqrt(_RATE * (1 - _RATE) / draws):
        raise ValueError(f"it dropped {dropped:.0%} at a dropout rate of {_RATE:.0%}")
    return paddle.to_tensor(kept.astype(np.float32) / (1 - _RATE))
