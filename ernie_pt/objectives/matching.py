"""Side losses that teach a model which words the two segments of a row share.

One asks single tokens, as ERNIE 2.0's token-document task does. The other asks the pooled state how much of
each segment is shared, without which the pair task alone decides what that state holds.
"""

from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.init.matching import MATCH_DIMENSION
from ernie_pt.model.nn.encoder import new_head
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.train.objective import Term
from propeller_data.batch import Batch

_ASK_EVERY = 5
_USUAL_ROOT, _SPREAD = 0.35, 0.2  # bring the root of a segment's shared part to about mean 0 and variance 1


class Questions(NamedTuple):
    """What one batch is asked, and the answers."""

    type_ids: NDArray[np.int64]
    """The segments that the model must be given."""
    reads: NDArray[np.int64]
    """The tokens whose last states the heads need: each row's first, then those that are asked."""
    is_shared: NDArray[np.bool_]
    """For each token asked, whether the other segment has its word."""
    has_two: NDArray[np.bool_]
    """[rows]"""
    overlaps: NDArray[np.float64]
    """[rows, 2]: the share of each segment that the other has, with rare words weighing more."""


class Matching(nn.Layer):
    """The two side heads. Only a checkpoint holds them."""

    def __init__(
        self,
        hidden_size: int,
        word_classes: NDArray[np.int64],
        log_frequencies: NDArray[np.float32],
        splits_rows: bool,
        has_segments: bool = True,
    ) -> None:
        """Words of one class count as the same, and a class below 0 never does.

        With `splits_rows`, for data without pairs, half of the rows get a second segment from their middle.
        A model without segments is asked only whether a token's word is anywhere else in its row.
        """
        super().__init__()
        self._classes, self._surprisals, self._splits_rows = word_classes, -log_frequencies, splits_rows
        self.token_head, self.has_segments = new_head(hidden_size, 1), has_segments
        self.row_head = new_head(hidden_size, 2) if has_segments else None
        weight = self.token_head.weight.numpy()
        weight[MATCH_DIMENSION] = 2  # so that the loss keeps the signal where the matching head writes it
        self.token_head.weight.set_value(weight)

    def questions(self, batch: Batch) -> Questions:
        """Derive the questions from each row alone, so that they are the same in any batch."""
        rows, count = Sequences(batch.lengths), len(batch.lengths)
        row, classes = np.repeat(np.arange(count), batch.lengths), self._classes[batch.token_ids]
        types = batch.type_ids
        if not self.has_segments:
            return self._repeat_questions(batch, rows, row, classes)
        if self._splits_rows:
            is_split = np.add.reduceat(batch.token_ids, rows.starts) % 2 == 1
            types = (is_split[row] & (2 * rows.positions >= batch.lengths[row])).astype(np.int64)
        has_two = np.add.reduceat(types, rows.starts) > 0
        counts = has_two[row] & (classes >= 0)
        segment = 2 * row + types
        own, other = (each * len(self._classes) + classes for each in (segment, segment ^ 1))
        is_shared = counts & np.isin(other, own[counts])
        weights = self._surprisals[batch.token_ids] * counts
        shared, whole = (np.bincount(segment, each, 2 * count) for each in (weights * is_shared, weights))
        asked = _asked(counts, rows, row)
        reads = np.concatenate([rows.starts, asked])
        return Questions(
            types, reads, is_shared[asked], has_two, (shared / np.maximum(whole, 1)).reshape(-1, 2)
        )

    def _repeat_questions(
        self, batch: Batch, rows: Sequences, row: NDArray[np.int64], classes: NDArray[np.int64]
    ) -> Questions:
        keys = row * (len(self._classes) + 1) + classes
        _, which, copies = np.unique(keys, return_inverse=True, return_counts=True)
        asked, count = _asked(classes >= 0, rows, row), len(batch.lengths)
        reads, is_repeated = np.concatenate([rows.starts, asked]), copies[which[asked]] > 1
        return Questions(batch.type_ids, reads, is_repeated, np.zeros(count, bool), np.zeros((count, 2)))

    def terms(self) -> dict[str, Term]:
        terms = {"shared_loss": Term("asked tokens", 1.0)}
        return terms | {"overlap_loss": Term("two segments", 1.0)} if self.has_segments else terms

    def counts(self, batch: Batch) -> dict[str, float]:
        questions = self.questions(batch)
        return {"asked tokens": len(questions.is_shared), "two segments": int(questions.has_two.sum())}

    def forward(self, model: ErnieModel, states: Tensor, questions: Questions) -> dict[str, Tensor]:
        """Compute both sums from the states at `questions.reads`."""
        count = len(questions.has_two)
        goals = (np.sqrt(questions.overlaps.ravel()) - _USUAL_ROOT) / _SPREAD
        # The token head also runs on the first tokens, at weight 0, so that it always has a gradient.
        parts = [goals, questions.has_two, np.zeros(count), questions.is_shared]
        parts += [np.zeros(count), np.ones(len(questions.is_shared))]
        goals, has_two, is_shared, is_asked = paddle.split(
            upload(np.concatenate(parts, dtype=np.float32)), [2 * count, count, len(states), len(states)]
        )
        logits = self.token_head(states).astype("float32").flatten()
        sums = {
            "shared_loss": F.binary_cross_entropy_with_logits(logits, is_shared, is_asked, reduction="sum")
        }
        if self.row_head is not None:
            overlaps = self.row_head(model.pool(states[:count])).astype("float32")
            sums["overlap_loss"] = ((overlaps - goals.reshape([-1, 2])).square().mean(axis=1) * has_two).sum()
        return sums


def _asked(counts: NDArray[np.bool_], rows: Sequences, row: NDArray[np.int64]) -> NDArray[np.int64]:
    """Pick a fifth of the tokens that count, by their place in their own row."""
    return np.flatnonzero(counts & ((rows.positions + rows.lengths[row]) % _ASK_EVERY == 0))
