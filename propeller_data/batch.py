"""A pretraining batch: rows laid end to end, with no padding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_PAIR = -1


@dataclass(frozen=True)
class Batch:
    token_ids: NDArray[np.int64]
    """[tokens], as the model sees them: with CLS and SEP, and after masking."""
    type_ids: NDArray[np.int64]
    """[tokens]: 0 through a row's first SEP, then 1."""
    lengths: NDArray[np.int64]
    """[rows]"""
    target_positions: NDArray[np.int64]
    """[targets]: rising indices into `token_ids`."""
    target_ids: NDArray[np.int64]
    """[targets]: the token to predict at each of those positions."""
    pair_labels: NDArray[np.int64]
    """[rows]: 1 if the second segment follows the first, 0 if not, `NO_PAIR` for a row without a label."""
