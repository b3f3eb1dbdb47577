"""The ways to make one vector of a text's token states, under sentence-transformers' names."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

States = NDArray[np.float32]

POOLINGS: dict[str, Callable[[States, int], States]] = {
    "cls": lambda states, start: states[start],
    "max": lambda states, start: states[start:].max(axis=0),
    "mean": lambda states, start: states[start:].mean(axis=0),
    "mean_sqrt_len_tokens": lambda states, start: states[start:].sum(axis=0) / (len(states) - start) ** 0.5,
    "weightedmean": lambda states, start: np.average(
        states[start:], axis=0, weights=np.arange(start + 1, len(states) + 1, dtype=np.float32)
    ),
    "lasttoken": lambda states, start: states[-1],
}
"""Each takes a text's states, as [tokens, hidden], and the first token that counts."""


def unit_length(vectors: States) -> States:
    """Scale each row to length 1. A row of zeros stays so."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
