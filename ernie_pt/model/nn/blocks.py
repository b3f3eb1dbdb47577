"""The kinds of block. Attribute names are upstream's, because they are the names in the weights file.

A block returns its new states, only at the tokens `read` if those are given, and its joined Q, K and V.
"""

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.operators import Operators
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.attention import Attention
from ernie_pt.model.nn.context import Relative
from ernie_pt.model.nn.feed_forward import FeedForward
from ernie_pt.model.nn.layers import NoNorm, Norm, dense
from ernie_pt.model.nn.layout import Layout


class Block(nn.Layer):
    """Attention and a feed-forward layer, each with its residual connection and its norm."""

    def __init__(self, config: ErnieConfig, layer: int) -> None:
        super().__init__()
        self.config = config
        self.attn = Attention(config, layer)
        self.ln1 = None if config.skip_first_norm and layer == 0 else Norm(config.hidden_size, config)
        self.ffn = FeedForward(config)
        self.ln2 = Norm(config.hidden_size, config)

    def forward(
        self, x: Tensor, layout: Layout, relative: Relative, read: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        ops = layout.operators
        mixed, qkv = self.attn(self._enter(x, self.ln1, ops), layout, relative)
        if read is not None:
            x, mixed = paddle.gather(x, read), paddle.gather(mixed, read)
        x = self._leave(x, mixed, self.attn.o, self.ln1, ops)
        return self._leave(x, self.ffn(self._enter(x, self.ln2, ops), ops), self.ffn.o, self.ln2, ops), qkv

    def _enter(self, x: Tensor, norm: Norm | None, ops: Operators) -> Tensor:
        """Prepare a branch's input, which a pre-norm block normalises."""
        return norm.on(x, ops) if self.config.pre_norm and norm is not None else x

    def _leave(
        self, x: Tensor, branch: Tensor, output: nn.Linear, norm: Norm | None, ops: Operators
    ) -> Tensor:
        """Project a branch and add it to `x`. A post-norm block normalises the sum."""
        rate = _branch_dropout(self.config) if self.training else 0.0
        if self.config.pre_norm or norm is None:
            return x + ops.dropout(ops.linear(branch, output.weight, output.bias), rate)
        branch = ops.linear(branch, output.weight, None)
        return ops.residual_norm(branch, output.bias, x, norm.weight, norm.bias, norm.epsilon, rate)


class BottleneckBlock(nn.Layer):
    """MobileBERT's block: it narrows the states, attends, applies several feed-forward layers, and widens."""

    def __init__(self, config: ErnieConfig, layer: int) -> None:
        super().__init__()
        self.config, hidden, inner = config, config.hidden_size, config.inner_width
        early = range(config.num_feedforward_networks - 1)
        self.narrow, self.narrow_ln = dense(hidden, inner), NoNorm(inner)
        self.narrow_qk, self.narrow_qk_ln = dense(hidden, inner), NoNorm(inner)
        self.attn, self.ln1 = Attention(config, layer), NoNorm(inner)
        self.early_ffn = nn.LayerList([FeedForward(config) for _ in early])
        self.early_ln = nn.LayerList([NoNorm(inner) for _ in early])
        self.ffn, self.ln2 = FeedForward(config), NoNorm(inner)
        self.widen, self.widen_ln = dense(inner, hidden), NoNorm(hidden)

    def forward(
        self, x: Tensor, layout: Layout, relative: Relative, read: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        ops = layout.operators

        def project(states: Tensor, layer: nn.Linear) -> Tensor:
            return ops.linear(states, layer.weight, layer.bias).astype("float32")

        mixed, qkv = self.attn(x, layout, relative, self.narrow_qk_ln.on(project(x, self.narrow_qk), ops))
        if read is not None:
            x, mixed = paddle.gather(x, read), paddle.gather(mixed, read)
        inner = self.ln1.on(
            self.narrow_ln.on(project(x, self.narrow), ops) + project(mixed, self.attn.o), ops
        )
        for ffn, norm in zip([*self.early_ffn, self.ffn], [*self.early_ln, self.ln2], strict=True):
            inner = norm.on(inner + project(ffn(inner, ops), ffn.o), ops)
        rate = _branch_dropout(self.config) if self.training else 0.0
        return self.widen_ln.on(x + ops.dropout(project(inner, self.widen), rate), ops), qkv


def _branch_dropout(config: ErnieConfig) -> float:
    inner = config.intermediate_dropout_prob
    return config.hidden_dropout_prob if inner is None else inner
