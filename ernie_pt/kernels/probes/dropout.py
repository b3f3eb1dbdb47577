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
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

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


def attention_probe(heads: AttentionSpec) -> Probe:
    """Give each position a value of its own, so that the output shows the attention weights."""
    heads = replace(heads, window=None)
    rows = Sequences(np.minimum([5, 1, 15] * 4, heads.value_width))
    tokens, columns = len(rows.positions), heads.count * heads.value_width

    def call(operator: Operator, draw: Draw) -> Tensor:
        queries_and_keys, values = draw(tokens, 2 * heads.count * heads.key_width) / 2, draw(tokens, columns)
        one_hot = np.tile(np.eye(heads.value_width, dtype=np.float32)[rows.positions], heads.count)
        qkv = paddle.concat([queries_and_keys, values - values.detach() + paddle.to_tensor(one_hot)], axis=1)
        return operator(qkv.astype(draw.activation_type), rows, heads, _RATE)

    def with_same_mask(found: list[np.ndarray]) -> Operator:
        kept = found[0].reshape(tokens, heads.count, -1)[..., : rows.longest] > 1e-9
        keys_seen = rows.positions + 1 if heads.causal else np.repeat(rows.lengths, rows.lengths)
        factors = rows.pad(_factors(kept, heads.count * int(keys_seen.sum())).flatten(1))
        factors = factors.reshape([0, 0, heads.count, -1]).transpose([0, 2, 1, 3])

        def operator(qkv: Tensor, *_: object) -> Tensor:
            query, key, value = heads.split(rows.pad(qkv))
            scores = reference.attention_scores(query, key, rows.key_bias(heads.causal), heads.count)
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
