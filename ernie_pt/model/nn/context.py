"""What the blocks share besides their input: relative positions, and DeBERTa-v2's convolution."""

from dataclasses import dataclass

import numpy as np
import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.reference.layers import activate
from ernie_pt.model.buckets import BUCKETS_A_SIDE, bias_rows, disentangled_rows
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.layers import Norm, dense, table
from ernie_pt.model.nn.layout import Layout, with_neighbours


@dataclass(frozen=True)
class Relative:
    """The relative positions of one batch, for the attention of every layer."""

    bias: Tensor | None = None
    """[heads, queries, keys], to add to the scores."""
    vectors: Tensor | None = None
    """[positions, hidden], for disentangled attention."""
    rows: Tensor | None = None
    """[queries, keys]: the row of `vectors` for each pair."""


class SharedLayers:
    """Adds these layers to the model itself, because a parameter's path is its name in the weights file."""

    def __init__(self, model: nn.Layer, config: ErnieConfig) -> None:
        self._config, hidden = config, config.hidden_size
        if config.rel_pos_size:
            self._biases = model.rel_pos_bias_emb = table(config.rel_pos_size, config.num_attention_heads)
        if config.disentangled_span:
            self._vectors = model.rel_emb = table(2 * config.disentangled_span, hidden)
            self._vector_norm = model.rel_ln = Norm(hidden, config)
        if config.conv_kernel_size:
            self._conv = model.conv = dense(config.conv_kernel_size * hidden, hidden, config.use_bias)
            self._conv_norm = model.conv_ln = Norm(hidden, config)

    def relative(self, layout: Layout) -> Relative:
        """Look up the relative positions of a batch."""
        config = self._config
        if not (config.rel_pos_size or config.disentangled_span):
            return Relative()
        (queries, keys), limit = layout.grid(), config.max_position_embeddings
        ahead, entries = np.arange(-limit, limit + 1), (keys - queries).clip(-limit, limit) + limit

        def looked_up(rows: np.ndarray) -> Tensor:
            return paddle.gather(layout.constant(rows), entries.flatten()).reshape(paddle.shape(entries))

        if config.disentangled_span:
            rows = looked_up(disentangled_rows(ahead, config.disentangled_span, config.disentangled_reach))
            return Relative(vectors=self._vector_norm.on(self._vectors.weight, layout.operators), rows=rows)
        rows = looked_up(bias_rows(ahead, config.rel_pos_buckets))
        if config.rel_pos_buckets == "ernie":  # the first token has a row as a key, and another as a query
            for places, row in ((keys, 2 * BUCKETS_A_SIDE), (queries, BUCKETS_A_SIDE)):
                rows = rows + (places == 0).astype("int64") * (row - rows)
        return Relative(bias=self._biases(rows).transpose([2, 0, 1]))

    def add_convolution(
        self, states: Tensor, embedded: Tensor, layout: Layout, read: Tensor | None, rate: float
    ) -> Tensor:
        """Add a convolution of the embeddings to the first block's `states`, which are those at `read`."""
        ops, half = layout.operators, self._config.conv_kernel_size // 2
        joined = with_neighbours(embedded, layout.places(), range(-half, half + 1))
        joined = joined if read is None else paddle.gather(joined, read)
        mixed = ops.dropout(ops.linear(joined, self._conv.weight, self._conv.bias), rate)
        total = states.astype("float32") + activate(mixed, self._config.hidden_act).astype("float32")
        return self._conv_norm.on(total, ops)
