"""Self-attention, with rotary positions, a window, a bias or DeBERTa's relative terms."""

from functools import partial

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.operators import Operators
from ernie_pt.kernels.sequences import AttentionSpec
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.context import Relative
from ernie_pt.model.nn.layers import dense
from ernie_pt.model.nn.layout import Layout


class Attention(nn.Layer):
    """The attention of one layer. Its block applies the output map `o`, together with the residual sum."""

    def __init__(self, config: ErnieConfig, layer: int) -> None:
        super().__init__()
        self.config, self._theta, count = config, config.theta(layer), config.num_attention_heads
        self.heads = AttentionSpec(
            count, config.key_width, config.value_width, config.causal, config.window(layer)
        )
        inner, keys, values = config.inner_width, count * config.key_width, count * config.value_width
        self.q, self.k = dense(inner, keys, config.use_bias), dense(inner, keys, config.use_bias)
        self.v = dense(config.hidden_size, values, config.use_bias)
        self.o = dense(values, inner, config.use_bias)

    def forward(
        self, x: Tensor, layout: Layout, relative: Relative, for_scores: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the mixed values, and the joined Q, K and V. Q and K come from `for_scores`, if given."""
        ops, config = layout.operators, self.config
        if for_scores is None:
            qkv = _together(x, [self.q, self.k, self.v], ops)
        else:
            qkv = paddle.concat(
                [_together(for_scores, [self.q, self.k], ops), _together(x, [self.v], ops)], -1
            )
        if self._theta:
            qkv = layout.rotate(qkv, self.heads, self._theta)
        rate = config.attention_probs_dropout_prob if self.training else 0.0
        if relative.vectors is None:
            return layout.attend(qkv, self.heads, rate, relative.bias), qkv
        vectors = ops.dropout(relative.vectors, config.hidden_dropout_prob if self.training else 0.0)
        positions = _together(vectors, [self.q, self.k], ops)
        rescore = partial(self._disentangle, positions, relative.rows)
        return layout.attend_rescored(qkv, self.heads, rate, rescore), qkv

    def _disentangle(
        self, positions: Tensor, rows: Tensor, query: Tensor, key: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Score each query against the key's relative position, and each key against the query's."""
        count, width, size = self.heads.count, self.heads.key_width, positions.shape[0]
        as_queries, as_keys = positions.reshape([size, 2, count, width]).transpose([1, 2, 3, 0]).unbind()
        queries, keys = (paddle.arange(paddle.shape(rows)[axis], dtype="int64") for axis in (0, 1))
        terms = []
        for states, table, own in (
            (query, as_keys, queries.unsqueeze(1)),
            (key, as_queries, keys.unsqueeze(0)),
        ):
            # Heads come first, because Paddle's CPU matmul fails in the backward pass if it must broadcast.
            by_head = states.reshape([0, 0, count, width]).transpose([2, 0, 1, 3])
            every_position = paddle.matmul(by_head.flatten(1, 2), table).astype("float32")
            by_row = every_position.reshape([count, paddle.shape(states)[0], -1])
            terms.append(paddle.index_select(by_row, (own * size + rows).flatten(), axis=2))
        term = (terms[0] + terms[1]).transpose([1, 0, 2]).reshape([0, count, -1, paddle.shape(rows)[1]])
        return query * 3**-0.5, term * (3 * width) ** -0.5  # three terms share the usual scale


def _together(x: Tensor, maps: list[nn.Linear], ops: Operators) -> Tensor:
    """Apply several linear layers as one, whose outputs stand side by side."""
    bias = None if maps[0].bias is None else paddle.concat([each.bias for each in maps])
    return ops.linear(x, [each.weight for each in maps], bias)
