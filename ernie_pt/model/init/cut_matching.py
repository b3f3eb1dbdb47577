"""Gives a trained model a head that finds a word in the other segment, which a deep cut is left without."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.matching import MATCH_DIMENSION, SAME_WORD_SCORE, has_segments
from ernie_pt.model.init.weights import orthonormal
from ernie_pt.model.tensors import (
    EMBEDDING_NORM,
    PAIR_HEAD,
    POOLER,
    POSITION_TABLE,
    SEGMENT_TABLE,
    TASK_TABLE,
    WORD_TABLE,
    Weights,
    block,
)

Matrix = NDArray[np.floating]
_SAMPLE, _POSITIONS = 8192, 128
_SUMMARY_DIMENSION = -2
_SIGNAL, _SUMMARY_WEIGHT = 4.0, 0.2
_UNLIKE_BERT = (
    *("causal", "pre_norm", "share_layers", "gated_ffn", "embedding_size", "conv_kernel_size"),
    *("rope_theta", "rel_pos_size", "disentangled_span"),
)


def takes_matching_head(config: ErnieConfig) -> bool:
    """Tell whether a model has BERT's blocks, positions and segments, and a head to spare."""
    has_parts = config.use_bias and config.has_position_table and config.pooler_act != "identity"
    is_bert = has_parts and has_segments(config) and not any(getattr(config, name) for name in _UNLIKE_BERT)
    has_room = config.key_width <= len(range(config.hidden_size)[_steady(config)])
    return is_bert and has_room and min(config.num_attention_heads, config.block_count) > 1


def with_matching_head(weights: Weights, config: ErnieConfig, heads: Sequence[int], seed: int) -> Weights:
    """Rewrite the first and the last layer's head among `heads`, which names a spare one in each layer.

    `MATCH_DIMENSION` then says whether the other segment has a token's word too, and the pooler gets the
    row's mean of that.
    """
    random = np.random.default_rng([seed, zlib.crc32(b"matching")])
    weights = {name: array.copy() for name, array in weights.items()}
    _clear_dimensions(weights, config)
    _find_shared_words(weights, config, heads[0], random)
    _sum_up_row(weights, config, heads[-1], random)
    return weights


def _find_shared_words(weights: Weights, config: ErnieConfig, head: int, random: np.random.Generator) -> None:
    """Rewrite a head and the last neuron of the first layer."""
    names = block(0)
    words = random.integers(config.vocab_size, size=_SAMPLE)
    segments = random.integers(2, size=_SAMPLE)
    one, other = (_embedded(weights, config, words, each, random) for each in (segments, 1 - segments))
    mean = one.mean(axis=0)

    # The directions in which a word moves least between two places tell words apart, and nothing else.
    _, _, directions = np.linalg.svd(one - other, full_matrices=False)
    steady = directions[_steady(config)].T
    basis = steady @ orthonormal(steady.shape[1], config.key_width, random)
    length = np.linalg.norm((one - mean) @ basis, axis=1).mean()
    basis *= SAME_WORD_SCORE**0.5 * config.key_width**0.25 / length
    keys = np.s_[head * config.key_width : (head + 1) * config.key_width]
    for layer in (names.query, names.key):
        weights[layer.weight][:, keys], weights[layer.bias][keys] = basis, -mean @ basis

    # The head averages the segments, as 1 and -1, of a word's copies: about 0 if both have the word.
    reader = np.linalg.lstsq(one - mean, 2.0 * segments - 1, rcond=1e-3)[0]
    first = head * config.value_width
    value, output = weights[names.value.weight], weights[names.attention_out.weight]
    output[first : first + config.value_width] = 0
    value[:, first], weights[names.value.bias][first] = reader, -mean @ reader
    output[first, MATCH_DIMENSION] = _SIGNAL

    # Less twice its positive part, that average loses its sign.
    weights[names.ffn_in.weight][:, -1] = np.eye(config.hidden_size)[MATCH_DIMENSION]
    weights[names.ffn_in.bias][-1] = weights[names.ffn_out.weight][-1] = 0
    weights[names.ffn_out.weight][-1, MATCH_DIMENSION] = -2
    weights[names.ffn_out.bias][MATCH_DIMENSION] = _SIGNAL / 2


def _steady(config: ErnieConfig) -> slice:
    """Skip the quarter of the directions that move most, and the three that hold nothing."""
    return slice(config.hidden_size // 4, -3)


def _sum_up_row(weights: Weights, config: ErnieConfig, head: int, random: np.random.Generator) -> None:
    """Make a head of the last layer average the matches, and start a pooler that reads it."""
    names, first = block(config.block_count - 1), head * config.value_width
    for name in names.query.tensors:
        weights[name][..., head * config.key_width : (head + 1) * config.key_width] = 0
    weights[names.value.weight][:, first] = np.eye(config.hidden_size)[MATCH_DIMENSION]
    weights[names.value.bias][first] = _SIGNAL / 2  # most words are not shared
    output = weights[names.attention_out.weight]
    output[first : first + config.value_width] = 0
    output[first, _SUMMARY_DIMENSION] = _SIGNAL
    pooler = random.normal(0, config.initializer_range, (config.hidden_size,) * 2).astype(np.float32)
    pooler[_SUMMARY_DIMENSION] = random.normal(0, _SUMMARY_WEIGHT, config.hidden_size)
    weights[POOLER.weight], weights[POOLER.bias] = pooler, np.zeros(config.hidden_size, np.float32)
    for name in PAIR_HEAD.tensors:  # it read the old pooler
        if name in weights:
            weights[name][:] = 0


def _clear_dimensions(weights: Weights, config: ErnieConfig) -> None:
    """Let the two reserved dimensions start at 0 and pass through every layer."""
    reserved = [_SUMMARY_DIMENSION, MATCH_DIMENSION]
    for name in EMBEDDING_NORM.tensors:
        weights[name][reserved] = 0
    for each in map(block, range(config.block_count)):
        for name in (*each.attention_out.tensors, *each.ffn_out.tensors):
            weights[name][..., reserved] = 0
        for norm in (each.attention_norm, each.ffn_norm):
            weights[norm.weight][reserved], weights[norm.bias][reserved] = 1, 0


def _embedded(
    weights: Weights,
    config: ErnieConfig,
    words: NDArray[np.int64],
    segments: NDArray[np.int64],
    random: np.random.Generator,
) -> Matrix:
    """Give the first layer's input for these words and segments, at random positions."""
    positions = random.integers(min(len(weights[POSITION_TABLE]), _POSITIONS), size=len(words))
    x = weights[WORD_TABLE][words] + weights[SEGMENT_TABLE][segments] + weights[POSITION_TABLE][positions]
    if TASK_TABLE in weights:
        x = x + weights[TASK_TABLE][config.task_id]
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return x * weights[EMBEDDING_NORM.weight] + weights[EMBEDDING_NORM.bias]
