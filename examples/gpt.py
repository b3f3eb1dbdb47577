"""A small causal decoder in plain Paddle, which the two examples train. Any layer would do."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn


class Block(nn.Layer):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, hide_later: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).reshape([0, 0, 3, self.heads, -1])
        query, key, value = qkv.transpose([2, 0, 3, 1, 4]).unbind()
        scores = paddle.matmul(query, key, transpose_y=True) * query.shape[-1] ** -0.5
        mixed = paddle.matmul(self.dropout(F.softmax(scores + hide_later)), value)
        x = x + self.dropout(self.mix(mixed.transpose([0, 2, 1, 3]).flatten(2)))
        return x + self.dropout(self.narrow(F.gelu(self.widen(self.ffn_norm(x)), approximate=True)))


class GPT(nn.Layer):
    """From ids, [rows, length], to the logits of each next token, [rows, length, symbols]."""

    def __init__(
        self, symbols: int, block_size: int, layers: int, heads: int, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.block_size = block_size
        self.words = nn.Embedding(symbols, width)
        self.positions = self.create_parameter([block_size, width])
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.LayerList([Block(width, heads, dropout) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, symbols, bias_attr=False)

    def forward(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        hide_later = paddle.triu(paddle.full([length, length], -1e4), diagonal=1)
        x = self.dropout(self.words(ids) + self.positions[:length])
        for block in self.blocks:
            x = block(x, hide_later)
        return self.output(self.norm(x))

    @paddle.no_grad()
    def sample(self, ids: Tensor, count: int, temperature: float = 0.0, top_k: int | None = None) -> Tensor:
        """Draw `count` more tokens for each row. Temperature 0 takes the likeliest."""
        for _ in range(count):
            logits = self(ids[:, -self.block_size :])[:, -1]
            values, tokens = logits.topk(min(top_k or logits.shape[1], logits.shape[1]))
            if temperature:
                drawn = paddle.multinomial(F.softmax(values / temperature))
                tokens = paddle.take_along_axis(tokens, drawn, axis=1)
            ids = paddle.concat([ids, tokens[:, :1]], axis=1)
        return ids[:, -count:]
