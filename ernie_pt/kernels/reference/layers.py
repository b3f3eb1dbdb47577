"""The operators of the model's layers, its loss and its optimizer, in plain Paddle."""

from dataclasses import dataclass
from typing import TypeAlias

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, AttentionSpec, Sequences

Weight: TypeAlias = Tensor | list[Tensor]
"""A matrix, or several that stand side by side."""
Slot = tuple[Tensor, Tensor, Tensor, Tensor]
"""A weight, its gradient and its two moments."""


@dataclass(frozen=True)
class AdamStep:
    """The settings of one AdamW update."""

    number: int
    """The count of updates, with this one."""
    rate: float
    betas: tuple[float, float]
    epsilon: float
    decay: float
    gradient_scale: float
    """The factor that undoes the loss scale and clips, which saves a pass over the gradients."""

    def beta_powers(self) -> list[Tensor]:
        """Raise each beta to the step's number, on the host, where Paddle reads them without a copy."""
        return [paddle.to_tensor([beta**self.number], "float32", paddle.CPUPlace()) for beta in self.betas]


def joined(weight: Weight) -> Tensor:
    return paddle.concat(weight, axis=1) if isinstance(weight, list) else weight


def linear(x: Tensor, weight: Weight, bias: Tensor | None, transposed: bool = False) -> Tensor:
    product = paddle.matmul(x, joined(weight), transpose_y=transposed)
    return product if bias is None else product + bias.astype(product.dtype)


def linear_activation(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    return activate(linear(x, weight, bias), activation)


def linear_gated(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    """Activate the first half of a linear layer's outputs, and multiply it by the second."""
    return gate(linear(x, weight, bias), activation)


def gate(x: Tensor, activation: str) -> Tensor:
    first, second = paddle.split(x, 2, axis=-1)
    return activate(first, activation) * second


def activate(x: Tensor, activation: str) -> Tensor:
    return F.relu(x) if activation == "relu" else F.gelu(x, approximate=activation == "gelu_tanh")


def dropout(x: Tensor, rate: float) -> Tensor:
    return F.dropout(x, rate) if rate else x


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor | None, epsilon: float) -> Tensor:
    if scale.stop_gradient and not x.stop_gradient:
        # Paddle's CPU kernel leaves the scale out of the input's gradient, unless the scale gets one too.
        scale = scale.detach()
        scale.stop_gradient = False
    return F.layer_norm(x, scale.shape, weight=scale, bias=shift, epsilon=epsilon)


def residual_norm(
    x: Tensor, bias: Tensor | None, residual: Tensor, scale: Tensor, shift: Tensor | None,
    epsilon: float, rate: float,
) -> Tensor:  # fmt: skip
    """Add the bias to `x`, apply dropout, add the residual, and normalise."""
    return layer_norm(residual + dropout(x if bias is None else x + bias, rate), scale, shift, epsilon)


def attention(
    qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None = None
) -> Tensor:
    """Attend within each row, from [tokens, queries + keys + values] to [tokens, values].

    `bias` is [heads, queries, keys], at least as long as the longest row, and is added to each row's scores.
    """
    mask = rows.key_bias(heads.causal)
    if bias is not None:
        mask = mask + bias[:, : rows.longest, : rows.longest]
    query, key, value = heads.split(rows.pad(qkv))
    return rows.unpad(padded_attention(query, key, value, mask, heads, rate))


def padded_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, heads: AttentionSpec, rate: float
) -> Tensor:
    """Attend over [rows, length, width] arrays, with `bias` added to the scores as the mask."""
    if heads.window is not None:
        bias = bias + window_bias(paddle.shape(query)[1], paddle.shape(key)[1], heads.window)
    weights = dropout(F.softmax(attention_scores(query, key, bias, heads.count)), rate)
    return mix_values(weights, value, heads.count)


def window_bias(queries: int | Tensor, keys: int | Tensor, window: int) -> Tensor:
    """Make a [queries, keys] mask of the keys outside the window. Cached keys come before the queries."""
    offsets = paddle.arange(keys - queries, keys).unsqueeze(1) - paddle.arange(keys)
    return (offsets.abs() > window).astype("float32") * HIDDEN_KEY_BIAS


def mix_values(weights: Tensor, value: Tensor, head_count: int) -> Tensor:
    """Sum [rows, length, width] values by weights of [rows, heads, queries, keys]."""
    return paddle.matmul(weights, _by_head(value, head_count)).transpose([0, 2, 1, 3]).flatten(2)


def attention_scores(query: Tensor, key: Tensor, bias: Tensor, head_count: int) -> Tensor:
    """Score [rows, length, width] queries against keys, as fp32 [rows, heads, queries, keys]."""
    query = _by_head(query * (query.shape[-1] // head_count) ** -0.5, head_count)
    return paddle.matmul(query, _by_head(key, head_count), transpose_y=True).astype("float32") + bias


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the loss of each row, in fp32."""
    return F.cross_entropy(logits.astype("float32"), labels, reduction="none").flatten()


def squared_norm(x: Tensor, *more: Tensor) -> Tensor:
    """Sum the squares of all the tensors' elements."""
    squares = [paddle._C_ops.squared_l2_norm(each) for each in (x, *more)]
    return paddle.concat(squares).sum() if more else squares[0].reshape([])


def adamw(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: AdamStep) -> None:
    """Update `weight` and its two moments in place."""
    # Paddle's optimizer class keys its moments by generated names, which shift with construction order,
    # so we keep the moments and call the operator that the class calls.
    powers = step.beta_powers()
    scaled = gradient if step.gradient_scale == 1 else gradient * step.gradient_scale
    paddle._C_ops.adamw_(
        *(weight, scaled, paddle.full([], step.rate), mean, square, None, *powers, None, None),
        *(*step.betas, step.epsilon, 1.0, step.decay, step.decay > 0, False, 1000, False, True, False),
    )


def adamw_group(slots: list[Slot], step: AdamStep) -> None:
    """Apply `adamw` to several weights. A fused version may overwrite their gradients."""
    for slot in slots:
        adamw(*slot, step)


def _by_head(x: Tensor, head_count: int) -> Tensor:
    return x.reshape([0, 0, head_count, x.shape[-1] // head_count]).transpose([0, 2, 1, 3])
