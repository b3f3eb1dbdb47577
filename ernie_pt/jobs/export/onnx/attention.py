"""Attention in ONNX, with all that it knows of positions. It follows `model/nn/attention.py`."""

from functools import cache, cached_property

import numpy as np

from ernie_pt.jobs.export.onnx.graph import Value
from ernie_pt.kernels.reference.rotary import frequencies
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS
from ernie_pt.model import tensors
from ernie_pt.model.buckets import BUCKETS_A_SIDE, bias_rows, disentangled_rows
from ernie_pt.model.config import ErnieConfig


class Attention:
    """The attention of every layer, which share their masks and their tables of positions."""

    def __init__(self, config: ErnieConfig, is_real: Value, places: Value, relative: Value | None) -> None:
        """`is_real` is [batch, length], `places` counts the length, and `relative` is DeBERTa's table."""
        self._config, self._graph, self._is_real, self._places = config, places.graph, is_real, places
        self._relative = relative
        self._bias, self._turns = cache(self._make_bias), cache(self._make_turns)

    def __call__(self, x: Value, for_scores: Value, block: tensors.Block, layer: int) -> Value:
        """Mix the values of `x`. The queries and the keys come from `for_scores`."""
        config, dense = self._config, self._graph.dense
        keys, values = (config.num_attention_heads * each for each in (config.key_width, config.value_width))
        if for_scores is x:
            parts = dense(x, block.query, block.key, block.value).split(keys, keys, values)
        else:
            parts = [*dense(for_scores, block.query, block.key).split(keys, keys), dense(x, block.value)]
        query, key, value = map(self._by_head, parts)
        if theta := config.theta(layer):
            query, key = self._rotated(query, theta), self._rotated(key, theta)
        scores, terms = query @ key.transpose(0, 1, 3, 2), 1
        if self._relative:
            scores, terms = scores + self._disentangled(self._relative, query, key, block), 3
        scores = scores * (terms * config.key_width) ** -0.5 + self._bias(config.window(layer))
        return (scores.op("Softmax", axis=-1) @ value).transpose(0, 2, 1, 3).op("Reshape", [0, 0, values])

    def _by_head(self, x: Value) -> Value:
        return x.op("Reshape", [0, 0, self._config.num_attention_heads, -1]).transpose(0, 2, 1, 3)

    @cached_property
    def _ahead(self) -> Value:
        """[queries, keys]: how far each key is ahead of its query."""
        return self._places - self._places.op("Unsqueeze", [1])

    def _make_bias(self, window: int | None) -> Value:
        """Make what is added to the scores: the mask of the keys, and any bias by relative position."""
        config = self._config
        bias = ((self._is_real - 1.0) * -HIDDEN_KEY_BIAS).op("Unsqueeze", [1, 2])
        if config.causal:
            bias += self._ahead.op("Greater", 0).as_float() * HIDDEN_KEY_BIAS
        if window is not None:
            bias += self._ahead.op("Abs").op("Greater", window).as_float() * HIDDEN_KEY_BIAS
        if not config.rel_pos_size:
            return bias
        rows = self._by_distance(bias_rows(self._distances, config.rel_pos_buckets))
        if config.rel_pos_buckets == "ernie":  # the first token has a row as a key, and another as a query
            is_first = self._places.op("Equal", 0)
            rows = is_first.op("Where", 2 * BUCKETS_A_SIDE, rows)
            rows = is_first.op("Unsqueeze", [1]).op("Where", BUCKETS_A_SIDE, rows)
        return bias + self._graph.lookup(tensors.BIAS_TABLE, rows).transpose(2, 0, 1)

    @property
    def _distances(self) -> np.ndarray:
        return np.arange(-self._config.max_position_embeddings, self._config.max_position_embeddings + 1)

    def _by_distance(self, rows: np.ndarray) -> Value:
        """Look up each query and key in `rows`, which has an entry for each of `_distances`."""
        limit = self._config.max_position_embeddings
        return self._graph.op("Gather", rows, self._ahead.op("Clip", -limit, limit) + limit)

    def _make_turns(self, theta: float) -> tuple[Value, Value]:
        angles = self._places.as_float().op("Unsqueeze", [1]) * frequencies(self._config.key_width, theta)
        return angles.op("Cos"), angles.op("Sin")

    def _rotated(self, x: Value, theta: float) -> Value:
        (cos, sin), half = self._turns(theta), self._config.key_width // 2
        first, second = x.split(half, half)
        return (first * cos - second * sin).op("Concat", second * cos + first * sin, axis=-1)

    @cached_property
    def _relative_rows(self) -> Value:
        span, reach = self._config.disentangled_span or 0, self._config.disentangled_reach
        return self._by_distance(disentangled_rows(self._distances, span, reach))

    def _disentangled(self, relative: Value, query: Value, key: Value, block: tensors.Block) -> Value:
        """Score each query against the key's relative position, and each key against the query's."""
        width, rows = self._config.num_attention_heads * self._config.key_width, self._relative_rows
        positions = self._graph.dense(relative.op("Unsqueeze", [0]), block.query, block.key, block.value)
        parts = positions.split(width, width, self._config.num_attention_heads * self._config.value_width)
        as_queries, as_keys = (self._by_head(each).transpose(0, 1, 3, 2) for each in parts[:2])
        shape = query.op("Shape", end=2).op("Concat", rows.op("Shape"), axis=0)
        of_queries = (query @ as_keys).op("GatherElements", rows.op("Expand", shape), axis=3)
        of_keys = (key @ as_queries).op("GatherElements", rows.transpose(1, 0).op("Expand", shape), axis=3)
        return of_queries + of_keys.transpose(0, 1, 3, 2)
