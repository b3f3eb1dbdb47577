"""Model FLOPs: two for each multiply-add of the matmuls that a pass needs.

Work that the fast path leaves out is not counted, nor is recomputation.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_pt.model.config import ErnieConfig

TRAINING = 3
"""The cost of a forward and a backward pass, in forward passes."""


def encoder_flops(
    config: ErnieConfig, lengths: ArrayLike, reads: int | None = None, layers: int | None = None
) -> float:
    """Count a forward pass through the first `layers`, the last of which goes on at only `reads` tokens."""
    sizes = np.asarray(lengths, np.float64)
    tokens, hidden, inner = sizes.sum(), config.hidden_size, config.inner_width
    keys, values = (config.num_attention_heads * width for width in (config.key_width, config.value_width))
    narrowing = hidden * (config.bottleneck_size or 0)
    before_attention = narrowing + inner * 2 * keys + hidden * values
    ffn = config.num_feedforward_networks * (3 if config.gated_ffn else 2) * config.ffn_width
    after_attention = inner * (values + ffn) + 2 * narrowing
    relative = 2 * (config.disentangled_span or 0) * 2 * keys * (tokens + hidden)
    depth = layers or config.num_hidden_layers
    pairs = sum(_visible_pairs(sizes, config.window(layer)) for layer in range(depth))
    stack = depth * (tokens * (before_attention + after_attention) + relative) + pairs * (keys + values)
    projected = (config.embedding_size or 0) * (3 if config.trigram_input else 1)
    embedding = tokens * (projected + config.conv_kernel_size * hidden) * hidden
    unread = 0 if reads is None else tokens - reads
    return 2 * float(embedding + stack - unread * after_attention)


def _visible_pairs(sizes: NDArray[np.float64], window: int | None) -> float:
    """Count the pairs of a query and a key that it sees."""
    beyond = np.maximum(sizes - 1 - (np.inf if window is None else window), 0)
    return (sizes**2 - beyond * (beyond + 1)).sum()


def word_head_flops(config: ErnieConfig, targets: int, words: int | None = None) -> float:
    """Count a forward pass of the word head that scores `words` words, or else the whole vocabulary."""
    return 2.0 * targets * config.input_width * (config.hidden_size + (words or config.vocab_size))
