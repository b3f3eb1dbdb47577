"""Model FLOPs: two for each multiply-add of the matmuls that a pass needs.

Work that the fast path leaves out is not counted, nor is recomputation.
"""

import numpy as np
from numpy.typing import ArrayLike

from ernie_pt.model.config import ErnieConfig

TRAINING = 3
"""The cost of a forward and a backward pass, in forward passes."""


def encoder_flops(
    config: ErnieConfig, lengths: ArrayLike, reads: int | None = None, layers: int | None = None
) -> float:
    """Count a forward pass through the first `layers`, the last of which goes on at only `reads` tokens."""
    sizes = np.asarray(lengths, np.float64)
    tokens, hidden = sizes.sum(), config.hidden_size
    keys, values = (config.num_attention_heads * width for width in (config.key_width, config.value_width))
    attention = tokens * hidden * (2 * keys + values) + (sizes**2).sum() * (keys + values)
    after_attention = hidden * (values + 2 * config.ffn_width)
    unread = 0 if reads is None else tokens - reads
    stack = (layers or config.num_hidden_layers) * (attention + tokens * after_attention)
    projection = tokens * (config.embedding_size or 0) * hidden
    return 2 * float(projection + stack - unread * after_attention)


def word_head_flops(config: ErnieConfig, targets: int, words: int | None = None) -> float:
    """Count a forward pass of the word head that scores `words` words, or else the whole vocabulary."""
    return 2.0 * targets * config.table_width * (config.hidden_size + (words or config.vocab_size))
