"""A pretraining batch: rows laid end to end, with no padding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_PAIR = -1


@dataclass(frozen=True)
class Batch:
    """The inputs and targets of one micro-batch."""

    token_ids: NDArray[np.int64]
    """[tokens], as the model sees them: with CLS and SEP, and after masking."""
    type_ids: NDArray[np.int64]
    """[tokens]: 1 for a second segment that the row template marks, and else 0."""
    lengths: NDArray[np.int64]
    """[rows]: the number of tokens in each."""
    target_positions: NDArray[np.int64]
    """[targets]: rising indices into `token_ids`."""
    target_ids: NDArray[np.int64]
    """[targets]: the token to predict at each of those positions."""
    pair_labels: NDArray[np.int64]
    """[rows]: 1 if the second segment follows the first, 0 if not, `NO_PAIR` for a row without a label."""
    starts_unit: NDArray[np.bool_] | None = None
    """[tokens]: whether each starts a word, a phrase or an entity. A special token stands alone."""

    def unmasked_ids(self) -> NDArray[np.int64]:
        """Give a masked LM's `token_ids` with the true token back at each target."""
        ids = self.token_ids.copy()
        ids[self.target_positions] = self.target_ids
        return ids
