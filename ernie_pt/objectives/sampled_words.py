"""A sampled softmax, which makes the word head's cost independent of the vocabulary's size."""

from typing import NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor

from ernie_pt.kernels.device import upload, upload_together
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.word_head import WordLosses
from ernie_pt.kernels.sequences import HIDDEN_KEY_BIAS
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining, word_queries

_FREQUENT, _SAMPLED = 8, 4  # words for each unit of the model's width


class WordScores(NamedTuple):
    """The word head's output at a batch's targets."""

    logits: Tensor
    """[targets, columns]"""
    labels: Tensor
    """[targets]: the column of each true word."""
    words: Tensor | None = None
    """[columns]: the word of each column but a row's label; None if the columns are the vocabulary."""

    def losses(self, with_best: bool = False) -> WordLosses:
        best = self.logits.argmax(axis=-1) if with_best else None
        return WordLosses(ACTIVE.cross_entropy(self.logits, self.labels), best=best)


class WordSampler:
    """Scores the true word, every frequent word, and one word from each band of the rarer ones.

    A sampled word stands for its whole band, so the sum over the columns estimates the softmax's denominator.
    The sample depends only on the seed and the step, so every rank and micro-batch has the same.
    """

    def __init__(self, log_frequencies: NDArray[np.float32], frequent: int, sampled: int, seed: int) -> None:
        self._by_frequency, self._seed = np.argsort(-log_frequencies, kind="stable"), seed
        rare = np.geomspace(frequent, len(log_frequencies), sampled).round().astype(np.int64)
        self._edges = np.unique(np.concatenate([np.arange(frequent), rare]))
        # The last column is spare, for a true word that was not sampled.
        self._log_sizes = np.append(np.log(np.diff(self._edges)), HIDDEN_KEY_BIAS).astype(np.float32)
        self.draw(0)

    @classmethod
    def for_model(
        cls, config: ErnieConfig, log_frequencies: NDArray[np.float32], seed: int
    ) -> "WordSampler | None":
        """Size the sample by the model's width. Return None if it would not halve the head's work."""
        frequent, sampled = _FREQUENT * config.hidden_size, _SAMPLED * config.hidden_size
        return (
            cls(log_frequencies, frequent, sampled, seed)
            if 2 * (frequent + sampled) <= len(log_frequencies)
            else None
        )

    def __len__(self) -> int:
        return len(self._log_sizes)

    def draw(self, step: int) -> None:
        """Choose the words of this step."""
        ranks = np.random.default_rng([self._seed, step]).integers(self._edges[:-1], self._edges[1:])
        self._words = np.append(self._by_frequency[ranks], 0)
        self._columns = np.full(len(self._by_frequency), len(ranks))
        self._columns[self._words[:-1]] = np.arange(len(ranks))

    def scores(
        self, model: ErnieModelForPretraining, states: Tensor, targets: NDArray[np.int64]
    ) -> WordScores:
        """Score this step's words at each of the `states`, whose true words are `targets`."""
        ids, labels = upload_together([np.concatenate([self._words, targets]), self._columns[targets]])
        vectors, true_vectors = paddle.split(model.word_vectors(ids), [len(self), -1])
        biases, true_biases = paddle.split(paddle.gather(model.mlm_bias, ids), [len(self), -1])
        queries = word_queries(model, states)
        logits = ACTIVE.linear(queries, vectors, biases + upload(self._log_sizes), transposed=True)
        true_logits = (queries * true_vectors).sum(axis=-1) + true_biases
        logits = paddle.put_along_axis(
            logits.astype("float32"), labels.unsqueeze(1), true_logits.astype("float32").unsqueeze(1), axis=1
        )
        return WordScores(logits, labels, ids[: len(self)])
