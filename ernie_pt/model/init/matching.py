"""Starting weights with which a model sees how a word is written, and finds it in the other segment."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import (
    POSITION_DIMENSIONS,
    STEADY_CODE,
    orthonormal,
    rotary_aim,
    why_not_local,
)
from ernie_pt.model.tensors import SEGMENT_TABLE, TABLES, WORD_TABLE, Weights, block

Matrix = NDArray[np.float32]
MATCH_DIMENSION = -1
"""Holds a token's segment. After the first layer, it says whether the other segment has the word too.

Without segments it marks [CLS], and then says whether the word is anywhere else in the row.
"""
_CAPITAL_DIMENSION, _CONTINUATION_DIMENSION = -2, -3
_RESERVED = 3
_WORDS = np.s_[POSITION_DIMENSIONS:-_RESERVED]
_LEAST_NORM = 0.9
_SEGMENT_CODE, _SHAPE_CODE, _USUAL_SHARE, _GAIN = 0.2, 0.3, 0.15, 1.5
_SLOW_TURN = 0.012  # radians a position, at which a word still looks the same across a short row
SAME_WORD_SCORE, _ITSELF, _FIRST_TOKEN = 16.0, -9.0, 11.5  # attention scores
_FIRST_CODE, _REPEAT_SIGNAL = 0.8, 4.0


def why_not_matching(config: ErnieConfig) -> str | None:
    """Give the reason why this model cannot start with a matching head, or None if it can."""
    if config.causal:
        return "it is causal"
    if not (has_segments(config) or (config.theta(0) and config.window(0) is None)):
        return "it has neither two segment types and a pooler, nor rotary positions over the whole row"
    if config.num_attention_heads < 2 or config.block_count < 2:
        return "it has only one head or one block"
    return why_not_local(config)


def has_segments(config: ErnieConfig) -> bool:
    """Tell whether the model can match words between two segments, and not only within its whole row."""
    return config.type_vocab_size > 1 and config.has_pooler


def word_classes(pieces: Sequence[str], special_ids: Sequence[int]) -> NDArray[np.int64]:
    """Give each id the first id that is spelt the same but for letter case, and special tokens -1."""
    first: dict[str, int] = {}
    classes = np.array([first.setdefault(piece.lower(), index) for index, piece in enumerate(pieces)])
    classes[list(special_ids)] = -1
    return classes


def share_vectors(weights: Weights, classes: NDArray[np.int64]) -> None:
    """Give the words of one class the same vector."""
    words = np.flatnonzero(classes >= 0)
    weights[WORD_TABLE][words] = weights[WORD_TABLE][classes[words]]


def add_word_shapes(weights: Weights, pieces: Sequence[str], classes: NDArray[np.int64], prefix: str) -> None:
    """Clear the last dimensions of the tables, and mark there the capitals and the pieces with `prefix`."""
    for name in weights.keys() & set(TABLES):
        weights[name][:, -_RESERVED:] = 0
    words = np.flatnonzero(classes >= 0).tolist()
    for dimension, flags in (
        (_CAPITAL_DIMENSION, [pieces[word].lstrip("▁Ġ")[:1].isupper() for word in words]),
        (_CONTINUATION_DIMENSION, [bool(prefix) and pieces[word].startswith(prefix) for word in words]),
    ):
        weights[WORD_TABLE][words, dimension] = _SHAPE_CODE * (np.array(flags) - _USUAL_SHARE)


def add_matching_head(weights: Weights, config: ErnieConfig, seed: int, first_id: int = 0) -> None:
    """Make the first layer's last head attend to the same word. `first_id` is that of [CLS]."""
    names, random = block(0), np.random.default_rng([seed, zlib.crc32(b"matching")])
    table = weights[WORD_TABLE][:, _WORDS]  # a rare word has only a short random vector, too weak to be found
    table *= np.maximum(_LEAST_NORM / np.linalg.norm(table, axis=1, keepdims=True), 1)
    query, key = (weights[layer.weight][:, -config.key_width :] for layer in (names.query, names.key))
    query[:] = key[:] = 0
    if has_segments(config):
        # The output is the token's own segment code less the attended one: 0 unless they differ.
        weights[SEGMENT_TABLE][:2, MATCH_DIMENSION] = _SEGMENT_CODE, -_SEGMENT_CODE
        query[_WORDS] = key[_WORDS] = _GAIN * orthonormal(table.shape[1], config.key_width, random)
        gain = 1.0
    else:
        gain = _aim_at_repeats(weights[WORD_TABLE], query, key, config.theta(0) or 0.0, first_id, random)
    values = np.s_[-config.value_width :]
    value, output = weights[names.value.weight], weights[names.attention_out.weight]
    value[:, values] *= 0.1
    output[values] *= 0.1
    for each in map(block, range(config.block_count)):  # so that the reserved dimensions reach the last layer
        for layer in (each.attention_out, each.ffn_out):
            weights[layer.weight][:, -_RESERVED:] = 0
    value[MATCH_DIMENSION, values.start], output[values.start, MATCH_DIMENSION] = gain, -1


def _aim_at_repeats(
    table: Matrix, query: Matrix, key: Matrix, theta: float, first_id: int, random: np.random.Generator
) -> float:
    """Make a rotary head attend to another copy of its word, or else to [CLS]. Give the gain of its value.

    The slow pairs compare words, the fast ones keep a token from itself, and the slowest finds [CLS].
    """
    width, half = query.shape[1], query.shape[1] // 2
    slow = np.flatnonzero(theta ** (-np.arange(half - 1) / half) < _SLOW_TURN)
    slow = slow if len(slow) >= half // 2 else np.arange(half // 2, half - 1)
    columns, words = np.concatenate([slow, slow + half]), table[:, _WORDS]
    basis = orthonormal(words.shape[1], len(columns), random)
    # Each word gets the same length in those directions, so that one threshold suits them all.
    lengths = np.linalg.norm(seen := words @ basis, axis=1, keepdims=True)
    words += (seen * (lengths.mean() / lengths - 1)) @ basis.T
    table[first_id, MATCH_DIMENSION] = _FIRST_CODE
    normalised = table / table.std(axis=1, keepdims=True)
    word = np.linalg.norm(normalised[:, _WORDS] @ basis, axis=1).mean()
    steady = (normalised[:, :POSITION_DIMENSIONS] @ STEADY_CODE).mean()
    first, root = normalised[first_id, MATCH_DIMENSION], width**0.25
    query[_WORDS, columns] = key[_WORDS, columns] = basis * (SAME_WORD_SCORE**0.5 * root / word)
    key[:POSITION_DIMENSIONS] = rotary_aim(0, width, theta) * (abs(_ITSELF) ** 0.5 * root / steady)
    query[:POSITION_DIMENSIONS] = -key[:POSITION_DIMENSIONS]
    query[:POSITION_DIMENSIONS, -1] = STEADY_CODE * (_FIRST_TOKEN**0.5 * root / steady)
    key[MATCH_DIMENSION, -1] = _FIRST_TOKEN**0.5 * root / first
    return _REPEAT_SIGNAL / first
