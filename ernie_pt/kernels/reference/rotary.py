"""Rotary positions, in plain Paddle. In a head of width d, dimensions c and c + d/2 turn together."""

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.sequences import AttentionSpec, Sequences


def frequencies(width: int, theta: float) -> NDArray[np.float32]:
    """Give the angle by which each pair of a head's dimensions turns from one position to the next."""
    if width % 2:
        raise ValueError(f"rotary positions need heads of an even width, not {width}")
    # Rounded where transformers rounds, since a position in the thousands magnifies the last bit.
    exponents = np.arange(0, width, 2, dtype=np.float32) / np.float32(width)
    return 1 / (theta ** exponents.astype(float)).astype(np.float32)


def rotate(qkv: Tensor, rows: Sequences, heads: AttentionSpec, theta: float) -> Tensor:
    """Turn the queries and keys of [tokens, queries + keys + values] by each token's position in its row."""
    return rotate_at(qkv, rows.device_positions, heads, theta)


def rotate_at(qkv: Tensor, positions: Tensor, heads: AttentionSpec, theta: float) -> Tensor:
    """Rotate in any layout, traceably. `positions` broadcasts to all the axes of `qkv` but the last."""
    leading, turned_columns = [0] * (qkv.ndim - 1), 2 * heads.count * heads.key_width
    steps = paddle.to_tensor(frequencies(heads.key_width, theta))
    angles = positions.astype("float32").unsqueeze([-1, -2]) * steps
    cos, sin = angles.cos(), angles.sin()
    turning, values = paddle.split(qkv, [turned_columns, heads.count * heads.value_width], axis=-1)
    by_head = turning.astype("float32").reshape([*leading, 2 * heads.count, heads.key_width])
    first, second = paddle.split(by_head, 2, axis=-1)
    turned = paddle.concat([first * cos - second * sin, second * cos + first * sin], axis=-1)
    return paddle.concat([turned.reshape([*leading, turned_columns]).astype(qkv.dtype), values], axis=-1)
