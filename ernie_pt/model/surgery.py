"""Edits of a stored model's shape and weights. Each returns a new model and leaves the old one as it is."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import (
    HEADS,
    PAIR_HEAD,
    POSITION_TABLE,
    SEGMENT_TABLE,
    TABLES,
    TASK_TABLE,
    WORD_BIAS,
    WORD_HEAD_TABLE,
    WORD_NORM,
    WORD_TABLE,
    Head,
    Weights,
    all_shapes,
    block,
    block_of,
    in_block,
)

_USUAL_SIZE = 0.02  # the root mean square of a new BERT's table
_NEGLIGIBLE_EPSILON = 1e-10


def with_layers(model: StoredModel, layers: Sequence[int]) -> StoredModel:
    """Keep only `layers`, in that order."""
    local = tuple(index for index, old in enumerate(layers) if old in model.config.local_layers)
    config = replace(model.config, num_hidden_layers=len(layers), local_layers=local)
    kept = _with_blocks(model, config, [layer % model.config.block_count for layer in layers])
    if config.skip_first_norm and layers[0]:  # the new first block loses its norm, but not that norm's gain
        first, gain = block(0), model.weights[block(layers[0]).attention_norm.weight]
        for layer in (first.query, first.key, first.value):
            kept.weights[layer.weight] = gain[:, None] * kept.weights[layer.weight]
    return kept


def with_first_layers(model: StoredModel, count: int) -> StoredModel:
    """Keep only the `count` layers nearest to the embeddings."""
    return with_layers(model, range(count))


def with_unshared_layers(model: StoredModel) -> StoredModel:
    """Give each layer its own copy of the shared block."""
    return _with_blocks(
        model, replace(model.config, share_layers=False), [0] * model.config.num_hidden_layers
    )


def with_words(model: StoredModel, first_id: int, old_pieces: Sequence[list[int]]) -> StoredModel:
    """Add words from `first_id` on. Each is the mean of its old pieces, so its logit lies among theirs."""
    # A table may have spare rows after the vocabulary's last entry, as ERNIE 1.0's does.
    size = max(model.config.vocab_size, first_id + len(old_pieces))
    weights = dict(model.weights)
    for name in {WORD_TABLE, WORD_HEAD_TABLE, WORD_BIAS} & weights.keys():
        old = weights[name]
        weights[name] = np.resize(old, (size, *old.shape[1:]))
        for index, pieces in enumerate(old_pieces, first_id):
            weights[name][index] = old[pieces].mean(axis=0)
    return _edited(model, weights, vocab_size=size)


def with_only_words(model: StoredModel, ids: Sequence[int]) -> StoredModel:
    """Keep only the words `ids`, in that order."""
    names, pad = {WORD_TABLE, WORD_HEAD_TABLE, WORD_BIAS} & model.weights.keys(), model.config.pad_token_id
    weights = model.weights | {name: model.weights[name][list(ids)] for name in names}
    return _edited(model, weights, vocab_size=len(ids), pad_token_id=ids.index(pad) if pad in ids else 0)


def with_all_heads(model: StoredModel) -> StoredModel:
    """Add attention heads of zeros to a cut model, until together they are as wide as its states."""
    config = model.config
    count, rest = divmod(config.hidden_size, config.key_width)
    if (
        rest
        or count <= config.num_attention_heads
        or config.key_width != config.value_width
        or config.bottleneck_size
    ):
        return model
    whole = replace(
        config, num_attention_heads=count, query_hidden_size_per_head=None, value_hidden_size_per_head=None
    )
    shapes = all_shapes(whole)
    weights = {
        name: np.pad(array, [(0, new - old) for new, old in zip(shapes[name], array.shape, strict=True)])
        for name, array in model.weights.items()
    }
    return replace(model, config=whole, weights=weights)


def with_vocab_size(model: StoredModel, size: int, spare_logit: float) -> StoredModel:
    """Cut the word table to `size` rows, or pad it with rows whose logit is always `spare_logit`."""
    if size == model.config.vocab_size:
        return model
    weights, spare = dict(model.weights), max(size - model.config.vocab_size, 0)
    for name in {WORD_TABLE, WORD_HEAD_TABLE} & weights.keys():
        weights[name] = np.pad(weights[name][:size], ((0, spare), (0, 0)))
    if model.has("MLM head"):
        weights[WORD_BIAS] = np.pad(weights[WORD_BIAS][:size], (0, spare), constant_values=spare_logit)
    return _edited(model, weights, vocab_size=size)


def with_positions(model: StoredModel, length: int) -> StoredModel:
    """Repeat the position table up to `length` rows, which keeps what the model knows about neighbours."""
    if not model.config.has_position_table:
        return _edited(model, model.weights, max_position_embeddings=length)
    table = np.resize(model.weights[POSITION_TABLE], (length, model.config.input_width))
    return _edited(model, model.weights | {POSITION_TABLE: table}, max_position_embeddings=length)


def with_segment_table(model: StoredModel) -> StoredModel:
    """Give a model that has no segment table one of zeros."""
    table = np.zeros((2, model.config.input_width), np.float32)
    return _edited(model, model.weights | {SEGMENT_TABLE: table}, type_vocab_size=2)


def without_task_table(model: StoredModel) -> StoredModel:
    """Add the vector of the model's task into every segment's, which gives the same sums."""
    weights = dict(model.weights)
    weights[SEGMENT_TABLE] = weights[SEGMENT_TABLE] + weights.pop(TASK_TABLE)[model.config.task_id]
    return _edited(model, weights, task_type_vocab_size=0, task_id=0)


def with_task_first(model: StoredModel) -> StoredModel:
    """Swap the model's task with task 0."""
    table, task = model.weights[TASK_TABLE].copy(), model.config.task_id
    table[[0, task]] = table[[task, 0]]
    return _edited(model, model.weights | {TASK_TABLE: table}, task_id=0)


def with_in_order_label(model: StoredModel, label: int) -> StoredModel:
    """Order the pair head's two classes so that `label` means "in order"."""
    if model.config.in_order_label == label:
        return model
    swapped = {name: model.weights[name][..., ::-1] for name in PAIR_HEAD.tensors if name in model.weights}
    return _edited(model, model.weights | swapped, in_order_label=label)


def without_head(model: StoredModel, head: Head) -> StoredModel:
    """Drop the tensors of `head`."""
    return _edited(model, {name: array for name, array in model.weights.items() if name not in HEADS[head]})


def with_small_tables(weights: Weights, config: ErnieConfig) -> Weights:
    """Scale tables that have grown large back to the usual size, without changing any output.

    Adam's steps do not grow with a weight, so a large table hardly moves in fine-tuning. The norm after the
    tables undoes their division, and the word head's norm makes up for it in the tied matmul. The divisor is
    a power of two, which rounds nothing.
    """
    size = math.sqrt(np.square(weights[WORD_TABLE]).mean(dtype=float))
    if size < 2 * _USUAL_SIZE or config.layer_norm_eps > _NEGLIGIBLE_EPSILON or config.trigram_input:
        return weights
    divisor = np.float32(2 ** (math.frexp(size / _USUAL_SIZE)[1] - 1))
    tables = {name: weights[name] / divisor for name in TABLES if name in weights}
    return weights | tables | {name: weights[name] * divisor for name in WORD_NORM.tensors if name in weights}


def _with_blocks(model: StoredModel, config: ErnieConfig, blocks: Sequence[int]) -> StoredModel:
    """Make a model of `config` whose block `i` has the weights of `blocks[i]`."""
    weights = {}
    for name in all_shapes(config):
        index = block_of(name)
        if (source := name if index is None else in_block(name, blocks[index])) in model.weights:
            weights[name] = model.weights[source]
    return replace(model, config=config, weights=weights)


def _edited(model: StoredModel, weights: Weights, **settings: Any) -> StoredModel:
    return replace(model, config=replace(model.config, **settings), weights=weights)
