"""Side losses that teach a model of Chinese characters the words that they spell.

A character is asked for its place in its word, and for that word's vector from co-occurrence counts.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor, nn

from ernie_pt.kernels.device import upload_together
from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.init.word_vectors import context_vectors
from ernie_pt.model.nn.encoder import new_head
from ernie_pt.text.characters import CHINESE
from ernie_pt.train.objective import Term
from propeller_data.batch import Batch

_CHARACTER = re.compile(f"[{CHINESE}]")
_MOST_WORDS, _TOKENS_A_WORD, _WIDTH = 32_000, 20, 128
_PLACES = 4  # inside a word, first, last, or alone
_VECTOR_WEIGHT = 4.0
_NO_WORD = np.iinfo(np.int64).max
_FACTORS = np.cumprod(np.full(64, 0x9E3779B97F4A7C15, np.uint64))
"""Of a word's hash, by the place of each token. Checkpoints hold hashes, so these never change."""


class WordQuestions(NamedTuple):
    """The tokens of one batch that are asked, and the answers."""

    reads: NDArray[np.int64]
    places: NDArray[np.int64]
    """1 if the token starts its word, plus 2 if it ends it."""
    words: NDArray[np.int64]
    """The hash of each token's word."""
    is_asked: NDArray[np.bool_]
    """False for the first token, which is always read, so that the heads have a gradient on every rank."""


def characters_of(pieces: Sequence[str]) -> NDArray[np.bool_]:
    """Tell which entries of a vocabulary are one Chinese character."""
    return np.array([bool(_CHARACTER.fullmatch(piece)) for piece in pieces])


def word_hashes(token_ids: NDArray[np.integer], starts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Hash each word. `starts` marks their first tokens, and the first token is one."""
    firsts = np.flatnonzero(starts)
    places = np.arange(len(token_ids)) - firsts[np.cumsum(starts) - 1]
    parts = (token_ids.astype(np.uint64) + np.uint64(1)) * _FACTORS[places % len(_FACTORS)]
    return np.add.reduceat(parts, firsts).view(np.int64)


class WholeWords(nn.Layer):
    """The two side heads, and the vectors of the commonest words. Only a checkpoint holds them."""

    def __init__(self, hidden_size: int, is_character: NDArray[np.bool_], text_tokens: int) -> None:
        """It knows no word until `count_words` is called, or a checkpoint is loaded."""
        super().__init__()
        self._is_character, size = is_character, min(_MOST_WORDS, text_tokens // _TOKENS_A_WORD) + 1
        self.place_head, self.vector_head = new_head(hidden_size, _PLACES), new_head(hidden_size, _WIDTH)
        # In rising order, and the last is always spare, so that every search ends inside the table.
        self.register_buffer("hashes", paddle.to_tensor(np.full(size, _NO_WORD)))
        self.register_buffer("vectors", paddle.zeros([size, _WIDTH], "float32"))

    def count_words(self, sample: Iterable[tuple[NDArray[np.integer], NDArray[np.bool_]]], seed: int) -> None:
        """Find the commonest words and their vectors, from parts of the text as `word_hashes` takes them."""
        text = np.concatenate([word_hashes(*part) for part in sample])
        distinct, numbers = np.unique(text, return_inverse=True)
        hashes, vectors = self.hashes.numpy(), self.vectors.numpy()
        words, found = context_vectors(numbers, _WIDTH, np.random.default_rng(seed % 2**64), len(hashes) - 1)
        order = np.argsort(words)
        hashes[: len(words)], vectors[: len(words)] = distinct[words[order]], found[order]
        self.hashes.set_value(hashes)
        self.vectors.set_value(vectors)

    def questions(self, batch: Batch) -> WordQuestions:
        """Derive the questions from each row alone, so that they are the same in any batch."""
        ids, starts = batch.unmasked_ids(), batch.starts_unit
        if starts is None:
            raise ValueError("the batch does not say where its words start")
        reads = np.append(0, self._asked(batch))
        places = starts + 2 * np.append(starts[1:], True)
        words = word_hashes(ids, starts)[np.cumsum(starts)[reads] - 1]
        return WordQuestions(reads, places[reads], words, np.arange(len(reads)) > 0)

    def _asked(self, batch: Batch) -> NDArray[np.int64]:
        """Pick the characters at every second place of each row, whether they are masked or not."""
        is_even = Sequences(batch.lengths).positions % 2 == 0
        return np.flatnonzero(self._is_character[batch.unmasked_ids()] & is_even)

    def terms(self) -> dict[str, Term]:
        return {"place_loss": Term("characters", 1.0), "vector_loss": Term("characters", _VECTOR_WEIGHT)}

    def counts(self, batch: Batch) -> dict[str, float]:
        return {"characters": len(self._asked(batch))}

    def forward(self, states: Tensor, questions: WordQuestions) -> dict[str, Tensor]:
        """Compute both sums from the states at `questions.reads`. A rare word has no vector to learn."""
        places, words, is_asked = upload_together(
            [questions.places, questions.words, questions.is_asked.astype(int)]
        )
        found, is_asked = paddle.searchsorted(self.hashes, words), is_asked.astype("float32")
        is_known = (paddle.gather(self.hashes, found) == words).astype("float32") * is_asked
        gaps = self.vector_head(states).astype("float32") * _WIDTH**-0.5 - paddle.gather(self.vectors, found)
        return {
            "place_loss": (ACTIVE.cross_entropy(self.place_head(states), places) * is_asked).sum(),
            "vector_loss": (gaps.square().sum(axis=-1) * is_known).sum(),
        }
