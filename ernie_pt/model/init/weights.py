"""Starting weights: BERT's usual ones, and ones whose attention already looks at neighbours."""

import zlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.init.word_vectors import context_vectors
from ernie_pt.model.tensors import (
    POSITION_TABLE,
    SEGMENT_TABLE,
    TASK_TABLE,
    WORD_BIAS,
    WORD_NORM,
    WORD_TABLE,
    Weights,
    all_shapes,
    block,
)

POSITION_DIMENSIONS = 32
_FREQUENCIES = np.geomspace(2.5, 0.05, POSITION_DIMENSIONS // 2)  # radians a position
# A weaker signal (amplitude 0.05, gain 0.7) is erased by Adam before the model can use it.
_AMPLITUDE = 0.2
_GAIN = 1.5
_LOCAL_LAYERS = 2
STEADY_CODE = np.resize([1.0, -1.0], POSITION_DIMENSIONS) / POSITION_DIMENSIONS**0.5
"""A unit vector that a norm's centring leaves alone. Rotary positions turn it into a position code."""
_ROTARY_PAIRS = 8  # the slower pairs hardly tell a neighbour from the token itself
_MEANING_DIMENSIONS = 128
_MEANING_NORM = 0.6  # the position code has 0.8


def normal_weights(shapes: Mapping[str, tuple[int, ...]], deviation: float, seed: int) -> Weights:
    """Draw matrices from a normal cut at two deviations, and set norm scales to 1 and biases to 0.

    Each tensor has its own generator, so none depends on which others are drawn.
    """
    weights: Weights = {}
    for name, shape in shapes.items():
        if len(shape) == 1:
            weights[name] = np.full(shape, name.endswith(".weight"), np.float32)
            continue
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        values = random.standard_normal(np.prod(shape), np.float32)
        outside = np.flatnonzero(np.abs(values) > 2)
        while outside.size:
            values[outside] = random.standard_normal(outside.size, np.float32)
            outside = outside[np.abs(values[outside]) > 2]
        weights[name] = values.reshape(shape) * np.float32(deviation)
    return weights


def log_frequencies(token_counts: NDArray[np.int64], vocab_size: int) -> NDArray[np.float32]:
    """Compute each word's log frequency, with one added to every count so that no word is impossible."""
    counts = np.ones(vocab_size)
    counts[: len(token_counts)] += token_counts[:vocab_size]
    return np.log(counts / counts.sum()).astype(np.float32)


def why_not_local(config: ErnieConfig) -> str | None:
    """Give the reason why `local_weights` cannot aim this model's heads, or None if it can."""
    if config.embedding_size:
        return "its embeddings are factorised"
    if not (config.has_position_table or config.rope_theta):
        return "it has neither a position table nor rotary positions"
    if config.hidden_size < 2 * POSITION_DIMENSIONS:
        return f"it is under {2 * POSITION_DIMENSIONS} wide"
    if config.key_width < POSITION_DIMENSIONS:
        return f"its heads are under {POSITION_DIMENSIONS} wide"
    return None


def local_weights(
    config: ErnieConfig, token_counts: NDArray[np.int64], seed: int, *, free_summary: bool = False
) -> Weights:
    """Draw weights whose attention looks at neighbours, to skip the plateau of word frequencies.

    A model that `why_not_local` rules out gets the usual start and the word frequencies.
    With `free_summary`, [CLS] and the last layer start with flat attention. Without it, a shallow model's
    [CLS] sees only the first few tokens, and fine-tuning hardly widens that.
    """
    weights = normal_weights(all_shapes(config), config.initializer_range, seed)
    weights[WORD_BIAS] = log_frequencies(token_counts, config.vocab_size)
    if why_not_local(config) is None:
        _reserve_position_slice(weights, config)
        random = np.random.default_rng(seed)
        layers = min(_LOCAL_LAYERS, config.block_count)
        if free_summary and not config.causal:
            if not config.rope_theta:
                weights[POSITION_TABLE][0, :POSITION_DIMENSIONS] = 0
            layers = min(layers, max(config.block_count - 1, 1))
        for layer in range(layers):
            _aim_heads(weights, config, layer)
            _carry_neighbour(weights, config, layer, random)
        _quieten_later_layers(weights, config)
    return weights


def add_word_meanings(weights: Weights, token_ids: NDArray[np.integer], seed: int) -> None:
    """In `local_weights`, move words that have like neighbours in the text `token_ids` close together."""
    table = weights[WORD_TABLE][:, POSITION_DIMENSIONS:]
    random = np.random.default_rng([seed, zlib.crc32(b"meanings")])
    words, vectors = context_vectors(token_ids, min(table.shape[1], _MEANING_DIMENSIONS), random)
    norm = max(_MEANING_NORM, float(np.linalg.norm(table, axis=1).mean()))
    # Half of the random vector stays, to tell apart words that are used alike.
    table[words] = table[words] / 2 + norm * vectors @ orthonormal(vectors.shape[1], table.shape[1], random)


def _reserve_position_slice(weights: Weights, config: ErnieConfig) -> None:
    """Write a position code into the first dimensions, and quieten the other tables there.

    It is sinusoidal, or with rotary positions one vector that every word has.
    """
    weights[WORD_TABLE] *= 2
    weights[WORD_NORM.weight] /= 2
    for name in weights.keys() & {WORD_TABLE, SEGMENT_TABLE, TASK_TABLE}:
        weights[name][:, :POSITION_DIMENSIONS] *= 0.1
    if config.rope_theta:
        weights[WORD_TABLE][:, :POSITION_DIMENSIONS] += _AMPLITUDE * len(_FREQUENCIES) ** 0.5 * STEADY_CODE
        return
    positions = weights[POSITION_TABLE]
    positions *= 0.1
    angles = np.arange(config.max_position_embeddings)[:, None] * _FREQUENCIES
    positions[:, :POSITION_DIMENSIONS] = _AMPLITUDE * np.hstack([np.sin(angles), np.cos(angles)])


def _aim_heads(weights: Weights, config: ErnieConfig, layer: int) -> None:
    """Make each head's query the position code of one neighbour, and its key its own."""
    offsets = (-1, -2, -1, -3) if config.causal else (-1, 1, -2, 2)
    names, theta = block(layer), config.theta(layer)
    for head in range(config.num_attention_heads):
        # Counting on through the layers gives a one-headed model both sides.
        offset = offsets[(layer * config.num_attention_heads + head) % len(offsets)]
        for name, shift in ((names.key.weight, 0), (names.query.weight, offset)):
            aim = rotary_aim(shift, config.key_width, theta) if theta else _sinusoid_aim(shift)
            start = head * config.key_width
            weights[name][:POSITION_DIMENSIONS, start : start + aim.shape[1]] += _GAIN * aim


def _sinusoid_aim(offset: int) -> NDArray[np.floating]:
    """Make the map from a position's code to that of the position `offset` further on."""
    cos, sin = np.diag(np.cos(offset * _FREQUENCIES)), np.diag(np.sin(offset * _FREQUENCIES))
    return np.block([[cos, -sin], [sin, cos]])


def rotary_aim(offset: int, width: int, theta: float) -> NDArray[np.floating]:
    """Make the map from the steady code to a head's fastest pairs, turned ahead by `offset` positions."""
    pairs = np.arange(width // 2)
    angles, lengths = offset * theta ** (-2 * pairs / width), (pairs < _ROTARY_PAIRS) / _ROTARY_PAIRS**0.5
    return np.outer(STEADY_CODE, np.concatenate([lengths * np.cos(angles), lengths * np.sin(angles)]))


def _carry_neighbour(weights: Weights, config: ErnieConfig, layer: int, random: np.random.Generator) -> None:
    """Bring the neighbour's word through the values and back at full strength."""
    words = config.hidden_size - POSITION_DIMENSIONS
    values = config.num_attention_heads * config.value_width
    names = block(layer)
    weights[names.value.weight][POSITION_DIMENSIONS:] += orthonormal(words, values, random)
    weights[names.attention_out.weight][:, POSITION_DIMENSIONS:] += orthonormal(values, words, random)


def _quieten_later_layers(weights: Weights, config: ErnieConfig) -> None:
    """Scale down the later layers' outputs, which in a deep stack would drown the neighbours' signal."""
    for names in map(block, range(_LOCAL_LAYERS, config.block_count)):
        for output in (names.attention_out, names.ffn_out):
            weights[output.weight] *= (2 * config.block_count) ** -0.5


def orthonormal(rows: int, columns: int, random: np.random.Generator) -> NDArray[np.floating]:
    """Draw a matrix whose rows, or else whose columns, are orthonormal."""
    tall = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns)))).Q
    return tall if rows >= columns else tall.T
