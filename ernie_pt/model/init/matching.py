"""Starting weights with which a model sees how a word is written, and finds it in the other segment."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.weights import POSITION_DIMENSIONS, orthonormal, why_not_local
from ernie_pt.model.tensors import SEGMENT_TABLE, TABLES, WORD_TABLE, Weights, block

MATCH_DIMENSION = -1
"""Holds a token's segment. After the first layer, it says whether the other segment has the word too."""
_CAPITAL_DIMENSION, _CONTINUATION_DIMENSION = -2, -3
_RESERVED = 3
_LEAST_NORM = 0.9
_SEGMENT_CODE, _SHAPE_CODE, _USUAL_SHARE, _GAIN = 0.2, 0.3, 0.15, 1.5


def why_not_matching(config: ErnieConfig) -> str | None:
    """Give the reason why this model cannot start with a matching head, or None if it can."""
    if config.causal:
        return "it is causal"
    if config.type_vocab_size < 2 or not config.has_pooler:
        return "it lacks a second segment type or a pooler"
    if config.num_attention_heads < 2 or config.block_count < 2:
        return "it has only one head or one block"
    return why_not_local(config)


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


def add_matching_head(weights: Weights, config: ErnieConfig, seed: int) -> None:
    """Make the first layer's last head attend to the same word, and compare that word's segment.

    Its queries and keys are one projection of the word dimensions. Its output takes the attended segment code
    from the token's own, which leaves 0 unless the word is in the other segment too.
    """
    names, random = block(0), np.random.default_rng([seed, zlib.crc32(b"matching")])
    keys, values = np.s_[-config.key_width :], np.s_[-config.value_width :]
    weights[SEGMENT_TABLE][:2, MATCH_DIMENSION] = _SEGMENT_CODE, -_SEGMENT_CODE
    words = np.s_[POSITION_DIMENSIONS:-_RESERVED]
    table = weights[WORD_TABLE][:, words]  # a rare word has only a short random vector, too weak to be found
    table *= np.maximum(_LEAST_NORM / np.linalg.norm(table, axis=1, keepdims=True), 1)
    same = orthonormal(config.hidden_size - POSITION_DIMENSIONS - _RESERVED, config.key_width, random)
    for layer in (names.query, names.key):
        weights[layer.weight][:, keys] = 0
        weights[layer.weight][words, keys] = _GAIN * same
    value, output = weights[names.value.weight], weights[names.attention_out.weight]
    value[:, values] *= 0.1
    output[values] *= 0.1
    for each in map(block, range(config.block_count)):  # so that the reserved dimensions reach the last layer
        for layer in (each.attention_out, each.ffn_out):
            weights[layer.weight][:, -_RESERVED:] = 0
    value[MATCH_DIMENSION, values.start], output[values.start, MATCH_DIMENSION] = 1, -1
