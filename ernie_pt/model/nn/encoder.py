"""The transformer blocks. Attribute names are upstream's, because they are the names in the weights file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.operators import ACTIVE, PLAIN, Operators
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS, AttentionSpec, Sequences
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import normal_weights

Cache = tuple[list[Tensor], list[Tensor]]
"""The keys and the values of each layer, each [rows, length, width]."""


@dataclass(frozen=True)
class Layout:
    """How tokens are arranged, which only attention cares about, and the operators that suit it."""

    operators: Operators
    attend: Callable[[Tensor, AttentionSpec, float], Tensor]

    @classmethod
    def flat(cls, rows: Sequences) -> "Layout":
        """Lay rows end to end, so that states are [real tokens, width]."""
        return cls(ACTIVE, lambda qkv, heads, rate: ACTIVE.attention(qkv, rows, heads, rate))

    @classmethod
    def padded(cls, keep: Tensor, past: Cache | None = None, present: Cache | None = None) -> "Layout":
        """Pad rows, so that states are [rows, length, width]. `keep` is 1 where a query may see a key.

        Each layer also attends to its part of `past`, and appends its own keys and values to `present`.
        """
        bias = (1 - keep.astype("float32")).unsqueeze(1) * HIDDEN_KEY_BIAS
        layers = count()

        def attend(qkv: Tensor, heads: AttentionSpec, rate: float) -> Tensor:
            query, key, value = heads.split(qkv)
            if present is not None:
                present[0].append(key)
                present[1].append(value)
            if past is not None:
                layer = next(layers)
                key = paddle.concat([past[0][layer], key], axis=1)
                value = paddle.concat([past[1][layer], value], axis=1)
            return reference.padded_attention(query, key, value, bias, heads, rate)

        return cls(PLAIN, attend)


def dense(inputs: int, outputs: int) -> nn.Linear:
    """Make a linear layer of zeros, for the model to fill."""
    # The model sets every weight afterwards, so Paddle's random start would be wasted time.
    return nn.Linear(inputs, outputs, weight_attr=nn.initializer.Constant())


def new_head(inputs: int, outputs: int) -> nn.Linear:
    """Make a linear head that no saved model holds, with the same small random weights in every run."""
    layer = dense(inputs, outputs)
    layer.weight.set_value(normal_weights({"head": (inputs, outputs)}, 0.02, seed=outputs)["head"])
    return layer


class Block(nn.Layer):
    """Attention and a feed-forward layer, each with its residual connection and its norm."""

    def __init__(self, config: ErnieConfig) -> None:
        super().__init__()
        self.config = config
        self.heads = AttentionSpec(
            config.num_attention_heads, config.key_width, config.value_width, config.causal
        )
        hidden = config.hidden_size
        keys, values = self.heads.count * config.key_width, self.heads.count * config.value_width
        self.attn = nn.LayerDict(
            {
                "q": dense(hidden, keys),
                "k": dense(hidden, keys),
                "v": dense(hidden, values),
                "o": dense(values, hidden),
            }
        )
        self.ln1 = nn.LayerNorm(hidden, epsilon=config.layer_norm_eps)
        self.ffn = nn.LayerDict({"i": dense(hidden, config.ffn_width), "o": dense(config.ffn_width, hidden)})
        self.ln2 = nn.LayerNorm(hidden, epsilon=config.layer_norm_eps)

    def forward(self, x: Tensor, layout: Layout, read: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the new states, only at the tokens `read` if given, and the joined Q, K and V."""
        ops, config = layout.operators, self.config
        parts = [self.attn[name] for name in ("q", "k", "v")]
        bias = paddle.concat([part.bias for part in parts])
        qkv = ops.linear(self._enter(x, self.ln1, ops), [part.weight for part in parts], bias)
        mixed = layout.attend(qkv, self.heads, self._rate(config.attention_probs_dropout_prob))
        if read is not None:
            x, mixed = paddle.gather(x, read), paddle.gather(mixed, read)
        x = self._leave(x, mixed, self.attn["o"], self.ln1, ops)

        widen = self.ffn["i"]
        inner = ops.linear_activation(
            self._enter(x, self.ln2, ops), widen.weight, widen.bias, config.hidden_act
        )
        inner = ops.dropout(inner, self._rate(config.intermediate_dropout_prob or 0.0))
        return self._leave(x, inner, self.ffn["o"], self.ln2, ops), qkv

    def _enter(self, x: Tensor, norm: nn.LayerNorm, ops: Operators) -> Tensor:
        """Prepare a branch's input, which a pre-norm block normalises."""
        if not self.config.pre_norm:
            return x
        return ops.layer_norm(x, norm.weight, norm.bias, self.config.layer_norm_eps)

    def _leave(
        self, x: Tensor, branch: Tensor, output: nn.Linear, norm: nn.LayerNorm, ops: Operators
    ) -> Tensor:
        """Project a branch and add it to `x`. A post-norm block normalises the sum."""
        inner_rate = self.config.intermediate_dropout_prob
        rate = self._rate(self.config.hidden_dropout_prob if inner_rate is None else inner_rate)
        if self.config.pre_norm:
            return x + ops.dropout(ops.linear(branch, output.weight, output.bias), rate)
        branch = ops.linear(branch, output.weight, None)
        return ops.residual_norm(
            branch, output.bias, x, norm.weight, norm.bias, self.config.layer_norm_eps, rate
        )

    def _rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0


class EncoderStack(nn.Layer):
    """The blocks in order, or one shared block applied again and again."""

    def __init__(self, config: ErnieConfig) -> None:
        super().__init__()
        self.depth = config.num_hidden_layers
        self.block = nn.LayerList([Block(config) for _ in range(config.block_count)])
        self.recompute = False
        """Keep only each block's input, and compute the rest again in the backward pass."""

    def layers(
        self, x: Tensor, layout: Layout, read: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each block's result, running it only when asked. The last continues only at `read`."""
        for index in range(self.depth):
            block = self.block[index % len(self.block)]
            arguments = (x, layout, read if index == self.depth - 1 else None)
            # The padded layout keeps a cache, which a second pass would fill twice.
            if self.recompute and self.training and layout.operators is ACTIVE:
                x, qkv = paddle.distributed.fleet.utils.recompute(block, *arguments, use_reentrant=False)
            else:
                x, qkv = block(*arguments)
            yield x, qkv
